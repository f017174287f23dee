"""What `abicheck explain` found, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from abicheck_ops.explanations.explanation import WordedExplanation, WordedFailure
from abicheck_ops.phrases import count
from abicheck_ops.report.escape import plain
from abicheck_ops.report.findings import clipped, fix_lines
from abicheck_ops.report.style import Style
from abicheck_ops.report.worded import WordedFix

_CHECK = WordedFix(
    ["to rule out a native library, check the environment that the job ran in"], "abicheck check"
)


def render_explanation(worded: WordedExplanation, style: Style) -> str:
    blocks = [list(_failure_lines(failure, style)) for failure in worded.failures]
    harmless = style.paint("ok", "harmless")
    if worded.public.harmless:
        blocks.append(
            [
                f"{harmless}: {plain(noise.message)} ({count(noise.count, 'line')})"
                for noise in worded.public.harmless
            ]
        )
    if worded.failures:
        blocks.append([count(len(worded.failures), "failure")])
    elif worded.has_crash:
        blocks.append(
            [
                "no known failure was recognised, but the job crashed with a segmentation fault",
                "  An op built for another release can do that; a log cannot tell.",
                *fix_lines([_CHECK], style),
            ]
        )
    else:
        blocks.append(["no known failure was recognised", *fix_lines([_CHECK], style)])
    return "\n".join("".join(f"{line}\n" for line in block) for block in blocks)


def _failure_lines(failure: WordedFailure, style: Style) -> Iterator[str]:
    label = style.paint("error", f"error[{failure.public.kind}]")
    yield f"{label}: {style.paint('bold', plain(failure.headline))}"
    if failure.public.demangled:
        yield f"    wants  {clipped(plain(failure.public.demangled), style)}"
    yield from (f"  {plain(sentence)}" for sentence in failure.sentences)
    fixes = [*failure.remedies, *filter(None, [failure.check])]
    yield from fix_lines((WordedFix([fix.text], fix.command) for fix in fixes), style)
