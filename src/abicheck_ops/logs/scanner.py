"""Streams a log, and collects its failures and what it shows of the environment."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import compress, filterfalse, islice
from typing import BinaryIO, NamedTuple

from abicheck_ops import _core
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.logs.loader_messages import LoaderMessages, Message, loader_phrases
from abicheck_ops.logs.shown import Shown, ShownReader
from abicheck_ops.logs.table import Row, rows
from abicheck_ops.logs.text import clean, line_before, pieces, unwrapped
from abicheck_ops.masking import masked

MOST_FAILURES = 1000
_MOST_PER_PIECE = 100  # of one row's matches
_CODE_BEFORE = re.compile(r"""(raise [\w.]+\(|warn\w*\(|\bif |\bassert .*)f?["'][^"']*$""")
_CRASHES = ("Segmentation fault", "SIGSEGV")


class Sighting(NamedTuple):
    message: Message
    module: str | None = None  # the last in its traceback
    row: Row | None = None  # that recognised it, if the message is not the loader's


@dataclass
class Scan:
    # A loader's message is filed without its folders, and any other under its kind and package.
    sightings: dict[Message | tuple[str, str], Sighting] = field(default_factory=dict)
    harmless: Counter[str] = field(default_factory=Counter)
    shown: Shown = field(default_factory=Shown)
    has_crash: bool = False
    is_empty: bool = False


def scan(stream: BinaryIO, name: str, catalog: Catalog) -> Scan:
    scanner = _Scanner(catalog)
    for piece in pieces(stream, name):
        scanner.read(clean(piece))
    return scanner.result


class _Scanner:
    """Most of a log is progress lines. A pattern runs only on a piece that has its phrase."""

    def __init__(self, catalog: Catalog) -> None:
        self.result = Scan(is_empty=True)
        self._rows = [row for row in rows() if row.words]
        self._shown = ShownReader(catalog)
        self._of_loader = loader_phrases()
        self._of_messages = [*self._of_loader, *(row.words for row in self._rows)]
        self._phrases = [*self._of_messages, *self._shown.phrases, *_CRASHES]
        self._finder = _core.Phrases(self._phrases)

    def read(self, text: str) -> None:
        result = self.result
        result.is_empty &= not text.strip()
        present = set(compress(self._phrases, self._finder.found_in(text.encode())))
        result.has_crash |= not present.isdisjoint(_CRASHES)
        if not present.isdisjoint(self._of_messages):
            # A pattern may take only the end of a URL, in which no password could be recognised.
            text = self._without_known(masked(unwrapped(text, self._finder)), present)
        if not present.isdisjoint(self._of_loader):
            for place, message in sorted(LoaderMessages(text, present), key=lambda pair: pair[0]):
                key = message.without_folders
                if key not in result.sightings and len(result.sightings) <= MOST_FAILURES:
                    result.sightings[key] = Sighting(message, self._module(text, place))
        if not present.isdisjoint(self._shown.phrases):
            self._shown.read(text, present, result.shown)

    def _without_known(self, text: str, present: Collection[str]) -> str:
        """Takes out the table's messages, since some quote the loader's or name other versions."""
        for row in (row for row in self._rows if row.words in present):
            if not row.harmless:
                matches = islice(row.message.finditer(text), _MOST_PER_PIECE)
                for match in filterfalse(_is_source_code, matches):
                    self._note(row, match)
            text, times = row.message.subn(" ", text)
            if row.harmless and times:
                self.result.harmless[row.harmless] += times
        return text

    def _note(self, row: Row, match: re.Match[str]) -> None:
        """Of the rows of one kind, the first in the table says most."""
        details = {name: " ".join(text.split()) for name, text in match.groupdict("").items()}
        facts = self.result.shown.facts
        facts.update({name: text for name, text in details.items() if text and name not in facts})
        key = row.kind, details.get("module") or row.package
        earlier = self.result.sightings.get(key)
        if earlier and earlier.row and self._rank(earlier.row) <= self._rank(row):
            return
        message = Message(details.get("library"), details.get("symbol"))
        module = details.get("module") or row.package or module_before(match.string, match.start())
        self.result.sightings[key] = Sighting(message, module, row.filled(details))

    def _module(self, text: str, place: int) -> str | None:
        """A package may quote the loader after some words of its own."""
        line = line_before(text, place, 300)
        quoting = (row.package for row in self._rows if row.package and row.words in line)
        return next(quoting, None) or module_before(text, place)

    def _rank(self, row: Row) -> int:
        return [(it.words, it.pattern) for it in self._rows].index((row.words, row.pattern))


def _is_source_code(match: re.Match[str]) -> bool:
    """A traceback quotes lines that hold messages, and a notebook's has some that never ran."""
    return bool(_CODE_BEFORE.search(line_before(match.string, match.start(), 200)))


_REACH = 6000  # characters before the message
_EARLIER_ERROR = re.compile(r"(?:Error|Warning): [^\n]*\w[^\n]*\n|Traceback \(most")
_FRAME = re.compile(
    r"-packages/((\w+)[\w/-]*)\.py\b"
    r"|(?:, in \S+\n(?:[^\n]*?  )?|-> *\d+ +|>>> )\s*(?:import|from) (\w+)"
)
# The frameworks' own code that loads or looks up what belongs to others.
_GO_BETWEEN = re.compile(
    r"torch/(_ops|_classes|library|_library/|utils/cpp_extension|nn/modules/module)"
    r"|tensorflow\w*/python/framework/load_library"
)


def module_before(text: str, place: int) -> str | None:
    """The top-level module of the last frame, or the one that this frame imports."""
    end_of_previous_line = text.rfind("\n", 0, place) + 1
    start = max(place - _REACH, 0)
    for error in _EARLIER_ERROR.finditer(text, start, end_of_previous_line):
        start = error.end()
    frames = reversed(_FRAME.findall(text, start, place))
    modules = (top or imported for path, top, imported in frames if not _GO_BETWEEN.match(path))
    return next(modules, None)
