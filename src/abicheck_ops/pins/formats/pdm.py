"""Reads pdm.lock. Each package names its groups, and the marker under which it is installed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.distributions import required_name
from abicheck_ops.environments.stack import PYPI, Pin, Place
from abicheck_ops.pins.document import Document, locked_pin, reader_of
from abicheck_ops.pins.extras import GROUP, Option, Selection, selections_among, sibling_conflicts
from abicheck_ops.pins.lock import (
    Format,
    Lock,
    Markers,
    holds,
    index_of_file,
    locked_file,
    sha256_in,
)
from abicheck_ops.pins.pyproject.pdm import indexes_for, links_of
from abicheck_ops.pins.pyproject.reading import pyproject_beside
from abicheck_ops.versions import parse_version

_HOW_TO_CHANGE = "Edit the project's requirements to match, then run `pdm lock`."
_FORMATS = ["2", "3", "4"]
_LABELLED_WHEEL = re.compile(r"-([\w.]+\+[\w.]+)-[^/]*(linux[^/]*|any)\.whl")
_ALWAYS = "default"  # PDM's name for the main group


class _Package(NamedTuple):
    pin: Pin
    marker: Marker | None
    groups: Sequence[str]


def _read(document: Document) -> dict[str, Lock]:
    document.require_format(document.table("metadata").get("lock_version"), "pdm.lock", _FORMATS)
    pyproject = pyproject_beside(document)
    links = links_of(pyproject) if pyproject else ()
    packages = document.packages("package", partial(_package, pyproject, links))
    pythons, environments = [], []
    with document.reading("metadata", "targets"):
        for target in document.array("metadata", "targets"):
            pythons.append(SpecifierSet(target.get("requires_python", "")))
            environments.append(_marker_of(target.get("platform", "")))
    names: dict[Option, list[str]] = {}
    for package in packages:
        if _ALWAYS not in package.groups:
            for group in package.groups:
                names.setdefault(Option(GROUP, group), []).append(package.pin.name)
    locks = {}
    for selection in selections_among(list(names), sibling_conflicts(names)):
        locks[selection.label] = Lock(
            partial(_installed, packages, selection),
            pythons=pythons,
            environments=environments,
            how_to_change=_HOW_TO_CHANGE,
            lists_pins=bool(packages),
            is_secondary=selection.is_secondary,
        )
    return locks


def _marker_of(platform: str) -> Marker:
    """Returns what a target such as `manylinux_2_17_x86_64` asks of a machine."""
    if platform and "linux" not in platform:
        return Marker("sys_platform != 'linux'")
    if processor := re.search("x86_64|aarch64", platform):
        return Marker(f"platform_machine == '{processor[0]}'")
    return Marker("sys_platform == 'linux'")


def _package(
    pyproject: Document | None, links: Sequence[str], table: Any, place: Place
) -> _Package:
    url = table.get("url") or table.get("path")
    if "git" in table:
        url = "git+" + table["git"].removeprefix("git+")
    locations, files = [], []
    for file in table.get("files", []):
        location = file.get("url") or file["file"]
        locations.append(location)
        files.append(locked_file(location, sha256_in(file.get("hash", ""))))
    if not url:
        table = {**table, "version": _full_version(table["version"], locations)}
    needs = map(required_name, table.get("dependencies", []))
    pin = locked_pin(table, place, url, _indexes(pyproject, table, locations), files, needs)
    if links:
        pin = pin._replace(command=pin.command._replace(links=links))
    marker = Marker(table["marker"]) if table.get("marker") else None
    return _Package(pin, marker, list(map(str, table.get("groups", [_ALWAYS]))))


def _full_version(version: str, files: Sequence[str]) -> str:
    """PDM leaves out a label such as `+cpu`, so only the names of the wheels have it."""
    versions = [version]
    for file in files:
        labelled = _LABELLED_WHEEL.search(unquote(file))
        if labelled and labelled[1].startswith(f"{version}+"):
            versions.append(labelled[1])
    return max(versions, key=parse_version)


def _indexes(pyproject: Document | None, table: Any, files: Sequence[str]) -> Sequence[str]:
    """The lock has URLs only if it was asked to keep them. Otherwise the project's sources tell."""
    if files and "://" in files[0]:
        return [index_of_file(files[0])]
    sources = indexes_for(pyproject, table["name"]) if pyproject else ()
    if "+" in table.get("version", ""):  # PyPI accepts no local version.
        return [url for url in sources if url != PYPI]
    return () if PYPI in sources else sources


def _installed(packages: Sequence[_Package], selection: Selection, markers: Markers) -> list[Pin]:
    """A package is listed again for each set of its extras, with what those need."""
    groups = {_ALWAYS, *selection.names(GROUP)}
    pins: dict[str, Pin] = {}
    for pin, marker, its_groups in packages:
        if groups.isdisjoint(its_groups) or not holds(marker, markers, pin.place):
            continue
        first = pins.setdefault(pin.name, pin)
        needs = [name for name in (*first.needs, *pin.needs) if name != pin.name]
        pins[pin.name] = first._replace(needs=tuple(dict.fromkeys(needs)))
    return list(pins.values())


def _looks_like(text: str) -> bool:
    return bool(re.search(r"^lock_version = ", text, re.MULTILINE))


FORMAT = Format("pdm.lock", r"pdm([._-].*)?\.lock", reader_of(_read), _looks_like)
