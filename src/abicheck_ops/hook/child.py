"""Checks an environment for the hook.

Installed hooks call `main` by this name and with these arguments, so it must
stay as it is in every later release.
"""

from __future__ import annotations

import signal
import sys
from dataclasses import replace

from abicheck_ops.checking.options import Options
from abicheck_ops.checking.run import run_checks
from abicheck_ops.checking.session import Session
from abicheck_ops.checking.settings import Settings, read_settings
from abicheck_ops.errors import UsageError
from abicheck_ops.hook.arm import REFUSED
from abicheck_ops.inputs.interpreters import environment_of_interpreter, with_python_path
from abicheck_ops.report.escape import plain
from abicheck_ops.report.style import Style, wants_colour
from abicheck_ops.report.text import render_text
from abicheck_ops.result import fails_gate

_TIME_LIMIT = 120  # seconds; pip must never hang on us


def main(python: str, mode: str) -> int:
    signal.alarm(_TIME_LIMIT)
    try:
        return _check(python, mode == "strict")
    except Exception as error:  # pip has done its work, and must not appear to have crashed.
        _say(f"abicheck could not check the environment: {plain(repr(error))}\n")
        return 0


def _check(python: str, strict: bool) -> int:
    try:
        settings = read_settings()
    except UsageError as error:
        _say(f"abicheck: {plain(str(error))}\n")
        settings = Settings()
    with Session() as session:
        environment = environment_of_interpreter(python, session.variables)
        environment = with_python_path(environment, session.variables)
        report = run_checks([environment], Options(ignore=settings.ignore), session)

    hostless = {c.input for c in report.checks if any(f.code == "no-host" for f in c.findings)}
    report = replace(report, errors=tuple(e for e in report.errors if e.path not in hostless))
    lines = [f"abicheck: {plain(f'{each.path}: {each.message}')}\n" for each in report.errors]
    if text := render_text(report, Style(wants_colour(sys.stderr), quiet=True)):
        lines.append(f"\nabicheck checked the environment after pip:\n\n{text}")
    # An op may be installed before its framework.
    refused = strict and any(
        f.code != "no-host" and fails_gate(f, "error") for f in report.findings
    )
    if refused:
        lines.append("The packages stay installed, but the hook is strict, so pip fails.\n")
    _say("".join(lines))
    return REFUSED if refused else 0


def _say(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
