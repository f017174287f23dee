"""Makes the Plan for a Situation, one framework at a time, or finds what stands in its way."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.errors import InputError
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.claim import minor_numbers
from abicheck_ops.phrases import series
from abicheck_ops.plans.bounds import ordinal
from abicheck_ops.plans.plan import Blocker, Choice, Move, Obstacle, Plan, Solution
from abicheck_ops.plans.search import Attempt, Search
from abicheck_ops.plans.situation import Group, Member, Origin, Situation
from abicheck_ops.plans.steps import commands_for
from abicheck_ops.plans.wishes import Wishes
from abicheck_ops.result import Package


def make_plan(situation: Situation, wishes: Wishes, catalog: Catalog) -> Plan:
    _require_known(situation, wishes)
    best: list[Solution] = []
    keeping: list[Solution] = []  # with each framework as it is, where that works
    blockers: list[Blocker] = []
    exists = True
    for group in situation.groups:
        search = Search(_after(best, group, catalog), situation, wishes, catalog)
        is_wished = search.wished_name or any(it.name in wishes.to for it in group.members)
        if search.needs_nothing and not is_wished:
            best.append(search.as_it_is())
            keeping.append(best[-1])
            continue
        if not search.succeeds and any(member.may_fit for member in group.members):
            laxer = [
                dataclasses.replace(it, fits=it.may_fit or it.fits) for it in search.group.members
            ]
            search = Search(dataclasses.replace(group, members=laxer), situation, wishes, catalog)
        attempts, works = search.attempts, search.succeeds
        exists &= works
        if not works:
            blockers += _conflict(search, wishes)
        elif search.wished_name:
            blockers += _holding_back(search, wishes)
        if attempts and not attempts[0].objections:
            best.append(attempts[0].solution)
            staying = (
                it.solution for it in attempts if it.works and not it.solution.moves_framework
            )
            keeping.append(next(staying, best[-1]))

    def carried_out(solutions: Sequence[Solution]) -> Plan:
        return Plan(situation, solutions, list(commands_for(situation, solutions, catalog)))

    if not exists:
        # Dropping a package helps only if the framework is sound and some package is left.
        is_left = any(it.move is not Move.DROP for solution in best for it in solution.choices)
        is_whole = is_left and len(best) == len(situation.groups)
        # Whether to give a package up is for the user to say, so no command removes it.
        rest = [
            it._replace(choices=[c for c in it.choices if c.move is not Move.DROP]) for it in best
        ]
        partial = dataclasses.replace(carried_out(rest), solutions=best) if is_whole else None
        return Plan(situation, (), (), blockers, False, partial)
    has_other = keeping != best and not wishes.to
    alternative = carried_out(keeping) if has_other else None
    return dataclasses.replace(carried_out(best), blockers=blockers, alternative=alternative)


def _require_known(situation: Situation, wishes: Wishes) -> None:
    groups = situation.groups
    for group in (group for group in groups if group.is_unknown):
        cause = f"the catalog lacks its {group.name} ({group.place}), so no plan can be made"
        raise InputError(situation.label, cause)
    for group in groups:
        if len(names := list(filter(group.framework.distributions.fullmatch, wishes.to))) > 1:
            raise InputError(
                situation.label, f"--to names {series(names)}, which are one framework"
            )
    members = {member.name for group in groups for member in group.members}
    for name in (*wishes.to, *wishes.keep.difference(situation.versions)):
        if name not in members and not any(
            g.framework.distributions.fullmatch(name) for g in groups
        ):
            option, what = (
                ("--to", "framework or op package")
                if name in wishes.to
                else ("--keep", "distribution")
            )
            raise InputError(situation.label, f"{option} names {name}, and it has no such {what}")


def _after(solutions: Sequence[Solution], group: Group, catalog: Catalog) -> Group:
    """A package with ops for two frameworks is settled with the first, and the second follows."""
    settled = {choice.member.name: choice for solution in solutions for choice in solution.choices}

    def fixed(member: Member, choice: Choice) -> Member:
        release, twin = choice.release, group.current and catalog.twin_of(group.current)
        if release is None:
            return dataclasses.replace(member, origin=Origin.FILES)
        has_ops_for_it = not release.fits.keys().isdisjoint(group.framework.catalogued)

        def fits(build: Build) -> bool:
            return release.suits(build) or not has_ops_for_it

        return Member(
            member.name, release.version, Origin.FILES, works=bool(twin and fits(twin)), fits=fits
        )

    members = [fixed(it, settled[it.name]) if it.name in settled else it for it in group.members]
    return dataclasses.replace(group, members=members)


def _conflict(search: Search, wishes: Wishes) -> Iterator[Blocker]:
    """The fewest packages that must go, with those that leave them no room."""
    group, attempts = search.group, search.attempts
    if group.stuck and group.current:
        yield Blocker(group.current.package, Obstacle.STUCK, finding=group.stuck)
    if not attempts:
        if not group.stuck:
            yield from _no_build(search, search.in_range)
        return
    dropped = attempts[0].unmet
    saving = (next((it for it in attempts if member not in it.unmet), None) for member in dropped)
    rivals = (member for attempt in filter(None, saving) for member in attempt.unmet)
    for member in dict.fromkeys((*dropped, *rivals)):
        yield _needs(member, search, wishes)
    objected = [it for it in attempts if it.objections and len(it.unmet) < max(len(dropped), 1)]
    yield from _objections([*objected, attempts[0]])


def _holding_back(search: Search, wishes: Wishes) -> Iterator[Blocker]:
    """What keeps each newer minor release out, the tightest first."""
    chosen = search.attempts[0].solution.build

    def is_newer(build: Build) -> bool:
        return minor_numbers(build.version) > minor_numbers(chosen.version)

    newer = [attempt for attempt in search.attempts if is_newer(attempt.solution.build)]
    best_of_minor: dict[tuple[int, ...], Attempt] = {}
    for attempt in newer:
        best_of_minor.setdefault(minor_numbers(attempt.solution.build.version), attempt)
    ordered = [best_of_minor[minor] for minor in sorted(best_of_minor)]
    for member in dict.fromkeys(member for attempt in ordered for member in attempt.unmet):
        yield _needs(member, search, wishes)
    yield from _objections(ordered)
    beyond = [
        it
        for it in search.in_range
        if is_newer(it) and minor_numbers(it.version) not in best_of_minor
    ]
    if beyond:
        yield from _no_build(search, beyond)


def _needs(member: Member, search: Search, wishes: Wishes) -> Blocker:
    if member.stuck:
        return Blocker(member.package, Obstacle.STUCK, finding=member.stuck)
    builds = [attempt.solution.build for attempt in search.attempts if member not in attempt.unmet]
    is_fixed = member.name in wishes.keep or not search.has_other_releases(member)
    obstacle = Obstacle.ITS_VERSION if is_fixed else Obstacle.ITS_RELEASES
    builds = builds or search.beyond_reach(member)
    return Blocker(member.package, obstacle, sorted(builds, key=lambda it: ordinal(it.version)))


def _objections(attempts: Sequence[Attempt]) -> Iterator[Blocker]:
    found = [it for attempt in attempts for it in (*attempt.objections, *attempt.vetoes)]
    for objection in {(it.package, it.requires): it for it in reversed(found)}.values():
        yield Blocker(objection.package, Obstacle.REQUIRES, objection=objection)


def _no_build(search: Search, builds: Sequence[Build]) -> Iterator[Blocker]:
    current = search.group.current
    package = current.package if current else Package(search.group.name, "")
    unfit = [build for build in builds if search.installs(build) and not search.runs(build)]
    if unfit:
        yield Blocker(package, Obstacle.NO_KERNELS, unfit)
    if len(unfit) < len(builds) or not builds:
        yield Blocker(package, Obstacle.NO_BUILD, [it for it in builds if it not in unfit])
