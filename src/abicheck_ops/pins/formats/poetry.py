"""Reads poetry.lock.

Since Poetry 2, each package has the markers under which it is installed. An older lock has none,
so Poetry follows the dependencies from pyproject.toml again, and so does this.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from packaging.markers import Marker

from abicheck_ops.environments.stack import LockedFile, Pin, Place
from abicheck_ops.pins.document import Document, locked_pin, reader_of
from abicheck_ops.pins.extras import (
    EXTRA,
    GROUP,
    Option,
    Selection,
    family_of,
    given_extras,
    negated_extras,
    selections_among,
    sibling_conflicts,
)
from abicheck_ops.pins.lock import Format, Lock, Markers, holds, locked_file, sha256_in
from abicheck_ops.pins.pyproject.poetry import constraints_in, poetry_entry, single_pages
from abicheck_ops.pins.pyproject.poetry_versions import alternatives
from abicheck_ops.pins.pyproject.project import Entry, Project
from abicheck_ops.pins.pyproject.reading import pyproject_beside, read_project
from abicheck_ops.versions import allows, normalise, parse_version

_HOW_TO_CHANGE = "Edit the project's requirements to match, then run `poetry lock`."
_SIBLING = "package"  # a kind of Option, for a lock that does not say which sibling is meant


class _Package(NamedTuple):
    pin: Pin
    markers: Mapping[str, str]  # by each group that it is in
    table: Any


def _read(document: Document) -> dict[str, Lock]:
    metadata = document.table("metadata")
    version = metadata.get("lock-version")
    if version is None and "content-hash" in metadata:
        version = "1.0"  # Poetry 1.0 wrote none.
    document.require_format(version, "poetry.lock", ["1", "2"])
    packages = document.packages("package", partial(_package, metadata.get("files", {})))
    with document.reading("metadata", "python-versions"):
        pythons = alternatives(metadata.get("python-versions", "*"))
    has_markers = str(version) not in ("1.0", "1.1", "2.0")
    installed: Callable[[Selection, Markers], list[Pin]]
    if project := None if has_markers else _project_beside(document):
        selections, installed = project.selections(), partial(_reached, document, packages, project)
    else:
        selections = _selections(document, packages, has_markers)
        installed = partial(_selected, document, packages, selections)
    locks = {}
    for selection in selections:
        locks[selection.label] = Lock(
            partial(installed, selection),
            pythons=pythons,
            how_to_change=_HOW_TO_CHANGE,
            lists_pins=bool(packages),
            is_secondary=selection.is_secondary,
        )
    return locks


def _package(files_by_name: Any, table: Any, place: Place) -> _Package:
    """Before format 2, the files of all packages were listed together, in `files_by_name`."""
    source = table.get("source", {})
    if source.get("type", "legacy").lower() in ("legacy", "pypi"):  # Poetry's words for an index
        url, indexes = None, [source.get("url", "")]
    else:
        url, indexes = source["url"], []
    files = _files(table.get("files", []))
    pin = locked_pin(table, place, url, indexes, files, table.get("dependencies", {}))
    if not files:
        older = _files(files_by_name.get(table["name"], []))
        wheels = tuple(file for file in older if file.name.endswith(".whl"))
        pin = pin._replace(files=wheels or pin.files)
    if links := single_pages(pin.indexes):
        pin = pin._replace(command=pin.command._replace(links=links))
    return _Package(pin, _markers(table), table)


def _files(tables: Any) -> list[LockedFile]:
    return [locked_file(file["file"], sha256_in(file.get("hash", ""))) for file in tables]


def _markers(table: Any) -> dict[str, str]:
    """Returns a package's marker in each of its groups. It may give one for them all."""
    given = table.get("markers", {})
    markers = {}
    for group in table.get("groups", ["main"]):
        text = given if isinstance(given, str) else given.get(group)
        markers[normalise(group)] = str(Marker(text)) if text else ""
    return markers


def _suits_python(document: Document, package: _Package, markers: Markers) -> bool:
    with document.blaming(package.pin.place):
        ranges = alternatives(package.table.get("python-versions", "*"))
    return any(markers["python_full_version"] in versions for versions in ranges)


# By the lock alone


def _selections(
    document: Document, packages: Sequence[_Package], has_markers: bool
) -> list[Selection]:
    names: dict[Option, list[str]] = {}
    for extra in document.table("extras"):
        listed = document.array("extras", extra)
        names[Option(EXTRA, normalise(extra))] = list(map(normalise, listed))
    markers: list[str] = []
    for package in packages:
        markers += package.markers.values()
        for group in sorted(package.markers.keys() - {"main"}):
            its_names = names.setdefault(Option(GROUP, group), [])
            if "main" not in package.markers:
                its_names.append(package.pin.name)
    if not has_markers:
        return selections_among([], _rival_packages(packages))
    conflicts: list[Collection[Option]] = [*sibling_conflicts(names)]
    if negated := negated_extras(markers):
        conflicts.append(negated)
    return selections_among(list(names), conflicts)


def _rival_packages(packages: Sequence[_Package]) -> list[list[Option]]:
    """Finds siblings that only the project requires, most likely each under a marker of its own."""
    needed = {name for package in packages for name in package.pin.needs}
    families: dict[str, dict[Option, None]] = {}
    for package in packages:
        name = package.pin.name
        if name not in needed:
            families.setdefault(family_of(name), {})[Option(_SIBLING, name)] = None
    return [list(family) for family in families.values() if len(family) > 1]


def _selected(
    document: Document,
    packages: Sequence[_Package],
    selections: Sequence[Selection],
    selection: Selection,
    markers: Markers,
) -> list[Pin]:
    extras, groups = selection.names(EXTRA), {"main", *selection.names(GROUP)}
    siblings = {name for other in selections for name in other.names(_SIBLING)}
    left_out = siblings - selection.names(_SIBLING)
    selected = []
    for package in packages:
        for group, marker in package.markers.items():
            is_wanted = group in groups and package.pin.name not in left_out
            if is_wanted and holds(given_extras(marker, extras), markers, package.pin.place):
                selected.append(package)
                break
    counts = Counter(package.pin.name for package in selected)
    pins = []
    for package in selected:
        is_only_version = counts[package.pin.name] == 1
        if is_only_version or _suits_python(document, package, markers):
            pins.append(package.pin)
    return pins


# By following the project's dependencies


def _project_beside(document: Document) -> Project | None:
    pyproject = pyproject_beside(document)
    if pyproject is None:
        return None
    with pyproject.blaming(None):
        project = read_project(pyproject, "poetry")
    return project if any(project.entries.values()) else None


def _reached(
    document: Document,
    packages: Sequence[_Package],
    project: Project,
    selection: Selection,
    markers: Markers,
) -> list[Pin]:
    reached: dict[str, _Package] = {}
    followed = set()
    waiting = project.requirements(selection, markers)
    for entry in waiting:
        name, extras = entry.pin.name, frozenset(entry.extras)
        package = reached.get(name) or _best_for(entry, document, packages, markers)
        if package is None or (name, extras) in followed:
            continue
        reached[name] = package
        followed.add((name, extras))
        with document.blaming(package.pin.place):
            for needed, value in package.table.get("dependencies", {}).items():
                for table in constraints_in(value):
                    edge = poetry_entry(needed, table, package.pin.place)
                    if edge.applies(markers, extras):
                        waiting.append(edge)
    return sorted((package.pin for package in reached.values()), key=lambda pin: pin.place)


def _best_for(
    entry: Entry, document: Document, packages: Sequence[_Package], markers: Markers
) -> _Package | None:
    """Returns the package that a requirement means, of those that the lock has by its name."""

    def fit(package: _Package) -> tuple[object, ...]:
        version = str(package.table.get("version", ""))
        is_from_its_index = package.pin.indexes == entry.pin.indexes
        return (
            package.pin.url == entry.pin.url,
            allows(entry.pin.versions, version),
            is_from_its_index,
            _suits_python(document, package, markers),
            parse_version(version),
        )

    named = [package for package in packages if package.pin.name == entry.pin.name]
    return max(named, key=fit, default=None)


def _looks_like(text: str) -> bool:
    return bool(re.search(r"^python-versions = ", text, re.M)) and "\ncontent-hash = " in text


FORMAT = Format("poetry.lock", r"poetry\.lock", reader_of(_read), _looks_like)
