"""Reads what `pip list` or `uv pip list` prints: a table, or JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from abicheck_ops.environments.stack import Pin, Place
from abicheck_ops.errors import InputError
from abicheck_ops.masking import masked
from abicheck_ops.pins.document import JsonDocument, package_name
from abicheck_ops.pins.lock import AS_LISTED, Format, Lock, Source
from abicheck_ops.pins.pip_output import python_of, without_messages
from abicheck_ops.versions import Channel

_HEADING = re.compile(r"^[ \t]*Package[ \t]+Version\b", re.MULTILINE)
_RULE = re.compile(r"-+([ \t]+-+)+")
_ROW = re.compile(r"(\w[\w.-]*)[ \t]+(\d[\w.!+~:-]*)([ \t].*)?")
# What `grep` leaves of a table. A requirement that lacks its `==` has no such padding.
_PADDED_ROW = re.compile(r"\w[\w.-]*( {2,}|\t)\d[\w.!+~:-]*([ \t]+/.*)?")
_FOLDER = re.compile(r"/|[A-Za-z]:\\")
_PROMPT = re.compile(r"[(\[$>]|\S+@\S+:|PS ")
_JSON_NAME = re.compile(r'"name"\s*:')
_HOW_TO_CHANGE = "Install those releases into the environment that was listed."


def _read(source: Source) -> dict[str, Lock]:
    pythons = python_of(source.text)
    source = source._replace(text=_tidied(source.text))
    pins = list(_json_pins(source) if _is_json(source.text) else _table_pins(source))
    if not pins:
        raise InputError(source.path, "it is a list of pip's that holds no package")
    return {"": Lock(lambda markers: pins, pythons=pythons, how_to_change=_HOW_TO_CHANGE)}


def _tidied(text: str) -> str:
    """A table that was copied from a web page may have spaces that do not break."""
    return without_messages("\n".join(text.splitlines())).replace("\N{NO-BREAK SPACE}", " ")


def _table_pins(source: Source) -> Iterator[Pin]:
    lines = source.text.split("\n")
    heading = _HEADING.search(source.text)
    # A shell's prompt, or anything else that was copied with the table, comes before its heading.
    first = source.text.count("\n", 0, heading.start()) + 1 if heading else 0
    titles = lines[first - 1] if heading else ""
    for number, line in enumerate(lines[first:], first + 1):
        line, place = line.strip(), Place(source.path, number)
        if not line or line.startswith("#") or _RULE.fullmatch(line) or _PROMPT.match(line):
            continue
        if line.startswith(("-", "~")):  # what an interrupted uninstall left, such as `-orch`
            continue
        row = _ROW.fullmatch(line)
        if row is None:
            raise place.error(f"{masked(line)[:80]!r} is not a name and a version")
        yield _pin({"name": row[1], "version": row[2], **_other_columns(row[3], titles)}, place)


def _other_columns(text: str | None, titles: str) -> dict[str, str]:
    """Finds the installer and the folder of an editable install, by the keys of pip's JSON.

    `pip list -v` gives every package a Location as well, after that folder.
    """
    columns = {}
    words = (text or "").split()
    if "Installer" in titles and words:
        columns["installer"] = words[-1]
    folders = [word for word in words if _FOLDER.match(word)]
    if len(folders) > int("Installer" in titles):
        columns["editable_project_location"] = folders[0]
    return columns


def _json_pins(source: Source) -> Iterator[Pin]:
    document = JsonDocument(source)
    lines = []
    for number, line in enumerate(source.text.split("\n"), 1):
        lines += [number] * len(_JSON_NAME.findall(line))
    for index, record in enumerate(document.data):
        place = Place(source.path, lines[index] if index < len(lines) else 1)
        with document.blaming(place):
            yield _pin(record, place)


def _pin(record: Mapping[str, str], place: Place) -> Pin:
    pin = Pin(package_name(record["name"]), SpecifierSet(), place, command=AS_LISTED)
    if folder := record.get("editable_project_location"):
        return pin._replace(url=str(folder))
    try:
        versions = SpecifierSet(f"=={record['version']}")
    except InvalidSpecifier:  # Debian's packages have versions such as `0.23ubuntu1`.
        versions = SpecifierSet(f"==={record['version']}")
    channel = Channel.CONDA if record.get("installer") == "conda" else Channel.PYPI
    return pin._replace(versions=versions, channel=channel)


def _is_json(text: str) -> bool:
    return bool(re.match(r"\s*\[\s*[{\]]", text))


def _looks_like(text: str) -> bool:
    text = _tidied(text)
    if _is_json(text):
        return '"build_string"' not in text  # That is conda's.
    if _HEADING.search(text):
        return True
    rows = [line.strip() for line in text.split("\n") if line.strip()]
    return all(map(_ROW.fullmatch, rows)) and any(map(_PADDED_ROW.fullmatch, rows))


FORMAT = Format("the output of `pip list`", r"pip[_-]?list(\.json)?", _read, _looks_like)
