"""Findings for ops that load, and then may crash."""

from __future__ import annotations

from abicheck_ops import _core
from abicheck_ops.demangle import demangle
from abicheck_ops.diagnose import fixes
from abicheck_ops.diagnose.drafts import make_finding, subjects_of
from abicheck_ops.diagnose.evidence import Assessment, Case
from abicheck_ops.phrases import count, series
from abicheck_ops.result import Finding, Layout

_HEADER_ENTRIES = 2  # offset to top and typeinfo, which `nm -S` counts as part of a table


def vtable_finding(case: Case) -> Finding | None:
    affected = [each for each in case.assessments if each.mismatches]
    framework, info = case.running.framework, case.running.info
    if not affected or framework is None or info is None:
        return None
    by_base: dict[str, list[_core.VtableMismatch]] = {}
    for mismatch in (found for each in affected for found in each.mismatches):
        by_base.setdefault(mismatch.base, []).append(mismatch)
    commonest = sorted(by_base.values(), key=len, reverse=True)[:2]
    sentences = [_describe(max(group, key=_clarity), framework.title) for group in commonest]
    sentences.append(f"{framework.title} will call the wrong method, which usually segfaults.")
    if not case.claim.admits(info.version):
        sentences.append(
            f"It was built for another release: {case.claim.describe(framework.title)}."
        )
    layout = Layout(
        f"{case.owner} loads into {info}, but its ops can crash it",
        tuple(
            f"{each.subject.file.inside}: {count(len(each.mismatches), 'virtual table')} "
            "of another shape"
            for each in affected
        ),
        tuple(sentences),
        notes=tuple(fixes.fit_notes(case)),
    )
    subjects = subjects_of(affected)
    return make_finding(
        "vtable-mismatch", "error", case.owner.package, subjects, layout, fixes.mend(case)
    )


def _clarity(mismatch: _core.VtableMismatch) -> tuple[bool, int, int, int]:
    """The best example is a class that adds nothing, and shows many methods moving."""
    has_moved = None not in (mismatch.slot, mismatch.host_slot)
    return has_moved, -mismatch.slots, len(mismatch.also_moved), -len(mismatch.derived)


def _method_name(symbol: str) -> str:
    name = demangle(symbol).replace("(anonymous namespace)::", "").partition("(")[0]
    return name.rpartition("::")[2].replace("[abi:cxx11]", "")


def _class_name(typeinfo: str) -> str:
    return demangle(typeinfo).removeprefix("typeinfo for ").replace("(anonymous namespace)::", "")


def _describe(mismatch: _core.VtableMismatch, title: str) -> str:
    own, host = (slots + _HEADER_ENTRIES for slots in (mismatch.slots, mismatch.host_slots))
    text = (
        f"Its {_class_name(mismatch.derived) or 'class'} derives from {_class_name(mismatch.base)}"
    )
    if own < host or (own > host and mismatch.host_slot is None):
        text += f" and has {own} table entries, where this {title}'s class has {host}"
    if not mismatch.method:
        return f"{text}."
    method = _method_name(mismatch.method)
    slot, host_slot = (
        None if place is None else place + _HEADER_ENTRIES
        for place in (mismatch.slot, mismatch.host_slot)
    )
    if slot is None:
        return f"{text}; entry {host_slot} is {method} there, which the op does not know."
    if host_slot is None:
        return f"{text}; {method}, its entry {slot}, is gone."
    others = series((name for name in map(_method_name, mismatch.also_moved) if name != method), 4)
    too = f", and {others} moved too" if others else ""
    return f"{text}; {method} moved from entry {slot} to {host_slot}{too}."


def built_for_another_release(case: Case) -> list[Assessment]:
    """The op libraries that load although the package claims another minor release."""
    info = case.running.info
    if info is None or case.claim.admits(info.version):
        return []
    return [
        each
        for each in case.assessments
        if each.outcome.verdict != "fails"
        and any(name.startswith("_Z") for name in each.subject.imports)  # else the stable C API
    ]


def release_finding(case: Case) -> Finding | None:
    affected = built_for_another_release(case)
    framework, info = case.running.framework, case.running.info
    if not affected or framework is None or info is None:
        return None
    claim = case.claim.describe(framework.title)
    layout = Layout(
        f"{case.owner} loads into {info}, but was built for another release",
        explanation=(
            f"{claim[:1].upper()}{claim[1:]}.",
            "C++ classes change between releases without any symbol changing, "
            "so its ops may crash or compute wrong results.",
        ),
        notes=tuple(fixes.fit_notes(case)),
    )
    subjects = subjects_of(affected)
    return make_finding(
        "other-release", "warning", case.owner.package, subjects, layout, fixes.mend(case)
    )
