"""Findings for ops that load, and then may crash."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding, finding_about
from abicheck_ops.trials.trial import Load, Trial


class VtableMismatches(NamedTuple):
    trial: Trial
    loads: Sequence[Load]


class OtherRelease(NamedTuple):
    trial: Trial


def crash_findings(trial: Trial, has_error: bool) -> Iterator[Finding]:
    """A package that already `has_error` is not also warned about its release."""
    if loads := [load for load in trial.loads if load.mismatches]:
        evidence = VtableMismatches(trial, loads)
        yield finding_about(trial, loads, Code.VTABLE_MISMATCH, "error", evidence)
    elif not has_error and (loads := trial.loading_across_releases):
        yield finding_about(trial, loads, Code.OTHER_RELEASE, "warning", OtherRelease(trial))
