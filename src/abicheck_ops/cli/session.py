"""The session that every command works in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from abicheck_ops.cli.console import ProgressBar
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.trials.session import Session


@contextmanager
def on_this_machine(show_progress: bool = True) -> Iterator[Session]:
    with ProgressBar(show_progress) as bar, Session(Root(), SUPPORTED, progress=bar) as session:
        yield session
