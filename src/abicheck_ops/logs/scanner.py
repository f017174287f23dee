"""Streams a log and collects the loader's messages, whatever surrounds them.

Nothing here parses CSV, JSON or any log format. The loader's three messages are
found by their own words, and a path or symbol ends at the first character that
could not be part of one, so prefixes, quotes and columns make no difference.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from abicheck_ops.errors import InputError
from abicheck_ops.logs.noise import NOISE, PROBE
from abicheck_ops.logs.versions import Sighting, find_versions

MOST_FAILURES = 1000
_CHUNK = 4 << 20
_LONGEST_MESSAGE = 64 << 10
_PACKED = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip or spreadsheet",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"BZh9": "bzip2",
    b"\x7fELF": "ELF",
    b"\xd0\xcf\x11\xe0": "spreadsheet",
}
_COLOUR = re.compile(r"\[[0-9;]{0,20}[mK]")
_ESCAPES = ("\x1b", "\\u001b", "\\u001B", "\\x1b", "\\033", "#033")
_UNESCAPED = {
    "\\n": "\n",
    "\\r": "\n",
    "\\t": " ",
    "\\/": "/",
    "\\u0027": "'",
    "\\u0060": "`",
    "\\u002B": "+",
    "\\u002b": "+",
    "\N{NO-BREAK SPACE}": " ",
}
_PATH = r"[^\s\"'`,;:|()\[\]{}<>\\\ufffd\ufeff\u2018-\u201d]{1,1024}"
_QUOTE = r"[`'\"\\\u2018\u2019\ufffd]{0,4}"
_SYMBOL = re.compile(r"undefined symbol: +([\w.$]*[\w$])", re.ASCII)
_SYMBOL_VERSION = re.compile(r"symbol ([\w.$]+),? version [\w.]+ not defined in file", re.ASCII)
_LIBRARY = re.compile(r": cannot open shared object file")
_VERSION = re.compile(rf"version {_QUOTE}([\w.]+){_QUOTE} not found \(required by ({_PATH})")
_PATH_BEFORE = re.compile(rf" {{0,8}}:? ?({_PATH})")  # Matched against the reversed text.


class Message(NamedTuple):
    library: str | None
    symbol: str | None = None
    missing_library: str | None = None
    version: str | None = None  # that `missing_library`, which is there, does not define


@dataclass
class Scan:
    messages: dict[Message, None] = field(default_factory=dict)
    harmless: Counter[str] = field(default_factory=Counter)
    versions: dict[str, Sighting] = field(default_factory=dict)  # by framework


def scan(stream: BinaryIO, name: str) -> Scan:
    result = Scan()
    for text in _pieces(stream, name):
        for message in _messages(text, result.harmless):
            if len(result.messages) <= MOST_FAILURES:
                result.messages[message] = None
        for words, meaning in NOISE.items():
            if times := text.count(words):
                result.harmless[meaning] += times
        for sighting in find_versions(text):
            earlier = result.versions.get(sighting.framework)
            if earlier is None or sighting.strength >= earlier.strength:
                result.versions[sighting.framework] = sighting
    return result


def _pieces(stream: BinaryIO, name: str) -> Iterator[str]:
    """The log as clean text, cut between lines."""
    data = stream.read(_CHUNK)
    for magic, kind in _PACKED.items():
        if data.startswith(magic):
            hint = "run `abicheck check` on it" if kind == "ELF" else "unpack or export it as text"
            raise InputError(name, f"it is {kind} data, not a log; {hint}")
    rest = b""
    while data:
        # Crashed jobs leave runs of NULs, and ASCII saved as UTF-16 is half NULs.
        data = rest + data.replace(b"\0", b"")
        tail = max(len(data) - _LONGEST_MESSAGE, 0)
        breaks = (data.rfind(mark, tail) + len(mark) for mark in (b"\n", b"\r", b"\\n", b"},"))
        cut = next((place for place in breaks if place > max(tail, 1)), tail)
        yield _clean(data[:cut])
        rest, data = data[cut:], stream.read(_CHUNK)
    yield _clean(rest)


def _clean(data: bytes) -> str:
    text = data.decode("utf-8", "replace")
    for escape in _ESCAPES:
        if escape in text:
            text = re.sub(re.escape(escape) + _COLOUR.pattern, "", text)
    if "\\" in text or not text.isascii():
        for escaped, char in _UNESCAPED.items():
            text = text.replace(escaped, char)
    return text


def _messages(text: str, harmless: Counter[str]) -> Iterator[Message]:
    backwards = text[::-1]

    def path_before(place: int) -> str | None:
        match = _PATH_BEFORE.match(backwards, len(text) - place)
        return match[1] if match else None

    found: list[tuple[int, Message]] = []
    for pattern in (_SYMBOL, _SYMBOL_VERSION):
        distinct = {(path_before(m.start()), m[1]): m.start() for m in pattern.finditer(text)}
        found += [(at, Message(_library(path), symbol)) for (path, symbol), at in distinct.items()]
    needs = {(path_before(m.start()), m[1], m[2]): m.start() for m in _VERSION.finditer(text)}
    for (provider, version, library), at in needs.items():
        found.append((at, Message(_tidy(library), None, _library(provider), version)))

    missing: dict[str | None, int] = {}
    for match in _LIBRARY.finditer(text):
        at = match.start()
        path = path_before(at)
        start = at - len(path or "")
        if (
            text.endswith("dlerror: ", 0, start)
            and PROBE.words in text[max(start - 400, 0) : start]
        ):
            harmless[PROBE.meaning] += 1
        else:
            missing.setdefault(path, at)
    found += [(at, Message(None, None, _tidy(path[::-1]))) for path, at in missing.items() if path]
    return (message for _, message in sorted(found, key=lambda pair: pair[0]))


def _library(reversed_path: str | None) -> str | None:
    """The word before a message is a library only if it looks like one."""
    path = _tidy(reversed_path[::-1]) if reversed_path else ""
    return path if ".so" in path or "/" in path else None


def _tidy(path: str) -> str:
    return re.sub("/+", "/", re.sub(r"^\w+=", "", path))
