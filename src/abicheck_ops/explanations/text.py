"""What `abicheck explain` found, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from abicheck_ops.explanations.explanation import WordedExplanation, WordedFailure
from abicheck_ops.phrases import count
from abicheck_ops.report.escape import plain
from abicheck_ops.report.findings import clipped, fix_lines, indented
from abicheck_ops.report.style import Style, join_blocks
from abicheck_ops.report.worded import WordedFix

_CHECK = WordedFix(
    ["to rule out a native library, check the environment that the job ran in"], "abicheck check"
)


def render_explanation(worded: WordedExplanation, style: Style) -> str:
    blocks = [list(_failure_lines(failure, style)) for failure in worded.failures]
    if worded.public.harmless:
        blocks.append(list(_harmless_lines(worded, style)))
    blocks.append(list(_closing_lines(worded, style)))
    return join_blocks(blocks)


def _harmless_lines(worded: WordedExplanation, style: Style) -> Iterator[str]:
    label = style.paint("ok", "harmless")
    for noise in worded.public.harmless:
        yield f"{label}: {plain(noise.message)} ({count(noise.count, 'line')})"


def _closing_lines(worded: WordedExplanation, style: Style) -> Iterator[str]:
    if worded.failures:
        yield count(len(worded.failures), "failure")
        return
    if worded.has_crash:
        yield "no known failure was recognised, but the job crashed with a segmentation fault"
        yield "  An op built for another release can do that; a log cannot tell."
    else:
        yield "no known failure was recognised"
    yield from fix_lines([_CHECK], style)


def _failure_lines(failure: WordedFailure, style: Style) -> Iterator[str]:
    label = style.paint("error", f"error[{failure.public.kind}]")
    yield f"{label}: {style.paint('bold', plain(failure.headline))}"
    if failure.public.demangled:
        yield f"    wants  {clipped(plain(failure.public.demangled), style)}"
    yield from indented(failure.sentences)
    fixes = list(failure.remedies)
    if failure.check:
        fixes.append(failure.check)
    yield from fix_lines([WordedFix([fix.text], fix.command) for fix in fixes], style)
