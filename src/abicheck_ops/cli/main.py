"""The entry point."""

from __future__ import annotations

import contextlib
import gc
import importlib
import io
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

from abicheck_ops.cli.arguments import parse_arguments
from abicheck_ops.cli.console import complain
from abicheck_ops.errors import InputError, UsageError

_SECONDS_TO_CLEAN_UP = 5
_MODULES = {  # that has a function of each command's name
    "check": "checking",
    "plan": "checking",
    "catalog": "catalog",
    "flags": "facts",
    "rules": "facts",
    "snapshot": "facts",
    "explain": "explain",
    "hook": "hook",
}


def main(argv: Sequence[str]) -> int:
    arguments = parse_arguments(argv)
    # Each command imports only what it needs; start-up is a third of a check's time.
    module = importlib.import_module(f"abicheck_ops.cli.{_MODULES[arguments.command]}")
    try:
        status: int = getattr(module, arguments.command)(arguments)
    except (InputError, UsageError) as error:
        complain(str(error))
        return 2
    except OSError as error:
        complain(f"{error.filename or 'the system failed'}: {error.strerror}")
        return 2
    except MemoryError:
        complain("out of memory")
        return 2
    return status


def run() -> NoReturn:
    _put_own_packages_first()
    sys.stderr = sys.stderr or io.StringIO()  # If it is closed, argparse would use stdout.
    gc.disable()  # A run is short and frees little.
    _exit_on_signals()
    try:
        status = main(sys.argv[1:])
    except SystemExit as stop:  # Python would change the status if a stream cannot be flushed.
        status = stop.code if isinstance(stop.code, int) else 2
        with contextlib.suppress(OSError, AttributeError):
            sys.stdout.flush()
    except Exception as error:  # Python's own status for this is 1, which means "a finding".
        complain(f"internal error, so nothing was checked; please report it: {error!r}")
        status = 2
    os._exit(status)  # Unmapping and freeing everything would take a tenth of the run.


def _exit_on_signals() -> None:
    """Makes a signal raise SystemExit, so that temporary files are deleted on the way out."""
    deaf_until = 0.0

    def leave(number: int, _: object) -> None:
        nonlocal deaf_until
        if time.monotonic() < deaf_until:  # Impatience must not interrupt the cleaning.
            return
        deaf_until = time.monotonic() + _SECONDS_TO_CLEAN_UP
        sys.exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, leave)


def _put_own_packages_first() -> None:
    """`$PYTHONPATH` and the working directory hold what is inspected, not what we import."""
    folders = ("", *os.environ.get("PYTHONPATH", "").split(":"))
    inspected = set(map(os.path.abspath, folders))
    sys.path.sort(key=lambda entry: os.path.abspath(entry) in inspected)
