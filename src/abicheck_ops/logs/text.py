"""Turns the bytes of a log into plain text, a piece at a time.

A log may be gzipped, in UTF-16, coloured, escaped by a JSON export, or wrapped by a terminal.
`pieces`, `clean` and `unwrapped` undo those, in that order.
"""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from abicheck_ops import _core
from abicheck_ops.abi.demangle import demangle
from abicheck_ops.errors import InputError

_CHUNK = 256 << 10
_LONGEST_MESSAGE = 64 << 10
_GZIP = b"\x1f\x8b"
_PACKED = {
    b"PK\x03\x04": "zip or spreadsheet",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"BZh9": "bzip2",
    b"\x7fELF": "ELF",
    b"\xd0\xcf\x11\xe0": "spreadsheet",
}
_COLOURS = [
    re.compile(re.escape(escape) + rb"\[[0-9;]{0,20}[mK]")
    for escape in (b"\x1b", rb"\u001b", rb"\u001B", rb"\x1b", rb"\033", b"#033")
]
_UNESCAPED = {"\\n": "\n", "\\r": "\r", "\\t": " ", "\\/": "/"}
_CODE_POINT = re.compile(r"\\u([013-9][0-9a-fA-F]{3})")  # Not the blocks of a progress bar.


def pieces(stream: BinaryIO, name: str) -> Iterator[bytes]:
    """Yields the log in UTF-8, cut between lines."""
    buffered = io.BufferedReader(cast(io.RawIOBase, stream))
    is_gzip = buffered.peek(2).startswith(_GZIP)
    try:
        yield from _pieces(gzip.GzipFile(fileobj=buffered) if is_gzip else buffered, name)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(name, f"its gzip data is damaged: {error}") from error
    finally:
        buffered.detach()  # The stream is the caller's to close.


def _pieces(stream: io.BufferedIOBase, name: str) -> Iterator[bytes]:
    data = stream.read(_CHUNK)
    _require_text(data, name)
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decode = codecs.getincrementaldecoder("utf-16")("replace").decode
    rest = b""
    while data:
        if is_utf_16:
            data = decode(data).encode()
        data = rest + data.replace(b"\0", b"")  # Crashed jobs leave runs of NULs.
        following = stream.read(_CHUNK)
        if not following:
            yield data
            return
        cut = _last_break(data)
        yield data[:cut]
        rest, data = data[cut:], following


def _require_text(start: bytes, name: str) -> None:
    for magic, kind in _PACKED.items():
        if start.startswith(magic):
            hint = "run `abicheck check` on it" if kind == "ELF" else "unpack or export it as text"
            raise InputError(name, f"it is {kind} data, not a log; {hint}")


def _last_break(data: bytes) -> int:
    """Returns a place near the end at which a cut will split no message."""
    tail = max(len(data) - _LONGEST_MESSAGE, 0)
    for mark in (b"\n", b"\r", b"\\n", b"},"):
        place = data.rfind(mark, tail) + len(mark)
        if place > max(tail, 1):
            return place
    return tail


def clean(data: bytes) -> str:
    """Decodes a piece, and takes out colour codes and the escapes of a JSON export."""
    if b"\x1b" in data or b"\\" in data or b"#033" in data:
        for colour in _COLOURS:
            data = colour.sub(b"", data)
    text = data.decode("utf-8", "replace")
    if "\\" in text:
        text = _CODE_POINT.sub(lambda match: chr(int(match[1], 16)), text)
        for escaped, char in _UNESCAPED.items():
            text = text.replace(escaped, char)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\N{NO-BREAK SPACE}", " ")


def line_before(text: str, place: int, reach: int) -> str:
    """The part of its line that comes before a place, up to `reach` characters."""
    return text[max(place - reach, 0) : place].rpartition("\n")[2]


# Joins the lines that a terminal or a log viewer broke in the middle of a word.
#
# A break at a space needs no repair, since every pattern accepts a line end there.

_WIDTHS = range(40, 301)
_SAMPLE = 20  # lines of the full width
_FRESH_START = r"(?:[A-Z]\w*(?:Error|Warning): |Traceback \(|\d\d:\d\d:|20\d\d-\d\d-)"
_BROKEN_SYMBOL = re.compile(r"(_Z[\w$]{0,4000})((?:\n *[\w$]{1,300}){1,40})", re.ASCII)


def unwrapped(text: str, phrases: _core.Phrases) -> str:
    lines = text.split("\n")
    width = max(map(len, lines))
    if width in _WIDTHS and _is_wrapped(lines, width, phrases):
        # A line may also end, by chance, just at the edge.
        text = re.sub(rf"(?m)^(.{{{width}}})\n(?!{_FRESH_START})", r"\1", text)
    return text


def whole_symbol(text: str, start: int) -> str | None:
    """The mangled name at `start`, if it is only valid with the lines that follow it."""
    match = _BROKEN_SYMBOL.match(text, start)
    if match is None or demangle(match[1]) != match[1]:
        return None
    symbol = match[1]
    for part in match[2].split():
        symbol += part
        if demangle(symbol) != symbol:
            return symbol
    return None


def _is_wrapped(lines: list[str], width: int, phrases: _core.Phrases) -> bool:
    """Whether the longest lines were wrapped.

    They may instead be the rows of a table, or one message from many workers.
    """
    full = []
    for line, after in zip(lines, lines[1:]):
        if len(line) == width:
            full.append((line, after))
            if len(full) == _SAMPLE:
                break
    openings = set()
    for line, _ in full:
        has_columns = "   " in line.strip()
        if not has_columns:
            openings.add(re.sub(r"[\d ]+", "0", line)[:8])
    return len(openings) > 2 or any(_is_broken(line, after, phrases) for line, after in full)


def _is_broken(line: str, after: str, phrases: _core.Phrases) -> bool:
    """Whether a known phrase, a library's path or a mangled name runs over the break."""
    word, rest = line.rpartition(" ")[2], after.partition(" ")[0]
    if not word or not rest:
        return False
    if "/" in word and not word.endswith(":") and re.search(r"\.so[.\d]*:$", word + rest):
        return True
    if word.startswith("_Z") and re.fullmatch(r"[\w$]+\W*", rest):
        # What is cut short may be a valid name too. But a word alone on a line is no part of one.
        symbol = word + re.split(r"[^\w$]", rest)[0]
        is_word = demangle(word) != word and re.fullmatch(r"[A-Z]?[a-z]{3,}", rest)
        return len(rest) == len(line) or (demangle(symbol) != symbol and not is_word)
    for in_joined, in_line, in_after in zip(
        phrases.found_in((line + after).encode()),
        phrases.found_in(line.encode()),
        phrases.found_in(after.encode()),
    ):
        if in_joined and not in_line and not in_after:
            return True
    return False
