"""Reads uv.lock.

It lists the packages of every platform, and often several versions of one. Which of them are
installed follows from the markers on the dependencies, starting at the project.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Pin, Place
from abicheck_ops.pins.document import Document, files_of, locked_pin, reader_of
from abicheck_ops.pins.extras import (
    EXTRA,
    GROUP,
    Option,
    given_extras,
    selections_among,
    sibling_conflicts,
)
from abicheck_ops.pins.lock import (
    Format,
    Lock,
    Markers,
    holds,
    links_on_disk,
    locked_file,
    sha256_in,
    wheel_on_disk,
)

_HOW_TO_CHANGE = "Edit the project's requirements to match, then run `uv lock`."
_PROJECT = "project"  # a kind of Option
_DIRECT_SOURCES = ("git", "url", "path", "directory", "editable", "virtual")


class _Package(NamedTuple):
    pin: Pin
    table: Any


def _read(document: Document) -> dict[str, Lock]:
    """One lock, or one for each selection among the extras and groups that conflict."""
    data = document.data
    document.require_format(data.get("version"), "uv.lock", ["1"])
    packages = document.packages("package", partial(_package, document))
    pythons = [SpecifierSet(data.get("requires-python", ""))]
    environments = list(map(Marker, data.get("supported-markers", [])))
    members = data.get("manifest", {}).get("members", [])
    projects = []
    for package in packages:
        if package.pin.url == "." or package.pin.name in members:
            projects.append(package)
    conflicts: list[Collection[Option]] = []
    for conflict in data.get("conflicts", []):
        conflicts.append(list(map(_option, conflict)))
    declared = {option for conflict in conflicts for option in conflict}
    conflicts += _undeclared_conflicts(document, projects, declared)
    options = [option for project in projects for option in _edges_by_option(project.table)]
    locks = {}
    for selection in selections_among(options, conflicts):
        graph = _Graph(document, packages, projects, selection.options, declared)
        locks[selection.label] = Lock(
            graph.installed,
            pythons=pythons,
            environments=environments,
            members=graph.members,
            how_to_change=_HOW_TO_CHANGE,
            lists_pins=len(packages) > len(projects),
            is_secondary=selection.is_secondary,
        )
    return locks


def _package(document: Document, table: Any, place: Place) -> _Package:
    source = table["source"]
    url = None
    for key in _DIRECT_SOURCES:
        if key in source:
            url = source[key]
            break
    names, files = [], []
    for file in files_of(table):
        location = file.get("url") or file.get("path") or file.get("filename", "")
        names.append(location)
        files.append(locked_file(location, sha256_in(file.get("hash", "")), file.get("size")))
    registry = source.get("registry", "")
    if registry and "://" not in registry and len(names) == 1:  # It is a folder of wheels.
        wheel = os.path.join(registry, names[0])
        if wheel.endswith(".whl") and document.source.exists(wheel_on_disk(wheel, document.folder)):
            url = wheel
    needs = [edge["name"] for edge in table.get("dependencies", [])]
    is_links = bool(registry) and ("://" not in registry or registry.endswith(".html"))
    if is_links:
        registry = links_on_disk(registry, document.folder)
    pin = locked_pin(table, place, url, [registry], files, needs)
    if is_links:
        pin = pin._replace(command=pin.command._replace(links=tuple(pin.indexes)))
    return _Package(pin, table)


def _option(conflicting: Any) -> Option:
    """Reads one side of a conflict: an extra, a group or a whole project."""
    package = conflicting["package"]
    for kind in (EXTRA, GROUP):
        if kind in conflicting:
            return Option(kind, conflicting[kind], package)
    return Option(_PROJECT, package, package)


def _spelled(option: Option) -> str:
    """Returns the name that the lock's markers have for an option."""
    start = f"{option.kind}-{len(option.owner)}-{option.owner}"
    return start if option.kind == _PROJECT else f"{start}-{option.name}"


def _edges_by_option(table: Any) -> dict[Option, Sequence[Any]]:
    """Returns the dependencies of each extra and each group of a project."""
    found = {}
    for kind, key in ((EXTRA, "optional-dependencies"), (GROUP, "dev-dependencies")):
        for name, edges in table.get(key, {}).items():
            found[Option(kind, name, table["name"])] = edges
    return found


def _included_extras(table: Any, option: Option) -> set[Option]:
    """Returns a project's extra with those that it includes, as `all = ["project[gpu]"]` does.

    The lock copies their dependencies into it, so only the project's metadata shows this.
    """
    included = [option]
    for outer in included:
        for requirement in table.get("metadata", {}).get("requires-dist", []):
            is_of_outer = f"extra == '{outer.name}'" in requirement.get("marker", "")
            if requirement["name"] == table["name"] and is_of_outer and outer.kind == EXTRA:
                inner = [option._replace(name=name) for name in requirement.get("extras", ())]
                included += (extra for extra in inner if extra not in included)
    return set(included)


def _undeclared_conflicts(
    document: Document, projects: Sequence[_Package], declared: set[Option]
) -> list[tuple[Option, Option]]:
    """Pairs the options that name sibling packages, where the project declares no conflict."""
    names = {}
    for project in projects:
        with document.blaming(project.pin.place):
            for option, edges in _edges_by_option(project.table).items():
                if declared.isdisjoint(_included_extras(project.table, option)):
                    names[option] = [edge["name"] for edge in edges]
    return sibling_conflicts(names)


class _Graph:
    """Follows dependencies from the projects, with the `chosen` extras and groups.

    `declared` are all the options that the project says conflict with another.
    """

    def __init__(
        self,
        document: Document,
        packages: Sequence[_Package],
        projects: Sequence[_Package],
        chosen: frozenset[Option],
        declared: set[Option],
    ) -> None:
        self._document = document
        self._projects = projects
        self._chosen = chosen
        self._excluded = declared - chosen
        self._marker = partial(given_extras, chosen=frozenset(map(_spelled, chosen)))
        self._by_name: dict[str, list[_Package]] = {}
        for package in packages:
            self._by_name.setdefault(package.table["name"], []).append(package)

    @property
    def members(self) -> list[tuple[str, str]]:
        """The name and the folder of each project of the workspace, apart from its root."""
        pins = [project.pin for project in self._projects]
        return [(pin.name, pin.url) for pin in pins if pin.url and pin.url != "."]

    def installed(self, markers: Markers) -> list[Pin]:
        reached: dict[Place, Pin] = {}
        followed: set[tuple[Place, str]] = set()
        waiting: list[tuple[_Package, str]] = [(project, "*") for project in self._projects]
        with self._document.blaming(None):
            waiting += self._named_by_manifest(markers)
        for package, extra in waiting:
            if (package.pin.place, extra) not in followed:
                followed.add((package.pin.place, extra))
                reached[package.pin.place] = package.pin
                with self._document.blaming(package.pin.place):
                    waiting += self._needed_by(package, extra, markers)
        for project in self._projects:
            del reached[project.pin.place]
        return [reached[place] for place in sorted(reached)]

    def _named_by_manifest(self, markers: Markers) -> Iterator[tuple[_Package, str]]:
        """The requirements of a script, or of a workspace that is no project itself."""
        manifest, place = self._document.data.get("manifest", {}), Place(self._document.path, 1)
        groups = manifest.get("dependency-groups", {}).values()
        roots = list(chain(manifest.get("requirements", []), *groups))
        if not roots and not self._projects:
            roots = [{"name": name} for name in self._by_name]
        for root in roots:
            if not holds(self._marker(root.get("marker")), markers, place):
                continue
            for package in self._named(root["name"], place):
                if self._is_resolved_for(package, markers):
                    yield from _with_extras(package, root.get("extras", ()))

    def _named(self, name: str, place: Place) -> list[_Package]:
        if name not in self._by_name:
            raise place.error(f"it needs {name}, which the file does not list; is it cut short?")
        return self._by_name[name]

    def _needed_by(
        self, package: _Package, extra: str, markers: Markers
    ) -> Iterator[tuple[_Package, str]]:
        for edge in self._edges(package.table, extra):
            if not holds(self._marker(edge.get("marker")), markers, package.pin.place):
                continue
            for other in self._named(edge["name"], package.pin.place):
                if _leads_to(edge, other):
                    yield from _with_extras(other, edge.get("extra", ()))

    def _edges(self, table: Any, extra: str) -> Iterator[Any]:
        """Yields an extra's dependencies: for "" the plain ones, and for "*" all of a project's."""
        extras: Mapping[str, Sequence[Any]] = table.get("optional-dependencies", {})
        if extra not in ("", "*"):
            yield from extras.get(extra, ())
            return
        yield from table.get("dependencies", ())
        if extra == "*":
            for option, edges in _edges_by_option(table).items():
                included = _included_extras(table, option) - {option}
                is_allowed = self._excluded.isdisjoint(included)
                if option in self._chosen and is_allowed:
                    yield from edges

    def _is_resolved_for(self, package: _Package, markers: Markers) -> bool:
        with self._document.blaming(package.pin.place):
            forks = map(self._marker, package.table.get("resolution-markers", [None]))
            return any(holds(fork, markers, package.pin.place) for fork in forks)


def _leads_to(edge: Any, package: _Package) -> bool:
    """Whether a dependency means this one, of the packages that have its name."""
    return all(edge[key] == package.table[key] for key in ("version", "source") if key in edge)


def _with_extras(package: _Package, extras: Sequence[str]) -> Iterator[tuple[_Package, str]]:
    yield package, ""
    for extra in extras:
        yield package, extra


def _looks_like(text: str) -> bool:
    return bool(re.match(r"version = \d+\s", text))


FORMAT = Format("uv.lock", r"(uv|.*\.py)\.lock", reader_of(_read), _looks_like)
