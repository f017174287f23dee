"""Findings for files that the loader refuses, or may refuse."""

from __future__ import annotations

import os
from collections.abc import Iterator

from abicheck_ops import _core
from abicheck_ops.diagnose import fixes
from abicheck_ops.diagnose.drafts import (
    FileLines,
    failure_finding,
    make_finding,
    short_path,
    subjects_of,
)
from abicheck_ops.diagnose.evidence import Assessment, Case
from abicheck_ops.loader.process import Refused
from abicheck_ops.result import Finding, Fix, Layout, Severity

_Kind = _core.RefusalKind
_REFUSAL_CODES = {
    _Kind.OTHER_CLASS: "wrong-platform",
    _Kind.OTHER_SYSTEM: "wrong-platform",
    _Kind.UNLOADABLE: "unloadable",
}


def refusal_findings(case: Case) -> Iterator[Finding]:
    groups: dict[tuple[str, bool], FileLines] = {}
    for each in case.assessments:
        for refused in each.outcome.refused:
            code = _REFUSAL_CODES.get(refused.refusal.kind, "damaged")
            groups.setdefault((code, each.hurts), []).append((each, _refusal(case, each, refused)))
    for (code, is_error), lines in groups.items():
        remedy = {
            "wrong-platform": Fix("install or build it for this platform"),
            "unloadable": Fix("build it again as an ordinary shared library, with -shared -fPIC"),
        }.get(code) or fixes.reinstall(case)
        if any("Git LFS" in text for _, text in lines):
            remedy = Fix("fetch the real file, then build the package again", "git lfs pull")
        yield failure_finding(case, code, is_error, lines, remedies=[remedy])


def _refusal(case: Case, assessment: Assessment, refused: Refused) -> str:
    reason = refused.refusal.reason
    if refused.refusal.kind in (_Kind.ABSENT, _Kind.SYMLINK_LOOP):
        reason = f"it is a symlink that leads to no file ({reason})"
    if refused.path in (
        assessment.subject.file.path,
        os.path.realpath(assessment.subject.file.path),
    ):
        return reason
    return f"it needs {short_path(refused.path, case.owner)}, and {reason}"


def doubt_findings(case: Case) -> Iterator[Finding]:
    groups: dict[Severity, list[Assessment]] = {}
    for each in case.assessments:
        if each.outcome.doubts and each.outcome.verdict != "fails":
            matters = each.subject.op_of or each.subject.file.named
            is_warning = matters or each.outcome.verdict == "unknown"
            groups.setdefault("warning" if is_warning else "note", []).append(each)
    for severity, group in groups.items():
        doubts = [(each, doubt) for each in group for doubt in each.outcome.doubts]
        files = tuple(f"{each.subject.file.inside}: {doubt.reason}" for each, doubt in doubts)
        remedies = map(Fix, dict.fromkeys(doubt.remedy for _, doubt in doubts))
        layout = Layout(f"{case.owner} may not load", files)
        yield make_finding(
            "unloadable", severity, case.owner.package, subjects_of(group), layout, remedies
        )
