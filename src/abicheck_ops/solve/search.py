"""Finds the cheapest build of one framework, with a release of each op package to go with it.

An op package depends on little but the framework's release. So the search takes the builds in turn,
the most promising first. On each, every package tries its options in order of cost, and goes back
when a later package is left with none. All other dependencies are left to the installer.

It works from the catalog's index, and from what is known of the releases that are there. The
solver then has the check prove its answer, and rules out whatever fails.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from abicheck_ops.environments.distributions import required_name
from abicheck_ops.findings.finding import Finding
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.requirements import NO_BOUNDS, Bounds, agree, applicable, joined
from abicheck_ops.solve.dependants import Dependants
from abicheck_ops.solve.devices import OtherBuilds
from abicheck_ops.solve.options import Cost, Option, Options, Rules, pin_bounds
from abicheck_ops.solve.plan import Blocker, Choice, Move, Solution
from abicheck_ops.solve.problem import Fit, Group, Member
from abicheck_ops.versions import Channel, allows, exactly, minor_numbers

_MOST_STEPS = 200  # on one build, once there is an answer; the first answer is nearly always best


class Attempt(NamedTuple):
    """The best that can be done on one build."""

    solution: Solution
    rank: tuple[object, ...]  # the lowest is best
    objections: Sequence[Blocker]  # of other distributions, to what it changes
    unmet: Collection[Member]  # the packages that have no option, in order

    @property
    def works(self) -> bool:
        return not self.unmet and not self.objections


class _State(NamedTuple):
    """The options that are taken so far."""

    asked: Bounds  # what the installer will be asked to meet
    staying: Bounds  # the versions of the framework and the op packages that stay
    held: Bounds = NO_BOUNDS  # what those op packages require
    taken: tuple[Option, ...] = ()
    cost: Cost = Cost()


class Search:
    def __init__(self, group: Group, rules: Rules) -> None:
        self.group = group
        self._rules = rules
        self._goal = rules.goal
        self.catalogued = rules.catalog.builds_of(group.framework, rules.problem.stack.machine)
        if group.current:
            self.catalogued = rules.catalog.builds_beside(group.current)
        self.name_to_upgrade = ""  # the name by which `--to` asks for this framework, if it does
        for name in rules.goal.to:
            if group.framework.distributions.fullmatch(name):
                self.name_to_upgrade = name
        self._locked = rules.manager.locked.get(group.name)
        self._builds = OtherBuilds(group, self.catalogued, rules.problem.hardware, rules.catalog)
        self._brought: dict[str, Options] = {}
        self._attempts: dict[Build, Attempt] = {}
        self._ruled_out: set[Build] = set()

    # Whether there is anything to search for

    @property
    def needs_nothing(self) -> bool:
        group, goal = self.group, self._goal
        if group.current is None or group.stuck or self.must_move or self.name_to_upgrade:
            return False
        for member in group.members:
            if not member.works or member.name in goal.to or member.name in goal.replace:
                return False
        if group.is_upset:
            return False
        # A file is yet to be installed, so its ranges must also admit what the build needs.
        is_installed = self._rules.problem.environment is not None
        return is_installed or not any(self.dependants.objections(self._unstated(group.current)))

    def as_it_is(self) -> Solution:
        """For a group that needs nothing."""
        assert self.group.current is not None
        choices = [Choice(member, Move.KEEP) for member in self.group.members]
        build = self.group.current
        return Solution(
            self.group, build, choices, self._unstated(build), index_url=self._index(build)
        )

    def _index(self, build: Build) -> str:
        label = self.group.label_of(build)
        return self._builds.variants.index_for(label) if label else ""

    @cached_property
    def must_move(self) -> bool:
        """A framework from conda, or from an unknown index, is never changed just to suit a GPU."""
        group = self.group
        if group.must_move:
            return True
        if group.unfit is None or not group.has_known_source:
            return False
        return any(self.installs(it) and self._builds.of(it) for it in self.catalogued.builds)

    @property
    def stuck(self) -> Finding | None:
        """The framework's own error, if no other release of it will fix that."""
        unfit = self.group.unfit
        if unfit and unfit.severity == "error" and not self.must_move:
            return unfit
        return self.group.stuck

    # The builds to choose among

    @cached_property
    def in_range(self) -> list[Build]:
        """The catalogued builds that may be chosen, whether or not they install here."""
        group = self.group
        if group.current and not self._goal.keep.isdisjoint((group.name, group.framework.module)):
            return []
        may_rename = group.channel is Channel.PYPI and group.allowed is None
        name = group.name if group.name in group.framework.catalogued else group.framework.module
        builds = []
        for build in self.catalogued.builds:
            published = self.catalogued.published[build]
            is_allowed = self._meets_goal(build) and allows(group.allowed, build.version)
            is_offered = not published.is_yanked or self._is_locked(build)
            if is_allowed and is_offered and (may_rename or build.name == name):
                builds.append(build)
        return builds

    @cached_property
    def _candidates(self) -> list[Build]:
        """Those that install and run here, and the current one. The newest is first."""
        current = self.group.current
        is_stuck = self.stuck is not None and self.stuck.is_about_hardware
        builds = []
        for release in self.in_range if self.group.has_known_source or not is_stuck else ():
            if self.installs(release):
                builds += self._builds.of(release)
        if current and not (self.stuck or self.must_move) and self._meets_goal(current):
            builds.append(current)
        return sorted(builds, key=lambda build: build.release.version, reverse=True)

    @property
    def candidates(self) -> list[Build]:
        return [build for build in self._candidates if build not in self._ruled_out]

    def installs(self, build: Build) -> bool:
        return self._rules.can_install(self.catalogued.published_as(build))

    def keeps_every_package(self, build: Build) -> bool:
        return all(options.fit(build) is not Fit.NO for options in self.options)

    def _meets_goal(self, build: Build) -> bool:
        """`tensorflow` stands for either distribution, as it does in most metadata."""
        if not self.name_to_upgrade:
            return True
        is_named = self.name_to_upgrade in (build.name, build.framework.module)
        return is_named and allows(self._goal.to[self.name_to_upgrade], build.version)

    def _is_locked(self, build: Build) -> bool:
        locked = self._locked
        return bool(locked and (locked.name, locked.public) == (build.name, build.release.public))

    # Ranking

    def best(self, builds: Sequence[Build]) -> Attempt | None:
        """Returns the best attempt on any of these, without trying those that cannot beat it."""
        hopes = []
        for build in builds:
            least = Cost()
            for options in self.options:
                least = least.plus(options.least_cost(build))
            hopes.append((self._rank(build, least, has_objections=False), build))
        best = None
        for hope, build in sorted(hopes, key=lambda pair: pair[0]):
            if best and best.rank < hope:
                break
            attempt = self.attempt(build)
            if best is None or attempt.rank < best.rank:
                best = attempt
        return best

    @property
    def attempts(self) -> list[Attempt]:
        """One for every candidate, the best first."""
        return sorted(map(self.attempt, self.candidates), key=lambda attempt: attempt.rank)

    def _rank(self, build: Build, cost: Cost, has_objections: bool) -> tuple[object, ...]:
        group = self.group
        moves = not self._is_locked(build) if self._locked else build is not group.current
        is_renamed = build.name != group.name
        age = self._ages[build]
        # Under `--to`, a later patch is not worth another distribution.
        minor_age = [-number for number in minor_numbers(build.version)]
        freshness = (minor_age, is_renamed, age) if self.name_to_upgrade else ()
        # Only PyPI's builds are catalogued, so a framework from elsewhere stays if it can.
        is_guess = moves and group.channel is not Channel.PYPI
        return (
            has_objections,
            cost.drops,
            cost.doubts,
            self.leaves_device(build),
            freshness,
            cost.staleness,
            is_guess,
            bool(group.label) and group.label_of(build) != group.label,
            cost.conflicts,
            cost.changes + moves,
            moves,
            self._distance(build),
            is_renamed,
            age,
        )

    def leaves_device(self, build: Build) -> bool:
        """Whether it is for another device than the user chose, which the machine may not have."""
        current = self.group.current
        if not (current and self.group.label) or self._rules.problem.hardware:
            return False
        old, new = current.variant, build.variant
        return (old.accelerator, old.cuda_major) != (new.accelerator, new.cuda_major)

    @cached_property
    def _ages(self) -> dict[Build, int]:
        return {build: age for age, build in enumerate(self._candidates)}

    def _distance(self, build: Build) -> list[int]:
        """For a GPU, the least change is best: tensorflow-cpu gives way to the same tensorflow."""
        current = self.group.current
        if current is None or not (self._rules.problem.hardware or self._goal.prefers_nearest):
            return []
        pairs = zip(minor_numbers(build.version), minor_numbers(current.version))
        steps = [abs(new - old) for new, old in pairs]
        return [*steps, build.release.version != current.release.version]

    def _is_undo(self, build: Build) -> bool:
        """Whether the framework was changed last, and this build is the one that it had been.

        The op packages were then chosen for this build, so none of them is in doubt on it.
        """
        current = self.group.current
        if self._is_locked(build):
            return True
        if current is None:
            return False
        was_upset = not all(agree(options.requires, met_by(current)) for options in self.options)
        return was_upset and all(agree(options.requires, met_by(build)) for options in self.options)

    # One build

    @cached_property
    def dependants(self) -> Dependants:
        rules = self._rules
        return Dependants(rules.problem, rules.goal.keep, rules.manager)

    @cached_property
    def options(self) -> list[Options]:
        """A package that requires others goes first, as vllm does before torchvision."""
        names = {member.name for member in self.group.members}

        def order(options: Options) -> tuple[int, str]:
            return -len(names & options.names_required), options.member.name

        every = [Options(member, self.group, self._rules) for member in self.group.members]
        return sorted(every, key=order)

    def rule_out(self, solution: Solution, names: Collection[str]) -> None:
        """Takes back the choices for these packages or, if none is a member, the whole build."""
        build = solution.build
        self._attempts.pop(build, None)
        is_explained = False
        for options in (*self.options, *self._brought.values()):
            choice = solution.choice_for(options.member.name)
            if choice and choice.move is not Move.DROP and options.member.name in names:
                options.rule_out(choice, build)
                is_explained = True
        if not is_explained:
            self._ruled_out.add(build)

    def attempt(self, build: Build) -> Attempt:
        if build not in self._attempts:
            self._attempts[build] = self._attempt(build)
        return self._attempts[build]

    def _attempt(self, build: Build) -> Attempt:
        state = self._cheapest(build)
        dependants, asked = self.dependants, state.asked
        kept = [option.requires for option in state.taken if option.choice.move is Move.KEEP]
        unstated = joined(self._unstated(build), *(option.unstated for option in state.taken))
        solution = Solution(
            self.group,
            build,
            [option.choice for option in state.taken],
            joined(unstated, dependants.bounds_to_carry(asked, kept)),
            dependants.displaced_by(asked),
            dependants.followers_upset_by(asked),
            self._is_undo(build),
            self._index(build),
        )
        objections = list(dependants.objections(asked))
        old_objections = len(list(dependants.objections(state.staying)))
        cost = state.cost.plus(Cost(conflicts=old_objections))
        dropped = [choice.member for choice in solution.choices if choice.move is Move.DROP]
        rank = self._rank(build, cost, bool(objections))
        return Attempt(solution, rank, objections, dict.fromkeys(dropped))

    def start(self, build: Build) -> _State:
        """An installer looks only at what it is asked to change."""
        unstated = self._unstated(build)
        if build is self.group.current:
            return _State(unstated, met_by(build))
        requires = self._rules.bounds(self.catalogued.published_as(build).requires)
        return _State(joined(requires, met_by(build), unstated), {})

    def _cheapest(self, build: Build) -> _State:
        """Searches depth first, and leaves any branch that cannot beat the best so far."""
        start = self.start(build)
        floors = self._floors(start, build)
        best: _State | None = None
        steps = 0
        # For each level of the search: the least that it can cost, and its remaining branches.
        levels = [(Cost(), iter([(start, self.options)]))]
        while levels and steps <= _MOST_STEPS:
            least, branches = levels[-1]
            is_hopeless = best is not None and least >= best.cost
            branch = None if is_hopeless else next(branches, None)
            if branch is None:
                levels.pop()
                continue
            state, waiting = branch
            if waiting:
                least = state.cost.plus(floors.get(waiting[0], Cost()))
                levels.append((least, self._branches(state, waiting, build)))
                steps += best is not None and least < best.cost
            elif best is None or state.cost < best.cost:
                best = state
        assert best is not None
        return best

    def _floors(self, start: _State, build: Build) -> dict[Options, Cost]:
        """Returns the least that each package can cost, together with all that come after it."""
        floors, total = {}, Cost()
        for options in reversed(self.options):
            first = next(self.steps(start, options, build), None)
            total = total.plus(first.cost._replace(conflicts=0) if first else Cost(drops=1))
            floors[options] = total
        return floors

    def _branches(
        self, state: _State, waiting: list[Options], build: Build
    ) -> Iterator[tuple[_State, list[Options]]]:
        """Yields each way to settle the first waiting package, with those that then wait."""
        options, *rest = waiting
        for following in self.steps(state, options, build):
            yield following, rest + self._brought_by(following, rest)
        if self._is_brought(options):
            yield state, rest  # It is left to the installer.
        else:
            drop = Option(Choice(options.member, Move.DROP), Cost(drops=1))
            yield state._replace(taken=(*state.taken, drop), cost=state.cost.plus(drop.cost)), rest

    def _is_brought(self, options: Options) -> bool:
        """Whether the package is not there now, and only a planned release would bring it in."""
        return self._brought.get(options.member.name) is options

    def steps(self, state: _State, options: Options, build: Build) -> Iterator[_State]:
        """Yields the state after each option that agrees with what is settled."""
        for option in options.on(build):
            if option.cost.doubts and self._is_undo(build):
                option = option._replace(cost=option.cost._replace(doubts=0))
            if self._is_brought(options):  # It is part of the change that brings it in.
                option = option._replace(cost=Cost())
            following = self._with(state, option)
            if following and not any(self.dependants.objections(asked_by(option))):
                yield following

    def _with(self, state: _State, option: Option) -> _State | None:
        choice, asked, cost = option.choice, asked_by(option), option.cost
        name = choice.member.name
        if choice.move is Move.REMOVE and (name in state.asked or name in state.held):
            return None
        if not all(agree(asked, bounds) for bounds in (state.asked, state.held, state.staying)):
            return None
        if choice.move is Move.KEEP:
            pin = pin_bounds(choice.release)
            if not (agree(option.requires, state.asked) and agree(pin, state.asked)):
                return None
            if not (agree(option.requires, state.staying) and agree(pin, state.held)):
                # They contradicted each other before, which only a resolver will not put up with.
                if self._rules.manager.resolves:
                    return None
                cost = cost._replace(conflicts=1)
            staying, held = joined(state.staying, pin), joined(state.held, option.requires)
            state = state._replace(staying=staying, held=held)
        return state._replace(
            asked=joined(state.asked, asked),
            taken=(*state.taken, option),
            cost=state.cost.plus(cost),
        )

    def _brought_by(self, state: _State, waiting: Sequence[Options]) -> list[Options]:
        """Returns the op packages that the last option brings in.

        The installer would take the newest of each, which may not suit the framework.
        """
        option, rules = state.taken[-1], self._rules
        if option.choice.move is not Move.INSTALL:
            return []
        settled = {taken.choice.member.name for taken in state.taken}
        settled.update(options.member.name for options in waiting)
        brought = []
        for name in option.requires:
            known = rules.catalog.known_package(name)
            is_op = known.framework == self.group.framework.key and known.wheels == "all"
            if is_op and name not in settled and name not in rules.problem.versions:
                if name not in self._brought:
                    self._brought[name] = Options(Member(name), self.group, rules)
                brought.append(self._brought[name])
        return brought

    def _unstated(self, build: Build) -> Bounds:
        """Returns what the build needs, and its metadata does not say."""
        group = self.group
        lines: list[str] = []
        if build is group.current:
            lines += group.unstated
            lines += [repair.installs for repair in group.repairs if repair.installs]
        is_pypis = build is not group.current or group.has_known_source
        if is_pypis and (twin := self._rules.catalog.twin_of(build)):
            lines += self.catalogued.published[twin].unstated_requirements
            lines += build.framework.unstated_requirements(build.version)
        if build is not group.current:
            problem = self._rules.problem
            for line in build.framework.companions(build.version):
                # One that is installed says this itself, in its metadata.
                name = required_name(line)
                if name in problem.versions and name not in problem.distributions:
                    lines.append(line)
        return applicable(lines, self._rules.problem.target)


def asked_by(option: Option) -> Bounds:
    """Returns all that an option adds to what the installer must meet."""
    if option.choice.move is not Move.INSTALL:
        return option.unstated
    return joined(option.requires, option.unstated, pin_bounds(option.choice.new))


def met_by(build: Build) -> Bounds:
    """A requirement on `tensorflow` is taken to be met by `tensorflow-cpu`, and the other way."""
    return dict.fromkeys(build.framework.catalogued, exactly(build.release))
