"""Reads `[project]` and `[dependency-groups]`, as PEP 621 and PEP 735 define them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Omission, Place
from abicheck_ops.errors import InputError
from abicheck_ops.pins.document import Document
from abicheck_ops.pins.extras import EXTRA, GROUP, Option
from abicheck_ops.pins.lock import wheel_on_disk
from abicheck_ops.pins.pip_run import PipRun, parse_requirement
from abicheck_ops.pins.pyproject.project import Entry, Inclusion, Project
from abicheck_ops.versions import normalise

_EXTRAS = re.compile(r"[\w.-]+\s*\[([^\]]*)\]")
_SETUPTOOLS = ("tool", "setuptools", "dynamic")
_HATCH = ("tool", "hatch", "metadata", "hooks", "requirements_txt")


def read_standard_tables(document: Document) -> Project:
    table = document.table("project")
    name = table.get("name") or document.table("tool", "poetry").get("name", "")
    project = Project(normalise(str(name)))
    if "requires-python" in table:
        with document.reading("project", "requires-python"):
            project.pythons = [SpecifierSet(table["requires-python"].strip())]
    read_list(document, project, None, "project", "dependencies")
    for extra in document.table("project", "optional-dependencies"):
        option = Option(EXTRA, normalise(extra))
        read_list(document, project, option, "project", "optional-dependencies", extra)
    _read_dynamic(document, project)
    for group in document.table("dependency-groups"):
        read_list(document, project, Option(GROUP, normalise(group)), "dependency-groups", group)
    return project


def read_list(document: Document, project: Project, option: Option | None, *keys: str) -> None:
    """Adds an array of requirements to the project."""
    project.add(option, [])
    inclusions = project.inclusions.setdefault(option, [])
    for item, place in document.strings(*keys):
        if isinstance(item, dict) and "include-group" in item:
            inclusions.append(Inclusion(Option(GROUP, normalise(str(item["include-group"])))))
            continue
        entry = parse_entry(item, place)
        if project.name and entry.pin.name == project.name:
            for extra in entry.extras:
                inclusions.append(Inclusion(Option(EXTRA, extra), entry.marker))
        else:
            project.add(option, [entry])


def entries_in(document: Document, *keys: str) -> Iterator[Entry]:
    """Yields the requirements of an array."""
    for item, place in document.strings(*keys):
        yield parse_entry(item, place)


def parse_entry(text: object, place: Place) -> Entry:
    if not isinstance(text, str):
        raise place.error("each requirement must be a string")
    text = text.strip().removeprefix("-e ")  # PDM allows that among its groups.
    pin, marker = parse_requirement(text, place)
    if pin.url:
        pin = pin._replace(url=wheel_on_disk(pin.url, os.path.dirname(place.path)))
    extras = _EXTRAS.match(text)
    names = re.findall(r"[\w.-]+", extras[1]) if extras else []
    return Entry(pin, str(marker or ""), list(map(normalise, names)))


def _read_dynamic(document: Document, project: Project) -> None:
    """Reads the requirements files that the build takes its dependencies from, if it names them."""
    dynamic = document.array("project", "dynamic")
    if "dependencies" in dynamic:
        if "dependencies" in document.table(*_SETUPTOOLS):
            _read_files(document, project, None, *_SETUPTOOLS, "dependencies", "file")
        elif "files" in document.table(*_HATCH):
            _read_files(document, project, None, *_HATCH, "files")
        elif not document.table("tool", "poetry", "dependencies"):
            text = "its dependencies are dynamic, so only a build of the project would show them"
            project.omissions.append(Omission(document.place_of("project", "dynamic"), text))
    if "optional-dependencies" in dynamic:
        keys = (*_SETUPTOOLS, "optional-dependencies")
        for extra in document.table(*keys):
            _read_files(document, project, Option(EXTRA, normalise(extra)), *keys, extra, "file")
    if not document.table("project") and not document.table("tool", "poetry"):
        for name in ("setup.py", "setup.cfg"):
            if document.source.exists(os.path.join(document.folder, name)):
                text = f"it has no [project] table, and what {name} requires is not read"
                project.omissions.append(Omission(Place(document.path, 1), text))
                break


def _read_files(document: Document, project: Project, option: Option | None, *keys: str) -> None:
    with document.reading(*keys) as place:
        names = document.table(*keys[:-1])[keys[-1]]
        if isinstance(names, str):
            names = [names]
        paths = [os.path.join(document.folder, name) for name in names]
    run = PipRun(document.source)
    for path in paths:
        try:
            text = document.source.read_other(path)
        except InputError as error:
            raise place.error(f"{path} cannot be read: {error.message}") from error
        run.read_lines(path, text)
    project.add(option, [Entry(pin, str(marker or "")) for pin, marker in run.requirements])
