"""Findings for symbol versions, such as GLIBCXX_3.4.32, that are not there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from abicheck_ops.diagnose import fixes
from abicheck_ops.diagnose.causes import Explained
from abicheck_ops.diagnose.drafts import (
    FileLines,
    failure_finding,
    short_path,
)
from abicheck_ops.diagnose.evidence import Assessment, Case
from abicheck_ops.loader.outcome import UnmetVersion
from abicheck_ops.phrases import series
from abicheck_ops.result import Finding, Fix


def version_findings(case: Case, explained: Sequence[Explained]) -> Iterator[Finding]:
    groups: dict[bool, FileLines] = {}
    winners: dict[bool, dict[str, str]] = {}
    for each, pairs in zip(case.assessments, explained):
        for unmet in each.outcome.unmet_versions:
            groups.setdefault(each.hurts, []).append(
                (each, f"needs {unmet.version} of {unmet.library}")
            )
            winners.setdefault(each.hurts, {}).setdefault(unmet.library, _winner(case, each, unmet))
        for symbol, cause in pairs:
            if cause.code == "symbol-version" and cause.host_has and symbol.version:
                text = f"needs {symbol.name} at {symbol.version.version}; it is there at another"
                groups.setdefault(each.hurts, []).append((each, text))
    for is_error, lines in sorted(groups.items(), reverse=True):
        found = winners.get(is_error, {})
        if not found or all(map(case.running.is_framework_library, found)):
            remedies = fixes.mend(case)
        else:
            remedies = [
                Fix(f"update that copy of {series(found)}, or put a newer one first on its path"),
                Fix("rebuild it with the toolchain of the machine that it will run on"),
            ]
        yield failure_finding(
            case, "symbol-version", is_error, lines, list(found.values()), remedies
        )


def _winner(case: Case, assessment: Assessment, unmet: UnmetVersion) -> str:
    provider = unmet.provider
    family = unmet.version.rstrip("0123456789.")
    numbered = [
        version
        for version in provider.module.defined_versions
        if re.fullmatch(rf"{re.escape(family)}\d{{1,9}}(\.\d{{1,9}})*", version)
    ]
    newest = max(numbered, key=lambda v: [int(n) for n in v[len(family) :].split(".")], default="")
    how = f"found through {provider.how}"
    if provider not in assessment.outcome.plan.fresh:
        how = "which is already loaded"
    limit = f"it goes up to {newest}" if newest else f"it does not define {unmet.version}"
    return f"The copy that wins is {short_path(provider.path, case.owner)}, {how}; {limit}."
