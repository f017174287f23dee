"""How the classes and enums that ops use differ between releases.

It has three parts: the catalogued layouts of a framework, what a library does with those types,
and which of the changes between two releases are known to break it. libclang reads the layouts from
each minor release's own headers. An op's uses come from its imports and its virtual tables, so one
that was compiled inline leaves no trace.

Every release changes some class, and most ops still run. So a change is harmful only if its like
went wrong in real runs:

- The op derives from a class that has grown: `DatasetBase`, from TensorFlow 2.14 to 2.15.
- It constructs a class most of whose fields have moved: `re2::RE2`, from 2.13 to 2.14.
- It looks up by type a class whose virtual methods have moved: `LookupInterface`, 2.14 to 2.15.
- It registers kernels under an enum that was renumbered: `c10::DispatchKey`, PyTorch 2.4 to 2.5.

Other changes may still go wrong. One moved field of `ResourceHandle` crashed some ops and not
others, and an op whose base class had shrunk counted its data wrongly.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any, NamedTuple

from abicheck_ops.abi.demangle import demangle

_QUALIFIED = re.compile(r"\w+(?:::\w+)+")
# A constructor, or a destructor that does not also free the object.
_MAKES = re.compile(r"((?:\w+::)+)(\w+)::~?\2\(")


# The catalogued layouts of a framework


class Layout(NamedTuple):
    """The layout of one type. A class has the first three fields, and an enum the last."""

    size: int = 0
    fields: Mapping[str, int] = {}  # the offset of each, those of its bases too
    methods: Sequence[str] = ()  # the virtual ones, by slot; a destructor's slots are blank
    values: Mapping[str, int] = {}


class Moved(NamedTuple):
    name: str
    old: int
    new: int


class Difference(NamedTuple):
    """What moved between the release that an op was built for and the host's.

    What was only added is left out.
    """

    old: Layout
    new: Layout
    fields: Sequence[Moved]
    methods: Sequence[Moved]
    values: Sequence[Moved]


class LayoutTable:
    def __init__(self, stored: Any) -> None:
        self.builds: Mapping[str, int] = stored.get("builds", {})  # the fingerprint of each pin
        self._types: Mapping[str, Sequence[tuple[str, Any]]] = stored.get("types", {})
        self.difference = cache(self._difference)

    @cached_property
    def minors(self) -> set[str]:
        minors: set[str] = set()
        for variants in self._types.values():
            for releases, _ in variants:
                minors.update(releases.split())
        return minors

    @cached_property
    def namespaces(self) -> list[str]:
        return sorted({name.partition("::")[0] for name in self._types})

    def layout(self, name: str, minor: str) -> Layout | None:
        for releases, layout in self._types.get(name, ()):
            if minor in releases.split():
                return Layout(**layout)
        return None

    def _difference(self, name: str, built_for: str, host: str) -> Difference | None:
        """Compares a type in two minor releases. None if it is the same, or unknown in either."""
        old, new = self.layout(name, built_for), self.layout(name, host)
        if old is None or new is None or old == new:
            return None
        return Difference(
            old,
            new,
            _moved(old.fields, new.fields),
            _moved(_slots(old.methods), _slots(new.methods)),
            _moved(old.values, new.values),
        )


def _slots(methods: Sequence[str]) -> dict[str, int]:
    """Returns the slot of each method. Of overloads, the first stands for all."""
    return {name: methods.index(name) for name in methods if name}


def _moved(old: Mapping[str, int], new: Mapping[str, int]) -> list[Moved]:
    moved = []
    for name, place in old.items():
        if name in new and new[name] != place:
            moved.append(Moved(name, place, new[name]))
    return moved


# What a library does with those types


class Use(Enum):
    DERIVES = auto()
    CONSTRUCTS = auto()
    LOOKS_UP = auto()  # It asks for objects by their type, as `dynamic_cast` does, to call them.
    PASSES = auto()  # It is among the parameters of a function that the library imports.
    REGISTERS = auto()  # It files its kernels with the host under this enum's values.


def uses_of(imports: Iterable[str], bases: Iterable[str]) -> dict[str, set[Use]]:
    """Returns how a library uses each type, by the type's name.

    `bases` are the `_ZTI` symbols that its classes derive from.
    """
    uses: dict[str, set[Use]] = {}
    for symbol in imports:
        for name, use in _uses_in(symbol):
            uses.setdefault(name, set()).add(use)
    for symbol in bases:
        uses.setdefault(demangle(symbol).removeprefix("typeinfo for "), set()).add(Use.DERIVES)
    return uses


@cache
def _uses_in(symbol: str) -> list[tuple[str, Use]]:
    return list(_read(demangle(symbol).replace("[abi:cxx11]", "")))


def _read(text: str) -> Iterator[tuple[str, Use]]:
    if text.startswith("vtable for "):  # An inline constructor stores its address.
        yield text.removeprefix("vtable for "), Use.CONSTRUCTS
    elif text.startswith("typeinfo for "):
        yield text.removeprefix("typeinfo for "), Use.LOOKS_UP
    elif made := _MAKES.match(text):
        yield made[1] + made[2], Use.CONSTRUCTS
    for name in _QUALIFIED.findall(text.partition("(")[2]):
        if not name.startswith("std::"):
            yield name, Use.PASSES


# Which changes break it


class Kind(Enum):
    """The kinds of change, with the clearest evidence first."""

    BASE_MOVED = auto()  # a class that it derives from has another size, or fields elsewhere
    VALUES_MOVED = auto()  # an enum that it passes has other values
    OBJECT_MOVED = auto()  # a class that it constructs has another size, or fields elsewhere
    METHODS_MOVED = auto()  # a class that it can call virtually has methods in other slots


class Change(NamedTuple):
    kind: Kind
    type: str
    difference: Difference
    is_harmful: bool  # whether its like went wrong in real runs


def changes_to(
    uses: Mapping[str, set[Use]], table: LayoutTable, built_for: Sequence[str], host: str
) -> list[Change]:
    """Returns the changes that hold for every release that a library may have been built for."""
    changes = list(_changes(uses, table, built_for[-1], host))
    for minor in built_for[:-1]:
        shared = set(map(_gist, _changes(uses, table, minor, host)))
        changes = [change for change in changes if _gist(change) in shared]
    return sorted(changes, key=lambda change: (change.kind.value, change.type))


def _gist(change: Change) -> tuple[Kind, str, bool]:
    return change.kind, change.type, change.is_harmful


def _changes(
    uses: Mapping[str, set[Use]], table: LayoutTable, built_for: str, host: str
) -> Iterator[Change]:
    for name, how in uses.items():
        difference = table.difference(name, built_for, host)
        if difference is None:
            continue
        old, new = difference.old, difference.new
        is_reshaped = old.size != new.size or difference.fields
        if is_reshaped and Use.DERIVES in how:
            # The host's new fields lie on top of the derived class's own.
            yield Change(Kind.BASE_MOVED, name, difference, new.size > old.size)
        elif is_reshaped and Use.CONSTRUCTS in how:
            # The op's inline code reads the wrong fields, or leaves the host too little room.
            is_shuffled = 2 * len(difference.fields) > len(old.fields)
            yield Change(Kind.OBJECT_MOVED, name, difference, is_shuffled)
        if difference.methods and not how.isdisjoint((Use.LOOKS_UP, Use.PASSES)):
            # If it derives from the class, the objects that it calls are its own.
            is_called = Use.LOOKS_UP in how and Use.DERIVES not in how
            yield Change(Kind.METHODS_MOVED, name, difference, is_called)
        if difference.values and Use.PASSES in how:
            is_shuffled = 2 * len(difference.values) > len(old.values)
            yield Change(Kind.VALUES_MOVED, name, difference, is_shuffled and Use.REGISTERS in how)
