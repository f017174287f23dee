"""Asks a program on this machine which Python it starts."""

from __future__ import annotations

import csv
import os
import re
import subprocess
from typing import NamedTuple

from abicheck_ops.errors import InputError, UsageError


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


_INSTEAD = "name the GPU instead, as in --gpu H100"


def ask_nvidia_smi() -> list[tuple[str, str, str]]:
    """The model of each GPU, its compute capability if the driver says, and the driver."""
    # Drivers before 510 do not know the field compute_cap.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            answer = subprocess.run(
                command, capture_output=True, encoding="utf-8", errors="replace", timeout=60
            )
        except FileNotFoundError:
            raise UsageError(
                f"--gpu auto needs nvidia-smi, and none is on PATH; {_INSTEAD}"
            ) from None
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UsageError(f"--gpu auto cannot run nvidia-smi: {error}; {_INSTEAD}") from error
        rows = csv.reader(answer.stdout.splitlines(), skipinitialspace=True)
        gpus = [(row[0], "".join(row[2:3]), row[1]) for row in rows if row[1:]]
        if answer.returncode == 0 and gpus:
            return [(name, cap if cap[:1].isdigit() else "", driver) for name, cap, driver in gpus]
    said = (answer.stdout + answer.stderr).strip().partition("\n")[0][:200]
    raise UsageError(f"--gpu auto found no GPU (nvidia-smi said {said!r}); {_INSTEAD}")
