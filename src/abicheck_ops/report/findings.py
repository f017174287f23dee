"""One finding as lines of text: the claim, the evidence, then what to do.

The evidence often sets the symbol that an op wants above the one that the host has. Demangled C++
names run to hundreds of characters, so they are cut down to where they differ.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from abicheck_ops.abi.demangle import demangle
from abicheck_ops.findings.finding import MOST_FILES, Difference
from abicheck_ops.report.escape import plain
from abicheck_ops.report.images import step_line
from abicheck_ops.report.style import Style
from abicheck_ops.report.worded import WordedFinding, WordedFix

_LONGEST_NAME = 400
_READABLE = 160  # characters, past which a reader cannot spot where two names differ
_CONTEXT = 30  # characters that are kept on each side of a difference
_MOST_TOKENS = 2000


def finding_lines(worded: WordedFinding, style: Style) -> Iterator[str]:
    finding, wording = worded.public, worded.wording
    label = style.paint(finding.severity, f"{finding.severity}[{finding.code}]")
    ignored = " (ignored)" if finding.ignored else ""
    yield f"{label}: {style.paint('bold', plain(wording.headline))}{ignored}"
    if finding.ignored and not style.verbose:
        return
    if style.is_brief:
        if finding.severity != "note":
            yield from _in_brief(worded, style)
        return
    yield from _file_lines(wording.files, style)
    if wording.consequence:
        yield f"  {plain(wording.consequence)}"
    if finding.severity == "note" and not style.verbose:
        return
    yield from indented(wording.explanation)
    differences = wording.differences if style.verbose else wording.differences[:1]
    for difference in differences:
        yield from _difference_lines(difference, style)
    if len(differences) < len(wording.differences):
        yield f"    and {len(wording.differences) - len(differences)} more (-v lists all)"
    for note in wording.notes:
        yield f"  {style.paint('bold', 'note:')} {plain(note)}"
    yield from _step_lines(worded, style)
    yield from fix_lines(worded.fixes, style)


def indented(lines: Iterable[str], spaces: int = 2) -> Iterator[str]:
    """Yields each line indented, and made safe for a terminal."""
    for line in lines:
        yield " " * spaces + plain(line)


def _file_lines(files: Sequence[str], style: Style) -> Iterator[str]:
    if style.verbose or len(files) <= MOST_FILES + 1:  # "and 1 more" would save no line.
        yield from indented(files)
    else:
        yield from indented(files[:MOST_FILES])
        yield f"  and {len(files) - MOST_FILES} more (-v lists all)"


def _in_brief(worded: WordedFinding, style: Style) -> Iterator[str]:
    """Yields a finding's loss and its cause, and its fixes unless the plan gives them all."""
    wording = worded.wording
    sentences = list(filter(None, (wording.consequence, wording.cause)))
    lines = sentences or [*wording.files[:1], *wording.explanation[:1]]
    yield f"  {plain(' '.join(lines))}"
    yield from _step_lines(worded, style)
    if not all(fix.is_planned for fix in worded.fixes):  # Alone, another fix would seem the best.
        yield from fix_lines(worded.fixes, style)


def _step_lines(worded: WordedFinding, style: Style) -> Iterator[str]:
    for step in worded.public.steps:
        yield f"  {style.paint('bold', 'image:')} {plain(step_line(step, style.verbose))}"


def fix_lines(fixes: Iterable[WordedFix], style: Style) -> Iterator[str]:
    label = style.paint("bold", "help:")
    for place, fix in enumerate(fixes):
        first, *rest = *fix.lines, fix.command
        if fix.in_short and not style.verbose:
            first, rest = fix.in_short, []
        conjunction = "or " if place else ""
        yield f"  {label} {conjunction}{plain(str(first))}"
        yield from indented(filter(None, rest), 4)


# What an op wants, above what the host has


def _difference_lines(difference: Difference, style: Style) -> Iterator[str]:
    wanted_symbol, hosts_symbol = difference
    wants = plain(demangle(wanted_symbol or ""))
    if not hosts_symbol:
        yield f"    wants  {clipped(wants, style)}"
        return
    has = plain(demangle(hosts_symbol))
    hint = None
    if max(len(wants), len(has)) > _READABLE:
        hint = _first_difference(wants, has)
        if not style.verbose:
            wants, has = _shortened(wants, has)
    wants, has = style.contrast(clipped(wants, style), clipped(has, style))
    yield f"    wants  {wants}"
    yield f"    has    {has}"
    if hint:
        yield f"    first difference: {hint}"


def clipped(name: str, style: Style) -> str:
    if style.verbose or len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}..."


def _shortened(wants: str, has: str) -> tuple[str, str]:
    """Both names, with the middle of each long stretch that they share left out."""
    first, second = "", ""
    for place, (one, other) in enumerate(_stretches(wants, has)):
        start = 2 * _CONTEXT if place == 0 else _CONTEXT  # The start has the function's own name.
        if one == other and len(one) > start + _CONTEXT + 3:
            one = other = f"{one[:start]}...{one[-_CONTEXT:]}"
        first, second = first + one, second + other
    return first, second


def _first_difference(wants: str, has: str) -> str | None:
    for wanted, present in _stretches(wants, has):
        if wanted != present:
            return f"{_excerpt(wanted)}, where the host has {_excerpt(present)}"
    return None


def _excerpt(stretch: str) -> str:
    return stretch.strip(" ,:")[:120] or "nothing"


def _stretches(wants: str, has: str) -> Iterator[tuple[str, str]]:
    """Yields the two names in step, cut where they start or stop agreeing."""
    first, second = _tokens(wants), _tokens(has)
    matcher = SequenceMatcher(None, first, second, autojunk=False)
    for _, start, end, other_start, other_end in matcher.get_opcodes():
        yield "".join(first[start:end]), "".join(second[other_start:other_end])


def _tokens(name: str) -> list[str]:
    return re.findall(r"\w+|::|\W", name)[:_MOST_TOKENS]
