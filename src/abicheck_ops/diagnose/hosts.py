"""Findings for a framework that is absent, or installed twice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding, finding_about_all
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.result import Package, Severity
from abicheck_ops.trials.pairing import Selection


class NoHost(NamedTuple):
    framework: Framework
    packages: Sequence[OpPackage]


class Clash(NamedTuple):
    """Several distributions own the build's files."""

    build: Build


class PinnedTogether(NamedTuple):
    """A lock file has several distributions of one framework."""

    packages: Sequence[Package]


def no_host_finding(framework: Framework, ops: Selection, severity: Severity) -> Finding:
    return finding_about_all(ops, Code.NO_HOST, severity, NoHost(framework, list(ops)))


def clash_findings(build: Build) -> Iterator[Finding]:
    if len(build.owners) > 1:
        yield Finding(Code.HOST_CLASH, clash_severity(build.owners), Clash(build), build.package)


def clash_severity(packages: Sequence[Package]) -> Severity:
    releases = {package.version.partition(".post")[0] for package in packages}
    return "warning" if len(releases) == 1 else "error"
