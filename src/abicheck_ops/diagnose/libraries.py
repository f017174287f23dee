"""Findings for needed libraries that the loader does not find."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding, error_or_note, finding_about
from abicheck_ops.diagnose.root_cause import missing_gpu_libraries
from abicheck_ops.loader.process import LOADED_FIRST, NotFound
from abicheck_ops.symbols.accelerators import is_driver_library, is_gpu_library
from abicheck_ops.trials.severity import must_load
from abicheck_ops.trials.trial import Load, Trial


class MissingLibraries(NamedTuple):
    trial: Trial
    libraries: Sequence[tuple[Load, Sequence[NotFound]]]

    @property
    def needs(self) -> list[NotFound]:
        return [need for _, absent in self.libraries for need in absent]

    @property
    def framework_library(self) -> str | None:
        """The first missing library that the framework should have supplied."""
        names = (need.name for need in self.needs)
        return next(filter(self.trial.framework.is_own_library, names), None)


class LoadedFirst(NamedTuple):
    """Libraries that load only if their package opens others first."""

    trial: Trial
    libraries: Sequence[tuple[Load, Sequence[str]]]


def missing_library_findings(trial: Trial, symbols: Finding | None) -> Iterator[Finding]:
    """`symbols` is the package's finding on missing symbols, which may already be an error."""
    has_error = symbols.libraries if symbols and symbols.severity == "error" else ()
    reported = {library.file.path for library in has_error}
    lacking = [
        (load, _absent(load, trial, load.library.file.path in reported)) for load in trial.loads
    ]
    all_ops_lack_one = all(absent for load, absent in lacking if load.library.links_framework)
    groups: dict[bool, list[tuple[Load, Sequence[NotFound]]]] = {}
    for load, absent in lacking:
        if not absent:
            continue
        # A library that already has an error for its symbols gets a second error only
        # if the package would still be broken once those symbols were mended.
        is_own_error = (
            load.library.file.path not in reported
            or must_load(load.library, trial.package)
            or all_ops_lack_one
        )
        only_driver = all(is_driver_library(need.name) for need in absent)
        is_error = load.breaks_package and is_own_error and not only_driver
        groups.setdefault(is_error, []).append((load, absent))
    for is_error in sorted(groups, reverse=True):
        evidence = MissingLibraries(trial, groups[is_error])
        loads = (load for load, _ in groups[is_error])
        yield finding_about(trial, loads, Code.MISSING_LIBRARY, error_or_note(is_error), evidence)


def _absent(load: Load, trial: Trial, is_reported: bool) -> list[NotFound]:
    """Leaves out GPU libraries whose absence follows from the finding on symbols."""
    absent = load.outcome.plan.not_found
    if is_reported or missing_gpu_libraries(load, trial):
        return [need for need in absent if not is_gpu_library(need.name)]
    return absent


def loaded_first_findings(trial: Trial) -> Iterator[Finding]:
    helped = []
    for load in trial.loads:
        added = load.outcome.plan.added[1:]
        names = [library.name for library in added if library.how == LOADED_FIRST]
        if names and not load.fails and not load.library.is_vendored:
            helped.append((load, names))
    if helped:
        loads = (load for load, _ in helped)
        yield finding_about(trial, loads, Code.MISSING_LIBRARY, "note", LoadedFirst(trial, helped))
