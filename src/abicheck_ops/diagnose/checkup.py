"""Everything that is wrong with one input on one build."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.builds.build import Build, Imported
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.causes import Causes, find_causes
from abicheck_ops.diagnose.crashes import crash_findings
from abicheck_ops.diagnose.files import doubt_findings, refusal_findings
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.hosts import clash_findings, import_findings, no_host_finding
from abicheck_ops.diagnose.libraries import loaded_first_findings, missing_library_findings
from abicheck_ops.diagnose.real_loads import real_load_findings
from abicheck_ops.diagnose.symbols import symbol_finding
from abicheck_ops.diagnose.versions import version_findings
from abicheck_ops.errors import InputError
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.inputs.input import Input
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.result import SEVERITIES, Host
from abicheck_ops.trials.pairing import Selection
from abicheck_ops.trials.trial import Trial


class Checkup(NamedTuple):
    """The data behind one `Check` of the report."""

    label: str
    host: Host | None  # None if there is no framework
    findings: Sequence[Finding]  # the most severe first
    trials: Sequence[tuple[Trial, Sequence[Causes]]] = ()  # with the causes for each load
    untried: Mapping[OpPackage, Sequence[PackageLibrary]] = {}


class NoElf(NamedTuple):
    wheel: Input


def diagnose(
    label: str,
    build: Build,
    imported: Imported,
    selection: Selection,
    trials: Sequence[Trial],
    catalog: Catalog,
) -> Checkup:
    findings = [*clash_findings(build), *import_findings(build, imported, selection)]
    try:
        explained = [(trial, find_causes(trial, catalog)) for trial in trials]
    except _core.DamagedError as error:  # Met while searching the build for similar names.
        raise InputError(str(build), f"a library is damaged: {error}") from error
    findings += (found for trial, causes in explained for found in _findings(trial, causes))
    findings += (found for trial in trials for found in real_load_findings(trial))
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    untried = selection if imported.failures else {}
    host = build.host if build.has_framework else None
    return Checkup(label, host, findings, explained, untried)


def _findings(trial: Trial, causes: Sequence[Causes]) -> Iterator[Finding]:
    symbols = symbol_finding(trial, causes)
    failures = [
        *refusal_findings(trial),
        *filter(None, [symbols]),
        *missing_library_findings(trial, symbols),
        *version_findings(trial, causes),
    ]
    yield from failures
    # If symbols are missing, the package is for another host, and crashes have the same cause.
    if symbols is None or symbols.severity != "error":
        yield from crash_findings(trial, any(found.severity == "error" for found in failures))
    yield from doubt_findings(trial)
    yield from loaded_first_findings(trial)


def without_host(label: str, framework: Framework, ops: Selection, searched: bool) -> Checkup:
    return Checkup(label, None, [no_host_finding(framework, ops, searched)], (), ops)


def without_elf(wheel: Input) -> Checkup:
    environment = wheel.environment
    package = environment.site(environment.folders[0]).distributions[0].package
    return Checkup(wheel.label, None, [Finding(Code.SKIPPED, "note", NoElf(wheel), package)])
