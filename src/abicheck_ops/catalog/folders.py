"""A catalog folder: releases that a user has stored, beside those that are built in.

Each wheel that was read has two files in the folder of its name. The one that ends in `.json` is
written last, so a release is either all there or absent, whatever else is writing at the time.
docs/reference/stored-formats.md describes the format.
"""

from __future__ import annotations

import datetime
import json
import os
from collections.abc import Sequence
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abicheck_ops.catalog.catalog import ARCHITECTURES
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.wheels import tags_of
from abicheck_ops.errors import InputError
from abicheck_ops.files.atomic import write_atomically
from abicheck_ops.files.root import Root
from abicheck_ops.versions import normalise

FORMAT = 1
SUFFIX_OF_OPS, SUFFIX_OF_BUILD = ".ops", ".abi"

_END_OF_ZIP, _SIZE_OF_END = b"PK\x05\x06", 22
_ADVICE = "add that release again, or delete its files"
# The kinds of the values in a field, from the outside in. Those of a dict are its values'.
_KINDS: dict[str, Any] = {
    "is_yanked": [bool],
    "kernels": [dict],
    "fits": [dict, list, str],
    "source": [(list, type(None)), str],
    **dict.fromkeys(("date", "file", "framework", "glibc"), (str,)),
    **dict.fromkeys(("wheels", "requires", "includes", "unloaded"), (list, str)),
    **dict.fromkeys(("built_for", "built_with"), (dict, str)),
}


class _DamagedError(InputError):
    pass


def own_folder(root: Root, variable: str, default: str) -> str:
    """Returns abicheck's folder under one of the user's, as the XDG specification places those."""
    base = root.variables.get(variable) or os.path.join(root.variables.get("HOME", "/"), default)
    return os.path.join(base, "abicheck")


def user_catalog(root: Root) -> str:
    """Returns the catalog folder that every run reads."""
    return os.path.join(own_folder(root, "XDG_DATA_HOME", ".local/share"), "catalog")


class CatalogFolder:
    def __init__(self, root: Root, path: str) -> None:
        self.path = root.absolute(path)
        self._root = root

    def releases(self, skips_damage: bool = False) -> list[Published]:
        releases = []
        for name in sorted(self._root.list_folder(self.path)):
            for file in sorted(self._root.list_folder(os.path.join(self.path, name))):
                if not (file.endswith(".json") and normalise(file).startswith(f"{name}-")):
                    continue
                try:
                    releases.append(self.read(name, file.removesuffix(".json")))
                except _DamagedError:
                    if not skips_damage:
                        raise
        return releases

    def path_of(self, name: str, stem: str, suffix: str) -> str:
        return os.path.join(self.path, name, stem + suffix)

    def read(self, name: str, stem: str) -> Published:
        path = self.path_of(name, stem, ".json")
        try:
            stored = json.loads(self._root.read_text(path).removeprefix("\ufeff"))
            if stored["format"] > FORMAT:
                cause = f"it has format {stored['format']}, and this abicheck reads up to {FORMAT}"
                raise InputError(path, f"{cause}; upgrade abicheck")
            release = _validated(name, stem, stored["release"])
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise _DamagedError(path, f"it is damaged ({error}); {_ADVICE}") from error
        record = self.path_of(name, stem, SUFFIX_OF_BUILD if release.file else SUFFIX_OF_OPS)
        self._require_whole(record)
        return release._replace(file=record)

    def _require_whole(self, path: str) -> None:
        """A record is a zip file. Only its end is read, as a run opens few of them."""
        size = self._root.size(path)
        if size is None:
            raise _DamagedError(path, f"it is missing; {_ADVICE}")
        with self._root.open(path) as file:
            file.seek(max(size - _SIZE_OF_END, 0))
            if not file.read().startswith(_END_OF_ZIP):
                raise _DamagedError(path, f"it is damaged (it is not a whole zip file); {_ADVICE}")

    def write(self, release: Published, stem: str) -> Published:
        """Lists a release whose other file is in place, and returns it as it will be read."""
        is_build = release.file.endswith(SUFFIX_OF_BUILD)
        fields = release._replace(file=stem + SUFFIX_OF_BUILD if is_build else "").stored()
        text = json.dumps({"format": FORMAT, "release": fields}, indent=1)
        write_atomically(self.path_of(release.name, stem, ".json"), f"{text}\n".encode())
        return self.read(release.name, stem)


def _validated(name: str, stem: str, fields: dict[str, Any]) -> Published:
    """Raises ValueError or TypeError for a field that would fail in the middle of a run."""
    release = Published(name, **fields)
    for field, kinds in _KINDS.items():
        if field in fields and not _is_of(fields[field], kinds):
            raise TypeError(f"its {field} is of the wrong kind")
    if Version(release.version) != Version(stem.split("-")[1].replace("_", ".")):
        raise ValueError("its version is not the one in its name")
    if release.architecture not in ARCHITECTURES:
        raise ValueError(f"{release.architecture} is not a processor that abicheck knows")
    if not isinstance(release.numpy or 0, int):
        raise TypeError("its NumPy is not a number")
    if release.date:
        datetime.date.fromisoformat(release.date)
    SpecifierSet(release.requires_python)
    min(map(tags_of, release.wheels), key=str)
    return release


def _is_of(value: Any, kinds: Sequence[Any]) -> bool:
    if not isinstance(value, kinds[0]):
        return False
    if value is None or len(kinds) == 1:
        return True
    items = value.values() if isinstance(value, dict) else value
    return all(_is_of(item, kinds[1:]) for item in items)
