"""Follows branches, loops and `try`, and works out which failures each lets through.

It takes both branches of any `if` that it cannot settle.
"""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from abicheck_ops.python.attempts import (
    ANY_HANDLER,
    EXIT,
    Attempt,
    Handler,
    Kind,
    caught_by,
    only_after,
    through_try,
    without_operators,
    without_repeats,
)
from abicheck_ops.python.expressions import Evaluator
from abicheck_ops.python.values import (
    Constant,
    Definition,
    External,
    IfFailed,
    Items,
    Scope,
    Value,
    either,
    elements,
    truth,
)

RESULT = "<result>"  # the variable that holds what a call returns
_MOST_STATEMENTS = 300_000
_Change = Callable[[list[Attempt]], list[Attempt]]


class TooLong(Exception):
    """The import has more statements than any real one."""


class ControlFlow(Evaluator):
    def __init__(self) -> None:
        super().__init__()
        self._branching: list[Scope] = []  # the scopes in which a branch is being taken
        self._pending: list[tuple[int, _Change]] = []  # for the rest of each open block
        self._raised: tuple[int, frozenset[str]] | None = None  # with the depth of branching
        self._statements = 0

    @abstractmethod
    def simple_statement(self, node: ast.stmt, scope: Scope) -> None: ...

    def set_variable(self, name: str, value: Value, scope: Scope) -> None:
        is_unsure = scope in self._branching
        if name in scope.global_names:
            scope, is_unsure = scope.outermost, bool(self._branching)
        earlier = scope.variables.get(name, ()) if is_unsure else ()
        scope.variables[name] = either(earlier, value) if earlier else value

    def run(
        self, block: Sequence[ast.stmt], scope: Scope, then_raises: ast.Raise | None = None
    ) -> bool:
        """Returns whether the rest is surely skipped. `then_raises` follows the block."""
        last = block[-1] if block else None
        then_raises = last if isinstance(last, ast.Raise) else then_raises
        outer, has_left, may_have_left = len(self._pending), False, False
        for statement in block:
            self._statements += 1
            if self._statements > _MOST_STATEMENTS:
                raise TooLong
            if has_left := self._statement(statement, scope, then_raises):
                break
            if RESULT in scope.variables and not may_have_left:
                may_have_left = True
                self._for_the_rest(without_operators)
        while len(self._pending) > outer:
            start, change = self._pending.pop()
            self.attempts[start:] = change(self.attempts[start:])
        return has_left

    def _for_the_rest(self, change: _Change) -> None:
        """Changes the attempts that the rest of the present block goes on to make."""
        self._pending.append((len(self.attempts), change))

    @contextmanager
    def _changing(self, change: _Change) -> Iterator[None]:
        start = len(self.attempts)
        yield
        self.attempts[start:] = change(self.attempts[start:])

    def _statement(self, node: ast.stmt, scope: Scope, then_raises: ast.Raise | None) -> bool:
        if isinstance(node, ast.If):
            return self._if(node, scope, then_raises)
        if isinstance(node, ast.With):
            return self._with(node, scope, then_raises)
        if isinstance(node, ast.For):
            self._loop(node, scope, then_raises)
        elif isinstance(node, ast.While):
            self._branch(node.body, scope, then_raises)
        elif isinstance(node, ast.Try):
            self._try(node, scope, then_raises)
        elif cases := getattr(node, "cases", None):  # Python 3.9 has no `ast.Match`.
            for case in cases:
                self._branch(case.body, scope, then_raises)
        elif isinstance(node, ast.Return):
            value = self.evaluate(node.value or ast.Constant(None), scope)
            scope.variables[RESULT] = either(scope.variables.get(RESULT, ()), value)
        elif isinstance(node, ast.Raise) or _is_exit(node):
            if RESULT not in scope.variables:
                self._raised = (len(self._branching), self._what_catches(node, scope))
        else:
            self.simple_statement(node, scope)
        return isinstance(node, (ast.Return, ast.Raise, ast.Continue, ast.Break))

    def _branch(self, block: list[ast.stmt], scope: Scope, then_raises: ast.Raise | None) -> bool:
        """Runs a block that may be skipped."""
        self._branching.append(scope)
        self._raised = None
        with self._changing(without_operators):
            ends = self.run(block, scope, then_raises)
        self._branching.pop()
        return ends

    def _branch_raised(self) -> frozenset[str] | None:
        """What catches the exception in which the last branch surely ended, if it did."""
        raised, self._raised = self._raised, None
        return raised[1] if raised and raised[0] == len(self._branching) + 1 else None

    def _if(self, node: ast.If, scope: Scope, then_raises: ast.Raise | None) -> bool:
        test = self.evaluate(node.test, scope)
        if (settled := truth(test)) is not None:
            return self.run(node.body if settled else node.orelse, scope, then_raises)
        flags = [option for option in test if isinstance(option, IfFailed)]
        ends, survived = [], []
        for side, block in ((True, node.body), (False, node.orelse)):
            failed = [made for flag in flags if bool(flag.value) is side for made in flag.tried]
            loaded = [made for flag in flags if bool(flag.value) is not side for made in flag.tried]
            with self._changing(partial(without_repeats, loaded)):
                ends.append(self._branch(block, scope, then_raises))
            if (raised := self._branch_raised()) is not None:
                self.attempts += [made.raised_as(raised) for made in failed]
            survived += failed if ends[-1] else []
        if survived:
            self._for_the_rest(partial(without_repeats, survived))
        return all(ends)

    def _loop(self, node: ast.For, scope: Scope, then_raises: ast.Raise | None) -> None:
        otherwise = node.orelse[-1] if node.orelse else None
        then_raises = otherwise if isinstance(otherwise, ast.Raise) else then_raises
        start = len(self.attempts)
        for element in elements(self.evaluate(node.iter, scope)):
            self.assign(node.target, element, scope)
            self._branch(node.body, scope, then_raises)
        last = node.body[-1]
        if _leaves(last.body if isinstance(last, ast.If) else node.body):  # It takes one match.
            made = self.attempts[start:]
            self.attempts[start:] = [one._replace(search=one.search or node) for one in made]

    def _with(self, node: ast.With, scope: Scope, then_raises: ast.Raise | None) -> bool:
        handlers = []
        for item in node.items:
            manager = item.context_expr
            if isinstance(manager, ast.Call) and ast.unparse(manager.func).endswith("suppress"):
                handlers.append(Handler(self._exception_names(manager.args, scope), None))
            value = self.evaluate(manager, scope)
            if item.optional_vars:
                self.assign(item.optional_vars, value, scope)
        with self._changing(partial(through_try, handlers, None)):
            ends = self.run(node.body, scope, then_raises)
        return ends and not handlers

    def _try(self, node: ast.Try, scope: Scope, then_raises: ast.Raise | None) -> None:
        start, before = len(self.attempts), dict(scope.variables)
        self.run(node.body, scope)
        body, on_success = self.attempts[start:], scope.variables
        tried = tuple(made for made in body if made.can_lack_library)
        del self.attempts[start:]

        # The handlers see the variables as a failure at the start of the body leaves them.
        on_failure = scope.variables = {**on_success, **before}
        if RESULT not in before:
            on_failure.pop(RESULT, None)
        with self._changing(partial(only_after, tried)):
            ran = [self._handler(handler, scope) for handler in node.handlers]
        scope.variables = on_success
        with self._changing(partial(without_repeats, tried)):
            self.run(node.orelse, scope)
        swallowing = [handler for handler, _ in ran if handler.raises is None]
        if swallowing:
            _merge(on_success, on_failure, tried)

        # A later `raise` is about this `try` only if success leaves before reaching it.
        inside = (part for statement in (*node.body, *node.orelse) for part in ast.walk(statement))
        search = None
        if then_raises and any(isinstance(part, (ast.Return, ast.Break)) for part in inside):
            search = (node, self._what_catches(then_raises, scope))
        handlers = [handler for handler, _ in ran]
        self.attempts[start:start] = through_try(handlers, search, body)
        self.run(node.finalbody, scope)

        if tried and ran and all(leaves for _, leaves in ran):
            self._for_the_rest(partial(without_repeats, tried))
        elif tried and swallowing and _leaves(node.orelse or node.body):
            self._pending.append(
                (start, partial(_fall_back, node, tried, len(self.attempts) - start))
            )

    def _handler(self, node: ast.ExceptHandler, scope: Scope) -> tuple[Handler, bool]:
        """Also returns whether it skips what follows the `try`."""
        names = self._exception_names([node.type], scope) if node.type else None
        if node.name:
            scope.variables[node.name] = (Constant(True),)
        # The variables are a copy, so an assignment here replaces the value.
        self._branching.append(Scope(scope.module, scope.source))
        self._raised = None
        with self._changing(without_operators):
            leaves = self.run(node.body, scope)
        self._branching.pop()
        return Handler(names, self._branch_raised()), leaves

    def _exception_names(self, types: Sequence[ast.expr], scope: Scope) -> frozenset[str]:
        """The classes in an `except` clause, as written and through any variable."""
        options = [option for clause in types for option in self.evaluate(clause, scope)]
        options += [o for i in options if isinstance(i, Items) for item in i.values for o in item]
        known = (
            option.name.rpartition(".")[2] for option in options if isinstance(option, External)
        )
        return frozenset(known).union(_last_name(n) for clause in types for n in ast.walk(clause))

    def _what_catches(self, node: ast.stmt, scope: Scope) -> frozenset[str]:
        """For a `raise` or an exit. It is empty if the exception being handled is raised again."""
        if not isinstance(node, ast.Raise):
            return EXIT
        raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        kind = self.evaluate(raised, scope)[0] if raised else Constant(True)
        if isinstance(kind, Constant) and not isinstance(node.exc, ast.Call):
            return frozenset()
        if isinstance(kind, Definition):
            own = kind.scope.source.definition(kind.node)
            if isinstance(own, ast.ClassDef):
                return caught_by(own.name, *map(_last_name, own.bases))
        is_builtin = isinstance(kind, External) and "." not in kind.name
        return caught_by(_last_name(raised)) if is_builtin and raised else ANY_HANDLER


def _merge(
    variables: dict[str, Value], on_failure: dict[str, Value], tried: tuple[Attempt, ...]
) -> None:
    """Adds what each variable holds after a failure. A constant there is a flag for it."""
    for name, value in on_failure.items():
        if value is not variables.get(name):
            flag = value[0] if tried and len(value) == 1 else None
            if isinstance(flag, Constant):
                value = (IfFailed(flag.value, tried),)
            variables[name] = either(variables.get(name, ()), value)


def _fall_back(
    node: ast.Try, tried: tuple[Attempt, ...], own: int, attempts: list[Attempt]
) -> list[Attempt]:
    """For a `try` that leaves on success. `own` of the attempts are its, and the rest follow it."""
    first, rest = attempts[:own], attempts[own:]
    if any(made.kind in (Kind.IMPORT, Kind.LOAD) for made in rest):
        # Any `raise` at the end is reached only if the next attempt fails too.
        first = [made.swallowed() if made.search is node else made for made in first]
    return [*first, *only_after(tried, rest)]


def _leaves(block: Sequence[ast.stmt]) -> bool:
    return isinstance(block[-1], (ast.Return, ast.Break))


def _is_exit(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and _last_name(node.value) in ("exit", "_exit")


def _last_name(node: ast.AST) -> str:
    """`NotFoundError`, for `errors.NotFoundError` or a call of it."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "attr", None) or getattr(node, "id", "")
