"""How text is laid out for a terminal: its colours, its columns and its blocks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

_CODES = {"error": "1;31", "warning": "1;33", "note": "1;36", "ok": "1;32", "bold": "1"}


def is_terminal(stream: TextIO | None) -> bool:
    """Whether a stream is a capable terminal. One that was closed before the start is None."""
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour(stream: TextIO | None) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


class Style(NamedTuple):
    colour: bool = False
    verbose: bool = False
    quiet: bool = False
    is_brief: bool = False  # a few lines for each finding, so that a plan for many stays in view

    def paint(self, role: str, text: str) -> str:
        return f"\x1b[{_CODES[role]}m{text}\x1b[0m" if self.colour and text else text

    def contrast(self, wants: str, has: str) -> tuple[str, str]:
        """Highlights the part in which two names differ."""
        start = _shared_start(wants, has)
        end = _shared_start(wants[start:][::-1], has[start:][::-1])

        def highlight(role: str, text: str) -> str:
            stop = len(text) - end
            return text[:start] + self.paint(role, text[start:stop]) + text[stop:]

        return highlight("error", wants), highlight("ok", has)


def _shared_start(first: str, second: str) -> int:
    for place, (one, other) in enumerate(zip(first, second)):
        if one != other:
            return place
    return min(len(first), len(second))


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows)]


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yields the lines of a table whose cells have no colours."""
    widths = column_widths(rows)
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def join_blocks(blocks: Iterable[Iterable[str]]) -> str:
    """Joins blocks of lines, with a blank line between one block and the next."""
    texts = []
    for block in blocks:
        texts.append("".join(f"{line}\n" for line in block))
    return "\n".join(texts)
