"""The check itself: from a Stack to its findings, with every severity settled."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from abicheck_ops.catalog.dependencies import needed_by_ops
from abicheck_ops.catalog.lookup import Entry, Lookup
from abicheck_ops.environments.stack import Libraries, Shelf, Stack
from abicheck_ops.errors import InputError, collecting
from abicheck_ops.findings.extensions import RefusedModules
from abicheck_ops.findings.families import Ignore, kinds
from abicheck_ops.findings.finding import Context, Finding
from abicheck_ops.findings.images import excuse_for
from abicheck_ops.findings.machine import with_one_note_on_machine
from abicheck_ops.findings.pins import doubt_about
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.packages.discovery import Discovery, holds_no_elf
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.result import SEVERITIES, Host
from abicheck_ops.session import Session
from abicheck_ops.trials.hosts import Hosts, NamedHosts, Selection
from abicheck_ops.trials.runner import TrialRunner
from abicheck_ops.trials.trial import Trial
from abicheck_ops.trials.verify import verify
from abicheck_ops.versions import Release, Variant


class HowToCheck(NamedTuple):
    hardware: Hardware = Hardware()
    ignore: Sequence[Ignore] = ()
    verify_timeout: float | None = None  # None means no `--verify`


@dataclass(eq=False)
class Result:
    """What was found on one build or, with no build, what could not be tried on any."""

    build: Build | None = None
    findings: list[Finding] = field(default_factory=list)  # the most severe first
    trials: Sequence[Trial] = ()
    untried: Selection = field(default_factory=dict)
    host: Host | None = None  # None if there is no framework

    @property
    def is_judged(self) -> bool:
        return not self.untried and not any(finding.leaves_gap for finding in self.findings)

    @property
    def packages(self) -> list[OpPackage]:
        return [*(trial.package for trial in self.trials), *self.untried]

    @property
    def libraries(self) -> list[PackageLibrary]:
        libraries = []
        for trial in self.trials:
            libraries += [load.library for load in trial.loads]
        for untried in self.untried.values():
            libraries += untried
        return libraries


@dataclass(eq=False)
class Checkup:
    """Everything that is wrong with one Stack."""

    stack: Stack
    lookup: Lookup
    results: list[Result]
    errors: list[InputError]  # what could not be checked

    @property
    def findings(self) -> list[Finding]:
        findings = []
        for result in self.results:
            findings += result.findings
        return findings


class Checker:
    """Checks a Stack, and then the solver's variations on it. It does no work twice."""

    def __init__(self, session: Session, how: HowToCheck, every_library: bool = False) -> None:
        self.session = session
        self.how = how
        self._every_library = every_library
        self.runner = TrialRunner(session, bool(how.hardware.gpus))
        self._shelf = Shelf()  # of the catalog's wheels
        self._catalogued: dict[tuple[Release, Variant, str], Libraries] = {}
        self._discovered: dict[Libraries, Discovery] = {}

    def check(self, stack: Stack, named: NamedHosts, may_verify: bool = False) -> Checkup:
        session = self.session
        checkup = Checkup(stack, Lookup(stack, session.catalog), [], [])
        hosts = Hosts(stack, checkup.lookup, named, session)
        found = Discovery([], [], [])
        if _can_be_tried(stack):
            found = self._discover(stack, checkup.lookup)
            hosts.assign(found.packages)
        checkup.errors += [*found.unreadable, *hosts.errors]
        context = Context(
            stack, session.catalog, self.how.hardware, checkup.lookup, named, hosts, found.shadowed
        )
        timeout = self.how.verify_timeout if may_verify else None
        if timeout and stack.pins_file:
            cause = "--verify cannot load what is not installed"
            checkup.errors.append(InputError(stack.label, cause))
            timeout = None
        alone = Result()
        with collecting(checkup.errors, stack.label):
            alone = self._on_plain_python(context, timeout, checkup.errors)
        for done, build in enumerate(hosts.work):
            session.progress(f"checking {os.path.basename(stack.label)}", done, len(hosts.work))
            with collecting(checkup.errors, stack.label):
                result = self._on_build(build, hosts.work[build], context, timeout, checkup.errors)
                checkup.results.append(result)
            build.release_memory()
        _add_findings_on_stack(checkup, context, alone)
        self._weigh_plain_packages(checkup)
        for result in checkup.results:
            self._settle(result, context)
        return checkup

    def _discover(self, stack: Stack, lookup: Lookup) -> Discovery:
        """Finds the op packages on disk, and has the catalog supply those that are pinned."""
        replaced = {*stack.removed, *lookup.entries}
        found = Discovery([], [], [])
        for libraries in stack.libraries:
            on_disk = self._packages_in(libraries)
            for package in on_disk.packages:
                if package.name not in replaced:
                    found.packages.append(package)
            found.shadowed.extend(on_disk.shadowed)
            found.unreadable.extend(on_disk.unreadable)
        for entry in (*lookup.op_packages, *lookup.plain_packages):
            found.packages.extend(self._packages_in(self._libraries_of(entry, stack)).packages)
        return found

    def _packages_in(self, libraries: Libraries) -> Discovery:
        if libraries not in self._discovered:
            self._discovered[libraries] = self.session.discover(libraries, self._every_library)
        return self._discovered[libraries]

    def _libraries_of(self, entry: Entry, stack: Stack) -> Libraries:
        published, release = entry.published, entry.release
        assert published is not None
        assert release is not None
        key = release, release.variant, published.file
        if key not in self._catalogued:
            python = next(iter(stack.target.pythons), None)
            wheels = self.session.catalogued_wheels
            self._catalogued[key] = wheels.open(
                published, release, python, stack.label, self._shelf
            )
        return self._catalogued[key]

    def _on_plain_python(
        self, context: Context, timeout: float | None, errors: list[InputError]
    ) -> Result:
        """Tries the plain packages, and leaves to its framework any that needs one."""
        hosts, build = context.hosts, context.hosts.plain_python
        if not hosts.alone:
            return Result()
        imported = self._imported(build, hosts.alone, context)
        for trial in self.runner.run(hosts.alone, build, imported):
            if any(load.really_fails and not load.outcome.refused for load in trial.loads):
                hosts.move_to_its_framework(trial.package)
        return self._on_build(build, hosts.alone, context, timeout, errors)

    def _imported(self, build: Build, selection: Selection, context: Context) -> Imported:
        libraries = next(iter(selection)).source if selection else context.stack.libraries[0]
        return build.imported(self.runner.root_for(libraries, build))

    def _on_build(
        self,
        build: Build,
        selection: Selection,
        context: Context,
        timeout: float | None,
        errors: list[InputError],
    ) -> Result:
        imported = self._imported(build, selection, context)
        findings: list[Finding] = []
        for kind in kinds() if build.has_framework else ():
            findings += list(kind.in_build(build, imported, context, findings))
        trials = self.runner.run(selection, build, imported)
        has_libraries = any(trial.loads for trial in trials) or build.has_framework
        if timeout and trials and has_libraries and _can_import(imported, findings):
            with collecting(errors, context.stack.label):
                trials = verify(trials, context.stack.label, timeout)
        for trial in trials:
            found: list[Finding] = []
            for kind in kinds():
                found += list(kind.in_trial(trial, context, found))
            findings += found
        host = build.host if build.has_framework else None
        return Result(build, findings, trials, {} if trials else selection, host)

    def _weigh_plain_packages(self, checkup: Checkup) -> None:
        """An import that fails is an error only if a framework or an op package requires it."""
        packages = [package for result in checkup.results for package in result.packages]
        plain = {package.name for package in packages if package.is_plain}
        failing = []
        for finding in checkup.findings:
            finding.is_about_plain_package = finding.package_name in plain
            if finding.is_about_plain_package and finding.is_fatal:
                failing.append(finding)
        if failing and not self._every_library:
            required = needed_by_ops(checkup.stack, packages, checkup.lookup, self.session.catalog)
            for finding in failing:
                finding.is_aside = finding.package_name not in required

    def _settle(self, result: Result, context: Context) -> None:
        findings = result.findings = with_one_note_on_machine(result.findings, result.build)
        for finding in findings:
            finding.excuse = excuse_for(finding, context.stack) or doubt_about(
                finding, result.build, context
            )
            finding.is_ignored = any(ignore.matches(finding) for ignore in self.how.ignore)
        findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))


def _can_be_tried(stack: Stack) -> bool:
    libraries = stack.libraries[0]
    if libraries.wheel and holds_no_elf(libraries):
        return False
    return not libraries.environment.root.loader.unmodelled


def _can_import(imported: Imported, findings: Sequence[Finding]) -> bool:
    """False if it is already known why the framework's import fails."""
    is_refused = any(isinstance(found, RefusedModules) and found.is_fatal for found in findings)
    return not (is_refused or imported.failures or imported.broken_plugins)


def _add_findings_on_stack(checkup: Checkup, context: Context, alone: Result) -> None:
    """What could not be tried gets a Result of its own. The rest goes with the first build.

    So do the plain packages that were tried `alone`.
    """
    on_builds = [*checkup.findings, *alone.findings]
    findings: list[Finding] = []
    for kind in kinds():
        findings += list(kind.in_stack(context, [*on_builds, *findings]))
    rest = Result(findings=[finding for finding in findings if finding.leaves_gap])
    for ops in context.hosts.left_out.values():
        for package, libraries in ops.items():
            rest.untried.setdefault(package, []).extend(libraries)
    has_failed = checkup.errors or context.named.errors
    if not rest.is_judged or (not checkup.results and (alone.trials or not has_failed)):
        checkup.results.append(rest)
    if alone.trials:
        first = checkup.results[0]
        first.trials = [*first.trials, *alone.trials]
        first.findings += alone.findings
    for finding in findings:
        if finding.stops_check:
            checkup.errors.append(InputError(checkup.stack.label, finding.stops_check))
        if not finding.leaves_gap and checkup.results:
            checkup.results[0].findings.append(finding)
