"""Says what an import does on one build: what each failure means for it, and what else ends it.

The import is played out twice: as things are, and as if every library loaded. What ends it only in
the first is the doing of a library.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cached_property

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition, TooComplex, deep_stack
from abicheck_ops.imports.fate import Fate, Stop, Sureness
from abicheck_ops.imports.playing import Answers, Run, World
from abicheck_ops.imports.reading import Ask, Death, Lost, Open, Question, Reading, too_intricate


def forecast(reading: Reading, world: World) -> Forecast:
    try:
        with deep_stack():
            return Forecast(reading, world)
    except (TooComplex, RecursionError):
        return Forecast(too_intricate(reading.steps[0][0]), world)


def possible_opens(reading: Reading, world: World) -> list[Open]:
    """The attempts that the import may make."""
    if all(step.when == ALWAYS for step in reading.opens):
        return reading.opens
    try:
        with deep_stack():
            whens = Run(Answers(reading, world), True, True).whens
    except (TooComplex, RecursionError):
        return reading.opens
    steps = (step for (_, step), when in zip(reading.steps, whens) if when)
    return [step for step in steps if isinstance(step, Open)]


class Forecast:
    """All its work is done as it is made, so that giving up happens in one place."""

    def __init__(self, reading: Reading, world: World) -> None:
        self._reading = reading
        self._answers = Answers(reading, world)
        self._logic = self._answers.logic
        self._actual = Run(self._answers, libraries_fail=True, absences_fail=True)
        self._if_all_load = self._actual
        if self._actual.met_failing_library:
            self._if_all_load = Run(self._answers, libraries_fail=False, absences_fail=True)
        self._opens: dict[str, list[tuple[int, str, Open]]] = {}  # by path; with place and entry
        for place, (entry, step) in enumerate(reading.steps):
            if isinstance(step, Open):
                self._opens.setdefault(step.path, []).append((place, entry, step))
        self.may_refuse = False  # whether it may raise because of the framework's build
        self.stop = self._find_stop()
        self._fatal = self._find_fatal()

    def _deaths(self) -> Iterator[tuple[int, str, Death]]:
        for place, (entry, step) in enumerate(self._reading.steps):
            if isinstance(step, Death):
                yield place, entry, step

    def opens(self, library: str) -> bool:
        """Whether the import may try to open it."""
        return any(self._actual.whens[place] for place, _, _ in self._opens.get(library, ()))

    def entry_of(self, library: str) -> str:
        """The package whose import opens it."""
        return self._opens[library][0][1]

    def goes_without(self, library: str) -> bool:
        """Whether an attempt to open it may fail, with no later one to make up for that."""
        failed, loaded = (
            it.get(library, NEVER) for it in (self._actual.failed, self._actual.loaded)
        )
        return library in self._fatal or not self._logic.implies(failed, loaded)

    def picks_among(self, libraries: Collection[str]) -> bool:
        """Whether the import opens one of these on some build, if not on this one."""
        for _, step in self._reading.steps:
            if isinstance(step, Lost) and not set(step.libraries).isdisjoint(libraries):
                return True
        return self.is_seen_to_open(libraries)

    def is_seen_to_open(self, libraries: Collection[str]) -> bool:
        """Whether, on some build, it opens one of these by a path that is known."""
        return any(library in self._opens for library in libraries)

    def requires(self, framework: str) -> bool:
        """Whether the import surely ends for want of this framework."""
        wanted = Question(Ask.FRAMEWORK, framework)
        for place, _, death in self._deaths():
            if self._if_all_load.whens[place] == ALWAYS and wanted in self._answers.behind(death):
                return True
        return False

    def fate(self, library: str) -> Fate:
        """For a library that cannot load."""
        return self._fatal.get(library) or self._harmless_fate(library)

    # Failures that end the import

    def _find_fatal(self) -> dict[str, Fate]:
        logic = self._logic
        conditions: dict[str, Condition] = {}  # by path; where its failure ends the import
        sure: dict[str, Fate] = {}
        for place, entry, death in self._deaths():
            when = self._actual.whens[place]
            if logic.implies(when, self._if_all_load.whens[place]):
                continue
            for path, operator in self._culprits(death).items():
                if path not in sure or (when == ALWAYS and conditions[path] != ALWAYS):
                    sure[path] = Fate(Sureness.FATAL, entry, operator=operator)
                conditions[path] = logic.either(conditions.get(path, NEVER), when)
        # It may be that each side of a test loads another library that fails.
        if ALWAYS not in conditions.values() and logic.any_of(conditions.values()) == ALWAYS:
            return sure
        return {path: self._qualified(sure[path], when) for path, when in conditions.items()}

    def _culprits(self, death: Death) -> dict[str, str]:
        """The libraries whose failure leads to it, each with any operator that is then missed."""
        culprits: dict[str, str] = {}
        for question in self._answers.behind(death):
            if question.ask == Ask.NO_OPERATOR:
                for path in self._answers.registrars(question.subject):
                    culprits.setdefault(path, question.subject)
        for step in self._actual.failures_behind(death):
            if not self._answers.attempt(step).is_absent:
                culprits[step.path] = ""
        return culprits

    def _qualified(self, fate: Fate, when: Condition) -> Fate:
        if when == ALWAYS:
            return fate
        needed = list(self._answers.implied_by(when))
        return fate._replace(
            sureness=Sureness.MAY_BE_FATAL,
            reason=self._actual.in_words(when),
            is_about_hardware=any(question.ask == Ask.GPU for question in needed),
            system_libraries=[it.subject for it in needed if it.ask == Ask.SYSTEM_LIBRARY],
        )

    # Failures that do not

    def _harmless_fate(self, library: str) -> Fate:
        opens = self._opens.get(library, [])
        entry = opens[0][1] if opens else ""
        if self._actual.failed.get(library) and library in self._replaced:
            return Fate(Sureness.REPLACED, entry)
        for lost_entry, lost in self._lost:
            if not lost.libraries or library in lost.libraries:
                return Fate(Sureness.NOT_FOLLOWED, lost_entry, lost.reason)
        if self._actual.failed.get(library):
            return Fate(Sureness.CAUGHT, entry)
        if self.opens(library):
            return Fate(Sureness.LOADS, entry)
        # It would have followed a library that has failed.
        failed = [it.path for _, _, step in opens for it in self._actual.failures_behind(step)]
        if not failed:
            return Fate(Sureness.NOT_LOADED, entry)
        return Fate(Sureness.REPLACED if failed[-1] in self._replaced else Sureness.CAUGHT, entry)

    @cached_property
    def _lost(self) -> list[tuple[str, Lost]]:
        """The code that was not followed, and that the import may reach."""
        found = []
        for (entry, step), when in zip(self._reading.steps, self._actual.whens):
            if isinstance(step, Lost) and when:
                found.append((entry, step))
            elif isinstance(step, Death) and when == ALWAYS and self.stop:
                break
        return found

    @cached_property
    def _replaced(self) -> set[str]:
        """The libraries after whose failure another loads, which would not be opened otherwise."""
        replaced: set[str] = set()
        for place, (_, step) in enumerate(self._reading.steps):
            is_usual = self._actual.whens[place] in (NEVER, self._if_all_load.whens[place])
            if isinstance(step, Open) and self._actual.loaded.get(step.path) and not is_usual:
                replaced.update(failed.path for failed in self._actual.failures_behind(step))
        return replaced

    # Other ends of the import

    def _find_stop(self) -> Stop | None:
        """The first that is sure or, failing that, an absent file that it may open."""
        possible = None
        for place, entry, death in self._deaths():
            when = self._logic.both(self._if_all_load.whens[place], self._actual.whens[place])
            if not when:
                continue
            absent = self._if_all_load.failures_behind(death)
            if absent and self._logic.implies(when, self._complete.whens[place]):
                absent = []
            facts = {it.subject for it in self._answers.behind(death) if it.ask == Ask.FACT}
            is_about_version = any(fact.endswith(" version") for fact in facts)
            if not (is_about_version if absent else death.is_deliberate):
                facts = set()
            is_sure = when == ALWAYS or (bool(facts) and self._holds_by_default(when))
            self.may_refuse |= bool(facts)
            may_open = any(not step.only_looks for step in absent) and not self._asks_first(when)
            if (is_sure and (absent or facts)) or (may_open and not possible):
                reason = "" if when == ALWAYS else self._actual.in_words(when)
                possible = Stop(
                    entry, death.module, death.exception, is_sure, reason, absent, facts
                )
                if is_sure:
                    break
        return possible

    @cached_property
    def _complete(self) -> Run:
        return Run(self._answers, libraries_fail=False, absences_fail=False)

    def _holds_by_default(self, when: Condition) -> bool:
        """Whether it holds unless someone has set an environment variable."""
        asked = zip(self._reading.questions, self._answers.unsettled)
        variables = [is_set for question, is_set in asked if question.ask == Ask.VARIABLE]
        return self._logic.any_of([when, *variables]) == ALWAYS

    def _asks_first(self, when: Condition) -> bool:
        """Whether the import gets there only once it has found a GPU, or a system library."""
        return any(it.ask & (Ask.GPU | Ask.SYSTEM_LIBRARY) for it in self._answers.implied_by(when))
