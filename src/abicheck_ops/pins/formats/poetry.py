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

_HOW_TO_CHANGE = "Edit the project's requirements to match, then run `poetry lock`."
_BOUND = re.compile(r"([\^~<>=!]*)\s*([\w.*]+)")
_FIXED_PARTS = {"^": 1, "~": 2}  # how many parts of the version each operator holds still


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
    exclusive = []
    for package in packages:
        for marker in package.markers:
            exclusive += re.findall(r'extra != "([^"]+)"', str(marker))
    locks = {}
    for label, chosen in choices_of(extras, exclusive).items():
        installed = partial(_installed, document, packages, chosen)
        locks[label] = Lock(installed, pythons=pythons, how_to_change=_HOW_TO_CHANGE)
    return locks


def _package(table: Any, place: Place) -> _Package:
    source = table.get("source", {})
    if source.get("type", "legacy") == "legacy":  # Poetry's word for an index
        url, indexes = None, [source.get("url", "")]
    else:
        url, indexes = source["url"], []
    files = [file["file"] for file in table.get("files", [])]
    pin = locked_pin(table, place, url, indexes, files)
    return _Package(pin, _markers(table), table.get("python-versions", "*"))


def _markers(table: Any) -> list[Marker | None]:
    """Returns a package's marker in each of its groups. It may give one for them all."""
    given = table.get("markers", {})
    if isinstance(given, str):
        return [_marker(given)]
    return [_marker(text) for text in map(given.get, table.get("groups", ["main"]))]


def _marker(text: str | None) -> Marker | None:
    return Marker(text) if text else None


def _installed(
    document: Document, packages: Sequence[_Package], extras: Sequence[str], markers: Markers
) -> list[Pin]:
    cases = [{**markers, "extra": extra} for extra in extras or [""]]
    selected = [package for package in packages if _is_selected(package, cases)]
    counts = Counter(package.pin.name for package in selected)
    pins = []
    for package in selected:
        is_only_version = counts[package.pin.name] == 1
        if is_only_version or _suits_python(document, package, markers):
            pins.append(package.pin)
    return pins


def _is_selected(package: _Package, cases: Sequence[Markers]) -> bool:
    for marker in package.markers:
        for case in cases:
            if holds(marker, case, package.pin.place):
                return True
    return False


def _suits_python(document: Document, package: _Package, markers: Markers) -> bool:
    with document.blaming(package.pin.place):
        return any(markers["python_full_version"] in span for span in _ranges(package.pythons))


def _ranges(constraint: str) -> list[SpecifierSet]:
    """Parses Poetry's own spelling of Python versions, such as `^3.9 || ~3.8`."""
    alternatives = re.split(r"\|\|?", constraint)
    return [SpecifierSet(_BOUND.sub(_standard_bound, text)) for text in alternatives]


def _standard_bound(bound: re.Match[str]) -> str:
    """Spells one bound as in PEP 440, with a comma after it."""
    operator, version = bound.groups()
    if operator in _FIXED_PARTS:
        fixed = version.split(".")[: _FIXED_PARTS[operator]]
        return f">={version},=={'.'.join(fixed)}.*,"
    if version == "*":
        return ""
    if operator in ("", "="):
        operator = "=="
    return f"{operator}{version},"


FORMAT = Format("poetry.lock", r"poetry\.lock", toml_reader(_read))
