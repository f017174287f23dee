"""Reads pylock.toml, the lock file of PEP 751."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Pin, Place
from abicheck_ops.pins.document import Document, files_of, locked_pin, toml_reader
from abicheck_ops.pins.lock import Format, Lock, Markers, choices_of, holds

_Package = tuple[Pin, "Marker | None"]


def _read(document: Document) -> dict[str, Lock]:
    """One lock with every extra and group, or one for each extra that excludes another."""
    data = document.data
    document.require_format(data.get("lock-version"), "pylock.toml", ["1"])
    packages = document.packages("packages", _package)
    pythons = [SpecifierSet(data.get("requires-python", ""))]
    environments = list(map(Marker, data.get("environments", [])))
    groups = frozenset([*data.get("dependency-groups", []), *data.get("default-groups", [])])
    every_marker = " ".join(str(marker) for _, marker in packages)
    choices = choices_of(
        data.get("extras", []), re.findall(r'"([^"]+)" not in extras', every_marker)
    )
    locks = {}
    for label, chosen in choices.items():
        installed = partial(_installed, packages, frozenset(chosen), groups)
        locks[label] = Lock(installed, pythons=pythons, environments=environments)
    return locks


def _package(table: Any, place: Place) -> _Package:
    locations, names = [], []
    for file in files_of(table):
        location = file.get("url") or file["path"]
        locations.append(location)
        names.append(file.get("name") or location)
    url = None
    if direct := _direct_source(table):
        url = direct.get("url") or direct["path"]
    elif names and "version" not in table:  # It is optional, since the files' names have it.
        table = {**table, "version": names[0].rpartition("/")[2].split("-")[1]}
    pin = locked_pin(table, place, url, [table.get("index", ""), *locations[:1]], names)
    marker = Marker(table["marker"]) if "marker" in table else None
    return pin, marker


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


FORMAT = Format("pylock.toml", r"pylock(\.[^.]+)?\.toml", toml_reader(_read))
