"""Reads `[tool.pdm]`: its sources, its groups for development, and its overrides."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import PYPI, Command, Pin
from abicheck_ops.pins.document import Document
from abicheck_ops.pins.extras import GROUP, Option
from abicheck_ops.pins.lock import index_list, links_on_disk
from abicheck_ops.pins.pyproject.project import Binding, Entry, Project
from abicheck_ops.pins.pyproject.standard import parse_entry, read_list
from abicheck_ops.versions import normalise

_PDM = ("tool", "pdm")
_OVERRIDES = (*_PDM, "resolution", "overrides")


def read_pdm_settings(document: Document, project: Project) -> None:
    project.how_to_change = "Edit the lines to match, then run `pdm lock`."
    for name in document.table(*_PDM, "dev-dependencies"):
        group = Option(GROUP, normalise(name))
        read_list(document, project, group, *_PDM, "dev-dependencies", name)
    for name, value in document.table(*_OVERRIDES).items():
        with document.reading(*_OVERRIDES, name) as place:
            project.overrides.append(parse_entry(_as_requirement(name, value), place))
    is_ordered = bool(document.table(*_PDM, "resolution").get("respect-source-order"))
    project.command = Command(
        indexes=indexes_for(document, ""), first_index_wins=is_ordered, links=links_of(document)
    )
    for entries in project.entries.values():
        for entry in entries:
            indexes = indexes_for(document, entry.pin.name)
            if indexes != project.command.indexes:
                pin = Pin(entry.pin.name, SpecifierSet(), indexes=indexes)
                project.bindings.append(Binding(Entry(pin, has_own_index=True)))


def _as_requirement(name: str, override: str) -> str:
    """An override is a version, a range or a URL."""
    if "://" in override:
        return f"{name} @ {override}"
    return f"{name}=={override}" if override[:1].isdigit() else name + override


def indexes_for(document: Document, name: str) -> Sequence[str]:
    """Returns the sources that PDM takes a package from. PyPI is first unless one has its name."""
    with document.reading(*_PDM, "source"):
        sources = document.array(*_PDM, "source")
        if not any(source.get("name") == "pypi" for source in sources):
            sources = [{}, *sources]
        reserved = [source for source in sources if _lists(source, "include_packages", name)]
        allowed = [source for source in sources if not _lists(source, "exclude_packages", name)]
        return index_list(_url_of(source, document) for source in reserved or allowed)


def links_of(document: Document) -> tuple[str, ...]:
    """Returns the sources that are find-links pages."""
    links = []
    with document.reading(*_PDM, "source"):
        for source in document.array(*_PDM, "source"):
            if source.get("type") == "find_links":
                links.append(_url_of(source, document))
    return tuple(links)


def _url_of(source: Any, document: Document) -> str:
    url: str = source.get("url", PYPI)
    if url and source.get("type") == "find_links":
        return links_on_disk(url, document.folder)
    return url


def _lists(source: Any, key: str, name: str) -> bool:
    return any(fnmatchcase(name, normalise(pattern)) for pattern in source.get(key, ()))
