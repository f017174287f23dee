"""What `abicheck explain` found, for a terminal. It ends with the plan, or with the next step."""

from __future__ import annotations

from collections.abc import Iterator

from abicheck_ops.explanations.explanation import WordedExplanation, WordedFailure
from abicheck_ops.explanations.settling import Tie
from abicheck_ops.phrases import count, series
from abicheck_ops.report.escape import plain
from abicheck_ops.report.findings import clipped, finding_lines, fix_lines, indented
from abicheck_ops.report.style import Style, join_blocks
from abicheck_ops.report.text import plan_lines
from abicheck_ops.report.worded import WordedFix

_CHECK = WordedFix(
    ["to rule out a native library, check the environment that the job ran in"], "abicheck check"
)


def render_explanation(worded: WordedExplanation, style: Style) -> str:
    blocks = []
    shown: list[Tie] = []
    for failure in worded.failures:
        lines = list(_failure_lines(failure, style))
        if failure.tie in shown:
            lines.append("  It has the same cause as a failure above.")
        elif failure.tie:
            shown.append(failure.tie)
            lines += _tie_lines(f"In {failure.tie.input}, the cause is:", failure.tie, style)
        if failure.tie is None or failure.tie.is_note:
            fixes = [WordedFix([fix.text], fix.command) for fix in failure.remedies]
            lines += fix_lines(fixes, style)
        blocks.append(lines)
    for tie in worded.others:
        intro = f"The log does not show this, but a check of {tie.input} finds it:"
        blocks.append([line.removeprefix("  ") for line in _tie_lines(intro, tie, style)])
    if worded.public.harmless:
        blocks.append(list(_harmless_lines(worded, style)))
    blocks.append(list(_closing_lines(worded, style)))

    plans = worded.checked.report.plans if worded.checked else ()
    for plan in plans:
        if plan.answers:  # With no alternative, the first command in view is the one to run.
            only = plan._replace(alternative=None) if plan.public.commands else plan
            blocks.append(list(plan_lines(only, style, len(plans) > 1)))
    return join_blocks(blocks)


def _failure_lines(failure: WordedFailure, style: Style) -> Iterator[str]:
    label = style.paint("error", f"error[{failure.public.kind}]")
    yield f"{label}: {style.paint('bold', plain(failure.headline))}"
    if failure.public.demangled:
        yield f"    wants  {clipped(plain(failure.public.demangled), style)}"
    if failure.tie is None:
        yield from indented(failure.sentences)


def _tie_lines(intro: str, tie: Tie, style: Style) -> Iterator[str]:
    finding = tie.finding._replace(fixes=()) if tie.plan else tie.finding
    yield f"  {plain(intro)}"
    for line in finding_lines(finding, style):
        yield f"  {line}"


def _harmless_lines(worded: WordedExplanation, style: Style) -> Iterator[str]:
    label = style.paint("ok", "harmless")
    for noise in worded.public.harmless:
        yield f"{label}: {plain(noise.message)} ({count(noise.count, 'line')})"


def _closing_lines(worded: WordedExplanation, style: Style) -> Iterator[str]:
    checked = worded.checked.inputs if worded.checked else []
    closing = count(len(worded.failures), "failure")
    if not worded.failures:
        closing = "no known failure was recognised"
    if worded.crash and not worded.failures:
        closing += f", but the job crashed with {worded.crash.what}"
    yield plain(f"{closing}; checked {series(checked)}" if checked else closing)

    if worded.next_step:
        yield "  For the whole cause and a plan, run this in the environment that failed:"
        yield f"    {style.paint('bold', plain(worded.next_step.command or ''))}"
    elif not (worded.failures or worded.checked):
        if worded.crash:
            yield "  An op built for another release can do that; a log cannot tell."
        yield from fix_lines([_CHECK], style)
