"""Plays a Reading out in one World: answers its questions, and sees which steps are taken.

Questions that nothing settles stay open, so the result for each step is a condition on those.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple, Protocol

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition, Conditions, variables_in
from abicheck_ops.imports.reading import NO_FACTS, Ask, Facts, Lost, Open, Question, Reading, Step


class Attempt(NamedTuple):
    """What the loader makes of one Open."""

    fails: bool | None = False  # None if that is not known
    is_absent: bool = False  # whether it fails because there is no such file
    messages: Sequence[str] = ()  # the loader says one of these
    brings: Sequence[object] = ()  # the libraries that it puts in the process, its own first
    # It works only if these are in the process already, each with whether it must be global.
    needs: Sequence[tuple[object, bool]] = ()
    may_have_them: bool = False  # whether they may be opened in a way that the reading missed


class World(Protocol):
    """One build on one machine."""

    @property
    def facts(self) -> Facts: ...

    def attempt(self, step: Open) -> Attempt: ...

    def answer(self, question: Question) -> bool | None:
        """For a question about the GPU or the framework. None leaves it open."""

    def failing_registrars(self, operator: str) -> Sequence[str]:
        """The libraries that register an operator, if all of those fail."""


class Supposition(NamedTuple):
    """A World for the question: what if just these libraries failed?"""

    failing: Collection[str] | None = ()  # None if any may
    as_module: bool = False  # whether they fail only when they are initialised as modules
    absent_framework: str = ""
    facts: Facts = NO_FACTS

    def attempt(self, step: Open) -> Attempt:
        if self.failing is None:
            return Attempt(None)
        return Attempt(step.path in self.failing and (step.as_module or not self.as_module))

    def answer(self, question: Question) -> bool | None:
        if question.ask == Ask.FRAMEWORK:
            return question.subject != self.absent_framework
        return None

    def failing_registrars(self, operator: str) -> Sequence[str]:
        return ()


class Answers:
    """What a World says to a Reading's questions. Several Runs share these."""

    def __init__(self, reading: Reading, world: World) -> None:
        self.reading = reading
        self.logic = Conditions()
        self._world = world
        self._asked = set(reading.questions)
        self._opened = {step.path for step in reading.opens}
        # The condition that the answer is yes, for a question that stays open.
        self.unsettled = [self.logic.new_variable(question.ask) for question in reading.questions]
        self.is_opened_unseen = self.logic.new_variable(Ask.OTHER)
        self.attempt = cache(world.attempt)
        self._settled: dict[int, Condition] = {}

    def settled(self, number: int) -> Condition:
        """For a question that does not depend on which libraries load."""
        if number not in self._settled:
            self._settled[number] = self._settle(number)
        return self._settled[number]

    def _settle(self, number: int) -> Condition:
        question = self.reading.questions[number]
        is_fact = question.ask in (Ask.FACT, Ask.PYTHON)
        answer = self._is_so(question) if is_fact else self._world.answer(question)
        return self.unsettled[number] if answer is None else int(answer)

    def _is_so(self, question: Question) -> bool | None:
        """A version that the reading was not made for counts as another build of its release."""
        value = self._world.facts.get(question.subject)
        if value is None:
            return None
        if question._replace(detail=value) in self._asked:
            return question.detail == value
        return question.detail.partition("+")[0] == value.partition("+")[0]

    def registrars(self, operator: str) -> list[str]:
        """The failing libraries for want of which the import would miss an operator."""
        return [path for path in self._world.failing_registrars(operator) if path in self._opened]

    def behind(self, step: Step) -> list[Question]:
        """The questions on which a step depends."""
        numbers = sorted(variables_in(self.reading.nodes, step.when))
        return [self.reading.questions[number] for number in numbers]

    def implied_by(self, condition: Condition) -> Iterator[Question]:
        """The open questions whose answer must be yes for a condition to hold."""
        for number in sorted(variables_in(self.logic.nodes, condition)):
            if number < len(self.unsettled) and self.logic.implies(
                condition, self.unsettled[number]
            ):
                yield self.reading.questions[number]


class Run:
    """One playing-out. A library that cannot load, or a file that is absent, may be let off."""

    def __init__(self, answers: Answers, libraries_fail: bool, absences_fail: bool) -> None:
        self._answers = answers
        self._logic = answers.logic
        self._libraries_fail = libraries_fail
        self._absences_fail = absences_fail
        self._values = {NEVER: NEVER, ALWAYS: ALWAYS}
        self._fails: dict[str, Condition] = {}  # by attempt
        self._is_used: set[str] = set()  # the attempts on whose answer some of `_values` rest
        self._failing: dict[str, list[Open]] = {}  # by attempt
        self._present: dict[tuple[object, bool], Condition] = {}
        self._lost = NEVER
        self._unsettled = {
            question.subject: variable
            for question, variable in zip(answers.reading.questions, answers.unsettled)
            if question.ask == Ask.FAILS
        }
        self.failed: dict[str, Condition] = {}  # by path
        self.loaded: dict[str, Condition] = {}
        self.met_failing_library = False  # if not, letting the libraries off would change nothing
        self.whens = [self._take(step) for _, step in answers.reading.steps]

    def _take(self, step: Step) -> Condition:
        when = self.value(step.when)
        if isinstance(step, Lost):
            self._lost = self._logic.either(self._lost, when)
        elif isinstance(step, Open) and when:
            self._open(step, when)
        return when

    def _open(self, step: Open, when: Condition) -> None:
        logic, attempt = self._logic, self._answers.attempt(step)
        fails = self._failure_of(step, attempt)
        # Outside `when` any answer will do, and the simplest keeps later conditions simple.
        used = self._fails.get(step.attempt, NEVER)
        self._fails[step.attempt] = logic.choose(when, fails, self._fails.get(step.attempt, fails))
        if step.attempt in self._is_used and self._fails[step.attempt] != used:
            self._values = {NEVER: NEVER, ALWAYS: ALWAYS}
        failed, loaded = logic.both(when, fails), logic.without(when, fails)
        if failed and attempt.fails is not None:
            self._failing.setdefault(step.attempt, []).append(step)
        self.failed[step.path] = logic.either(self.failed.get(step.path, NEVER), failed)
        self.loaded[step.path] = logic.either(self.loaded.get(step.path, NEVER), loaded)
        for library in attempt.brings if loaded else ():
            for key in {(library, False), (library, step.is_global)}:
                self._present[key] = logic.either(self._present.get(key, NEVER), loaded)

    def _failure_of(self, step: Open, attempt: Attempt) -> Condition:
        logic = self._logic
        if attempt.fails is None:
            return self._unsettled.get(step.attempt, NEVER)
        if not (self._absences_fail if attempt.is_absent else self._libraries_fail):
            return NEVER
        if not attempt.fails and not attempt.needs:
            return NEVER
        self.met_failing_library |= not attempt.is_absent
        # A library that is in the process already is not loaded again.
        itself = next(iter(attempt.brings), None)
        is_new = logic.negate(self._present.get((itself, False), NEVER))
        if attempt.fails:
            return is_new
        lacks = logic.any_of(logic.negate(self._present.get(it, NEVER)) for it in attempt.needs)
        doubt = ALWAYS if attempt.may_have_them else self._lost
        lacks = logic.without(lacks, logic.both(doubt, self._answers.is_opened_unseen))
        return logic.both(lacks, is_new)

    def value(self, condition: Condition) -> Condition:
        """One of the Reading's conditions, as a condition on the questions that stay open."""
        if condition not in self._values:
            number, if_false, if_true = self._answers.reading.nodes[condition]
            answer = self._answer(number)
            if answer <= ALWAYS:
                result = self.value(if_true if answer else if_false)
            else:
                result = self._logic.choose(answer, self.value(if_true), self.value(if_false))
            self._values[condition] = result
        return self._values[condition]

    def _answer(self, number: int) -> Condition:
        question = self._answers.reading.questions[number]
        if question.ask == Ask.FAILS:
            self._is_used.add(question.subject)
            return self._fails.get(question.subject, NEVER)
        if question.ask == Ask.NO_OPERATOR:
            return self._lacks_operator(question.subject)
        if question.ask == Ask.MESSAGE:
            steps = self._failing.get(question.subject, ())
            messages = [text for step in steps for text in self._answers.attempt(step).messages]
            holding = {question.detail.lower() in text.lower() for text in messages}
            if len(holding) == 1:
                return int(holding.pop())
        return self._answers.settled(number)

    def _lacks_operator(self, operator: str) -> Condition:
        registrars = self._answers.registrars(operator) if self._libraries_fail else ()
        if not registrars:
            return NEVER
        self.met_failing_library = True
        any_loads = self._logic.any_of(self.loaded.get(path, NEVER) for path in registrars)
        return self._logic.negate(any_loads)

    def failures_behind(self, step: Step) -> list[Open]:
        """The attempts that fail, and on which a step depends."""
        attempts = [it.subject for it in self._answers.behind(step) if it.ask == Ask.FAILS]
        return [failing for attempt in attempts for failing in self._failing.get(attempt, ())]

    def in_words(self, condition: Condition) -> str:
        """A clause that quotes the package's own tests, such as "if `x` (in a.b)"."""
        logic, clauses, known = self._logic, [], ALWAYS
        tests = [(self.value(test.when), test) for test in self._answers.reading.tests]
        tests = [(holds, test) for holds, test in tests if holds > ALWAYS]
        # One that says it all is best. Otherwise, those that must each come out one way.
        exact = [it for it in tests if condition in (it[0], logic.negate(it[0]))]
        for holds, test in exact[-1:] or tests:
            for word, side in (("if", holds), ("unless", logic.negate(holds))):
                if logic.implies(condition, side) and not logic.implies(known, side):
                    clauses.append(f"{word} {test.clause} (in {test.module})")
                    known = logic.both(known, side)
        if clauses:
            rest = ", among other tests" if clauses[2:] or known != condition else ""
            return " and ".join(clauses[:2]) + rest
        own = variables_in(logic.nodes, condition)
        for holds, test in reversed(tests):
            if variables_in(logic.nodes, holds) & own:
                return f"or not, depending on {test.clause} (in {test.module})"
        return "unless code that was not followed prevents it"
