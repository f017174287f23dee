"""Finds the messages of glibc's loader in a text, whatever surrounds them.

Nothing here parses CSV, JSON or any log format. The messages are found by their own words, and a
path or symbol ends at the first character that could not be part of one, so prefixes, quotes and
columns make no difference.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from abicheck_ops.logs.table import rows, wrappable
from abicheck_ops.logs.text import whole_symbol

_PATH = r"[^\s\"'`,;:|()\[\]{}<>\\\ufffd\ufeff\u2018-\u201d]{1,1024}"
_QUOTE = r"[`'\"\\\u2018\u2019\ufffd]{0,4}"
_VERSION_NAME = r"[\w.]{0,199}\w"
_SYMBOL = (
    r"undefined symbol:(?:\x20*|\s+(?=_Z|(?![A-Z]?[a-z]+\b)\w+(?:,|\n|\Z)))([\w.$]*[\w$](?:::\w+)*)"
    rf"(?:, version ({_VERSION_NAME}))?"
)
_SYMBOL_VERSION = rf"\bsymbol\s{{1,40}}([\w.$]+),? version ({_VERSION_NAME}) not defined in file"
_LIBRARY = r": cannot open shared object(?! file: (?:Permission|Too many))"
_VERSION = (
    rf"version {_QUOTE}([A-Z][A-Za-z0-9]{{0,99}}_[\w.]{{1,200}}"
    rf"|[\w.]{{1,200}}(?={_QUOTE} not found \(required))"
    rf"{_QUOTE} not found(?: \(required by ([^\n\"]{{1,1024}}?\.so[.\d]*(?=\))|{_PATH}))?"
)
# These two are matched against the reversed text.
_PATH_BEFORE = re.compile(rf"\s{{0,8}}:? ?({_PATH})")
_NAME_BEFORE = re.compile(r"\s{0,8}:? ?[^/ \n]{0,255}(?:/[^/ \n]{0,255})?")  # with its folder
# A path may hold spaces, quotes, commas and brackets if it is plain where it starts. Before a
# slash, the first three would rather end one field of a log and start the next.
_ODD_PATH = re.compile(
    r"(?:^|: |[\"',]|(?<![^\s:])\[|\] )(/(?:[^\s\"',;:|]|[ ',](?=[^/\s]))*/[^\s/]*)\Z", re.MULTILINE
)


class Message(NamedTuple):
    library: str | None
    symbol: str | None = None
    missing_library: str | None = None
    version: str | None = None  # of `symbol`; or one that `missing_library`, which is there, lacks
    refusal: str | None = None  # as in the table

    @property
    def without_folders(self) -> Message:
        """The same message with short paths, since workers may each have a folder of their own."""
        return self._replace(
            library=_short(self.library), missing_library=_short(self.missing_library)
        )


def _short(path: str | None) -> str | None:
    if not path:
        return path
    if "-packages/" in path:
        return path.rpartition("-packages/")[2]
    return os.path.basename(path)


def loader_phrases() -> list[str]:
    return ["undefined symbol", "not defined in", "cannot open shared", "not found", *_refusals()]


def _refusals() -> list[str]:
    return [row.refusal for row in rows() if row.refusal]


class LoaderMessages:
    """The loader's messages in a text. `present` has those of `loader_phrases` that are in it."""

    def __init__(self, text: str, present: Collection[str]) -> None:
        self._text = text
        self._backwards = text[::-1]
        self._present = present

    def __iter__(self) -> Iterator[tuple[int, Message]]:
        """Yields each message, after its place in the text."""
        for words, pattern in (("undefined symbol", _SYMBOL), ("not defined in", _SYMBOL_VERSION)):
            for match, path in self._distinct(words, pattern):
                symbol = whole_symbol(self._text, match.start(1)) or match[1]
                yield match.start(), Message(_as_library(path), symbol, version=match[2])
        for match, path in self._distinct("not found", _VERSION):
            library = _tidy(match[2]) if match[2] else None
            yield match.start(), Message(library, None, _as_library(path), match[1])
        for match, path in self._distinct("cannot open shared", _LIBRARY):
            if path:
                yield match.start(), Message(None, None, path)
        for words in _refusals():
            for match, path in self._distinct(words, f": {words}"):
                if _as_library(path):
                    yield match.start(), Message(path, refusal=words)

    def _distinct(self, words: str, pattern: str) -> Iterator[tuple[re.Match[str], str]]:
        """Yields the first match for each file name, with the path that comes before it."""
        if words not in self._present:
            return
        backwards, size = self._backwards, len(self._text)
        seen = set()
        for match in wrappable(pattern).finditer(self._text):
            place = size - match.start()
            name = _NAME_BEFORE.match(backwards, place)
            key = (name and name[0], match[0])
            if key not in seen:
                seen.add(key)
                yield match, self._path_before(place)

    def _path_before(self, place: int) -> str:
        """Returns the path that ends at a place, which is counted from the end of the text."""
        before = _PATH_BEFORE.match(self._backwards, place)
        if before is None:
            return ""
        path, end = before[1][::-1], len(self._text) - before.start(1)
        follows_bracket = self._text[end - len(path) - 1] in ")]"
        may_be_cut_short = "/" in path and (not path.startswith("/") or follows_bracket)
        if may_be_cut_short and (whole := _ODD_PATH.search(self._text, max(end - 300, 0), end)):
            path = whole[1]
        return _tidy(path)


def _as_library(path: str) -> str | None:
    """Returns the word before a message, if it looks like a library."""
    return path if ".so" in path or "/" in path else None


def _tidy(path: str) -> str:
    return re.sub("/+", "/", re.sub(r"^\w+=", "", path))
