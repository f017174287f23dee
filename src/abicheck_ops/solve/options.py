"""What can be done with one op package on one build, and what each of those costs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Target
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.requirements import NO_BOUNDS, Bounds, applicable, joined
from abicheck_ops.solve.goal import Goal
from abicheck_ops.solve.managers import Manager
from abicheck_ops.solve.plan import Choice, Move
from abicheck_ops.solve.problem import Fit, Group, Member, Problem, release_runs
from abicheck_ops.versions import Channel, Release, allows, exactly, minor_numbers


class Cost(NamedTuple):
    """Costs are compared in this order."""

    drops: int = 0  # packages that have no option at all
    doubts: int = 0  # packages that move to a release that they may not have been built for
    staleness: int = 0  # how far the packages that `--to` names are from their newest releases
    conflicts: int = 0  # requirements that were unmet before, and stay so
    changes: int = 0

    def plus(self, other: Cost) -> Cost:
        return Cost(*(mine + theirs for mine, theirs in zip(self, other)))


class Option(NamedTuple):
    choice: Choice
    cost: Cost
    requires: Bounds = NO_BOUNDS  # what the release that is there afterwards requires
    unstated: Bounds = NO_BOUNDS  # what its binaries need, and its metadata omits


class Rules(NamedTuple):
    """All that one search must keep to."""

    problem: Problem
    goal: Goal
    manager: Manager
    catalog: Catalog

    def bounds(self, lines: Sequence[str]) -> Bounds:
        """Returns the requirements that hold on the target, and that nothing overrides."""
        bounds = applicable(lines, self.problem.target)
        if not self.manager.overridden:
            return bounds
        return {name: bounds[name] for name in bounds if name not in self.manager.overridden}

    def unstated(self, name: str, requires: Bounds, lines: Sequence[str]) -> Bounds:
        return unstated_bounds(name, requires, lines, self.problem.target, self.catalog)

    def can_install(self, published: Published) -> bool:
        if published.is_yanked and self.manager.locked.get(published.name) != published.release:
            return False
        has_wheel = published.installs_on(self.problem.target.pythons, self.problem.glibc)
        return has_wheel and self.manager.can_lock(published)


class Options:
    def __init__(self, member: Member, group: Group, rules: Rules) -> None:
        self.member = member
        self._group = group
        self._rules = rules
        self._known = rules.catalog.known_package(member.name)
        self._variants = rules.catalog.variants(group.framework)
        self.requires = rules.bounds(member.requires)  # of the release that is there
        self._locked = rules.manager.locked.get(member.name)
        self._is_to_be_upgraded = member.name in rules.goal.to
        self._is_from_elsewhere = self._must_come_from_elsewhere()
        self._by_build: dict[Build, list[Option]] = {}

    def _must_come_from_elsewhere(self) -> bool:
        """Whether its releases must come from conda, or from an index that is not known."""
        group, channel = self._group, self.member.channel
        has_variants = self._variants.has(self.member.name)
        if channel is not Channel.PYPI:
            return not (channel is Channel.OTHER_INDEX and has_variants and group.has_known_source)
        if group.channel is Channel.CONDA:  # PyPI's may do, but only a trial on its files can tell.
            return group.current is None or group.current.source == "catalog"
        return group.channel is Channel.OTHER_INDEX and has_variants and not group.label

    @cached_property
    def releases(self) -> list[Published]:
        """Those that may take its place, newest first."""
        member, rules = self.member, self._rules
        if member.channel is Channel.FILES or member.name in rules.goal.keep:
            return []
        present = member.release.version if member.release else None
        architecture = rules.problem.target.architecture
        releases = []
        for published in rules.catalog.published_for(member.name, architecture):
            if not (self._is_allowed(published.version) and rules.can_install(published)):
                continue
            # Another build has other device code than PyPI's, and may take the place of that one.
            has_other_builds = self._is_from_elsewhere or self._variants.has(member.name)
            is_new = published.release.version != present or published.is_stored
            if published.has_recorded_ops and (
                has_other_builds or (is_new and self._runs(published))
            ):
                releases.append(published)
        return releases[::-1]

    def _is_allowed(self, version: str) -> bool:
        wanted = self._rules.goal.to.get(self.member.name)
        return allows(self.member.allowed, version) and allows(wanted, version)

    @property
    def names_required(self) -> set[str]:
        newest = self._rules.bounds(self.releases[0].requires) if self.releases else {}
        return {*self.requires, *newest}

    def fit(self, build: Build) -> Fit:
        """Says whether the release that is there can stay, if the framework is this build."""
        member = self.member
        was_seen_to_fail = member.name in self._rules.goal.replace and not self._moves(build)
        if member.stuck or was_seen_to_fail:
            return Fit.NO
        if member.release is None and member.channel is not Channel.FILES:
            return Fit.NO  # It is only a range so far.
        if member.release and not self._is_allowed(member.release.text):
            return Fit.NO
        if self._moves(build):
            return member.fit(build)
        return Fit.YES if member.works else Fit.NO

    @property
    def _can_be_rebuilt(self) -> bool:
        is_kept = self.member.name in self._rules.goal.keep
        return bool(self.member.rebuild or (self.member.has_other_wheels and not is_kept))

    @property
    def _one_change(self) -> Cost:
        """A package that its file does not name just follows the one that brings it in."""
        pick = self.member.pick
        return Cost() if pick and pick.brought_by else Cost(changes=1)

    def _moves(self, build: Build) -> bool:
        return build is not self._group.current

    def least_cost(self, build: Build) -> Cost:
        """Returns a cost that no option is below, and that is quick to work out."""
        if self._locked or self.fit(build) is not Fit.NO:
            return Cost()
        has_other_way = self.releases or self._can_be_rebuilt or self._known.optional
        return self._one_change if has_other_way else Cost(drops=1)

    def on(self, build: Build) -> list[Option]:
        """Returns its options, the cheapest first. Among equals, the newest release is first."""
        if build not in self._by_build:
            options = []
            if not self.member.stuck:
                options = [*self._staying(build), *self._installing(build), *self._removing()]
            self._by_build[build] = sorted(options, key=lambda option: option.cost)
        return self._by_build[build]

    def rule_out(self, choice: Choice, build: Build) -> None:
        self._by_build[build] = [option for option in self.on(build) if option.choice != choice]

    def _staying(self, build: Build) -> list[Option]:
        member, fit = self.member, self.fit(build)
        options = []
        cost = self._cost_of(member.release)
        if fit is not Fit.NO:
            unstated = self._rules.unstated(member.name, self.requires, member.unstated())
            doubtful = cost._replace(doubts=int(fit is Fit.UNSURE))
            options.append(Option(Choice(member, Move.KEEP), doubtful, self.requires, unstated))
        if self._can_be_rebuilt:  # Its requirement on the framework may be its last build's.
            options.append(Option(Choice(member, Move.REBUILD), cost._replace(changes=1)))
        return options

    def _installing(self, build: Build) -> list[Option]:
        member, options = self.member, []
        likely = [published for published in self.releases if published.suits(build)]
        if not self._moves(build) and self._is_tried_for_real(build):
            unlikely = [published for published in self.releases if published not in likely]
            likely += [published for published in unlikely if self._may_fit(published, build)]
        for published in likely:
            requires = self._rules.bounds(published.requires)
            unstated = self._rules.unstated(member.name, requires, published.unstated_requirements)
            for new in self._builds_of(published, build):
                if not self._is_there(new):
                    index = self._variants.index_of(new)
                    is_from_elsewhere = self._is_from_elsewhere
                    if published.is_stored:
                        is_from_elsewhere = published.source is None
                    choice = Choice(member, Move.INSTALL, new, published, is_from_elsewhere, index)
                    options.append(Option(choice, self._cost_of(new), requires, unstated))
        return [*options, *self._restoring(build)]

    def _builds_of(self, published: Published, framework: Build) -> list[Release]:
        """Returns the builds of a release that may go with the framework's, the likeliest first."""
        member = self.member
        if published.is_stored and not self._variants.has(member.name):
            return [published.release]
        if self._is_from_elsewhere:
            channel = self._group.channel if member.channel is Channel.PYPI else member.channel
            return [replace(published.release, channel=channel)]
        builds = [published.release] if self._runs(published) else []
        label = self._group.label_of(framework)
        if label not in self._variants.labels_of(published):
            return builds
        on_index = self._variants.release_of(published, label)
        if member.channel is Channel.PYPI and not self._variants.is_labelled(member.name):
            return [*builds, on_index]
        return [on_index]

    def _is_there(self, release: Release) -> bool:
        present = self.member.release
        if present is None or present.version != release.version:
            return False
        if not self._variants.has(release.name) and present.channel is not Channel.CONDA:
            is_conda = release.channel is Channel.CONDA
            return not is_conda and release.label in ("", present.label)
        if self._is_from_elsewhere:
            return present.channel is release.channel
        return present.variant == release.variant

    def _runs(self, published: Published) -> bool:
        hardware = self._rules.problem.hardware
        return release_runs(published, hardware, self._known.kernels_are_add_ons)

    def _is_tried_for_real(self, build: Build) -> bool:
        """Whether the check will try releases on this very build, which may not be PyPI's."""
        is_built_in = build.source == "catalog"
        if is_built_in:
            is_built_in = not self._rules.catalog.builds_beside(build).published_as(build).is_stored
        return not (is_built_in or self._is_from_elsewhere or self._group.repairs)

    def _may_fit(self, published: Published, host: Build) -> bool:
        """Whether it fits some published build of the host's minor release."""
        catalogued = self._rules.catalog.builds_beside(host)
        built_in = [it for it in catalogued.builds if not catalogued.published[it].is_stored]
        if not built_in or not published.is_trusted_on(host):
            return False
        # An op on the stable C API may fit a host that is newer than the catalog too.
        newest = max(minor_numbers(build.version) for build in built_in)
        minor = min(minor_numbers(host.version), newest)
        for name in host.framework.catalogued:
            if minor in map(minor_numbers, published.fits.get(name, ())):
                return True
        return False

    def _restoring(self, build: Build) -> list[Option]:
        """A locked release that the catalog lacks is taken to fit the locked framework."""
        locked, rules = self._locked, self._rules
        framework = rules.manager.locked.get(build.name)
        if not locked or not framework or framework.version != build.release.version:
            return []
        is_catalogued = rules.catalog.find(locked, rules.problem.target.architecture)
        if is_catalogued or locked == self.member.release or locked.name in rules.goal.keep:
            return []
        return [Option(Choice(self.member, Move.INSTALL, locked), self._cost_of(locked))]

    def _removing(self) -> list[Option]:
        if not self._known.optional or self.member.name in self._rules.goal.keep:
            return []
        # Any release that works is better than none.
        return [Option(Choice(self.member, Move.REMOVE), Cost(changes=1))]

    def _cost_of(self, release: Release | None) -> Cost:
        """What a project's lock has is no change, since the next run installs that anyway."""
        start = self._locked or self.member.release
        is_same = start is release
        if self._locked and release:
            is_same = release.version == self._locked.version
        staleness = 0
        if self._is_to_be_upgraded and release:
            staleness = sum(other.release.version > release.version for other in self.releases)
            present = self.member.release
            staleness += bool(present and present.version > release.version)
        return Cost(staleness=staleness, changes=0 if is_same else self._one_change.changes)


def unstated_bounds(
    name: str, requires: Bounds, lines: Sequence[str], target: Target, catalog: Catalog
) -> Bounds:
    """Returns what a package needs and its metadata omits: `lines`, and any tighter bounds."""
    tighter = applicable(catalog.known_package(name).tighter_bounds, target)
    needed = {other: versions for other, versions in tighter.items() if other in requires}
    return joined(needed, applicable(lines, target))


def pin_bounds(release: Release | None) -> Bounds:
    return {release.name: exactly(release)} if release else {}
