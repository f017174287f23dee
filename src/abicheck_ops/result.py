"""What `check`, `plan` and `explain` return. These values and the JSON have the same shape."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from abicheck_ops.abi.demangle import demangle

Verdict = Literal["loads", "fails", "unknown"]
Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
FailOn = Literal["error", "warning", "note", "never"]
FAIL_ON: tuple[FailOn, ...] = (*SEVERITIES, "never")


@dataclass(frozen=True)
class Package:
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Host:
    """The build of a framework that libraries were checked against."""

    framework: str
    name: str
    version: str
    source: Literal["installed", "wheel", "snapshot", "catalog"]
    abseil: str | None
    cxx11_abi: bool | None
    cxx_standard: int
    accelerator: str
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class MissingVersion:
    library: str
    version: str


@dataclass(frozen=True)
class MissingSymbol:
    name: str
    demangled: str = field(init=False)
    needed_by: str
    cause: str
    host_has: str | None


# A field like any other to its readers, but worked out on demand: most are never read.
MissingSymbol.demangled = property(lambda self: demangle(self.name))  # type: ignore[assignment]


@dataclass(frozen=True)
class DeviceCode:
    """The GPUs that one library's CUDA kernels were compiled for."""

    library: str
    machine_code: tuple[str, ...]
    ptx: tuple[str, ...]
    damage: str | None


@dataclass(frozen=True)
class Library:
    path: str
    package: Package | None
    verdict: Verdict
    missing_libraries: tuple[str, ...] = ()
    missing_versions: tuple[MissingVersion, ...] = ()
    missing_symbols: tuple[MissingSymbol, ...] = ()
    loads_with: tuple[str, ...] | None = None
    oldest_release: str | None = None
    device_code: tuple[DeviceCode, ...] = ()


@dataclass(frozen=True)
class Fix:
    text: str
    command: str | None = None


@dataclass(frozen=True)
class Step:
    """A step of an image's Dockerfile, and what it did that led to a finding."""

    number: int
    command: str
    effect: str


@dataclass(frozen=True)
class Finding:
    """One root cause for one package."""

    code: str
    severity: Severity
    ignored: bool
    message: str
    package: Package | None
    libraries: tuple[str, ...]
    fixes: tuple[Fix, ...]
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Image:
    tags: tuple[str, ...]
    platform: str


@dataclass(frozen=True)
class Check:
    """One input against one host."""

    input: str
    host: Host | None
    libraries: tuple[Library, ...]
    findings: tuple[Finding, ...]
    host_location: str | None = None
    searched: tuple[str, ...] = ()
    image: Image | None = None
    is_default: bool | None = None  # in an image or a root, whether `python` starts it
    host_device_code: tuple[DeviceCode, ...] | None = None


@dataclass(frozen=True)
class Error:
    """Something that could not be checked."""

    path: str
    message: str


@dataclass(frozen=True)
class Blocker:
    package: Package
    message: str


@dataclass(frozen=True)
class Plan:
    """One set of versions under which all of an input works. With no plan, `pins` is empty."""

    input: str
    pins: tuple[str, ...]
    commands: tuple[str, ...]
    blockers: tuple[Blocker, ...]
    unpinned: tuple[str, ...] = ()  # the releases that stay, and must not be asked of an index
    indexes: tuple[str, ...] = ()  # besides PyPI, that some of the pins must come from


@dataclass(frozen=True)
class Plans:
    schema_version: int
    errors: tuple[Error, ...]
    plans: tuple[Plan, ...]

    def exit_status(self) -> int:
        """0 with a plan or nothing to do, 1 if there is none, 2 if something went unchecked."""
        if self.errors:
            return 2
        return int(any(plan.blockers and not plan.pins for plan in self.plans))


@dataclass(frozen=True)
class Report:
    schema_version: int
    errors: tuple[Error, ...]
    checks: tuple[Check, ...]
    plans: tuple[Plan, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for check in self.checks for finding in check.findings)

    def exit_status(self, fail_on: FailOn = "error") -> int:
        """0 if it passes, 1 for a finding at or above `fail_on`, 2 if something went unchecked."""
        failing = any(fails_gate(finding, fail_on) for finding in self.findings)
        return 2 if self.errors else int(failing)


def fails_gate(finding: Finding, fail_on: FailOn) -> bool:
    if fail_on == "never" or finding.ignored:
        return False
    return SEVERITIES.index(finding.severity) <= SEVERITIES.index(fail_on)


@dataclass(frozen=True)
class Failure:
    library: str | None
    symbol: str | None
    demangled: str | None
    missing_library: str | None
    missing_version: str | None
    exported_by: tuple[str, ...]
    message: str
    fixes: tuple[Fix, ...]
    kind: str
    package: str | None
    needed_by: tuple[str, ...]
    codes: tuple[str, ...] = ()  # of what `check` finds in the package, if the log shows enough
    finding: Finding | None = None  # that accounts for it, if its environment was checked


@dataclass(frozen=True)
class Harmless:
    message: str
    count: int


@dataclass(frozen=True)
class Explanation:
    schema_version: int
    failures: tuple[Failure, ...]
    harmless: tuple[Harmless, ...]
    # As in a Report, if the environment that the job ran in was checked.
    checks: tuple[Check, ...] = ()
    plans: tuple[Plan, ...] = ()
    errors: tuple[Error, ...] = ()
