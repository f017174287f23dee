"""What pinned packages need of a machine. A file of pins cannot know, so that is one note."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops.abi.names import is_driver_library, project_of
from abicheck_ops.findings.files import MayNotLoad
from abicheck_ops.findings.finding import Finding, Rule, Wording
from abicheck_ops.findings.libraries import (
    MISSING_LIBRARY,
    SYMBOL_VERSION,
    LoadedFirst,
    MissingLibraries,
    MissingVersions,
    newest_of_family,
)
from abicheck_ops.findings.loads import OfLoads
from abicheck_ops.frameworks.build import Build
from abicheck_ops.loader.outcome import BeyondOldTag
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.phrases import series


def with_one_note_on_machine(findings: list[Finding], build: Build | None) -> list[Finding]:
    """Joins the findings that turn only on what the machine has, where nothing says that."""
    if build and build.has_framework and build.source != "catalog":
        return findings
    joined: list[OfLoads] = []
    others = []
    for finding in findings:
        if not (isinstance(finding, OfLoads) and finding.trial.package.is_recorded):
            others.append(finding)
        elif _is_left_to_machine(finding):
            joined.append(finding)
        elif not isinstance(finding, LoadedFirst):  # That is for the package's maker to know.
            others.append(finding)
    return [*others, UnknownMachine(joined)] if joined else others


def _is_left_to_machine(finding: OfLoads) -> bool:
    if isinstance(finding, (MissingLibraries, MissingVersions)):
        return finding.lacks_only_the_machines
    return isinstance(finding, MayNotLoad) and finding.cause is SYMBOL_VERSION


class UnknownMachine(Finding):
    """It is not looked for, but takes the place of other findings."""

    def __init__(self, findings: Sequence[OfLoads]) -> None:
        releases = {finding.release for finding in findings}
        libraries: list[PackageLibrary] = []
        for finding in findings:
            libraries += finding.libraries
        super().__init__("note", releases.pop() if len(releases) == 1 else None, libraries)
        self._findings = findings

    @property
    def cause(self) -> Rule:
        return MISSING_LIBRARY

    def wording(self) -> Wording:
        needed = [finding for finding in self._findings if finding.severity != "note"]
        optional = [finding for finding in self._findings if finding.severity == "note"]
        clauses = []
        if needed:
            clauses.append(f"the machine must have {_needs_and_users(needed)}")
        if optional:
            clauses.append(f"some optional libraries need {_needs_and_users(optional)}")
        explanation = [finding.wording().message for finding in self._findings]
        return Wording("; ".join(clauses), explanation=explanation)


def _needs_and_users(findings: Sequence[OfLoads]) -> str:
    needs: dict[str, list[str]] = {}  # by package
    for finding in findings:
        needs.setdefault(finding.package_name, []).extend(_needs_of(finding))
    return series((f"{series(needs[name])} (for {name})" for name in needs), 5)


def _needs_of(finding: OfLoads) -> Iterator[str]:
    versions = []
    for load in finding.loads:
        for need in load.outcome.plan.not_found:
            is_driver = is_driver_library(need.name)
            yield "a GPU driver" if is_driver else project_of(need.name) or need.name
        versions += [unmet.version for unmet in load.outcome.unmet_versions]
        for doubt in load.outcome.doubts:
            if isinstance(doubt, BeyondOldTag):
                versions.append(doubt.version)
    for version in versions:
        yield newest_of_family(version, versions) or version
