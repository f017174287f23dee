"""Under `--fetch`, reads the releases that the catalog lacks, and that a plan may need."""

from __future__ import annotations

from dataclasses import replace

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import Catalog, Remote
from abicheck_ops.environments.distributions import direct_source
from abicheck_ops.environments.stack import Pin, Stack
from abicheck_ops.frameworks.build import Build
from abicheck_ops.solve.goal import Goal
from abicheck_ops.solve.problem import Fit, Group, Member, Problem
from abicheck_ops.versions import Channel, Release, allows

_MOST_OTHER_BUILDS = 3


def fetch_other_releases(problem: Problem, goal: Goal, catalog: Catalog, remote: Remote) -> None:
    stack = replace(problem.stack, target=problem.target)
    for group in problem.groups:
        _Seeker(group, stack, goal, catalog, remote).run()


class _Seeker:
    def __init__(
        self, group: Group, stack: Stack, goal: Goal, catalog: Catalog, remote: Remote
    ) -> None:
        self._group = group
        self._stack = stack
        self._goal = goal
        self._catalog = catalog
        self._remote = remote
        self._pins = {pin.name: pin for pin in stack.pins}

    def run(self) -> None:
        """Looks on the wanted build first. If a package fits only others, the rest must follow."""
        for name, versions in self._goal.to.items():
            if self._group.framework.distributions.fullmatch(name):
                self._remote.read_newest(Pin(name, versions), self._stack)
        for member in self._group.members:
            if member.name in self._goal.to and self._catalog.is_public(member.name):
                self._remote.read_newest(self._wanted(member), self._stack)
        build = self._wanted_build()
        if build and not self._catalog.twin_of(build):  # Only a catalogued build can be fitted.
            self._remote.read_newest(Pin.of(Release(build.name, build.release.public)), self._stack)
        for _ in range(_MOST_OTHER_BUILDS + 1):
            if build is None:
                return
            for member in self._group.members:
                if self._may_change(member) and not self._stays(member, build):
                    self._remote.look_for(
                        self._wanted(member), member.distribution, build, self._stack
                    )
            left_out = [it for it in self._group.members if not self._has_release(it, build)]
            build = self._next_build(left_out[0], build) if left_out else None

    def _builds(self) -> list[Build]:
        """Returns those that may be planned, oldest first."""
        group, builds = self._group, []
        for build in self._catalog.builds_of(group.framework, self._stack.machine).builds:
            is_allowed = allows(group.allowed, build.version)
            is_wanted = allows(self._goal.to.get(group.name), build.version)
            if build.name == group.name and is_allowed and is_wanted:
                builds.append(build)
        return builds

    def _wanted_build(self) -> Build | None:
        builds = self._builds()
        return builds[-1] if self._group.name in self._goal.to and builds else self._group.current

    def _next_build(self, member: Member, tried: Build) -> Build | None:
        fitting = [build for build in self._builds() if self._has_release(member, build)]
        earlier = [build for build in fitting if build.release.version < tried.release.version]
        return (earlier or fitting)[-1] if fitting else None

    def _may_change(self, member: Member) -> bool:
        is_linked = member.url or (member.distribution and direct_source(member.distribution))
        is_kept = member.name in self._goal.keep
        return not (is_linked or is_kept or member.channel is Channel.CONDA)

    def _stays(self, member: Member, build: Build) -> bool:
        if build is self._group.current:
            return member.works and member.name not in self._goal.replace
        return member.fit(build) is Fit.YES

    def _has_release(self, member: Member, build: Build) -> bool:
        if member.rebuild or member.has_other_wheels or self._stays(member, build):
            return True
        releases = self._catalog.published_for(member.name, self._stack.target.architecture)
        return self._may_change(member) and any(release.goes_with(build) for release in releases)

    def _wanted(self, member: Member) -> Pin:
        """Returns a pin for any release that may be planned, from the indexes of the one there."""
        versions = self._goal.to.get(member.name) or member.allowed or SpecifierSet()
        pin = self._pins.get(member.name, Pin(member.name, versions))
        return pin._replace(versions=versions, url=None, pick=None, files=(), record="")
