"""What the solver starts from: each framework of a checked Stack, with its op packages."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, cached_property, partial

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.lookup import Entry, Gap
from abicheck_ops.catalog.published import Published
from abicheck_ops.catalog.supply import Supply
from abicheck_ops.catalog.wheel_names import WheelClaim
from abicheck_ops.environments.distributions import Distribution, direct_source, required_name
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.installers import installer_for
from abicheck_ops.environments.stack import NOWHERE, Pick, Place, Stack, Target
from abicheck_ops.findings.checkup import Checker, Checkup, Result
from abicheck_ops.findings.finding import Finding, Need, Remedy
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.importer import plain_python
from abicheck_ops.gpu.compatibility import has_error
from abicheck_ops.gpu.device_code import stored_kernels
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.release_copies import without_this_release
from abicheck_ops.trials.trial import Trial
from abicheck_ops.versions import Channel, Release

_NOT_PUBLISHED = (Gap.OTHER_PYTHON, Gap.NOT_ON_INDEX)
_BUILT_ON_INSTALL = (Gap.SOURCE_ONLY, Gap.BUILT_FROM_SOURCE, Gap.COMPILED_ON_USE)


class Fit(Enum):
    """How the release of an op package that is there would fare on some catalogued build."""

    YES = auto()
    # It may work there. Either it uses C++, nothing says which release it was built for, and it
    # works on another minor release now; or its import turns on a test that files cannot settle.
    UNSURE = auto()
    NO = auto()


@dataclass(eq=False)
class Member:
    """An op package that the plan must make work."""

    name: str
    release: Release | None = None  # None if nothing is chosen yet, as for a range in a file
    channel: Channel = Channel.PYPI  # where another release of it must come from
    allowed: SpecifierSet | None = None
    place: Place = NOWHERE
    pick: Pick | None = None  # if its file does not name the release
    url: str | None = None  # if its file gives one
    # The rest is about the release that is there.
    requires: Sequence[str] = ()
    unstated: Callable[[], Sequence[str]] = tuple  # what its binaries need besides
    works: bool = False  # on the current build, once `repairs` are done
    fit: Callable[[Build], Fit] = lambda build: Fit.NO
    repairs: Sequence[Remedy] = ()
    stuck: Finding | None = None  # an error that no choice of versions fixes
    rebuild: str | None = None  # the command, if an installer can build it again
    has_other_wheels: bool = False  # whether its makers publish one for each build of the framework
    distribution: Distribution | None = None  # if its files are at hand
    is_judged: bool = True  # False for a pin that the catalog lacks
    has_unknown_releases: bool = False  # whether it is installed, and the catalog lacks its name
    declared: str | None = None  # its requirement on the framework, if the catalog cannot meet it


@dataclass(eq=False)
class Group:
    """One framework, and the op packages that depend on it."""

    framework: Framework
    name: str  # of its distribution, even if there is no current build
    members: list[Member] = field(default_factory=list)
    release: Release | None = None  # as it is installed or pinned, with any label such as `+cpu`
    current: Build | None = None
    channel: Channel = Channel.PYPI
    allowed: SpecifierSet | None = None
    place: Place = NOWHERE
    pick: Pick | None = None
    label: str = ""  # its device, such as `cu126`, if it comes from the framework's own index
    rivals: Sequence[tuple[str, Place]] = ()  # its other distributions among the pins
    unstated: Sequence[str] = ()  # what findings say that the current build needs
    repairs: Sequence[Remedy] = ()  # likewise, if it stays
    stuck: Finding | None = None
    unfit: Finding | None = None  # why it should give way to any release that would do
    must_move: bool = False
    is_upset: bool = False  # whether it or a member has any finding that a plan answers
    is_unknown: bool = False  # whether it is pinned to a release that the catalog lacks

    @property
    def has_known_source(self) -> bool:
        """Whether a command can get another build of the framework, to take this one's place."""
        return self.channel is Channel.PYPI or bool(self.label)

    def label_of(self, build: Build) -> str:
        """Returns the device of the framework's index that a build comes from, if any."""
        if build is self.current:
            return self.label
        return build.release.variant.label if build.release.channel is Channel.OTHER_INDEX else ""


@dataclass(eq=False)
class Problem:
    stack: Stack
    groups: list[Group]
    target: Target
    glibc: tuple[int, int] | None = None
    hardware: Hardware = field(default_factory=Hardware)
    environment: Environment | None = None  # that a plan changes, if its files are at hand
    is_installed: bool = False  # whether the current builds are in place, and must be removed
    versions: Mapping[str, Release] = field(default_factory=dict)  # all that is known to be there
    findings: Sequence[Finding] = ()  # those that count
    has_ignored_findings: bool = False
    # The plain packages, those of the findings that are about them, and where they are imported.
    plain_distributions: Sequence[Distribution] = ()
    plain_findings: Sequence[Finding] = ()
    plain_python: Build | None = None

    @property
    def has_error(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    @cached_property
    def distributions(self) -> dict[str, Distribution]:
        """What is installed, by name."""
        found = {}
        if self.environment:
            for folder in reversed(self.environment.folders):
                found.update(self.environment.site(folder).by_name)
        return found


def make_problem(checkup: Checkup, checker: Checker, host: Result | None = None) -> Problem:
    """With a `host`, the question is only about that build, as if it were the Stack's own."""
    return _ProblemMaker(checkup, checker, host).make()


class _ProblemMaker:
    def __init__(self, checkup: Checkup, checker: Checker, host: Result | None) -> None:
        self._checkup = checkup
        self._stack = checkup.stack
        self._checker = checker
        self._catalog = checker.session.catalog
        self._hardware = checker.how.hardware
        self._host = host
        self._results = [host] if host else checkup.results
        self._findings: list[Finding] = []
        self._findings_by_name: dict[str, list[Finding]] = {}
        for result in self._results:
            for finding in result.findings:
                if finding.counts:
                    self._findings.append(finding)
                    self._findings_by_name.setdefault(finding.package_name, []).append(finding)

    def make(self) -> Problem:
        groups = []
        for framework in self._catalog.frameworks:
            group = self._group(framework)
            self._add_members(group)
            if group.current or group.members or group.allowed is not None:
                groups.append(group)
        problem = Problem(self._stack, groups, self._target(groups), hardware=self._hardware)
        problem.findings = self._findings
        problem.has_ignored_findings = any(finding.is_ignored for finding in self._checkup.findings)
        problem.is_installed = self._stack.is_installed and self._host is None
        versions = dict(self._checkup.lookup.exact)
        for group in groups:
            build = group.current
            if build and build.environment and build.source == "installed":
                problem.environment, problem.is_installed = build.environment, True
                problem.glibc = build.environment.root.glibc_for(build.architecture)
            elif build and problem.is_installed and not build.stand_in:
                # All that is known is what the build brings.
                for pin in self._catalog.builds_beside(build).published_as(build).includes:
                    name = required_name(pin)
                    versions.setdefault(name, Release(name, pin.partition("==")[2]))
        if self._host is None and not self._stack.is_portable:
            self._add_plain_packages(problem)
        for name, distribution in problem.distributions.items():
            versions.setdefault(name, distribution.listed)
        problem.versions = versions
        return problem

    def _add_plain_packages(self, problem: Problem) -> None:
        distributions = []
        for result in self._results:
            for package in result.packages:
                if package.is_plain and package.distribution:
                    distributions.append(package.distribution)
        problem.plain_distributions = distributions
        problem.plain_findings = [it for it in self._findings if it.is_about_plain_package]
        if problem.plain_findings:
            environment = self._stack.environment
            problem.plain_python = plain_python(environment, self._stack.machine)
            if not self._stack.pins:
                problem.environment = problem.environment or environment

    def _target(self, groups: Sequence[Group]) -> Target:
        target = self._stack.target
        for build in (group.current for group in groups):
            if build and build.python:
                return Target(self._architecture(build), (build.python,))
            if build and not target.pythons and build.distribution:
                return Target(self._architecture(build), _pythons_in_tags(build.distribution))
        if target.is_guessed:
            # If some pin does not install there, the file is plainly not for the active Python.
            for entry in self._checkup.lookup.entries.values():
                if entry.published and not entry.published.has_wheel_for(target.pythons):
                    return Target(target.architecture)
        return target

    def _architecture(self, build: Build) -> str:
        return build.files.architecture if build.files else self._stack.target.architecture

    # The framework

    def _group(self, framework: Framework) -> Group:
        group = Group(framework, framework.module)
        entries = self._checkup.lookup.entries.values()
        pinned = [entry for entry in entries if entry.framework is framework]
        if pinned and self._host is None:
            self._take_pins(group, pinned)
        elif build := self._own_build(framework):
            group.current, group.release = build, build.release
            group.name, group.channel = build.name, build.release.channel
        findings = self._findings_of(group.name, *(name for name, _ in group.rivals))
        if group.current is None:
            return group
        group.label = self._label_on_index(group.current)
        group.repairs = self._repairs(findings)
        group.is_upset = bool(group.repairs) or any(finding.need for finding in findings)
        group.stuck = self._stuck(findings)
        for finding in findings:
            group.unstated = [*group.unstated, *finding.requirements]
            if finding.need is Need.OTHER_FRAMEWORK:
                group.unfit = group.unfit or finding
        return group

    def _label_on_index(self, build: Build) -> str:
        """A nightly, or a build with a label such as a commit's, comes from somewhere else."""
        release, variant = build.release, build.variant
        is_there = release.channel is Channel.OTHER_INDEX and not release.version.is_prerelease
        if not (is_there and self._catalog.variants(build.framework).has(build.name)):
            return ""
        if release.label or release.build:
            return variant.label if variant.label in (release.label, release.build) else ""
        return "cpu" if variant.accelerator == "cpu" else ""

    def _own_build(self, framework: Framework) -> Build | None:
        """A build that was only picked from the catalog to try the Stack on is not its own."""
        for result in self._results:
            build = result.build
            if build and build.framework is framework:
                is_at_hand = build.source in ("installed", "wheel")
                is_beside = is_at_hand and not self._stack.is_portable
                if self._host or is_beside:
                    return build
        return None

    def _take_pins(self, group: Group, entries: Sequence[Entry]) -> None:
        # Of two, the one that op packages require stays.
        entry, *rivals = sorted(entries, key=lambda entry: entry.pin.name != group.name)
        pin = entry.pin
        group.name, group.place, group.pick = pin.name, pin.place, pin.pick
        group.release, group.channel = entry.release, _channel_of(entry)
        group.rivals = [(rival.pin.name, rival.pin.place) for rival in rivals]
        if pin.is_range and not pin.url:
            group.allowed = pin.asked
        if entry.release and entry.listed and entry.gap is not Gap.URL:
            group.current = self._catalog.build_of(entry.release, entry.listed)
        else:
            group.allowed = pin.versions
            group.is_unknown = entry.gap is not Gap.RANGE
        group.must_move = entry.gap in _NOT_PUBLISHED

    # Its op packages

    def _add_members(self, group: Group) -> None:
        members: dict[str, Member] = {}
        entries = self._checkup.lookup.entries
        tried = set()  # on any framework
        for result in self._results:
            trials = {trial.package: trial for trial in result.trials}
            # Where a PATH is only part of a package, the whole of it comes later.
            for package in reversed(result.packages):
                if result.build is None or package.is_plain:
                    continue
                tried.add(package.name)
                if result.build.framework is not group.framework:
                    continue
                has_error = any(found.is_fatal for found in self._findings_of(package.name))
                if package.name in members or not (package.framework or has_error):
                    continue
                if package.is_recorded:
                    is_judged = result.build is group.current
                    members[package.name] = self._pinned(entries[package.name], group, is_judged)
                else:
                    members[package.name] = self._on_disk(package, trials.get(package), group)
        for name, entry in entries.items():
            key = (
                entry.claim.framework
                if entry.claim
                else self._catalog.known_package(name).framework
            )
            is_op = key == group.framework.key
            if is_op and name not in tried and self._host is None:
                members[name] = self._pinned(entry, group, is_judged=False)
        group.members = list(members.values())
        for member in group.members:
            needs = [finding.need for finding in self._findings_of(member.name)]
            group.is_upset |= bool(member.repairs) or any(needs)

    def _pinned(self, entry: Entry, group: Group, is_judged: bool) -> Member:
        """`is_judged` says whether it was tried on the current build."""
        pin, gap, published, claim = entry.pin, entry.gap, entry.listed, entry.claim
        member = Member(pin.name, entry.release, _channel_of(entry), place=pin.place, pick=pin.pick)
        member.url = pin.url
        if pin.is_range and not pin.url:
            member.allowed = pin.asked
        if gap is Gap.RANGE:
            return member
        if published:
            member.requires = published.requires
        if published and published.has_ops and (entry.published or gap is Gap.OTHER_BUILD):
            member.unstated = partial(list, published.unstated_requirements)
            is_pypis = member.channel is Channel.PYPI
            if gap not in _NOT_PUBLISHED and (not is_pypis or self._runs(published)):
                member.fit = partial(_fit_by_catalog, published)
            else:
                is_judged = False
        elif claim and claim.minors:
            member.fit = partial(_fit_by_claim, claim)
            member.has_other_wheels = gap is not Gap.EARLIER_PATCH
        else:
            # One with no ops, or that is built at install time, holds nothing back. Of any other,
            # all that can be assumed is that it was meant for the pinned framework.
            is_free = gap is None or gap in _BUILT_ON_INSTALL
            member.fit = partial(_fit_by_assumption, None if is_free else group.current)
            member.is_judged = gap in (None, Gap.COMPILED_ON_USE)
            member.has_other_wheels = claim is not None
            if is_free:
                member.channel = Channel.FILES
        if gap is Gap.URL or member.has_other_wheels:
            member.channel = Channel.FILES
        if published and published.is_stored and pin.url:
            member.has_other_wheels = bool(published.release.label)
        if group.current and not self._needs_other_release(member.name):
            member.works = is_judged or member.fit(group.current) is Fit.YES
        return member

    def _on_disk(self, package: OpPackage, trial: Trial | None, group: Group) -> Member:
        distribution, findings = package.distribution, self._findings_of(package.name)
        member = Member(package.name, package.release, Channel.FILES, distribution=distribution)
        member.requires = distribution.requirements if distribution else ()
        member.unstated = partial(_unstated_needs, package, findings)
        if distribution and group.current:  # With no framework yet, the package is what is given.
            member.rebuild = self._rebuild_command(distribution, group.current)
            is_conda = distribution.release.channel is Channel.CONDA
            if is_conda or (self._catalog.is_public(member.name) and not member.rebuild):
                member.channel = distribution.release.channel
            elif self._has_stored_releases(member.name) and not _is_own_source(distribution):
                member.channel = Channel.OTHER_INDEX
        if group.current:
            member.repairs, member.stuck = self._repairs(findings), self._stuck(findings)
            member.works = not (member.stuck or self._needs_other_release(member.name))
        published = None
        if package.release and package.source.wheel is None and not member.rebuild:
            published = self._catalog.find(package.release, self._stack.target.architecture)
        is_add_on = package.known.kernels_are_add_ons
        if self._hardware and has_error(package.kernels, self._hardware, is_add_on=is_add_on):
            member.works = False
        elif published:
            member.fit = partial(_fit_by_catalog, published)
            if trial is None and group.current and self._catalog.twin_of(group.current):
                member.works = published.suits(group.current)
        elif not (group.current and any(finding.blames_flags for finding in findings)):
            # With a wrong flag, a small op may fit an old release by luck alone.
            home = group.current if member.works and trial else None
            member.fit = cache(partial(self._fit_by_survey, package, trial, home))
        member.declared = self._uncatalogued_claim(package, group)
        is_installed = distribution is not None and package.source.wheel is None
        member.has_unknown_releases = is_installed and not self._catalog.published(member.name)
        return member

    def _has_stored_releases(self, name: str) -> bool:
        return any(release.is_stored for release in self._catalog.published(name))

    def _rebuild_command(self, distribution: Distribution, build: Build) -> str | None:
        framework = build.framework
        # Left alone, a build goes by the GPU that its machine has.
        variables = []
        if self._hardware.gpus:
            variables.append(framework.arch_setting(self._hardware.capabilities))
        supply = Supply(installer_for(build.environment), framework, self._catalog)
        return supply.rebuild(distribution, variables)

    def _fit_by_survey(
        self, package: OpPackage, trial: Trial | None, home: Build | None, build: Build
    ) -> Fit:
        """`home` is the build that it works on now, if it does."""
        runner = self._checker.runner
        if without_this_release(package.files.libraries, build.version):
            # It has a library for each of some other releases, which a survey takes for its ops.
            return _fit_without_a_copy(runner.try_ops(package, build))
        trial = trial or runner.try_ops(package, build)
        survey = runner.survey(trial) if trial else None
        if not trial or not survey or build not in survey.fitting:
            return Fit.NO
        could_be_for_any = trial.claim.is_open_ended and not trial.uses_only_the_c_api
        if could_be_for_any and home and home.release.minor != build.release.minor:
            return Fit.UNSURE
        return Fit.YES

    def _uncatalogued_claim(self, package: OpPackage, group: Group) -> str | None:
        claim = package.claim(group.framework)
        if group.current is None or claim.declares(group.current.version):
            return None
        builds = self._catalog.builds_beside(group.current).builds
        if any(claim.admits(build.version) for build in builds):
            return None
        return str(claim.declared[0])

    def _runs(self, published: Published) -> bool:
        is_add_on = self._catalog.known_package(published.name).kernels_are_add_ons
        return release_runs(published, self._hardware, is_add_on)

    # What the findings ask for

    def _findings_of(self, *names: str) -> list[Finding]:
        findings = []
        for name in names:
            findings += self._findings_by_name.get(name, [])
        return findings

    def _needs_other_release(self, name: str) -> bool:
        return any(finding.need is Need.OTHER_RELEASE for finding in self._findings_of(name))

    def _repairs(self, findings: Sequence[Finding]) -> list[Remedy]:
        repairs = []
        for finding in findings:
            if finding.need is Need.OTHER_RELEASE:
                continue  # It has no repair, and its other remedies are slow to find.
            if repair := finding.repair(self._catalog):
                repairs.append(repair)
        return repairs

    def _stuck(self, findings: Sequence[Finding]) -> Finding | None:
        """Returns an error that no plan answers. Beside a mismatch, it may well go with that."""
        if any(finding.need is Need.OTHER_RELEASE for finding in findings):
            return None
        for finding in findings:
            is_answered = finding.need or finding.repair(self._catalog)
            if finding.severity == "error" and not is_answered:
                return finding
        return None


def release_runs(published: Published, hardware: Hardware, is_add_on: bool) -> bool:
    """Whether an op package's kernels suit `--gpu` and `--driver`, by the catalog's index alone."""
    if not hardware:
        return True
    return not has_error(stored_kernels(published.kernels), hardware, is_add_on=is_add_on)


def build_runs(build: Build, hardware: Hardware) -> bool:
    """The same for a framework. With a GPU, a build for the CPU alone will not do."""
    kernels = build.kernels if hardware else None
    if kernels is None:
        return True
    uses_gpu = bool(kernels.libraries or kernels.cuda) or not hardware.gpus
    return uses_gpu and not has_error(kernels, hardware, is_framework=True)


def _is_own_source(distribution: Distribution) -> bool:
    """Whether it was built from a folder or a repository, which no wheel should replace."""
    source = direct_source(distribution)
    return source is not None and not source.is_wheel


def _channel_of(entry: Entry) -> Channel:
    return entry.release.channel if entry.release else entry.pin.channel


def _fit_by_catalog(published: Published, build: Build) -> Fit:
    return Fit.YES if published.suits(build) else Fit.NO


def _fit_by_claim(claim: WheelClaim, build: Build) -> Fit:
    return Fit.YES if claim.fits(build) else Fit.NO


def _fit_without_a_copy(trial: Trial | None) -> Fit:
    if trial is None or not trial.fits:
        return Fit.NO
    if not trial.copies_for_other_releases:
        return Fit.YES
    return Fit.UNSURE if trial.may_stop else Fit.NO


def _fit_by_assumption(meant_for: Build | None, build: Build) -> Fit:
    is_same = meant_for is None or meant_for.release.minor == build.release.minor
    return Fit.YES if is_same else Fit.NO


def _unstated_needs(package: OpPackage, findings: Sequence[Finding]) -> list[str]:
    needs = list(package.unstated_requirements)
    for finding in findings:
        needs += finding.requirements
    return needs


def _pythons_in_tags(distribution: Distribution) -> tuple[str, ...]:
    """A `--target` folder has no Python of its own, but the framework's wheel was made for one."""
    for tag in distribution.wheel_tags:
        interpreter, abi, _ = [*tag.split("-"), "", ""][:3]
        if interpreter.startswith("cp3") and interpreter == abi and interpreter[3:].isdecimal():
            return (f"3.{interpreter[3:]}",)
    return ()
