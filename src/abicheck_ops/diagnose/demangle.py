"""Demangles through cxxfilt, which is imported on first use."""

from __future__ import annotations

import math
import re
from collections import Counter
from functools import cache

_BACK_REFERENCE = re.compile(r"[ST][0-9A-Z]{0,3}_")
_LONGEST = 4096
_MOST_GROWTH = 1 << 17


@cache
def demangle(symbol: str) -> str:
    """The readable name, or the symbol itself where there is none to be had."""
    if not symbol.startswith("_Z") or len(symbol) > _LONGEST or not symbol.isascii():
        return symbol
    # Each back-reference can double the text, so 300 bytes can demangle to gigabytes.
    uses = Counter(_BACK_REFERENCE.findall(symbol)).values()
    if math.prod(count + 1 for count in uses) > _MOST_GROWTH:
        return symbol
    import cxxfilt

    try:
        readable: str = cxxfilt.demangle(symbol)
    except cxxfilt.Error:
        return symbol
    return readable if len(readable) <= 16 * _LONGEST else symbol
