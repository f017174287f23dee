"""Reads `[tool.poetry]`: its own tables of dependencies, its groups and its sources."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import PYPI, Command, Pin, Place
from abicheck_ops.pins.document import Document
from abicheck_ops.pins.extras import EXTRA, GROUP, Option
from abicheck_ops.pins.lock import index_list, wheel_on_disk
from abicheck_ops.pins.pyproject.poetry_versions import alternatives, python_marker, spanning
from abicheck_ops.pins.pyproject.project import Binding, Entry, Inclusion, Project, all_of
from abicheck_ops.versions import normalise

_POETRY = ("tool", "poetry")
_MAIN = (*_POETRY, "dependencies")


def read_poetry_settings(document: Document, project: Project) -> None:
    project.how_to_change = "Edit the lines to match, then run `poetry lock`."
    with document.reading(*_POETRY, "source"):
        urls = {"pypi": PYPI}
        for source in document.array(*_POETRY, "source"):
            urls[source["name"].lower()] = source.get("url", PYPI)
        links = single_pages(urls.values())
        project.command = Command(indexes=_indexes(document), first_index_wins=True, links=links)
    if "python" in document.table(*_MAIN):
        with document.reading(*_MAIN, "python"):
            project.pythons = _pythons(document.table(*_MAIN)["python"], project)
    _read_main(document, project, urls)
    tables: dict[tuple[str, ...], str] = {(*_POETRY, "dev-dependencies"): "dev"}
    for name in document.table(*_POETRY, "group"):
        tables[(*_POETRY, "group", name, "dependencies")] = name
        inclusions = project.inclusions.setdefault(Option(GROUP, normalise(name)), [])
        for other in document.array(*_POETRY, "group", name, "include-groups"):
            inclusions.append(Inclusion(Option(GROUP, normalise(str(other)))))
    for keys, name in tables.items():
        group = Option(GROUP, normalise(name))
        is_listed_elsewhere = name in document.table("dependency-groups")
        for entry, _ in _entries(document, keys, urls):
            if is_listed_elsewhere:
                project.bindings.append(Binding(entry, group))
            else:
                project.add(group, [entry])


def _pythons(constraint: Any, project: Project) -> list[SpecifierSet]:
    """Poetry's own range narrows `requires-python`, if both are given."""
    if isinstance(constraint, dict):
        constraint = constraint["version"]
    required = project.pythons[0] if project.pythons else SpecifierSet()
    return [versions & required for versions in alternatives(constraint)]


def _indexes(document: Document) -> tuple[str, ...]:
    """A primary source takes PyPI's place, unless PyPI is listed too. The rest come after."""
    primary: list[str] = []
    later = []
    names_pypi = False
    for source in document.array(*_POETRY, "source"):
        url = source.get("url", PYPI)
        names_pypi |= source["name"].lower() == "pypi"
        priority = source.get("priority", "secondary" if source.get("secondary") else "primary")
        if priority == "default" or source.get("default"):
            primary.insert(0, url)
        elif priority == "primary":
            primary.append(url)
        elif priority != "explicit":
            later.append(url)
    if not primary and not names_pypi:
        primary.append(PYPI)
    return index_list([*primary, *later])


def single_pages(urls: Iterable[str]) -> tuple[str, ...]:
    """Returns the sources that Poetry reads as one page of links."""
    return tuple(url for url in urls if url.endswith(".html"))


def _read_main(document: Document, project: Project, urls: Mapping[str, str]) -> None:
    """Where `[project]` lists the dependencies, Poetry's table only says more about them."""
    standard = document.table("project")
    if standard.get("dependencies") or standard.get("optional-dependencies"):
        is_dynamic = "dependencies" in document.array("project", "dynamic")
    else:
        is_dynamic = True
    extras: dict[str, list[Option]] = {}
    for extra in document.table(*_POETRY, "extras"):
        option = Option(EXTRA, normalise(extra))
        project.add(option, [])
        for name in document.array(*_POETRY, "extras", extra):
            extras.setdefault(normalise(str(name)), []).append(option)
    for entry, is_optional in _entries(document, _MAIN, urls):
        if not is_dynamic or (is_optional and entry.pin.name not in extras):
            project.bindings.append(Binding(entry))
        elif is_optional:
            for option in extras[entry.pin.name]:
                project.add(option, [entry])
        else:
            project.add(None, [entry])


def _entries(
    document: Document, keys: tuple[str, ...], urls: Mapping[str, str]
) -> Iterator[tuple[Entry, bool]]:
    """Yields each requirement of a table, and whether only an extra installs it."""
    for name, value in document.table(*keys).items():
        if name.lower() == "python":
            continue
        with document.reading(*keys, name) as place:
            for table in constraints_in(value):
                entry = poetry_entry(name, table, place)
                if "source" in table:
                    if table["source"].lower() not in urls:
                        cause = f"no [[tool.poetry.source]] has the name {table['source']!r}"
                        raise place.error(cause)
                    pin = entry.pin._replace(indexes=index_list([urls[table["source"].lower()]]))
                    entry = entry._replace(pin=pin, has_own_index=True)
                yield entry, bool(table.get("optional"))


def constraints_in(value: Any) -> list[Any]:
    """Returns a dependency as tables. It may be a version, a table, or a list of either."""
    tables = []
    for item in value if isinstance(value, list) else [value]:
        tables.append(item if isinstance(item, dict) else {"version": item})
    return tables


def poetry_entry(name: str, table: Any, place: Place) -> Entry:
    """Reads one table of a dependency, from pyproject.toml or from poetry.lock."""
    pin = Pin(normalise(name), SpecifierSet(), place)
    if "git" in table:
        pin = pin._replace(url="git+" + table["git"].removeprefix("git+"))
    elif location := table.get("url") or table.get("path") or table.get("file"):
        pin = pin._replace(url=wheel_on_disk(location, os.path.dirname(place.path)))
    else:
        pin = pin._replace(versions=spanning(table.get("version", "*")))
    platform = f'sys_platform == "{table["platform"]}"' if "platform" in table else ""
    marker = all_of(table.get("markers", ""), python_marker(table.get("python", "*")), platform)
    if marker:
        marker = str(Marker(marker))
    return Entry(pin, marker, list(map(normalise, table.get("extras", ()))))
