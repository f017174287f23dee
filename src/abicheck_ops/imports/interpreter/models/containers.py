"""Lists, sets and dicts, and the built-in functions that loop over them."""

from __future__ import annotations

from collections.abc import Callable

from abicheck_ops.imports.conditions import ALWAYS, NEVER
from abicheck_ops.imports.interpreter import operators
from abicheck_ops.imports.interpreter.models.table import Call, function
from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import (
    UNBOUND,
    External,
    Items,
    Lazy,
    Native,
    Table,
    Unknown,
    Value,
    Visit,
    is_plain,
    list_of,
    subject_of,
)

_LONGEST_RANGE = 1000


def collect(state: State, iterable: Value) -> Items:
    """What a loop over a value would visit."""
    if isinstance(iterable, Items):
        return Items(list(iterable.entries), is_open=iterable.is_open)
    if isinstance(iterable, Unknown) or (isinstance(iterable, Table) and iterable.is_open):
        known = state.entries_of(iterable) if isinstance(iterable, Table) else []
        return Items(known, is_open=True)
    start, items, opened = state.here, Items([]), state.open_loops

    def add(item: Value) -> None:
        items.entries.append((state.logic.given(state.here, start), item))

    state.iterate(iterable, add)
    items.is_open = state.open_loops != opened
    return items


def _known(state: State, iterable: Value) -> list[Value] | None:
    return state.sequence(collect(state, iterable))


@function("list", "set", "frozenset", "iter")
def _list(call: Call) -> Value:
    items = collect(call.state, call.argument(0, default=()))
    items.is_set = call.name.endswith("set")
    if call.name == "iter":
        return Lazy(lambda visit: call.state.iterate(items, visit))
    return items


@function("tuple")
def _tuple(call: Call) -> Value:
    items = collect(call.state, call.argument(0, default=()))
    known = call.state.sequence(items)
    return items if known is None else tuple(known)


@function("dict", "collections.OrderedDict")
def _dict(call: Call) -> Value:
    table = Table({})
    update(call.state, table, call.argument(0, default=()))
    table.values.update(call.keywords.items())
    return table


def update(state: State, table: Table, other: Value) -> None:
    def add(pair: Value) -> None:
        parts = state.sequence(pair) or [Unknown(), Unknown()]
        state.each(parts[0], lambda key: operators.store(state, table, key, parts[-1]))

    state.iterate(_pairs(state, other) if isinstance(other, Table) else other, add)


def _pairs(state: State, table: Table) -> Items:
    entries = [(when, (key, table.values[key])) for when, key in state.entries_of(table)]
    return Items(entries, is_open=table.is_open)


@function("len")
def _len(call: Call) -> Value:
    state, value = call.state, call.first
    if isinstance(value, (str, bytes)):
        return len(value)
    if not isinstance(value, (Items, Table)) or value.is_open or getattr(value, "is_set", False):
        items = state.sequence(value) if not isinstance(value, Items) else None
        return Unknown(ask=subject_of([value])) if items is None else len(items)
    count: Value = 0
    for when, _ in state.entries_of(value):
        count = state.pick(when, state.each(count, _one_more), count)
    return state.narrow(count)


def _one_more(count: Value) -> Value:
    return count + 1 if isinstance(count, int) else count


@function("range")
def _range(call: Call) -> Value:
    if all(isinstance(argument, int) for argument in call.arguments):
        numbers = operators.computed(
            call.state, lambda: range(*call.arguments)[: _LONGEST_RANGE + 1]
        )
        if isinstance(numbers, range) and len(numbers) <= _LONGEST_RANGE:
            return tuple(numbers)
    return Unknown(ask=subject_of(call.arguments))


@function("reversed")
def _reversed(call: Call) -> Value:
    items = collect(call.state, call.first)
    items.entries.reverse()
    return items


@function("sorted")
def _sorted(call: Call) -> Value:
    state, items = call.state, collect(call.state, call.first)
    key, is_reversed = call.keywords.get("key"), call.keywords.get("reverse", False)
    keys = [item if key is None else state.call(key, [item], {}) for _, item in items.entries]
    keys = [tuple(state.sequence(it) or ()) if isinstance(it, Items) else it for it in keys]
    if all(map(is_plain, keys)) and is_plain(is_reversed):
        places = range(len(keys))
        order = operators.computed(state, sorted, places, key=keys.__getitem__, reverse=is_reversed)
        if isinstance(order, Items):
            return Items([items.entries[at] for _, at in order.entries], is_open=items.is_open)
    return in_any_order(state, items)


def in_any_order(state: State, items: Items) -> Value:
    """For a list whose order is not known. Any of a few items may come first."""
    entries = items.entries
    if len(entries) < 2:
        return items
    if len(entries) <= 4:
        orders = [entries[first:] + entries[:first] for first in range(len(entries))]
    else:
        orders = [entries, entries[::-1]]
    lists = [Items(order, is_open=items.is_open) for order in orders]
    return state.one_of(lists, "`{}` comes in another order")


@function("min", "max", "sum")
def _extreme(call: Call) -> Value:
    state, key = call.state, call.keywords.get("key")
    items = list(call.arguments) if call.arguments[1:] else _known(state, call.first)
    if not items or (call.name == "sum" and call.arguments[1:]):
        return call.keywords.get("default", Unknown()) if items == [] else Unknown()
    keys = [item if key is None else state.call(key, [item], {}) for item in items]
    if not all(map(is_plain, keys)):
        return Unknown(ask=subject_of(keys))
    if call.name == "sum":
        return operators.computed(state, sum, keys)
    choose = min if call.name == "min" else max
    place = operators.computed(state, choose, range(len(keys)), key=keys.__getitem__)
    return items[place] if isinstance(place, int) else place


@function("enumerate")
def _enumerate(call: Call) -> Value:
    items, start = _known(call.state, call.first), call.argument(1, "start", 0)
    if items is not None and isinstance(start, int):
        return list_of(list(enumerate(items, start)))
    return _mapped(call.state, call.first, lambda item: (Unknown(), item))


@function("zip")
def _zip(call: Call) -> Value:
    columns = [_known(call.state, argument) for argument in call.arguments]
    known = [column for column in columns if column is not None]
    return list_of(list(zip(*known))) if len(known) == len(columns) else Unknown()


def _mapped(state: State, iterable: Value, change: Callable[[Value], Value]) -> Lazy:
    def run(visit: Visit) -> None:
        state.iterate(iterable, lambda item: visit(change(item)))

    return Lazy(run)


@function("map")
def _map(call: Call) -> Value:
    if len(call.arguments) != 2:
        return Unknown()
    state, (callee, iterable) = call.state, call.arguments
    return _mapped(state, iterable, lambda item: state.call(callee, [item], {}))


@function("filter")
def _filter(call: Call) -> Value:
    state, test = call.state, call.first

    def run(visit: Visit) -> None:
        def consider(item: Value) -> None:
            result = item if test is None else state.call(test, [item], {})
            state.under(state.truth(result), lambda: visit(item))

        state.iterate(call.argument(1), consider)

    return Lazy(run)


@function("itertools.chain")
def _chain(call: Call) -> Value:
    def run(visit: Visit) -> None:
        for iterable in call.arguments:
            call.state.iterate(iterable, visit)

    return Lazy(run)


def _first(state: State, iterable: Value, stops: Callable[[Value], int], default: Value) -> Value:
    """The first item at which a search stops. A generator is run no further."""
    logic, found, start = state.logic, [], state.here

    def visit(item: Value) -> None:
        stopped = logic.both(state.here, stops(item))
        found.append((stopped, item))
        state.here = logic.without(state.here, stopped)

    state.iterate(iterable, visit)
    found.append((state.here, default))
    state.here = logic.any_of(when for when, _ in found)
    return state.relative(found, start)


@function("any", "all")
def _any(call: Call) -> Value:
    state, is_any = call.state, call.name == "any"

    def decides(item: Value) -> Value:
        holds = state.truth(item)
        return state.flag(holds if is_any else state.logic.negate(holds))

    decided = state.truth(_first(state, _mapped(state, call.first, decides), state.truth, False))
    return state.flag(decided if is_any else state.logic.negate(decided))


@function("next")
def _next(call: Call) -> Value:
    state = call.state
    value = _first(state, call.first, lambda _: ALWAYS, call.argument(1, default=UNBOUND))
    if isinstance(call.first, Lazy):  # How far it has got is not kept.
        call.first.run = lambda visit: state.iterate(Unknown(), visit)
    return state.each(
        value, lambda it: operators.failed(state, "StopIteration") if it is UNBOUND else it
    )


# Methods


def method_of_list(state: State, items: Items, name: str) -> Value:
    def run(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        if name in ("append", "add") and arguments:
            items.entries.append((state.here, arguments[0]))
        elif name == "insert" and arguments[1:]:
            place = 0 if arguments[0] == 0 else len(items.entries)
            items.entries.insert(place, (state.here, arguments[1]))
        elif name in ("extend", "update") and arguments:
            state.each(arguments[0], lambda iterable: extend(state, items, iterable))
        elif name == "copy":
            return Items(list(items.entries), items.is_set, items.is_open)
        elif name in ("sort", "reverse"):
            reorder = External("sorted" if name == "sort" else "reversed")
            _replace(state, items, state.call(reorder, [items], keywords))
        elif name in ("remove", "discard") and arguments:
            _remove(state, items, arguments[0])
        elif name == "pop" and (known := state.sequence(items)) and arguments in ([], [0]):
            _replace(state, items, list_of(known[1:] if arguments else known[:-1]))
            return known[0] if arguments else known[-1]
        elif name in ("pop", "clear") or name.endswith("_update"):
            _replace(state, items, Items([], is_open=name != "clear"))
            return Unknown()
        else:
            return Unknown()
        return None

    return Native(run)


def extend(state: State, items: Items, iterable: Value) -> None:
    added = collect(state, iterable)
    state.spend(len(added.entries))
    items.entries += [(state.logic.both(state.here, when), item) for when, item in added.entries]
    items.is_open |= added.is_open


def _replace(state: State, items: Items, replacement: Value) -> None:
    kept = [(state.logic.without(when, state.here), item) for when, item in items.entries]
    items.entries = [entry for entry in kept if entry[0] != NEVER]
    state.each(replacement, lambda option: extend(state, items, option))


def _remove(state: State, items: Items, unwanted: Value) -> None:
    entries = []
    for when, item in items.entries:
        is_it = state.each_of([item, unwanted], lambda *pair: _is_equal(state, *pair))
        removed = state.logic.both(state.here, state.truth(is_it))
        entries.append((state.logic.without(when, removed), item))
    items.entries = entries


def _is_equal(state: State, left: Value, right: Value) -> Value:
    return state.flag(operators.equal(state, left, right))


def method_of_dict(state: State, table: Table, name: str) -> Value:
    def with_key(key: Value, default: Value) -> Value:
        absent = Unknown() if table.is_open else default
        value = state.each(operators.get(state, table, key), lambda it: _bound_or(it, absent))
        if name != "get":
            operators.store(state, table, key, value if name == "setdefault" else UNBOUND)
        return value

    def run(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        if name in ("get", "setdefault", "pop") and arguments:
            default = arguments[1] if arguments[1:] else None
            return state.each(arguments[0], lambda key: with_key(key, default))
        if name == "keys":
            return collect(state, table)
        if name == "items":
            return _pairs(state, table)
        if name == "values":
            entries = [(when, table.values[key]) for when, key in state.entries_of(table)]
            return Items(entries, is_open=table.is_open)
        if name == "copy":
            return Table(dict(table.values), table.is_open)
        if name == "update":
            for other in (*arguments, Table(dict(keywords.items()))):
                state.each(other, lambda option: update(state, table, option))
            return None
        table.values, table.is_open = {}, True
        return Unknown()

    return Native(run)


def _bound_or(value: Value, default: Value) -> Value:
    return default if value is UNBOUND else value
