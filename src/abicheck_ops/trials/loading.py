"""Runs trials: asks the loader model about the libraries of many packages at once."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Union

from abicheck_ops import _core
from abicheck_ops.abi.extensions import holds
from abicheck_ops.abi.names import is_driver_library
from abicheck_ops.background import in_background
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build, Imported, has_attribute
from abicheck_ops.imports.forecast import Forecast, forecast
from abicheck_ops.imports.playing import Attempt
from abicheck_ops.imports.reading import Ask, Facts, Open, Question
from abicheck_ops.loader.outcome import Outcome, judge
from abicheck_ops.loader.process import LOADED_FIRST, LOADED_GLOBALLY, Process, Refused
from abicheck_ops.loader.reuse import plan_all
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.release_copies import without_this_release
from abicheck_ops.result import Host
from abicheck_ops.trials.loaded_first import LoadedFirst
from abicheck_ops.trials.severity import depends_on_machine, weigh_failures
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
    facts = in_background(partial(_read_facts, build))
    # Weighing a failure reads the package's Python, which takes as long as the core's comparison.
    every_load = [(load, trial) for trial in trials for load in trial.loads]
    comparison = in_background(partial(_compare_vtables, every_load, build, build.imported(root)))
    forecast = [_with_forecast(trial, helpers[trial.package], root, has_gpu) for trial in trials]
    weighed = list(map(weigh_failures, forecast))
    mismatches = iter(comparison())
    facts()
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
    plans = [
        plan
        for package, members in selection.items()
        for plan in plan_all(
            process,
            [(library.opened, opened_as(library, package.root)) for library in members],
            root,
            helpers[package].supply,
        )
    ]
    outcomes = iter(judge(process, plans, root))
    trials = []
    for package, members in selection.items():
        loads = list(map(Load, members, outcomes))
        loads = list(_with_global_libraries(loads, helpers[package], process, root))
        trials.append(Trial(package, build, imported, loads))
    return trials


def _with_global_libraries(
    loads: list[Load], helper: LoadedFirst, process: Process, root: Root
) -> Iterator[Load]:
    """Tries a library again if it lacks only what its package puts in the global scope."""
    working = [load.library for load in loads if not load.really_fails]
    for load in loads:
        if load.really_fails and (
            first := helper.globally_for(load.library, load.outcome, working)
        ):
            path = load.outcome.plan.scope[0].path
            planner = process.begin(load.library.opened, path, root, helper.supply, first)
            retried = Load(load.library, judge(process, [planner.finish()], root)[0])
            yield load if retried.really_fails else retried
        else:
            yield load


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
        loads.append(load)
    return trial._replace(loads=loads, forecast=forecast)


def _is_in_doubt(trial: Trial) -> bool:
    """Whether the package's import is worth reading, which takes longer than all the rest."""
    package, version = trial.package, trial.build.version
    for load in trial.loads:
        is_helped = any(it.how in (LOADED_FIRST, LOADED_GLOBALLY) for it in load.outcome.plan.added)
        if (load.really_fails or is_helped) and not (
            load.library.part_of or load.library.file.named
        ):
            return True
    if not package.libraries:
        return True
    if not trial.has_ops or all(load.library.file.named for load in trial.loads):
        return False
    own_cuda = package.files.cuda_version
    host_cuda = package.facts_on(trial.build).get(f"{trial.framework.module} cuda")
    return (
        trial.is_for_another_release
        or not trial.claim.plainly_allows(version)
        or bool(own_cuda and host_cuda and own_cuda != host_cuda)
        or bool(without_this_release(package.files.libraries, version))
        or package.usage.may_open_what_it_lacks
    )


def opened_as(library: PackageLibrary, root: Root) -> str:
    """The path that the framework gives to `dlopen`, which decides `$ORIGIN`."""
    is_extension = ".cpython-" in library.name  # Python imports those itself.
    resolves = library.op_of is not None and library.op_of.resolves_symlinks and not is_extension
    return root.real_path(library.file.path) if resolves else library.file.path


def _read_facts(build: Build) -> Host | None:
    """The report needs them, and for an installed build the core scans a whole symbol table."""
    return build.host if build.source == "installed" else None


def _compare_vtables(
    loads: list[tuple[Load, Trial]], build: Build, imported: Imported
) -> list[_Comparison]:
    """Only op libraries that load are compared, and those that will where the job runs."""
    loading = {
        place: (load.library.opened, load.outcome.scope)
        for place, (load, trial) in enumerate(loads)
        if load.library.op_of
        and isinstance(load.library.opened, _core.ImportingModule)
        and (not load.really_fails or depends_on_machine(load, trial))
    }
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


def forecast_for(trial: Trial, helper: LoadedFirst, has_gpu: bool) -> Forecast:
    return forecast(trial.package.reading_on(trial.build), _World(trial, helper, has_gpu))


class _World:
    """The World that python/playing.py describes."""

    def __init__(self, trial: Trial, helper: LoadedFirst, has_gpu: bool) -> None:
        self._trial = trial
        self._helper = helper
        self._has_gpu = has_gpu
        self._loads = {load.library.file.inside: load for load in trial.loads}
        self.failing_registrars = cache(self._failing_registrars)

    @cached_property
    def facts(self) -> Facts:
        return self._trial.package.facts_on(self._trial.build)

    def answer(self, question: Question) -> bool | None:
        trial = self._trial
        if question.ask == Ask.GPU:
            return self._has_gpu or None
        if question.ask == Ask.ATTRIBUTE:
            return has_attribute(trial.build, trial.imported, question.subject)
        if question.ask == Ask.FRAMEWORK:
            environment = trial.package.files.environment
            if question.subject == trial.framework.module:
                return True
            folders = (f"{folder}/{question.subject}" for folder in environment.folders)
            return None if environment.is_wheel else any(map(environment.root.is_folder, folders))
        return None

    def attempt(self, step: Open) -> Attempt:
        if load := self._loads.get(step.path) if not step.is_searched else None:
            return self._attempt_load(load, step)
        absent = [f"{step.path}: cannot open shared object file: No such file or directory"]
        is_there = self._is_on_search_path(step.path) if step.is_searched else step.is_there
        if not is_there:
            return Attempt(None if is_there is None else True, True, absent)
        # Another distribution answers for its own libraries.
        plan = self._helper.plan_for(step)
        return Attempt(brings=[library.module for library in plan.scope] if plan else ())

    def _attempt_load(self, load: Load, step: Open) -> Attempt:
        outcome = load.outcome
        brings = [library.module for library in outcome.plan.scope]
        if load.really_fails and not (step.is_lazy and outcome.loads_lazily):
            return Attempt(True, messages=_messages(outcome), brings=brings)
        helpers = [it for it in outcome.plan.added[1:] if it.how in (LOADED_FIRST, LOADED_GLOBALLY)]
        needed = [library for library in helpers if self._helper.is_left_to_python(library)]
        if step.is_lazy:
            needed = [library for library in needed if library.how == LOADED_FIRST]
        return Attempt(
            messages=[f"{library.name}: cannot open shared object file" for library in needed],
            brings=brings,
            needs=[(library.module, library.how == LOADED_GLOBALLY) for library in needed],
            may_have_them=bool(needed) and all(map(self._helper.is_only_named, needed)),
        )

    def _is_on_search_path(self, name: str) -> bool | None:
        if is_driver_library(name) or self._helper.search(name):
            return True
        # A wheel's machine is not known. And the loader also knows what is loaded by its soname.
        is_unknown = self._trial.package.files.environment.is_wheel or self._helper.supply(name)
        return None if is_unknown else False

    def _failing_registrars(self, operator: str) -> Sequence[str]:
        loads = self._trial.loads
        failing = [load for load in loads if load.really_fails and load.library.op_of]
        found = [load for load in failing if _registers(load.library, operator)]
        if not found and operator.startswith(f"{self._trial.package.top}::"):
            found = [load for load in loads if load.library.file.is_deleted]
        working = (load.library for load in loads if found and not load.really_fails)
        if any(_registers(library, operator) for library in working):
            return ()
        return [load.library.file.inside for load in found]


def _messages(outcome: Outcome) -> list[str]:
    """What the loader may say. It stops at the first fault, and maps before it binds."""
    path = outcome.plan.scope[0].path if outcome.plan.scope else ""
    not_found = "cannot open shared object file: No such file or directory"
    absent = [need.name for need in outcome.plan.not_found if not is_driver_library(need.name)]
    if absent or outcome.refused:
        refusals = [f"{it.path}: {it.refusal.reason}" for it in outcome.refused]
        return [*(f"{name}: {not_found}" for name in absent), *refusals]
    if outcome.unmet_versions:
        return [
            f"{it.provider.path}: version `{it.version}' not found" for it in outcome.unmet_versions
        ]
    return [f"{os.path.normpath(path)}: undefined symbol: {it.name}" for it in outcome.unresolved]


def _registers(library: PackageLibrary, operator: str) -> bool:
    """Whether it holds the start of the operator's schema, with or without the namespace."""
    qualified, bare, has_namespace = holds(library.opened, signs_of_operator(operator))
    return qualified or (bare and has_namespace)


def signs_of_operator(operator: str) -> list[str]:
    namespace, _, name = operator.partition("::")
    return [f"{operator}(", f"\0{name}(", namespace]
