"""Finds the files in a project's folder that say what it installs. It reads none of them."""

from __future__ import annotations

import os
import re

from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.files.root import Root

_LOCK = re.compile(
    r"(uv|poetry|pdm|pipfile|pixi|requirements.*)\.lock|pylock(\.[^.]+)?\.toml", re.I
)
_MANIFEST = re.compile(r"pyproject\.toml|pipfile", re.I)
_OTHER = re.compile(
    r"(.*[._-])?(requirements|reqs)([._-].*)?\.(txt|in|pip)|environment([._-].*)?\.ya?ml"
    r"|(?!.*\.(dockerignore|py|md|in|j2|template)$)(docker|container)file([._-].*)?",
    re.I,
)
_IN_REQUIREMENTS_FOLDER = re.compile(r"(?!readme|license).*\.(txt|in|pip)", re.I)


def files_of_pins(finder: EnvironmentFinder, folder: str) -> list[str]:
    """Returns a project's lock files or, if it has none, its other files of pins.

    An environment, a folder in one and a folder of wheels are no project, whatever they hold.
    """
    root = finder.root
    locks = _files_like(_LOCK, root, folder)
    manifests = _files_like(_MANIFEST, root, folder)
    others = _files_like(_OTHER, root, folder)
    others += _files_like(_IN_REQUIREMENTS_FOLDER, root, os.path.join(folder, "requirements"))
    if not (locks or manifests or others):
        return []
    absolute = root.absolute(folder)
    if finder.is_prefix(absolute) or finder.site_around(absolute):
        return []
    has_wheels = any(name.endswith(".whl") for name in root.list_folder(folder))
    if has_wheels and not (locks or manifests):
        return []
    if locks:
        return locks
    paths = list(manifests)
    for path in others:
        is_compiled = path.endswith(".in") and path.removesuffix("in") + "txt" in others
        if not is_compiled and "constraint" not in os.path.basename(path).lower():
            paths.append(path)
    return paths


def _files_like(pattern: re.Pattern[str], root: Root, folder: str) -> list[str]:
    """Returns the paths of some files in a folder. The shortest, and so the plainest, is first."""
    paths = []
    for name in sorted(filter(pattern.fullmatch, root.list_folder(folder)), key=len):
        path = os.path.join(folder, name).removeprefix("./")
        if root.is_file(path):
            paths.append(path)
    return paths
