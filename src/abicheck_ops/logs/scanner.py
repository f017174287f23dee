"""Streams a log, and collects its failures and what it shows of the environment.

A failure is a message of the loader, or one that the table knows. Each is kept once, with the
Python module that its traceback blames.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import BinaryIO, NamedTuple

from abicheck_ops import _core
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.logs.loader_messages import LoaderMessages, Message, loader_phrases
from abicheck_ops.logs.shown import Shown, ShownReader
from abicheck_ops.logs.table import Row, rows
from abicheck_ops.logs.text import clean, line_before, pieces, unwrapped
from abicheck_ops.logs.tracebacks import (
    CRASH_SIGNS,
    Crash,
    find_crash,
    last_files_in_sites,
    last_module,
    traceback_before,
)
from abicheck_ops.masking import masked

MOST_FAILURES = 1000
_MOST_PER_PIECE = 100  # of one row's matches
_CODE_BEFORE = re.compile(r"""(raise [\w.]+\(|warn\w*\(|\bif |\bassert .*)f?["'][^"']*$""")
_MOST_SITES = 100
_QUOTE_REACH = 3000  # characters after a package's own message, in which it may quote the loader's
_EXTENSIONS_ROOT = re.compile(r"Using (/\S{1,500}) as PyTorch extensions root")


class Sighting(NamedTuple):
    message: Message
    module: str | None = None  # the last in its traceback
    row: Row | None = None  # that recognised it, if the message is not the loader's
    details: Mapping[str, str] = {}  # that the row's pattern captured
    is_compiled_on_use: bool = False  # whether PyTorch was importing what it had compiled
    crash: Crash | None = None


@dataclass
class Scan:
    # A loader's message is filed without its folders, and any other under its kind and package.
    sightings: dict[Message | tuple[str, str], Sighting] = field(default_factory=dict)
    harmless: Counter[str] = field(default_factory=Counter)
    shown: Shown = field(default_factory=Shown)
    crash: Crash | None = None
    sites: dict[str, str] = field(default_factory=dict)  # with a file of each; the latest last
    is_empty: bool = False


def scan(stream: BinaryIO, name: str, catalog: Catalog) -> Scan:
    scanner = _Scanner(catalog)
    for piece in pieces(stream, name):
        scanner.read(clean(piece))
    return scanner.result


class _Scanner:
    """Reads a log piece by piece.

    Most of a log is progress lines, so a pattern runs only on a piece that has its phrase.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.result = Scan(is_empty=True)
        self._rows = [row for row in rows() if row.words]
        self._shown = ShownReader(catalog)
        self._of_loader = loader_phrases()
        self._of_messages = [*self._of_loader, *(row.words for row in self._rows)]
        self._phrases = [*self._of_messages, *self._shown.phrases, *CRASH_SIGNS]
        self._finder = _core.Phrases(self._phrases)
        self._speakers: list[tuple[int, str]] = []  # the place of each package's own message

    def read(self, text: str) -> None:
        result = self.result
        if text.strip():
            result.is_empty = False
        present = set(compress(self._phrases, self._finder.found_in(text.encode())))
        known = len(result.sightings), result.crash
        if not present.isdisjoint(CRASH_SIGNS) and not (result.crash and result.crash.module):
            result.crash = find_crash(text, present)
        whole = text
        if not present.isdisjoint(self._of_messages):
            text = unwrapped(text, self._finder)
            if self._has_news(text, present):
                # A pattern may take only the end of a URL, where no password could be recognised.
                text = self._without_known(masked(text), present)
                self._note_loader_messages(text, present)
        has_failure = known != (len(result.sightings), result.crash)
        if has_failure:
            self._note_places(whole)
        if has_failure or not present.isdisjoint(self._shown.phrases):
            self._shown.read(text, present, result.shown, has_failure)

    def _note_places(self, text: str) -> None:
        if len(self.result.sites) < _MOST_SITES:
            self.result.sites.update(last_files_in_sites(text))
        if root := _EXTENSIONS_ROOT.search(text):
            self.result.shown.facts["extensions_root"] = root[1]

    def _has_news(self, text: str, present: Collection[str]) -> bool:
        """False if it only repeats the loader's earlier messages. Masking costs more than this."""
        if any(row.words in present for row in self._rows):
            return True
        for _, message in LoaderMessages(text, present):
            if message.without_folders not in self.result.sightings:
                return True
        return False

    def _note_loader_messages(self, text: str, present: Collection[str]) -> None:
        sightings = self.result.sightings
        for place, message in sorted(LoaderMessages(text, present), key=lambda pair: pair[0]):
            key = message.without_folders
            if key not in sightings and len(sightings) <= MOST_FAILURES:
                traceback = traceback_before(text, place)
                module = last_module(traceback) or self._speaker(place)
                if speaker := self._speaker(place, len(line_before(text, place, _QUOTE_REACH))):
                    module = speaker
                is_compiled = "_import_module_from_library" in traceback
                sightings[key] = Sighting(message, module, is_compiled_on_use=is_compiled)

    def _speaker(self, place: int, reach: int = _QUOTE_REACH) -> str | None:
        """Returns the package whose own words come shortly before a message."""
        near = [(start, name) for start, name in self._speakers if 0 <= place - start <= reach]
        return max(near)[1] if near else None

    def _without_known(self, text: str, present: Collection[str]) -> str:
        """Notes and takes out the table's messages. Some quote the loader's, or name versions."""
        self._speakers = []
        for row in self._rows:
            if row.words not in present:
                continue
            if row.package and (start := text.find(row.words)) >= 0:
                self._speakers.append((start, row.package))
            if not row.harmless:
                for match in islice(row.message.finditer(text), _MOST_PER_PIECE):
                    if not _is_source_code(match):
                        self._note(row, match)
            text, times = row.message.subn(lambda match: " " * len(match[0]), text)
            if row.harmless and times:
                self.result.harmless[row.harmless] += times
        return text

    def _note(self, row: Row, match: re.Match[str]) -> None:
        """Notes a known message. Of the rows of one kind, the first in the table says most."""
        details = {}
        for name, text in match.groupdict("").items():
            details[name] = " ".join(text.split())
            if details[name]:
                self.result.shown.facts.setdefault(name, details[name])
        named_module = details.get("module") or row.package
        key = row.kind, named_module
        earlier = self.result.sightings.get(key)
        module = named_module or last_module(traceback_before(match.string, match.start()))
        if earlier and earlier.row and self._rank(earlier.row) <= self._rank(row):
            # NumPy's first message comes before the traceback, and its second after.
            self.result.sightings[key] = earlier._replace(module=earlier.module or module)
            return
        message = Message(*(details.get(name) or None for name in ("library", "symbol", "missing")))
        self.result.sightings[key] = Sighting(message, module, row.filled(details), details)

    def _rank(self, row: Row) -> int:
        recognisers = [(known.words, known.pattern) for known in self._rows]
        return recognisers.index((row.words, row.pattern))


def _is_source_code(match: re.Match[str]) -> bool:
    """Whether a message is only quoted, as code in a traceback, and so may never have run."""
    return bool(_CODE_BEFORE.search(line_before(match.string, match.start(), 200)))
