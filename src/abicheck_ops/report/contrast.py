"""Shows where two long C++ names differ."""

from __future__ import annotations

import re
from collections.abc import Iterator

_CONTEXT = 30  # characters that are kept on each side of a difference
_MOST_TOKENS = 2000


def shortened(wants: str, has: str) -> tuple[str, str]:
    """Both names, with the middle of each long stretch that they share left out."""
    first, second = "", ""
    for place, (one, other) in enumerate(_stretches(wants, has)):
        start = 2 * _CONTEXT if place == 0 else _CONTEXT  # The start has the function's own name.
        if one == other and len(one) > start + _CONTEXT + 3:
            one = other = f"{one[:start]}...{one[-_CONTEXT:]}"
        first, second = first + one, second + other
    return first, second


def first_difference(wants: str, has: str) -> tuple[str, str] | None:
    differing = (pair for pair in _stretches(wants, has) if pair[0] != pair[1])
    return next(
        ((one.strip(" ,:")[:120], other.strip(" ,:")[:120]) for one, other in differing), None
    )


def _stretches(wants: str, has: str) -> Iterator[tuple[str, str]]:
    """The two names in step, cut where they start or stop agreeing."""
    from difflib import SequenceMatcher  # 1 ms

    first, second = (re.findall(r"\w+|::|\W", name)[:_MOST_TOKENS] for name in (wants, has))
    for _, start, end, other_start, other_end in SequenceMatcher(
        None, first, second, False
    ).get_opcodes():
        yield "".join(first[start:end]), "".join(second[other_start:other_end])
