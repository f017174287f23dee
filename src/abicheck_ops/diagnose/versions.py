"""Findings for symbol versions, such as GLIBCXX_3.4.32, that are not there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.codes import Code
from abicheck_ops.diagnose.causes import Causes
from abicheck_ops.diagnose.finding import Finding, by_impact, finding_about
from abicheck_ops.loader.search import Loaded
from abicheck_ops.trials.trial import Load, Trial


class NeededVersion(NamedTuple):
    load: Load
    library: str
    version: str
    provider: Loaded | None = None  # the copy of that library that wins, and lacks the version
    symbol: str | None = None  # or else the symbol that is there only at another version
    tag: tuple[int, int] | None = None  # the wheel's manylinux tag, if that forbids the version

    @property
    def newest_provided(self) -> str | None:
        """The provider's newest version of the same family, such as GLIBCXX_3.4.30."""
        family = self.version.rstrip("0123456789.")
        pattern = re.compile(rf"{re.escape(family)}\d{{1,9}}(\.\d{{1,9}})*")
        defined = self.provider.module.defined_versions if self.provider else []
        return max(
            filter(pattern.fullmatch, defined),
            key=lambda version: list(map(int, version[len(family) :].split("."))),
            default=None,
        )


class MissingVersions(NamedTuple):
    trial: Trial
    needs: Sequence[NeededVersion]

    @property
    def outdated(self) -> list[NeededVersion]:
        """The first need that each outdated library fails."""
        first: dict[str, NeededVersion] = {}
        for need in self.needs:
            if need.provider:
                first.setdefault(need.library, need)
        return list(first.values())


def version_findings(trial: Trial, causes: Sequence[Causes]) -> Iterator[Finding]:
    needs = []
    for load, pairs in zip(trial.loads, causes):
        for unmet in load.outcome.unmet_versions:
            needs.append(
                NeededVersion(load, unmet.library, unmet.version, unmet.provider, None, unmet.tag)
            )
        for symbol, cause in pairs:
            if cause.code is Code.SYMBOL_VERSION and cause.host_has and (wanted := symbol.version):
                needs.append(NeededVersion(load, wanted.library, wanted.version, None, symbol.name))
    for group in by_impact(needs, lambda need: need.load):
        loads, evidence = [need.load for need in group], MissingVersions(trial, group)
        yield finding_about(trial, loads, Code.SYMBOL_VERSION, loads[0].severity, evidence)
