"""Evaluates expressions as far as values.py allows, and notes the loads among their calls."""

from __future__ import annotations

import ast
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from abicheck_ops.python.attempts import LOADERS, OPERATOR_ERROR, Attempt, Kind
from abicheck_ops.python.values import (
    UNKNOWN,
    Definition,
    External,
    Glob,
    Hint,
    Items,
    Module,
    Option,
    Scope,
    Value,
    derived_from,
    either,
    elements,
    exact,
    joined,
    strings,
)

# Every library that abicheck judges is loaded on Linux.
_ON_LINUX = {"sys.platform": "linux", "os.name": "posix", "platform.system()": "Linux"}
_PASS_THROUGH = {"list", "tuple", "sorted", "reversed", "str", "fspath"}
_PASS_THROUGH |= {"abspath", "realpath", "normpath", "resolve", "absolute", "as_posix"}
_FIELD = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[sd]")
_OPERATOR = re.compile(r"(\w+::\w+)(\.\w+)?")
# These functions of `torch.library` raise unless the operator exists already.
_NEED_OPERATOR = ("register_fake", "impl_abstract", "register_autograd", "register_kernel")


class Evaluator(ABC):
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []

    @abstractmethod
    def call(
        self, definition: Definition, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Value: ...

    @abstractmethod
    def import_module(self, name: str, place: ast.AST) -> Value: ...

    @abstractmethod
    def member(self, module: Module, name: str) -> Value: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None: ...

    def evaluate(self, node: ast.AST | None, scope: Scope) -> Value:
        if isinstance(node, ast.Constant):
            is_text = isinstance(node.value, (str, int)) and not isinstance(node.value, bool)
            return (str(node.value),) if is_text else UNKNOWN
        if isinstance(node, ast.Name):
            return scope.get(node.id) or (External(node.id),)
        if isinstance(node, ast.Attribute):
            return self._attribute(self.evaluate(node.value, scope), node)
        if isinstance(node, ast.Call):
            return self._call(node, scope)
        if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            return (Items(tuple(self.evaluate(item, scope) for item in node.elts)),)
        if isinstance(node, ast.JoinedStr):
            return joined([self.evaluate(part, scope) for part in node.values])
        if isinstance(node, ast.FormattedValue):
            return self.evaluate(node.value, scope)
        if isinstance(node, ast.BinOp):
            return _combine(
                self.evaluate(node.left, scope), node.op, self.evaluate(node.right, scope)
            )
        if isinstance(node, ast.IfExp):
            truth = self.truth(node.test, scope)
            taken = [node.body] * (truth is not False) + [node.orelse] * (truth is not True)
            return either(*(self.evaluate(branch, scope) for branch in taken))
        if isinstance(node, ast.Lambda):
            return (Definition(node, scope),)
        if isinstance(node, (ast.ListComp, ast.SetComp, ast.GeneratorExp)):
            return self._comprehension(node.generators[0], node.elt, scope)
        children = ast.iter_child_nodes(node) if node else ()
        return derived_from([self.evaluate(c, scope) for c in children if isinstance(c, ast.expr)])

    def truth(self, test: ast.expr, scope: Scope) -> bool | None:
        """Settles only tests of known strings, such as those for the operating system."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            truth = self.truth(test.operand, scope)
            return None if truth is None else not truth
        if isinstance(test, ast.BoolOp):
            decisive, is_known = isinstance(test.op, ast.Or), True
            for operand in test.values:
                if (truth := self.truth(operand, scope)) is decisive:
                    return decisive
                is_known &= truth is not None
            return not decisive if is_known else None
        if isinstance(test, ast.Compare) and len(test.ops) == 1:
            left, right = (self.evaluate(side, scope) for side in (test.left, test.comparators[0]))
            return _compare(exact(left), test.ops[0], right)
        if isinstance(test, ast.Call) and getattr(test.func, "attr", "") == "startswith":
            text = exact(self.evaluate(getattr(test.func, "value", None), scope))
            prefix = exact(self.evaluate(test.args[0], scope)) if test.args else None
            return None if text is None or prefix is None else text.startswith(prefix)
        is_for_types = self.evaluate(test, scope) == (External("typing.TYPE_CHECKING"),)
        return False if is_for_types else None

    def _attribute(self, owner: Value, node: ast.Attribute) -> Value:
        found = []
        for option in owner:
            if isinstance(option, Module):
                found.append(self.member(option, node.attr))
            elif isinstance(option, Scope):
                members = option.variables.get(node.attr, UNKNOWN)
                found.append(tuple(_bound(member, option) for member in members))
            elif isinstance(option, External):
                name = f"{option.name}.{node.attr}"
                found.append((_ON_LINUX.get(name) or External(name),))
                if option.name.rpartition(".")[0] == "torch.ops":
                    self._use_operator(f"{option.name.rpartition('.')[2]}::{node.attr}", node)
            elif node.attr == "parent":
                found.append(_parent((option,)))
            else:
                found.append(derived_from([(option,)]))
        return either(*found)

    def _comprehension(self, loop: ast.comprehension, item: ast.expr, scope: Scope) -> Value:
        inner, items = Scope(scope.module, scope.source, scope), []
        for element in elements(self.evaluate(loop.iter, scope)):
            inner.variables.clear()
            self.assign(loop.target, element, inner)
            items.append(self.evaluate(item, inner))
        return (Items(tuple(items)),)

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        receiver: Value = ()
        if isinstance(node.func, ast.Attribute):
            receiver = self.evaluate(node.func.value, scope)
            callee, name = self._attribute(receiver, node.func), node.func.attr
        else:
            callee, name = self.evaluate(node.func, scope), ""
        arguments = [self.evaluate(argument, scope) for argument in node.args]
        keywords = {word.arg or "": self.evaluate(word.value, scope) for word in node.keywords}
        own = [option for option in callee if isinstance(option, Definition)]
        results = [self.call(definition, arguments, keywords) for definition in own]
        names = [option.name for option in callee if isinstance(option, External)]
        for external in names or ([] if own else [name]):
            given = [*arguments, *keywords.values()]
            results.append(self._call_external(external, receiver, given, node, scope))
        return either(*results)

    def _call_external(
        self, dotted: str, receiver: Value, arguments: list[Value], node: ast.Call, scope: Scope
    ) -> Value:
        name, first = dotted.rpartition(".")[2], next(iter(arguments), UNKNOWN)
        if name in LOADERS:
            self.attempts.append(Attempt(Kind.LOAD, tuple(strings(first)), LOADERS[name], node))
            return UNKNOWN
        if name in ("import_module", "__import__"):
            anchor = exact(arguments[1]) if arguments[1:] else None
            targets = (f"{anchor}{text}" if text[:1] == "." else text for text in strings(first))
            return either(UNKNOWN, *(self.import_module(target, node) for target in targets))
        if name in _NEED_OPERATOR and (operator := _OPERATOR.fullmatch(exact(first) or "")):
            self._use_operator(operator[1], node)
        elif name in ("glob", "rglob", "iglob"):
            is_method = not dotted.startswith("glob.")
            folder = [receiver, *[UNKNOWN] * (name == "rglob")] if is_method else []
            return _globs(_path([*folder, first]))
        elif name in ("listdir", "iterdir", "scandir"):
            return _globs(_path([first if arguments else receiver, ("*.so",)]))
        elif name == "format" and (template := exact(receiver)) is not None:
            return _fill_in(template, arguments)
        elif dotted.endswith("path.join") or name in ("Path", "joinpath"):
            return _path([receiver, *arguments] if name == "joinpath" else arguments)
        elif name == "dirname":
            return _parent(first)
        elif name in _PASS_THROUGH:
            return first if arguments else receiver or UNKNOWN
        elif name in ("append", "extend") and isinstance(node.func, ast.Attribute):
            added = (Items((first,)),) if name == "append" else first
            self.assign(node.func.value, either(receiver, added), scope)
        elif known := _ON_LINUX.get(f"{dotted}()"):
            return (known,)
        return derived_from([receiver, *arguments])

    def _use_operator(self, operator: str, place: ast.AST) -> None:
        self.attempts.append(Attempt(Kind.OPERATOR, (operator,), OPERATOR_ERROR, place))


def _bound(member: Option, instance: Scope) -> Option:
    """A function that is looked up on an instance is a method."""
    if isinstance(member, Definition) and member.scope is instance.outer:
        return member._replace(instance=instance)
    return member


def _path(parts: Sequence[Value]) -> Value:
    separated = [piece for part in parts for piece in (("/",), part)]
    return joined(separated[1:]) if parts else UNKNOWN


def _parent(path: Value) -> Value:
    """A folder ends in a slash, so that its name is never taken for a library's."""
    folders = (posixpath.dirname(text.rstrip("/")) for text in strings(path))
    return tuple(Hint(f"{folder or '*'}/") for folder in folders) or UNKNOWN


def _globs(patterns: Value) -> Value:
    """A pattern whose file name is unknown says nothing of which files match."""
    return (
        tuple(Glob(text) for text in strings(patterns) if text.rpartition("/")[2] != "*") or UNKNOWN
    )


def _combine(left: Value, operator: ast.operator, right: Value) -> Value:
    if isinstance(operator, ast.Div):  # of a pathlib.Path
        return _path([left, right])
    if isinstance(operator, ast.Mod) and (template := exact(left)) is not None:
        return _fill_in(template, elements(right) if isinstance(right[0], Items) else [right])
    if isinstance(operator, ast.Add):
        has_items = any(isinstance(option, Items) for option in (*left, *right))
        return either(left, right) if has_items else joined([left, right])
    return derived_from([left, right])


def _fill_in(template: str, arguments: Sequence[Value]) -> Value:
    first, *literals = _FIELD.split(template)
    parts: list[Value] = [(first,)]
    for place, literal in enumerate(literals):
        parts += [arguments[place] if place < len(arguments) else UNKNOWN, (literal,)]
    return joined(parts)


def _compare(left: str | None, operator: ast.cmpop, right: Value) -> bool | None:
    if isinstance(operator, (ast.Eq, ast.NotEq)):
        candidates = [exact(right)]
    elif isinstance(operator, (ast.In, ast.NotIn)) and isinstance(right[0], Items):
        candidates = list(map(exact, elements(right)))
    else:
        return None
    if left is None or None in candidates:
        return None
    return (left in candidates) == isinstance(operator, (ast.Eq, ast.In))
