"""One finding as lines of text: the claim, the evidence, then what to do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from abicheck_ops.demangle import demangle
from abicheck_ops.report.escape import plain
from abicheck_ops.report.style import Style
from abicheck_ops.result import MOST_FILES, Difference, Finding, Fix

_LONGEST_NAME = 400


def finding_lines(finding: Finding, style: Style) -> Iterator[str]:
    layout = finding._layout
    label = style.paint(finding.severity, f"{finding.severity}[{finding.code}]")
    ignored = " (ignored)" if finding.ignored else ""
    yield f"{label}: {style.paint('bold', plain(layout.headline))}{ignored}"
    if finding.ignored and not style.verbose:
        return
    shown = (
        len(layout.files) if style.verbose or len(layout.files) == MOST_FILES + 1 else MOST_FILES
    )
    yield from (f"  {plain(line)}" for line in layout.files[:shown])
    if layout.files[shown:]:
        yield f"  and {len(layout.files) - shown} more (-v lists all)"
    if finding.severity == "note" and not style.verbose:
        return
    yield from (f"  {plain(sentence)}" for sentence in layout.explanation)
    differences = layout.differences if style.verbose else layout.differences[:1]
    for difference in differences:
        yield from _difference_lines(difference, style)
    if len(differences) < len(layout.differences):
        yield f"    and {len(layout.differences) - len(differences)} more (-v lists all)"
    yield from (f"  {style.paint('bold', 'note:')} {plain(note)}" for note in layout.notes)
    yield from fix_lines(finding.fixes, style)


def fix_lines(fixes: Iterable[Fix], style: Style) -> Iterator[str]:
    for place, fix in enumerate(fixes):
        first, *rest = fix._lines or (fix.text,)
        yield f"  {style.paint('bold', 'help:')} {'or ' if place else ''}{plain(first)}"
        yield from (f"    {plain(line)}" for line in filter(None, (*rest, fix.command)))


def _difference_lines(difference: Difference, style: Style) -> Iterator[str]:
    wants, has = (clipped(plain(demangle(name or "")), style) for name in difference)
    if has:
        wants, has = style.contrast(wants, has)
    yield f"    wants  {wants}"
    if has:
        yield f"    has    {has}"


def clipped(name: str, style: Style) -> str:
    return name if style.verbose or len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."
