"""Reads Pipenv's Pipfile."""

from __future__ import annotations

import re

from abicheck_ops.pins.document import Document, reader_of
from abicheck_ops.pins.lock import Format, Lock
from abicheck_ops.pins.pipenv import read_pipenv

_SETTINGS = ("source", "requires", "scripts", "pipenv", "pipfile", "build-system")
_GROUPS = {"packages": "", "dev-packages": "dev"}


def _read(document: Document) -> dict[str, Lock]:
    sections = {}
    for name in document.data:
        if name not in _SETTINGS:
            sections[name] = _GROUPS.get(name, name)
    project = read_pipenv(document, ("source",), ("requires",), sections)
    project.how_to_change = "Edit the lines to match, then run `pipenv lock`."
    return project.locks()


def _looks_like(text: str) -> bool:
    return bool(re.search(r"^\[(dev-)?packages\]", text, re.MULTILINE))


FORMAT = Format("Pipfile", "pipfile", reader_of(_read), _looks_like)
