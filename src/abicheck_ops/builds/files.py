"""Models the import of a framework from its files."""

from __future__ import annotations

import os
from functools import cached_property

from abicheck_ops import _core
from abicheck_ops.builds.build import Imported, Source
from abicheck_ops.builds.facts import Facts, abi_flags, read_facts
from abicheck_ops.builds.interpreter import start_python
from abicheck_ops.errors import InputError
from abicheck_ops.frameworks.framework import Framework, Startup
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.loader.outcome import judge_versions
from abicheck_ops.loader.process import LOADED_FIRST, Supplied, assume
from abicheck_ops.loader.search import Loaded, accept
from abicheck_ops.result import Host, Package
from abicheck_ops.root.root import Root
from abicheck_ops.symbols.accelerators import lacks_only_the_driver


class FrameworkFiles:
    def __init__(
        self,
        framework: Framework,
        environment: Environment,
        folder: str,
        startup: list[Startup],
        architecture: int,
        package: Package,
        origin: str,
    ) -> None:
        self._framework = framework
        self._environment = environment
        self._folder = folder
        self._startup = startup
        self._architecture = architecture
        self._package = package
        self._origin = origin
        self.source: Source = "wheel" if environment.is_wheel else "installed"

    def load(self, root: Root) -> Imported:
        return self._load(root) if self._environment.is_wheel else self._in_own_root

    @cached_property
    def _in_own_root(self) -> Imported:
        return self._load(self._environment.root)

    def _load(self, root: Root) -> Imported:
        process = start_python(self._environment, root, self._architecture)
        before = len(process.loaded)
        failures, plugins = [], []
        for step in self._startup:
            is_loaded = step.required and os.path.basename(step.path) in process.names
            if is_loaded and not step.is_global:
                continue
            opened = root.open_library(step.path)
            plan = process.plan(opened, step.path, root, lambda name: self._supply(name, root))
            outcome = judge_versions(process, plan)
            failed = outcome.verdict == "fails"
            if step.required and failed and not lacks_only_the_driver(outcome):
                failures.append(outcome)
            if step.required or not failed:
                process.commit(plan, step.is_global)
            if os.path.basename(os.path.dirname(step.path)) == self._framework.plugin_folder:
                plugins += plan.added
        libraries = [library for library in process.loaded[before:] if library not in plugins]
        return Imported(process, libraries, failures)

    def _supply(self, name: str, root: Root) -> Supplied | None:
        """A library that the loader's search misses, but that the framework's Python finds."""
        environment = self._environment
        steps = [step.path for step in self._startup if os.path.basename(step.path) == name]
        spare = self._framework.spare_folders(environment.root, self._folder, environment.folders)
        for path in (*steps, *(f"{folder}/{name}" for folder in spare)):
            opened = accept(root.open_library(path), self._architecture)
            if isinstance(opened, _core.Module):
                return Supplied(opened, path, LOADED_FIRST)
        # The dependencies of a framework wheel would be installed with it.
        return assume(name) if environment.is_wheel else None

    def describe(self) -> Host:
        framework, root, folder = self._framework, self._environment.root, self._folder
        facts, core_path = Facts(), self._startup[0].path
        if core := self._core_library():
            core_path = os.path.join(os.path.dirname(core.path), core.name)
            try:
                facts = read_facts(framework, core.module)
            except _core.DamagedError as error:
                raise InputError(core.path, str(error)) from error
        standard = framework.cxx_standard(root, folder) or facts.cxx_standard
        facts = facts._replace(cxx_standard=standard)
        accelerator = framework.accelerator(root, folder)
        includes = framework.include_folders(root, folder)
        library_folders = [os.path.normpath(os.path.dirname(core_path))]
        if self._origin == "conda" and (prefix := self._environment.prefix):
            includes.append(f"{prefix}/include")
            library_folders.append(f"{prefix}/lib")
        if self._environment.is_wheel:
            includes = library_folders = []
        return Host(
            framework.key,
            self._package.name,
            self._package.version,
            self.source,
            *facts,
            accelerator,
            (*(f"-I{include}" for include in includes), *abi_flags(framework, facts)),
            (
                *(f"-L{path}" for path in dict.fromkeys(library_folders)),
                *framework.link_names(os.path.basename(core_path), accelerator),
            ),
        )

    def _core_library(self) -> Loaded | None:
        """The copy that the import really loads, or failing that another of its libraries."""
        framework, libraries = self._framework, self._in_own_root.libraries
        own = [library for library in libraries if framework.is_own_library(library.name)]
        cores = [library for library in own if framework.is_core_library(library.name)]
        return next(iter(cores or own), None)
