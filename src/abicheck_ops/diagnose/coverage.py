"""Findings about what a check leaves out, so that nothing passes in silence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding, finding_about_all
from abicheck_ops.diagnose.startup import unfollowed_findings
from abicheck_ops.environments.input import Input
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.claim import minor_of
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.result import Package
from abicheck_ops.trials.pairing import Pairing, Selection

if TYPE_CHECKING:
    from abicheck_ops.packages.requirements import Declared


class NoElf(NamedTuple):
    wheel: Input


class ForMusl(NamedTuple):
    wheel: Input


class UnmodelledRoot(NamedTuple):
    label: str
    system: str  # "musl", or a processor


class UncataloguedProcessor(NamedTuple):
    source: Input
    framework: Framework


class NoPinnedHost(NamedTuple):
    packages: Sequence[OpPackage]
    framework: Framework
    is_pinned: bool  # whether the file has a pin of the framework, which could not be judged


class RangePastCatalog(NamedTuple):
    requirement: Declared
    newest: str  # the last catalogued version


class UnknownHook(NamedTuple):
    path_file: str


class Shadowed(NamedTuple):
    package: OpPackage
    by: str  # the folder that Python imports it from


def no_elf_finding(source: Input) -> Finding:
    assert source.wheel is not None
    distributions = source.environment.site(source.wheel.site).distributions
    named = Package(source.wheel.name, source.wheel.version)
    return Finding(
        Code.SKIPPED, "note", NoElf(source), next((d.package for d in distributions), named)
    )


def unmodelled_finding(source: Input, system: str) -> Finding:
    return Finding(Code.NOT_JUDGED, "warning", UnmodelledRoot(source.label, system))


def not_judged_finding(
    evidence: ForMusl | NoPinnedHost | UncataloguedProcessor, ops: Selection
) -> Finding:
    return finding_about_all(ops, Code.NOT_JUDGED, "warning", evidence)


def coverage_notes(
    source: Input, shadowed: Sequence[OpPackage], pairing: Pairing, catalog: Catalog
) -> Iterator[Finding]:
    for package in shadowed:
        evidence = Shadowed(package, package.libraries[0].file.shadowed_by or "")
        yield Finding(Code.SKIPPED, "note", evidence, package.release)
    for path_file in source.environment.unknown_hooks if source.searched else ():
        yield Finding(Code.NOT_JUDGED, "note", UnknownHook(path_file))
    yield from unfollowed_findings(source.environment.root)
    tried = {build.framework: build for build, selection in pairing.work.items() if selection}
    for framework, build in tried.items():
        for requirement in (wanted for its, wanted in pairing.ranges if its is framework):
            releases = catalog.releases_beside(build)
            newest = releases.newest.version if releases.builds else None
            if newest and requirement.admits_later_than(minor_of(newest) or newest):
                yield Finding(Code.NOT_JUDGED, "note", RangePastCatalog(requirement, newest))
                break
