"""What the rest of a Stack requires, which a plan must respect.

A distribution that a framework or an op package needs, such as tf-keras, is a *follower*. So is one
that a planned release will need. The installer may choose a follower again, so its own
requirements hold nothing back.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from packaging.specifiers import SpecifierSet

from abicheck_ops.packages.requirements import Bounds, applicable, joined
from abicheck_ops.solve.managers import Manager
from abicheck_ops.solve.plan import Blocker, Obstacle
from abicheck_ops.solve.problem import Problem
from abicheck_ops.versions import Release, allows, exactly, overlap, spelled


class Dependants:
    """The distributions in `kept` demand their present versions, and a project's own nothing."""

    def __init__(self, problem: Problem, kept: Collection[str], manager: Manager) -> None:
        self._versions = problem.versions
        self._planned: set[str] = set()
        for group in problem.groups:
            self._planned.update([group.name, *group.framework.catalogued])
            self._planned.update(member.name for member in group.members)
        releases: dict[str, Release] = {}
        self._needs: dict[str, Bounds] = {}
        for name, distribution in problem.distributions.items():
            if name not in manager.projects:
                releases[name] = distribution.release
                self._needs[name] = applicable(distribution.requirements, problem.target)
        self._followers = self._find_followers(kept)
        self._demands: dict[str, list[tuple[Release, SpecifierSet]]] = {}  # by the name required
        for name, needs in self._needs.items():
            if name not in self._planned and name not in self._followers:
                self._add_demands(releases[name], needs)
        for name in set(kept).intersection(self._versions) - self._planned:
            self._add_demands(self._versions[name], {name: exactly(self._versions[name])})
        for pin in problem.stack.pins:  # An exact pin may change, but a range may not.
            if pin.is_range and pin.name not in self._planned:
                self._add_demands(Release(problem.stack.label, ""), {pin.name: pin.asked})
        self._add_demands(Release("constraint-dependencies", ""), manager.constraints)

    def _find_followers(self, kept: Collection[str]) -> set[str]:
        reached = set(self._planned)
        waiting = list(reached)
        while waiting:
            for name in self._needs.get(waiting.pop(), {}):
                if name not in reached and name not in kept:
                    reached.add(name)
                    waiting.append(name)
        return reached - self._planned

    def _add_demands(self, release: Release, needs: Bounds) -> None:
        for name, versions in needs.items():
            if versions:
                self._demands.setdefault(name, []).append((release, versions))

    def objections(self, bounds: Bounds) -> Iterator[Blocker]:
        """Yields each distribution whose requirements these bounds would leave unmet."""
        for name in bounds:
            for release, versions in self._demands.get(name, ()):
                if not overlap(versions, bounds[name]) and not self._follows(release.name, bounds):
                    requirement, needs = spelled(name, versions), spelled(name, bounds[name])
                    yield Blocker(release, Obstacle.REQUIRES, (), requirement, needs)

    def displaced_by(self, bounds: Bounds) -> Bounds:
        """Returns those of the bounds that another distribution's present version does not meet."""
        displaced = {}
        for name, versions in bounds.items():
            present = self._versions.get(name)
            if present and name not in self._planned and not allows(versions, present.text):
                displaced[name] = versions
        return displaced

    def bounds_to_carry(self, bounds: Bounds, of_kept_packages: Sequence[Bounds]) -> Bounds:
        """An installer heeds only what it is asked for, so it must be told what the others need."""
        carried = []
        for name in self.displaced_by(bounds):
            for needs in of_kept_packages:
                if needs.get(name):
                    carried.append({name: needs[name]})
            for release, versions in self._demands.get(name, ()):
                if not self._follows(release.name, bounds):
                    carried.append({name: versions})
        return joined(*carried)

    def followers_upset_by(self, bounds: Bounds) -> list[str]:
        """Those that the bounds themselves move need not be named."""
        displaced = self.displaced_by(bounds)
        upset = []
        for follower, needs in self._needs.items():
            if follower in displaced or not self._follows(follower, bounds):
                continue
            shared = needs.keys() & bounds.keys()
            if not all(overlap(needs[name], bounds[name]) for name in shared):
                upset.append(follower)
        return upset

    def _follows(self, name: str, bounds: Bounds) -> bool:
        is_free = name not in self._planned and name not in self._demands
        return name in self._followers or (name in bounds and is_free)
