"""The libraries in a process, and which ones a `dlopen` would add (rules 1, 2 and 13)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from abicheck_ops import _core
from abicheck_ops.loader import standins
from abicheck_ops.loader.search import Loaded, Search, accept, expand, search
from abicheck_ops.loader.system import Opened, System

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
class Plan:
    """The libraries that one `dlopen` involves."""

    scope: list[Loaded] = field(default_factory=list)  # the opened one, then breadth first
    fresh: list[Loaded] = field(default_factory=list)  # those that it loads
    names: dict[str, Loaded] = field(default_factory=dict)  # that those answer to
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
        system: System,
        stored: Supplier = supply_nothing,
        fallback: Supplier = supply_nothing,
    ) -> None:
        """`stored` is asked before any search, and `fallback` after one that fails."""
        assert isinstance(program.module, _core.Module)
        self.program = Loaded(program.module, program.path, None, program.how)
        self.has_interpreter = not isinstance(program.module, _core.StandinModule)
        self.loaded: list[Loaded] = []
        self.names: dict[str, Loaded] = {}
        self.global_scope: list[Loaded] = []
        self._stored = stored
        self._plans: dict[Loaded, Plan] = {}
        self._by_module: dict[_core.Module, Loaded] = {}
        self.startup = _Planner(self, system, fallback).run(self.program, system.preloads)
        self.commit(self.startup, is_global=True)

    def plan(
        self, opened: Opened, path: str, system: System, fallback: Supplier = supply_nothing
    ) -> Plan:
        if isinstance(opened, _core.Module) and (present := self._by_module.get(opened)):
            earlier = self._plans[present]
            # It is relocated already, so its verdict is that of the call that loaded it.
            if earlier.scope[0] is present:
                return earlier
            others = [library for library in earlier.scope if library is not present]
            return Plan([present, *others], [present])
        opened = accept(opened, system.architecture)
        if isinstance(opened, _core.Refusal):
            return Plan(refused=[Refused(path, opened)])
        return _Planner(self, system, fallback).run(Loaded(opened, path, None, "opened"), [])

    def commit(self, plan: Plan, is_global: bool) -> None:
        for library in plan.fresh:
            if library.module not in self._by_module:
                self.loaded.append(library)
                self._by_module[library.module] = library
                self._plans[library] = plan
        self.names = {**plan.names, **self.names}
        if is_global:
            self.global_scope += [each for each in plan.scope if each not in self.global_scope]


class _Planner:
    def __init__(self, process: Process, system: System, fallback: Supplier) -> None:
        self._process = process
        self._system = system
        self._fallback = fallback
        self._plan = Plan()
        self._fresh: dict[_core.Module, Loaded] = {}
        self._failed: set[str] = set()

    def run(self, root: Loaded, preloads: list[str]) -> Plan:
        scope = self._plan.scope
        scope.append(self._add(root))
        seen = {root}
        for library in scope:
            if library.module in self._fresh:
                module = library.module
                for name in (*(preloads if library is root else ()), *module.auxiliaries):
                    self._link(name, library, required=False)
                for name in module.needed:
                    self._link(name, library, required=True)
            for need in library.needs:
                if need not in seen:
                    seen.add(need)
                    scope.append(need)
        return self._plan

    def _add(self, library: Loaded) -> Loaded:
        self._fresh[library.module] = library
        self._plan.fresh.append(library)
        for name in filter(None, (library.path, library.module.soname)):
            self._plan.names.setdefault(name, library)
        return library

    def _link(self, needed: str, requester: Loaded, required: bool) -> None:
        name = expand(needed, requester, self._system)
        library = self._process.names.get(name) or self._plan.names.get(name)
        if library is None:
            library = self._load(name, requester, required)
        if library is not None:
            self._plan.names.setdefault(needed, library)
            requester.needs.append(library)

    def _load(self, name: str, requester: Loaded, required: bool) -> Loaded | None:
        supplied = self._process._stored(name)
        if supplied is None:
            result = search(name, requester, self._process.program, self._system)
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
        known = self._process._by_module.get(module) or self._fresh.get(module)
        parent = None if how == LOADED_FIRST else requester
        return known or self._add(Loaded(module, path, parent, how))

    def _assume(self, name: str) -> Supplied | None:
        is_python = standins.is_libpython(name) and not self._process.has_interpreter
        return assume(name) if is_python or self._system.promises(name) else None


def assume(name: str) -> Supplied:
    return Supplied(standins.standin(name), name, ASSUMED)
