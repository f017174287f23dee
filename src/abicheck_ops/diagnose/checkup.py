"""Everything that is wrong with one input on one build."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.causes import Causes, find_causes
from abicheck_ops.diagnose.coverage import NoPinnedHost, UncataloguedProcessor, not_judged_finding
from abicheck_ops.diagnose.crashes import crash_findings, stop_findings
from abicheck_ops.diagnose.extensions import (
    framework_extension_findings,
    package_extension_findings,
)
from abicheck_ops.diagnose.files import doubt_findings, refusal_findings
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.framework import import_findings
from abicheck_ops.diagnose.gpus import framework_gpu_findings, package_gpu_findings
from abicheck_ops.diagnose.hosts import clash_findings, no_host_finding
from abicheck_ops.diagnose.libraries import loaded_first_findings, missing_library_findings
from abicheck_ops.diagnose.real_loads import real_load_findings
from abicheck_ops.diagnose.startup import (
    framework_access_findings,
    is_about_permissions,
    package_access_findings,
)
from abicheck_ops.diagnose.symbols import symbol_finding
from abicheck_ops.diagnose.versions import version_findings
from abicheck_ops.environments.input import Input
from abicheck_ops.errors import InputError
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.result import SEVERITIES, Host
from abicheck_ops.trials.pairing import Pairing, Selection
from abicheck_ops.trials.runner import TrialRunner
from abicheck_ops.trials.trial import Trial


class Reading(NamedTuple):
    """How a requirements file or a lock file was read."""

    target: str  # its Python and processor
    other_pins: int  # that are neither a framework nor an op package that the catalog names


class Checkup(NamedTuple):
    """The data behind one `Check` of the report."""

    findings: Sequence[Finding]  # the most severe first
    untried: Mapping[OpPackage, Sequence[PackageLibrary]] = {}
    trials: Sequence[tuple[Trial, Sequence[Causes]]] = ()  # with the causes for each load
    host: Host | None = None  # None if there is no framework
    host_location: str | None = None
    has_unjudged_parts: bool = False
    reading: Reading | None = None
    # What a plan needs, to ask further questions.
    build: Build | None = None
    about_build: Sequence[Finding] = ()
    runner: TrialRunner | None = None

    @property
    def is_judged(self) -> bool:
        return not self.untried and not self.has_unjudged_parts


def diagnose_build(
    build: Build, imported: Imported, selection: Selection, hardware: Hardware
) -> list[Finding]:
    """What is wrong with the framework itself."""
    refused = list(framework_extension_findings(build, imported))
    if any(finding.code is Code.WRONG_PYTHON for finding in refused):
        return [*clash_findings(build), *refused]  # Any symbols that it lacks follow from that.
    unjudged = sum(map(len, selection.values()))
    broken = list(import_findings(build, imported, unjudged))
    # Which libraries the import loads is known only once it can load them.
    gpus = () if broken else framework_gpu_findings(build, hardware)
    denied = () if broken else framework_access_findings(build)
    return [*clash_findings(build), *broken, *denied, *refused, *gpus]


def can_import(about_build: Sequence[Finding], imported: Imported) -> bool:
    """False if a finding already says why the framework's import fails."""
    fatal = (Code.NUMPY_ABI, Code.WRONG_PYTHON)
    dies = any(found.code in fatal and found.severity == "error" for found in about_build)
    return not (dies or imported.failures or imported.broken_plugins)


def without_builds(source: Input, pairing: Pairing, errors: list[InputError]) -> Iterator[Checkup]:
    """The op libraries that no build was found for."""
    for framework, ops in pairing.hostless.items():
        if pairing.lacks_named_build:  # That has its error already.
            yield Checkup([], ops)
            continue
        if source.is_pin:
            evidence = NoPinnedHost(list(ops), framework, pairing.is_pinned(framework))
            yield Checkup([not_judged_finding(evidence, ops)], ops)
            continue
        yield Checkup([no_host_finding(framework, ops, "error")], ops)
        cause = f"it holds op libraries, but no {framework.title} was found for them"
        errors.append(InputError(source.label, cause))
    for framework, ops in pairing.optional.items():
        yield Checkup([no_host_finding(framework, ops, "note")], ops)
    for framework, ops in pairing.uncatalogued.items():
        yield Checkup([not_judged_finding(UncataloguedProcessor(source, framework), ops)], ops)


def diagnose(
    build: Build,
    about_build: Sequence[Finding],
    selection: Selection,
    trials: Sequence[Trial],
    hardware: Hardware,
    catalog: Catalog,
) -> Checkup:
    try:
        explained = [(trial, find_causes(trial, catalog)) for trial in trials]
    except _core.DamagedError as error:  # Met while searching the build for similar names.
        raise InputError(str(build), f"a library is damaged: {error}") from error
    findings = list(about_build)
    findings += (found for trial, causes in explained for found in _findings(trial, causes))
    findings += (found for trial in trials for found in real_load_findings(trial))
    findings += (found for trial in trials for found in package_gpu_findings(trial, hardware))
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    checkup = Checkup(
        findings, {} if trials else selection, explained, build=build, about_build=about_build
    )
    if not build.has_framework:
        return checkup
    return checkup._replace(host=build.host, host_location=build.location or None)


def _findings(trial: Trial, causes: Sequence[Causes]) -> Iterator[Finding]:
    symbols = symbol_finding(trial, causes)
    failures = [
        *refusal_findings(trial),
        *filter(None, [symbols]),
        *missing_library_findings(trial, symbols),
        *version_findings(trial, causes),
    ]
    yield from (_blaming_framework(finding, trial) for finding in failures)
    # If symbols are missing, the package is for another host, and crashes have the same cause.
    has_error = any(finding.severity == "error" for finding in failures)
    if symbols is None or symbols.severity != "error":
        yield from crash_findings(trial, has_error)
    if not any(found.severity == "error" and is_about_permissions(found) for found in failures):
        yield from package_access_findings(trial)
    yield from stop_findings(trial, any(load.is_for_another_build for load in trial.loads))
    yield from package_extension_findings(trial)
    yield from doubt_findings(trial)
    yield from loaded_first_findings(trial)


def _blaming_framework(finding: Finding, trial: Trial) -> Finding:
    """An installed plugin that cannot load takes the whole framework with it."""
    paths = {library.file.path for library in finding.libraries}
    if finding.severity == "error" and not paths.isdisjoint(trial.imported.broken_plugins):
        finding.cause, finding.code = finding.code, Code.BROKEN_FRAMEWORK
    return finding
