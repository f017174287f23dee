"""Runs statements: branches, loops, `try`, `with` and definitions."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition
from abicheck_ops.imports.interpreter import operators
from abicheck_ops.imports.interpreter.calls import own_nodes
from abicheck_ops.imports.interpreter.expressions import Expressions
from abicheck_ops.imports.interpreter.models import containers
from abicheck_ops.imports.interpreter.models.runtime import exception_names
from abicheck_ops.imports.interpreter.models.table import model_for
from abicheck_ops.imports.interpreter.state import ANY_CLASS, Guard, Loop, catches
from abicheck_ops.imports.interpreter.values import (
    UNBOUND,
    Class,
    Error,
    External,
    Function,
    Instance,
    Items,
    Manager,
    Module,
    Native,
    Record,
    Scope,
    Unknown,
    Value,
    Visit,
)
from abicheck_ops.imports.parsing import LOADER_WORDS
from abicheck_ops.imports.reading import FRAMEWORKS, Ask, Open
from abicheck_ops.imports.surroundings import Surroundings

Raised = list[tuple[Condition, Error]]
_MOST_OPEN_TURNS = 3  # of a `while` loop whose end cannot be settled
_MOST_SETTLED_TURNS = 200


class Statements(Expressions):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._runners: dict[str, Callable[[Any, Scope], None]] = {
            "AnnAssign": self._assign,
            "Assert": self._assert,
            "Assign": self._assign,
            "AsyncFunctionDef": self._define_coroutine,
            "AugAssign": self._augment,
            "Break": self._break,
            "ClassDef": self._define,
            "Continue": self._continue,
            "Delete": self._delete,
            "Expr": self._expression,
            "For": self._for,
            "FunctionDef": self._define,
            "Global": self._share,
            "If": self._if,
            "Import": self.run_import,
            "ImportFrom": self.run_import_from,
            "Match": self._match,
            "Nonlocal": self._share,
            "Raise": self._raise,
            "Return": self._return,
            "Try": self._try,
            "TryStar": self._try,
            "While": self._while,
            "With": self._with,
        }

    @abstractmethod
    def run_import(self, node: ast.Import, scope: Scope) -> None: ...

    @abstractmethod
    def run_import_from(self, node: ast.ImportFrom, scope: Scope) -> None: ...

    def run(self, block: Sequence[ast.stmt], scope: Scope) -> None:
        for statement in block:
            if self.is_too_unsure:
                self._leave_with(Unknown())
            if not self.here:
                return
            self.spend()
            dead = self.dead
            if runner := self._runners.get(type(statement).__name__):
                runner(statement, scope)
            if self.dead != dead and self.here:  # See state.py for why it goes on from there.
                self.here = self.logic.either(self.here, self.logic.without(self.dead, dead))
                self.dead = dead

    # Simple statements

    def _expression(self, node: ast.Expr, scope: Scope) -> None:
        if not isinstance(node.value, ast.Constant):
            self.evaluate(node.value, scope)

    def _assign(self, node: ast.Assign | ast.AnnAssign, scope: Scope) -> None:
        if node.value is not None:
            value = self.evaluate(node.value, scope)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if self.here:
                    self.bind(target, value, scope)

    def _augment(self, node: ast.AugAssign, scope: Scope) -> None:
        def combine(left: Value, right: Value) -> Value:
            if isinstance(left, Items) and isinstance(node.op, (ast.Add, ast.BitOr)):
                containers.extend(self, left, right)
                return left
            return operators.combine(self, node.op, left, right)

        operands = [self.evaluate(node.target, scope), self.evaluate(node.value, scope)]
        self.bind(node.target, self.each_of(operands, combine), scope)

    def _delete(self, node: ast.Delete, scope: Scope) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                self.bind(target, UNBOUND, scope)

    def _share(self, node: ast.Global | ast.Nonlocal, scope: Scope) -> None:
        for name in node.names:
            home = scope.module.scope if isinstance(node, ast.Global) else scope.outer
            while home and home.outer and name not in home.variables:
                home = home.outer
            scope.shared[name] = home or scope

    def _return(self, node: ast.Return, scope: Scope) -> None:
        self._leave_with(self.evaluate(node.value, scope))

    def _leave_with(self, value: Value) -> None:
        if self.here:
            self.frame.results.append((self.here, value))
            self.frame.returned = self.logic.either(self.frame.returned, self.here)
            self.here = NEVER

    def _raise(self, node: ast.Raise, scope: Scope) -> None:
        def throw(raised: Value) -> Value:
            if isinstance(raised, (Class, External)):
                raised = self.call(raised, [], {})
            if not isinstance(raised, Error):
                raised = self.error("Exception", message=Unknown())
            is_new = raised.module == scope.module.name and isinstance(node.exc, ast.Call)
            raised.is_deliberate |= is_new
            self.throw(raised)

        self.each(self.evaluate(node.exc, scope) if node.exc else self.narrow(self.handled), throw)

    def _assert(self, node: ast.Assert, scope: Scope) -> None:
        error = self.error("AssertionError", message=Unknown())
        error.is_deliberate = True
        self.fail(self.logic.negate(self.test(node.test, scope)), error)

    # Branches

    def _if(self, node: ast.If, scope: Scope) -> None:
        """A chain of `elif`s is a loop here, so that its length is not limited."""
        logic, finished = self.logic, NEVER
        while self.here:
            holds = self.test(node.test, scope)
            otherwise, self.here = logic.without(self.here, holds), logic.both(holds, self.here)
            self.run(node.body, scope)
            finished, self.here = logic.either(self.here, finished), otherwise
            if len(node.orelse) != 1 or not isinstance(node.orelse[0], ast.If):
                self.run(node.orelse, scope)
                break
            node = node.orelse[0]
        self.here = logic.either(self.here, finished)

    def _match(self, node: Any, scope: Scope) -> None:
        """Python 3.9 has no classes for its nodes."""
        logic, finished, subject = self.logic, NEVER, self.evaluate(node.subject, scope)
        for case in node.cases:
            holds = self._matches(case.pattern, subject, scope)
            self.note_test(holds, case.pattern, "`case {}` matches")
            if case.guard:
                holds = logic.both(holds, self.test(case.guard, scope))
            otherwise, self.here = logic.without(self.here, holds), logic.both(holds, self.here)
            self.run(case.body, scope)
            finished, self.here = logic.either(self.here, finished), otherwise
        self.here = logic.either(self.here, finished)

    def _matches(self, pattern: Any, subject: Value, scope: Scope) -> Condition:
        kind = type(pattern).__name__
        if kind == "MatchValue":
            return self.compare(ast.Eq(), subject, self.evaluate(pattern.value, scope))
        if kind == "MatchSingleton":
            return self.compare(ast.Is(), subject, pattern.value)
        if kind == "MatchOr":
            return self.logic.any_of(self._matches(it, subject, scope) for it in pattern.patterns)
        is_capture = kind == "MatchAs" and pattern.pattern is None
        for inner in ast.walk(pattern):
            if name := getattr(inner, "name", None):
                self.assign(scope, name, subject if is_capture else Unknown())
        return ALWAYS if is_capture else self.ask(Ask.OTHER)

    # Loops

    def _turn(self, body: Sequence[ast.stmt], loop: Loop, scope: Scope) -> None:
        self.frame.loops.append(loop)
        self.run(body, scope)
        self.frame.loops.pop()
        self.here, loop.continued = self.logic.either(self.here, loop.continued), NEVER

    def _for(self, node: ast.For, scope: Scope) -> None:
        loop, opened = Loop(), self.open_loops
        iterable = self.evaluate(node.iter, scope)
        start = self.here

        def turn(item: Value) -> None:
            if isinstance(item, Unknown) and self.here != start:
                self.note_test(self.here, node.iter, "`{}` has such an item")
            self.bind(node.target, item, scope)
            self._turn(node.body, loop, scope)

        self.iterate(iterable, turn)
        if self.open_loops != opened:
            self._forget(node, scope)
        self.run(node.orelse, scope)
        self.here = self.logic.either(self.here, loop.broken)

    def _while(self, node: ast.While, scope: Scope) -> None:
        logic, loop, ended = self.logic, Loop(), NEVER
        open_turns = 0
        for _ in range(_MOST_SETTLED_TURNS):
            start = self.here
            holds = self.test(node.test, scope)
            ended = logic.either(ended, logic.without(self.here, holds))
            self.here = logic.both(holds, self.here)
            self._turn(node.body, loop, scope)
            open_turns += bool(logic.tags[logic.without(start, self.here)] & Ask.OTHER)
            if not self.here or open_turns == _MOST_OPEN_TURNS:
                break
        if self.here:
            self.open_loops += 1
            self._forget(node, scope)
        self.here = logic.either(self.here, ended)
        self.run(node.orelse, scope)
        self.here = logic.either(self.here, loop.broken)

    def _forget(self, loop: ast.For | ast.While, scope: Scope) -> None:
        """After turns that were not read, what the loop counts or adds to is not known."""
        for node in own_nodes(loop):
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                self.bind(node.target, Unknown(), scope)

    def _break(self, node: ast.Break, scope: Scope) -> None:
        for loop in self.frame.loops[-1:]:
            loop.broken = self.logic.either(loop.broken, self.here)
        self.here = NEVER

    def _continue(self, node: ast.Continue, scope: Scope) -> None:
        for loop in self.frame.loops[-1:]:
            loop.continued = self.logic.either(loop.continued, self.here)
        self.here = NEVER

    # Exceptions

    def _attempt(self, body: Callable[[], object], guard: Guard) -> list[Raised]:
        """Runs a body, and takes from its effects the exceptions that each clause catches."""
        start = len(self.effects)
        self.guards.append(guard)
        body()
        self.guards.pop()
        caught: list[Raised] = [[] for _ in guard.clauses]
        others = []
        for when, effect in self.effects[start:]:
            for clause, raised in zip(guard.clauses, caught):
                if isinstance(effect, Error) and catches(clause, effect):
                    raised.append((when, effect))
                    break
            else:
                others.append((when, effect))
        self.spend(len(others) // 16)
        self.effects[start:] = others
        return caught

    def _handle(self, raised: Raised, handle: Visit) -> None:
        """Runs a handler where there was an exception, and goes on from there too."""
        if raised:
            survived, self.here = self.here, self.logic.any_of(when for when, _ in raised)
            outer, self.handled = self.handled, self._one_exception(raised)
            handle(self.handled)
            self.handled, self.here = outer, self.logic.either(self.here, survived)

    def _one_exception(self, raised: Raised) -> Value:
        """Where there are many, those of one class are taken as one."""
        if len(raised) <= 16:
            return self.merge(raised)
        first: dict[str, Error] = {}
        for _, error in raised:
            first.setdefault(error.classes[0], replace(error, message=Unknown(), attributes={}))
        return self.merge([(when, first[error.classes[0]]) for when, error in raised])

    def guarded(self, body: Callable[[], object], classes: Collection[str], handle: Visit) -> None:
        self._handle(self._attempt(body, Guard([classes], self.frame))[0], handle)

    def _try(self, node: ast.Try, scope: Scope) -> None:
        if not node.finalbody:
            self._try_except(node, scope)
            return
        logic, start, raised, first = self.logic, self.here, [], len(self.effects)
        jumps, was_dead = (ast.Return, ast.Break, ast.Continue), self.dead
        if any(isinstance(it, jumps) for it in own_nodes(ast.Module(node.finalbody, []))):
            # Leaving `finally` early drops any exception.
            (raised,) = self._attempt(
                lambda: self._try_except(node, scope), Guard([ANY_CLASS], self.frame)
            )
        else:
            self._try_except(node, scope)
        survived, self.here, last = self.here, start, len(self.effects)
        dead, self.dead = self.dead, was_dead  # It runs where the body has raised, too.
        self.run(node.finalbody, scope)
        finished, self.dead = self.here, logic.either(dead, self.dead)
        if finished != start:
            self._replace_exceptions(first, last, finished)
        for when, error in raised:
            self.fail(when, error)
        self.here = logic.both(finished, survived)

    def _replace_exceptions(self, first: int, last: int, finished: Condition) -> None:
        """An exception in `finally` takes the place of those among the body's effects."""
        body, final = self.effects[first:last], self.effects[last:]
        attempts = {effect.attempt for _, effect in body if isinstance(effect, Open)}
        if any(isinstance(effect, Open) and effect.attempt in attempts for _, effect in final):
            return  # After a second try, a condition can no longer ask how the first one ended.
        self.effects[first:last] = [it for it in body if not isinstance(it[1], Error)]
        for when, effect in body:
            if isinstance(effect, Error) and (still := self.logic.both(when, finished)):
                self.effects.append((still, effect))

    def _try_except(self, node: ast.Try, scope: Scope) -> None:
        clauses = [self._clause(handler, scope) for handler in node.handlers]
        guard = Guard(clauses, self.frame, expects_unread_code=True)
        caught = self._attempt(lambda: self.run(node.body, scope), guard)
        self.run(node.orelse, scope)
        for handler, raised in zip(node.handlers, caught):

            def handle(error: Value, handler: ast.ExceptHandler = handler) -> None:
                if handler.name:
                    self.assign(scope, handler.name, error)
                self.run(handler.body, scope)

            self._handle(raised, handle)

    def _clause(self, handler: ast.ExceptHandler, scope: Scope) -> Collection[str]:
        if handler.type is None:
            return ANY_CLASS
        classes = self.evaluate(handler.type, scope)
        if isinstance(classes, Unknown) and isinstance(handler.type, (ast.Name, ast.Attribute)):
            return [ast.unparse(handler.type).rpartition(".")[2]]
        return exception_names(self, classes)

    # Context managers

    def _with(self, node: ast.With, scope: Scope, depth: int = 0) -> None:
        if depth == len(node.items):
            self.run(node.body, scope)
            return
        item = node.items[depth]

        def body(value: Value) -> None:
            if item.optional_vars:
                self.bind(item.optional_vars, value, scope)
            self._with(node, scope, depth + 1)

        manager = self.evaluate(item.context_expr, scope)
        self.place = item.context_expr
        if isinstance(manager, Unknown) and self._is_trusted(item.context_expr, scope):
            body(Unknown(is_object=True))
        else:
            self.enter(manager, body)

    def _is_trusted(self, node: ast.expr, scope: Scope) -> bool:
        """Whether an expression is from Python's own library or a framework, or is only a name.

        Their context managers and decorators let exceptions through, but for the modelled ones.
        """
        while isinstance(node, (ast.Call, ast.Attribute)):
            node = node.func if isinstance(node, ast.Call) else node.value
        origin = self.evaluate(node, scope) if isinstance(node, ast.Name) else None
        if not isinstance(origin, External):
            return "lock" in ast.unparse(node).lower()
        top, files = origin.name.partition(".")[0], self.surroundings
        is_built_in = isinstance(node, ast.Name) and node.id == top and top not in self.modules
        return is_built_in or top in FRAMEWORKS or bool(files.is_standard(top))

    def enter(self, manager: Value, body: Visit) -> None:
        def enter_option(option: Value) -> Value:
            if isinstance(option, Record):
                option = option.attributes.get("<manager>", option)
            if isinstance(option, Manager):
                option.run(body)
            elif isinstance(option, Instance) and self._has_method(option, "__exit__"):
                self._enter_instance(option, body)
            elif isinstance(option, Items):  # As from `os.scandir`.
                body(option)
            else:
                self.perhaps_guarded(lambda: body(Unknown(is_object=True)))

        self.each(manager, enter_option)

    def _has_method(self, instance: Instance, name: str) -> bool:
        return self.has_attribute(instance, name) == ALWAYS

    def _enter_instance(self, manager: Instance, body: Visit) -> None:
        entered = self.call(self.attribute(manager, "__enter__"), [], {})
        leave = self.attribute(manager, "__exit__")

        def handle(error: Value) -> Value:
            if isinstance(error, Error):
                swallows = self.truth(
                    self.call(leave, [External(error.classes[0]), error, None], {})
                )
                self.under(self.logic.negate(swallows), lambda: self.throw(error))

        (raised,) = self._attempt(lambda: body(entered), Guard([ANY_CLASS], self.frame))
        if self.here:
            self.call(leave, [None, None, None], {})
        self._handle(raised, lambda error: self.each(error, handle))

    # Definitions

    def _define_coroutine(self, node: ast.AsyncFunctionDef, scope: Scope) -> None:
        self.assign(scope, node.name, Unknown(is_object=True))

    def _define(self, node: ast.FunctionDef | ast.ClassDef, scope: Scope) -> None:
        decorators = [self.evaluate(decorator, scope) for decorator in node.decorator_list]
        value: Value
        if isinstance(node, ast.ClassDef) or scope.module.source.is_class(node):
            value = Class(node, scope)
            if self._class_may_load(node, scope):
                self.run_class_body(value)
        else:
            value = self.function(node, scope)
        for decorator, place in zip(reversed(decorators), reversed(node.decorator_list)):
            value = self._decorate(decorator, place, value, scope)
        if self.here:
            self.assign(scope.shared.get(node.name, scope), node.name, value)

    def _decorate(self, decorator: Value, place: ast.expr, defined: Value, scope: Scope) -> Value:
        """A decorator that is not read is taken to call what it decorates, when that is called."""

        def apply(option: Value) -> Value:
            is_modelled = isinstance(option, External) and model_for(option.name)
            if is_modelled or isinstance(option, (Function, Class, Instance, Native)):
                self.place = place
                result = self.call(option, [defined], {})
                return defined if isinstance(result, Unknown) else result
            if isinstance(place, ast.Attribute) and place.attr in ("setter", "deleter"):
                return self.evaluate(place.value, scope)
            if isinstance(defined, Function) and not self._is_trusted(place, scope):
                return replace(defined, wrapper=place)
            return defined

        return self.each(decorator, apply)

    def _class_may_load(self, node: ast.AST, scope: Scope) -> bool:
        """Whether its own body calls a loader, or code that is read."""
        called = scope.module.source.called_when_defined(node)
        if called is None:
            return True
        for dotted in called:
            known = scope.variables.get(dotted.partition(".")[0])
            if LOADER_WORDS.search(f"{dotted} {getattr(known, 'name', '')}"):
                return True
            if isinstance(known, (Function, Class, Module, Instance, Native)):
                return True
        return False
