"""Words for findings about the framework itself."""

from __future__ import annotations

from collections.abc import Iterator

from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.hosts import Clash, FailedImport, NoHost, Unjudged
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.phrases import count, series
from abicheck_ops.report.wording.parts import Wording


def no_host(finding: Finding, evidence: NoHost) -> Wording:
    packages = series(map(str, evidence.packages))
    why = "The host that was asked for is not available."
    if evidence.searched_nearby:
        why = "None is in or around the path, or in the active environment."
    files = [library.file.inside for library in finding.libraries]
    headline = f"there is no {evidence.framework.title} to check {packages} against"
    return Wording(headline, files, [why])


def clash(finding: Finding, evidence: Clash) -> Wording:
    return Wording(
        f"{series(map(str, evidence.build.claimants))} are installed over one another",
        explanation=(
            f"The libraries on disk are those of {evidence.build}, so that is what was checked.",
            "Uninstalling just one would delete files of the other.",
        ),
    )


def failed_import(finding: Finding, evidence: FailedImport) -> Wording:
    problems = (problem for failure in evidence.failures for problem in _problems(failure))
    return Wording(f"{evidence.build} cannot be imported", list(dict.fromkeys(problems)))


def _problems(outcome: Outcome) -> Iterator[str]:
    for path, refusal in outcome.refused:
        yield f"{path}: {refusal.reason}"
    for name, needed_by, search in outcome.plan.not_found:
        passed = "".join(f"; {path}: {why.reason}" for path, why in search.passed_over[:1])
        yield f"{needed_by.name} needs {name}, which is not found{passed}"
    for library, version, provider, needed_by in outcome.unmet_versions:
        yield f"{needed_by.name} needs {version} of {library}, which {provider.path} lacks"


def unjudged(finding: Finding, evidence: Unjudged) -> Wording:
    libraries = count(len(finding.libraries), "library")
    return Wording(f"{libraries} cannot be judged until {evidence.build} can be imported")
