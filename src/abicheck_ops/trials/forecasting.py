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

_NOT_FOUND = "cannot open shared object file: No such file or directory"


def forecast_for(trial: Trial, helper: LoadedFirst, has_gpu: bool) -> Forecast:
    reading = trial.package.reading_on(trial.build)
    return forecast(reading, _World(trial, helper, has_gpu, bool(reading.subjects(Ask.MESSAGE))))


class _World:
    """The World that imports/playing.py describes.

    `reads_messages` says whether the package's Python looks into the text of a loader's error.
    """

    def __init__(
        self, trial: Trial, helper: LoadedFirst, has_gpu: bool, reads_messages: bool
    ) -> None:
        self._reads_messages = reads_messages
        self._trial = trial
        self._helper = helper
        self._has_gpu = has_gpu
        self._loads = {load.library.file.inside: load for load in trial.loads}
        self._registrars: dict[str, Sequence[str]] = {}  # by operator

    @cached_property
    def facts(self) -> Facts:
        return self._trial.package.facts_on(self._trial.build)

    def answer(self, question: Question) -> bool | None:
        if question.ask == Ask.GPU:
            return self._has_gpu or None
        if question.ask == Ask.ATTRIBUTE:
            return self._has_attribute(question.subject)
        if question.ask == Ask.FRAMEWORK:
            return self._has_framework(question.subject)
        return None

    def _has_framework(self, module: str) -> bool | None:
        """None for a wheel, which may be installed beside anything."""
        environment = self._trial.package.files.environment
        if module == self._trial.framework.module:
            return True
        if environment.is_wheel:
            return None
        root = environment.root
        return any(root.is_folder(f"{folder}/{module}") for folder in environment.folders)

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
        if step.is_searched:
            is_there = self._is_on_search_path(step.path)
        elif step.path in self._loads:
            return self._attempt_load(self._loads[step.path], step)
        else:
            is_there = step.is_there
        if not is_there:
            fails = None if is_there is None else True
            return Attempt(fails, is_absent=True, messages=[f"{step.path}: {_NOT_FOUND}"])
        # Another distribution answers for its libraries.
        plan = self._helper.plan_for(step)
        return Attempt(brings=[library.module for library in plan.scope] if plan else ())

    def _attempt_load(self, load: Load, step: Open) -> Attempt:
        outcome = load.outcome
        brings = [library.module for library in outcome.plan.scope]
        is_put_off = step.is_lazy and outcome.loads_lazily
        if load.really_fails and not is_put_off:
            messages = _messages(outcome) if self._reads_messages else []
            return Attempt(True, messages=messages, brings=brings)
        # With RTLD_LAZY, symbols that another library must make global are not looked up yet.
        kinds_of_help = (LOADED_FIRST,) if step.is_lazy else (LOADED_FIRST, LOADED_GLOBALLY)
        needed = []
        for library in outcome.plan.added[1:]:
            if library.how in kinds_of_help and self._helper.is_left_to_python(library):
                needed.append(library)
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
        registrars = []
        for load in loads:
            if load.really_fails and load.library.op_of and _registers(load.library, operator):
                registrars.append(load.library.file.inside)
        if not registrars and operator.startswith(f"{self._trial.package.top}::"):
            registrars = [
                load.library.file.inside for load in loads if load.library.file.is_deleted
            ]
        if not registrars:
            return ()
        for load in loads:
            if not load.really_fails and _registers(load.library, operator):
                return ()
        return registrars


def _messages(outcome: Outcome) -> list[str]:
    """What the loader may say. It stops at the first fault, and maps before it binds."""
    messages = []
    for need in outcome.plan.not_found:
        if not is_driver_library(need.name):
            messages.append(f"{need.name}: {_NOT_FOUND}")
    for refused in outcome.refused:
        messages.append(f"{refused.path}: {refused.refusal.reason}")
    if messages:
        return messages
    for unmet in outcome.unmet_versions:
        messages.append(f"{unmet.provider.path}: version `{unmet.version}' not found")
    if messages:
        return messages
    path = os.path.normpath(outcome.plan.scope[0].path if outcome.plan.scope else "")
    return [f"{path}: undefined symbol: {symbol.name}" for symbol in outcome.unresolved]


def _registers(library: PackageLibrary, operator: str) -> bool:
    """Whether it holds the start of the operator's schema, with or without the namespace."""
    qualified, bare, has_namespace = holds(library.opened, signs_of_operator(operator))
    return qualified or (bare and has_namespace)


def signs_of_operator(operator: str) -> list[str]:
    namespace, _, name = operator.partition("::")
    return [f"{operator}(", f"\0{name}(", namespace]
