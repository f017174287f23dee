"""A report in words: the public results, and beside them what the text formats also need."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Optional

from abicheck_ops import result
from abicheck_ops.findings.finding import Finding, Wording
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.versions import Release

SCHEMA_VERSION = 1


class WordedFix(NamedTuple):
    lines: Sequence[str]
    command: str | None = None
    in_short: str | None = None  # one line, which a terminal shows in place of both
    is_planned: bool = False

    @property
    def public(self) -> result.Fix:
        return result.Fix(" ".join(self.lines), self.command)


Answer = Callable[[Finding], Sequence[WordedFix]]  # what the solver's answer does about a finding


class WordedFinding(NamedTuple):
    public: result.Finding
    wording: Wording
    fixes: Sequence[WordedFix]


class WordedLibrary(NamedTuple):
    public: result.Library
    is_op: bool
    lookups: Sequence[str] = ()  # how each library that it needs was found; only for `-v`


Cell = tuple[Optional[result.Severity], str]


class GpuRow(NamedTuple):
    name: str
    cells: tuple[Cell, ...]  # one for each GPU


class PinsRead(NamedTuple):
    """How a file of pins was read."""

    target: str  # its Python and processor
    other_pins: int  # that are neither a framework nor an op package that the catalog names


class WordedCheck(NamedTuple):
    input: str
    host: result.Host | None
    libraries: Sequence[WordedLibrary]
    findings: Sequence[WordedFinding]
    host_location: str | None = None
    searched: tuple[str, ...] = ()
    is_judged: bool = True  # False if its libraries could not be tried
    remarks: Sequence[str] = ()  # facts that are no finding
    reading: PinsRead | None = None
    image: result.Image | None = None
    is_default: bool | None = None
    host_device_code: tuple[result.DeviceCode, ...] | None = None
    gpu_rows: Sequence[GpuRow] = ()  # only with several GPUs
    imports: Collection[result.Package | None] = ()  # those of which only the import was checked

    @property
    def has_error(self) -> bool:
        public = (finding.public for finding in self.findings)
        return any(finding.severity == "error" and not finding.ignored for finding in public)

    @property
    def public(self) -> result.Check:
        libraries = tuple(library.public for library in self.libraries)
        findings = tuple(finding.public for finding in self.findings)
        return result.Check(
            self.input,
            self.host,
            libraries,
            findings,
            self.host_location,
            self.searched,
            self.image,
            self.is_default,
            self.host_device_code,
        )


class WordedPlan(NamedTuple):
    public: result.Plan
    exists: bool
    headline: str
    changes: Sequence[tuple[str, str, str]]  # a name, its change, and where or how to make that
    instructions: Sequence[str]
    alternative: tuple[str, Sequence[str]] | None  # a sentence, and its commands
    answers: int  # how many findings it is about


class WordedReport(NamedTuple):
    errors: Sequence[result.Error]
    checks: Sequence[WordedCheck]
    catalogued: Sequence[Release] = ()  # all releases in order, if any host is one
    ambiguous_hosts: Collection[str] = ()  # the names and versions that several hosts share
    plans: Sequence[WordedPlan] = ()
    hardware: Hardware = Hardware()

    @property
    def public(self) -> result.Report:
        checks = tuple(check.public for check in self.checks)
        plans = tuple(plan.public for plan in self.plans)
        return result.Report(SCHEMA_VERSION, tuple(self.errors), checks, plans)
