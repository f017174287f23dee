"""Findings from comparing the model's verdicts with real loads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.diagnose.drafts import make_finding, subjects_of
from abicheck_ops.diagnose.evidence import Assessment
from abicheck_ops.inputs.owners import Owner
from abicheck_ops.result import Finding, Layout, Severity, Verdict


class Trial(NamedTuple):
    """What the real loader did with one library."""

    verdict: Verdict
    message: str
    crashed: bool = False


def verify_findings(
    assessments: Sequence[Assessment], trials: Sequence[Trial]
) -> Iterator[Finding]:
    groups: dict[tuple[Owner, str, Severity, str], list[tuple[Assessment, Trial]]] = {}
    for assessment, trial in zip(assessments, trials):
        if surprise := _surprise(assessment, trial):
            groups.setdefault((assessment.subject.owner, *surprise), []).append((assessment, trial))
    for (owner, code, severity, what), group in groups.items():
        files = (
            f"{each.subject.file.inside}: {trial.message or 'it loaded'}" for each, trial in group
        )
        layout = Layout(f"{owner} {what}", tuple(files))
        yield make_finding(code, severity, owner.package, subjects_of(a for a, _ in group), layout)


def _surprise(assessment: Assessment, trial: Trial) -> tuple[str, Severity, str] | None:
    expected = assessment.outcome.verdict
    if expected == trial.verdict or (expected, trial.verdict) == ("unknown", "loads"):
        return None
    if expected == "fails":
        return "verify-mismatch", "warning", "loaded for real, although abicheck said it would not"
    subject = assessment.subject
    severity: Severity = "error" if subject.op_of or subject.file.named else "warning"
    if trial.crashed:
        return "verify-crash", severity, "crashed or hung when it was loaded for real"
    if expected == "unknown":
        return "unloadable", severity, "failed to load for real"
    return "verify-mismatch", severity, "failed to load for real, although abicheck said it would"
