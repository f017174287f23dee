"""A package whose libraries load, and that fails all the same because it is for another build."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from abicheck_ops import _core
from abicheck_ops.abi.demangle import demangle
from abicheck_ops.abi.layouts import Change, Kind, Moved
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.findings.finding import Context, Finding, Need, Remedy, Rule, Wording
from abicheck_ops.findings.libraries import loss_from
from abicheck_ops.findings.loads import (
    MATCH_THE_HOST,
    CannotLoad,
    OfLoads,
    claimed_release,
    file_line,
    rebuild_without_flags,
)
from abicheck_ops.findings.symbols import HOST_VARIANT, MissingSymbols
from abicheck_ops.imports.fate import Stop
from abicheck_ops.phrases import count, sentence, series
from abicheck_ops.trials.trial import Load, Trial
from abicheck_ops.versions import parse_version

VTABLE_MISMATCH = Rule(
    "vtable-mismatch",
    "Loads, but its virtual tables disagree with the host's",
    "A class of the op derives from a host class whose virtual methods have changed. No "
    "symbol is missing, so it loads; then the host calls the wrong method, or none, and "
    "the process usually crashes.",
    MATCH_THE_HOST,
)
LAYOUT_MISMATCH = Rule(
    "layout-mismatch",
    "Loads, but a class or an enum that it uses has changed",
    "It was built for another minor release, in which a class that it constructs, derives from "
    "or calls virtually had another layout, or an enum that it passes had other values. No "
    "symbol is missing, so it loads; then it corrupts memory or runs the wrong code. Only the "
    "kinds of change that went wrong in real runs count.",
    MATCH_THE_HOST,
)
OTHER_RELEASE = Rule(
    "other-release",
    "Loads, but was built for another minor release",
    "A warning. Its requirements, extras, build metadata or version number name another "
    "minor release. Class layouts change between those without any symbol changing, so it "
    "may crash or compute wrong results. Where the layouts of both releases are known, it says "
    "what changed, or that nothing it uses did. Ops that use only the stable C API are exempt. "
    "It is an error if the import tests the release and raises, or picks a library by the "
    "release and has none for this one.",
    MATCH_THE_HOST,
)

_HEADER_ENTRIES = 2  # offset to top and typeinfo, which `nm -S` counts as part of a table
_MOST_TYPES = 3
_VERBS = {
    Kind.BASE_MOVED: "derives from",
    Kind.OBJECT_MOVED: "constructs",
    Kind.METHODS_MOVED: "calls",
    Kind.VALUES_MOVED: "passes",
}


class _ForAnotherBuild(OfLoads):
    need = Need.OTHER_RELEASE


def _is_accounted_for(found: Sequence[Finding]) -> bool:
    """Whether the package has a load error already, or a finding of this family."""
    for finding in found:
        if isinstance(finding, CannotLoad) and finding.is_fatal:
            return True
    return any(isinstance(finding, _ForAnotherBuild) for finding in found)


class VtableMismatches(_ForAnotherBuild):
    rules = (VTABLE_MISMATCH,)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        # If symbols are missing, the package is for another host, and crashes have the same cause.
        if any(isinstance(finding, MissingSymbols) and finding.is_fatal for finding in found):
            return
        if loads := [load for load in trial.loads if load.mismatches]:
            yield cls(trial, loads, "error")

    def wording(self) -> Wording:
        trial, title = self.trial, self.trial.framework.title
        lines = []
        by_base: dict[str, list[_core.VtableMismatch]] = {}
        for load in self.loads:
            tables = count(len(load.mismatches), "virtual table")
            lines.append(file_line(load, f"{tables} of another shape"))
            for mismatch in load.mismatches:
                by_base.setdefault(mismatch.base, []).append(mismatch)
        commonest = sorted(by_base.values(), key=len, reverse=True)[:2]
        sentences = [_describe_table(max(group, key=_clarity), title) for group in commonest]
        sentences.append(f"{title} will call the wrong method, which usually segfaults.")
        if trial.is_for_another_release:
            sentences.append(f"It was built for another release: {claimed_release(trial)}.")
        headline = f"{trial.package} loads into {trial.build}, but its ops can crash it"
        return Wording(headline, lines, sentences)


def _clarity(mismatch: _core.VtableMismatch) -> tuple[bool, int, int, int]:
    """The best example is a class that adds nothing, and shows many methods moving."""
    has_moved = None not in (mismatch.slot, mismatch.host_slot)
    return has_moved, -mismatch.slots, len(mismatch.also_moved), -len(mismatch.derived)


def _describe_table(mismatch: _core.VtableMismatch, title: str) -> str:
    entries = mismatch.slots + _HEADER_ENTRIES
    host_entries = mismatch.host_slots + _HEADER_ENTRIES
    derived = _class_name(mismatch.derived) or "class"
    text = f"Its {derived} derives from {_class_name(mismatch.base)}"
    if entries < host_entries or (entries > host_entries and mismatch.host_slot is None):
        text += f" and has {entries} table entries, where this {title}'s class has {host_entries}"
    if not mismatch.method:
        return f"{text}."
    method = _method_name(mismatch.method)
    slot, host_slot = _entry(mismatch.slot), _entry(mismatch.host_slot)
    if slot is None:
        return f"{text}; entry {host_slot} is {method} there, which the op does not know."
    if host_slot is None:
        return f"{text}; {method}, its entry {slot}, is gone."
    others = [name for name in map(_method_name, mismatch.also_moved) if name != method]
    too = f", and {series(others, 4)} moved too" if others else ""
    return f"{text}; {method} moved from entry {slot} to {host_slot}{too}."


def _entry(slot: int | None) -> int | None:
    return None if slot is None else slot + _HEADER_ENTRIES


def _method_name(symbol: str) -> str:
    name = demangle(symbol).replace("(anonymous namespace)::", "").partition("(")[0]
    return name.rpartition("::")[2].replace("[abi:cxx11]", "")


def _class_name(typeinfo: str) -> str:
    return demangle(typeinfo).removeprefix("typeinfo for ").replace("(anonymous namespace)::", "")


class LayoutMismatches(_ForAnotherBuild):
    rules = (LAYOUT_MISMATCH,)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        loads = [load for load in trial.loads if load.harmful_changes]
        if loads and not _is_accounted_for(found):
            yield cls(trial, loads, "error")

    def wording(self) -> Wording:
        trial = self.trial
        assert trial.own_release is not None
        lines, changes = [], []
        for load in self.loads:
            uses = (f"{_VERBS[change.kind]} {change.type}" for change in load.harmful_changes)
            lines.append(file_line(load, series(uses)))
            changes += load.harmful_changes
        if trial.own_release.is_from_catalog:
            why = "going by its date and what it loads into"
        else:
            why = f"since {claimed_release(trial)}"
        minors = series(trial.own_release.minors, last="or")
        sentences = _describe_changes(changes)
        return Wording(
            f"{trial.package} loads into {trial.build}, but its ops will crash or go wrong",
            lines,
            [f"It was built for {trial.framework.title} {minors}, {why}.", *sentences],
            cause=sentences[0],
        )


def _describe_changes(changes: Iterable[Change]) -> list[str]:
    distinct = list({(change.kind, change.type): change for change in changes}.values())
    distinct.sort(key=lambda change: change.kind.value)
    sentences = [f"{change.type} {_describe_change(change)}." for change in distinct[:_MOST_TYPES]]
    if others := distinct[_MOST_TYPES:]:
        sentences.append(f"{series((change.type for change in others), 6)} changed too.")
    return sentences


def _describe_change(change: Change) -> str:
    old, new, fields, methods, values = change.difference
    if change.kind is Kind.METHODS_MOVED:
        return f"has {count(len(methods), 'virtual method')} in other slots: {_example(methods)}"
    if change.kind is Kind.VALUES_MOVED:
        return f"has {count(len(values), 'value')} with other numbers: {_example(values)}"
    parts = []
    if old.size != new.size:
        parts.append(f"went from {old.size} to {new.size} bytes")
    if fields:
        parts.append(f"has {count(len(fields), 'field')} elsewhere: {_example(fields)}")
    return ", and ".join(parts)


def _example(moved: Iterable[Moved]) -> str:
    """A short name is most often one that people know, such as Find."""
    name, old, new = min(
        moved, key=lambda entry: (entry.name != "CPU", len(entry.name), entry.name)
    )
    return f"{name} was at {old}, and is at {new}"


class OtherRelease(_ForAnotherBuild):
    """It uses C++ classes of a release that it was not built for, and no harm is known."""

    rules = (OTHER_RELEASE,)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        loads = trial.loading_across_releases
        if loads and not trial.is_refused and not _is_accounted_for(found):
            yield cls(trial, loads, "warning")

    def wording(self) -> Wording:
        trial = self.trial
        changes: list[Change] = []
        for load in trial.loads:
            changes += load.changes
        if trial.own_release is None:
            risk = [
                "C++ classes change between releases without any symbol changing, "
                "so its ops may crash or compute wrong results."
            ]
        elif changes:
            caveat = "Its ops may be affected, though others have run despite such changes."
            risk = [*_describe_changes(changes), caveat]
        else:
            risk = [
                "No class or enum that it is seen to use has changed since then, "
                "so it may well work."
            ]
        return Wording(
            f"{trial.package} loads into {trial.build}, but was built for another release",
            explanation=[sentence(claimed_release(trial)), *risk],
        )


def _has_error_for_build(trial: Trial) -> bool:
    return any(load.is_for_another_build for load in trial.loads)


class NoCopyForRelease(_ForAnotherBuild):
    """The package ships a library for each of some releases, and the host's is not one."""

    rules = (OTHER_RELEASE,)

    def __init__(self, trial: Trial, loads: Sequence[Load], releases: Iterable[str]) -> None:
        is_error = trial.is_refused or (trial.needs_a_copy and not trial.may_stop)
        super().__init__(trial, loads, "error" if is_error else "warning")
        self.is_unsure = trial.may_stop
        self._releases = sorted(set(releases), key=parse_version)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        if _has_error_for_build(trial) if trial.is_refused else _is_accounted_for(found):
            return
        copies = trial.copies_without_this_release
        loads = [load for load in trial.loads if load.library.file.inside in copies]
        if not loads or any(load.library.file.named for load in loads):
            return
        if picked_from := trial.copies_for_other_releases:
            yield cls(trial, loads, picked_from.values())

    def wording(self) -> Wording:
        trial, releases = self.trial, series(self._releases, 8)
        return Wording(
            f"{trial.package} has no build of its ops for {trial.build}",
            explanation=[f"It picks one by the release, and has them for {releases}."],
            consequence=loss_from(trial.stop) if trial.stop and trial.is_refused else None,
        )

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return [rebuild_without_flags(self.trial)]

    def outlook(self, catalog: Catalog) -> list[str]:
        return []  # Its own list of releases says more.


class Refuses(_ForAnotherBuild):
    """The package's own Python tests the framework's build, and raises."""

    rules = (OTHER_RELEASE, HOST_VARIANT)

    def __init__(self, trial: Trial, stop: Stop) -> None:
        ops = [load for load in trial.loads if load.library.op_of]
        super().__init__(trial, ops or trial.loads, "error")
        self._stop = stop

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        lacks_copy = any(isinstance(finding, NoCopyForRelease) for finding in found)
        if trial.stop and trial.is_refused and not (lacks_copy or _has_error_for_build(trial)):
            yield cls(trial, trial.stop)

    @property
    def cause(self) -> Rule:
        is_about_version = any(fact.endswith(" version") for fact in self._stop.facts)
        return OTHER_RELEASE if is_about_version else HOST_VARIANT

    def wording(self) -> Wording:
        trial, stop, title = self.trial, self._stop, self.trial.framework.title
        built_with = trial.package.files.cuda_version
        cuda = trial.package.facts_on(trial.build).get(f"{trial.framework.module} cuda")
        tested, difference = "build", []
        if self.cause is OTHER_RELEASE:
            tested = "version"
            if not trial.claim.allows(trial.build.version):
                difference = [sentence(claimed_release(trial))]
        elif built_with and cuda:
            tested = "version of CUDA"
            difference = [
                f"It was built with CUDA {built_with}, and this {title} with CUDA {cuda}."
            ]
        test = f"{stop.module} tests {title}'s {tested}, and raises {stop.exception}."
        return Wording(
            f"{trial.package} refuses {trial.build}",
            explanation=[test, *difference],
            consequence=loss_from(stop),
        )
