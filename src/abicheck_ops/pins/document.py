"""A file in TOML or JSON, which can name the line of each of its values.

Neither parser keeps positions. So the text is searched for a value's key, after the parser has
shown that the file is well formed.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from abicheck_ops.environments.stack import LockedFile, Pin, Place
from abicheck_ops.errors import InputError
from abicheck_ops.pins.lock import AS_LISTED, Lock, Source, files_at, index_list, wheel_on_disk
from abicheck_ops.versions import normalise

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_T = TypeVar("_T")

_KEY_PART = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_KEY = rf"{_KEY_PART}(?:\s*\.\s*{_KEY_PART})*"
_HEADER = re.compile(rf"\s*\[\[?\s*({_KEY})\s*\]\]?\s*(#.*)?$")
_ASSIGNMENT = re.compile(rf"\s*({_KEY})\s*=")
_PACKAGE_HEADER = re.compile(r"\s*\[\[\s*packages?\s*\]\]")
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}\n]')


class Document:
    """A TOML file."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.path = source.path
        self.folder = os.path.dirname(source.path)
        self.data: Any = self._parse(source.text)
        self._lines = source.text.split("\n")

    def _parse(self, text: str) -> Any:
        try:
            return tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            last_line = f"line {len(text.splitlines())}"
            cause = str(error).replace("at end of document", f"at {last_line}")
            raise InputError(self.path, f"it is not valid TOML: {cause}") from error

    def require_format(self, version: object, kind: str, known: Sequence[str]) -> None:
        """Refuses a file whose format has none of the `known` major versions."""
        if version is None:
            raise Place(self.path, 1).error(f"it gives no format version, as a {kind} must")
        if str(version).partition(".")[0] not in known:
            how = "newer than" if str(version)[:1].isdigit() else "not one that"
            cause = f"its format, {version}, is {how} this abicheck reads"
            raise Place(self.path, 1).error(cause)

    # Values

    def table(self, *keys: str) -> Mapping[str, Any]:
        """Returns the table under these keys, or an empty one."""
        value = self.data
        for depth, key in enumerate(keys, 1):
            value = value.get(key, {})
            if not isinstance(value, dict):
                raise self.place_of(*keys[:depth]).error(f"{key} must be a table")
        return dict(value)

    def array(self, *keys: str) -> list[Any]:
        """Returns the array under these keys, or an empty one."""
        value = self.table(*keys[:-1]).get(keys[-1], [])
        if not isinstance(value, list):
            raise self.place_of(*keys).error(f"{keys[-1]} must be an array")
        return value

    def packages(self, key: str, read: Callable[[Any, Place], _T]) -> list[_T]:
        """Reads each of a lock's `[[package]]` tables."""
        lines = []
        for number, line in enumerate(self._lines, 1):
            if _PACKAGE_HEADER.match(line):
                lines.append(number)
        found = []
        for number, table in enumerate(self.data.get(key, [])):
            place = Place(self.path, lines[number] if number < len(lines) else 1)
            with self.blaming(place):
                found.append(read(table, place))
        return found

    # Lines

    def place_of(self, *keys: str) -> Place:
        """Returns the line of a key or, if it is in an inline table, that of the table."""
        while keys and keys not in self._key_lines:
            keys = keys[:-1]
        return Place(self.path, self._key_lines.get(keys, 1))

    def strings(self, *keys: str) -> Iterator[tuple[Any, Place]]:
        """Yields the items of an array. Each string comes with its own line."""
        place = self.place_of(*keys)
        for item in self.array(*keys):
            if isinstance(item, str):
                place = self._place_of_string(item, place)
            yield item, place

    def _place_of_string(self, text: str, start: Place) -> Place:
        spellings = (json.dumps(text, ensure_ascii=False), f"'{text}'")
        for number in range(start.line, len(self._lines) + 1):
            line = self._lines[number - 1].strip()
            if not line.startswith("#") and any(spelling in line for spelling in spellings):
                return Place(self.path, number)
        return start

    @cached_property
    def _key_lines(self) -> dict[tuple[str, ...], int]:
        lines: dict[tuple[str, ...], int] = {}
        table: tuple[str, ...] = ()
        for number, line in enumerate(self._lines, 1):
            if header := _HEADER.match(line):
                keys = table = _parts_of(header[1])
            elif assignment := _ASSIGNMENT.match(line):
                keys = table + _parts_of(assignment[1])
            else:
                continue
            for depth in range(1, len(keys) + 1):
                lines.setdefault(keys[:depth], number)
        return lines

    @contextmanager
    def blaming(self, place: Place | None, subject: str = "the package") -> Iterator[None]:
        """Turns a missing key, or a value of the wrong kind, into an error about this line."""
        if place is None:
            subject, place = "the file", Place(self.path, 1)
        try:
            yield
        except KeyError as error:
            raise place.error(f"{subject} lacks the key {error}") from error
        except (TypeError, AttributeError, IndexError, RecursionError) as error:
            raise place.error(f"{subject} has a value of the wrong type") from error
        except ValueError as error:
            cause = str(error).partition("\n")[0]
            raise place.error(f"{subject} has a bad value: {cause}") from error

    @contextmanager
    def reading(self, *keys: str) -> Iterator[Place]:
        """Gives the line of a key, and blames that line for a bad value."""
        place = self.place_of(*keys)
        with self.blaming(place, keys[-1][:80]):
            yield place


class JsonDocument(Document):
    def _parse(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            place = Place(self.path, getattr(error, "lineno", 1))
            raise place.error(f"it is not valid JSON: {getattr(error, 'msg', error)}") from error

    @cached_property
    def _key_lines(self) -> dict[tuple[str, ...], int]:
        lines: dict[tuple[str, ...], int] = {}
        keys: list[str] = []  # the latest one of each object that is open
        number = 1
        for token in _JSON_TOKEN.finditer(self.source.text):
            if token[0] == "{":
                keys.append("")
            elif token[0] == "}":
                keys.pop()
            elif token[2]:
                keys[-1] = token[1].strip('"')
                lines.setdefault(tuple(keys), number)
            number += token[0].count("\n")
        return lines


def _parts_of(key: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(_KEY_PART, key))


def reader_of(
    read: Callable[[Document], Mapping[str, Lock]], parse: type[Document] = Document
) -> Callable[[Source], Mapping[str, Lock]]:
    """Makes a format's reader from one that takes the parsed file."""

    def parse_and_read(source: Source) -> Mapping[str, Lock]:
        document = parse(source)
        with document.blaming(None):
            return read(document)

    return parse_and_read


def files_of(table: Any) -> list[Any]:
    """Returns the tables of a package's wheels, and that of its source archive."""
    files = list(table.get("wheels", []))
    if sdist := table.get("sdist"):
        files.append(sdist)
    return files


def package_name(text: str) -> str:
    """Normalises a name. Raises ValueError if it is none, so that a damaged one is not skipped."""
    return canonicalize_name(text.strip(), validate=True)


def locked_pin(
    table: Any,
    place: Place,
    url: str | None,
    indexes: Iterable[str],
    files: Sequence[LockedFile],
    needs: Iterable[str] = (),
) -> Pin:
    """Makes a package's Pin. `files` are its wheels and its source archive."""
    wheels = tuple(file for file in files if file.name.endswith(".whl"))
    return Pin(
        package_name(table["name"]),
        SpecifierSet("" if url else f"=={table['version']}"),
        place,
        wheel_on_disk(url, os.path.dirname(place.path)) if url else None,
        is_built=bool(files) and not wheels,
        indexes=() if url else index_list(indexes),
        wheels=tuple(wheel.name for wheel in wheels),
        needs=tuple(dict.fromkeys(map(normalise, needs))),
        command=AS_LISTED,
        files=wheels or files_at(url),
    )
