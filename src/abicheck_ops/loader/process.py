"""The libraries in a process, and which ones a `dlopen` would add (rules 1, 2 and 13)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from abicheck_ops import _core
from abicheck_ops.loader import standins
from abicheck_ops.loader.search import Loaded, Opened, Search, accept, expand, search
from abicheck_ops.root.root import Root

LOADED_FIRST = "loaded first"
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


@dataclass
class LoadPlan:
    """The libraries that one `dlopen` involves."""

    scope: list[Loaded] = field(default_factory=list)  # the opened one, then breadth first
    added: list[Loaded] = field(default_factory=list)  # those that were not loaded before
    names: dict[str, Loaded] = field(default_factory=dict)  # the names that the added ones go by
    not_found: list[NotFound] = field(default_factory=list)
    refused: list[Refused] = field(default_factory=list)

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
        self.startup = _Planner(self, root, fallback).run(self.program, root.preloads)
        self.commit(self.startup, is_global=True)

    def plan(
        self, opened: Opened, path: str, root: Root, fallback: Supplier = supply_nothing
    ) -> LoadPlan:
        if isinstance(opened, _core.Module) and (present := self.by_module.get(opened)):
            earlier = self._plans[present]
            # It is relocated already, so its verdict is that of the call that loaded it.
            if earlier.scope[0] is present:
                return earlier
            others = [library for library in earlier.scope if library is not present]
            return LoadPlan([present, *others], [present])
        opened = accept(opened, self.architecture)
        if isinstance(opened, _core.Refusal):
            return LoadPlan(refused=[Refused(path, opened)])
        return _Planner(self, root, fallback).run(Loaded(opened, path, None, "opened"), [])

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


class _Planner:
    def __init__(self, process: Process, root: Root, fallback: Supplier) -> None:
        self._process = process
        self._root = root
        self._fallback = fallback
        self._plan = LoadPlan()
        self._added: dict[_core.Module, Loaded] = {}
        self._failed: set[str] = set()

    def run(self, first: Loaded, preloads: list[str]) -> LoadPlan:
        scope = self._plan.scope
        scope.append(self._add(first))
        seen = {first}
        for library in scope:
            if library.module in self._added:
                module = library.module
                for name in (*(preloads if library is first else ()), *module.auxiliaries):
                    self._link(name, library, required=False)
                for name in module.needed:
                    self._link(name, library, required=True)
            for need in library.needs:
                if need not in seen:
                    seen.add(need)
                    scope.append(need)
        return self._plan

    def _add(self, library: Loaded) -> Loaded:
        self._added[library.module] = library
        self._plan.added.append(library)
        for name in filter(None, (library.path, library.module.soname)):
            self._plan.names.setdefault(name, library)
        return library

    def _link(self, needed: str, requester: Loaded, required: bool) -> None:
        name = expand(needed, requester, self._root)
        library = self._process.names.get(name) or self._plan.names.get(name)
        if library is None:
            library = self._load(name, requester, required)
        if library is not None:
            self._plan.names.setdefault(needed, library)
            requester.needs.append(library)

    def _load(self, name: str, requester: Loaded, required: bool) -> Loaded | None:
        supplied = self._process.stored(name)
        if supplied is None:
            result = search(
                name, requester, self._process.program, self._root, self._process.architecture
            )
            if result.found is not None:
                supplied = Supplied(result.found, result.path, result.how)
            elif required:
                supplied = self._assume(name) or self._fallback(name)
            if supplied is None:
                if required and name not in self._failed:
                    self._failed.add(name)
                    self._plan.not_found.append(NotFound(name, requester, result))
                return None
        module, path, how = supplied
        if isinstance(module, _core.Refusal):
            if required and name not in self._failed:
                self._failed.add(name)
                self._plan.refused.append(Refused(path, module))
            return None
        known = self._process.by_module.get(module) or self._added.get(module)
        parent = None if how == LOADED_FIRST else requester
        return known or self._add(Loaded(module, path, parent, how))

    def _assume(self, name: str) -> Supplied | None:
        is_python = standins.is_libpython(name) and not self._process.has_interpreter
        is_promised = self._root.promises(name, self._process.architecture)
        return assume(name) if is_python or is_promised else None


def assume(name: str) -> Supplied:
    return Supplied(standins.standin(name), name, ASSUMED)
