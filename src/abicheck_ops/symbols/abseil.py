"""abseil's LTS namespaces, which become part of every symbol that mentions an abseil type."""

from __future__ import annotations

import re
from collections.abc import Iterable

_LTS = re.compile(r"lts_20\d\d(?:\d{4}|_\d\d_\d\d)")


def abseil_namespace(symbols: Iterable[str]) -> str | None:
    """The first LTS namespace that mangled or demangled symbols name."""
    return next((match[0] for match in map(_LTS.search, symbols) if match), None)
