"""Lets the core, which works without the GIL, get on while Python does something else."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")


def in_background(work: Callable[[], _T]) -> Callable[[], _T]:
    """Starts the work, and returns a function that waits for its result."""
    pool = ThreadPoolExecutor(max_workers=1)
    try:
        return pool.submit(work).result
    except RuntimeError:  # A container's limit on processes leaves no room for a thread.
        return work
    finally:
        pool.shutdown(wait=False)
