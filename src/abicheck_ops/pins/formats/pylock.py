"""Reads pylock.toml, the lock file of PEP 751."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import LockedFile, Pin, Place
from abicheck_ops.pins.document import Document, files_of, locked_pin, reader_of
from abicheck_ops.pins.extras import EXTRA, Option, selections_among, sibling_conflicts
from abicheck_ops.pins.lock import (
    Format,
    Lock,
    Markers,
    holds,
    index_of_file,
    locked_file,
    wheel_on_disk,
)
from abicheck_ops.versions import normalise

_EXTRA_TEST = re.compile(r'"([^"]+)" (not )?in extras')
_Package = tuple[Pin, "Marker | None"]


def _read(document: Document) -> dict[str, Lock]:
    """One lock with every extra and group, or one for each extra that excludes another."""
    data = document.data
    document.require_format(data.get("lock-version"), "pylock.toml", ["1"])
    packages = document.packages("packages", partial(_package, document))
    pythons = [SpecifierSet(data.get("requires-python", ""))]
    environments = list(map(Marker, data.get("environments", [])))
    groups = frozenset([*data.get("dependency-groups", []), *data.get("default-groups", [])])
    names: dict[Option, list[str]] = {
        Option(EXTRA, normalise(name)): [] for name in data.get("extras", [])
    }
    negated = {}
    for pin, marker in packages:
        for extra, is_negated in _EXTRA_TEST.findall(str(marker)):
            option = Option(EXTRA, extra)
            if is_negated:
                negated[option] = True
            elif option in names:
                names[option].append(pin.name)
    conflicts: list[Collection[Option]] = [*sibling_conflicts(names), negated]
    locks = {}
    for selection in selections_among(list(names), conflicts):
        locks[selection.label] = Lock(
            partial(_installed, packages, selection.names(EXTRA), groups),
            pythons=pythons,
            environments=environments,
            lists_pins=bool(packages),
            is_secondary=selection.is_secondary,
        )
    return locks


def _package(document: Document, table: Any, place: Place) -> _Package:
    locations, files = [], []
    for file in files_of(table):
        location = file.get("url") or file["path"]
        locations.append(location)
        files.append(_file(file))
    url = None
    if direct := _direct_source(table):
        url = direct.get("url") or direct["path"]
    elif files and "version" not in table:  # It is optional, since the files' names have it.
        table = {**table, "version": files[0].name.split("-")[1]}
    if len(locations) == 1 and locations[0].endswith(".whl") and "://" not in locations[0]:
        on_disk = wheel_on_disk(locations[0], document.folder)
        if document.source.exists(on_disk):
            url = locations[0]
    indexes = [table["index"]] if "index" in table else map(index_of_file, locations[:1])
    needs = [needed["name"] for needed in table.get("dependencies", [])]
    pin = locked_pin(table, place, url, indexes, files, needs)
    if "archive" in table:
        archive = _file(table["archive"])
        if archive.name.endswith(".whl"):
            pin = pin._replace(files=(archive,))
    marker = Marker(table["marker"]) if "marker" in table else None
    return pin, marker


def _file(table: Any) -> LockedFile:
    location = table.get("url") or table["path"]
    sha256 = table.get("hashes", {}).get("sha256", "")
    return locked_file(location, sha256, table.get("size"), table.get("name", ""))


def _direct_source(table: Any) -> Any:
    for key in ("vcs", "directory", "archive"):
        if key in table:
            return table[key]
    return None


def _installed(
    packages: Sequence[_Package], extras: frozenset[str], groups: frozenset[str], markers: Markers
) -> list[Pin]:
    variables = {**markers, "extras": extras, "dependency_groups": groups}
    return [pin for pin, marker in packages if holds(marker, variables, pin.place)]


def _looks_like(text: str) -> bool:
    return bool(re.search(r"^created-by = ", text, re.MULTILINE))


FORMAT = Format("pylock.toml", r"pylock(\.[^.]+)?\.toml", reader_of(_read), _looks_like)
