"""Findings for what stops the loader before any symbol: files, libraries and versions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from abicheck_ops import _core
from abicheck_ops.diagnose import accelerators, fixes
from abicheck_ops.diagnose.causes import Explained
from abicheck_ops.diagnose.drafts import failure_headline, make_finding, short_path, subjects_of
from abicheck_ops.diagnose.evidence import Assessment, Case
from abicheck_ops.diagnose.severity import is_required
from abicheck_ops.diagnose.symbol_findings import gpu_libraries_of_host
from abicheck_ops.loader.outcome import UnmetVersion
from abicheck_ops.loader.process import LOADED_FIRST, NotFound, Refused
from abicheck_ops.loader.search import CACHE
from abicheck_ops.phrases import count, series
from abicheck_ops.result import Finding, Fix, Layout, Severity

_Kind = _core.RefusalKind
_REFUSAL_CODES = {
    _Kind.OTHER_CLASS: "wrong-platform",
    _Kind.OTHER_SYSTEM: "wrong-platform",
    _Kind.UNLOADABLE: "unloadable",
}
_Lines = list[tuple[Assessment, str]]


def _failure(
    case: Case,
    code: str,
    is_error: bool,
    lines: _Lines,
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


def refusal_findings(case: Case) -> Iterator[Finding]:
    groups: dict[tuple[str, bool], _Lines] = {}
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
        yield _failure(case, code, is_error, lines, remedies=[remedy])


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
            yield _failure(
                case, "missing-library", is_error, lines, sentences, fixes.mend(case), notes
            )
        else:
            sentences = list(_where_we_looked(case, needs))
            yield _failure(case, "missing-library", is_error, lines, sentences, _supply(needs))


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


def version_findings(case: Case, explained: Sequence[Explained]) -> Iterator[Finding]:
    groups: dict[bool, _Lines] = {}
    winners: dict[bool, dict[str, str]] = {}
    for each, pairs in zip(case.assessments, explained):
        for unmet in each.outcome.unmet_versions:
            groups.setdefault(each.hurts, []).append(
                (each, f"needs {unmet.version} of {unmet.library}")
            )
            winners.setdefault(each.hurts, {}).setdefault(unmet.library, _winner(case, each, unmet))
        for symbol, cause in pairs:
            if cause.code == "symbol-version" and cause.host_has and symbol.version:
                text = f"needs {symbol.name} at {symbol.version.version}; it is there at another"
                groups.setdefault(each.hurts, []).append((each, text))
    for is_error, lines in sorted(groups.items(), reverse=True):
        found = winners.get(is_error, {})
        if not found or all(map(case.running.is_framework_library, found)):
            remedies = fixes.mend(case)
        else:
            remedies = [
                Fix(f"update that copy of {series(found)}, or put a newer one first on its path"),
                Fix("rebuild it with the toolchain of the machine that it will run on"),
            ]
        yield _failure(case, "symbol-version", is_error, lines, list(found.values()), remedies)


def _winner(case: Case, assessment: Assessment, unmet: UnmetVersion) -> str:
    provider = unmet.provider
    family = unmet.version.rstrip("0123456789.")
    numbered = [
        version
        for version in provider.module.defined_versions
        if re.fullmatch(rf"{re.escape(family)}\d{{1,9}}(\.\d{{1,9}})*", version)
    ]
    newest = max(numbered, key=lambda v: [int(n) for n in v[len(family) :].split(".")], default="")
    how = f"found through {provider.how}"
    if provider not in assessment.outcome.plan.fresh:
        how = "which is already loaded"
    limit = f"it goes up to {newest}" if newest else f"it does not define {unmet.version}"
    return f"The copy that wins is {short_path(provider.path, case.owner)}, {how}; {limit}."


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
        layout = Layout(f"the files alone cannot say that {case.owner} will load", files)
        yield make_finding(
            "unloadable", severity, case.owner.package, subjects_of(group), layout, remedies
        )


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
