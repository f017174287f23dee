"""Reads and writes an `.ops` file: what each release of one op package needs.

Releases share nearly all their imports and virtual tables. So each distinct one is a line of
the member `items`, and a release lists the numbers of its lines.
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from abicheck_ops import _core
from abicheck_ops.abi.toolchain import Toolchain
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.wheels import tags_of
from abicheck_ops.errors import InputError
from abicheck_ops.files.archives import ZIP_ERRORS, open_zip
from abicheck_ops.files.root import Opened, Root
from abicheck_ops.imports.recorded_usage import RecordedUsage, stored_usage

_ITEMS = "items"
_ADVICE = "add that release again or, if it is built in, reinstall abicheck"


class RecordedLibrary(NamedTuple):
    member: str  # of the wheel
    headers: Any = None  # None if it cannot be read as a library
    has_static_tls: bool = False
    imports: Any = ()
    exports: Any = ()  # only those that its own package asks for
    tables: Any = ()
    constants: Sequence[str] = ()
    toolchain: Any = Toolchain()
    refusal: Sequence[str] = ()  # the name of its kind, and the reason

    @property
    def needed(self) -> Sequence[str]:
        return self.headers[2] if self.headers else ()

    def opened(self) -> Opened:
        if self.refusal:
            return _core.Refusal(_core.RefusalKind[self.refusal[0]], self.refusal[1])
        record = self.headers, self.has_static_tls, self.imports, self.exports, self.tables
        return _core.RecordedModule(record, self.constants)

    def with_lists(self, convert: Callable[[Any], Any]) -> RecordedLibrary:
        """Converts the three lists that are stored as numbers of items, in either direction."""
        return self._replace(
            imports=convert(self.imports),
            exports=convert(self.exports),
            tables=convert(self.tables),
        )


class RecordedWheel(NamedTuple):
    tag: str
    libraries: Sequence[RecordedLibrary]
    usage: RecordedUsage
    texts: Mapping[str, str]  # the files in which it records what it was built for


class OpRecords:
    def __init__(self, root: Root, path: str) -> None:
        self._path = path
        self._archive = open_zip(root, path, "part of the catalog")
        self._items = self._read(_ITEMS).splitlines()
        self._numbered = cache(self._read_numbered)
        self._numbers_of = cache(self._find_numbers)

    def wheel(self, release: Published, tag: str | None = None) -> RecordedWheel:
        """Reads a release. With a `tag`, its modules are named as in the wheel with that tag."""
        text = self._read(_member_for(release))
        record = json.loads(text)
        if tag and _suffix(tag) != _suffix(record["tag"]):
            record = json.loads(text.replace(_suffix(record["tag"]), _suffix(tag)))
        libraries = []
        for fields in record["libraries"]:
            libraries.append(RecordedLibrary(*fields).with_lists(self._listed))
        usage = stored_usage(record["usage"])
        return RecordedWheel(tag or record["tag"], libraries, usage, record["texts"])

    def wants(self, release: Published, name: str) -> bool:
        """Whether a release imports this symbol, or needs a library of this name."""
        numbers = self._numbers_of(name)
        for library in self._numbered(_member_for(release)):
            if name in library.needed or not numbers.isdisjoint(accumulate(library.imports)):
                return True
        return False

    def library_names(self, release: Published) -> set[str]:
        """Returns the names of a release's libraries, without their folders and suffixes."""
        libraries = self._numbered(_member_for(release))
        return {library.member.rpartition("/")[2].partition(".")[0] for library in libraries}

    def _find_numbers(self, symbol: str) -> set[int]:
        start = f"[{_compact(symbol)},"
        return {number for number, item in enumerate(self._items) if item.startswith(start)}

    def _read_numbered(self, member: str) -> list[RecordedLibrary]:
        """Reads a release's libraries, with the numbers of their items in place of the items."""
        return [RecordedLibrary(*fields) for fields in json.loads(self._read(member))["libraries"]]

    def _listed(self, steps: Sequence[int]) -> Any:
        return json.loads(f"[{','.join(self._items[number] for number in accumulate(steps))}]")

    def _read(self, member: str) -> str:
        try:
            return self._archive.read(member).decode()
        except (KeyError, *ZIP_ERRORS) as error:
            raise InputError(self._path, f"it is damaged ({error}); {_ADVICE}") from error


def encode_op_records(wheels: Iterable[tuple[Published, RecordedWheel]]) -> bytes:
    """Returns the bytes of an `.ops` file. Equal wheels in the same order give equal bytes."""
    numbers: dict[str, int] = {}

    def steps(items: Iterable[object]) -> list[int]:
        """Each item's number, as its difference from the one before."""
        listed = []
        for line in sorted(map(_compact, items)):
            listed.append(numbers.setdefault(line, len(numbers)))
        listed.sort()
        return [number - previous for previous, number in zip([0, *listed], listed)]

    members = {}
    for release, (tag, libraries, usage, texts) in wheels:
        numbered = [library.with_lists(steps) for library in libraries]
        record = {"tag": tag, "libraries": numbered, "usage": usage.stored(), "texts": texts}
        members[_member_for(release)] = _compact(record)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in {_ITEMS: "\n".join(numbers), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, 9)
    return buffer.getvalue()


def _member_for(release: Published) -> str:
    return f"{release.version}-{release.architecture}"


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _suffix(tag: str) -> str:
    """The part of an extension module's name that says which Python it is for."""
    abi = min(parsed.abi for parsed in tags_of(tag).tags)
    return f".cpython-{abi.removeprefix('cp')}-"
