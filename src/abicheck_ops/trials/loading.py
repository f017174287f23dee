"""Runs trials: asks the loader model about the libraries of many packages at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Union

from abicheck_ops import _core
from abicheck_ops.background import in_background
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.loader.outcome import judge
from abicheck_ops.loader.process import LOADED_FIRST, LOADED_GLOBALLY, Process, Refused
from abicheck_ops.loader.reuse import plan_all
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.release_copies import without_this_release
from abicheck_ops.trials.forecasting import forecast_for
from abicheck_ops.trials.loaded_first import LoadedFirst
from abicheck_ops.trials.severity import depends_on_machine, weigh_failures
from abicheck_ops.trials.stand_ins import as_on_real_builds, has_other_strings
from abicheck_ops.trials.trial import Impact, Load, Role, Trial

_Comparison = Union[list[_core.VtableMismatch], str]  # or how the library is damaged


def run_trials(
    selection: Mapping[OpPackage, Sequence[PackageLibrary]],
    build: Build,
    root: Root,
    has_gpu: bool = False,
) -> list[Trial]:
    """`root` is where the loader looks for what the packages' libraries need."""
    helpers = {package: LoadedFirst(package, build, root) for package in selection}
    trials = _verdicts(selection, helpers, build, root)
    # The report needs an installed build's facts, for which the core scans a whole symbol table.
    wait_for_facts = in_background(lambda: build.host) if build.source == "installed" else None
    # Weighing a failure reads the package's Python, which takes as long as the core's comparison.
    every_load = [(load, trial) for trial in trials for load in trial.loads]
    comparison = in_background(partial(_compare_vtables, every_load, build, build.imported(root)))
    forecast = [_with_forecast(trial, helpers[trial.package], root, has_gpu) for trial in trials]
    weighed = list(map(weigh_failures, forecast))
    mismatches = iter(comparison())
    if wait_for_facts:
        wait_for_facts()
    return [_with_mismatches(trial, mismatches) for trial in weighed]


def verdicts_only(
    selection: Mapping[OpPackage, Sequence[PackageLibrary]], build: Build, root: Root
) -> list[Trial]:
    """Trials with no impacts and no mismatches."""
    helpers = {package: LoadedFirst(package, build, root) for package in selection}
    return _verdicts(selection, helpers, build, root)


def _verdicts(
    selection: Mapping[OpPackage, Sequence[PackageLibrary]],
    helpers: Mapping[OpPackage, LoadedFirst],
    build: Build,
    root: Root,
) -> list[Trial]:
    """Each library is given whatever its package may have opened before it."""
    imported = build.imported(root)
    process = imported.process
    plans = []
    for package, members in selection.items():
        libraries = [(library.opened, opened_as(library, package.root)) for library in members]
        plans += plan_all(process, libraries, root, helpers[package].supply)
    outcomes = iter(judge(process, plans, root))
    trials = []
    for package, members in selection.items():
        loads = list(map(Load, members, outcomes))
        loads = list(_with_global_libraries(loads, helpers[package], process, root))
        trial = Trial(package, build, imported, loads)
        trials.append(trial._replace(loads=[as_on_real_builds(load, trial) for load in loads]))
    return trials


def _with_global_libraries(
    loads: list[Load], helper: LoadedFirst, process: Process, root: Root
) -> Iterator[Load]:
    """Tries a library again if it lacks only what its package puts in the global scope."""
    working = [load.library for load in loads if not load.really_fails]
    for load in loads:
        global_first = []
        if load.really_fails:
            global_first = helper.globally_for(load.library, load.outcome, working)
        if not global_first:
            yield load
            continue
        path = load.outcome.plan.scope[0].path
        planner = process.begin(load.library.opened, path, root, helper.supply, global_first)
        retried = Load(load.library, judge(process, [planner.finish()], root)[0])
        yield load if retried.really_fails else retried


def _with_forecast(trial: Trial, helper: LoadedFirst, root: Root, has_gpu: bool) -> Trial:
    """A library that relies on another being opened first fails if its import may not do that."""
    if not _is_in_doubt(trial):
        return trial

    forecast, process = forecast_for(trial, helper, has_gpu), trial.imported.process
    loads = []
    for load in trial.loads:
        if not load.really_fails and forecast.goes_without(load.library.file.inside):
            alone = process.plan(load.library.opened, load.outcome.plan.scope[0].path, root)
            load = Load(load.library, judge(process, [alone], root)[0], lacks_only_a_helper=True)
            load = as_on_real_builds(load, trial)
        loads.append(load)
    return trial._replace(loads=loads, forecast=forecast)


def _is_in_doubt(trial: Trial) -> bool:
    """Whether the package's import is worth reading, which takes longer than all the rest."""
    package, version = trial.package, trial.build.version
    has_only_python = not (package.libraries or package.is_plain)
    if has_only_python or any(map(_depends_on_the_import, trial.loads)):
        return True
    if not trial.has_ops or all(load.library.file.named for load in trial.loads):
        return False
    return (
        trial.is_for_another_release
        or not trial.claim.allows(version)
        or _is_for_another_cuda(trial)
        or bool(without_this_release(package.files.libraries, version))
        or package.usage.may_open_what_it_lacks
    )


def _depends_on_the_import(load: Load) -> bool:
    """Whether a library fails or needs another opened first, so that the Python must be read."""
    if load.library.part_of or load.library.file.named:
        return False
    added = load.outcome.plan.added
    is_helped = any(library.how in (LOADED_FIRST, LOADED_GLOBALLY) for library in added)
    # What auditwheel copied in is loaded by the module that links it, and never by Python.
    return load.really_fails or (is_helped and not load.library.is_vendored)


def _is_for_another_cuda(trial: Trial) -> bool:
    package_cuda = trial.package.files.cuda_version
    if not package_cuda:
        return False
    host_cuda = trial.package.facts_on(trial.build).get(f"{trial.framework.module} cuda")
    return bool(host_cuda) and package_cuda != host_cuda


def opened_as(library: PackageLibrary, root: Root) -> str:
    """The path that the framework gives to `dlopen`, which decides `$ORIGIN`."""
    is_extension = ".cpython-" in library.name  # Python imports those itself.
    resolves = library.op_of is not None and library.op_of.resolves_symlinks and not is_extension
    return root.real_path(library.file.path) if resolves else library.file.path


def _compare_vtables(
    loads: list[tuple[Load, Trial]], build: Build, imported: Imported
) -> list[_Comparison]:
    """Only op libraries that load are compared, and those that will where the job runs."""
    loading = {}
    for place, (load, trial) in enumerate(loads):
        opened = load.library.opened
        if not load.library.op_of or not isinstance(opened, _core.ImportingModule):
            continue
        is_loading = not load.really_fails or depends_on_machine(load, trial)
        if is_loading and not has_other_strings(trial):
            loading[place] = opened, load.outcome.scope
    found = _core.vtable_mismatches(
        list(loading.values()), build.own_modules(imported), build.framework.namespaces
    )
    results = dict(zip(loading, found))
    return [results.get(place, []) for place in range(len(loads))]


def _with_mismatches(trial: Trial, comparisons: Iterator[_Comparison]) -> Trial:
    loads = []
    for load, found in zip(trial.loads, comparisons):
        if isinstance(found, str):
            refusal = _core.Refusal(_core.RefusalKind.DAMAGED, found)
            load.outcome.refused.append(Refused(load.library.file.path, refusal))
            load = load._replace(impact=Impact("error", Role.UNKNOWN))
        elif found and load.will_be_used:
            load = load._replace(mismatches=found)
        loads.append(load)
    return trial._replace(loads=loads)
