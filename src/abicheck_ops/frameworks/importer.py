"""Starts a modelled Python and plays out a framework's import in it, noting where it would fail."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.abi.names import lacks_only_the_driver
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.frameworks.framework import PLAIN_PYTHON
from abicheck_ops.imports.fate import Sureness
from abicheck_ops.imports.installed_files import InstalledFiles
from abicheck_ops.loader.outcome import Outcome, judge, judge_versions
from abicheck_ops.loader.process import ASSUMED, LOADED_FIRST, Process, Supplied, assume
from abicheck_ops.loader.search import Loaded, open_accepted, search
from abicheck_ops.loader.standins import python_standin
from abicheck_ops.result import Host
from abicheck_ops.versions import Release


class ModelledImport:
    """The `Importer` that a Framework's `run_import` drives. `finish` gives the result."""

    def __init__(
        self, process: Process, root: Root, files: InstalledFiles, main_libraries: Sequence[str]
    ) -> None:
        self._process = process
        self._root = root
        self._files = files
        self._main_libraries = {os.path.basename(path): path for path in main_libraries}
        self._is_wheel = files.environment.is_wheel
        self._before = len(process.loaded)
        self._failures: list[Outcome] = []
        self._plugins: list[Loaded] = []
        self._broken_plugins: list[str] = []

    def open(self, path: str, is_global: bool = False, is_lazy: bool = False) -> None:
        outcome = self._dlopen(path)
        is_repeat = any(outcome.plan is failure.plan for failure in self._failures)
        if _fails(outcome, is_lazy) and not is_repeat:
            self._failures.append(outcome)
        # Even a failed step is carried out, so that the build's facts can still be read.
        self._process.commit(outcome.plan, is_global)

    def ensure(self, path: str) -> None:
        if os.path.basename(path) not in self._process.names:
            self.open(path)

    def attempt(self, path: str, is_global: bool = False) -> str | None:
        outcome = self._dlopen(path)
        if not _fails(outcome):
            self._process.commit(outcome.plan, is_global)
            return None
        return _named_in_error(outcome)

    def attempt_by_name(self, soname: str, caller: re.Pattern[str]) -> None:
        process = self._process
        callers = [library for library in process.loaded if caller.fullmatch(library.name)]
        if callers and soname not in process.names and not self._is_wheel:
            found = search(soname, callers[0], process.program, self._root, process.architecture)
            if isinstance(found.found, _core.Module):
                self.attempt(found.path)

    def open_plugin(self, path: str) -> None:
        outcome = self._dlopen(path)
        if outcome.verdict != "fails":
            self._process.commit(outcome.plan, is_global=False)
            self._plugins += outcome.plan.added
        elif _fails(outcome):
            self._broken_plugins.append(path)

    def has_loaded(self, fragment: str) -> bool:
        return any(fragment in os.path.normpath(library.path) for library in self._process.loaded)

    def finish(self) -> Imported:
        if not self._failures and not self._is_wheel:
            self._failures += self._failing_modules()
        loaded = self._process.loaded[self._before :]
        libraries = [library for library in loaded if library not in self._plugins]
        # Whatever follows the first failure is never reached.
        return Imported(self._process, libraries, self._failures[:1], self._broken_plugins)

    def _failing_modules(self) -> list[Outcome]:
        """Tries the framework's other libraries, and keeps the failures that its import meets."""
        process, root, files = self._process, self._root, self._files
        paths = libraries_in_folder(files)
        plans = {}
        for inside, opened in zip(paths, root.open_libraries(list(paths.values()))):
            if opened not in process.by_module and files.may_be_imported(inside, opened):
                plans[inside] = process.plan(opened, paths[inside], root, self._supply)
        failures = []
        for inside, outcome in zip(plans, judge(process, list(plans.values()), root, trusted=True)):
            if _fails(outcome) and files.fate_if_failing(inside).sureness is Sureness.FATAL:
                failures.append(outcome)
        return failures

    def _dlopen(self, path: str) -> Outcome:
        process, root = self._process, self._root
        plan = process.plan(root.open_library(path), path, root, self._supply)
        if self._is_wheel:  # Its dependencies are stand-ins, so its symbols cannot be judged.
            return judge_versions(process, plan, root, plan.added)
        return judge(process, [plan], root, trusted=True)[0]

    def _supply(self, name: str) -> Supplied | None:
        """A library that the loader's search misses, but that the import has by then."""
        if path := self._main_libraries.get(name):
            opened = open_accepted(self._root, path, self._process.architecture)
            if isinstance(opened, _core.Module):
                return Supplied(opened, path, LOADED_FIRST)
        # The dependencies of a framework wheel would be installed with it.
        return assume(name) if self._is_wheel else None


def libraries_in_folder(files: InstalledFiles) -> dict[str, str]:
    """Returns the path of each library in a framework's own folder, by its place in the site."""
    folder = f"{files.top}/"
    return {inside: path for inside, path in files.libraries.items() if inside.startswith(folder)}


def _named_in_error(outcome: Outcome) -> str:
    """Returns the library that `dlerror` would name."""
    if outcome.plan.not_found:
        return outcome.plan.not_found[0].name
    if outcome.refused:
        return outcome.refused[0].path
    if outcome.unmet_versions:
        return outcome.unmet_versions[0].provider.path
    return outcome.unresolved[0].needed_by.path


def _fails(outcome: Outcome, is_lazy: bool = False) -> bool:
    """Whether a `dlopen` fails for want of more than the GPU driver, which comes at run time."""
    if is_lazy and outcome.loads_lazily:
        return False
    return outcome.verdict == "fails" and not lacks_only_the_driver(outcome)


# The process before any import


def assumed_interpreter() -> Supplied:
    return Supplied(python_standin(), "python", ASSUMED)


def start_python(environment: Environment, root: Root, architecture: int) -> Process:
    """Starts the environment's interpreter, or a stand-in if it has none for this processor."""
    program = assumed_interpreter()
    if environment.interpreter:
        path = environment.root.real_path(environment.interpreter)
        opened = environment.root.open_library(path)
        if isinstance(opened, _core.Module) and opened.machine == architecture:
            program = Supplied(opened, path, "the interpreter")
    return Process(program, root, architecture, fallback=assume)


def plain_python(environment: Environment, architecture: int) -> Build:
    """The build that libraries are tried on when there is no framework."""
    contents = _NoFramework(environment, architecture)
    return Build(
        PLAIN_PYTHON, Release("", ""), architecture, contents, "installed", "pip", environment
    )


class _NoFramework(NamedTuple):
    environment: Environment
    architecture: int

    def load(self, root: Root) -> Imported:
        return Imported(start_python(self.environment, root, self.architecture))

    def kernels(self) -> None:
        return None

    def release_memory(self) -> None:
        return None

    def describe(self) -> Host:
        return Host("", "", "", "installed", None, None, 17, "", (), ())
