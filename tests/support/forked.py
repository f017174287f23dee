"""Runs the command in a fork of a process that has already imported it.

The suite runs it thousands of times, and Python's start and the imports are most of each run.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_MODULES = ["cli.checking", "cli.explain", "pins.reading", "environments.roots", "report.plans"]
_MODULES += ["imports.interpreter.importing", "imports.source_usage"]
_CONTEXT.set_forkserver_preload(["pytest", *(f"abicheck_ops.{name}" for name in _MODULES)])
_READ_AT_START = ("LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "LC_ALL")


def can_fork(variables):
    """A fork would miss the effect of a variable that the loader or Python reads as it starts."""
    return not any(name in variables or name in os.environ for name in _READ_AT_START)


def run_forked(arguments, env, timeout, cwd=None):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        cwd = os.path.abspath(cwd or ".")
        process = _CONTEXT.Process(target=_main, args=(arguments, env, cwd, outputs))
        process.start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        stdout, stderr = (path.read_text(encoding="utf-8") for path in outputs)
    return subprocess.CompletedProcess(arguments, process.exitcode, stdout, stderr)


def _main(arguments, variables, cwd, outputs):
    from abicheck_ops.cli.main import run

    os.environ.clear()
    os.environ.update(variables)
    os.chdir(cwd)
    tempfile.tempdir = None
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.argv = ["abicheck", *arguments]
    run()
