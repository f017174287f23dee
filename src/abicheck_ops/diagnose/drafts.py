"""Assembles a finding from its parts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from abicheck_ops.diagnose.evidence import Assessment, Case, Subject
from abicheck_ops.inputs.owners import Owner
from abicheck_ops.phrases import count
from abicheck_ops.result import MOST_FILES, Finding, Fix, Layout, Package, Severity

FileLines = list[tuple[Assessment, str]]  # what is wrong with each library


def make_finding(
    code: str,
    severity: Severity,
    package: Package | None,
    subjects: Sequence[Subject],
    layout: Layout,
    fixes: Iterable[Fix] = (),
) -> Finding:
    notes = (f"{note[:1].upper()}{note[1:]}." for note in layout.notes)
    # One file's line says what is wrong with it; a long list of them would bury the cause.
    files = (f"{line}." for line in layout.files[:MOST_FILES])
    message = " ".join((f"{layout.headline}.", *files, *layout.explanation, *notes))
    return Finding(
        code,
        severity,
        False,
        message,
        package,
        tuple(subject.file.shown for subject in subjects),
        tuple(fixes),
        layout._replace(paths_inside=tuple(subject.file.inside for subject in subjects)),
    )


def failure_headline(case: Case, failing: Sequence[Assessment], is_error: bool) -> str:
    into = f" into {case.running.info}" if case.running.info else ""
    if is_error:
        return f"{case.owner} cannot load{into}"
    return f"{count(len(failing), 'optional library')} of {case.owner} cannot load{into}"


def failure_finding(
    case: Case,
    code: str,
    is_error: bool,
    lines: FileLines,
    explanation: Sequence[str] = (),
    remedies: Sequence[Fix] = (),
    notes: Sequence[str] = (),
) -> Finding:
    failing = list({each.subject.file.path: each for each, _ in lines}.values())
    files = dict.fromkeys(f"{each.subject.file.inside}: {text}" for each, text in lines)
    layout = Layout(
        failure_headline(case, failing, is_error),
        tuple(files),
        tuple(explanation),
        (),
        tuple(notes),
    )
    severity: Severity = "error" if is_error else "note"
    return make_finding(
        code,
        severity,
        case.owner.package,
        subjects_of(failing),
        layout,
        remedies if is_error else (),
    )


def subjects_of(assessments: Iterable[Assessment]) -> list[Subject]:
    return [each.subject for each in assessments]


def short_path(path: str, owner: Owner) -> str:
    """A path as the package's author knows it, where it lies among the packages."""
    normal = os.path.normpath(path)
    return normal.removeprefix(f"{owner.root}/")
