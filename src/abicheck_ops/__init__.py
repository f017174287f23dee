"""Says whether a native custom op will load into the framework beside it.

The names in `__all__` are the public API. Everything else is private.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from abicheck_ops.errors import UsageError
from abicheck_ops.result import (
    Check,
    Error,
    Finding,
    Fix,
    Host,
    Library,
    MissingSymbol,
    MissingVersion,
    Package,
    Report,
)
from abicheck_ops.version import __version__

__all__ = [
    "Check",
    "Error",
    "Finding",
    "Fix",
    "Host",
    "Library",
    "MissingSymbol",
    "MissingVersion",
    "Package",
    "Report",
    "UsageError",
    "__version__",
    "check",
]


def check(
    *paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    against: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    all: bool = False,
    ignore: str | Iterable[str] = (),
    require_ops: bool = False,
    verify: bool = False,
) -> Report:
    """Does what `abicheck check` does with these options, but reads no pyproject.toml.

    With no paths it checks the active environment. An input that cannot be
    checked goes into the report's `errors`; only a bad `ignore` raises UsageError.
    """
    from abicheck_ops.checking.ignore import parse_ignore
    from abicheck_ops.checking.options import VERIFY_TIMEOUT, Options
    from abicheck_ops.checking.run import run_checks
    from abicheck_ops.checking.session import Session

    options = Options(
        _strings(against),
        all,
        [parse_ignore(text) for text in _strings(ignore)],
        require_ops,
        VERIFY_TIMEOUT if verify else None,
    )
    with Session() as session:
        return run_checks([path for each in paths for path in _strings(each)], options, session)


def _strings(value: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[str]:
    return [
        os.fspath(each) for each in ([value] if isinstance(value, (str, os.PathLike)) else value)
    ]
