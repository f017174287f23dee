"""Checks one target against each of its hosts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.checking.assess import assess
from abicheck_ops.checking.hosting import AnyHost
from abicheck_ops.checking.stage import Stage
from abicheck_ops.diagnose import host_findings
from abicheck_ops.diagnose.crash_findings import built_for_another_release
from abicheck_ops.diagnose.evidence import Assessment, Case, Fit, Running, Subject
from abicheck_ops.diagnose.package import diagnose
from abicheck_ops.errors import InputError
from abicheck_ops.hosts.claims import Claim
from abicheck_ops.hosts.framework import Framework
from abicheck_ops.hosts.installed import InstalledHost
from abicheck_ops.inputs.owners import Owner
from abicheck_ops.loader.system import System
from abicheck_ops.result import SEVERITIES, Check, Finding, Library


class Checked(NamedTuple):
    check: Check
    assessments: list[Assessment]


class TargetCheck:
    """Keeps what does not depend on the host, since there may be a hundred of those."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._fits: dict[Owner, Fit | None] = {}

    def against(self, host: AnyHost | None, subjects: Sequence[Subject]) -> Checked:
        running, system = self._stage.meet(host)
        libraries: list[Library] = []
        findings: list[Finding] = []
        assessments: list[Assessment] = []
        if isinstance(host, InstalledHost):
            clash = host_findings.clash_finding([each.package for each in host.distributions])
            findings += filter(None, [clash])
        if running.import_failures:
            libraries = list(map(_unjudged, subjects))
            findings += host_findings.import_findings(running, subjects)
        else:
            for case, its_libraries, its_findings in self._packages(subjects, running, system):
                assessments += case.assessments
                libraries += its_libraries
                findings += its_findings
        libraries.sort(key=lambda library: library.path)
        findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
        label = self._stage.target.label
        return Checked(Check(label, running.info, tuple(libraries), tuple(findings)), assessments)

    def without_host(
        self, subjects: Sequence[Subject], framework: Framework, was_sought_nearby: bool
    ) -> Check:
        findings = tuple(host_findings.no_host_findings(subjects, framework, was_sought_nearby))
        return Check(self._stage.target.label, None, tuple(map(_unjudged, subjects)), findings)

    def _packages(
        self, subjects: Sequence[Subject], running: Running, system: System
    ) -> Iterator[tuple[Case, list[Library], list[Finding]]]:
        for owner, members in assess(subjects, running, system).items():
            framework = running.framework if any(each.subject.op_of for each in members) else None
            claim = self._stage.claim(owner, framework) if framework else Claim()
            case = Case(owner, running, members, claim)
            try:
                yield (case, *self._diagnose(case, framework))
            except _core.DamagedError as error:  # Met while searching the host for near names.
                raise InputError(str(running.info), f"a library is damaged: {error}") from error

    def _diagnose(
        self, case: Case, framework: Framework | None
    ) -> tuple[list[Library], list[Finding]]:
        info = case.running.info
        if not (framework and framework.is_catalogued and info and _is_in_trouble(case)):
            return diagnose(case, lambda symbol: ())
        from abicheck_ops.checking.fitting import fit_to_catalog, sibling_builds

        if case.owner not in self._fits:
            members = [each.subject for each in case.assessments]
            self._fits[case.owner] = fit_to_catalog(members, case.claim, self._stage)
        return diagnose(case._replace(fit=self._fits[case.owner]), sibling_builds(info))


def _is_in_trouble(case: Case) -> bool:
    """Whether another release could help. A healthy environment never opens the catalog."""
    return bool(built_for_another_release(case)) or any(
        each.subject.op_of and (each.mismatches or (each.hurts and not each.outcome.refused))
        for each in case.assessments
    )


def _unjudged(subject: Subject) -> Library:
    library = Library(subject.file.shown, subject.owner.package, "unknown")
    return replace(library, _is_op=subject.op_of is not None)
