"""Evaluates expressions."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition
from abicheck_ops.imports.interpreter import operators
from abicheck_ops.imports.interpreter.choices import options_of
from abicheck_ops.imports.interpreter.models import containers, text
from abicheck_ops.imports.interpreter.models.table import CONSTANTS, model_for
from abicheck_ops.imports.interpreter.objects import Objects
from abicheck_ops.imports.interpreter.values import (
    External,
    Function,
    Items,
    Lazy,
    Scope,
    Table,
    Unknown,
    Value,
    Visit,
    is_plain,
    subject_of,
)
from abicheck_ops.imports.reading import Ask
from abicheck_ops.imports.surroundings import Surroundings


class Expressions(Objects):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._evaluators: dict[type, Callable[[Any, Scope], Value]] = {
            ast.Attribute: self._attribute,
            ast.BinOp: self._binary,
            ast.BoolOp: self._boolean,
            ast.Call: self._call,
            ast.Compare: self._compare,
            ast.Constant: self._constant,
            ast.Dict: self._dict,
            ast.DictComp: self._dict_comprehension,
            ast.FormattedValue: self._field,
            ast.GeneratorExp: self._generator,
            ast.IfExp: self._conditional,
            ast.JoinedStr: self._f_string,
            ast.Lambda: self.function,
            ast.List: self._display,
            ast.ListComp: self._comprehension,
            ast.Name: self._name,
            ast.NamedExpr: self._named,
            ast.Set: self._display,
            ast.SetComp: self._comprehension,
            ast.Slice: self._slice,
            ast.Subscript: self._subscript,
            ast.Tuple: self._display,
            ast.UnaryOp: self._unary,
            ast.Yield: self._yield,
            ast.YieldFrom: self._yield,
        }

    def evaluate(self, node: ast.AST | None, scope: Scope) -> Value:
        evaluator = self._evaluators.get(type(node))
        if evaluator is None or not self.here:
            return None if node is None else Unknown()
        return evaluator(node, scope)

    def test(self, node: ast.expr, scope: Scope) -> Condition:
        """The condition under which an expression is true."""
        holds = self.truth(self.evaluate(node, scope))
        self.note_test(holds, node)
        return holds

    # Names

    def _name(self, node: ast.Name, scope: Scope) -> Value:
        name = node.id
        home: Scope | None = scope.shared.get(name, scope)
        while home is not None:
            # A method does not see the other members of its class by their bare names.
            if name in home.variables and (home.owner is None or home is scope):
                return self.variable(home, name, partial(self._not_bound, home, name))
            home = home.outer
        if hasattr(builtins, name) or name in ("exit", "quit"):
            return External(name)
        for package in reversed(scope.module.starred):
            if model_for(dotted := f"{package}.{name}") or dotted in CONSTANTS:
                return self.external(dotted)
        if name.endswith("_SETUP__"):  # Only NumPy's build, and its like, sets such a builtin.
            self.throw(self.error("NameError"))
        return Unknown()

    def _not_bound(self, home: Scope, name: str) -> Value:
        return External(name) if hasattr(builtins, name) else self.unbound(home, name, "NameError")

    def bind(self, target: ast.expr, value: Value, scope: Scope) -> None:
        """Assigns to a name, an attribute, a subscript, or several of those."""
        if isinstance(target, ast.Name):
            self.assign(scope.shared.get(target.id, scope), target.id, value)
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value, scope), target.attr, value)
        elif isinstance(target, ast.Subscript):
            parts = [self.evaluate(target.value, scope), self.evaluate(target.slice, scope)]
            self.each_of(parts, lambda container, key: operators.store(self, container, key, value))
        elif isinstance(target, (ast.Tuple, ast.List)):
            self.each(value, lambda option: self._unpack(target.elts, option, scope))

    def _unpack(self, targets: Sequence[ast.expr], value: Value, scope: Scope) -> None:
        items = self.sequence(containers.collect(self, value))
        stars = [place for place, it in enumerate(targets) if isinstance(it, ast.Starred)]
        if items is not None and stars and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - stars[0] - 1)
            items[stars[0] : end] = [Items([(ALWAYS, item) for item in items[stars[0] : end]])]
        if items is None or len(items) != len(targets):
            items = [Unknown(ask=subject_of([value])) for _ in targets]
        for target, item in zip(targets, items):
            self.bind(target.value if isinstance(target, ast.Starred) else target, item, scope)

    def _named(self, node: ast.NamedExpr, scope: Scope) -> Value:
        value = self.evaluate(node.value, scope)
        self.bind(node.target, value, self.frame.scope)
        return value

    def _attribute(self, node: ast.Attribute, scope: Scope) -> Value:
        return self.attribute(self.evaluate(node.value, scope), node.attr)

    # Calls

    def function(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Function:
        if scope.outer is None and self.here == ALWAYS and isinstance(node, ast.FunctionDef):
            return Function(node, scope)
        defaults = filter(None, (*node.args.defaults, *node.args.kw_defaults))
        named = {it: self._name(it, scope) for it in defaults if isinstance(it, ast.Name)}
        return Function(node, scope, defaults=dict(named.items()))

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        callee = self.evaluate(node.func, scope)
        arguments: list[Value] = []
        keywords: dict[str, Value] = {}
        for argument in node.args:
            if not isinstance(argument, ast.Starred):
                arguments.append(self.evaluate(argument, scope))
            elif (items := self._spread(self.evaluate(argument.value, scope))) is not None:
                arguments += items
            else:
                arguments.append(Unknown())
                keywords["**"] = Unknown()
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, scope)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif isinstance(value, Table) and (names := self.sequence(value)) is not None:
                keywords.update((str(name), self.narrow(value.values[name])) for name in names)
            else:
                keywords["**"] = Unknown()
        if not self.here:
            return Unknown()
        self.spend()
        self.place = node
        return self.call(callee, arguments, keywords)

    def _spread(self, iterable: Value) -> list[Value] | None:
        """The items of `*iterable`, if there are as many wherever they are known."""

        def as_tuple(option: Value) -> Value:
            items = self.sequence(containers.collect(self, option))
            return None if items is None else tuple(items)

        def item(place: int, option: Value) -> Value:
            return option[place] if isinstance(option, tuple) else Unknown()

        value = self.each(iterable, as_tuple)
        options = [option for _, option in options_of(value)]
        lengths = {len(option) for option in options if isinstance(option, tuple)}
        if len(lengths) != 1 or (lengths == {0} and len(options) > 1):
            return None
        return [self.each(value, partial(item, place)) for place in range(lengths.pop())]

    def _yield(self, node: ast.Yield | ast.YieldFrom, scope: Scope) -> Value:
        value, visit = self.evaluate(node.value, scope), self.frame.on_yield
        if visit and isinstance(node, ast.YieldFrom):
            self.iterate(value, visit)
        elif visit and self.here:
            visit(value)
        return Unknown()

    # Operators

    def _binary(self, node: ast.BinOp, scope: Scope) -> Value:
        operands = [self.evaluate(node.left, scope), self.evaluate(node.right, scope)]
        return self.each_of(operands, lambda *both: operators.combine(self, node.op, *both))

    def _unary(self, node: ast.UnaryOp, scope: Scope) -> Value:
        operand = self.evaluate(node.operand, scope)
        if isinstance(node.op, ast.Not):
            return self.flag(self.logic.negate(self.truth(operand)))
        is_negative = isinstance(node.op, ast.USub) and isinstance(operand, (int, float))
        return -operand if is_negative else Unknown()

    def _compare(self, node: ast.Compare, scope: Scope) -> Value:
        holds, left = ALWAYS, self.evaluate(node.left, scope)
        for kind, comparator in zip(node.ops, node.comparators):
            right = self.evaluate(comparator, scope)
            holds = self.logic.both(holds, self.compare(kind, left, right))
            left = right
        return self.flag(holds)

    def compare(self, kind: ast.cmpop, left: Value, right: Value) -> Condition:
        # Each of many versions would get its own question, and none of them an answer.
        are_many = len(options_of(left)) + len(options_of(right)) > 6
        unsettled = self.ask(Ask.OTHER) if are_many else None

        def compare_options(one: Value, other: Value) -> Value:
            is_unknown = Unknown in (type(one), type(other)) and not isinstance(
                kind, (ast.Is, ast.IsNot)
            )
            if unsettled and is_unknown:
                return self.flag(unsettled)
            return self.flag(operators.compare(self, kind, one, other))

        return self.truth(self.each_of([left, right], compare_options))

    def _boolean(self, node: ast.BoolOp, scope: Scope) -> Value:
        logic, results, decided, start = self.logic, [], NEVER, self.here
        for operand in node.values[:-1]:
            value = self.evaluate(operand, scope)
            holds = self.truth(value)
            self.note_test(holds, operand)
            stops = logic.both(self.here, logic.negate(holds) if _is_and(node) else holds)
            results.append((stops, value))
            decided, self.here = logic.either(decided, stops), logic.without(self.here, stops)
        value = self.evaluate(node.values[-1], scope)
        results.append((self.here, value))
        self.here = logic.either(self.here, decided)
        return self.relative(results, start)

    def _conditional(self, node: ast.IfExp, scope: Scope) -> Value:
        chosen = self.flag(self.test(node.test, scope))
        return self.each(chosen, lambda it: self.evaluate(node.body if it else node.orelse, scope))

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Value:
        parts = [self.evaluate(node.value, scope), self.evaluate(node.slice, scope)]
        self.place = node
        return self.each_of(parts, lambda container, key: operators.look_up(self, container, key))

    def _slice(self, node: ast.Slice, scope: Scope) -> Value:
        parts = [self.evaluate(part, scope) for part in (node.lower, node.upper, node.step)]
        return self.each_of(parts, lambda *it: slice(*it) if is_plain(it) else Unknown())

    # Literals

    def _constant(self, node: ast.Constant, scope: Scope) -> Value:
        value = operators.as_value(node.value)
        return Unknown(is_object=True) if isinstance(value, str) and "\0" in value else value

    def _f_string(self, node: ast.JoinedStr, scope: Scope) -> Value:
        result: Value = ""
        for part in node.values:
            pair = [result, self.evaluate(part, scope)]
            result = self.each_of(pair, lambda *both: text.concatenated(both))
        return result

    def _field(self, node: ast.FormattedValue, scope: Scope) -> Value:
        def format_option(value: Value, specification: Value) -> Value:
            if specification is not None and not isinstance(specification, str):
                return Unknown()
            return text.formatted(self, value, specification or "", node.conversion == ord("r"))

        parts = [self.evaluate(node.value, scope), self.evaluate(node.format_spec, scope)]
        return self.each_of(parts, format_option)

    def _display(self, node: ast.List | ast.Set | ast.Tuple, scope: Scope) -> Value:
        items = Items([], is_set=isinstance(node, ast.Set))
        for element in node.elts:
            if isinstance(element, ast.Starred):
                added = self.evaluate(element.value, scope)
                self.each(added, lambda option: containers.extend(self, items, option))
            else:
                items.entries.append((ALWAYS, self.evaluate(element, scope)))
        known = self.sequence(items) if isinstance(node, ast.Tuple) else None
        return items if known is None else tuple(known)

    def _dict(self, node: ast.Dict, scope: Scope) -> Value:
        table = Table({})
        for key_node, value_node in zip(node.keys, node.values):
            key, value = self.evaluate(key_node, scope), self.evaluate(value_node, scope)
            if key_node is None:
                self.each(value, lambda option: containers.update(self, table, option))
            elif operators.is_key(key):
                table.values[key] = value
            else:
                table.is_open = True
        return table

    def _generator(self, node: ast.GeneratorExp | ast.ListComp | ast.SetComp, scope: Scope) -> Lazy:
        return self._lazily(node.generators, node.elt, scope)

    def _lazily(self, loops: Sequence[ast.comprehension], item: ast.expr, scope: Scope) -> Lazy:
        first = self.evaluate(loops[0].iter, scope)

        def run(visit: Visit, depth: int = 0, outer: Scope = scope) -> None:
            def turn(element: Value) -> None:
                inner = Scope(scope.module, outer, self.here)
                self.bind(loops[depth].target, element, inner)
                tests = loops[depth].ifs
                holds = self.test(ast.BoolOp(ast.And(), tests), inner) if tests else ALWAYS
                if loops[depth + 1 :]:
                    self.under(holds, lambda: run(visit, depth + 1, inner))
                else:
                    self.under(holds, lambda: visit(self.evaluate(item, inner)))

            self.iterate(self.evaluate(loops[depth].iter, outer) if depth else first, turn)

        return Lazy(run)

    def _comprehension(self, node: ast.ListComp | ast.SetComp, scope: Scope) -> Value:
        items = containers.collect(self, self._generator(node, scope))
        items.is_set = isinstance(node, ast.SetComp)
        return items

    def _dict_comprehension(self, node: ast.DictComp, scope: Scope) -> Value:
        table, pair, opened = Table({}), ast.Tuple([node.key, node.value]), self.open_loops
        containers.update(self, table, self._lazily(node.generators, pair, scope))
        table.is_open |= self.open_loops != opened
        return table


def _is_and(node: ast.BoolOp) -> bool:
    return isinstance(node.op, ast.And)
