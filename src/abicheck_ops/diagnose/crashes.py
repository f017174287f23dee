"""Findings for a package whose libraries load, and that fails all the same."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding, finding_about
from abicheck_ops.imports.fate import Stop
from abicheck_ops.packages.release_copies import without_this_release
from abicheck_ops.result import Severity
from abicheck_ops.trials.trial import Load, Trial


class VtableMismatches(NamedTuple):
    trial: Trial
    loads: Sequence[Load]


class LayoutMismatches(NamedTuple):
    trial: Trial
    loads: Sequence[Load]


class OtherRelease(NamedTuple):
    trial: Trial


class NoCopyForRelease(NamedTuple):
    """The package ships a library for each of some releases, and the host's is not one."""

    trial: Trial
    releases: Sequence[str]


class Refuses(NamedTuple):
    """The package's own Python tests the framework's build, and raises."""

    trial: Trial
    stop: Stop


class OpensAbsent(NamedTuple):
    """The import opens a library that is not there."""

    trial: Trial
    stop: Stop

    @property
    def is_left_out(self) -> bool:
        """Whether it looks for the library among its own files."""
        first = self.stop.absent[0]
        return not first.is_searched and first.path.startswith(f"{self.trial.package.top}/")


def no_copy_findings(trial: Trial) -> Iterator[Finding]:
    copies = without_this_release(trial.package.files.libraries, trial.build.version)
    loads = [load for load in trial.loads if load.library.file.inside in copies]
    if not loads or any(load.library.file.named for load in loads):
        return
    forecast, usage = trial.forecast, trial.package.usage
    if forecast and forecast.picks_among(copies) and not trial.is_refused:
        settles_for_another = any(map(forecast.opens, copies))
        if not (settles_for_another or forecast.may_refuse):
            return  # Its import works with none.
    named = [inside for inside in copies if trial.is_refused or usage.module_naming(inside)]
    if named:
        releases = {copies[inside] for inside in named}
        ordered = sorted(releases, key=lambda release: list(map(int, release.split("."))))
        severity: Severity = "error" if trial.is_refused else "warning"
        evidence = NoCopyForRelease(trial, ordered)
        yield finding_about(trial, loads, Code.OTHER_RELEASE, severity, evidence)


def stop_findings(trial: Trial, has_error: bool) -> Iterator[Finding]:
    """A package that already `has_error` for its build is not also said to refuse that build."""
    stop = trial.stop
    if stop is None:
        return
    ops = [load for load in trial.loads if load.library.op_of] or trial.loads
    if not trial.is_refused:
        severity: Severity = "error" if stop.is_sure else "warning"
        yield Finding(
            Code.MISSING_LIBRARY, severity, OpensAbsent(trial, stop), trial.package.release
        )
    elif not has_error:
        is_about_version = any(fact.endswith(" version") for fact in stop.facts)
        code = Code.OTHER_RELEASE if is_about_version else Code.HOST_VARIANT
        libraries = [load.library for load in ops]
        refusal = Finding(code, "error", Refuses(trial, stop), trial.package.release, libraries)
        yield next(no_copy_findings(trial), refusal)


def crash_findings(trial: Trial, has_error: bool) -> Iterator[Finding]:
    """A package that already `has_error` is not also warned about its release."""
    if loads := [load for load in trial.loads if load.mismatches]:
        evidence = VtableMismatches(trial, loads)
        yield finding_about(trial, loads, Code.VTABLE_MISMATCH, "error", evidence)
    elif not has_error and (loads := [load for load in trial.loads if load.harmful_changes]):
        mismatches = LayoutMismatches(trial, loads)
        yield finding_about(trial, loads, Code.LAYOUT_MISMATCH, "error", mismatches)
    elif trial.is_refused:
        return
    elif not has_error and (loads := trial.loading_across_releases):
        yield finding_about(trial, loads, Code.OTHER_RELEASE, "warning", OtherRelease(trial))
    elif not has_error:
        yield from no_copy_findings(trial)
