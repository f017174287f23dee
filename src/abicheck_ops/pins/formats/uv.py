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
from abicheck_ops.pins.document import Document, locked_pin, toml_reader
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
    names = {key: name for options in conflicts for key, name in options.items()}
    if len(set(names.values())) < len(names):  # An extra and a group may have one name.
        names = {key: f"{key.partition('-')[0]} {name}" for key, name in names.items()}
    locks = {}
    for chosen in _largest_choices(conflicts):
        graph = _Graph(document, packages, chosen, names.keys() - chosen)
        label = ",".join(name for key, name in names.items() if key in chosen)
        locks[label] = Lock(
            graph.installed,
            pythons=pythons,
            environments=environments,
            how_to_change=_HOW_TO_CHANGE,
        )
    return locks


def _largest_choices(conflicts: Sequence[Collection[str]]) -> list[frozenset[str]]:
    """Each way to install as many options as can be, with at most one of each conflicting set."""
    choices = [frozenset[str]()]
    for key in dict.fromkeys(key for options in conflicts for key in options):
        rivals = {other for options in conflicts if key in options for other in options}
        grown = dict.fromkeys((*choices, *((choice - rivals) | {key} for choice in choices)))
        choices = [choice for choice in grown if not any(choice < other for other in grown)]
        del choices[_MOST_CHOICES:]
    return choices


def _package(table: Any, place: Place) -> _Package:
    source = table["source"]
    url = next((source[key] for key in _DIRECT_SOURCES if key in source), None)
    files = [*table.get("wheels", []), *filter(None, [table.get("sdist")])]
    names = [file.get("url") or file.get("path") or file.get("filename", "") for file in files]
    return _Package(locked_pin(table, place, url, [source.get("registry", "")], names), table)


def _option(conflicting: Any) -> tuple[str, str]:
    """How markers spell an extra or a group, and its plain name."""
    kind = next((kind for kind in ("extra", "group") if kind in conflicting), None)
    name = conflicting[kind or "package"]
    return _key(kind or "project", conflicting["package"], name), name


def _key(kind: str, package: str, name: str) -> str:
    return f"{kind}-{len(package)}-{package}" + ("" if kind == "project" else f"-{name}")


class _Graph:
    """Every extra and group of the project is installed, apart from the `excluded`."""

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
        self._projects = [p for p in packages if p.pin.url == "." or p.pin.name in members]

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
            if holds(self._marker(root.get("marker")), markers, place):
                for package in self._named(root["name"], place):
                    if self._is_resolved_for(package, markers):
                        yield from ((package, name) for name in ("", *root.get("extras", ())))

    def _named(self, name: str, place: Place) -> list[_Package]:
        if name not in self._by_name:
            raise place.error(f"it needs {name}, which the file does not list; is it cut short?")
        return self._by_name[name]

    def _needed_by(
        self, package: _Package, extra: str, markers: Markers
    ) -> Iterator[tuple[_Package, str]]:
        for edge in self._edges(package.table, extra):
            if holds(self._marker(edge.get("marker")), markers, package.pin.place):
                for other in self._named(edge["name"], package.pin.place):
                    if all(edge[k] == other.table[k] for k in ("version", "source") if k in edge):
                        yield from ((other, name) for name in ("", *edge.get("extra", ())))

    def _edges(self, table: Any, extra: str) -> Iterator[Any]:
        """`extra` is "" for the plain dependencies, and "*" for all that a project has."""
        extras: Mapping[str, Sequence[Any]] = table.get("optional-dependencies", {})
        yield from table.get("dependencies", ()) if extra in ("", "*") else extras.get(extra, ())
        if extra == "*":
            for kind, lists in (("extra", extras), ("group", table.get("dev-dependencies", {}))):
                for name, edges in lists.items():
                    if _key(kind, table["name"], name) not in self._excluded:
                        yield from edges

    def _is_resolved_for(self, package: _Package, markers: Markers) -> bool:
        with self._document.blaming(package.pin.place):
            forks = map(self._marker, package.table.get("resolution-markers", [None]))
            return any(holds(fork, markers, package.pin.place) for fork in forks)


def _marker_given(chosen: Collection[str], text: str | None) -> Marker | None:
    """Settles the marker's tests of which conflicting extras are chosen."""

    def settle(test: re.Match[str]) -> str:
        is_true = (test[2] in chosen) == (test[1] == "==")
        return "os_name != ''" if is_true else "os_name == ''"

    return Marker(_EXTRA_TEST.sub(settle, text)) if text else None


FORMAT = Format("uv.lock", r"(uv|.*\.py)\.lock", toml_reader(_read))
