"""Puts a checkup, and the solver's answers to it, into words. It decides nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from abicheck_ops import result
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.environments.stack import Stack
from abicheck_ops.errors import InputError
from abicheck_ops.findings.checkup import Checker, Checkup, Result
from abicheck_ops.findings.finding import Finding, Wording
from abicheck_ops.findings.images import steps_behind
from abicheck_ops.frameworks.build import Build
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.loader.process import LoadPlan
from abicheck_ops.loader.search import Loaded
from abicheck_ops.phrases import sentence
from abicheck_ops.report.gpus import device_code_of, gpu_rows, host_device_code
from abicheck_ops.report.images import root_remarks, shown_commands, step_line
from abicheck_ops.report.worded import (
    Answer,
    PinsRead,
    WordedCheck,
    WordedFinding,
    WordedFix,
    WordedLibrary,
    WordedPlan,
    WordedReport,
)
from abicheck_ops.trials.trial import Load, Trial
from abicheck_ops.versions import Release


class Detail(NamedTuple):
    """What only some formats show, and is slow to work out."""

    lookups: bool = False  # how each needed library was found, for `-v`
    device_code: bool = False  # each library's, for JSON and `-v`
    # Whether every host's findings are shown, and each library's symbols. A text shows like
    # findings once, and names a few symbols for each.
    is_exhaustive: bool = True


def compose_report(
    checks: Sequence[WordedCheck],
    plans: Sequence[WordedPlan],
    errors: Sequence[InputError],
    hardware: Hardware,
    catalog: Catalog,
) -> WordedReport:
    distinct = dict.fromkeys(result.Error(error.path, error.message) for error in errors)
    catalogued_names, places = set(), set()
    for check in checks:
        if check.host:
            places.add((str(check.host), check.host_location))
        if check.host and check.host.source == "catalog":
            catalogued_names.add(check.host.name)
    catalogued = []
    for name in sorted(catalogued_names):
        catalogued += catalog.releases_of(name)
    hosts = Counter(host for host, _ in places)
    ambiguous = {host for host in hosts if hosts[host] > 1}
    return WordedReport(list(distinct), checks, catalogued, ambiguous, plans, hardware)


def compose_checks(
    checkup: Checkup, answers: Mapping[Result, Answer], checker: Checker, detail: Detail
) -> Iterator[WordedCheck]:
    stack, catalog = checkup.stack, checker.session.catalog
    image = stack.environment.root.image
    for checked in checkup.results:
        build = checked.build if checked.host else None
        findings = []
        for finding in checked.findings:
            findings.append(_finding(finding, answers.get(checked), stack, build, catalog))
        yield WordedCheck(
            stack.label,
            checked.host,
            _libraries(checked, detail),
            findings,
            (build.location or None) if build else None,
            stack.libraries[0].searched,
            checked.is_judged,
            [*_stable_abi_remarks(checked, checkup), *root_remarks(stack)],
            _pins_read(checkup, catalog),
            result.Image(image.manifest.tags, image.manifest.platform) if image else None,
            stack.standing.is_default if stack.standing else None,
            host_device_code(build) if build and detail.device_code else None,
            gpu_rows(checked, checker.how.hardware),
            _imports_checked(checked),
        )


def _imports_checked(checked: Result) -> list[result.Package | None]:
    packages = [trial.package for trial in checked.trials if trial.package.is_plain]
    return [public_package(package.release) for package in packages if not package.libraries]


def public_package(release: Release | None) -> result.Package | None:
    return result.Package(release.name, release.text) if release else None


def _pins_read(checkup: Checkup, catalog: Catalog) -> PinsRead | None:
    stack = checkup.stack
    if stack.pins_file is None:
        return None
    others = {pin.name for pin in stack.pins if not (pin.on_disk or catalog.knows(pin.name))}
    others -= {entry.pin.name for entry in checkup.lookup.plain_packages}
    return PinsRead(str(stack.target), len(others - {"", "numpy", *checkup.lookup.entries}))


def _stable_abi_remarks(checked: Result, checkup: Checkup) -> Iterator[str]:
    """Whoever has pinned the framework has no use for them."""
    for trial in () if checked.build in checkup.lookup.builds else checked.trials:
        if oldest := trial.oldest:
            yield (
                f"{trial.package} uses only {trial.framework.title}'s stable ABI, "
                f"and the oldest release that it loads into is {oldest}"
            )


# Findings


def _finding(
    finding: Finding, answer: Answer | None, stack: Stack, build: Build | None, catalog: Catalog
) -> WordedFinding:
    root = stack.environment.root
    home = build.environment.root if build and build.environment else root
    wording = _with_excuse(finding)
    wording = wording._replace(notes=[*wording.notes, *finding.outlook(catalog)])
    fixes = list(answer(finding)) if answer else []
    is_planned = any(fix.is_planned for fix in fixes)
    for remedy in finding.advice(catalog):
        is_superseded = is_planned and remedy.is_repair and remedy.command
        if not is_superseded:  # A plan that replaces a package leaves nothing to repair.
            fixes.append(WordedFix(remedy.text.split("\n"), remedy.command))
    for place, fix in enumerate(fixes):
        if fix.command:
            fixes[place] = fix._replace(command=shown_commands([fix.command], home)[0])
    steps = steps_behind(finding, root, build)
    public = result.Finding(
        finding.rule.code,
        finding.severity,
        finding.is_ignored,
        " ".join((wording.message, *(sentence(step_line(step)) for step in steps))),
        public_package(finding.release),
        tuple(library.file.shown for library in finding.libraries),
        tuple(fix.public for fix in fixes),
        steps,
    )
    return WordedFinding(public, wording, fixes)


def _with_excuse(finding: Finding) -> Wording:
    wording, excuse = finding.wording(), finding.excuse
    if excuse is None:
        return wording
    if excuse.note:
        return wording._replace(notes=[*wording.notes, excuse.note])
    loss = wording.consequence or "This is an error."
    return wording._replace(consequence=f"Unless {excuse.unless}: {loss[0].lower()}{loss[1:]}")


# Libraries


def _libraries(checked: Result, detail: Detail) -> list[WordedLibrary]:
    libraries = []
    for trial in checked.trials:
        libraries += [_tried_library(trial, load, detail) for load in trial.loads]
    for package, untried in checked.untried.items():
        for library in untried:
            public = result.Library(
                library.file.shown,
                public_package(package.release),
                "unknown",
                device_code=device_code_of(library, package) if detail.device_code else (),
            )
            libraries.append(WordedLibrary(public, library.op_of is not None))
    if checked.host or checked.trials:
        libraries.sort(key=lambda library: library.public.path)
    return libraries


def _tried_library(trial: Trial, load: Load, detail: Detail) -> WordedLibrary:
    file, outcome = load.library.file, load.outcome
    verdict = load.real.verdict if load.real and outcome.verdict == "unknown" else outcome.verdict
    public = result.Library(file.shown, public_package(trial.package.release), verdict)
    if detail.device_code:
        public = replace(public, device_code=device_code_of(load.library, trial.package))
    if detail.is_exhaustive:
        public = _with_all_that_it_lacks(public, trial, load)
    lookups = list(_lookups(outcome.plan)) if detail.lookups else []
    return WordedLibrary(public, load.library.op_of is not None, lookups)


def _with_all_that_it_lacks(public: result.Library, trial: Trial, load: Load) -> result.Library:
    file, outcome = load.library.file, load.outcome
    shown: dict[Loaded, str] = {}
    symbols = []
    for symbol, cause in load.causes:
        if symbol.needed_by not in shown:
            shown[symbol.needed_by] = _shown(symbol.needed_by, load, trial)
        needed_by = shown[symbol.needed_by]
        symbols.append(
            result.MissingSymbol(symbol.name, needed_by, cause.reason.value, cause.host_has)
        )
    versions = []
    for unmet in outcome.unmet_versions:
        versions.append(result.MissingVersion(unmet.library, unmet.version))
    loads_with = None
    has_error = load.breaks_package or load.mismatches or load.harmful_changes
    if has_error and trial.survey and file.path in trial.survey.loads_with:
        loads_with = tuple(build.release.pin for build in trial.survey.loads_with[file.path])
    oldest = trial.oldest if load.library.op_of else None
    return replace(
        public,
        missing_libraries=tuple(need.name for need in outcome.plan.not_found),
        missing_versions=tuple(dict.fromkeys(versions)),
        missing_symbols=tuple(symbols),
        loads_with=loads_with,
        oldest_release=oldest.release.pin if oldest else None,
    )


def _shown(library: Loaded, load: Load, trial: Trial) -> str:
    """Returns a library's path, in the same terms as the path of the one being checked."""
    file = load.library.file
    if library is load.outcome.plan.scope[0]:
        return file.shown
    path = trial.package.short_path(library.path)
    if path.startswith("/") or not file.shown.endswith(file.inside):
        return trial.package.root.shown(library.path)
    return file.shown.removesuffix(file.inside) + path


def _lookups(plan: LoadPlan) -> Iterator[str]:
    """Says how each needed library was found, or everywhere that the loader looked."""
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
