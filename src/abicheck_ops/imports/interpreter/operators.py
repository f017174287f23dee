"""Python's operators, on values that may be known only in part. No value here is an `Either`."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from packaging.version import Version

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition
from abicheck_ops.imports.interpreter.choices import ABOUT_LIBRARIES
from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import (
    HOLE,
    UNBOUND,
    Class,
    External,
    Function,
    Instance,
    Items,
    LoaderMessage,
    Module,
    Record,
    Table,
    Unknown,
    Value,
    VersionString,
    from_text,
    is_plain,
    list_of,
    subject_of,
    text_of,
)
from abicheck_ops.imports.reading import Ask

LONGEST_TEXT = 8192
_LARGEST_NUMBER = 1 << 64
_WIDE_FIELD = re.compile(r"[%:][^a-zA-Z}]*(\d{3}|[*{])")  # Formatting could fill the memory.
_PERCENT_FIELD = re.compile(r"%(?:\(\w+\))?[-#+ \d.]*[a-z]")
_ORDERS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
}


def computed(state: State, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Value:
    """The result of one of Python's own pure functions, on values that are known in full."""
    try:
        return as_value(function(*arguments, **keywords))
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError, re.error) as error:
        return failed(state, *(base.__name__ for base in type(error).__mro__))


def failed(state: State, *classes: str) -> Value:
    """For an operation that raises.

    Unless it is expected, or follows a library's failure, the reading is likelier to be at fault.
    """
    if state.guards or state.logic.tags[state.here] & ABOUT_LIBRARIES:
        state.fail(ALWAYS, state.error(*classes, message=Unknown()))
    return Unknown()


def as_value(result: Any) -> Value:
    if isinstance(result, (str, bytes)):
        return result if len(result) <= LONGEST_TEXT else Unknown(is_object=True)
    if isinstance(result, int):
        return result if abs(result) < _LARGEST_NUMBER else Unknown(is_object=True)
    if isinstance(result, tuple):
        return tuple(map(as_value, result))
    if isinstance(result, list):
        return list_of(list(map(as_value, result)))
    if isinstance(result, dict):
        return Table({key: as_value(value) for key, value in result.items()})
    return result


def can_format(template: str) -> bool:
    return not _WIDE_FIELD.search(template)


def parsed_version(value: Value) -> Value:
    """A `packaging` version. It raises ValueError if the value is none."""
    return Version(".".join(map(str, value)) if isinstance(value, tuple) else str(value))


# Comparisons


def compare(state: State, kind: ast.cmpop, left: Value, right: Value) -> Condition:
    if isinstance(kind, (ast.Is, ast.IsNot)):
        result = _is(state, left, right)
    elif isinstance(kind, (ast.Eq, ast.NotEq)):
        result = equal(state, left, right)
    elif isinstance(kind, (ast.In, ast.NotIn)):
        result = contains(state, right, left)
    else:
        return _order(state, kind, left, right)
    is_negative = isinstance(kind, (ast.IsNot, ast.NotEq, ast.NotIn))
    return state.logic.negate(result) if is_negative else result


def _unsettled(state: State, test: object, left: Value, right: Value) -> Condition:
    """The same test of the same unknown value gets the same answer."""
    for side, (one, other) in enumerate(((left, right), (right, left))):
        if isinstance(one, Unknown):
            is_constant = is_plain(other) and type(other).__hash__ is not None
            return state.ask_of(one, (test, side, other if is_constant else object()))
        if isinstance(one, External) and is_plain(other):
            return state.ask_once(Ask.OTHER, one.name, f"{test} {side} {other!r}")
    return state.ask(Ask.OTHER)


def _is(state: State, left: Value, right: Value) -> Condition:
    if right is None or left is None:
        return state.is_none(left if right is None else right)
    if is_plain(left) and is_plain(right):
        return int(type(left) is type(right) and left == right)
    if left is right or (isinstance(left, External) and left == right):
        return ALWAYS
    if isinstance(left, (Unknown, External)) or isinstance(right, (Unknown, External)):
        return _unsettled(state, "is", left, right)
    return NEVER


def _comparable(left: Value, right: Value) -> tuple[Value, Value]:
    if isinstance(left, VersionString) or isinstance(right, VersionString):
        try:
            return parsed_version(left), parsed_version(right)
        except ValueError:
            pass  # It then compares as a string.
    return left, right


def equal(state: State, left: Value, right: Value) -> Condition:
    if is_plain(left) and is_plain(right):
        return int(operator.eq(*_comparable(left, right)))
    if left is None or right is None or left is right:
        return _is(state, left, right)
    lefts, rights = _in_order(state, left), _in_order(state, right)
    if lefts is not None and rights is not None:
        if len(lefts) != len(rights) or isinstance(left, Items) != isinstance(right, Items):
            return NEVER
        result = ALWAYS
        for pair in zip(lefts, rights):
            result = state.logic.both(result, _holds(state, equal, *pair))
        return result
    known = (Function, Class, Module)
    if isinstance(left, known) or isinstance(right, known):
        return _is(state, left, right)
    return _unsettled(state, "==", left, right)


def _in_order(state: State, value: Value) -> list[Value] | None:
    is_unordered = isinstance(value, Table) or (isinstance(value, Items) and value.is_set)
    return None if is_unordered else state.sequence(value)


def _holds(
    state: State, test: Callable[[State, Value, Value], Condition], left: Value, right: Value
) -> Condition:
    """For the items of containers, which may each be an `Either`."""
    return state.where(left, lambda one: state.where(right, lambda other: test(state, one, other)))


def _order(state: State, kind: ast.cmpop, left: Value, right: Value) -> Condition:
    if is_plain(left) and is_plain(right):
        return state.truth(computed(state, _ORDERS[type(kind)], *_comparable(left, right)))
    lefts, rights = _in_order(state, left), _in_order(state, right)
    if lefts is None or rights is None:
        return _unsettled(state, type(kind).__name__, left, right)
    result = int(_ORDERS[type(kind)](len(lefts), len(rights)))
    for pair in reversed(list(zip(lefts, rights))):  # The first pair that differs decides.
        decided = _holds(state, lambda _, one, other: _order(state, kind, one, other), *pair)
        result = state.logic.choose(_holds(state, equal, *pair), result, decided)
    return result


def contains(state: State, container: Value, item: Value) -> Condition:
    logic = state.logic
    if isinstance(container, Record) and "__contains__" in container.attributes:
        return state.truth(state.call(container.attributes["__contains__"], [item], {}))
    if isinstance(container, LoaderMessage) and isinstance(item, str):
        return state.ask_once(Ask.MESSAGE, container.attempt, item)
    if isinstance(item, str) and isinstance(container, str):
        return int(item in container)
    if isinstance(item, str) and isinstance(container, Unknown) and item in container.text:
        return ALWAYS
    if isinstance(container, Table) and is_key(item):
        found = state.is_bound(container.values.get(item, UNBOUND))
    elif isinstance(container, (Items, Table)):
        entries = state.entries_of(container)
        state.spend(len(entries) // 8)
        found = logic.any_of(logic.both(at, _holds(state, equal, item, it)) for at, it in entries)
    elif (items := state.sequence(container)) is not None:
        return logic.any_of(_holds(state, equal, item, other) for other in items)
    else:
        return _unsettled(state, "in", container, item)
    return logic.either(found, state.ask(Ask.OTHER)) if container.is_open else found


def is_key(value: Value) -> bool:
    return is_plain(value) and type(value).__hash__ is not None


# Arithmetic


def combine(state: State, kind: ast.operator, left: Value, right: Value) -> Value:
    if isinstance(kind, ast.Mod) and isinstance(left, str):
        return _percent(state, left, right)
    if is_plain(left) and is_plain(right):
        are_numbers = isinstance(left, (int, float)) and isinstance(right, (int, float))
        is_repetition = isinstance(kind, ast.Mult) and not are_numbers  # It could fill the memory.
        if type(kind) in _ARITHMETIC and not is_repetition:
            return computed(state, _ARITHMETIC[type(kind)], left, right)
        return Unknown()
    if isinstance(kind, ast.Div) and (_is_path_like(left) or isinstance(right, str)):
        return from_text(f"{text_of(left)}/{text_of(right)}", [left, right])
    if isinstance(kind, ast.Add):
        if isinstance(left, tuple) and isinstance(right, tuple):
            return left + right if len(left + right) <= LONGEST_TEXT else Unknown()
        if isinstance(left, Items) or isinstance(right, Items):
            return _joined_lists(state, left, right)
        if isinstance(left, (str, Unknown)) and isinstance(right, (str, Unknown, External)):
            return from_text((text_of(left) + text_of(right))[-LONGEST_TEXT:], [left, right])
    return Unknown(ask=subject_of([left, right]))


def _is_path_like(value: Value) -> bool:
    return isinstance(value, PurePosixPath) or (isinstance(value, Unknown) and value.text != HOLE)


def _joined_lists(state: State, *parts: Value) -> Value:
    joined = Items([])
    for part in parts:
        joined.entries += part.entries if isinstance(part, Items) else ()
        joined.is_open |= not isinstance(part, Items) or part.is_open
    state.spend(len(joined.entries))
    return joined


def _percent(state: State, template: str, given: Value) -> Value:
    if not can_format(template):
        return Unknown()
    if is_plain(given):
        return computed(state, operator.mod, template, given)

    def fill(*arguments: Value) -> Value:
        texts = iter(map(text_of, arguments))
        return from_text(_PERCENT_FIELD.sub(lambda _: next(texts, HOLE), template), arguments)

    return state.each_of(given if isinstance(given, tuple) else [given], fill)


# Subscripts


def look_up(state: State, container: Value, key: Value) -> Value:
    if isinstance(container, Table):
        return _look_up_key(state, container, key)
    if isinstance(container, Record) and "__getitem__" in container.attributes:
        return state.call(container.attributes["__getitem__"], [key], {})
    if isinstance(container, (Instance, Class, External)):
        return container if isinstance(container, Class) else Unknown()  # As in `Generic[T]`.
    if is_plain(container) and is_plain(key):
        return computed(state, operator.getitem, container, key)
    items = state.sequence(container)
    if items is not None and isinstance(key, slice):
        part = computed(state, lambda: tuple(range(len(items))[key]))
        if isinstance(part, tuple):
            chosen = [items[place] for place in part]
            return list_of(chosen) if isinstance(container, Items) else tuple(chosen)
    elif items is not None and isinstance(key, int):
        return items[key] if -len(items) <= key < len(items) else failed(state, "IndexError")
    elif isinstance(container, Items) and key in (0, -1):
        # It is the first that is there, from that end.
        value: Value = Unknown()
        for when, item in container.entries if key else reversed(container.entries):
            value = state.pick(when, item, value)
        return state.narrow(value)
    elif items and not is_plain(key) and len(items) <= 16:
        place = state.one_of(range(len(items)), "`{}` picks it")
        return state.each(place, items.__getitem__)
    return Unknown(ask=subject_of([container]))


def _look_up_key(state: State, table: Table, key: Value) -> Value:
    def absent() -> Value:
        return Unknown() if table.is_open else failed(state, "KeyError")

    found = get(state, table, key)
    return state.each(found, lambda option: absent() if option is UNBOUND else option)


def get(state: State, table: Table, key: Value) -> Value:
    """The value for a key, which is `UNBOUND` where there is none."""
    if is_key(key):
        return state.narrow(table.values.get(key, UNBOUND))
    if len(table.values) > 16 or not isinstance(key, Unknown):
        return Unknown()
    value: Value = UNBOUND
    for candidate, item in table.values.items():
        value = state.pick(equal(state, key, candidate), item, value)
    return value


def store(state: State, container: Value, key: Value, value: Value) -> None:
    if isinstance(container, Table) and is_key(key):
        container.values[key] = state.pick(state.here, value, container.values.get(key, UNBOUND))
    elif isinstance(container, Table):
        container.is_open = True
    elif isinstance(container, Items):
        added = state.sequence(value) if isinstance(key, slice) else None
        if added is not None and key in (slice(None, 0), slice(0, 0)):
            container.entries[:0] = [(state.here, item) for item in added]
        else:
            container.entries, container.is_open = [], True
    elif isinstance(container, Record) and "__setitem__" in container.attributes:
        state.call(container.attributes["__setitem__"], [key, value], {})
