"""From a Python program, or from the shell's variables, to an environment."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.errors import InputError
from abicheck_ops.inputs.environment import (
    Environment,
    ImportRoot,
    environment_of_prefix,
    sites_of,
)


class Interpreter(NamedTuple):
    executable: str
    version: tuple[int, int]


def ask_interpreter(program: str) -> Interpreter:
    """Runs a Python with no `site`, so that nothing installed in it runs."""
    import subprocess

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


def environment_of_interpreter(executable: str, variables: Mapping[str, str]) -> Environment:
    prefix = os.path.dirname(os.path.dirname(os.path.abspath(executable)))
    if os.path.isfile(os.path.join(prefix, "pyvenv.cfg")):
        return environment_of_prefix(prefix, variables)
    real = os.path.realpath(executable)
    versioned = re.match(r"python\d\.\d+t?", os.path.basename(real))
    prefix = os.path.dirname(os.path.dirname(real))
    return environment_of_prefix(prefix, variables, versioned[0] if versioned else None)


def active_environment(variables: Mapping[str, str]) -> Environment:
    """`$VIRTUAL_ENV`, else `$CONDA_PREFIX`, else that of `python3`; with `$PYTHONPATH`."""
    return with_python_path(_active_prefix(variables), variables)


def with_python_path(environment: Environment, variables: Mapping[str, str]) -> Environment:
    folders = filter(os.path.isdir, variables.get("PYTHONPATH", "").split(":"))
    roots = [
        ImportRoot(folder, is_site=folder.endswith("-packages"))
        for folder in map(os.path.abspath, folders)
    ]
    return environment._replace(roots=(*roots, *environment.roots))


def _active_prefix(variables: Mapping[str, str]) -> Environment:
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := variables.get(name):
            if not sites_of(prefix):
                raise InputError(prefix, f"${name} names it, but it has no site-packages")
            return environment_of_prefix(os.path.abspath(prefix), variables)
    for folder in variables.get("PATH", os.defpath).split(":"):
        program = os.path.join(folder, "python3")
        if os.path.isfile(program) and os.access(program, os.X_OK):
            if isinstance(_core.ElfFiles().open(program), _core.Refusal):
                program = ask_interpreter(program).executable  # A pyenv or asdf shim.
            return environment_of_interpreter(program, variables)
    raise InputError("python3", "no environment is active and none is on PATH; name a folder")
