"""Asks programs on this machine for what no file says: a Python's version, and the GPUs."""

from __future__ import annotations

import csv
import os
import re
import subprocess
from typing import NamedTuple

from abicheck_ops.errors import InputError, UsageError

_INSTEAD = "name the GPU instead, as in --gpu H100"


class Interpreter(NamedTuple):
    executable: str
    version: tuple[int, int]


def ask_interpreter(program: str) -> Interpreter:
    """Asks a Python for its path and version. It runs with no `site`, so nothing installed runs."""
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


def ask_nvidia_smi() -> list[tuple[str, str, str]]:
    """Returns the model of each GPU, its compute capability if the driver says, and the driver."""
    # Drivers before 510 do not know the field compute_cap.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        answer = _run_nvidia_smi(fields)
        gpus = _listed_gpus(answer.stdout)
        if answer.returncode == 0 and gpus:
            return gpus
    said = (answer.stdout + answer.stderr).strip().partition("\n")[0][:200]
    raise UsageError(f"--gpu auto found no GPU (nvidia-smi said {said!r}); {_INSTEAD}")


def _run_nvidia_smi(fields: str) -> subprocess.CompletedProcess[str]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", timeout=60
        )
    except FileNotFoundError:
        raise UsageError(f"--gpu auto needs nvidia-smi, and none is on PATH; {_INSTEAD}") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"--gpu auto cannot run nvidia-smi: {error}; {_INSTEAD}") from error


def _listed_gpus(output: str) -> list[tuple[str, str, str]]:
    gpus = []
    for row in csv.reader(output.splitlines(), skipinitialspace=True):
        if len(row) < 2:
            continue
        model, driver = row[:2]
        has_capability = len(row) > 2 and row[2][:1].isdigit()
        gpus.append((model, row[2] if has_capability else "", driver))
    return gpus
