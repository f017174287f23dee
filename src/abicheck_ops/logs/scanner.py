"""Streams a log and collects the loader's messages, whatever surrounds them.

Nothing here parses CSV, JSON or any log format. The loader's messages are found
by their own words, and a path or symbol ends at the first character that could
not be part of one, so prefixes, quotes and columns make no difference.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.logs.noise import NOISE, PROBES
from abicheck_ops.logs.refusals import REFUSALS
from abicheck_ops.logs.text import clean, pieces
from abicheck_ops.logs.versions import VERSION_WORDS, Sighting, find_versions

MOST_FAILURES = 1000
_PATH = r"[^\s\"'`,;:|()\[\]{}<>\\\ufffd\ufeff\u2018-\u201d]{1,1024}"
_QUOTE = r"[`'\"\\\u2018\u2019\ufffd]{0,4}"
_SYMBOL = re.compile(r"undefined symbol:(?: +|\s+(?=_Z))([0-9A-Z_a-z.$]*[\w$](?:::\w+)*)", re.ASCII)
_SYMBOL_VERSION = re.compile(r"symbol ([\w.$]+),? version [\w.]+ not defined in file", re.ASCII)
_LIBRARY = re.compile(r": cannot open shared object file(?!: (?:Permission|Too many))")
_REFUSAL = re.compile(f": ({'|'.join(REFUSALS)})")
_VERSION = re.compile(
    rf"version {_QUOTE}([A-Z][A-Za-z0-9]{{0,99}}_[\w.]{{1,200}}"
    rf"|[\w.]{{1,200}}(?={_QUOTE} not found \(required))"
    rf"{_QUOTE} not found(?: \(required by ({_PATH}))?"
)
_OPERATOR = re.compile(r"operator (\w+::\w+) does not exist", re.ASCII)
_CRASHES = ("Segmentation fault", "SIGSEGV")
# These two are matched against the reversed text.
_PATH_BEFORE = re.compile(rf" {{0,8}}:? ?({_PATH})")
_NAME_BEFORE = re.compile(r" {0,8}:? ?[^/ \n]{0,255}")
# A path may hold spaces if it is plain where it starts.
_SPACED_PATH = re.compile(r"(?:^|: |[\"'])(/(?:[^\s\"',;:|]| (?=[^/\s]))*/[^\s/]*)\Z", re.MULTILINE)
# Most of a log is progress lines. A piece is decoded only if it has one of these words.
_WORTH_READING = [
    words.encode()
    for words in (
        *("symbol", "shared", "found", "(ignored)", "does not exist"),
        *(*_CRASHES, *REFUSALS, *NOISE, *VERSION_WORDS),
    )
]


class Message(NamedTuple):
    library: str | None
    symbol: str | None = None
    missing_library: str | None = None
    version: str | None = None  # that `missing_library`, which is there, does not define
    refusal: str | None = None  # a key of REFUSALS
    operator: str | None = None  # that PyTorch does not know, since its library did not load

    @property
    def without_folders(self) -> Message:
        """Workers may each have a folder of their own."""
        library, missing = (p and os.path.basename(p) for p in (self.library, self.missing_library))
        return self._replace(library=library, missing_library=missing)


@dataclass
class Scan:
    messages: dict[Message, Message] = field(default_factory=dict)  # by `without_folders`
    harmless: Counter[str] = field(default_factory=Counter)
    versions: dict[str, Sighting] = field(default_factory=dict)  # by framework
    has_crash: bool = False
    is_empty: bool = False


def scan(stream: BinaryIO, name: str, frameworks: Sequence[Framework]) -> Scan:
    result = Scan(is_empty=True)
    for piece in pieces(stream, name):
        result.is_empty &= not piece.strip()
        if any(words in piece for words in _WORTH_READING):
            _scan_text(clean(piece), frameworks, result)
    return result


def _scan_text(text: str, frameworks: Sequence[Framework], result: Scan) -> None:
    for pattern, meaning in PROBES.items():
        text, times = pattern.subn("", text)
        result.harmless += Counter({meaning: times})
    for words, meaning in NOISE.items():
        result.harmless += Counter({meaning: text.count(words)})
    for _, message in sorted(_Finder(text).messages(), key=lambda pair: pair[0]):
        if len(result.messages) <= MOST_FAILURES:
            result.messages.setdefault(message.without_folders, message)
    for sighting in find_versions(text, frameworks):
        earlier = result.versions.get(sighting.framework)
        if earlier is None or sighting.strength >= earlier.strength:
            result.versions[sighting.framework] = sighting
    result.has_crash = result.has_crash or any(words in text for words in _CRASHES)


class _Finder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._backwards = text[::-1]

    def messages(self) -> Iterator[tuple[int, Message]]:
        """Each with its place in the text."""
        for pattern in (_SYMBOL, _SYMBOL_VERSION):
            for match, path in self._distinct(pattern):
                yield match.start(), Message(_as_library(path), match[1])
        for match, path in self._distinct(_VERSION):
            library = match[2] and _tidy(match[2])
            yield match.start(), Message(library, None, _as_library(path), match[1])
        for match, path in self._distinct(_LIBRARY):
            if path:
                yield match.start(), Message(None, None, path)
        for match, path in self._distinct(_REFUSAL):
            if _as_library(path):
                yield match.start(), Message(path, refusal=match[1])
        for match, _ in self._distinct(_OPERATOR):
            yield match.start(), Message(None, operator=match[1])

    def _distinct(self, pattern: re.Pattern[str]) -> Iterator[tuple[re.Match[str], str]]:
        """The first match for each file name, with the path that comes before it."""
        backwards, size = self._backwards, len(self._text)
        seen = set()
        for match in pattern.finditer(self._text):
            place = size - match.start()
            name = _NAME_BEFORE.match(backwards, place)
            if (key := (name and name[0], match[0])) not in seen:
                seen.add(key)
                before = _PATH_BEFORE.match(backwards, place)
                yield match, self._whole_path(before) if before else ""

    def _whole_path(self, before: re.Match[str]) -> str:
        path, end = before[1][::-1], len(self._text) - before.start(1)
        if "/" in path and (not path.startswith("/") or self._text[end - len(path) - 1] == ")"):
            spaced = _SPACED_PATH.search(self._text, max(end - 300, 0), end)
            path = spaced[1] if spaced else path
        return _tidy(path)


def _as_library(path: str) -> str | None:
    """The word before a message is a library only if it looks like one."""
    return path if ".so" in path or "/" in path else None


def _tidy(path: str) -> str:
    return re.sub("/+", "/", re.sub(r"^\w+=", "", path))
