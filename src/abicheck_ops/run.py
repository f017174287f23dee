"""One whole run: PATHs -> Stacks -> trials -> findings -> solver -> report."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.against import named_hosts
from abicheck_ops.environments.environment import Environment
from abicheck_ops.errors import InputError, UsageError, collecting
from abicheck_ops.findings.checkup import Checker, Checkup, HowToCheck, Result
from abicheck_ops.findings.coverage import NOT_JUDGED
from abicheck_ops.inputs import HowToRead
from abicheck_ops.report.compose import Detail, compose_checks, compose_report
from abicheck_ops.report.worded import Answer, WordedCheck, WordedPlan, WordedReport
from abicheck_ops.session import Session
from abicheck_ops.solve.goal import Goal
from abicheck_ops.trials.hosts import NamedHosts

VERIFY_TIMEOUT = 30.0  # seconds for each library


class Options(NamedTuple):
    read: HowToRead = HowToRead()
    check: HowToCheck = HowToCheck()
    against: Sequence[str] = ()
    require_ops: bool = False
    goal: Goal | None = None  # for `abicheck plan`, which reports only its plans
    always_plans: bool = False  # whether a healthy Stack has a plan too
    detail: Detail = Detail()


def parse_python_version(text: str) -> str:
    if not (match := re.fullmatch(r"(3\.\d\d?)(\.\d+)?", text)):
        raise UsageError(f"{text!r} is not a version of Python, such as 3.12")
    return match[1]


def run(paths: Sequence[str | Environment], options: Options, session: Session) -> WordedReport:
    """With no paths, it checks the active environment. An error stops only its own part."""
    named = named_hosts(options.against, session, options.read)
    errors = list(named.errors)
    coverage = _Coverage()
    checks: list[WordedCheck] = []
    plans: list[WordedPlan] = []
    for stack in session.inputs.read_all(paths, options.read, errors):
        with collecting(errors, stack.label):
            checker = Checker(session, options.check, options.read.every_library)
            checkup = checker.check(stack, named, may_verify=True)
            if stack.is_used:  # An environment that its image never starts fails no gate.
                errors += checkup.errors
            coverage.add(checkup)
            answers: dict[Result, Answer] = {}
            with collecting(errors, stack.label):
                answers, plan = _solve(checkup, checker, named, options)
                plans += [plan] if plan else []
            if options.goal is None:
                checks += compose_checks(checkup, answers, checker, options.detail)
    errors += coverage.shortfalls(options)
    has_error = any(check.has_error for check in checks)
    for (name, place), cause in () if has_error else session.catalog.failures.items():
        errors.append(InputError(place.path or name, f"{name} could not be fetched: {cause}"))
    return compose_report(checks, plans, errors, options.check.hardware, session.catalog)


def _solve(
    checkup: Checkup, checker: Checker, named: NamedHosts, options: Options
) -> tuple[dict[Result, Answer], WordedPlan | None]:
    """Returns the solver's answer to each Result's findings, and the plan to show, if any."""
    stack = checkup.stack
    # A named host is a question about that host, and a wheel has no environment to fix.
    is_about_hosts = options.goal is None and (named.were_asked_for or stack.is_portable)
    if is_about_hosts:
        is_wanted = any(finding.counts and finding.need for finding in checkup.findings)
    else:
        is_in_trouble = any(finding.severity != "note" for finding in checkup.findings)
        is_wanted = bool(is_in_trouble or options.goal or options.always_plans)
    if not is_wanted or stack.environment.root.loader.unmodelled:
        return {}, None

    # The solver takes 15 ms to import, and a healthy check does not need it.
    from abicheck_ops.report.plans import answer_from, word_plan
    from abicheck_ops.solve.solver import both_ways, plan_for_stack

    answers = {}
    if is_about_hosts:
        for result in _results_to_answer(checkup, options.detail):
            on_host = both_ways(checkup, checker, Goal(), result)
            answers[result] = answer_from(on_host, is_shown=False)
        return answers, None
    plan = plan_for_stack(checkup, checker, options.goal)
    if plan is None:
        return {}, None
    answers = dict.fromkeys(checkup.results, answer_from(plan, is_shown=True))
    return answers, word_plan(plan, checker.session.catalog)


def _results_to_answer(checkup: Checkup, detail: Detail) -> list[Result]:
    """A text shows each kind of finding as it is on the last host, so only that needs its fixes."""
    last: dict[object, Result] = {}
    for result in checkup.results:
        for finding in result.findings:
            if result.host and finding.counts and finding.need:
                kind = result.host.framework, finding.package_name, finding.rule, finding.severity
                last[result if detail.is_exhaustive else kind] = result
    return list(dict.fromkeys(last.values()))


def _pins_were_judged(checkup: Checkup, result: Result) -> bool:
    """A framework that only an unjudged pin brings in does not count."""
    if not (checkup.stack.pins and result.host):
        return False
    if any(entry.claim and entry.claim.minors for entry in checkup.lookup.entries.values()):
        return True
    entry = checkup.lookup.entries.get(result.host.name)
    return not (entry and entry.pin.pick and entry.pin.pick.brought_by)


class _Coverage:
    """Notes how much of each PATH was judged, since a run that judged nothing must not pass."""

    def __init__(self) -> None:
        self._labels: dict[str, None] = {}
        self._has_ops = False
        self._judged: set[str] = set()  # the PATHs in which something was
        self._gaps: dict[str, bool] = {}  # those in which something was not, and if that is a pin

    def add(self, checkup: Checkup) -> None:
        stack = checkup.stack
        for result in checkup.results:
            self._labels[stack.label] = None
            libraries = result.libraries
            self._has_ops |= any(library.op_of for library in libraries)
            if result.is_judged:
                if libraries or stack.standing or _pins_were_judged(checkup, result):
                    self._judged.add(stack.typed)
            elif any(finding.rule is NOT_JUDGED for finding in result.findings):
                self._gaps[stack.typed] = bool(stack.pins)

    def shortfalls(self, options: Options) -> Iterator[InputError]:
        for path, is_pin in self._gaps.items():
            is_planned = is_pin and options.goal  # A plan takes a range as a constraint.
            if path not in self._judged and not is_planned:
                what = "frameworks and op packages" if is_pin else "op libraries"
                yield InputError(path, f"none of its {what} could be judged")
        if options.require_ops and self._labels and not self._has_ops:
            cause = "no op library was found, and --require-ops is set"
            yield InputError(", ".join(self._labels), cause)
