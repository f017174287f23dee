"""Reads poetry.lock. Before Poetry 2, it gives packages no markers, so all of them count."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Pin, Place
from abicheck_ops.pins.document import Document, locked_pin, toml_reader
from abicheck_ops.pins.lock import Format, Lock, Markers, choices_of, holds


class _Package(NamedTuple):
    pin: Pin
    markers: Sequence[Marker | None]  # one for each group that it is in
    pythons: str


def _read(document: Document) -> dict[str, Lock]:
    """One lock with every extra, or one for each extra that excludes another."""
    metadata = document.data.get("metadata", {})
    document.require_format(metadata.get("lock-version"), "poetry.lock", ["1", "2"])
    packages = document.packages("package", _package)
    pythons = _ranges(metadata.get("python-versions", "*"))
    extras = list(document.data.get("extras", {}))
    every_marker = " ".join(str(marker) for package in packages for marker in package.markers)
    choices = choices_of(extras, re.findall(r'extra != "([^"]+)"', every_marker))
    return {
        label: Lock(
            partial(_installed, document, packages, chosen),
            pythons=pythons,
            how_to_change="Edit the project's requirements to match, then run `poetry lock`.",
        )
        for label, chosen in choices.items()
    }


def _package(table: Any, place: Place) -> _Package:
    source = table.get("source", {})
    is_index = source.get("type", "legacy") == "legacy"
    url, indexes = (None, [source.get("url", "")]) if is_index else (source["url"], [])
    pin = locked_pin(table, place, url, indexes, [file["file"] for file in table.get("files", [])])
    given = table.get("markers", {})
    texts = [given] if isinstance(given, str) else map(given.get, table.get("groups", ["main"]))
    markers = [Marker(text) if text else None for text in texts]
    return _Package(pin, markers, table.get("python-versions", "*"))


def _installed(
    document: Document, packages: Sequence[_Package], extras: Sequence[str], markers: Markers
) -> list[Pin]:
    cases = [{**markers, "extra": extra} for extra in extras or [""]]
    found = [
        package
        for package in packages
        if any(holds(m, case, package.pin.place) for m in package.markers for case in cases)
    ]
    counts = Counter(package.pin.name for package in found)

    def suits_python(package: _Package) -> bool:
        with document.blaming(package.pin.place):
            return any(markers["python_full_version"] in span for span in _ranges(package.pythons))

    return [p.pin for p in found if counts[p.pin.name] == 1 or suits_python(p)]


def _ranges(constraint: str) -> list[SpecifierSet]:
    """Poetry's own spelling of Python versions, such as `^3.9 || ~3.8`."""

    def standard(bound: re.Match[str]) -> str:
        operator, version = bound[1], bound[2]
        kept = {"^": 1, "~": 2}.get(operator)
        if kept:
            return f">={version},=={'.'.join(version.split('.')[:kept])}.*,"
        return "" if version == "*" else f"{'==' if operator in ('', '=') else operator}{version},"

    bound = re.compile(r"([\^~<>=!]*)\s*([\w.*]+)")
    return [SpecifierSet(bound.sub(standard, part)) for part in re.split(r"\|\|?", constraint)]


FORMAT = Format("poetry.lock", r"poetry\.lock", toml_reader(_read))
