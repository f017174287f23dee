"""The state of an import that is being followed: where it is, and what it has done so far.

Conditions count from the start of the present module. What a module does is thus worked out once,
and replayed wherever it is imported.

An exception that some enclosing `try` may catch is followed exactly. One that nothing can catch
ends the import, so what happens after it does not matter. It is noted, and then reading goes on as
if it had not been raised. That keeps conditions small, and finds every library that would fail the
import, not just the first.
"""

from __future__ import annotations

import ast
import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Union

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition
from abicheck_ops.imports.interpreter.choices import ABOUT_LIBRARIES, Choices
from abicheck_ops.imports.interpreter.values import (
    UNBOUND,
    Either,
    Error,
    Module,
    Scope,
    Unknown,
    Value,
    Visit,
    list_of,
)
from abicheck_ops.imports.reading import FRAMEWORKS, Ask, Lost, Open
from abicheck_ops.imports.surroundings import Surroundings

Effect = Union[Open, Lost, Error]
# An exception is kept only if its condition has one of these. Others are the Python's own affair.
WORTH_KEEPING = ABOUT_LIBRARIES | Ask.FACT | Ask.FRAMEWORK
ANY_CLASS = ("BaseException",)
_RAISED_BY_CHECKS = ("AssertionError", "KeyError", "SystemExit", "TypeError", "ValueError")


@dataclass
class Guard:
    """An enclosing `try` or `with`. Each entry of `clauses` has the classes that one catches."""

    clauses: Sequence[Collection[str]]
    frame: Frame
    # Code that is not read may raise what a clause is there for. Once is enough to say so.
    expects_unread_code: bool = False
    # Where the code went on after the last exception of each class that unknown values led to,
    # and how many libraries had been opened by then.
    doubts: dict[str, tuple[Condition, int]] = field(default_factory=dict)


@dataclass
class Loop:
    broken: Condition = NEVER
    continued: Condition = NEVER


@dataclass
class Frame:
    """One call, or the run of one module."""

    scope: Scope
    results: list[tuple[Condition, Value]] = field(default_factory=list)
    returned: Condition = NEVER
    loops: list[Loop] = field(default_factory=list)
    on_yield: Visit | None = None


class State(Choices, ABC):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__()
        self.surroundings = surroundings
        self.tests: list[tuple[Condition, str, ast.AST, str]] = []  # each with its words and module
        self.dead = NEVER  # where the present statement has ended the import
        self.effects: list[tuple[Condition, Effect]] = []  # of the present module, in order
        self.guards: list[Guard] = []
        self.own_guards = 0  # how many of those are in the modules that import the present one
        self.module: Module  # that is being imported
        self.frame: Frame
        self.context = ALWAYS  # the condition under which that module is imported
        self.place: ast.AST = ast.Pass()  # the call that is being made
        self.callers: list[Frame] = []
        self.handled: Value = None  # the exception of the present `except` clause
        self.opened = 0  # how many attempts to open a library there have been
        self.opened_names: dict[str, Condition] = {}  # each with when it is opened
        self.open_loops = 0  # how many loops there have been over items that are not all known
        self.defined_operators: set[str] = set()  # without their namespaces
        self.has_written = False  # whether it may have made files, as a build on first use does
        self.dlopen_flags: Value = 2  # RTLD_NOW
        self.import_path = list_of(surroundings.import_path)
        self.environment: dict[str, Value] = {}  # the variables that it has read or set
        self.modules: dict[str, Value] = {}
        self.modules_taken_out: set[str] = set()  # of `sys.modules`, by their own code
        self.has_import_hooks = False  # whether modules may exist that are not files

    # What the later layers add

    @abstractmethod
    def call(self, callee: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str) -> Value: ...

    @abstractmethod
    def has_attribute(self, owner: Value, name: str) -> Condition: ...

    @abstractmethod
    def set_attribute(self, owner: Value, name: str, value: Value) -> None: ...

    @abstractmethod
    def iterate(self, iterable: Value, visit: Visit) -> None: ...

    @abstractmethod
    def import_module(self, name: str) -> Value: ...

    @abstractmethod
    def run_file(self, name: str, path: str) -> Value: ...

    @abstractmethod
    def run_text(self, text: str) -> None: ...

    @abstractmethod
    def guarded(
        self, body: Callable[[], object], classes: Collection[str], handle: Visit
    ) -> None: ...

    @abstractmethod
    def enter(self, manager: Value, body: Visit) -> None: ...

    # Questions and variables

    def is_installed(self, top: str) -> Condition:
        """For a top-level module whose file was not found, or that is a framework's."""
        if top in FRAMEWORKS:
            return self.ask_once(Ask.FRAMEWORK, top)
        is_standard = self.surroundings.is_standard(top)
        if is_standard:
            return ALWAYS
        if is_standard is None or self.has_import_hooks or not self.surroundings.knows_all_modules:
            return self.ask_once(Ask.OTHER, f"import {top}")
        return NEVER

    def note_test(self, holds: Condition, node: ast.AST, words: str = "`{}`") -> None:
        if holds > ALWAYS:
            self.tests.append((holds, words, node, self.frame.scope.module.name))

    def one_of(self, options: Sequence[Value], words: str) -> Value:
        """Any of these, for a reason that the files do not show. None is an `Either`."""
        parts, rest = [], ALWAYS
        for option in options[1:]:
            chosen = self.logic.both(self.ask(Ask.OTHER), rest)
            self.note_test(chosen, self.place, words)
            parts.append((chosen, option))
            rest = self.logic.without(rest, chosen)
        return Either([(rest, options[0]), *parts]) if parts else options[0]

    def assign(self, scope: Scope, name: str, value: Value) -> None:
        """Sets a variable under the present condition."""
        when = self.here
        if scope.module is not self.module and scope is not self.frame.scope:
            when = self.logic.both(when, self.context)
        elif when != scope.start and scope is self.frame.scope:
            # It does not matter what the variable holds where the call is over.
            when = self.logic.either(when, self.logic.either(self.frame.returned, self.dead))
        when = self.logic.given(when, scope.start)
        if when != ALWAYS:
            value = self.pick(when, value, scope.variables.get(name, UNBOUND))
        scope.variables[name] = value

    # Effects

    def lose(self, reason: str, libraries: Iterable[str] = ()) -> None:
        self.effects.append((self.here, Lost(NEVER, reason, tuple(libraries))))

    def error(self, *classes: str, message: Value = "", **attributes: Value) -> Error:
        return Error(lineage(classes), self.frame.scope.module.name, message, attributes)

    def fail(self, when: Condition, error: Error) -> None:
        """Raises an exception wherever a condition holds, and goes on elsewhere."""
        raised = self.logic.both(when, self.here)
        if not raised:
            return
        guard = self.guard_for(error)
        if not guard and self._is_idle_check(raised, error):
            return
        if guard and self._is_one_more_doubt(guard, raised, error):
            return
        if guard:
            self.effects.append((raised, error))
            self.here = self.logic.without(self.here, when)
            return
        tags = self.logic.tags[raised] | self.logic.tags[self.context]
        if raised == ALWAYS or tags & WORTH_KEEPING:
            self.effects.append((raised, error))

    def _is_idle_check(self, raised: Condition, error: Error) -> bool:
        """In a skimmed package, a check of some value that is not known is taken to pass."""
        is_check = self.surroundings.files.is_plain and error.classes[0] in _RAISED_BY_CHECKS
        return is_check and self.logic.depth[raised] > 0

    def throw(self, error: Error) -> None:
        """Raises an exception, and so leaves the present block."""
        self.fail(ALWAYS, error)
        self.dead = self.logic.either(self.dead, self.here)
        self.here = NEVER

    def guard_for(self, error: Error) -> Guard | None:
        for guard in reversed(self.guards):
            if any(catches(clause, error) for clause in guard.clauses):
                return guard
        return None

    def _is_one_more_doubt(self, guard: Guard, raised: Condition, error: Error) -> bool:
        """Code checks its arguments all the time. A distant `try` needs to hear of just one."""
        logic, name = self.logic, error.classes[0]
        start, opened = guard.doubts.get(name, (ALWAYS, -1))
        is_doubt = logic.tags[logic.given(raised, start)] == Ask.OTHER
        if is_doubt and opened == self.opened and self.frame is not guard.frame:
            return True
        if logic.tags[raised] & Ask.OTHER:
            guard.doubts[name] = logic.without(self.here, raised) or start, self.opened
        return False

    def perhaps_guarded(self, body: Callable[[], object]) -> None:
        """For a body that runs inside code which is not read, and may swallow its exception."""
        place = self.place

        def handle(error: Value) -> None:
            swallows = self.ask(Ask.OTHER)
            self.note_test(swallows, place, "`{}` swallows the failure")
            self.each(error, lambda option: self.fail(self.logic.negate(swallows), option))

        self.guarded(body, ["Exception"], handle)

    def run_unread_code(self) -> None:
        """Allows for the exceptions that the nearest `try` expects of a call that is not read."""
        guard = self.guards[-1] if len(self.guards) > self.own_guards else None
        if guard is None or not guard.expects_unread_code:
            return
        guard.expects_unread_code = False
        for clause in guard.clauses:
            raises = self.ask_once(Ask.OTHER, detail=" ".join(clause), turn=id(self.place))
            self.note_test(raises, self.place, "`{}` raises an exception")
            self.fail(raises, self.error(*sorted(clause), message=Unknown()))


def lineage(classes: Sequence[str]) -> list[str]:
    """These exception classes, and the bases of those that are built in."""
    names = list(classes)
    for name in classes:
        names += (base.__name__ for base in getattr(getattr(builtins, name, None), "__mro__", ()))
    if "BaseException" not in names:
        names += ["Exception", "BaseException"]
    if "OSError" in names:
        names += ["IOError", "EnvironmentError"]
    return names


def catches(clause: Collection[str], error: Error) -> bool:
    return any(name in clause for name in error.classes)
