"""Words for a package whose libraries load, and that fails all the same."""

from __future__ import annotations

from abicheck_ops import _core
from abicheck_ops.abi.demangle import demangle
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.crashes import (
    NoCopyForRelease,
    OpensAbsent,
    OtherRelease,
    Refuses,
    VtableMismatches,
)
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.imports.fate import Stop
from abicheck_ops.phrases import count, series
from abicheck_ops.report.wording.layouts import what_changed
from abicheck_ops.report.wording.parts import Wording, claimed_release, file_lines, sentence

_MAY_CRASH = (
    "C++ classes change between releases without any symbol changing, "
    "so its ops may crash or compute wrong results."
)
_HEADER_ENTRIES = 2  # offset to top and typeinfo, which `nm -S` counts as part of a table


def other_release(finding: Finding, evidence: OtherRelease) -> Wording:
    trial = evidence.trial
    return Wording(
        f"{trial.package} loads into {trial.build}, but was built for another release",
        explanation=(
            sentence(claimed_release(trial)),
            *(what_changed(trial) if trial.own_release else [_MAY_CRASH]),
        ),
    )


def no_copy_for_release(finding: Finding, evidence: NoCopyForRelease) -> Wording:
    trial, releases = evidence.trial, series(evidence.releases, 8)
    return Wording(
        f"{trial.package} has no build of its ops for {trial.build}",
        explanation=[f"It picks one by the release, and has them for {releases}."],
        consequence=_loss(trial.stop) if trial.stop and trial.is_refused else None,
    )


def refuses(finding: Finding, evidence: Refuses) -> Wording:
    trial, stop = evidence
    title, facts = trial.framework.title, trial.package.facts_on(trial.build)
    own_cuda, cuda = trial.package.files.cuda_version, facts.get(f"{trial.framework.module} cuda")
    if finding.code is Code.OTHER_RELEASE:
        tested, difference = "version", []
        if not trial.claim.allows(trial.build.version):
            difference = [sentence(claimed_release(trial))]
    elif own_cuda and cuda:
        tested = "version of CUDA"
        difference = [f"It was built with CUDA {own_cuda}, and this {title} with CUDA {cuda}."]
    else:
        tested, difference = "build", []
    return Wording(
        f"{trial.package} refuses {trial.build}",
        explanation=[
            f"{stop.module} tests {title}'s {tested}, and raises {stop.exception}.",
            *difference,
        ],
        consequence=_loss(stop),
    )


def _loss(stop: Stop) -> str:
    return (
        f"`import {stop.entry}` fails {stop.reason}."
        if stop.reason
        else f"`import {stop.entry}` will fail."
    )


def opens_absent(finding: Finding, evidence: OpensAbsent) -> Wording:
    trial, stop = evidence
    lines = []
    for step in stop.absent:
        problem = "the loader does not find it" if step.is_searched else "there is no such file"
        verb = "looks for" if step.only_looks else "opens"
        lines.append(f"{step.path}: {step.module} {verb} it, and {problem}")
    state = "it does not ship" if evidence.is_left_out else "is missing"
    return Wording(
        f"{trial.package} needs a library that {state}",
        list(dict.fromkeys(lines)),
        consequence=_loss(stop),
    )


def vtable_mismatches(finding: Finding, evidence: VtableMismatches) -> Wording:
    trial, title = evidence.trial, evidence.trial.framework.title
    by_base: dict[str, list[_core.VtableMismatch]] = {}
    for mismatch in (mismatch for load in evidence.loads for mismatch in load.mismatches):
        by_base.setdefault(mismatch.base, []).append(mismatch)
    commonest = sorted(by_base.values(), key=len, reverse=True)[:2]
    sentences = [_describe(max(group, key=_clarity), title) for group in commonest]
    sentences.append(f"{title} will call the wrong method, which usually segfaults.")
    if trial.is_for_another_release:
        sentences.append(f"It was built for another release: {claimed_release(trial)}.")
    lines = file_lines(
        (load, f"{count(len(load.mismatches), 'virtual table')} of another shape")
        for load in evidence.loads
    )
    headline = f"{trial.package} loads into {trial.build}, but its ops can crash it"
    return Wording(headline, lines, sentences)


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
