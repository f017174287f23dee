"""What is known of a value without running the code that makes it.

A string, a number, a path or a version that is known in full is held as itself, and a tuple as a
tuple of values. The classes here stand for everything else. A value that depends on an open
question is an `Either` of the values that it may be.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from abicheck_ops.imports.conditions import ALWAYS, Condition
from abicheck_ops.imports.parsing import Source
from abicheck_ops.imports.reading import Ask

Value = Any
Visit = Callable[[Value], None]  # is called with each item of a loop
HOLE = "\0"  # stands for the unknown part of a string; no path can hold it
UNBOUND = object()  # the value of a variable before it is assigned


class Either:
    """The conditions exclude one another, and no option is itself an Either."""

    __slots__ = ("options",)

    def __init__(self, options: Sequence[tuple[Condition, Value]]) -> None:
        self.options = options


class Unknown:
    """A value that was not followed. It keeps the answers to tests, so that those agree."""

    __slots__ = ("answers", "ask", "is_object", "text")

    def __init__(self, text: str = HOLE, ask: Ask = Ask.OTHER, is_object: bool = False) -> None:
        self.text = text  # what is known of it as a string or a path
        self.ask = ask  # what a test of it is about
        self.is_object = is_object  # whether it is surely true, and not None
        self.answers: dict[object, Condition] = {}


class LoaderMessage(Unknown):
    """The text of the exception for a library that did not load."""

    __slots__ = ("attempt",)

    def __init__(self, attempt: str) -> None:
        super().__init__(is_object=True)
        self.attempt = attempt


class VersionString(str):
    """A string that compares as a version, as `torch.__version__` does."""


@dataclass(frozen=True)
class External:
    """Something in code that is not read, by its dotted name, such as `os.path.join`."""

    name: str


@dataclass(eq=False)
class Items:
    """A list or a set. Each item is there under its own condition."""

    entries: list[tuple[Condition, Value]]
    is_set: bool = False
    is_open: bool = False  # whether it may have been changed in a way that was not followed


@dataclass(eq=False)
class Table:
    """A dict. The value for a key is `UNBOUND` wherever the key is absent."""

    values: dict[object, Value]
    is_open: bool = False


@dataclass(eq=False)
class Lazy:
    """A generator. Its code runs only when a loop gives `run` something to call for each item."""

    run: Callable[[Visit], None]


@dataclass(eq=False)
class Manager:
    """A context manager that is known. `run` is given the body of the `with` statement."""

    run: Callable[[Visit], None]


@dataclass(eq=False)
class Native:
    """A function that is modelled, such as a method of a list, or a `functools.partial`."""

    run: Callable[[list[Value], dict[str, Value]], Value]


@dataclass(eq=False)
class Record:
    """A modelled object that only has attributes, such as the spec of a module."""

    attributes: dict[str, Value]
    items: tuple[Value, ...] | None = None  # if it is also a tuple


class Scope:
    """The variables of a module, a call, a class or an instance."""

    def __init__(self, module: Module, outer: Scope | None, start: Condition = ALWAYS) -> None:
        self.module = module
        self.outer = outer
        self.start = start  # the condition under which it was made
        self.variables: dict[str, Value] = {}
        self.shared: dict[str, Scope] = {}  # the homes of its `global` and `nonlocal` names
        self.owner: Class | None = None  # the class whose body it is


class Module:
    """A module whose source is read, or a namespace package."""

    def __init__(self, name: str, source: Source) -> None:
        self.name = name
        self.source = source
        self.scope = Scope(self, None)
        self.is_open = False  # whether it may have names that were not followed
        self.starred: list[str] = []  # the modules that are not read, and that it imports * from


@dataclass(frozen=True, eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    kind: str = ""  # `staticmethod`, `classmethod` or `property`
    is_manager: bool = False  # whether it is decorated with `contextmanager`
    bound: tuple[Value, ...] = ()  # the object that a method is bound to
    wrapper: ast.AST | None = None  # a decorator that was not read, and may catch what it raises
    # The defaults of a function inside another, which may use variables that change later.
    defaults: dict[ast.AST, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Class:
    node: ast.FunctionDef | ast.ClassDef  # a stub of parsing.py is a FunctionDef
    scope: Scope
    members: Scope | None = None  # None until its body is first needed
    bases: list[Value] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)  # its annotated names, as of a dataclass

    @property
    def name(self) -> str:
        return self.node.name


@dataclass(eq=False)
class Instance:
    owner: Class
    scope: Scope


@dataclass(eq=False)
class Super:
    instance: Value
    after: Class


@dataclass(eq=False)
class Error:
    """An exception. `classes` are the names that catch it, its own first."""

    classes: Sequence[str]
    module: str
    message: Value = ""
    attributes: dict[str, Value] = field(default_factory=dict)
    is_deliberate: bool = False


def is_plain(value: Value) -> bool:
    """Whether it is known in full, and cannot change."""
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    if isinstance(value, str):
        return True
    return value is not UNBOUND and type(value).__module__ != __name__


def text_of(value: Value) -> str:
    """The value as `str` would give it, with a hole for each part that is not known."""
    if isinstance(value, Unknown):
        return value.text
    if isinstance(value, Record) and isinstance(value.attributes.get("path"), str):
        return str(value.attributes["path"])
    return str(value) if is_plain(value) else HOLE


def from_text(text: str, parts: Sequence[Value] = ()) -> Value:
    """A string that was made from `parts`. If it has holes, tests of it are about the same."""
    if HOLE not in text:
        return text
    return Unknown(text, subject_of(parts), is_object=bool(text.strip(HOLE)))


def subject_of(values: Sequence[Value]) -> Ask:
    """What a test of something that was made from these values is about."""
    for value in values:
        if isinstance(value, Unknown) and value.ask is not Ask.OTHER:
            return value.ask
    return Ask.OTHER


def ignore(value: Value) -> None:
    """A `Visit` that does nothing."""


def is_path(value: Value) -> bool:
    return isinstance(value, (str, PurePosixPath))


def list_of(values: Sequence[Value]) -> Items:
    return Items([(ALWAYS, value) for value in values])
