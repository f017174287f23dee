"""Which steps of an image's Dockerfile led to a finding."""

from __future__ import annotations

import os
from collections.abc import Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.diagnose.extensions import OldNumPy
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.framework import BrokenImport
from abicheck_ops.diagnose.hosts import Clash
from abicheck_ops.diagnose.libraries import MissingLibraries
from abicheck_ops.diagnose.versions import MissingVersions
from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build
from abicheck_ops.loader.outcome import Outcome

if TYPE_CHECKING:
    from abicheck_ops.files.image_facts import Step


class Deed(Enum):
    BROUGHT = auto()
    DELETED = auto()
    SET = auto()


class Blame(NamedTuple):
    step: Step
    deed: Deed
    subject: str


_Suspect = tuple["Step | None", Deed, str]


def steps_behind(finding: Finding, root: Root, build: Build | None) -> list[Blame]:
    """In the Dockerfile's order. `root` holds the finding's libraries."""
    home = build.environment.root if build and build.environment else root
    if finding.severity == "note" or not (root.image or home.image):
        return []
    suspects = [*_of_framework(finding, build), *_of_package(finding, root)]
    for outcome in failed_loads(finding):
        suspects += _of_needs(outcome, home if home.image else root)
    evidence = finding.evidence
    if isinstance(evidence, BrokenImport) and (culprit := evidence.culprit):
        if culprit.path:
            suspects.append(_brought(home, culprit.path, culprit.path))
        if (
            culprit.variable
            and home.image
            and culprit.variable not in home.image.startup.set_by_script
        ):
            suspects.append(
                (home.image.history.that_set(culprit.variable), Deed.SET, culprit.variable)
            )
    if isinstance(evidence, OldNumPy) and build and build.environment:
        suspects += map(_installed, filter(None, [build.environment.distribution("numpy")]))
    blames = dict.fromkeys(Blame(step, deed, subject) for step, deed, subject in suspects if step)
    return sorted(blames, key=lambda blame: blame.step.number)


def _of_framework(finding: Finding, build: Build | None) -> Iterator[_Suspect]:
    if not (build and build.has_framework and build.environment):
        return
    environment = build.environment
    if isinstance(finding.evidence, Clash):
        site = environment.site(os.path.dirname(build.folder))
        yield from (_installed(it) for it in site.distributions if it.package in build.owners)
    elif finding.libraries or finding.package == build.package:
        for path in build.framework.main_libraries(environment.root, build.folder)[:1]:
            yield _brought(environment.root, path, str(build))


def _of_package(finding: Finding, root: Root) -> Iterator[_Suspect]:
    for file in (library.file for library in finding.libraries):
        if file.is_deleted:
            yield _deleted(root, os.path.basename(file.path))
        else:
            yield _brought(root, file.path, str(finding.package or file.inside))


def failed_loads(finding: Finding) -> list[Outcome]:
    evidence = finding.evidence
    if isinstance(evidence, BrokenImport):
        return [evidence.failure]
    if not isinstance(evidence, (MissingLibraries, MissingVersions)):
        return []
    paths = {library.file.path for library in finding.libraries}
    return [load.outcome for load in evidence.trial.loads if load.library.file.path in paths]


def _of_needs(outcome: Outcome, root: Root) -> Iterator[_Suspect]:
    for need in outcome.plan.not_found:
        yield _deleted(root, need.name)
    for provider in filter(None, (need.provider for need in outcome.unmet_versions)):
        yield _brought(root, provider.path, os.path.normpath(provider.path))


def _installed(distribution: Distribution) -> _Suspect:
    return _brought(distribution.root, f"{distribution.folder}/METADATA", str(distribution.package))


def _brought(root: Root, path: str, subject: str) -> _Suspect:
    return root.image.step_that_brought(path) if root.image else None, Deed.BROUGHT, subject


def _deleted(root: Root, name: str) -> _Suspect:
    return root.image.step_that_deleted(name) if root.image else None, Deed.DELETED, name
