"""Everything that is said about one package against one host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops.diagnose import crash_findings
from abicheck_ops.diagnose.causes import Explained, Siblings, explain_symbols
from abicheck_ops.diagnose.drafts import short_path
from abicheck_ops.diagnose.evidence import Assessment, Case
from abicheck_ops.diagnose.file_findings import doubt_findings, refusal_findings
from abicheck_ops.diagnose.library_findings import loaded_first_findings, missing_library_findings
from abicheck_ops.diagnose.symbol_findings import symbol_finding
from abicheck_ops.diagnose.version_findings import version_findings
from abicheck_ops.loader.search import Loaded
from abicheck_ops.result import Finding, Library, MissingSymbol, MissingVersion


def diagnose(case: Case, siblings: Siblings) -> tuple[list[Library], list[Finding]]:
    explained = explain_symbols(case.assessments, case.running, siblings)
    libraries = [_library(case, each, pairs) for each, pairs in zip(case.assessments, explained)]
    return libraries, list(_findings(case, explained))


def _findings(case: Case, explained: Sequence[Explained]) -> Iterator[Finding]:
    symbols = symbol_finding(case, explained)
    failures = [
        *refusal_findings(case),
        *filter(None, [symbols]),
        *missing_library_findings(case, symbols),
        *version_findings(case, explained),
    ]
    yield from failures
    # What fails to load and what would crash have one root: the package is for another host.
    if symbols is None or symbols.severity != "error":
        crash = crash_findings.vtable_finding(case)
        if crash is None and all(finding.severity != "error" for finding in failures):
            crash = crash_findings.release_finding(case)
        yield from filter(None, [crash])
    yield from doubt_findings(case)
    yield from loaded_first_findings(case)


def _library(case: Case, assessment: Assessment, explained: Explained) -> Library:
    subject, outcome = assessment.subject, assessment.outcome
    shown = {library: _shown(case, assessment, library) for library in outcome.plan.fresh}
    symbols = (
        MissingSymbol(symbol.name, shown[symbol.needed_by], cause.code, cause.host_has)
        for symbol, cause in explained
    )
    versions = (MissingVersion(each.library, each.version) for each in outcome.unmet_versions)
    has_error = assessment.hurts or bool(assessment.mismatches)
    return Library(
        subject.file.shown,
        subject.owner.package,
        outcome.verdict,
        tuple(each.name for each in outcome.plan.not_found),
        tuple(dict.fromkeys(versions)),
        tuple(symbols),
        case.fit.loads_with.get(subject.file.path) if case.fit and has_error else None,
        subject.op_of is not None,
        tuple(_lookups(case, assessment)),
    )


def _shown(case: Case, assessment: Assessment, library: Loaded) -> str:
    """A library's path, in the same terms as the path of the one being checked."""
    file = assessment.subject.file
    if library is assessment.outcome.plan.scope[0]:
        return file.shown
    path = short_path(library.path, case.owner)
    if path.startswith("/") or not file.shown.endswith(file.inside):
        return library.path
    return file.shown.removesuffix(file.inside) + path


def _lookups(case: Case, assessment: Assessment) -> Iterator[str]:
    """How each library that it needs was found, or everywhere that the loader looked."""
    plan = assessment.outcome.plan
    direct = plan.scope[0].needs if plan.scope else []
    for library in dict.fromkeys((*direct, *plan.fresh[1:])):
        how = library.how if library in plan.fresh else "already loaded"
        yield f"{library.name} => {library.path} ({how})"
    for name, _, search in plan.not_found:
        yield f"{name} => not found"
        for how, folders in search.looked:
            yield f"  looked in {how}{': ' if folders else ''}{', '.join(folders)}"
        for path, refusal in search.passed_over:
            yield f"  passed over {path}: {refusal.reason}"
