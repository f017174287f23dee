"""The table of known messages, symbols and libraries. data/messages.toml describes its rows."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from abicheck_ops.files.data import DATA
from abicheck_ops.files.root import Root

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Row(NamedTuple):
    source: str
    # What it recognises:
    words: str = ""
    pattern: str = ""
    refusal: str = ""
    symbol: str = ""
    library: str = ""
    cache: str = ""
    # What that means:
    harmless: str = ""
    kind: str = ""
    headline: str = ""
    cause: str = ""
    fixes: Sequence[Sequence[str]] = ()
    advice: str = ""
    framework: str = ""
    package: str = ""
    is_consequence: bool = False
    needs_finding: bool = False
    covers: str = ""
    check: str = ""

    @property
    def message(self) -> re.Pattern[str]:
        return wrappable(self.pattern or re.escape(self.words).replace("\\ ", " "))

    def filled(self, details: Mapping[str, str]) -> Row:
        """Returns the row with what its pattern captured in place of each `{name}`."""
        fixes = []
        for fix in self.fixes:
            fixes.append([part.format_map(details) for part in fix])
        headline, cause = self.headline.format_map(details), self.cause.format_map(details)
        return self._replace(headline=headline, cause=cause, fixes=fixes)


@cache
def wrappable(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern for a line that may have been wrapped, or joined again, at any space."""
    return re.compile(pattern.replace(" ", r"\s{0,40}"), re.ASCII)


@cache
def rows() -> list[Row]:
    table = tomllib.loads(Root({}).read_text(f"{DATA}/messages.toml"))
    return [Row(**row) for row in table["row"]]


def row_for_symbol(name: str) -> Row | None:
    for row in rows():
        if row.symbol and re.match(row.symbol, name):
            return row
    return None


def row_for_library(name: str) -> Row | None:
    for row in rows():
        if row.library and re.match(row.library, name):
            return row
    return None


def cache_of(path: str) -> tuple[Row, str] | None:
    """Returns the row of the cache that a path lies in, and the cache's folder."""
    for row in rows():
        # The user is told to delete that folder, so no `..` may lead out of it.
        match = row.cache and re.match(rf"(/.*?)?/(?:{row.cache})(?=/|\Z)", os.path.normpath(path))
        if match:
            return row, match[0]
    return None


def row_for_refusal(words: str) -> Row:
    return next(row for row in rows() if row.refusal == words)
