"""A catalog folder: releases that a user has stored, beside those that are built in.

Each wheel that was read has two files in the folder of its name. The one that ends in `.json` is
written last, so a release is either all there or absent, whatever else is writing at the time.
docs/catalog.md describes the format.
"""

from __future__ import annotations

import json
import os
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.wheels import tags_of
from abicheck_ops.errors import InputError
from abicheck_ops.files.atomic import write_atomically
from abicheck_ops.files.root import Root
from abicheck_ops.versions import normalise

FORMAT = 1
SUFFIX_OF_OPS, SUFFIX_OF_BUILD = ".ops", ".abi"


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

    def releases(self) -> list[Published]:
        releases = []
        for name in sorted(self._root.list_folder(self.path)):
            for file in sorted(self._root.list_folder(os.path.join(self.path, name))):
                if file.endswith(".json") and normalise(file).startswith(f"{name}-"):
                    releases.append(self.read(name, file.removesuffix(".json")))
        return releases

    def has(self, name: str, stem: str) -> bool:
        return self._root.is_file(self.path_of(name, stem, ".json"))

    def path_of(self, name: str, stem: str, suffix: str) -> str:
        return os.path.join(self.path, name, stem + suffix)

    def read(self, name: str, stem: str) -> Published:
        path = self.path_of(name, stem, ".json")
        try:
            stored = json.loads(self._root.read_text(path).removeprefix("\ufeff"))
            if stored["format"] > FORMAT:
                cause = f"it has format {stored['format']}, and this abicheck reads up to {FORMAT}"
                raise InputError(path, f"{cause}; upgrade abicheck")
            release = _validated(Published(name, **stored["release"]))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            cause = f"it is damaged ({error}); delete it, and add that release again"
            raise InputError(path, cause) from error
        suffix = SUFFIX_OF_BUILD if release.file else SUFFIX_OF_OPS
        return release._replace(file=self.path_of(name, stem, suffix))

    def write(self, release: Published, stem: str) -> Published:
        """Lists a release whose other file is in place, and returns it as it will be read."""
        is_build = release.file.endswith(SUFFIX_OF_BUILD)
        fields = release._replace(file=stem + SUFFIX_OF_BUILD if is_build else "").stored()
        text = json.dumps({"format": FORMAT, "release": fields}, indent=1)
        write_atomically(self.path_of(release.name, stem, ".json"), f"{text}\n".encode())
        return self.read(release.name, stem)


def _validated(release: Published) -> Published:
    """Raises ValueError or TypeError for a field that would fail in the middle of a run."""
    Version(release.version)
    SpecifierSet(release.requires_python)
    min(map(tags_of, release.wheels), key=str)
    kinds: list[tuple[Any, type]] = [(release.requires, list), (release.date, str)]
    kinds += [(mapping, dict) for mapping in (release.fits, release.built_with, release.kernels)]
    for value, kind in kinds:
        if not isinstance(value, kind):
            raise TypeError(f"{value!r} is not a {kind.__name__}")
    return release
