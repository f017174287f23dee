"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # what is being done, how much of it, out of how much


def no_progress(label: str, done: int, total: int) -> None:
    return None
