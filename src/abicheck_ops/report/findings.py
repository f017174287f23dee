"""One finding as lines of text: the claim, the evidence, then what to do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from abicheck_ops.abi.demangle import demangle
from abicheck_ops.findings.finding import MOST_FILES, Difference
from abicheck_ops.report.escape import plain
from abicheck_ops.report.images import step_line
from abicheck_ops.report.style import Style
from abicheck_ops.report.worded import WordedFinding, WordedFix

_LONGEST_NAME = 400
_READABLE = 160  # characters, past which a reader cannot spot where two names differ


def finding_lines(worded: WordedFinding, style: Style) -> Iterator[str]:
    finding, wording = worded.public, worded.wording
    label = style.paint(finding.severity, f"{finding.severity}[{finding.code}]")
    ignored = " (ignored)" if finding.ignored else ""
    yield f"{label}: {style.paint('bold', plain(wording.headline))}{ignored}"
    if finding.ignored and not style.verbose:
        return
    if style.is_brief:
        yield from _in_brief(worded, style) if finding.severity != "note" else ()
        return
    shown = (
        len(wording.files) if style.verbose or len(wording.files) == MOST_FILES + 1 else MOST_FILES
    )
    yield from (f"  {plain(line)}" for line in wording.files[:shown])
    if wording.files[shown:]:
        yield f"  and {len(wording.files) - shown} more (-v lists all)"
    if wording.consequence:
        yield f"  {plain(wording.consequence)}"
    if finding.severity == "note" and not style.verbose:
        return
    yield from (f"  {plain(sentence)}" for sentence in wording.explanation)
    differences = wording.differences if style.verbose else wording.differences[:1]
    for difference in differences:
        yield from _difference_lines(difference, style)
    if len(differences) < len(wording.differences):
        yield f"    and {len(wording.differences) - len(differences)} more (-v lists all)"
    yield from (f"  {style.paint('bold', 'note:')} {plain(note)}" for note in wording.notes)
    yield from _step_lines(worded, style)
    yield from fix_lines(worded.fixes, style)


def _in_brief(worded: WordedFinding, style: Style) -> Iterator[str]:
    """Its loss and its cause, and any fix that the plan does not give."""
    wording = worded.wording
    sentences = list(filter(None, (wording.consequence, wording.cause)))
    lines = sentences or [*wording.files[:1], *wording.explanation[:1]]
    yield f"  {plain(' '.join(lines))}"
    yield from _step_lines(worded, style)
    yield from fix_lines([fix for fix in worded.fixes if not fix.is_planned], style)


def _step_lines(worded: WordedFinding, style: Style) -> Iterator[str]:
    for step in worded.public.steps:
        yield f"  {style.paint('bold', 'image:')} {plain(step_line(step, style.verbose))}"


def fix_lines(fixes: Iterable[WordedFix], style: Style) -> Iterator[str]:
    for place, fix in enumerate(fixes):
        is_short = fix.in_short and not style.verbose
        first, *rest = [fix.in_short] if is_short else [*fix.lines, fix.command]
        yield f"  {style.paint('bold', 'help:')} {'or ' if place else ''}{plain(str(first))}"
        yield from (f"    {plain(line)}" for line in filter(None, rest))


def _difference_lines(difference: Difference, style: Style) -> Iterator[str]:
    wants, has = (plain(demangle(name or "")) for name in difference)
    is_long = bool(has) and max(len(wants), len(has)) > _READABLE
    differs = first_difference(wants, has) if is_long else None
    if is_long and not style.verbose:
        wants, has = shortened(wants, has)
    wants, has = clipped(wants, style), clipped(has, style)
    if has:
        wants, has = style.contrast(wants, has)
    yield f"    wants  {wants}"
    if has:
        yield f"    has    {has}"
    if differs:
        wanted, present = (part or "nothing" for part in differs)
        yield f"    first difference: {wanted}, where the host has {present}"


def clipped(name: str, style: Style) -> str:
    return name if style.verbose or len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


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
