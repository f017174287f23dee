"""Finds the best build of one framework, and a release of each op package to go with it.

An op package depends on little but the framework's release. So on each candidate build, each
package in turn takes its first option that agrees with what is settled so far. Nothing backtracks,
and all other dependencies are left to the installer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.catalog.runnable import build_runs
from abicheck_ops.diagnose.gpus import GpuTrouble
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.claim import minor_numbers
from abicheck_ops.packages.requirements import Bounds, allows, applicable
from abicheck_ops.plans.bounds import NUMPY_1, exactly, joined, met_by, ordinal, spelled
from abicheck_ops.plans.dependants import Dependants
from abicheck_ops.plans.options import Option, Options
from abicheck_ops.plans.plan import Choice, Move, Objection, Solution
from abicheck_ops.plans.situation import Group, Member, Origin, Situation
from abicheck_ops.plans.wishes import Wishes


class Attempt(NamedTuple):
    """The best that can be done on one build."""

    solution: Solution
    unmet: Sequence[Member]  # the packages that have no option
    objections: Sequence[Objection]  # of other distributions, to what it changes
    vetoes: Sequence[Objection]  # theirs to the options of an unmet package
    old_objections: int  # how many they have to what it leaves as it is

    @property
    def works(self) -> bool:
        return not self.unmet and not self.objections


class Search:
    def __init__(
        self, group: Group, situation: Situation, wishes: Wishes, catalog: Catalog
    ) -> None:
        self.group = group
        self._situation = situation
        self._wishes = wishes
        self._catalog = catalog
        self._releases = catalog.releases(group.framework, machine_number(situation.architecture))
        self._brought: dict[str, Options] = {}
        self.wished_name = next(filter(group.framework.distributions.fullmatch, wishes.to), None)

    @property
    def needs_nothing(self) -> bool:
        """A file is yet to be installed, so its ranges must also admit what the build needs."""
        current = self.group.current
        if current is None or not self.group.is_healthy:
            return False
        is_installed = self._situation.installer is not None
        return is_installed or not any(self.dependants.objections(self._unstated_bounds(current)))

    @property
    def succeeds(self) -> bool:
        return bool(self.attempts) and self.attempts[0].works

    def as_it_is(self) -> Solution:
        """For a group that needs nothing."""
        assert self.group.current is not None
        unstated = self._unstated_bounds(self.group.current)
        choices = [Choice(member, Move.KEEP) for member in self.group.members]
        bounds = [spelled(name, versions) for name, versions in unstated.items()]
        return Solution(self.group, self.group.current, choices, bounds)

    @cached_property
    def attempts(self) -> list[Attempt]:
        """The best first. Each sort keeps the order of the one before among its ties."""
        current, wishes = self.group.current, self._wishes
        twin = current and self._catalog.twin_of(current)
        builds = [it for it in self.in_range if it is not twin and self.installs(it)]
        builds = list(filter(self.runs, builds))
        if current and not (self.group.stuck or self.group.must_move) and self._is_wished(current):
            builds.append(current)
        builds.sort(key=lambda build: ordinal(build.version), reverse=True)
        attempts = sorted(map(self._attempt, builds), key=self._cost)
        if wishes.to:
            attempts.sort(key=self._newness, reverse=True)
        return sorted(attempts, key=lambda attempt: (bool(attempt.objections), len(attempt.unmet)))

    @cached_property
    def in_range(self) -> list[Build]:
        """The catalogued builds that may be chosen, whether or not they install here."""
        group = self.group
        if group.current and not self._wishes.keep.isdisjoint((group.name, group.framework.module)):
            return []
        may_rename = group.origin is Origin.PYPI and group.allowed is None
        name = group.name if group.name in group.framework.catalogued else group.framework.module
        return [
            build
            for build, release in self._releases.published.items()
            if self._is_wished(build)
            and allows(group.allowed, build.version)
            and (may_rename or build.name == name)
            and not release.is_yanked
        ]

    def installs(self, build: Build) -> bool:
        situation = self._situation
        return self._releases.published[build].installs_on(situation.python, situation.glibc)

    def runs(self, build: Build) -> bool:
        """Another index's builds have other device code than PyPI's, so nothing is known of it."""
        group = self.group
        if group.origin is Origin.PYPI or group.must_move:
            return build_runs(build, self._situation.hardware)
        return not (group.stuck and isinstance(group.stuck.evidence, GpuTrouble))

    def has_other_releases(self, member: Member) -> bool:
        return any(options.releases for options in self._options if options.member is member)

    def beyond_reach(self, member: Member) -> list[Build]:
        """The catalogued builds that a package could work with, were any of them to be had."""
        (options,) = (it for it in self._options if it.member is member)
        return [build for build in self._releases.builds if next(options.on(build, {}), None)]

    def _is_wished(self, build: Build) -> bool:
        """`tensorflow` stands for either distribution, as it does in most metadata."""
        name = self.wished_name
        return name is None or (
            name in (build.name, build.framework.module)
            and allows(self._wishes.to[name], build.version)
        )

    def _cost(self, attempt: Attempt) -> tuple[int, ...]:
        solution, group = attempt.solution, self.group
        moves = solution.moves_framework
        own = (choice for choice in solution.choices if choice.member in group.members)
        changes = moves + sum(choice.move is not Move.KEEP for choice in own)
        # Only PyPI's builds are catalogued, so a framework from elsewhere stays if it can.
        is_guess = moves and group.origin is not Origin.PYPI
        # For a GPU, tensorflow-cpu gives way to the same version of tensorflow.
        is_same = group.current is not None and solution.build.version == group.current.version
        strays = bool(self._situation.hardware) and not is_same
        is_renamed = solution.build.name != group.name
        return is_guess, attempt.old_objections, changes, moves, strays, is_renamed

    def _newness(self, attempt: Attempt) -> list[object]:
        build, choices = attempt.solution.build, attempt.solution.choices
        # A later patch is not worth another distribution.
        own = [minor_numbers(build.version), build.name == self.group.name, ordinal(build.version)]
        wished = [ordinal(it.version) for it in choices if it.member.name in self._wishes.to]
        return [*(own if self.wished_name else ()), *wished]

    @cached_property
    def dependants(self) -> Dependants:
        return Dependants(self._situation, self._wishes.keep)

    @cached_property
    def _options(self) -> list[Options]:
        """A package that requires others goes first, as vllm does before torchvision."""
        group = self.group
        each = [
            Options(it, group, self._situation, self._wishes, self._catalog) for it in group.members
        ]
        names = {member.name for member in group.members}
        return sorted(each, key=lambda it: (-len(names & it.names_required), it.member.name))

    def _attempt(self, build: Build) -> Attempt:
        dependants, unstated = self.dependants, self._unstated_bounds(build)
        settled = unstated  # An installer looks only at what it is asked to change.
        if build is not self.group.current:
            requires = self._bounds(self._releases.published[build].requires)
            settled = joined(requires, met_by(build), unstated)
        choices, unmet, kept = [], [], []
        vetoes: list[Objection] = []
        waiting = list(self._options)
        for options in waiting:  # It grows, since a new release may bring other op packages.
            usable = (
                it for it in options.on(build, settled) if not any(dependants.objections(it.bounds))
            )
            if option := next(usable, None):
                choices.append(option.choice)
                settled, unstated = (
                    joined(settled, option.bounds),
                    joined(unstated, option.unstated),
                )
                waiting += list(self._brought_by(option, waiting))
                kept += [options.requires] if option.choice.move is Move.KEEP else []
            elif options in self._options:
                choices.append(Choice(options.member, Move.DROP))
                unmet.append(options.member)
                for vetoed in islice(options.on(build, settled), 1):
                    vetoes += dependants.objections(vetoed.bounds)

        bounds = joined(unstated, dependants.bounds_to_carry(settled, kept))
        solution = Solution(
            self.group,
            build,
            choices,
            [spelled(name, versions) for name, versions in bounds.items()],
            dependants.displaced_by(settled),
            dependants.followers_upset_by(settled),
        )
        left = {it.member.name: exactly(it.version) for it in choices if it.version}
        old_objections = len(list(dependants.objections({**met_by(build), **left})))
        return Attempt(
            solution, unmet, list(dependants.objections(settled)), vetoes, old_objections
        )

    def _brought_by(self, option: Option, waiting: Sequence[Options]) -> Iterator[Options]:
        """The installer would take the newest of each, which may not suit the framework."""
        situation, names = self._situation, {it.member.name for it in waiting}
        for name in option.bounds if option.choice.release and situation.installer else ():
            known = self._catalog.known_package(name)
            is_new = name not in names and name not in situation.versions
            if is_new and known.framework == self.group.framework.key and known.wheels == "all":
                if name not in self._brought:
                    member = Member(name)
                    self._brought[name] = Options(
                        member, self.group, situation, self._wishes, self._catalog
                    )
                yield self._brought[name]

    def _unstated_bounds(self, build: Build) -> Bounds:
        """What the build needs, and its metadata does not say."""
        is_published = build is not self.group.current or self.group.origin is Origin.PYPI
        twin = self._catalog.twin_of(build) if is_published else None
        release: Published | None = self._releases.published[twin] if twin else None
        has_old_numpy = release.numpy == 1 if release else False
        has_old_numpy |= build is self.group.current and self.group.needs_numpy_1
        others = self._bounds(build.framework.unstated_requirements(build.version) if twin else ())
        mends = self.group.mends if build is self.group.current else ()
        repairs = self._bounds([str(it.details["needs"]) for it in mends if "needs" in it.details])
        return joined(NUMPY_1 if has_old_numpy else {}, others, repairs)

    def _bounds(self, lines: Sequence[str]) -> Bounds:
        return applicable(tuple(lines), self._situation.architecture, self._situation.python)
