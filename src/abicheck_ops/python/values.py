"""What is known of an expression's value without running it.

A value is a tuple of the things that it may be. Only strings, sequences, and the
package's own functions, classes and modules are followed, since only those can
lead to the name of a library.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import NamedTuple, Union

from abicheck_ops.python.parsing import Source

_MOST = 64  # possibilities in one value; further ones are dropped
_LONGEST = 500


class Hint(str):
    """A string that went into the value, in which `*` stands for an unknown part.

    The path that `find_spec("_C")` returns is unknown, but it has the hint `_C`.
    """


class Glob(Hint):
    """The pattern of a search for files. The code may use every file that matches."""


class Items(NamedTuple):
    """A list or tuple."""

    values: tuple[Value, ...]


class External(NamedTuple):
    """Something from outside the package, such as `torch.ops.load_library`."""

    name: str


class Scope:
    """The variables of a module, a call, a class or an instance."""

    def __init__(self, module: str, source: Source, outer: Scope | None = None) -> None:
        self.module = module
        self.source = source
        self.outer = outer
        self.variables: dict[str, Value] = {}

    def get(self, name: str) -> Value | None:
        return self.variables.get(name) or (self.outer.get(name) if self.outer else None)


class Module(NamedTuple):
    """One of the package's own."""

    name: str


class Definition(NamedTuple):
    """A function, lambda or class of the package."""

    node: ast.AST
    scope: Scope
    instance: Scope | None = None  # that a method is bound to


Option = Union[str, Items, External, Scope, Module, Definition]
Value = tuple[Option, ...]
UNKNOWN: Value = (Hint("*"),)


def either(*values: Value) -> Value:
    # A hint equals the plain string with its text, so the type is part of the key.
    distinct = {(type(option), option): option for value in values for option in value}
    return tuple(islice(distinct.values(), _MOST))


def strings(value: Value) -> Iterator[str]:
    """The strings in a value, and in the sequences that it may be."""
    for option in value:
        if isinstance(option, str):
            yield option
        elif isinstance(option, Items):
            yield from (text for item in option.values for text in item if isinstance(text, str))


def derived_from(values: Iterable[Value]) -> Value:
    """The result of an operation that is not followed."""
    texts = (text for value in values for text in strings(value))
    return either(UNKNOWN, tuple(text if isinstance(text, Hint) else Hint(text) for text in texts))


def exact(value: Value) -> str | None:
    """The one string that the value is, if that is certain."""
    return value[0] if len(value) == 1 and type(value[0]) is str else None


def joined(parts: Iterable[Value]) -> Value:
    """The concatenation of strings."""
    choices = [[text for text in part if isinstance(text, str)] or [Hint("*")] for part in parts]
    return tuple(map(_concatenate, islice(product(*choices), _MOST)))


def _concatenate(pieces: tuple[str, ...]) -> str:
    text = "".join(pieces)[-_LONGEST:]
    if pieces and isinstance(pieces[-1], Glob):
        return Glob(text)
    return Hint(text) if any(isinstance(piece, Hint) for piece in pieces) else text


def elements(value: Value) -> list[Value]:
    """The values that a loop over this one takes in turn."""
    known = [item for option in value if isinstance(option, Items) for item in option.values]
    rest = tuple(option for option in value if not isinstance(option, Items))
    return [*known[:_MOST], *([derived_from([rest])] if rest else [])]
