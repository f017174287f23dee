"""A lock file in TOML, which can name the line of each of its packages."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Pin, Place
from abicheck_ops.errors import InputError
from abicheck_ops.pins.lock import Lock, Source
from abicheck_ops.versions import normalise

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_T = TypeVar("_T")


class Document:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        try:
            self.data: Any = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            last_line = f"line {len(text.splitlines())}"
            cause = str(error).replace("at end of document", f"at {last_line}")
            raise InputError(path, f"it is not valid TOML: {cause}") from error
        self._package_lines = []
        for number, line in enumerate(text.split("\n"), 1):
            if line.startswith(("[[package]]", "[[packages]]")):
                self._package_lines.append(number)

    def require_format(self, version: object, kind: str, known: Sequence[str]) -> None:
        """Refuses a file whose format has none of the `known` major versions."""
        if version is None:
            raise Place(self.path, 1).error(f"it gives no format version, as a {kind} must")
        if str(version).partition(".")[0] not in known:
            cause = f"its format, {version}, is newer than this abicheck reads"
            raise Place(self.path, 1).error(cause)

    def packages(self, key: str, read: Callable[[Any, Place], _T]) -> list[_T]:
        found = []
        for number, table in enumerate(self.data.get(key, [])):
            place = self._place_of_package(number)
            with self.blaming(place):
                found.append(read(table, place))
        return found

    def _place_of_package(self, number: int) -> Place:
        if number < len(self._package_lines):
            return Place(self.path, self._package_lines[number])
        return Place(self.path, 1)

    @contextmanager
    def blaming(self, place: Place | None) -> Iterator[None]:
        """Turns a missing key, or a value of the wrong kind, into an error about this package."""
        subject = "the package"
        if place is None:
            subject, place = "the file", Place(self.path, 1)
        try:
            yield
        except KeyError as error:
            raise place.error(f"{subject} lacks the key {error}") from error
        except (TypeError, AttributeError, RecursionError) as error:
            raise place.error(f"{subject} has a value of the wrong type") from error
        except ValueError as error:
            cause = str(error).partition("\n")[0]
            raise place.error(f"{subject} has a bad value: {cause}") from error


def toml_reader(
    read: Callable[[Document], Mapping[str, Lock]],
) -> Callable[[Source], Mapping[str, Lock]]:
    """Makes a format's reader from one that takes the parsed file."""

    def parse_and_read(source: Source) -> Mapping[str, Lock]:
        document = Document(source.path, source.text)
        with document.blaming(None):
            return read(document)

    return parse_and_read


def files_of(table: Any) -> list[Any]:
    """Returns the tables of a package's wheels, and that of its source archive."""
    files = list(table.get("wheels", []))
    if sdist := table.get("sdist"):
        files.append(sdist)
    return files


def locked_pin(
    table: Any, place: Place, url: str | None, indexes: Sequence[str], files: Sequence[str]
) -> Pin:
    """Makes a package's Pin. `files` are the names or URLs of its wheels and its source archive."""
    versions = SpecifierSet("" if url else f"=={table['version']}")
    wheels = [file.rpartition("/")[2] for file in files if file.endswith(".whl")]
    is_built = bool(files) and not wheels
    if url:
        url = str(url)
    indexes = list(map(str, indexes))
    return Pin(normalise(table["name"]), versions, place, url, is_built, indexes, wheels)
