"""Findings for needed libraries that the loader does not find."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.abi.names import cuda_version_of, is_driver_library, is_gpu_library, project_of
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding, by_impact, finding_about
from abicheck_ops.diagnose.root_cause import missing_gpu_libraries
from abicheck_ops.loader.process import LOADED_FIRST, LOADED_GLOBALLY, NotFound
from abicheck_ops.trials.severity import must_load
from abicheck_ops.trials.trial import Impact, Load, Role, Trial


class OtherCuda(NamedTuple):
    """Major versions."""

    wanted: str
    present: str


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

    @property
    def other_cuda(self) -> OtherCuda | None:
        return other_cuda(self.trial, (load for load, _ in self.libraries))

    @property
    def project(self) -> str | None:
        """The one project, such as FFmpeg, that all the missing libraries belong to."""
        projects = {project_of(need.name) for need in self.needs}
        return projects.pop() if len(projects) == 1 else None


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
    weighed = []
    for load, absent in lacking:
        # A library that already has an error for its symbols gets a second error only
        # if the package would still be broken once those symbols were mended.
        is_second = (
            load.library.file.path in reported
            and bool(absent)
            and not (all_ops_lack_one or must_load(load.library, trial.package))
        )
        if absent and all(is_driver_library(need.name) for need in absent):
            load = load._replace(impact=Impact("note", Role.GPU_DRIVER))
        elif is_second:
            load = load._replace(impact=Impact("note", Role.UNKNOWN))
        weighed += [(load, absent)] if absent else []
    for group in by_impact(weighed, lambda pair: pair[0]):
        loads, evidence = [load for load, _ in group], MissingLibraries(trial, group)
        yield finding_about(trial, loads, Code.MISSING_LIBRARY, loads[0].severity, evidence)


def other_cuda(trial: Trial, loads: Iterable[Load]) -> OtherCuda | None:
    """If they lack the libraries of one CUDA, and the framework was built for another."""
    missing = (need.name for load in loads for need in load.outcome.plan.not_found)
    wanted = next(filter(None, map(cuda_version_of, missing)), None)
    present = trial.build.cuda_version(trial.imported) if wanted else None
    return OtherCuda(wanted, present) if wanted and present and wanted != present else None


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
        names = [
            library.name for library in added if library.how in (LOADED_FIRST, LOADED_GLOBALLY)
        ]
        if names and not load.fails and not load.library.is_vendored:
            helped.append((load, names))
    if helped:
        loads = (load for load, _ in helped)
        yield finding_about(trial, loads, Code.MISSING_LIBRARY, "note", LoadedFirst(trial, helped))
