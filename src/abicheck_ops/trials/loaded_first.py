"""Libraries that the loader would not find, but that may be in the process already.

This is the hopeful answer: any library that the package ships, or that its import opens. Whether
the import really opens it in time is for imports/forecast.py to say.
"""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property

from abicheck_ops import _core
from abicheck_ops.abi.extensions import holds, is_extension_module
from abicheck_ops.abi.names import is_driver_library, is_driver_symbol
from abicheck_ops.environments.distributions import required_name
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build
from abicheck_ops.imports.forecast import possible_opens
from abicheck_ops.imports.playing import Supposition
from abicheck_ops.imports.reading import Open
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.loader.process import LOADED_FIRST, LOADED_GLOBALLY, LoadPlan, Process, Supplied
from abicheck_ops.loader.search import Loaded, open_accepted, search
from abicheck_ops.packages.library import PackageLibrary, is_vendored
from abicheck_ops.packages.native_mentions import signs_of_library
from abicheck_ops.packages.op_package import OpPackage


def _search_context(process: Process, root: Root) -> Hashable:
    """All that decides what a search for a bare name finds. Most builds have the same."""
    program = process.program.module
    paths = process.program.path, program.rpath, program.runpath, program.no_default_folders
    return root, process.architecture, paths


class LoadedFirst:
    def __init__(self, package: OpPackage, build: Build, root: Root) -> None:
        self._package = package
        self._build = build
        self._root = root
        self._process = build.imported(root).process
        # A cached method would tie this object into a cycle, which is never freed: the command runs
        # without the garbage collector. A survey makes one for each build, so these are dicts.
        self._plans: dict[tuple[str, bool], LoadPlan | None] = {}
        self._searches = package.searches.setdefault(_search_context(self._process, root), {})
        self._supplies: dict[str, Supplied | None] = {}
        self._definers: dict[tuple[str, ...], list[tuple[_core.Module, str]]] = {}
        self._left_to_python: dict[Loaded, bool] = {}

    # By name

    def supply(self, name: str) -> Supplied | None:
        """Returns a library that may be in the process under a name that no search finds."""
        if name not in self._supplies:
            self._supplies[name] = self._find_supply(name)
        return self._supplies[name]

    def _find_supply(self, name: str) -> Supplied | None:
        shipped = self._from_package(name)
        # No other package has the name that auditwheel gave a copy, so the import need not be read.
        if is_driver_library(name) or (shipped and is_vendored(shipped.path)):
            return shipped
        if library := self._opened_by_name.get(name):
            return Supplied(library.module, library.path, LOADED_FIRST)
        return shipped or next(self._from_dependencies(name), None)

    def _from_package(self, name: str) -> Supplied | None:
        return next(self._with_soname(name, self._package.shipped_libraries), None)

    @cached_property
    def _possible_opens(self) -> list[Open]:
        """What the import may open on this build, be it the package's library or another's."""
        if not self._package.usage.has_code:
            return []
        anything = Supposition(None, facts=self._package.facts_on(self._build))
        opens = possible_opens(self._package.reading_on(self._build), anything)
        return list({(step.path, step.is_global): step for step in opens}.values())

    @cached_property
    def _opened(self) -> list[LoadPlan]:
        return self._plans_for(self._possible_opens)

    @cached_property
    def _opened_globally(self) -> list[LoadPlan]:
        return self._plans_for([step for step in self._possible_opens if step.is_global])

    def _plans_for(self, steps: Sequence[Open]) -> list[LoadPlan]:
        return list(filter(None, map(self.plan_for, steps)))

    @cached_property
    def _opened_by_name(self) -> dict[str, Loaded]:
        """The first library that the import brings in under each name."""
        by_name: dict[str, Loaded] = {}
        for plan in self._opened:
            for name, library in plan.names.items():
                if library.how != LOADED_GLOBALLY:
                    by_name.setdefault(name, library)
        return by_name

    def plan_for(self, step: Open) -> LoadPlan | None:
        """What opening a file adds to the process. None if it is not a library at hand."""
        key = step.path, step.is_searched
        if key not in self._plans:
            process, package = self._process, self._package
            path = package.files.libraries.get(step.path) or os.path.join(package.site, step.path)
            if step.is_searched:
                path = self.search(step.path)
            opened = package.root.open_library(path) if path else None
            self._plans[key] = None
            if isinstance(opened, _core.Module):
                self._plans[key] = process.plan(opened, path, self._root, self._from_package)
        return self._plans[key]

    def search(self, name: str) -> str:
        """The path that a `dlopen` of a bare name finds. Empty if there is none."""
        process, program = self._process, self._process.program
        if name in process.names:
            return process.names[name].path
        if name not in self._searches:
            result = search(name, program, program, self._root, process.architecture)
            self._searches[name] = result.path if isinstance(result.found, _core.Module) else ""
        return self._searches[name]

    def _from_dependencies(self, name: str) -> Iterator[Supplied]:
        for found in self._with_soname(name, self._dependencies_libraries):
            usage, top = self._package.usage, self._package.short_path(found.path)
            if usage.module_spelling(name) or usage.module_spelling(top.partition("/")[0]):
                yield found

    @cached_property
    def _dependencies_libraries(self) -> dict[str, str]:
        distribution, environment = self._package.distribution, self._package.files.environment
        lines = distribution.requirements if distribution else []
        names = set(map(required_name, lines)) - {self._build.name}
        paths = {}
        for dependency in filter(None, map(environment.distribution, sorted(names))):
            for inside in dependency.libraries:
                paths[os.path.basename(inside)] = os.path.normpath(f"{dependency.site}/{inside}")
        return paths

    def _with_soname(self, name: str, files: Mapping[str, str]) -> Iterator[Supplied]:
        # Wheels hold no symlinks, so libfoo.so.1 may be there as libfoo.so.1.2 or libfoo.so.
        similar = (
            path
            for file, path in files.items()
            if file.startswith(f"{name}.") or name.startswith(f"{file}.")
        )
        for path in filter(None, (files.get(name), *similar)):
            opened = open_accepted(self._root, path, self._build.architecture)
            if isinstance(opened, _core.Module) and name in (os.path.basename(path), opened.soname):
                yield Supplied(opened, path, LOADED_FIRST)

    # By symbol

    def globally_for(
        self, library: PackageLibrary, outcome: Outcome, working: Sequence[PackageLibrary]
    ) -> list[Supplied]:
        """The libraries that define what one lacks, if they may be opened with RTLD_GLOBAL.

        Such a library is not linked to them on purpose.
        """
        names = [symbol.name for symbol in outcome.unresolved if not is_driver_symbol(symbol)]
        is_mapped = all(is_driver_library(need.name) for need in outcome.plan.not_found)
        if not names or outcome.refused or not is_mapped or library.part_of:
            return []
        chosen = []
        for supplied, scope in self._global_candidates(library, names, working):
            places = _core.first_definers(scope, names)
            if any(place is not None for place in places):
                chosen.append(supplied)
                names = [name for name, place in zip(names, places) if place is None]
            if not names:
                break
        return chosen  # Their own dependencies may define the rest.

    def _global_candidates(
        self, library: PackageLibrary, names: Sequence[str], working: Sequence[PackageLibrary]
    ) -> Iterator[tuple[Supplied, list[_core.Module]]]:
        """Each comes with the libraries whose symbols it makes global."""
        for plan in self._opened_globally:
            first = plan.scope[0]
            if first.module is not library.opened:
                scope = [other.module for other in plan.scope]
                yield Supplied(first.module, first.path, LOADED_GLOBALLY), scope
        if any(name in self._build.framework.own_symbols for name in names):
            yield from self._framework_for(library, names)
            return
        for module, path in self._shipped_definers(tuple(names)):
            if self._is_opened_globally(os.path.basename(path), working):
                yield Supplied(module, path, LOADED_GLOBALLY), [module]

    def _shipped_definers(self, names: tuple[str, ...]) -> list[tuple[_core.Module, str]]:
        """The package's libraries that define any of these symbols, if together they define all."""
        if names in self._definers:
            return self._definers[names]
        definers = self._definers[names] = []
        shipped = self._package.opened_libraries
        if None not in _core.first_definers([module for module, _ in shipped], names):
            for module, path in shipped:
                if 0 in _core.first_definers([module], names):
                    definers.append((module, path))
        return definers

    def _framework_for(
        self, library: PackageLibrary, names: Sequence[str]
    ) -> Iterator[tuple[Supplied, list[_core.Module]]]:
        """An extension module may leave the framework unlinked, so as to work without it.

        The native code that imports it then first makes the framework's symbols global.
        """
        inside = library.file.inside
        if library.links_framework or not is_extension_module(inside, library.opened):
            return
        loaded = self._build.imported(self._root).libraries
        if None in _core.first_definers([other.module for other in loaded], names):
            return
        is_named_by_native_code = bool(self._package.native_mentions.libraries_naming(inside))
        if is_named_by_native_code and not self._package.usage.module_naming(inside):
            for other in loaded:
                yield Supplied(other.module, other.path, LOADED_GLOBALLY), [other.module]

    def _is_opened_globally(self, name: str, working: Sequence[PackageLibrary]) -> bool:
        usage = self._package.usage
        if usage.module_spelling(name) and usage.opens_globally:
            return True
        users = (user for user in working if user.name != name)  # Each holds its own soname.
        return any(holds(user.opened, signs_of_library(name))[1] for user in users)

    # How hopeful that was

    def is_left_to_python(self, library: Loaded) -> bool:
        """Whether nothing but the Python that was read could put a library in the process."""
        if library not in self._left_to_python:
            self._left_to_python[library] = self._only_python_can_open(library)
        return self._left_to_python[library]

    def _only_python_can_open(self, library: Loaded) -> bool:
        stem = signs_of_library(os.path.basename(library.path))[0]
        is_shipped = False
        for module, _ in self._package.opened_libraries:
            if module is library.module:
                is_shipped = True
            elif library.name not in module.needed and holds(module, [stem])[0]:
                return False
        return is_shipped or self._is_seen_opened(library)

    def _is_seen_opened(self, library: Loaded) -> bool:
        return library.module in self._seen_opened

    @cached_property
    def _seen_opened(self) -> set[_core.Module]:
        modules = set()
        for plan in self._opened:
            for library in plan.scope:
                if library.how != LOADED_FIRST:  # To need a library does not count as opening it.
                    modules.add(library.module)
        return modules

    def is_only_named(self, library: Loaded) -> bool:
        """Whether the Python names a library, although its import was not seen to open that."""
        inside = self._package.short_path(library.path)
        return bool(self._package.usage.module_naming(inside)) and not self._is_seen_opened(library)
