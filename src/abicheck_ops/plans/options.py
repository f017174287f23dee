"""What can be done with one op package on one build, in order of preference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.catalog.runnable import release_runs
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.requirements import Bounds, allows, applicable
from abicheck_ops.plans.bounds import NUMPY_1, agree, exactly, joined, met_by, ordinal
from abicheck_ops.plans.plan import Choice, Move
from abicheck_ops.plans.situation import Group, Member, Origin, Situation
from abicheck_ops.plans.wishes import Wishes


class Option(NamedTuple):
    choice: Choice
    bounds: Bounds  # all that it adds to what the installer must meet
    unstated: Bounds  # those of them that its binaries need and its metadata omits


class Options:
    def __init__(
        self, member: Member, group: Group, situation: Situation, wishes: Wishes, catalog: Catalog
    ) -> None:
        self.member = member
        self._group = group
        self._situation = situation
        self._wishes = wishes
        self._catalog = catalog
        self._known = catalog.known_package(member.name)
        self.requires = self._bounds(member.requires)  # of the version that is there
        # Its releases must then come from conda, or from the framework's own index.
        self._is_from_elsewhere = member.origin is not Origin.PYPI or (
            self._known.has_variants and group.origin is Origin.OTHER_INDEX
        )

    @cached_property
    def releases(self) -> list[Published]:
        """Those that may take its place, newest first."""
        member, situation = self.member, self._situation
        if member.origin in (Origin.SOURCE, Origin.FILES) or member.name in self._wishes.keep:
            return []
        published = reversed(self._catalog.published(member.name))
        own = [release for release in published if release.architecture == situation.architecture]
        return [
            release
            for release in own
            if release.has_ops
            and not release.is_yanked
            and ordinal(release.version) != ordinal(member.version)
            and release.installs_on(situation.python, situation.glibc)
            and allows(member.allowed, release.version)
            and (
                self._is_from_elsewhere or release_runs(release, situation.hardware, self._catalog)
            )
        ]

    @property
    def names_required(self) -> set[str]:
        return {*self.requires, *self._bounds(self.releases[0].requires if self.releases else ())}

    def on(self, build: Build, settled: Bounds) -> Iterator[Option]:
        """`settled` is what the framework and the earlier packages ask of the installer."""
        member = self.member
        if member.stuck:
            return
        wanted = joined(settled, self._wishes.to).get(member.name)
        others = [it for it in self.releases if allows(wanted, it.version)]
        if member.name in self._wishes.to:
            newer = [it for it in others if ordinal(it.version) > ordinal(member.version)]
            yield from self._installing(newer, build, settled)
        if allows(wanted, member.version) if member.version else member.origin is Origin.FILES:
            yield from self._staying(build, settled)
        yield from self._installing(others, build, settled)
        if self._known.optional and member.name not in (*settled, *self._wishes.keep):
            yield Option(Choice(member, Move.REMOVE), {}, {})

    def _staying(self, build: Build, settled: Bounds) -> Iterator[Option]:
        member = self.member
        works = member.works if build is self._group.current else member.fits(build)
        if works and agree(self.requires, settled):
            unstated = self._unstated(self.requires, member.numpy())
            # What it requires of another op package binds the choice of that one.
            names = {other.name for other in self._group.members} & self.requires.keys()
            if agree(unstated, settled):
                bounds = joined(unstated, {name: self.requires[name] for name in names})
                yield Option(Choice(member, Move.KEEP), bounds, unstated)
        if member.rebuild:  # Its requirement on the framework was often made by its last build.
            yield Option(Choice(member, Move.REBUILD), {}, {})

    def _installing(
        self, releases: Sequence[Published], build: Build, settled: Bounds
    ) -> Iterator[Option]:
        is_current = build is self._group.current
        # A release from PyPI is tried on the current build itself. Of any other, only PyPI's
        # pair of the same versions is known.
        is_tried = is_current and not self._is_from_elsewhere
        published = self._catalog.twin_of(build) if is_current else build
        for release in releases:
            if not is_tried and not (published and release.suits(published)):
                continue
            requires = self._bounds(release.requires)
            unstated = self._unstated(requires, release.numpy)
            bounds = joined(requires, unstated, {release.name: exactly(release.version)})
            is_installable = agree(bounds, settled) and agree(bounds, met_by(build))
            if is_installable and (not is_tried or self._group.accepts(release)):
                choice = Choice(self.member, Move.INSTALL, release, self._is_from_elsewhere)
                yield Option(choice, bounds, unstated)

    def _unstated(self, requires: Bounds, numpy: int | None) -> Bounds:
        tighter = self._bounds(self._known.tighter_bounds)
        needed = {name: versions for name, versions in tighter.items() if name in requires}
        return joined(needed, NUMPY_1 if numpy == 1 else {})

    def _bounds(self, lines: Sequence[str]) -> Bounds:
        return applicable(tuple(lines), self._situation.architecture, self._situation.python)
