"""Plays out a package's import on one build, with the loader's verdict on what it opens."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache, cached_property

from abicheck_ops.abi.extensions import holds
from abicheck_ops.abi.names import is_driver_library
from abicheck_ops.imports.forecast import Forecast, forecast
from abicheck_ops.imports.framework_attributes import Attributes
from abicheck_ops.imports.playing import Attempt
from abicheck_ops.imports.reading import Ask, Facts, Open, Question
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.loader.process import LOADED_FIRST, LOADED_GLOBALLY
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.trials.loaded_first import LoadedFirst
from abicheck_ops.trials.trial import Load, Trial


def forecast_for(trial: Trial, helper: LoadedFirst, has_gpu: bool) -> Forecast:
    return forecast(trial.package.reading_on(trial.build), _World(trial, helper, has_gpu))


class _World:
    """The World that imports/playing.py describes."""

    def __init__(self, trial: Trial, helper: LoadedFirst, has_gpu: bool) -> None:
        self._trial = trial
        self._helper = helper
        self._has_gpu = has_gpu
        self._loads = {load.library.file.inside: load for load in trial.loads}
        self._registrars: dict[str, Sequence[str]] = {}  # by operator

    @cached_property
    def facts(self) -> Facts:
        return self._trial.package.facts_on(self._trial.build)

    def answer(self, question: Question) -> bool | None:
        trial = self._trial
        if question.ask == Ask.GPU:
            return self._has_gpu or None
        if question.ask == Ask.ATTRIBUTE:
            return self._has_attribute(question.subject)
        if question.ask == Ask.FRAMEWORK:
            environment = trial.package.files.environment
            if question.subject == trial.framework.module:
                return True
            folders = (f"{folder}/{question.subject}" for folder in environment.folders)
            return None if environment.is_wheel else any(map(environment.root.is_folder, folders))
        return None

    def _has_attribute(self, dotted: str) -> bool | None:
        """None if that is not known, as for any build whose Python is not at hand."""
        build = self._trial.build
        if build.environment is None or dotted.partition(".")[0] != build.framework.module:
            return None
        site = os.path.dirname(build.folder)
        return Attributes(build.environment.root, site, cache(self._is_in_bindings)).has(dotted)

    def _is_in_bindings(self, name: str) -> bool:
        for library in self._trial.imported.libraries:
            is_binding = "python" in library.name or "pywrap" in library.name
            if is_binding and holds(library.module, [f"{name}\0"])[0]:
                return True
        return False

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

    def failing_registrars(self, operator: str) -> Sequence[str]:
        if operator not in self._registrars:
            self._registrars[operator] = self._find_failing_registrars(operator)
        return self._registrars[operator]

    def _find_failing_registrars(self, operator: str) -> Sequence[str]:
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
