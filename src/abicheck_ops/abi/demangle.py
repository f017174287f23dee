"""Demangles through cxxfilt, which is imported on first use."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable
from functools import cache

_BACK_REFERENCE = re.compile(r"[ST][0-9A-Z]{0,3}_")
_LONGEST = 4096
_MOST_GROWTH = 1 << 17


@cache
def _demangler() -> Callable[[str], str]:
    import cxxfilt  # With ctypes, it takes 13 ms, and a healthy check demangles nothing.

    # The default one frees with libc's own `free`, which aborts under a preloaded tcmalloc or
    # jemalloc. An empty name finds the `free` that the process really uses.
    call: Callable[[str], str] = cxxfilt.Demangler("", "libstdc++.so.6").demangle
    return call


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
        readable = _demangler()(symbol)
    except cxxfilt.Error:
        return symbol
    return readable if len(readable) <= 16 * _LONGEST else symbol
