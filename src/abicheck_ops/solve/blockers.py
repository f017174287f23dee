"""Says why a search found no plan, or what kept it from newer releases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops.environments.installers import installer_for
from abicheck_ops.findings.finding import Remedy
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.requirements import Bounds, agree
from abicheck_ops.phrases import span
from abicheck_ops.solve.options import Option, Options, Rules
from abicheck_ops.solve.plan import Blocker, Move, Obstacle
from abicheck_ops.solve.problem import Fit, Member
from abicheck_ops.solve.search import Attempt, Search, asked_by, met_by
from abicheck_ops.versions import Channel, Release, allows, minor_numbers, spelled


class Blockers:
    def __init__(self, search: Search, rules: Rules) -> None:
        self._search = search
        self._rules = rules
        self._options = {options.member: options for options in search.options}

    def of_conflict(self) -> Iterator[Blocker]:
        """Yields the fewest packages that must go, with those that leave them no room."""
        search, attempts = self._search, self._search.attempts
        if search.stuck and search.group.current:
            yield Blocker(search.group.current.release, Obstacle.STUCK, finding=search.stuck)
        if not attempts:
            if not search.stuck:
                yield from self._no_build(search.in_range)
            return
        dropped = attempts[0].unmet
        blocking = list(dropped)
        for member in dropped:
            for attempt in attempts:
                if member not in attempt.unmet:  # The best attempt that saves it drops others.
                    blocking += attempt.unmet
                    break
        for member in dict.fromkeys(blocking):
            yield self._needs(member, attempts)
        objected = []
        for attempt in attempts:
            if attempt.objections and len(attempt.unmet) < max(len(dropped), 1):
                objected.append(attempt)
        yield from self._objections([*objected, attempts[0]])

    def holding_back(self, chosen: Build) -> Iterator[Blocker]:
        """Yields what keeps each newer minor release out, the tightest first."""
        search = self._search

        def is_newer(build: Build) -> bool:
            return minor_numbers(build.version) > minor_numbers(chosen.version)

        newer = [attempt for attempt in search.attempts if is_newer(attempt.solution.build)]
        best_of_minor: dict[tuple[int, ...], Attempt] = {}
        for attempt in newer:
            best_of_minor.setdefault(minor_numbers(attempt.solution.build.version), attempt)
        ordered = [best_of_minor[minor] for minor in sorted(best_of_minor)]
        blocking: list[Member] = []
        for attempt in ordered:
            blocking += attempt.unmet
        for member in dict.fromkeys(blocking):
            yield self._needs(member, newer)
        for member, options in self._options.items():
            builds = [attempt.solution.build for attempt in newer if attempt.works]
            if unsure := [build for build in builds if options.fit(build) is Fit.UNSURE]:
                yield Blocker(_release_of(member), Obstacle.UNSURE, unsure)
        yield from self._objections(ordered)
        working = [attempt.solution.build for attempt in newer if attempt.works]
        elsewhere = list(filter(search.leaves_device, working))
        if elsewhere and search.group.current and not search.leaves_device(chosen):
            yield Blocker(search.group.current.release, Obstacle.OTHER_DEVICE, elsewhere)
        beyond = []
        for build in search.in_range:
            if is_newer(build) and minor_numbers(build.version) not in best_of_minor:
                beyond.append(build)
        if beyond:
            yield from self._no_build(beyond)

    def leads(self) -> dict[str, Remedy]:
        """Returns what might help each package that no candidate suits. None of it is proved."""
        search = self._search
        leads: dict[str, Remedy] = {}
        group, pythons = search.group, self._rules.problem.target.pythons
        if group.channel is not Channel.PYPI:
            return leads
        for member, options in self._options.items():
            if member.works:
                continue
            if member.declared:
                command = installer_for(self._rules.problem.environment).install(member.declared)
                text = f"install the {group.framework.title} that its metadata asks for"
                leads[member.name] = Remedy(text, command)
                continue
            fitting = [build for build in search.in_range if options.fit(build) is not Fit.NO]
            published = [search.catalogued.published[build] for build in fitting]
            if published and not any(release.has_wheel_for(pythons) for release in published):
                same_name = [release for release in published if release.name == group.name]
                newest = max(same_name or published, key=lambda found: found.release.version)
                text = f"use {newest.release} with Python {span(newest.pythons)}"
                leads[member.name] = Remedy(f"{text}; it has no wheel for {span(pythons)}")
        return leads

    def _needs(self, member: Member, wanted: Sequence[Attempt]) -> Blocker:
        """Says what a package needs, that some of the `wanted` attempts could not give it."""
        options, release = self._options[member], _release_of(member)
        if member.stuck:
            return Blocker(release, Obstacle.STUCK, finding=member.stuck)
        if not member.is_judged and not options.releases:
            return Blocker(release, Obstacle.UNJUDGED)
        denied = [attempt.solution.build for attempt in wanted if member in attempt.unmet]
        if blocker := self._held_by_metadata(options, denied):
            return blocker
        attempts = self._search.attempts
        builds = [attempt.solution.build for attempt in attempts if member not in attempt.unmet]
        if not builds:  # It might work with some build that is out of reach.
            for build in self._search.catalogued.builds:
                if any(agree(option.requires, met_by(build)) for option in options.on(build)):
                    builds.append(build)
        builds.sort(key=lambda build: build.release.version)
        if options.releases:
            return Blocker(release, Obstacle.ITS_RELEASES, builds)
        if member.has_unknown_releases and member.name not in self._rules.goal.keep:
            return Blocker(release, Obstacle.UNKNOWN_RELEASES, builds)
        requirement = _requirement_against(options.requires, denied[0]) if denied else ""
        return Blocker(release, Obstacle.ITS_VERSION, builds, requirement)

    def _held_by_metadata(self, options: Options, builds: Sequence[Build]) -> Blocker | None:
        """Looks for a release that fits some of these builds, and that requires another."""
        for build in builds:
            if any(agree(option.requires, met_by(build)) for option in options.on(build)):
                return None  # Something else stands in the way there.
        for build in sorted(builds, key=lambda build: build.release.version, reverse=True):
            for option in options.on(build):
                release = option.choice.release
                if release and option.choice.move in (Move.KEEP, Move.INSTALL):
                    loading = [other for other in builds if _offers(options.on(other), option)]
                    requirement = _requirement_against(option.requires, build)
                    return Blocker(release, Obstacle.ITS_METADATA, loading, requirement)
        return None

    def _objections(self, attempts: Sequence[Attempt]) -> list[Blocker]:
        """Returns other distributions' objections to these attempts, and to what they left out."""
        found: dict[tuple[Release, str], Blocker] = {}
        for attempt in attempts:
            objections = list(attempt.objections)
            build = attempt.solution.build
            for member in attempt.unmet:
                options = self._options[member].on(build)
                usable = [option for option in options if agree(option.requires, met_by(build))]
                for option in usable[:1]:
                    objections += self._search.dependants.objections(asked_by(option))
            for objection in objections:
                found.setdefault((objection.release, objection.requirement), objection)
        return list(found.values())

    def _no_build(self, builds: Sequence[Build]) -> Iterator[Blocker]:
        search = self._search
        release = search.group.release or Release(search.group.name, "")
        absent = [build for build in builds if not search.installs(build)]
        unfit = [build for build in builds if build not in absent]
        if unfit and self._rules.problem.hardware:
            yield Blocker(release, Obstacle.NO_KERNELS, unfit)
        if absent or not builds:
            yield Blocker(release, Obstacle.NO_BUILD, absent)


def _release_of(member: Member) -> Release:
    return member.release or Release(member.name, "")


def _offers(options: Sequence[Option], wanted: Option) -> bool:
    return any(option.choice == wanted.choice for option in options)


def _requirement_against(requires: Bounds, build: Build) -> str:
    """Returns the requirement on the framework that rules a build out, if there is one."""
    for name in build.framework.catalogued:
        if not allows(requires.get(name), build.version):
            return spelled(name, requires[name])
    return ""
