"""Words for a plan, and the public form of it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from abicheck_ops import result
from abicheck_ops.advice.supply import is_public, pin_of
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.environments.distributions import Distribution, direct_source
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build
from abicheck_ops.masking import masked
from abicheck_ops.packages.claim import name_and_range
from abicheck_ops.phrases import count, series
from abicheck_ops.plans.plan import Blocker, Choice, Move, Obstacle, Plan, Solution
from abicheck_ops.plans.situation import Origin, Situation
from abicheck_ops.report.worded import WordedPlan
from abicheck_ops.report.wording.commands import shown_commands
from abicheck_ops.report.wording.parts import sentence
from abicheck_ops.report.wording.table import word

_ELSEWHERE = {
    Origin.CONDA: "with conda",
    Origin.OTHER_INDEX: "from the index that {name} came from",
    Origin.FILES: "by building it, as before",
}


def word_plan(plan: Plan, root: Root, catalog: Catalog) -> WordedPlan:
    """`root` is where its commands must act."""
    situation = plan.situation
    blockers = [result.Blocker(it.package, _why(it, situation, catalog)) for it in plan.blockers]
    commands = tuple(shown_commands(plan.commands, root))
    pins, unpinned = _end_state(plan, catalog)
    public = result.Plan(situation.label, pins, commands, tuple(blockers), unpinned)
    changes = [row for solution in plan.solutions for row in _changes(solution, situation)]
    has_steps = bool(changes or plan.commands)
    if not plan.exists:
        headline = "no plan: no set of versions makes everything work"
    elif has_steps:
        headline = f"plan: {count(len(changes), 'change') if changes else 'no version changes'}"
    else:
        headline = f"nothing to do{_as_it_stands(plan.solutions)}"
    return WordedPlan(
        public,
        plan.exists,
        headline,
        changes,
        [
            *_unjudged(plan),
            *_private_followers(plan, catalog),
            *(_instructions(plan, root) if has_steps else ()),
        ],
        _alternative(plan, plan.alternative, root) if plan.alternative else None,
        len(situation.findings),
    )


def _end_state(plan: Plan, catalog: Catalog) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The pins that are safe to give to an installer, and the releases that have no such pin."""
    pins, unpinned = [], []
    for name, version, kept in _releases(plan):
        pin = pin_of(kept, catalog) if kept else f"{name}=={version}"
        if pin and masked(pin) == pin:
            pins.append(pin)
        else:
            unpinned.append(f"{name}=={version}")
    for solution in plan.solutions:
        for bound in solution.bounds:
            if is_public(name_and_range(bound)[0], catalog):
                pins.append(bound)
    return tuple(dict.fromkeys(pins)), tuple(dict.fromkeys(unpinned))


def _releases(plan: Plan) -> Iterator[tuple[str, str, Distribution | None]]:
    """The name and version of each, and the installed distribution if it comes from there again."""
    for solution in plan.solutions:
        build = solution.build
        yield build.name, _version_of_build(solution), build.distribution
        for choice in solution.choices:
            if not choice.version or choice.move is Move.REMOVE:
                continue
            member = choice.member
            kept = member.distribution
            source = direct_source(kept) if kept else None
            leaves_its_wheel = choice.move is Move.REBUILD and source and source.is_wheel
            if choice.move is Move.INSTALL or leaves_its_wheel:
                kept = None
            yield member.name, _version_of_choice(choice), kept


def _as_it_stands(solutions: Sequence[Solution]) -> str:
    members = (choice.member for solution in solutions for choice in solution.choices)
    packages = {member.name for member in members if member.is_judged}
    parts = [str(solution.build) for solution in solutions]
    if not parts:
        return ": there is no framework or op package"
    if not packages:
        return f": no op package was checked beside {series(parts)}"
    return f": {series([*parts, count(len(packages), 'op package')])} work together"


def _changes(solution: Solution, situation: Situation) -> Iterator[tuple[str, str, str]]:
    """The name, the change, and where or how to make it."""
    group, build = solution.group, solution.build
    elsewhere = _ELSEWHERE.get(group.origin, "").format(name=group.name)
    if solution.moves_framework:
        version = _version_of_build(solution)
        target = version if build.name == group.name else f"{build.name} {version}"
        old = group.version or (group.current.version if group.current else None)
        yield group.name, _arrow(old, target), _where(group.place, elsewhere)
    for choice in solution.choices:
        member = choice.member
        if choice.move is Move.INSTALL:
            own = _ELSEWHERE.get(member.origin, "").format(name="it")
            how = (own or elsewhere) if choice.is_from_elsewhere else ""
            yield (
                member.name,
                _arrow(member.version, _version_of_choice(choice)),
                _where(member.place, how),
            )
        elif choice.move is not Move.KEEP:
            what = "rebuild from source" if choice.move is Move.REBUILD else "remove"
            yield member.name, what, member.place or ""
    yield from ((name, "remove", place) for name, place in group.rivals if name != build.name)
    for name, versions in map(name_and_range, solution.bounds):
        if name in solution.displaced:
            how = _ELSEWHERE[Origin.CONDA] if name in situation.from_conda else ""
            yield name, _arrow(situation.versions[name], versions.removeprefix("==")), how


def _version_of_build(solution: Solution) -> str:
    group, version = solution.group, solution.build.version
    old = group.version or (group.current.version if group.current else "")
    return _for_same_device(version, old) if solution.moves_framework else old


def _version_of_choice(choice: Choice) -> str:
    old = choice.member.version or ""
    return _for_same_device(choice.release.version, old) if choice.release else old


def _for_same_device(new: str, old: str) -> str:
    """Without its label, a pin would take PyPI's build in place of the one for this device."""
    label = re.search(r"\+(cpu|cu\d+|rocm[\d.]+)$", old)
    return new + label[0] if label else new


def _arrow(old: str | None, new: str | None) -> str:
    return f"{old} -> {new}" if old else f"add {new}"


def _where(place: str | None, how: str) -> str:
    return ", ".join(filter(None, (place, how)))


def _unjudged(plan: Plan) -> Iterator[str]:
    members = (choice.member for solution in plan.solutions for choice in solution.choices)
    if names := series(member.name for member in members if not member.is_judged):
        yield f"The catalog cannot speak for {names}, so check again once it is installed."


def _private_followers(plan: Plan, catalog: Catalog) -> Iterator[str]:
    """The commands leave these out, since an index may hold a stranger's package of that name."""
    for solution in plan.solutions:
        for name in solution.followers:
            if not is_public(name, catalog):
                yield (
                    f"The requirements of {name} rule this out, so also install another release "
                    "of it, from where it came from."
                )


def _instructions(plan: Plan, root: Root) -> Iterator[str]:
    situation = plan.situation
    if situation.installer is None:
        bounded = {bound for solution in plan.solutions for bound in solution.bounds}
        others = [
            name
            for solution in plan.solutions
            for name in solution.displaced
            if not any(bound.startswith(name) for bound in bounded)
        ]
        if bounded:
            yield f"The binaries also need {series(sorted(bounded), 9)}."
        yield from filter(None, map(_pulled_in, plan.solutions))
        if situation.relock:
            yield f"Edit the project's requirements to match, then {situation.relock}."
            return
        also = f" The pins of {series(others, 6)} must move with them." if others else ""
        yield f"Edit the lines to match.{also}"
    elif plan.commands:
        is_aimed = situation.installer.python or situation.wheel
        rows = (row for solution in plan.solutions for row in _changes(solution, situation))
        run = "add to the Dockerfile, after its last install" if root.image else "run"
        has_more = any(how for *_, how in rows)
        run = f"Make the changes that say how, then {run}" if has_more else sentence(run)[:-1]
        yield f"{run}:" if is_aimed else f"{run}, with the pip of that environment:"


def _pulled_in(solution: Solution) -> str | None:
    """A resolver would add the distribution that a package names, over the chosen one."""
    build = solution.build
    for choice in solution.choices:
        for line in choice.release.requires if choice.release else choice.member.requires:
            name = name_and_range(line)[0]
            if name in build.framework.catalogued and name != build.name and "extra" not in line:
                return f"{choice.member.name} requires {name}, so install it with --no-deps."
    return None


def _alternative(plan: Plan, other: Plan, root: Root) -> tuple[str, Sequence[str]]:
    """A sentence, and its commands."""
    moves = [
        f"{choice.member.name} {choice.version if choice.move is Move.INSTALL else 'rebuilt'}"
        for solution in other.solutions
        for choice in solution.choices
        if choice.move in (Move.INSTALL, Move.REBUILD)
    ]
    builds = [str(solution.build) for solution in other.solutions]
    commands = shown_commands(other.commands, root)
    if plan.exists:
        return f"To keep {series(builds)} instead, use {series(moves, 9)}.", commands
    choices = (choice for solution in other.solutions for choice in solution.choices)
    dropped = series((it.member.name for it in choices if it.move is Move.DROP), 9)
    return (
        f"Without {dropped}, the rest would work with {series([*builds, *moves], 9)}.",
        commands,
    )


def _why(blocker: Blocker, situation: Situation, catalog: Catalog) -> str:
    package, obstacle, builds = blocker.package, blocker.obstacle, blocker.builds
    python = f"Python {situation.python}" if situation.python else "any Python"
    system = f"{python} on this system"
    name = str(package).strip()
    if blocker.finding:
        wording = word(blocker.finding)
        example = "".join(f" ({line})" for line in wording.files[:1])
        return (
            f"{wording.headline}{example}. No choice of versions mends that; see `abicheck check`."
        )
    if objection := blocker.objection:
        others = f"the others would need {objection.instead_of}"
        return f"{name} requires {objection.requires}, and {others}."
    if obstacle is Obstacle.NO_KERNELS:
        return f"{_named(builds, catalog)} cannot use {situation.hardware}."
    if situation.hardware:
        python, system = (f"{it} and {situation.hardware}" for it in (python, system))
    if obstacle is Obstacle.NO_BUILD:
        if not builds:
            return f"The catalog has no release of {package.name} in that range."
        return f"There is no wheel of {_named(builds, catalog)} for {system}."
    if obstacle is Obstacle.ITS_VERSION:
        if not builds:
            there = f" for {situation.hardware}" * bool(situation.hardware)
            return f"{name} fits no catalogued release{there}, so it must be rebuilt or replaced."
        return f"{name} fits only {_named(builds, catalog)}."
    if not builds:
        return f"No allowed release of {package.name} for {system} fits a catalogued framework."
    return f"The usable releases of {package.name} for {python} fit only {_named(builds, catalog)}."


def _named(builds: Sequence[Build], catalog: Catalog) -> str:
    twins = [catalog.twin_of(build) for build in builds]
    others = [str(build) for build, twin in zip(builds, twins) if twin is None]
    return "; ".join(filter(None, (catalog.describe(list(filter(None, twins))), *others)))
