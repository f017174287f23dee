"""The solver: from a checked Stack to a Plan that the same check has passed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.installers import Installer
from abicheck_ops.environments.stack import Pin, Stack, Target
from abicheck_ops.errors import InputError
from abicheck_ops.findings.checkup import Checker, Checkup, Result
from abicheck_ops.findings.finding import Finding, Need, Remedy
from abicheck_ops.frameworks.build import Build
from abicheck_ops.inputs import HowToRead
from abicheck_ops.packages.requirements import applicable, joined
from abicheck_ops.phrases import series
from abicheck_ops.solve.blockers import Blockers
from abicheck_ops.solve.goal import Goal
from abicheck_ops.solve.managers import Manager
from abicheck_ops.solve.more_releases import fetch_other_releases
from abicheck_ops.solve.options import Rules, unstated_bounds
from abicheck_ops.solve.plain_packages import with_plain_packages
from abicheck_ops.solve.plan import Blocker, Choice, Move, Plan, Solution
from abicheck_ops.solve.problem import Fit, Group, Member, Problem, make_problem
from abicheck_ops.solve.projects import manager_for
from abicheck_ops.solve.search import Attempt, Search
from abicheck_ops.trials.hosts import NamedHosts
from abicheck_ops.versions import Channel, allows, spelled

# Checks the Stack that some solutions lead to, on the last one's build. It returns the names of the
# distributions that fail there.
Prove = Callable[[Sequence[Solution]], Collection[str]]


def plan_for_stack(checkup: Checkup, checker: Checker, goal: Goal | None) -> Plan | None:
    """Plans for a whole Stack.

    `goal` is None for `check`, which has no plan where it has no framework to speak of.
    """
    if goal or any(finding.counts for finding in checkup.findings):
        checkup = _with_whole_environment(checkup, checker)
    problem = _problem_with_fetched_releases(checkup, checker, goal or Goal())
    if not problem.groups and any(result.untried for result in checkup.results):
        return None  # Its `no-host` error says what to do.
    has_unknown_framework = any(group.is_unknown for group in problem.groups)
    if goal is None and (has_unknown_framework or not (problem.groups or problem.plain_findings)):
        return None
    goal = goal or Goal()
    _require_known(problem, goal)
    catalog = checker.session.catalog
    rules = Rules(problem, goal, manager_for(problem, catalog), catalog)
    return _solve(rules, checker)


def both_ways(checkup: Checkup, checker: Checker, goal: Goal, host: Result | None = None) -> Plan:
    """Plans for a question with no files to change: a log, or a Stack on a host that was named.

    Which side can move is not known, so the Plan has an alternative wherever there is one.
    """
    problem = _problem_with_fetched_releases(checkup, checker, goal, host)
    catalog = checker.session.catalog
    rules = Rules(problem, goal, Manager(problem, catalog), catalog)
    return _solve(rules, checker, wants_alternative=True, wants_blockers=False)


def _problem_with_fetched_releases(
    checkup: Checkup, checker: Checker, goal: Goal, host: Result | None = None
) -> Problem:
    problem, catalog = make_problem(checkup, checker, host), checker.session.catalog
    if catalog.remote is None:
        return problem
    fetch_other_releases(problem, goal, catalog, catalog.remote)
    return make_problem(checkup, checker, host)


def reinstall_command(releases: Sequence[Published], target: Target, catalog: Catalog) -> str:
    """Returns the command that gets a framework again, and any op packages that work with it."""
    bounds = []
    for published in releases:
        lines = published.unstated_requirements
        if framework := catalog.framework_named(published.name):
            lines = [*lines, *framework.unstated_requirements(published.version)]
        requires = applicable(published.requires, target)
        bounds.append(unstated_bounds(published.name, requires, lines, target, catalog))
    pins = [published.release.pin for published in releases]
    rest = [spelled(name, versions) for name, versions in joined(*bounds).items()]
    return Installer().install("--force-reinstall", *pins, *rest)


def _solve(
    rules: Rules, checker: Checker, wants_alternative: bool = False, wants_blockers: bool = True
) -> Plan:
    """A plan with no warning is best. One that may fail still beats a Stack that surely does."""
    proof = _Proof(rules.problem, checker)
    plan = Solver(rules, proof.failures).plan(wants_alternative, wants_blockers)
    needs_a_plan = rules.problem.has_error or rules.goal.to
    if not plan.exists and proof.doubted and needs_a_plan:
        proof.accepts_doubt = True
        second = Solver(rules, proof.failures).plan(wants_alternative, wants_blockers=False)
        if second.exists:
            plan = second
    return replace(plan, is_in_doubt=any(solution in proof.doubted for solution in plan.solutions))


class Solver:
    """Solves one framework at a time."""

    def __init__(self, rules: Rules, prove: Prove) -> None:
        self._rules = rules
        self._problem = rules.problem
        self._prove = prove

    def plan(self, wants_alternative: bool = False, wants_blockers: bool = True) -> Plan:
        rules = self._rules
        best: list[Solution] = []
        other_way: list[Solution] = []
        blockers: list[Blocker] = []
        leads: dict[str, Remedy] = {}
        exists = True
        for group in self._problem.groups:
            search = Search(_after(best, group), rules)
            if search.needs_nothing:
                best.append(search.as_it_is())
                other_way.append(best[-1])
                continue
            attempt = self._proven(search, best, lambda build: True)
            if attempt and attempt.works:
                if search.name_to_upgrade:
                    blockers += Blockers(search, rules).holding_back(attempt.solution.build)
                other = self._other_way(search, best, attempt.solution, wants_alternative)
                other_way.append(other or attempt.solution)
            else:
                exists = False
                leads.update(Blockers(search, rules).leads())
                blockers += Blockers(search, rules).of_conflict() if wants_blockers else []
            if attempt and not attempt.objections:
                best.append(attempt.solution)
        if not exists:
            partial_plan = self._without_dropped(best)
            return Plan(
                self._problem,
                exists=False,
                blockers=blockers,
                alternative=partial_plan,
                leads=leads,
            )
        plan = self._completed(best)
        if not plan.exists:
            return plan
        alternative = self._completed(other_way) if other_way != best else None
        if alternative and not alternative.exists:
            alternative = None
        return replace(plan, blockers=blockers, alternative=alternative)

    def _completed(self, solutions: Sequence[Solution]) -> Plan:
        """Adds the plain packages. One that stays broken stops a plan only if that is an error."""
        solutions, blockers = with_plain_packages(solutions, self._rules)
        plan = replace(self._carried_out(solutions), left_broken=blockers)
        has_steps = plan.commands or any(solution.has_changes for solution in solutions)
        fixed = {name for solution in solutions for name in solution.plain_bounds}
        has_error = False
        for finding in self._problem.plain_findings:
            is_answered = finding.package_name in fixed or finding.repair(self._rules.catalog)
            has_error |= finding.severity == "error" and not is_answered
        if blockers and (has_error or not has_steps):
            return Plan(self._problem, exists=False, blockers=blockers)
        return plan

    def _proven(
        self, search: Search, earlier: Sequence[Solution], is_wanted: Callable[[Build], bool]
    ) -> Attempt | None:
        """Returns the best attempt on the wanted builds that the check passes."""
        while attempt := search.best(list(filter(is_wanted, search.candidates))):
            failing = () if attempt.objections else self._prove([*earlier, attempt.solution])
            if not failing:
                return attempt
            search.rule_out(attempt.solution, failing)
        return None

    def _other_way(
        self, search: Search, earlier: Sequence[Solution], best: Solution, is_wanted: bool
    ) -> Solution | None:
        """Returns the solution that keeps the side which the best one changes."""
        current = search.group.current
        if self._rules.goal.to or self._rules.manager.restores_lock([best]):
            return None
        # A rebuild may be out of the user's reach.
        has_use = best.names_to(Move.REBUILD) or (is_wanted and not best.keeps_packages)
        if best.moves_framework:
            attempt = self._proven(search, earlier, lambda build: build is current)
        elif has_use:

            def keeps_packages(build: Build) -> bool:
                return build is not current and search.keeps_every_package(build)

            attempt = self._proven(search, earlier, keeps_packages)
            if attempt and not attempt.solution.keeps_packages:
                return None
        else:
            return None
        return attempt.solution if attempt and attempt.works else None

    def _carried_out(self, solutions: Sequence[Solution]) -> Plan:
        manager = self._rules.manager
        commands = manager.commands(solutions)
        instructions = manager.instructions(solutions, commands)
        return Plan(self._problem, solutions, commands, instructions, manager.knows_sources)

    def _without_dropped(self, solutions: Sequence[Solution]) -> Plan | None:
        """Dropping a package helps only if the framework is sound and some package is left."""
        rest = []
        for solution in solutions:
            left = [choice for choice in solution.choices if choice.move is not Move.DROP]
            rest.append(solution._replace(choices=left))
        has_packages_left = any(solution.choices for solution in rest)
        if len(rest) < len(self._problem.groups) or not has_packages_left:
            return None
        # Whether to give a package up is for the user to say, so no command removes it.
        return replace(self._carried_out(rest), solutions=solutions)


def _after(solutions: Sequence[Solution], group: Group) -> Group:
    """A package with ops for two frameworks is settled with the first, and the second follows."""
    members = []
    for member in group.members:
        for solution in solutions:
            if choice := solution.choice_for(member.name):
                member = _settled(member, choice, group)
        members.append(member)
    return replace(group, members=members)


def _settled(member: Member, choice: Choice, group: Group) -> Member:
    published = choice.published
    if published is None:
        return replace(member, channel=Channel.FILES)
    has_ops_for_it = not published.fits.keys().isdisjoint(group.framework.catalogued)

    def fit(build: Build) -> Fit:
        return Fit.YES if published.suits(build) or not has_ops_for_it else Fit.NO

    works = group.current is not None and fit(group.current) is Fit.YES
    return Member(member.name, choice.new, Channel.FILES, works=works, fit=fit)


def _with_whole_environment(checkup: Checkup, checker: Checker) -> Checkup:
    """A plan must suit the op packages outside PATH too."""
    stack = checkup.stack
    environment = None
    for result in checkup.results:
        if result.host and result.build and result.build.source == "installed":
            environment = environment or result.build.environment
    if environment is None or stack.is_portable:
        return checkup
    covered = {file.path for file in stack.libraries[0].files}
    for whole in checker.session.inputs.read_all([environment], HowToRead(), []):
        if not covered.issuperset(file.path for file in whole.libraries[0].files):
            stack = replace(stack, libraries=[*stack.libraries, *whole.libraries])
    return checkup if stack is checkup.stack else checker.check(stack, NamedHosts())


def _require_known(problem: Problem, goal: Goal) -> None:
    label = problem.stack.label
    names: set[str] = set()
    for group in problem.groups:
        if group.is_unknown:
            cause = f"the catalog lacks its {group.name} ({group.place}), so no plan can be made"
            raise InputError(label, cause)
        names_framework = group.framework.distributions.fullmatch
        if len(named := list(filter(names_framework, goal.to))) > 1:
            raise InputError(label, f"--to names {series(named)}, which are one framework")
        names.update(filter(names_framework, (*goal.to, *goal.keep)))
        names.update(member.name for member in group.members)
    for name in goal.to.keys() - names:
        raise InputError(label, f"--to names {name}, and it has no such framework or op package")
    for name in goal.keep - names - problem.versions.keys():
        raise InputError(label, f"--keep names {name}, and it has no such distribution")


# The proof


class _Proof:
    """Runs the user's own check on each planned Stack."""

    def __init__(self, problem: Problem, checker: Checker) -> None:
        self._stack = problem.stack
        self._checker = checker
        self._before = {(finding.rule, finding.release) for finding in problem.findings}
        # A doubt is a warning that a library cannot load, which the import may never open.
        self.accepts_doubt = False
        self.doubted: list[Solution] = []

    def failures(self, solutions: Sequence[Solution]) -> set[str]:
        catalog = self._checker.session.catalog
        # The packages were chosen for the build that an undo goes back to.
        is_undo = solutions[-1].is_undo and solutions[-1].keeps_packages
        failing = set()
        for finding in self._findings(solutions):
            is_new = (finding.rule, finding.release) not in self._before
            if finding.is_about_plain_package:
                continue  # Those are seen to afterwards.
            if not (finding.counts and _spoils(finding, is_new, catalog)):
                continue
            is_doubt = finding.is_unsure and not finding.is_fatal
            if is_doubt:
                self.doubted.append(solutions[-1])
            if not (is_doubt and (is_undo or self.accepts_doubt)):
                failing.add(finding.package_name)
        return failing

    def _findings(self, solutions: Sequence[Solution]) -> list[Finding]:
        solution = solutions[-1]
        build = solution.build
        if solution.group.repairs and solution.names_to(Move.INSTALL):
            # What it is now says nothing of what it will be once it is repaired.
            catalog = self._checker.session.catalog
            if twin := catalog.twin_of(build):
                published = catalog.builds_beside(twin).published[twin]
                build = catalog.build_of(build.release, published) if solution.index_url else twin
        checkup = self._checker.check(planned_stack(self._stack, solutions), NamedHosts([build]))
        for result in checkup.results:
            if result.build is build:
                return result.findings
        raise checkup.errors[0]


def _spoils(finding: Finding, is_new: bool, catalog: Catalog) -> bool:
    """Whether a finding in a planned Stack means that the plan does not work."""
    if finding.need in (Need.OTHER_RELEASE, Need.BOUNDS) or (finding.spoils_plan and is_new):
        return True
    if finding.severity != "error" or finding.need is Need.ONE_FRAMEWORK:
        return False
    # A catalogued build is tried without what it would bring to the machine.
    return not (finding.blames_machine or finding.repair(catalog))


def planned_stack(stack: Stack, solutions: Sequence[Solution]) -> Stack:
    """Returns the Stack with its op packages changed. The framework is given as the host.

    What the check could not judge is left out: a package that is yet to be built, and one that
    must come from conda or an unknown index.
    """
    pins, removed = [], set(stack.removed)
    exact = {pin.name: pin.release for pin in (*stack.constraints, *stack.pins) if pin.release}
    for solution in solutions:
        for choice in solution.choices:
            member = choice.member
            is_other_build = member.channel is Channel.CONDA or (
                member.channel is Channel.OTHER_INDEX and not solution.group.has_known_source
            )
            if choice.move is Move.KEEP and not (is_other_build and solution.moves_framework):
                continue
            removed.add(member.name)
            published = choice.published
            if choice.new and published and published.is_stored:
                pins.append(Pin.of(choice.new)._replace(record=published.file))
            elif choice.new and published and not choice.is_from_elsewhere:
                pins.append(Pin.of(choice.new))
        for name, versions in solution.bounds.items():
            present = exact.get(name)
            if not (present and allows(versions, present.text)):
                removed.add(name)
                pins.append(Pin(name, versions))
    pins += [pin for pin in stack.pins if pin.name not in removed]
    constraints = [pin for pin in stack.constraints if pin.name not in removed]
    return replace(stack, pins=pins, constraints=constraints, removed=removed)
