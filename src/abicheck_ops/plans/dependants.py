"""What the rest of an environment requires, which a plan must respect.

A distribution that a framework or an op package needs, such as tf-keras, is a *follower*. So is one
that a planned release will need. The installer may choose a follower again, so its own
requirements hold nothing back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet

from abicheck_ops.packages.requirements import Bounds, allows, applicable
from abicheck_ops.plans.bounds import exactly, joined, overlap, spelled
from abicheck_ops.plans.plan import Objection
from abicheck_ops.plans.situation import Situation
from abicheck_ops.result import Package


class Dependants:
    """The distributions in `kept` demand their own present versions."""

    def __init__(self, situation: Situation, kept: frozenset[str]) -> None:
        self._versions = situation.versions
        system = situation.architecture, situation.python
        needs = {
            it.package: applicable(tuple(it.requires), *system) for it in situation.dependants()
        }
        by_name = {package.name: bounds for package, bounds in needs.items()}
        self.planned = {
            name
            for group in situation.groups
            for name in (group.name, *group.framework.catalogued, *(m.name for m in group.members))
        }
        reached = sorted(self.planned)
        for name in reached:
            reached += [it for it in by_name.get(name, ()) if it not in reached and it not in kept]
        self._needs = by_name
        self._followers = set(reached) - self.planned

        demands = {package: needs[package] for package in needs if package.name not in reached}
        for name in self._versions.keys() & kept - self.planned:
            package = Package(name, self._versions[name])
            demands[package] = joined(demands.get(package, {}), {name: exactly(package.version)})
        self._demands: dict[str, list[tuple[Package, SpecifierSet]]] = {}
        for package, bounds in demands.items():
            for name in filter(bounds.get, bounds):
                self._demands.setdefault(name, []).append((package, bounds[name]))

    def objections(self, bounds: Bounds) -> Iterator[Objection]:
        """Each distribution that these bounds leave with no version of something that it needs."""
        for name in filter(self._demands.__contains__, bounds):
            for package, versions in self._demands[name]:
                if not overlap(versions, bounds[name]) and not self._follows(package.name, bounds):
                    yield Objection(package, spelled(name, versions), spelled(name, bounds[name]))

    def displaced_by(self, bounds: Bounds) -> list[str]:
        """The other distributions whose present versions do not meet these bounds."""
        present = (name for name in bounds if name in self._versions and name not in self.planned)
        return [name for name in present if not allows(bounds[name], self._versions[name])]

    def bounds_to_carry(self, bounds: Bounds, of_kept_packages: Sequence[Bounds]) -> Bounds:
        """An installer heeds only what it is asked for, so it must be told what the others need."""
        displaced = self.displaced_by(bounds)
        own = ({name: it[name]} for it in of_kept_packages for name in displaced if it.get(name))
        others = (
            {name: versions}
            for name in displaced
            for package, versions in self._demands.get(name, ())
            if not self._follows(package.name, bounds)
        )
        return joined(*own, *others)

    def followers_upset_by(self, bounds: Bounds) -> list[str]:
        """Those that the bounds themselves move need not be named."""
        displaced = self.displaced_by(bounds)
        return [
            follower
            for follower, needs in self._needs.items()
            if self._follows(follower, bounds)
            and follower not in displaced
            and any(not overlap(needs[name], bounds[name]) for name in needs.keys() & bounds.keys())
        ]

    def _follows(self, name: str, bounds: Bounds) -> bool:
        is_free = name not in self.planned and name not in self._demands
        return name in self._followers or (name in bounds and is_free)
