"""What an import attempts that can fail for want of a library, and which `try` catches that."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

_EVERYTHING = frozenset({"Exception", "BaseException"})
ANY_HANDLER = frozenset({"*"})  # for an exception whose base classes are not known


def caught_by(*names: str) -> frozenset[str]:
    """The names in an `except` clause that catch one of these exceptions."""
    bases = (getattr(getattr(builtins, name, None), "__mro__", ()) for name in names)
    return _EVERYTHING.union(names, (base.__name__ for mro in bases for base in mro))


_OS_ERROR = caught_by("OSError", "IOError", "EnvironmentError")
_TENSORFLOW_ERROR = caught_by("NotFoundError", "OpError")
IMPORT_ERROR = caught_by("ImportError")
MODULE_NOT_FOUND = caught_by("ModuleNotFoundError")
EXIT = frozenset({"SystemExit", "BaseException"})
OPERATOR_ERROR = caught_by("RuntimeError", "AttributeError")

MODULE_LOADERS = ("module_from_spec", "load_dynamic")  # They also initialise it as a module.
# The functions that open a library by its path, and what they raise if it does not load.
LOADERS = {
    "CDLL": _OS_ERROR,
    "PyDLL": _OS_ERROR,
    "LoadLibrary": _OS_ERROR,
    "dlopen": _OS_ERROR,
    "load_library": _OS_ERROR | _TENSORFLOW_ERROR,
    "load_op_library": _TENSORFLOW_ERROR,
    "load_file_system_library": _TENSORFLOW_ERROR | caught_by("RuntimeError"),
    "register_filesystem_plugin": _TENSORFLOW_ERROR,
    **dict.fromkeys(MODULE_LOADERS, IMPORT_ERROR),
}


class Kind(Enum):
    IMPORT = auto()  # of an extension module, by its dotted name
    EXTERNAL = auto()  # an import of another package, by its top-level name
    LOAD = auto()  # of a library, by some strings that went into its path
    OPERATOR = auto()  # a use of `namespace::name`, which a library must have registered


class Attempt(NamedTuple):
    kind: Kind
    names: tuple[str, ...]
    caught_by: frozenset[str]  # empty once a `try` has swallowed the failure
    place: ast.AST
    # A loop, or the `try` in one, that needs only one of the attempts made at this place to work.
    search: ast.AST | None = None
    as_module: bool = False  # whether a load goes on to initialise an extension module
    # For a fallback: it is made only if one attempt in each of these groups has failed.
    after: tuple[tuple[Attempt, ...], ...] = ()

    @property
    def is_guarded(self) -> bool:
        return not self.caught_by

    @property
    def can_lack_library(self) -> bool:
        return self.kind in (Kind.IMPORT, Kind.LOAD) and not self.is_guarded

    def swallowed(self) -> Attempt:
        return self._replace(caught_by=frozenset(), search=None)

    def raised_as(self, catchers: frozenset[str]) -> Attempt:
        """`catchers` is empty if its own exception is raised again."""
        return self._replace(caught_by=catchers or self.caught_by)


class Handler(NamedTuple):
    names: frozenset[str] | None  # None for a bare `except`
    raises: frozenset[str] | None  # as for `Attempt.raised_as`; None if it swallows the failure

    def catches(self, attempt: Attempt) -> bool:
        if attempt.is_guarded or self.names is None or attempt.caught_by == ANY_HANDLER:
            return not attempt.is_guarded
        return not attempt.caught_by.isdisjoint(self.names)


def through_try(
    handlers: Sequence[Handler],
    search: tuple[ast.Try, frozenset[str]] | None,
    attempts: list[Attempt],
) -> list[Attempt]:
    """The attempts of a `try`'s body, as seen from outside it.

    `search` has the `try` and what catches a later `raise`, if only success avoids that.
    """

    def outside(attempt: Attempt) -> Attempt:
        handler = next((handler for handler in handlers if handler.catches(attempt)), None)
        if handler is None:
            return attempt
        if handler.raises is not None:
            return attempt.raised_as(handler.raises)
        if search:
            return attempt.raised_as(search[1])._replace(search=attempt.search or search[0])
        return attempt._replace(caught_by=frozenset())

    return list(map(outside, attempts))


def only_after(tried: tuple[Attempt, ...], attempts: list[Attempt]) -> list[Attempt]:
    """For a fallback. If nothing was tried, nothing that abicheck knows of leads to it."""
    return [
        made._replace(after=(*made.after, tried)) if tried else made.swallowed()
        for made in attempts
    ]


def without_repeats(loaded: Sequence[Attempt], attempts: list[Attempt]) -> list[Attempt]:
    """For code that runs only if `loaded` worked, and so cannot fail on the same libraries."""
    known = {(made.kind, made.names) for made in loaded}
    rest = [made for made in attempts if (made.kind, made.names) not in known]
    return without_operators(rest) if known else rest


def without_operators(attempts: list[Attempt]) -> list[Attempt]:
    """A test before the use of an operator is most often a test that its library loaded."""
    return [made for made in attempts if made.kind is not Kind.OPERATOR]
