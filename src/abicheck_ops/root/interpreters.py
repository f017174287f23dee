"""Asks a program on this machine which Python it starts."""

from __future__ import annotations

import os
import re
import subprocess
from typing import NamedTuple

from abicheck_ops.errors import InputError


class Interpreter(NamedTuple):
    executable: str
    version: tuple[int, int]


def ask_interpreter(program: str) -> Interpreter:
    """Runs a Python with no `site`, so that nothing installed in it runs."""
    script = "import sys; print('%d %d %s' % (sys.version_info[:2] + (sys.executable,)))"
    try:
        answer = subprocess.run(
            [program, "-E", "-s", "-S", "-B", "-c", script],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
            check=False,
        ).stdout
    except subprocess.TimeoutExpired:
        answer = b""
    except OSError as error:
        raise InputError(program, f"cannot be run as Python: {error.strerror}") from error
    match = re.fullmatch(r"(\d+) (\d+) (/.*)\n", os.fsdecode(answer))
    if not match:
        raise InputError(program, "it is not a working Python interpreter")
    return Interpreter(match[3], (int(match[1]), int(match[2])))
