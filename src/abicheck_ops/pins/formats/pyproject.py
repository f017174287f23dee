"""Reads pyproject.toml. pins/pyproject/ does the work."""

from __future__ import annotations

import re

from abicheck_ops.pins.document import Document, reader_of
from abicheck_ops.pins.lock import Format, Lock
from abicheck_ops.pins.pyproject.reading import read_project


def _read(document: Document) -> dict[str, Lock]:
    return read_project(document).locks()


def _looks_like(text: str) -> bool:
    return bool(re.search(r"^\[(project|tool\.poetry[\w.]*|dependency-groups)\]", text, re.M))


FORMAT = Format(
    "pyproject.toml", r"(.*[._-])?pyproject([._-].*)?\.toml", reader_of(_read), _looks_like
)
