"""Reads a whole pyproject.toml, with the settings of the one tool that manages the project."""

from __future__ import annotations

import os

from abicheck_ops.errors import InputError
from abicheck_ops.pins.document import Document
from abicheck_ops.pins.pyproject.pdm import read_pdm_settings
from abicheck_ops.pins.pyproject.poetry import read_poetry_settings
from abicheck_ops.pins.pyproject.project import Project
from abicheck_ops.pins.pyproject.standard import read_standard_tables
from abicheck_ops.pins.pyproject.uv import read_uv_settings

_READERS = {"uv": read_uv_settings, "poetry": read_poetry_settings, "pdm": read_pdm_settings}
# A tool's table may hold no more than how to build the package. These keys show that it installs.
_SIGNS = {
    "uv": ("sources", "index", "conflicts"),
    "poetry": ("dependencies", "group", "dev-dependencies", "source", "package-mode"),
    "pdm": ("source", "dev-dependencies", "resolution", "distribution"),
}


def read_project(document: Document, tool: str | None = None) -> Project:
    project = read_standard_tables(document)
    if tool := tool or _managing_tool(document):
        project.resolves_all_together = True
        _READERS[tool](document, project)
    return project


def _managing_tool(document: Document) -> str | None:
    """Returns the tool that has a lock here or, failing that, settings. None means pip."""
    if document.table("tool", "poetry", "dependencies") and not _has_standard_list(document):
        return "poetry"  # No other tool could read them.
    for tool in _READERS:
        if document.source.exists(os.path.join(document.folder, f"{tool}.lock")):
            return tool
    for tool, keys in _SIGNS.items():
        if not document.table("tool", tool).keys().isdisjoint(keys):
            return tool
    return "uv" if document.table("tool", "uv") else None


def _has_standard_list(document: Document) -> bool:
    return bool(document.array("project", "dependencies"))


def pyproject_beside(lock: Document) -> Document | None:
    """Returns the pyproject.toml in a lock's folder, if there is one that can be parsed."""
    path = os.path.join(lock.folder, "pyproject.toml")
    try:
        return Document(lock.source._replace(path=path, text=lock.source.read_other(path)))
    except InputError:
        return None
