"""Reads uv.lock.

It lists the packages of every platform, and often several versions of one. Which of them are
installed follows from the markers on the dependencies, starting at the project.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Pin, Place
from abicheck_ops.pins.document import Document, files_of, locked_pin, toml_reader
from abicheck_ops.pins.lock import Format, Lock, Markers, holds

_HOW_TO_CHANGE = "Edit the project's requirements to match, then run `uv lock`."
_MOST_CHOICES = 64
_DIRECT_SOURCES = ("git", "url", "path", "directory", "editable", "virtual")
_EXTRA_TEST = re.compile(r"""extra (==|!=) ['"]([^'"]+)['"]""")


class _Package(NamedTuple):
    pin: Pin
    table: Any


def _read(document: Document) -> dict[str, Lock]:
    """One lock, or one for each choice among the extras and groups that conflict."""
    data = document.data
    document.require_format(data.get("version"), "uv.lock", ["1"])
    packages = document.packages("package", _package)
    pythons = [SpecifierSet(data.get("requires-python", ""))]
    environments = list(map(Marker, data.get("supported-markers", [])))
    conflicts = [dict(map(_option, options)) for options in data.get("conflicts", [])]
    names = _option_names(conflicts)
    locks = {}
    for chosen in _largest_choices(conflicts):
        graph = _Graph(document, packages, chosen, names.keys() - chosen)
        label = ",".join(name for key, name in names.items() if key in chosen)
        locks[label] = Lock(
            graph.installed,
            pythons=pythons,
            environments=environments,
            members=graph.members,
            how_to_change=_HOW_TO_CHANGE,
        )
    return locks


def _option_names(conflicts: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Returns the name to show for each extra or group that conflicts with another."""
    names: dict[str, str] = {}
    for options in conflicts:
        names.update(options)
    if len(set(names.values())) < len(names):  # An extra and a group may have one name.
        for key, name in names.items():
            kind = key.partition("-")[0]
            names[key] = f"{kind} {name}"
    return names


def _largest_choices(conflicts: Sequence[Collection[str]]) -> list[frozenset[str]]:
    """Each way to install as many options as can be, with at most one of each conflicting set."""
    rivals_of: dict[str, set[str]] = {}
    for options in conflicts:
        for key in options:
            rivals_of.setdefault(key, set()).update(options)
    choices = [frozenset[str]()]
    for key, rivals in rivals_of.items():
        with_key = [(choice - rivals) | {key} for choice in choices]
        candidates = dict.fromkeys([*choices, *with_key])
        choices = []
        for choice in candidates:
            if not any(choice < other for other in candidates):
                choices.append(choice)
        del choices[_MOST_CHOICES:]
    return choices


def _package(table: Any, place: Place) -> _Package:
    source = table["source"]
    url = None
    for key in _DIRECT_SOURCES:
        if key in source:
            url = source[key]
            break
    names = []
    for file in files_of(table):
        names.append(file.get("url") or file.get("path") or file.get("filename", ""))
    return _Package(locked_pin(table, place, url, [source.get("registry", "")], names), table)


def _option(conflicting: Any) -> tuple[str, str]:
    """Returns how markers spell an extra, a group or a whole project, and its plain name."""
    package = conflicting["package"]
    for kind in ("extra", "group"):
        if kind in conflicting:
            return _key(kind, package, conflicting[kind]), conflicting[kind]
    return f"project-{len(package)}-{package}", package


def _key(kind: str, package: str, name: str) -> str:
    return f"{kind}-{len(package)}-{package}-{name}"


class _Graph:
    """Follows dependencies from the project, with all its extras and groups but the `excluded`."""

    def __init__(
        self,
        document: Document,
        packages: list[_Package],
        chosen: Collection[str],
        excluded: Collection[str],
    ) -> None:
        self._document = document
        self._excluded = excluded
        self._marker = cache(partial(_marker_given, chosen))
        self._by_name: dict[str, list[_Package]] = {}
        for package in packages:
            self._by_name.setdefault(package.table["name"], []).append(package)
        members = document.data.get("manifest", {}).get("members", [])
        self._projects: list[_Package] = []
        for package in packages:
            if package.pin.url == "." or package.pin.name in members:
                self._projects.append(package)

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
            for kind, lists in (("extra", extras), ("group", table.get("dev-dependencies", {}))):
                for name, edges in lists.items():
                    if _key(kind, table["name"], name) not in self._excluded:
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


def _marker_given(chosen: Collection[str], text: str | None) -> Marker | None:
    """Settles the marker's tests of which conflicting extras are chosen."""

    def settle(test: re.Match[str]) -> str:
        is_true = (test[2] in chosen) == (test[1] == "==")
        return "os_name != ''" if is_true else "os_name == ''"

    return Marker(_EXTRA_TEST.sub(settle, text)) if text else None


FORMAT = Format("uv.lock", r"(uv|.*\.py)\.lock", toml_reader(_read))
