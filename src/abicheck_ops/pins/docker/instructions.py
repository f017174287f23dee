"""Splits a Dockerfile into instructions.

`dockerfile-parse` joins the continued lines. It knows nothing of here-documents, and does not say
which line each part of an instruction is on, so both are added here.
"""

from __future__ import annotations

import io
import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dockerfile_parse import DockerfileParser

from abicheck_ops.environments.stack import Place
from abicheck_ops.masking import masked

_KEYWORDS = {
    *("ADD", "ARG", "CMD", "COPY", "ENTRYPOINT", "ENV", "EXPOSE", "FROM", "HEALTHCHECK", "LABEL"),
    *("MAINTAINER", "ONBUILD", "RUN", "SHELL", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR"),
}
_FLAG = re.compile(r"""--([\w-]+)(?:=((?:"[^"]*"|\S)*))?\s*""")
# Quoted text is matched too, so that a `<<` inside it is passed over.
_HERE_DOCUMENT = re.compile(
    r"""\\.|"(?:\\.|[^"\\])*"|'[^']*'|(?<![^\s\d])<<(-?) ?(["']?)([A-Za-z_][\w.-]*)\2"""
)


class Text(NamedTuple):
    """Some text, with the line of the Dockerfile that each part of it is on."""

    text: str
    starts: Sequence[int]  # where each part starts in the text
    lines: Sequence[int]

    @classmethod
    def on_line(cls, text: str, line: int) -> Text:
        return cls(text, [0], [line])

    def line_at(self, position: int) -> int:
        return self.lines[max(bisect_right(self.starts, position) - 1, 0)]

    def after(self, position: int) -> Text:
        return Text(self.text[position:], [start - position for start in self.starts], self.lines)


class HereDocument(NamedTuple):
    name: str
    body: Text
    expands: bool  # False if its name is quoted


class Instruction(NamedTuple):
    keyword: str
    place: Place
    flags: Sequence[tuple[str, str]]  # such as `--from=builder`
    arguments: Text
    documents: Sequence[HereDocument]

    @property
    def exec_form(self) -> list[str] | None:
        """The arguments, if they are written as a JSON list."""
        try:
            words = json.loads(self.arguments.text)
        except (ValueError, RecursionError):
            return None
        if isinstance(words, list) and all(isinstance(word, str) for word in words):
            return words
        return None


def read_instructions(path: str, text: str) -> Iterator[Instruction]:
    lines = [line.rstrip("\r") for line in text.split("\n")]
    # Docker passes over a blank line within an instruction, where the library would end it.
    # The last line ends an instruction that is continued into nothing.
    padded = "".join(f"{line.rstrip() or '#'}\n" for line in lines) + "\n"
    parser = DockerfileParser(fileobj=io.BytesIO(padded.encode("utf-8", "replace")))
    next_line = 0  # counted from 0, as the library does
    for entry in parser.structure:
        keyword, first, last = entry["instruction"], entry["startline"], entry["endline"]
        if keyword == "COMMENT" or first < next_line:
            continue
        place = Place(path, first + 1)
        value = entry["value"]
        if keyword.rstrip("\\") not in _KEYWORDS:
            raise place.error(f"{masked(lines[first].strip())[:60]!r} is not an instruction")
        flags, arguments = _split_flags(_placed(value, lines, first, last))
        if not arguments.text.strip():
            raise place.error(f"{keyword} has nothing after it")
        next_line = last + 1
        documents = []
        if keyword in ("RUN", "COPY", "ADD", "ONBUILD"):
            for opening in _HERE_DOCUMENT.finditer(arguments.text):
                if opening[3]:
                    documents.append(_here_document(opening, lines, next_line, place))
                    next_line += len(documents[-1].body.lines)
        yield Instruction(keyword, place, flags, arguments, documents)


def _placed(value: str, lines: Sequence[str], first: int, last: int) -> Text:
    """Works out where each line lies in the joined value, from the last line back."""
    starts, numbers = [], []
    position = len(value)
    for index in range(min(last, len(lines) - 1), first, -1):
        line = lines[index].rstrip()
        if line and not line.lstrip().startswith("#"):
            position -= len(line) - (index != last)  # Each but the last ends in the escape.
            starts.append(position)
            numbers.append(index + 1)
    return Text(value, [min(position, 0), *reversed(starts)], [first + 1, *reversed(numbers)])


def _split_flags(value: Text) -> tuple[list[tuple[str, str]], Text]:
    flags = []
    position = len(value.text) - len(value.text.lstrip())
    while flag := _FLAG.match(value.text, position):
        flags.append((flag[1], flag[2] or ""))
        position = flag.end()
    return flags, value.after(position)


def _here_document(
    opening: re.Match[str], lines: Sequence[str], first: int, place: Place
) -> HereDocument:
    """The body has a last, empty part for the line that ends it."""
    strips_tabs, quote, name = opening.groups()
    parts: list[str] = []
    starts = [0]
    for index in range(first, len(lines)):
        line = lines[index].lstrip("\t") if strips_tabs else lines[index]
        if line.rstrip() == name:
            body = Text("".join(parts), starts, range(first + 1, index + 2))
            return HereDocument(name, body, not quote)
        parts.append(f"{line}\n")
        starts.append(starts[-1] + len(line) + 1)
    raise place.error(f"no line ends its here-document, {name[:40]}")
