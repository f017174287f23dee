"""Puts a checkup and its advice into words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from abicheck_ops import result
from abicheck_ops.advice.remedy import Action, Advice, Remedy
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.diagnose.blame import steps_behind
from abicheck_ops.diagnose.causes import Causes
from abicheck_ops.diagnose.checkup import Checkup
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.ignore import Ignore
from abicheck_ops.environments.input import Input
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build
from abicheck_ops.loader.process import LoadPlan
from abicheck_ops.loader.search import Loaded
from abicheck_ops.report.worded import (
    WordedCheck,
    WordedFinding,
    WordedFix,
    WordedLibrary,
    WordedReport,
)
from abicheck_ops.report.wording import images
from abicheck_ops.report.wording.commands import shown_commands
from abicheck_ops.report.wording.parts import sentence
from abicheck_ops.report.wording.remedies import outlook_notes, remedy_lines
from abicheck_ops.report.wording.table import word
from abicheck_ops.trials.trial import Load, Trial


def compose_report(
    checks: Sequence[WordedCheck], errors: Sequence[InputError], catalog: Catalog
) -> WordedReport:
    distinct = dict.fromkeys(result.Error(error.path, error.message) for error in errors)
    names = (check.host.name for check in checks if check.host and check.host.source == "catalog")
    catalogued = [release for name in sorted(set(names)) for release in catalog.versions_of(name)]
    hosts = Counter(name for name, _ in {(str(c.host), c.host_location) for c in checks if c.host})
    return WordedReport(
        list(distinct), checks, catalogued, {name for name in hosts if hosts[name] > 1}
    )


def compose_check(
    source: Input,
    checkup: Checkup,
    advice: Mapping[Finding, Advice],
    ignores: Sequence[Ignore],
    catalog: Catalog,
    with_lookups: bool,
) -> WordedCheck:
    libraries = [
        _library(trial, load, load_causes, with_lookups)
        for trial, causes in checkup.trials
        for load, load_causes in zip(trial.loads, causes)
    ]
    libraries += (
        WordedLibrary(
            result.Library(library.file.shown, package.release, "unknown"), bool(library.op_of)
        )
        for package, untried in checkup.untried.items()
        for library in untried
    )
    if checkup.host or checkup.trials:
        libraries.sort(key=lambda library: library.public.path)
    findings = [
        _finding(finding, advice[finding], ignores, source, checkup.build, catalog)
        for finding in checkup.findings
    ]
    remarks = [
        f"{trial.package} uses only {trial.framework.title}'s stable ABI, and the oldest release "
        f"that it loads into is {trial.oldest}"
        for trial, _ in checkup.trials
        if trial.oldest
    ]
    image = source.environment.root.image
    return WordedCheck(
        source.label,
        checkup.host,
        libraries,
        findings,
        checkup.host_location,
        source.searched,
        checkup.is_judged,
        [*remarks, *images.root_remarks(source)],
        checkup.reading,
        result.Image(image.manifest.tags, image.manifest.platform) if image else None,
        source.standing.is_default if source.standing else None,
    )


def _finding(
    finding: Finding,
    advice: Advice,
    ignores: Sequence[Ignore],
    source: Input,
    build: Build | None,
    catalog: Catalog,
) -> WordedFinding:
    wording, severity, root = word(finding), finding.severity, source.environment.root
    if severity == "error" and (excused := images.excused(wording, finding, source)):
        wording, severity = excused, "warning"
    if advice.outlook:
        wording = wording._replace(notes=[*wording.notes, *outlook_notes(advice.outlook, catalog)])
    home = build.environment.root if build and build.environment else root
    fixes = [_fix(remedy, advice, home) for remedy in advice.remedies]
    steps = images.public_steps(steps_behind(finding, root, build))
    public = result.Finding(
        finding.code.value,
        severity,
        any(ignore.matches(finding) for ignore in ignores),
        " ".join((wording.message, *(sentence(images.step_line(step)) for step in steps))),
        finding.package,
        tuple(library.file.shown for library in finding.libraries),
        tuple(fix.public for fix in fixes),
        steps,
    )
    return WordedFinding(public, wording, fixes)


def _fix(remedy: Remedy, advice: Advice, root: Root) -> WordedFix:
    """The plan shows its commands once. Few will rebuild a published wheel, so flags can wait."""
    lines, in_short = remedy_lines(remedy), None
    is_planned = advice.is_planned and remedy is advice.remedies[0]
    if is_planned:
        in_short = f"{lines[0]}, as in the plan below"
    elif advice.is_published and remedy.action is Action.REBUILD_WITH_FLAGS:
        (in_short,) = remedy_lines(Remedy(Action.REBUILD, None, **remedy.details))
    command = remedy.command and shown_commands([remedy.command], root)[0]
    return WordedFix(lines, command, in_short, is_planned)


def _library(trial: Trial, load: Load, causes: Causes, with_lookups: bool) -> WordedLibrary:
    file, outcome = load.library.file, load.outcome
    shown = {library: _shown(library, load, trial) for library in {s.needed_by for s, _ in causes}}
    symbols = (
        result.MissingSymbol(symbol.name, shown[symbol.needed_by], cause.code.value, cause.host_has)
        for symbol, cause in causes
    )
    versions = (
        result.MissingVersion(need.library, need.version) for need in outcome.unmet_versions
    )
    has_error = load.breaks_package or load.mismatches or load.harmful_changes
    builds = trial.survey.loads_with.get(file.path) if trial.survey and has_error else None
    public = result.Library(
        file.shown,
        trial.package.release,
        load.real.verdict if load.real and outcome.verdict == "unknown" else outcome.verdict,
        tuple(need.name for need in outcome.plan.not_found),
        tuple(dict.fromkeys(versions)),
        tuple(symbols),
        None if builds is None else tuple(build.pin for build in builds),
        trial.oldest.pin if trial.oldest and load.library.op_of else None,
    )
    lookups = list(_lookups(outcome.plan)) if with_lookups else []
    return WordedLibrary(public, load.library.op_of is not None, lookups)


def _shown(library: Loaded, load: Load, trial: Trial) -> str:
    """A library's path, in the same terms as the path of the one being checked."""
    file = load.library.file
    if library is load.outcome.plan.scope[0]:
        return file.shown
    path = trial.package.short_path(library.path)
    if path.startswith("/") or not file.shown.endswith(file.inside):
        return trial.package.root.shown(library.path)
    return file.shown.removesuffix(file.inside) + path


def _lookups(plan: LoadPlan) -> Iterator[str]:
    """How each needed library was found, or everywhere that the loader looked."""
    direct, added = plan.scope[0].needs if plan.scope else [], set(plan.added)
    for library in dict.fromkeys((*direct, *plan.added[1:])):
        how = library.how if library in added else "already loaded"
        yield f"{library.name} => {library.path} ({how})"
    for name, _, search in plan.not_found:
        yield f"{name} => not found"
        for how, folders in search.looked:
            yield f"  looked in {how}{': ' if folders else ''}{', '.join(folders)}"
        for path, refusal in search.passed_over:
            yield f"  passed over {path}: {refusal.reason}"
