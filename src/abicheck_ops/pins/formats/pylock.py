"""Reads pylock.toml, the lock file of PEP 751."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Pin, Place
from abicheck_ops.pins.document import Document, locked_pin, toml_reader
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
    return {
        label: Lock(
            partial(_installed, packages, frozenset(chosen), groups),
            pythons=pythons,
            environments=environments,
        )
        for label, chosen in choices.items()
    }


def _package(table: Any, place: Place) -> _Package:
    direct = next((table[key] for key in ("vcs", "directory", "archive") if key in table), None)
    files = [*table.get("wheels", []), *filter(None, [table.get("sdist")])]
    places = [file.get("url") or file["path"] for file in files]
    names = [file.get("name") or where for file, where in zip(files, places)]
    url = direct and (direct.get("url") or direct["path"])
    if not direct and "version" not in table:  # It is optional, since the files' names have it.
        table = {**table, "version": names[0].rpartition("/")[2].split("-")[1]} if names else table
    pin = locked_pin(table, place, url, [table.get("index", ""), *places[:1]], names)
    return pin, Marker(table["marker"]) if "marker" in table else None


def _installed(
    packages: Sequence[_Package], extras: frozenset[str], groups: frozenset[str], markers: Markers
) -> list[Pin]:
    variables = {**markers, "extras": extras, "dependency_groups": groups}
    return [pin for pin, marker in packages if holds(marker, variables, pin.place)]


FORMAT = Format("pylock.toml", r"pylock(\.[^.]+)?\.toml", toml_reader(_read))
