"""Words for the solver's answer: a whole plan, and what it does about each finding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from packaging.specifiers import SpecifierSet

from abicheck_ops import result
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.supply import Supply, pin_of
from abicheck_ops.catalog.wheel_names import wheel_to_look_for
from abicheck_ops.environments.distributions import (
    Distribution,
    direct_source,
    needs_extra,
    required_name,
)
from abicheck_ops.environments.installers import Installer
from abicheck_ops.environments.stack import NOWHERE, Pick, Place
from abicheck_ops.findings.finding import Finding
from abicheck_ops.frameworks.build import Build
from abicheck_ops.masking import masked
from abicheck_ops.phrases import count, series
from abicheck_ops.report.images import shown_commands
from abicheck_ops.report.worded import Answer, WordedFix, WordedPlan
from abicheck_ops.solve.plan import Blocker, Choice, Move, Obstacle, Plan, Solution
from abicheck_ops.solve.problem import Problem
from abicheck_ops.versions import Channel, Release, spelled

_ELSEWHERE = {
    Channel.PYPI: "",
    Channel.CONDA: "with conda",
    Channel.OTHER_INDEX: "from the index that {name} came from",
    Channel.FILES: "by building it, as before",
}

# For one finding


def answer_from(plan: Plan, is_shown: bool) -> Answer:
    """`is_shown` says whether the report ends with the whole plan."""
    return partial(_fixes_for, plan, is_shown)


def _fixes_for(plan: Plan, is_shown: bool, finding: Finding) -> list[WordedFix]:
    if not finding.counts or not (finding.need or finding.is_fatal):
        return []
    if not plan.exists:
        lead = plan.leads.get(finding.package_name) if finding.need else None
        if lead and not (is_shown and lead.command):  # No command may contradict "no plan".
            return [WordedFix([lead.text], lead.command)]
        if is_shown or plan.alternative is None:
            return []
    ways = [plan] if plan.exists else []
    if plan.alternative and (not is_shown or _rebuilds(plan, finding.package_name)):
        ways.append(plan.alternative)
    fixes = []
    for way in ways:
        if text := _what_changes(way, finding, says_how=not is_shown):
            command = " && ".join(way.commands) or None
            if is_shown and way is plan:
                fixes.append(WordedFix([text], command, f"{text}, as in the plan below", True))
            elif is_shown:
                fixes.append(WordedFix([text], command, text, True))
            else:
                fixes.append(WordedFix([text], command, is_planned=True))
    return fixes


def _rebuilds(plan: Plan, name: str) -> bool:
    return any(name in solution.names_to(Move.REBUILD) for solution in plan.solutions)


def _what_changes(plan: Plan, finding: Finding, says_how: bool) -> str | None:
    """Returns None if the plan leaves the finding to its own repair."""
    name = finding.package_name
    solution = next((solution for solution in plan.solutions if solution.concerns(name)), None)
    if solution is None:
        return None
    if bounds := solution.plain_bounds.get(name):
        return f"use {series(spelled(other, versions) for other, versions in bounds.items())}"
    choice = solution.choice_for(name)
    move = choice.move if choice else Move.KEEP
    if move is Move.DROP:
        return None
    if choice and move is Move.REBUILD and not choice.member.rebuild:
        return f"take the wheel of {name} for {solution.release}"
    if move is Move.REBUILD:
        return f"rebuild {name} against {solution.release}"
    if move is Move.REMOVE:
        return f"uninstall {name}, which {solution.release} does not need"
    if choice and move is Move.INSTALL:
        assert choice.new is not None
        text = f"use {name} {_with_build(choice.new, choice.member.release)} on {solution.release}"
        how = _source_of(choice, solution)
    elif finding.requirements and not solution.moves_framework:
        text, how = f"use {series(finding.requirements)}", ""
    elif solution.moves_framework:
        text, how = f"use {solution.release}", _source_of_framework(solution)
    else:
        return None
    return f"{text}, {how}" if how and says_how else text


def _source_of_framework(solution: Solution) -> str:
    if solution.index_url:
        return f"from {solution.index_url}"
    return _ELSEWHERE[solution.group.channel].format(name=solution.group.name)


def _source_of(choice: Choice, solution: Solution) -> str:
    if choice.index_url:
        return f"from {choice.index_url}"
    if choice.published and choice.published.is_stored:
        if choice.source:
            return f"from {choice.source[-1]}"
        return "from where its wheels are kept" if choice.is_from_elsewhere else ""
    if not choice.is_from_elsewhere:
        return "from PyPI" if choice.member.channel is Channel.OTHER_INDEX else ""
    return _ELSEWHERE[choice.member.channel].format(name="it") or _source_of_framework(solution)


# The whole plan


def word_plan(plan: Plan, catalog: Catalog) -> WordedPlan:
    problem = plan.problem
    root = (problem.environment or problem.stack.environment).root
    blockers = []
    for blocker in plan.blockers:
        package = result.Package(blocker.release.name, blocker.release.text)
        blockers.append(result.Blocker(package, _why(blocker, problem, catalog)))
    commands = tuple(shown_commands(plan.commands, root))
    pins, unpinned = _end_state(plan, catalog)
    changes: list[tuple[str, str, str]] = []
    for solution in plan.solutions:
        changes += _changes(solution, plan)
    alternative = None
    if other := plan.alternative:
        alternative = _describe_alternative(plan, other), shown_commands(other.commands, root)
    indexes = tuple(solution.index_url for solution in plan.solutions if solution.index_url)
    instructions = [
        *_unknown_releases(plan, catalog),
        *_wheels_to_look_for(plan, catalog),
        *_unjudged(plan),
        *_later_releases(plan),
        *(f"This leaves a package broken: {_why(it, problem, catalog)}" for it in plan.left_broken),
    ]
    for group in problem.groups:
        for member in group.members:
            if cause := catalog.failures.get((member.name, member.place)):
                instructions.append(f"Releases of {member.name} could not be fetched: {cause}.")
    if plan.is_in_doubt:
        instructions.append("A check may still warn of a library that the import may not open.")
    if changes or plan.commands:
        instructions += plan.instructions
    answered = [finding for finding in problem.findings if finding.need or finding.repair(catalog)]
    return WordedPlan(
        result.Plan(problem.stack.label, pins, commands, tuple(blockers), unpinned, indexes),
        plan.exists,
        _headline(plan, len(changes)),
        changes,
        instructions,
        alternative,
        len(answered),
    )


def _headline(plan: Plan, changes: int) -> str:
    if not plan.exists:
        unknown = []
        for blocker in plan.blockers:
            if blocker.obstacle is Obstacle.UNKNOWN_RELEASES:
                unknown.append(blocker.release.name)
        if unknown:
            return f"no plan: abicheck does not know the other releases of {series(unknown)}"
        findings = plan.problem.findings
        if findings and all(finding.is_unsure and not finding.is_fatal for finding in findings):
            return "no plan: no set of versions is free of that warning, and the import may work"
        return "no plan: no set of versions makes everything work"
    if changes:
        return f"plan: {count(changes, 'change')}"
    if plan.commands:
        return "plan: no version changes"
    builds = [str(it.release) for it in plan.solutions if it.build.has_framework]
    packages = {choice.member.name for choice in _choices(plan) if choice.member.is_judged}
    if not builds:
        return "nothing to do: there is no framework or op package"
    if not packages:
        return f"nothing to do: no op package was checked beside {series(builds)}"
    everything = series([*builds, count(len(packages), "op package")])
    if plan.problem.has_ignored_findings:
        return f"nothing to do: {everything} have no fault but what is ignored"
    return f"nothing to do: {everything} work together"


def _choices(plan: Plan) -> Iterator[Choice]:
    for solution in plan.solutions:
        yield from solution.choices


def _end_state(plan: Plan, catalog: Catalog) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the pins that are safe to give to an installer, and the releases that have none."""
    pins, unpinned = [], []
    for release, distribution in _releases(plan):
        pin = pin_of(distribution, catalog) if distribution else release.pin
        is_safe = distribution is not None or catalog.is_public(release.name)
        if pin and is_safe and masked(pin) == pin:
            pins.append(pin)
        else:
            unpinned.append(release.pin)
    for choice in _choices(plan):
        member = choice.member
        if not _is_from_its_page(choice):
            if (
                choice.move is Move.KEEP
                and member.release is None
                and catalog.is_public(member.name)
            ):
                pins.append(spelled(member.name, member.allowed or SpecifierSet()))
            continue
        link = f"{member.name} @ {member.url}"
        source = f"{member.name}=={member.release.public}" if member.release else member.name
        if choice.move is Move.KEEP and "://" in link and masked(link) == link:
            pins.append(link)
        elif choice.move is Move.REBUILD and catalog.known_package(member.name).wheels == "none":
            pins.append(source)  # PyPI's source is built for the planned framework.
        else:
            unpinned.append(source)
    for solution in plan.solutions:
        for name, versions in solution.bounds.items():
            if catalog.is_public(name):
                pins.append(spelled(name, versions))
    return tuple(dict.fromkeys(pins)), tuple(dict.fromkeys(unpinned))


def _releases(plan: Plan) -> Iterator[tuple[Release, Distribution | None]]:
    """Yields each release, with the installed distribution if it comes from there again."""
    for solution in plan.solutions:
        if solution.build.has_framework:
            yield solution.release, solution.build.distribution
        for choice in solution.choices:
            kept = choice.member.distribution
            source = direct_source(kept) if kept else None
            leaves_its_wheel = choice.move is Move.REBUILD and source and source.is_wheel
            if choice.move is Move.INSTALL or leaves_its_wheel:
                kept = None
            if choice.release and choice.release.text and not _is_from_its_page(choice):
                yield choice.release, kept


def _is_from_its_page(choice: Choice) -> bool:
    """Whether it is a pin of a wheel that no index has, before the plan or after it."""
    is_linked = choice.member.url is not None and choice.move is Move.KEEP
    return is_linked or (choice.move is Move.REBUILD and not choice.member.rebuild)


def _changes(solution: Solution, plan: Plan) -> Iterator[tuple[str, str, str]]:
    """Yields each name, its change, and where or how to make that."""
    group, new, problem = solution.group, solution.release, plan.problem
    is_manual = not plan.knows_sources
    if solution.moves_framework and not _follows(group.name, group.pick, solution):
        target = _with_build(new, group.release) if new.name == group.name else str(new)
        how = _source_of_framework(solution) if is_manual else ""
        yield group.name, _arrow(group.release, target), _where(group.place, how, group.pick)
    # An earlier command must ask for the same framework as the packages that it installs.
    replaced = group.pick.replaces if group.pick else None
    if replaced and any(
        choice.new and choice.member.place.line <= replaced.place.line
        for choice in solution.choices
    ):
        yield group.name, _arrow(replaced.release, new.text), str(replaced.place)
    for choice in solution.choices:
        member = choice.member
        if choice.move is Move.KEEP or _follows(member.name, member.pick, solution):
            continue
        if choice.new:
            how = _source_of(choice, solution) if is_manual else ""
            where = _where(member.place, how, member.pick)
            yield (
                member.name,
                _arrow(member.release, _with_build(choice.new, member.release)),
                where,
            )
        elif choice.move is Move.REBUILD:
            what = "rebuild from source" if member.rebuild else f"take its wheel for {new}"
            yield member.name, what, _where(member.place, "")
        else:
            yield member.name, "remove", _where(member.place, "")
    for name, place in group.rivals:
        if name != new.name:
            yield name, "remove", _where(place, "")
    for name, versions in solution.bounds.items():
        if name in solution.displaced:
            distribution = problem.distributions.get(name)
            how = ""
            if distribution and distribution.installer == "conda":
                how = _ELSEWHERE[Channel.CONDA]
            target = spelled("", versions).removeprefix("==")
            yield name, _arrow(problem.versions[name], target), how


def _with_build(new: Release, old: Release | None) -> str:
    """Returns a version, with what tells it from the old one if the two are spelled alike."""
    if old is None or old.text != new.text:
        return new.text
    if new.channel is Channel.CONDA:
        return f"{new.text} of conda's"
    return (
        f"{new.text} for {new.variant.device}"
        if new.variant.accelerator
        else f"{new.text} of PyPI's"
    )


def _arrow(old: Release | None, new: str) -> str:
    return f"{old.text} -> {new}" if old else f"add {new}"


def _follows(name: str, pick: Pick | None, solution: Solution) -> bool:
    """Whether the file does not name it, and a release that the file does name pins it exactly."""
    if pick is None or not pick.brought_by or pick.asked or solution.index_url:
        return False
    for choice in solution.choices:
        for line in choice.requires if choice.release else ():
            if required_name(line) == name and "==" in line.partition(";")[0]:
                return not needs_extra(line)
    return False


def _where(place: Place, how: str, pick: Pick | None = None) -> str:
    where = "" if place is NOWHERE else str(place)
    if pick and pick.brought_by and not pick.asked:
        where = "add a pin"
    return ", ".join(filter(None, (where, how)))


def _wheels_to_look_for(plan: Plan, catalog: Catalog) -> Iterator[str]:
    """A wheel from a package's own page takes seconds, where its build may take hours."""
    for solution in plan.solutions:
        for choice in solution.choices:
            member, build = choice.member, solution.build
            if choice.move is not Move.REBUILD:
                continue
            variant = build.variant._replace(cxx11_abi=build.cxx11_abi)
            known, release = catalog.known_package(member.name), member.release
            where = wheel_to_look_for(
                known, release.public if release else "", build.release, variant
            )
            if where and member.rebuild:
                yield f"To save building {member.name}, {where}"
            elif where:
                yield f"For {member.name}, {where}"
            if not member.rebuild:
                supply = Supply(Installer(), build.framework, catalog)
                if command := supply.rebuild_public(member.name, release.text if release else None):
                    yield f"If there is no such wheel, build it afterwards: {command}"


def _unknown_releases(plan: Plan, catalog: Catalog) -> Iterator[str]:
    """Where the framework moves to suit a package, another release of that may do instead."""
    for solution in plan.solutions:
        names = []
        for choice in solution.choices:
            member = choice.member
            if member.has_unknown_releases and not member.works and not member.rebuild:
                names.append(member.name)
        if names and solution.moves_framework:
            yield (
                f"abicheck does not know the other releases of {series(names)}. "
                f"One of those may work with {solution.group.release}."
                + ("" if catalog.remote else " `abicheck plan --fetch` looks for one.")
            )


def _unjudged(plan: Plan) -> Iterator[str]:
    names = []
    for choice in _choices(plan):
        if not choice.published and (choice.new or not choice.member.is_judged):
            names.append(choice.member.name)
    if names:
        yield f"The catalog cannot speak for {series(names)}, so check again once it is installed."


def _later_releases(plan: Plan) -> Iterator[str]:
    for solution in plan.solutions:
        if names := [name for name, bounds in solution.plain_bounds.items() if name in bounds]:
            yield (
                f"The rest rules NumPy 1 out. abicheck has not read the later releases of "
                f"{series(names)}, so check again afterwards."
            )


def _describe_alternative(plan: Plan, other: Plan) -> str:
    builds = [str(solution.release) for solution in other.solutions]
    moves, dropped = [], []
    for choice in _choices(other):
        if choice.move is Move.INSTALL:
            moves.append(str(choice.new))
        elif choice.move is Move.REBUILD:
            moves.append(f"{choice.member.name} rebuilt")
        elif choice.move is Move.DROP:
            dropped.append(choice.member.name)
    if not plan.exists:
        rest = series(builds + moves, 9)
        return f"Without {series(dropped, 9)}, the rest would work with {rest}."
    if not moves and not any(choice.member.rebuild for choice in _choices(plan)):
        return f"To keep the op packages as they are, use {series(builds)} instead."
    if not moves:
        return f"To rebuild nothing, use {series(builds)} instead."
    return f"To keep {series(builds)} instead, use {series(moves, 9)}."


def _why(blocker: Blocker, problem: Problem, catalog: Catalog) -> str:
    release, obstacle, requirement = blocker.release, blocker.obstacle, blocker.requirement
    name, builds = str(release).strip(), _named(blocker.builds, catalog)
    if blocker.finding:
        wording = blocker.finding.wording()
        example = "".join(f" ({line})" for line in wording.files[:1])
        return (
            f"{wording.headline}{example}. No choice of versions fixes that; see `abicheck check`."
        )
    if obstacle is Obstacle.UNJUDGED:
        fetch = "" if catalog.remote else " With --fetch, its releases are read."
        return f"{name} was not judged, so nothing shows that it works with another release.{fetch}"
    if obstacle is Obstacle.REQUIRES:
        return f"{name} requires {requirement}, and the others would need {blocker.needs}."
    if obstacle is Obstacle.ITS_METADATA:
        return (
            f"{name} requires {requirement}. Only that holds it back: with an override of the "
            f"requirement, it would load into {builds}."
        )
    if obstacle is Obstacle.UNSURE:
        return (
            f"{name} loads into {builds} too, but nothing says which release it was built for, "
            "or that it works there."
        )
    if obstacle is Obstacle.OTHER_DEVICE:
        device = release.variant._replace(toolkit=release.variant.cuda_major).device
        allow = "Give --driver or --gpu to allow another device."
        return f"There is no build of {builds} for {device}. {allow}"
    if obstacle is Obstacle.NO_KERNELS:
        return f"{builds} cannot use {problem.hardware}."
    python = f"Python {problem.target.python}" if problem.target.python else "any Python"
    hardware = f" and {problem.hardware}" if problem.hardware else ""
    if obstacle is Obstacle.NO_BUILD:
        if not builds:
            return f"The catalog has no release of {release.name} in that range."
        return f"There is no wheel of {builds} for {python} on this system{hardware}."
    if obstacle is Obstacle.ITS_RELEASES:
        if builds:
            text = (
                f"The usable releases of {release.name} for {python}{hardware} fit only {builds}."
            )
        else:
            system = f"{python} on this system{hardware}"
            text = f"No allowed release of {release.name} for {system} fits a catalogued framework."
    elif builds:
        text = f"{name} fits only {builds}."
    else:
        there = f" for {problem.hardware}" if problem.hardware else ""
        text = f"{name} fits no catalogued release{there}, so it must be rebuilt or replaced."
    if obstacle is Obstacle.UNKNOWN_RELEASES:
        text += " The catalog does not have its other releases, and one of those may work."
        if catalog.remote is None:
            text += " `abicheck plan --fetch` looks for one."
    if requirement:
        text += f" It requires {requirement}, and an override of that would not make it fit."
    return text


def _named(builds: Sequence[Build], catalog: Catalog) -> str:
    twins, others = [], []
    for build in builds:
        if twin := catalog.twin_of(build):
            twins.append(twin)
        else:
            others.append(str(build))
    return "; ".join(filter(None, (catalog.describe(twins), *others)))
