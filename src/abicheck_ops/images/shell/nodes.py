"""The syntax tree of a shell script."""

from __future__ import annotations

from typing import NamedTuple, Union


class Literal(NamedTuple):
    text: str
    is_quoted: bool = False


class Parameter(NamedTuple):
    """`$name`, or `${name[subscript]<operator>operand}`."""

    name: str
    is_quoted: bool
    subscript: str = ""
    operator: str = ""
    operand: Word = ()


class Substitution(NamedTuple):
    body: Node
    is_quoted: bool


class Array(NamedTuple):
    """The `(a b c)` of an assignment."""

    words: tuple[Word, ...]


class Opaque(NamedTuple):
    """Arithmetic, or another expansion that is not worked out."""


class Command(NamedTuple):
    line: int
    words: tuple[Word, ...]
    writes: tuple[Word, ...] = ()  # where its standard output is redirected


class Block(NamedTuple):
    nodes: tuple[Node, ...] = ()


class Branch(NamedTuple):
    """An `if`, `&&` or `||`."""

    line: int
    test: Node
    on_success: Node
    on_failure: Node


class Negation(NamedTuple):
    body: Node


class Subshells(NamedTuple):
    """A pipeline, or one command in parentheses or in the background."""

    nodes: tuple[Node, ...]


class For(NamedTuple):
    line: int
    name: str
    words: tuple[Word, ...]
    body: Node


class While(NamedTuple):
    line: int
    test: Node
    body: Node


class Case(NamedTuple):
    line: int
    subject: Word
    arms: tuple[tuple[tuple[Word, ...], Node], ...]  # patterns, and what they lead to


class Function(NamedTuple):
    name: str
    body: Node


Part = Union[Literal, Parameter, Substitution, Array, Opaque]
Word = tuple[Part, ...]
Node = Union[Command, Block, Branch, Negation, Subshells, For, While, Case, Function]
