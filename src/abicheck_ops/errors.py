"""The two ways in which abicheck declines to answer."""

from __future__ import annotations


class UsageError(ValueError):
    """An option or setting is wrong, so nothing was checked."""


class InputError(Exception):
    """One input cannot be used. The others are still checked."""

    def __init__(self, path: str, cause: str | OSError) -> None:
        self.path = path
        self.message = cause if isinstance(cause, str) else cause.strerror or str(cause)
        super().__init__(f"{path}: {self.message}")
