"""Reads Pipfile.lock."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from abicheck_ops.environments.stack import Pin
from abicheck_ops.pins.document import Document, JsonDocument, reader_of
from abicheck_ops.pins.lock import Format, Lock, Markers
from abicheck_ops.pins.pipenv import read_pipenv

_GROUPS = {"default": "", "develop": "dev"}


def _read(document: Document) -> dict[str, Lock]:
    document.require_format(document.table("_meta").get("pipfile-spec"), "Pipfile.lock", ["6"])
    sections = {}
    for name in document.data:
        if name != "_meta":
            sections[name] = _GROUPS.get(name, name)
    project = read_pipenv(document, ("_meta", "sources"), ("_meta", "requires"), sections)
    project.command = project.command._replace(resolves=False)
    project.how_to_change = "Edit the Pipfile to match, then run `pipenv lock`."
    locks = {}
    for label, lock in project.locks().items():
        locks[label] = lock._replace(pins=partial(_each_once, lock.pins), is_locked=True)
    return locks


def _each_once(listed: Callable[[Markers], Sequence[Pin]], markers: Markers) -> list[Pin]:
    """A package may be in several sections. The main one, which is read first, wins."""
    pins: dict[str, Pin] = {}
    for pin in listed(markers):
        pins.setdefault(pin.name, pin)
    return list(pins.values())


def _looks_like(text: str) -> bool:
    return text.lstrip().startswith("{") and '"pipfile-spec"' in text


FORMAT = Format("Pipfile.lock", r"pipfile\.lock", reader_of(_read, JsonDocument), _looks_like)
