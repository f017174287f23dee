- id: abicheck
  name: abicheck
  description: Checks that the pinned TensorFlow or PyTorch and the pinned op packages go together
  entry: abicheck-ops check --allow-unchecked --quiet
  language: python
  files: (?i)(^|/)((([^/]*(requirement|constraint)|([^/]*[-_.])?reqs)[^/]*|([^/]*[-_.])?(requirements|constraints|reqs)(\.d)?/.+)\.(txt|in|pip)|requirements[^/]*\.lock|(uv|poetry|pdm|pipfile|pixi|[^/]+\.py)\.lock|pylock(\.[^/.]+)?\.toml)$
  require_serial: true
  # pre-commit hides what a hook prints when it passes, such as that a file could not be checked.
  verbose: true
