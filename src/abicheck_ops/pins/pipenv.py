"""Reads what Pipfile and Pipfile.lock share: sources, the Python, and sections of packages."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from packaging.markers import Marker, default_environment
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import PYPI, Command, Pin, Place
from abicheck_ops.pins.document import Document, package_name
from abicheck_ops.pins.extras import GROUP, Option
from abicheck_ops.pins.lock import hashed_files, index_list, wheel_on_disk
from abicheck_ops.pins.pyproject.project import Entry, Project, all_of

_MARKER_KEYS = sorted(default_environment())  # Each may be a key, as in `os_name = "== 'posix'"`.


def read_pipenv(
    document: Document,
    sources: tuple[str, ...],
    requires: tuple[str, ...],
    sections: Mapping[str, str],
) -> Project:
    """`sources` and `requires` are keys. `sections` gives each one's group, or "" for the main."""
    project = Project(resolves_all_together=True)
    with document.reading(*sources):
        urls = {source.get("name"): source["url"] for source in document.array(*sources)}
        # Pipenv asks only the first source for a package that names no index.
        project.command = Command(indexes=index_list(list(urls.values())[:1] or [PYPI]))
    with document.reading(*requires):
        project.pythons = _pythons(document.table(*requires))
    for section, group in sections.items():
        entries = []
        for name, value in document.table(section).items():
            with document.reading(section, name) as place:
                entries.append(_entry(name, value, place, urls))
        project.add(Option(GROUP, group) if group else None, entries)
    return project


def _pythons(requires: Mapping[str, Any]) -> list[SpecifierSet]:
    version = str(requires.get("python_full_version") or requires.get("python_version") or "")
    if version in ("", "*"):
        return []
    if not version[0].isdigit():
        return [SpecifierSet(version)]
    return [SpecifierSet(f"=={version.removesuffix('.*')}.*")]


def _entry(name: str, value: Any, place: Place, urls: Mapping[str, str]) -> Entry:
    table = value if isinstance(value, dict) else {"version": value}
    pin = Pin(
        package_name(name), SpecifierSet(), place, files=hashed_files(table.get("hashes", ()))
    )
    if "git" in table:
        pin = pin._replace(url="git+" + table["git"].removeprefix("git+"))
    elif location := table.get("file") or table.get("path"):
        pin = pin._replace(url=wheel_on_disk(location, os.path.dirname(place.path)))
    else:
        pin = pin._replace(versions=_versions(table.get("version", "*").strip()))
    tests = [f"{key} {table[key]}" for key in _MARKER_KEYS if key in table]
    marker = all_of(table.get("markers", ""), *tests)
    entry = Entry(pin, str(Marker(marker)) if marker else "")
    index = table.get("index")
    if index is None or pin.url:
        return entry
    if index not in urls and index != "pypi" and "://" not in index:
        raise place.error(f"no source has the name {index!r}")
    url = urls.get(index, PYPI if index == "pypi" else index)
    return entry._replace(pin=pin._replace(indexes=index_list([url])), has_own_index=True)


def _versions(text: str) -> SpecifierSet:
    if text in ("*", "==*"):
        return SpecifierSet()
    return SpecifierSet(f"=={text}" if text[:1].isdigit() else text)
