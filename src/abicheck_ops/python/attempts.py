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
OPERATOR_ERROR = caught_by("RuntimeError", "AttributeError")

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
    "module_from_spec": IMPORT_ERROR,
    "load_dynamic": IMPORT_ERROR,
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
    # The `try` of a loop that raises only when every attempt made at this place has failed.
    search: ast.AST | None = None
    after: tuple[Attempt, ...] = ()  # in a handler: it is made only if one of these failed

    @property
    def is_guarded(self) -> bool:
        return not self.caught_by

    @property
    def can_lack_library(self) -> bool:
        return self.kind in (Kind.IMPORT, Kind.LOAD) and not self.is_guarded


def through_try(attempt: Attempt, node: ast.Try, then_raises: ast.Raise | None) -> Attempt:
    """The attempt as seen from outside a `try` whose body makes it.

    `then_raises` is a `raise` that follows the `try`, and that only success avoids.
    """
    for handler in node.handlers:
        if catches([handler.type] if handler.type else None, attempt):
            if raised := next(filter(_ends_in_failure, handler.body), None):
                return attempt._replace(caught_by=_raised(raised, handler, attempt))
            if then_raises:
                raises = _raised(then_raises, handler, attempt)
                return attempt._replace(caught_by=raises, search=attempt.search or node)
            return attempt._replace(caught_by=frozenset())
    return attempt


def catches(types: Sequence[ast.expr] | None, attempt: Attempt) -> bool:
    """`types` is None for a bare `except`."""
    if attempt.is_guarded or types is None or attempt.caught_by == ANY_HANDLER:
        return not attempt.is_guarded
    names = (_last_name(node) for clause in types for node in ast.walk(clause))
    return not attempt.caught_by.isdisjoint(names)


def _ends_in_failure(statement: ast.stmt) -> bool:
    is_exit = isinstance(statement, ast.Expr) and _last_name(statement.value) in ("exit", "_exit")
    return is_exit or isinstance(statement, ast.Raise)


def _raised(statement: ast.stmt, handler: ast.ExceptHandler, attempt: Attempt) -> frozenset[str]:
    if not isinstance(statement, ast.Raise):
        return frozenset({"SystemExit", "BaseException"})
    name = _last_name(statement.exc) if statement.exc else handler.name
    if name == handler.name:
        return attempt.caught_by
    return caught_by(name) if name and hasattr(builtins, name) else ANY_HANDLER


def _last_name(node: ast.AST) -> str:
    """`NotFoundError`, for `errors.NotFoundError` or a call of it."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "attr", None) or getattr(node, "id", "")
