"""Evaluates expressions as far as values.py allows, and notes the loads among their calls."""

from __future__ import annotations

import ast
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from abicheck_ops.python.attempts import (
    LOADERS,
    MODULE_LOADERS,
    OPERATOR_ERROR,
    Attempt,
    Kind,
    without_operators,
)
from abicheck_ops.python.parsing import FORMAT_FIELD
from abicheck_ops.python.values import (
    UNKNOWN,
    Constant,
    Definition,
    External,
    Glob,
    Hint,
    IfFailed,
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
    tested,
    truth,
)

# Every library that abicheck judges is loaded on Linux.
_ON_LINUX = {"sys.platform": "linux", "os.name": "posix", "platform.system()": "Linux"}
_ON_IMPORT: dict[str, Option] = {**_ON_LINUX, "typing.TYPE_CHECKING": Constant(False)}
_PASS_THROUGH = {"list", "tuple", "sorted", "reversed", "str", "fspath"}
_PASS_THROUGH |= {"abspath", "realpath", "normpath", "resolve", "absolute", "as_posix"}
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
    def is_for_another_python(self, module: str) -> bool: ...

    @abstractmethod
    def member(self, module: Module, name: str) -> Value: ...

    @abstractmethod
    def class_members(self, definition: Definition) -> Scope | None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None: ...

    def evaluate(self, node: ast.AST | None, scope: Scope) -> Value:
        if isinstance(node, ast.Constant):
            return _constant(node.value)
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
        if isinstance(node, (ast.IfExp, ast.BoolOp, ast.Compare, ast.UnaryOp)):
            return self._condition(node, scope)
        if isinstance(node, ast.Dict):
            parts = (self.evaluate(part, scope) for part in (*node.values, *node.keys))
            return (Items(tuple(parts), is_dict=True),)
        if isinstance(node, ast.Subscript):
            return _look_up(self.evaluate(node.value, scope), self.evaluate(node.slice, scope))
        if isinstance(node, ast.Lambda):
            return (Definition(node, scope),)
        if isinstance(node, (ast.ListComp, ast.SetComp, ast.GeneratorExp)):
            return self._comprehension(node.generators[0], node.elt, scope)
        children = ast.iter_child_nodes(node) if node else ()
        return derived_from([self.evaluate(c, scope) for c in children if isinstance(c, ast.expr)])

    def _condition(
        self, node: ast.IfExp | ast.BoolOp | ast.Compare | ast.UnaryOp, scope: Scope
    ) -> Value:
        """Settles only tests of flags and known strings, such as those for the operating system."""
        if isinstance(node, ast.UnaryOp):
            operand = self.evaluate(node.operand, scope)
            return tested(operand, lambda x: not x) if isinstance(node.op, ast.Not) else UNKNOWN
        if isinstance(node, ast.Compare):
            left, right, *more = (self.evaluate(n, scope) for n in (node.left, *node.comparators))
            return UNKNOWN if more else _compare(left, node.ops[0], right)
        if isinstance(node, ast.IfExp):
            if (settled := truth(self.evaluate(node.test, scope))) is not None:
                return self.evaluate(node.body if settled else node.orelse, scope)
            return either(self._perhaps(node.body, scope), self._perhaps(node.orelse, scope))
        decisive, unsettled = isinstance(node.op, ast.Or), list[Value]()
        for part in node.values:
            value = self._perhaps(part, scope) if unsettled else self.evaluate(part, scope)
            if truth(value) is decisive:
                return value
            unsettled += [value] if truth(value) is None else []
        # A flag settles the whole only where it settles its own part the decisive way.
        kept = (
            option
            for option in either(*unsettled)
            if not isinstance(option, IfFailed) or bool(option.value) is decisive
        )
        return either(UNKNOWN, tuple(kept)) if unsettled else value

    def _perhaps(self, node: ast.expr, scope: Scope) -> Value:
        start, value = len(self.attempts), self.evaluate(node, scope)
        self.attempts[start:] = without_operators(self.attempts[start:])
        return value

    def _attribute(self, owner: Value, node: ast.Attribute) -> Value:
        found = []
        for option in owner:
            if isinstance(option, Module):
                found.append(self.member(option, node.attr))
            elif isinstance(option, Scope):
                members = option.variables.get(node.attr, UNKNOWN)
                found += [self._member_of(option, member) for member in members]
            elif isinstance(option, Definition) and (owner_class := self.class_members(option)):
                members = owner_class.variables.get(node.attr, UNKNOWN)
                found += [self._member_of(owner_class, member, is_class=True) for member in members]
            elif isinstance(option, External):
                name = f"{option.name}.{node.attr}"
                found.append(external(name))
                if option.name.rpartition(".")[0] == "torch.ops":
                    self._use_operator(f"{option.name.rpartition('.')[2]}::{node.attr}", node)
            elif node.attr == "parent":
                found.append(_parent((option,)))
            else:
                found.append(derived_from([(option,)]))
        return either(*found)

    def _member_of(self, owner: Scope, member: Option, is_class: bool = False) -> Value:
        """A function of a class is a method, and a property is called by being looked up."""
        if not isinstance(member, Definition) or not member.scope.is_class:
            return (member,)
        marks = {getattr(d, "id", None) or getattr(d, "attr", "") for d in _decorators(member)}
        if "staticmethod" in marks or (is_class and "classmethod" not in marks):
            return (member,)
        method = member._replace(instance=owner)
        return self.call(method, [], {}) if marks & {"property", "cached_property"} else (method,)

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
        for dotted in names or ([] if own else [name]):
            given = [*arguments, *keywords.values()]
            results.append(self._call_external(dotted, receiver, given, node, scope))
        return either(*results)

    def _call_external(
        self, dotted: str, receiver: Value, arguments: list[Value], node: ast.Call, scope: Scope
    ) -> Value:
        name, first = dotted.rpartition(".")[2], next(iter(arguments), UNKNOWN)
        if name in LOADERS:
            attempt = Attempt(Kind.LOAD, tuple(strings(first)), LOADERS[name], node)
            self.attempts.append(attempt._replace(as_module=name in MODULE_LOADERS))
            return UNKNOWN
        if name in ("import_module", "__import__"):
            anchor = (exact(arguments[1]) if arguments[1:] else None) or scope.package
            targets = (absolute_name(text, anchor) for text in strings(first))
            return either(UNKNOWN, *(self.import_module(target, node) for target in targets))
        if name == "find_spec" and self.is_for_another_python(exact(first) or ""):
            return (Constant(None),)
        if dotted == "functools.partial" and node.args:
            return _partial(node, scope)
        if (text := exact(receiver)) is not None:
            if name in ("lower", "upper"):
                return (getattr(text, name)(),)
            if name in ("startswith", "endswith") and (part := exact(first)) is not None:
                return (Constant(getattr(text, name)(part)),)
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


def external(name: str) -> Value:
    return (_ON_IMPORT.get(name) or External(name),)


def _constant(literal: object) -> Value:
    if literal is None or isinstance(literal, bool):
        return (Constant(literal),)
    is_text = isinstance(literal, str) or (isinstance(literal, int) and literal < 2**64)
    return (str(literal),) if is_text else UNKNOWN


def _decorators(definition: Definition) -> list[ast.expr]:
    return getattr(definition.node, "decorator_list", [])


def _look_up(table: Value, key: Value) -> Value:
    if len(table) == 1 and isinstance(table[0], Items) and table[0].is_dict and exact(key):
        parts = table[0].values
        for value, candidate in zip(parts, parts[len(parts) // 2 :]):
            if candidate == key:
                return value
    return derived_from([table, key])


def _partial(node: ast.Call, scope: Scope) -> Value:
    """`partial(f, x)` is `lambda *rest: f(x, *rest)`."""
    rest = ast.Starred(ast.Name("<rest>"))
    parameters = ast.arguments([], [], ast.arg("<rest>"), [], [], None, [])
    call = ast.Call(node.args[0], [*node.args[1:], rest], node.keywords)
    return (Definition(ast.Lambda(parameters, call), scope),)


def absolute_name(name: str, anchor: str) -> str:
    """The module that a name, perhaps with leading dots, means in the package `anchor`."""
    level = len(name) - len(name.lstrip("."))
    return f"{anchor.rsplit('.', level - 1)[0]}.{name[level:]}".strip(".") if level else name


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
    first, *literals = FORMAT_FIELD.split(template)
    parts: list[Value] = [(first,)]
    for place, literal in enumerate(literals):
        parts += [arguments[place] if place < len(arguments) else UNKNOWN, (literal,)]
    return joined(parts)


def _compare(left: Value, operator: ast.cmpop, right: Value) -> Value:
    is_positive = isinstance(operator, (ast.Eq, ast.In, ast.Is))
    if isinstance(operator, (ast.Is, ast.IsNot)) and len(right) == 1:
        if isinstance(other := right[0], Constant):
            return tested(left, lambda flag: (flag is other.value) == is_positive)
        return UNKNOWN
    if isinstance(operator, (ast.Eq, ast.NotEq)):
        candidates = [exact(right)]
    elif isinstance(operator, (ast.In, ast.NotIn)) and isinstance(right[0], Items):
        # A dict may have gained keys in ways that are not followed.
        candidates = [None] if right[0].is_dict else list(map(exact, elements(right)))
    else:
        return UNKNOWN
    if exact(left) is None or None in candidates:
        return UNKNOWN
    return (Constant((exact(left) in candidates) == is_positive),)
