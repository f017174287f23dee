"""The libraries in a process, and which ones a `dlopen` would add (rules 1, 2 and 13)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from abicheck_ops import _core
from abicheck_ops.files.root import Root
from abicheck_ops.loader import standins
from abicheck_ops.loader.search import Loaded, Opened, Search, accept, denial, expand, search

LOADED_FIRST = "loaded first"
LOADED_GLOBALLY = "loaded first, with RTLD_GLOBAL"
ASSUMED = "assumed present"


class Supplied(NamedTuple):
    module: Opened
    path: str
    how: str


# Offers a library for a name, in ways that the loader's own search does not know.
Supplier = Callable[[str], Optional[Supplied]]


class NotFound(NamedTuple):
    name: str
    needed_by: Loaded
    search: Search


class Refused(NamedTuple):
    path: str
    refusal: _core.Refusal


@dataclass(eq=False)
class LoadPlan:
    """The libraries that one `dlopen` involves."""

    scope: list[Loaded] = field(default_factory=list)  # the opened one, then breadth first
    added: list[Loaded] = field(default_factory=list)  # those that were not loaded before
    names: dict[str, Loaded] = field(default_factory=dict)  # the names that the added ones go by
    not_found: list[NotFound] = field(default_factory=list)
    refused: list[Refused] = field(default_factory=list)
    inherits_rpath: bool = False  # whether the RPATH of a library that needs this one could matter
    base: LoadPlan | None = None  # the plan of a dependency that this one extends; see reuse.py

    @property
    def is_complete(self) -> bool:
        return not self.not_found and not self.refused


def supply_nothing(name: str) -> None:
    return None


class Process:
    """A program and what it has loaded. Planning a `dlopen` leaves it unchanged."""

    def __init__(
        self,
        program: Supplied,
        root: Root,
        architecture: int,
        stored: Supplier = supply_nothing,
        fallback: Supplier = supply_nothing,
    ) -> None:
        """`stored` is asked before any search, and `fallback` after one that fails."""
        assert isinstance(program.module, _core.Module)
        self.program = Loaded(program.module, program.path, None, program.how)
        self.architecture = architecture
        self.has_interpreter = not isinstance(program.module, _core.StandinModule)
        self.loaded: list[Loaded] = []
        self.names: dict[str, Loaded] = {}
        self.global_scope: list[Loaded] = []
        self.stored = stored
        self._plans: dict[Loaded, LoadPlan] = {}
        self.by_module: dict[_core.Module, Loaded] = {}
        planner = Planner(self, root, fallback)
        planner.start(self.program, root.preloads)
        self.startup = planner.finish()
        self.commit(self.startup, is_global=True)

    def plan(
        self, opened: Opened, path: str, root: Root, fallback: Supplier = supply_nothing
    ) -> LoadPlan:
        return self.begin(opened, path, root, fallback).finish()

    def begin(
        self,
        opened: Opened,
        path: str,
        root: Root,
        fallback: Supplier = supply_nothing,
        global_first: Sequence[Supplied] = (),
    ) -> Planner:
        """Plans a `dlopen` as far as the library's direct needs.

        `global_first` are libraries that are opened with RTLD_GLOBAL just before it.
        """
        if isinstance(opened, _core.Module) and (present := self.by_module.get(opened)):
            plan = self._plans[present]
            # It is relocated already, so its verdict is that of the call that loaded it.
            if plan.scope[0] is not present:
                others = [library for library in plan.scope if library is not present]
                plan = LoadPlan([present, *others], [present])
            return Planner(self, root, fallback, plan)
        opened = accept(denial(root, path) or opened, self.architecture)
        if isinstance(opened, _core.Refusal):
            return Planner(self, root, fallback, LoadPlan(refused=[Refused(path, opened)]))
        planner = Planner(self, root, fallback)
        planner.start(Loaded(opened, path, None, "opened"), (), global_first)
        return planner

    def commit(self, plan: LoadPlan, is_global: bool) -> None:
        """Carries the plan out, with RTLD_GLOBAL or RTLD_LOCAL."""
        for library in plan.added:
            if library.module not in self.by_module:
                self.loaded.append(library)
                self.by_module[library.module] = library
                self._plans[library] = plan
        self.names = {**plan.names, **self.names}
        if is_global:
            self.global_scope += [new for new in plan.scope if new not in self.global_scope]


class Planner:
    """Works out one LoadPlan, breadth first. Given a `finished` plan, it has nothing to do."""

    def __init__(
        self, process: Process, root: Root, fallback: Supplier, finished: LoadPlan | None = None
    ) -> None:
        self._process = process
        self._root = root
        self._fallback = fallback
        self.plan = finished or LoadPlan()
        self.is_finished = finished is not None
        self._added: dict[_core.Module, Loaded] = {}
        self._failed: set[str] = set()

    def start(
        self, first: Loaded, preloads: Sequence[str], global_first: Sequence[Supplied] = ()
    ) -> None:
        self.plan.scope.append(self._add(first))
        for module, path, how in global_first:
            if isinstance(module, _core.Module):
                first.needs.append(self._add(Loaded(module, path, None, how)))
        for name in preloads:
            self._link(name, first, required=False)
        self._link_needs(first)

    def finish(self) -> LoadPlan:
        """Links the needs of every library that the plan comes to hold, and returns the plan."""
        if self.is_finished:
            return self.plan
        scope = self.plan.scope
        seen = set(scope)
        for library in scope:  # It grows as it is walked.
            if library is not scope[0] and library.module in self._added:
                self._link_needs(library)
            for need in library.needs:
                if need not in seen:
                    seen.add(need)
                    scope.append(need)
        self.is_finished = True
        return self.plan

    def _link_needs(self, library: Loaded) -> None:
        for name in library.module.auxiliaries:
            self._link(name, library, required=False)
        for name in library.module.needed:
            self._link(name, library, required=True)

    def _add(self, library: Loaded) -> Loaded:
        self._added[library.module] = library
        self.plan.added.append(library)
        for name in filter(None, (library.path, library.module.soname)):
            self.plan.names.setdefault(name, library)
        return library

    def _link(self, needed: str, requester: Loaded, required: bool) -> None:
        name = expand(needed, requester, self._root)
        library = self._process.names.get(name) or self.plan.names.get(name)
        if library is None:
            library = self._load(name, requester, required)
        if library is not None:
            self.plan.names.setdefault(needed, library)
            requester.needs.append(library)

    def _load(self, name: str, requester: Loaded, required: bool) -> Loaded | None:
        """Returns the library for a name that none goes by yet, or records why there is none."""
        supplied = self._process.stored(name) or self._find(name, requester, required)
        if supplied is None:
            return None
        module, path, how = supplied
        if isinstance(module, _core.Refusal):
            if required and name not in self._failed:
                self._failed.add(name)
                self.plan.refused.append(Refused(path, module))
            return None
        known = self._process.by_module.get(module) or self._added.get(module)
        parent = None if how == LOADED_FIRST else requester
        return known or self._add(Loaded(module, path, parent, how))

    def _find(self, name: str, requester: Loaded, required: bool) -> Supplied | None:
        """Searches as the loader does. A required library may then be assumed or supplied."""
        process = self._process
        result = search(name, requester, process.program, self._root, process.architecture)
        if requester.module.runpath is None and result.how != "RPATH":
            self.plan.inherits_rpath = True
        if result.found is not None:
            return Supplied(result.found, result.path, result.how)
        if not required:
            return None
        supplied = self._assume(name, result) or self._fallback(name)
        if supplied is None and name not in self._failed:
            self._failed.add(name)
            self.plan.not_found.append(NotFound(name, requester, result))
        return supplied

    def _assume(self, name: str, failed: Search) -> Supplied | None:
        """Returns a stand-in for a library that was not found, if it will be there at run time."""
        is_python = standins.is_libpython(name) and not self._process.has_interpreter
        if is_python or self._is_promised(name, failed):
            return assume(name, self._root.own_runtime(name))
        return None

    def _is_promised(self, name: str, failed: Search) -> bool:
        if self._root.promises(name, self._process.architecture):
            return True
        for _, folders in failed.looked:
            if any(self._root.will_have(f"{folder}/{name}") for folder in folders):
                return True
        return False


def assume(name: str, likeness: _core.Module | None = None) -> Supplied:
    return Supplied(standins.standin(name, likeness), name, ASSUMED)
