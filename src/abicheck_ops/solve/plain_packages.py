"""Adds to a plan what fixes the plain packages, such as pandas or OpenCV.

The frameworks and op packages are settled first, and nothing here moves them. A plain package needs
a repair, or a bound such as `numpy<2`. If the rest of the Stack rules that bound out, the package
itself must give way to a later release.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet

from abicheck_ops.abi.numpy import has_numpy_1
from abicheck_ops.environments.distributions import required_name
from abicheck_ops.findings.finding import Finding
from abicheck_ops.packages.requirements import Bounds, agree, applicable, joined
from abicheck_ops.solve.options import Rules
from abicheck_ops.solve.plan import Blocker, Move, Obstacle, Solution
from abicheck_ops.solve.problem import Group
from abicheck_ops.versions import Release, allows, exactly, overlap, spelled


def with_plain_packages(
    solutions: Sequence[Solution], rules: Rules
) -> tuple[list[Solution], list[Blocker]]:
    """Returns the solutions with those steps in the last, and why any package is left broken."""
    problem = rules.problem
    if not problem.plain_findings or problem.plain_python is None:
        return list(solutions), []
    if not solutions:
        build = problem.plain_python
        solutions = [Solution(Group(build.framework, "", current=build), build, [])]
    demands = _Demands(solutions, rules)
    repairs, plain_bounds, blockers = [], {}, []
    for finding in problem.plain_findings:
        if repair := finding.repair(rules.catalog):
            repairs.append(repair)
        elif bounds := demands.bounds_for(finding):
            plain_bounds[finding.package_name] = bounds
        elif finding.release and finding.is_fatal:
            blockers.append(demands.blocker_of(finding, finding.release))

    wanted = joined(*plain_bounds.values())
    displaced = {}
    for name, versions in wanted.items():
        present = problem.versions.get(name)
        if present and not allows(versions, present.text):
            displaced[name] = versions
    *earlier, last = solutions
    last = last._replace(
        bounds=joined(last.bounds, wanted, demands.to_carry(wanted)),
        displaced=joined(last.displaced, displaced),
        repairs=repairs,
        plain_bounds=plain_bounds,
    )
    return [*earlier, last], blockers


class _Demands:
    """What everything in the planned Stack requires."""

    def __init__(self, solutions: Sequence[Solution], rules: Rules) -> None:
        self._rules = rules
        self._problem = problem = rules.problem
        self._needs: dict[str, tuple[Release, Bounds]] = {}  # by the name of whatever requires
        for distribution in (*problem.distributions.values(), *problem.plain_distributions):
            if distribution.release.name not in rules.manager.projects:
                self._add(distribution.release, rules.bounds(distribution.requirements))
        for solution in solutions:
            self._add_planned(solution)
        for name in rules.goal.keep.intersection(problem.versions):
            self._add(Release(f"--keep {name}", ""), {name: exactly(problem.versions[name])})
        ranges = {pin.name: pin.asked for pin in problem.stack.pins if pin.is_range}
        self._add(Release(problem.stack.label, ""), ranges)
        self._add(Release("constraint-dependencies", ""), rules.manager.constraints)

    def _add(self, release: Release, bounds: Bounds) -> None:
        self._needs[release.name] = release, bounds

    def _add_planned(self, solution: Solution) -> None:
        build, rules = solution.build, self._rules
        if solution.moves_framework or build.source == "catalog":
            self._needs.pop(solution.group.name, None)
            published = rules.catalog.builds_beside(build).published_as(build)
            self._add(build.release, rules.bounds(published.requires))
        for choice in solution.choices:
            if choice.move is Move.REMOVE:
                self._needs.pop(choice.member.name, None)
            elif choice.release:
                self._add(choice.release, rules.bounds(choice.requires))

    def bounds_for(self, finding: Finding) -> Bounds | None:
        """Returns the bounds that fix it, if the Stack admits any."""
        asked = applicable(finding.requirements, self._problem.target)
        if not asked or finding.release is None:
            return None
        if has_numpy_1(self._problem.target.python) and self._admits(asked):
            return asked
        name = finding.release.name
        later = {name: SpecifierSet(f">{finding.release.public}")}
        return later if self._rules.catalog.is_public(name) and self._admits(later) else None

    def _admits(self, bounds: Bounds) -> bool:
        return all(agree(bounds, needs) for _, needs in self._needs.values())

    def to_carry(self, wanted: Bounds) -> Bounds:
        """An installer heeds only what it is asked for, so it must be told what the others need.

        That includes what the findings asked for in vain: a later release of a package may ask
        for a later NumPy still.
        """
        names = set(wanted)
        for finding in self._problem.plain_findings if wanted else ():
            names.update(map(required_name, finding.requirements))
        carried = []
        for name in sorted(names):
            present = self._problem.versions.get(name)
            for limit in self._limits_on(name):
                is_met = present is not None and allows(limit, present.text)
                if is_met or name in wanted:
                    carried.append({name: _ceilings(limit, wanted.get(name, SpecifierSet()))})
        return {name: versions for name, versions in joined(*carried).items() if versions}

    def _limits_on(self, name: str) -> Iterator[SpecifierSet]:
        for _, needs in self._needs.values():
            if name in needs:
                yield needs[name]

    def blocker_of(self, finding: Finding, broken: Release) -> Blocker:
        for name, versions in applicable(finding.requirements, self._problem.target).items():
            for release, needs in self._needs.values():
                if name in needs and not overlap(needs[name], versions):
                    requirement, needed = spelled(name, needs[name]), spelled(name, versions)
                    return Blocker(release, Obstacle.REQUIRES, (), requirement, needed)
        return Blocker(broken, Obstacle.STUCK, finding=finding)


def _ceilings(limit: SpecifierSet, wanted: SpecifierSet) -> SpecifierSet:
    """Returns the parts of a limit that the newest of the wanted releases might not meet."""
    parts = []
    for bound in limit:
        is_floor = bound.operator.startswith(">")
        is_higher = bound.operator == "<" and not overlap(
            wanted, SpecifierSet(f">={bound.version}")
        )
        if not (is_floor or is_higher):
            parts.append(str(bound))
    return SpecifierSet(",".join(parts))
