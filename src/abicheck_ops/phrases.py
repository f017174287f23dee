"""English for counts, lists and ranges of releases."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from abicheck_ops.versions import Release


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    if noun.endswith("ry"):
        return f"{number} {noun[:-1]}ies"
    return f"{number} {noun}s"


def series(items: Iterable[str], most: int = 3, last: str = "and") -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    words = list(dict.fromkeys(items))
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} more"]
    if not words:
        return ""
    start, end = ", ".join(words[:-1]), words[-1]
    if start and end:
        return f"{start} {last} {end}"
    return start or end


def span(versions: Sequence[str]) -> str:
    """`3.9 to 3.12`, for versions that are in order."""
    if not versions:
        return ""
    if versions[0] == versions[-1]:
        return versions[0]
    return f"{versions[0]} to {versions[-1]}"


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
