"""Findings for needed libraries that the loader does not find."""

from __future__ import annotations

import re
from collections.abc import Iterator

from abicheck_ops.diagnose import accelerators, fixes
from abicheck_ops.diagnose.drafts import (
    failure_finding,
    make_finding,
    short_path,
)
from abicheck_ops.diagnose.evidence import Assessment, Case
from abicheck_ops.diagnose.root_cause import gpu_libraries_of_host
from abicheck_ops.diagnose.severity import is_required
from abicheck_ops.loader.process import LOADED_FIRST, NotFound
from abicheck_ops.loader.search import CACHE
from abicheck_ops.phrases import count, series
from abicheck_ops.result import Finding, Fix, Layout


def missing_library_findings(case: Case, explained: Finding | None) -> Iterator[Finding]:
    """`explained` is the package's finding on missing symbols, which may already be the story."""
    told = set(explained.libraries) if explained and explained.severity == "error" else set()
    lacking = [
        (each, _absent(case, each, each.subject.file.shown in told)) for each in case.assessments
    ]
    main = [absent for each, absent in lacking if each.subject.links_framework]
    groups: dict[bool, list[tuple[Assessment, list[NotFound]]]] = {}
    for each, absent in lacking:
        if not absent:
            continue
        # Once its symbols are mended, is this library still one that has to load?
        matters = each.subject.file.shown not in told or is_required(each.subject) or all(main)
        only_driver = all(accelerators.is_driver_library(need.name) for need in absent)
        groups.setdefault(each.hurts and matters and not only_driver, []).append((each, absent))
    for is_error, group in sorted(groups.items(), reverse=True):
        lines = [(each, _needs(each, absent)) for each, absent in group]
        needs = [need for _, absent in group for need in absent]
        own = [need.name for need in needs if case.running.is_framework_library(need.name)]
        if own:
            notes = list(fixes.fit_notes(case)) if is_error else []
            sentences = [_other_framework(case, own[0])]
            yield failure_finding(
                case, "missing-library", is_error, lines, sentences, fixes.mend(case), notes
            )
        else:
            sentences = list(_where_we_looked(case, needs))
            yield failure_finding(
                case, "missing-library", is_error, lines, sentences, _supply(needs)
            )


def _absent(case: Case, assessment: Assessment, is_told: bool) -> list[NotFound]:
    absent = assessment.outcome.plan.not_found
    if is_told or gpu_libraries_of_host(case, assessment):  # Its GPU libraries follow from that.
        return [need for need in absent if not accelerators.is_gpu_library(need.name)]
    return absent


def _needs(assessment: Assessment, absent: list[NotFound]) -> str:
    root = assessment.outcome.plan.scope[0]
    names = (
        need.name if need.needed_by is root else f"{need.name} (for {need.needed_by.name})"
        for need in absent
    )
    return f"needs {series(names)}"


def _other_framework(case: Case, name: str) -> str:
    framework, info = case.running.framework, case.running.info
    assert framework is not None
    assert info is not None
    major = re.search(r"\.so\.(\d+)", name)
    if major and major[1] != info.version.partition(".")[0]:
        return f"It was built for {framework.title} {major[1]}; this is {info}."
    return f"It was built for a {framework.title} that has {name}; {info} does not load one."


def _where_we_looked(case: Case, needs: list[NotFound]) -> Iterator[str]:
    ordinary = [need for need in needs if not accelerators.is_driver_library(need.name)]
    if len(ordinary) < len(needs):
        yield "The GPU driver's libraries arrive at run time, on a machine with a GPU."
    if not ordinary:
        return
    need = ordinary[0]
    places = [
        f"{how} ({series((short_path(folder, case.owner) for folder in folders), 4)})"
        if folders
        else how
        for how, folders in need.search.looked
    ]
    if places:
        yield f"For {need.name}, the loader looks in: {'; '.join(places)}."
    if all(how != CACHE for how, _ in need.search.looked) and "/" not in need.name:
        yield f"The wheel's manylinux tag does not promise {need.name}."
    for path, refusal in need.search.passed_over[:2]:
        yield f"It passes over {short_path(path, case.owner)}: {refusal.reason}."


def _supply(needs: list[NotFound]) -> list[Fix]:
    names = series(need.name for need in needs if not accelerators.is_driver_library(need.name))
    return [
        Fix(f"install {names}, or put the folder that has it on LD_LIBRARY_PATH"),
        Fix("if the package is yours, ship the library in it, with a RUNPATH from $ORIGIN"),
    ]


def loaded_first_findings(case: Case) -> Iterator[Finding]:
    helped = [
        (each, names)
        for each in case.assessments
        if each.outcome.verdict != "fails" and not each.subject.is_vendored
        if (names := [lib.name for lib in each.outcome.plan.fresh[1:] if lib.how == LOADED_FIRST])
    ]
    if helped:
        layout = Layout(
            f"{count(len(helped), 'library')} of {case.owner} can load only after another",
            tuple(f"{each.subject.file.inside}: needs {series(names)}" for each, names in helped),
            ("The loader would not find it; the package ships it, and may load it first.",),
        )
        subjects = [each.subject for each, _ in helped]
        yield make_finding("missing-library", "note", case.owner.package, subjects, layout)
