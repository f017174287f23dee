"""Lets the core, which works without the GIL, get on while Python does something else."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def in_background(work: Callable[[], _T]) -> Callable[[], _T]:
    """Starts the work, and returns a function that waits for its result.

    concurrent.futures would do the same, but it imports logging, which slows every start.
    """
    results: list[_T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:  # It is raised again in the thread that waits.
            errors.append(error)

    def wait() -> _T:
        thread.join()
        if errors:
            raise errors[0]
        return results[0]

    thread = threading.Thread(target=run)
    try:
        thread.start()
    except RuntimeError:  # A container's limit on processes leaves no room for a thread.
        return work
    return wait
