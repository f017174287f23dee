"""English for counts, lists and ranges of releases."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from abicheck_ops.versions import Release


def count(number: int, noun: str) -> str:
    if number != 1:
        noun = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{number} {noun}"


def series(items: Iterable[str], most: int = 3, last: str = "and") -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    words = list(dict.fromkeys(items))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def span(versions: Sequence[str]) -> str:
    """`3.9 to 3.12`, for versions that are in order."""
    return " to ".join(dict.fromkeys((*versions[:1], *versions[-1:])))


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def suggest(typed: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(typed, list(choices), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def release_ranges(chosen: Collection[Release], known: Sequence[Release]) -> list[str]:
    """Names releases, with neighbours in `known` merged: `tensorflow 2.13.0 to 2.15.1`."""
    spans: dict[str, list[str]] = {}
    for (name, is_chosen), run in groupby(known, lambda release: (release.name, release in chosen)):
        versions = [release.text for release in run]
        if is_chosen:
            text = span(versions) if len(versions) > 2 else ", ".join(versions)
            spans.setdefault(name, []).append(text)
    names: dict[str, list[str]] = {}
    for name, parts in spans.items():
        names.setdefault(", ".join(parts), []).append(name)
    return [f"{' and '.join(alike)} {versions}" for versions, alike in names.items()]
