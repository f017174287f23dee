"""What is known of an expression's value without running it.

A value is a tuple of the things that it may be. Only strings, sequences, flags, and
the package's own functions, classes and modules are followed, since only those
decide which library is loaded.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product
from typing import NamedTuple, Union

from abicheck_ops.python.attempts import Attempt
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
    """A list or tuple. A dict has its values, and then its keys."""

    values: tuple[Value, ...]
    is_dict: bool = False


class Constant(NamedTuple):
    value: bool | None


class IfFailed(NamedTuple):
    """The constant that a flag holds if a `try` has swallowed the failure of one of `tried`."""

    value: bool | None
    tried: tuple[Attempt, ...]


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
        self.package: str = outer.package if outer else ""
        self.is_class = False
        self.global_names: set[str] = set()
        self.outermost: Scope = outer.outermost if outer else self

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
    decorators: tuple[Definition, ...] = ()  # those of the package's own, the outermost first


Option = Union[str, Items, Constant, IfFailed, External, Scope, Module, Definition]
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


def truth(value: Value) -> bool | None:
    """Whether the value is true, if that is certain."""
    known = {bool(option.value) if isinstance(option, Constant) else None for option in value}
    return known.pop() if len(known) == 1 else None


def tested(value: Value, test: Callable[[bool | None], bool]) -> Value:
    """The result of a test that is known for constants only."""
    flags = (Constant, IfFailed)
    return either(
        *((o._replace(value=test(o.value)),) if isinstance(o, flags) else UNKNOWN for o in value)
    )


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
