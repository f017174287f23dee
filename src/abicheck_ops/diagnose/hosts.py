"""Findings about the framework itself: absent, installed twice, or unable to start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.builds.build import Build, Imported
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.result import Severity
from abicheck_ops.trials.pairing import Selection

_FOREIGN = (_core.RefusalKind.OTHER_CLASS, _core.RefusalKind.OTHER_SYSTEM)


class NoHost(NamedTuple):
    framework: Framework
    packages: Sequence[OpPackage]
    searched_nearby: bool  # False if a host was asked for, and could not be had


class Clash(NamedTuple):
    """Several distributions own the build's files."""

    build: Build


class FailedImport(NamedTuple):
    build: Build
    failures: Sequence[Outcome]


class Unjudged(NamedTuple):
    """The finding's libraries cannot be tried, because the build cannot be imported."""

    build: Build


def no_host_finding(framework: Framework, ops: Selection, searched_nearby: bool) -> Finding:
    releases = {package.release for package in ops}
    package = releases.pop() if len(releases) == 1 else None
    evidence = NoHost(framework, list(ops), searched_nearby)
    return Finding(Code.NO_HOST, "error", evidence, package, _libraries(ops))


def clash_findings(build: Build) -> Iterator[Finding]:
    if len(build.claimants) > 1:
        releases = {package.version.partition(".post")[0] for package in build.claimants}
        severity: Severity = "warning" if len(releases) == 1 else "error"
        yield Finding(Code.HOST_CLASH, severity, Clash(build), build.package)


def import_findings(build: Build, imported: Imported, selection: Selection) -> Iterator[Finding]:
    if imported.failures:
        evidence = FailedImport(build, imported.failures)
        yield Finding(_code(imported.failures[0]), "error", evidence, build.package)
        if selection:
            yield Finding(Code.UNLOADABLE, "warning", Unjudged(build), None, _libraries(selection))


def _code(failure: Outcome) -> Code:
    if failure.refused:
        return Code.WRONG_PLATFORM if failure.refused[0].refusal.kind in _FOREIGN else Code.DAMAGED
    return Code.MISSING_LIBRARY if failure.plan.not_found else Code.SYMBOL_VERSION


def _libraries(selection: Selection) -> list[PackageLibrary]:
    return [library for libraries in selection.values() for library in libraries]
