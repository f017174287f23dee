"""Standard output for results; standard error for progress and complaints."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import time
from collections.abc import Iterator

from abicheck_ops.errors import InputError, UsageError
from abicheck_ops.files.atomic import append_report, write_report
from abicheck_ops.files.root import Root
from abicheck_ops.layers import Layers, open_session
from abicheck_ops.report.escape import plain
from abicheck_ops.report.style import is_terminal
from abicheck_ops.session import Session
from abicheck_ops.settings import Settings


def emit(text: str, path: str | None = None) -> None:
    try:
        if path is not None and path != "-":
            write_report(path, text.encode())
        elif sys.stdout is None:
            raise InputError("standard output", "cannot be written: it is closed")
        else:
            sys.stdout.buffer.write(text.encode())
            sys.stdout.flush()
    except BrokenPipeError:
        pass  # The reader has seen enough, as `head` does. The exit status still counts.
    except OSError as error:
        raise InputError(
            path or "standard output", f"cannot be written: {error.strerror}"
        ) from error


def append(text: str, path: str) -> None:
    try:
        append_report(path, text.encode())
    except OSError as error:
        raise InputError(path, f"cannot be written: {error.strerror}") from error


def tell(message: str) -> None:
    write_to_stderr(f"abicheck: {plain(message)}\n")


def write_to_stderr(text: str) -> None:
    """A standard error that is closed or full must not change the exit status."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            sys.stderr.write(text)
            sys.stderr.flush()


def complain(message: str) -> None:
    tell(f"error: {message}")


class ProgressBar:
    """Appears on a terminal once the run has taken long enough to need it."""

    _PATIENCE, _INTERVAL, _WIDTH = 0.5, 0.1, 24

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled and is_terminal(sys.stderr)
        self._due = time.monotonic() + self._PATIENCE
        self._is_shown = False

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_shown:
            self._draw("")

    def __call__(self, label: str, done: int, total: int) -> None:
        """A total of 0 means that it is not known, and then only the label is shown."""
        if not self._enabled or 0 < total <= done or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._INTERVAL
        bar = (
            f"[{'#' * (self._WIDTH * done // total):{self._WIDTH}}] {done / total:4.0%} "
            if total
            else ""
        )
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        self._draw(f"{bar}{plain(label)}"[: columns - 1])
        self._is_shown = True

    def _draw(self, line: str) -> None:
        write_to_stderr(f"\r\x1b[K{line}")


def layers_in(arguments: argparse.Namespace, settings: Settings) -> Layers:
    """Returns the catalog's layers, as a command's options and the settings give them."""
    fetches = settings.fetches if arguments.fetch is None else arguments.fetch
    names_index = arguments.index_url or arguments.extra_index_url or arguments.find_links
    if names_index and not fetches:
        raise UsageError("an index is used only with --fetch")
    return Layers(
        [*settings.catalogs, *arguments.catalog],
        fetches,
        arguments.cache_dir,
        arguments.index_url,
        arguments.extra_index_url,
        arguments.find_links,
    )


@contextlib.contextmanager
def on_this_machine(layers: Layers, show_progress: bool = True) -> Iterator[Session]:
    """Opens the session that every command works in."""
    with ProgressBar(show_progress) as bar, open_session(Root(), layers, bar) as session:
        yield session
