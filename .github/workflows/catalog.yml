# Adds new releases to the catalog, and opens a pull request if there are any.
name: catalog

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: catalog

jobs:
  update:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install '.[catalog]'
      # One release that cannot be read fails the job at its end, and keeps no other out.
      - id: update
        run: python scripts/build_catalog.py
        continue-on-error: true
      - name: Test the new data
        run: pip install '.[test]' && python scripts/update_docs.py && python -m pytest tests/catalog
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add data/catalog docs
          git diff --cached --quiet && exit 0
          git switch --create catalog-update
          git -c user.name=abicheck -c user.email=abicheck@users.noreply.github.com \
            commit --message 'Add new releases to the catalog'
          git push --force origin catalog-update
          [ -n "$(gh pr list --head catalog-update --json number --jq '.[]')" ] || gh pr create --fill
      - if: steps.update.outcome == 'failure'
        run: exit 1
