"""`--verify`: asks the real loader, in a child process of the host's own Python.

This is the only code that runs anything of what is inspected.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from abicheck_ops.errors import InputError
from abicheck_ops.loader.process import LOADED_FIRST, LOADED_GLOBALLY
from abicheck_ops.masking import masked
from abicheck_ops.trials.loading import opened_as
from abicheck_ops.trials.trial import Load, RealLoad, Trial

_IMPORT_TIMEOUTS = 4  # A framework takes far longer to import than any op does to load.


def verify(trials: Sequence[Trial], label: str, timeout: float) -> list[Trial]:
    """Adds a real load to each library of one build's trials."""
    build = trials[0].build
    environment, module = build.environment, build.framework.module
    if trials[0].package.root.is_mounted or (environment and environment.root.is_mounted):
        raise InputError(label, "--verify cannot run an image or a root; run abicheck inside it")
    if environment is None or environment.interpreter is None:
        what = f"{build} is not installed with a Python" if module else "it has no Python"
        raise InputError(label, f"--verify cannot load anything: {what} of its own")
    libraries = []
    for trial in trials:
        for load in trial.loads:
            libraries.append(_load_order(load, trial))
    job: dict[str, object] = {
        "module": module,
        "path": environment.folders,
        "timeout": timeout,
        "libraries": libraries,
    }
    results, output = _run_child(environment.interpreter, job, timeout, len(libraries))
    if len(results) < len(libraries):
        cause = " ".join(masked(output).split())[:600] or "it crashed or ran out of time"
        raise InputError(label, f"--verify could not import {module or 'ctypes'}: {cause}")
    real = iter(results)
    verified = []
    for trial in trials:
        loads = [load._replace(real=next(real)) for load in trial.loads]
        verified.append(trial._replace(loads=loads))
    return verified


def _load_order(load: Load, trial: Trial) -> list[tuple[str, bool]]:
    """What its package is taken to load first, deepest first, and then the library.

    Each path comes with whether it is opened globally.
    """
    order = []
    for library in reversed(load.outcome.plan.added[1:]):
        if library.how in (LOADED_FIRST, LOADED_GLOBALLY):
            order.append((library.path, library.how == LOADED_GLOBALLY))
    order.append((opened_as(load.library, trial.package.root), False))
    return order


def _run_child(
    python: str, job: dict[str, object], timeout: float, libraries: int
) -> tuple[list[RealLoad], str]:
    with tempfile.TemporaryDirectory(prefix="abicheck-") as scratch:
        folder = Path(scratch)
        (folder / "job").write_text(json.dumps(job), encoding="ascii")
        (folder / "results").touch()
        (folder / "raised").touch()
        # Python puts a script's folder on the import path, so it gets one of its own.
        script = shutil.copy(Path(__file__).with_name("verify_child.py"), folder)
        with (folder / "output").open("wb") as output:
            try:
                child = subprocess.Popen(
                    [python, "-B", script, scratch, str(timeout * _IMPORT_TIMEOUTS)],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise InputError(python, f"--verify cannot run it: {error.strerror}") from error
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait((timeout + 1) * (libraries + _IMPORT_TIMEOUTS))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        lines = (folder / "results").read_text(encoding="ascii").splitlines()
        return [RealLoad(*json.loads(line)) for line in lines], _last_words(folder)


def _last_words(folder: Path) -> str:
    """Returns what the child raised or, if it died without raising, the last line it printed."""
    if raised := (folder / "raised").read_text(encoding="utf-8", errors="replace"):
        return raised
    printed = (folder / "output").read_text(encoding="utf-8", errors="replace")
    return printed.strip().rpartition("\n")[2]
