"""What `abicheck explain` found, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops.logs.explanation import Failure, WordedExplanation
from abicheck_ops.phrases import count
from abicheck_ops.report.escape import plain
from abicheck_ops.report.findings import clipped, fix_lines
from abicheck_ops.report.style import Style
from abicheck_ops.report.worded import WordedFix


def render_explanation(worded: WordedExplanation, style: Style) -> str:
    explanation = worded.public
    blocks = [
        list(_failure_lines(failure, parts, style))
        for failure, parts in zip(explanation.failures, worded.parts)
    ]
    harmless = style.paint("ok", "harmless")
    if explanation.harmless:
        blocks.append(
            [
                f"{harmless}: {plain(noise.message)} ({count(noise.count, 'line')})"
                for noise in explanation.harmless
            ]
        )
    if explanation.failures:
        blocks.append([count(len(explanation.failures), "load failure")])
    elif worded.has_crash:
        blocks.append(
            [
                "no load failure found, but the job crashed with a segmentation fault",
                "  An op built for another release can do that; a log cannot tell.",
                *fix_lines(
                    [WordedFix(["check the environment that failed"], "abicheck check")], style
                ),
            ]
        )
    else:
        blocks.append(["no load failure found: this log shows no ABI problem"])
    return "\n".join("".join(f"{line}\n" for line in block) for block in blocks)


def _failure_lines(failure: Failure, parts: Sequence[str], style: Style) -> Iterator[str]:
    headline, *sentences = parts
    yield f"{style.paint('error', 'error')}: {style.paint('bold', plain(headline))}"
    if failure.demangled:
        yield f"    wants  {clipped(plain(failure.demangled), style)}"
    yield from (f"  {plain(sentence)}" for sentence in sentences)
    yield from fix_lines((WordedFix([fix.text], fix.command) for fix in failure.fixes), style)
