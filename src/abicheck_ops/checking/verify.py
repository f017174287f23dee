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
from dataclasses import replace
from pathlib import Path

from abicheck_ops.checking.assess import opened_as
from abicheck_ops.checking.hosting import AnyHost
from abicheck_ops.diagnose.evidence import Assessment
from abicheck_ops.diagnose.verify_findings import Trial, verify_findings
from abicheck_ops.errors import InputError
from abicheck_ops.hosts.installed import InstalledHost
from abicheck_ops.inputs.targets import Target
from abicheck_ops.loader.process import LOADED_FIRST
from abicheck_ops.result import SEVERITIES, Check

_IMPORT_TIMEOUTS = 4  # A framework takes far longer to import than any op does to load.


def verify(
    check: Check,
    assessments: Sequence[Assessment],
    host: AnyHost | None,
    target: Target,
    timeout: float,
) -> Check:
    environment, module = target.environment, None
    if isinstance(host, InstalledHost):
        environment, module = host.environment, host.framework.module
    if environment.interpreter is None or (host is not None and module is None):
        what = f"{check.host} is not installed with a Python" if host else "it has no Python"
        raise InputError(check.input, f"--verify cannot load anything: {what} of its own")
    job: dict[str, object] = {
        "module": module,
        "path": [root.folder for root in environment.roots],
        "timeout": timeout,
        "libraries": [_load_order(each) for each in assessments],
    }
    trials, output = _run_child(environment.interpreter, job, timeout, len(assessments))
    if len(trials) < len(assessments):
        cause = output.strip().rpartition("\n")[2][:300] or "it crashed or ran out of time"
        raise InputError(check.input, f"--verify could not import {module or 'ctypes'}: {cause}")

    settled = {
        each.subject.file.shown: trial.verdict
        for each, trial in zip(assessments, trials)
        if each.outcome.verdict == "unknown"
    }
    libraries = (
        replace(each, verdict=settled.get(each.path, each.verdict)) for each in check.libraries
    )
    findings = [*check.findings, *verify_findings(assessments, trials)]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return replace(check, libraries=tuple(libraries), findings=tuple(findings))


def _load_order(assessment: Assessment) -> list[str]:
    """What its package is taken to load first, deepest first, and then the library."""
    first = [each.path for each in assessment.outcome.plan.fresh[1:] if each.how == LOADED_FIRST]
    return [*reversed(first), opened_as(assessment.subject)]


def _run_child(
    python: str, job: dict[str, object], timeout: float, libraries: int
) -> tuple[list[Trial], str]:
    with tempfile.TemporaryDirectory(prefix="abicheck-") as scratch:
        folder = Path(scratch)
        (folder / "job").write_text(json.dumps(job), encoding="ascii")
        (folder / "trials").touch()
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
        lines = (folder / "trials").read_text(encoding="ascii").splitlines()
        text = (folder / "output").read_text(encoding="utf-8", errors="replace")
    return [Trial(*json.loads(line)) for line in lines], text
