"""Findings about the pins of a requirements file or a lock file, as opposed to their libraries."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.checkup import Checkup, Reading
from abicheck_ops.diagnose.extensions import OldNumPy
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.gpus import GpuTrouble, framework_gpu_findings
from abicheck_ops.diagnose.hosts import PinnedTogether, clash_severity
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.result import SEVERITIES, Host, Package, Severity
from abicheck_ops.trials.gaps import Gap, Unjudged
from abicheck_ops.trials.pinning import Pinned


def pin_checkups(
    pinned: Pinned, replaced: Collection[Framework], hardware: Hardware
) -> Iterator[Checkup]:
    """`replaced` are the frameworks for which `--against` names another host."""
    builds = [build for build in pinned.builds if build.framework not in replaced]
    for build in builds:
        findings = [] if pinned.only_constrains else list(_clashes(build, builds))
        findings += framework_gpu_findings(build, hardware)
        yield Checkup(findings, host=build.host, build=build)
    unjudged = [_not_judged(it) for it in pinned.unjudged if it.framework not in replaced]
    if unjudged or not (builds or pinned.inputs):
        has_warning = any(finding.severity == "warning" for finding in unjudged)
        yield Checkup(unjudged, has_unjudged_parts=has_warning)


def _not_judged(unjudged: Unjudged) -> Finding:
    pin = unjudged.pin
    severity: Severity = "note" if unjudged.gap is Gap.UNNAMED else "warning"
    package = Package(pin.name, pin.version or str(pin.versions)) if pin.name else None
    return Finding(Code.NOT_JUDGED, severity, unjudged, package)


def _clashes(build: Build, builds: Sequence[Build]) -> Iterator[Finding]:
    rivals = [other.package for other in builds if other.framework is build.framework]
    if rivals[1:] and build.package == rivals[0]:
        yield Finding(Code.HOST_CLASH, clash_severity(rivals), PinnedTogether(rivals), rivals[0])


def numpy_checkups(
    pinned: Pinned, hosts: Sequence[Build], checkups: Sequence[Checkup], catalog: Catalog
) -> list[Checkup]:
    """Compares a pinned NumPy with each catalogued host, however that was chosen."""
    if not pinned.numpy or pinned.numpy.startswith(("0.", "1.")):
        return []
    architecture = machine_number(pinned.target.architecture)
    tried = (trial.build for checkup in checkups for trial, _ in checkup.trials)
    found = []
    for build in dict.fromkeys((*hosts, *tried)):
        release = catalog.releases(build.framework, architecture).published.get(build)
        if release and release.numpy == 1:
            severity: Severity = "warning" if build.framework.imports_without_numpy else "error"
            evidence = OldNumPy(str(build), [], pinned.numpy, is_pinned=True)
            finding = Finding(Code.NUMPY_ABI, severity, evidence, build.package)
            found.append(Checkup([finding], host=build.host))
    return found


def merge_by_host(checkups: Iterable[Checkup], pinned: Pinned) -> Iterator[Checkup]:
    """Each pin is checked alone, like a wheel. The report shows them together, as installed."""
    groups: dict[tuple[Host | None, str | None, bool], list[Checkup]] = {}
    for checkup in checkups:
        key = checkup.host, checkup.host_location, checkup.is_judged
        groups.setdefault(key, []).append(checkup)
    for (host, location, _), group in groups.items():
        findings = {_identity(found): found for checkup in group for found in checkup.findings}
        yield Checkup(
            sorted(findings.values(), key=lambda finding: SEVERITIES.index(finding.severity)),
            {package: ops for checkup in group for package, ops in checkup.untried.items()},
            [trial for checkup in group for trial in checkup.trials],
            host,
            location,
            any(checkup.has_unjudged_parts for checkup in group),
            Reading(str(pinned.target), pinned.others),
            next(filter(None, (checkup.build for checkup in group)), None),
        )


def _identity(finding: Finding) -> object:
    """A finding about the host comes once with each package."""
    is_about_host = not finding.libraries and not isinstance(finding.evidence, Unjudged)
    trouble = finding.evidence.trouble if isinstance(finding.evidence, GpuTrouble) else None
    kind = type(finding.evidence), trouble, finding.code, finding.severity
    return (*kind, finding.package) if is_about_host else finding
