"""Findings from comparing the model's verdicts with the real loads of `--verify`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding, finding_about
from abicheck_ops.result import Severity, Verdict
from abicheck_ops.trials.trial import Load, RealLoad, Trial


class Surprises(NamedTuple):
    trial: Trial
    expected: Verdict | None  # None if the process crashed, which no verdict foresees
    loads: Sequence[tuple[Load, RealLoad]]


def real_load_findings(trial: Trial) -> Iterator[Finding]:
    groups: dict[tuple[Code, Severity, Verdict | None], list[tuple[Load, RealLoad]]] = {}
    for load in trial.loads:
        if load.real and (surprise := _surprise(load, load.real)):
            groups.setdefault(surprise, []).append((load, load.real))
    for (code, severity, expected), group in groups.items():
        loads = (load for load, _ in group)
        yield finding_about(trial, loads, code, severity, Surprises(trial, expected, group))


def _surprise(load: Load, real: RealLoad) -> tuple[Code, Severity, Verdict | None] | None:
    expected = load.outcome.verdict
    if expected == real.verdict or (expected, real.verdict) == ("unknown", "loads"):
        return None
    if expected == "fails":
        return Code.VERIFY_MISMATCH, "warning", expected
    severity: Severity = "error" if load.library.op_of or load.library.file.named else "warning"
    if real.crashed:
        return Code.VERIFY_CRASH, severity, None
    return Code.UNLOADABLE if expected == "unknown" else Code.VERIFY_MISMATCH, severity, expected
