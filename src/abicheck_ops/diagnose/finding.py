"""The Finding: a code, a severity, and evidence as data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from abicheck_ops.codes import Code
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.result import Package, Severity
from abicheck_ops.trials.trial import Load, Trial


class Finding:
    """One root cause for one package.

    `evidence` is a value whose type says what kind of finding this is. That type
    selects its remedies in advice/advise.py, and its words in report/wording/table.py.
    """

    def __init__(
        self,
        code: Code,
        severity: Severity,
        evidence: object,
        package: Package | None = None,
        libraries: Sequence[PackageLibrary] = (),
    ) -> None:
        self.code = code
        self.severity = severity
        self.evidence = evidence
        self.package = package
        self.libraries = libraries


def finding_about(
    trial: Trial, loads: Iterable[Load], code: Code, severity: Severity, evidence: object
) -> Finding:
    """A finding about some libraries of a trial's package."""
    libraries = {load.library.file.path: load.library for load in loads}
    return Finding(code, severity, evidence, trial.package.release, list(libraries.values()))


def error_or_note(breaks_package: bool) -> Severity:
    return "error" if breaks_package else "note"
