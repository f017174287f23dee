"""Open questions, and values that depend on their answers.

Both sides of a test that cannot be settled are followed. `here` is the condition under which the
code that is being read runs. Whatever is computed there is exact under that condition, and may be
anything elsewhere.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition, Conditions, TooComplex
from abicheck_ops.imports.interpreter.values import (
    HOLE,
    UNBOUND,
    Class,
    Either,
    Error,
    External,
    Function,
    Instance,
    Items,
    Module,
    Record,
    Table,
    Unknown,
    Value,
    is_plain,
    subject_of,
    text_of,
)
from abicheck_ops.imports.reading import Ask, Question

Options = Sequence[tuple[Condition, Value]]
ABOUT_LIBRARIES = Ask.FAILS | Ask.NO_OPERATOR

_MOST_STEPS = 400_000
_MOST_OPTIONS = 128  # of one value
_MOST_COMBINATIONS = 4096
_DEEPEST_VALUE = 8  # open questions that a value may depend on, before it counts as unknown
_SELECTING = Ask.FACT | Ask.PYTHON | Ask.GPU | Ask.FRAMEWORK


class Choices:
    def __init__(self) -> None:
        self.logic = Conditions(counted=Ask.OTHER | Ask.HARDWARE | Ask.VARIABLE)
        self.questions: list[Question] = []
        self.here = ALWAYS
        self._asked: dict[object, Condition] = {}
        self._facts: dict[str, Value] = {}
        self._steps = 0

    def spend(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise TooComplex

    # Questions

    def ask(self, ask: Ask, subject: str = "", detail: str = "") -> Condition:
        """The condition that the answer is yes, for a question that has not come up before."""
        self.questions.append(Question(ask, subject, detail))
        return self.logic.new_variable(ask, is_selector=bool(ask & _SELECTING))

    def ask_once(self, ask: Ask, subject: str = "", detail: str = "", turn: int = 0) -> Condition:
        """The same question gets the same answer, within one `turn`."""
        key = ask, subject, detail, turn
        if key not in self._asked:
            self._asked[key] = self.ask(ask, subject, detail)
        return self._asked[key]

    def ask_of(self, unknown: Unknown, test: object) -> Condition:
        if test not in unknown.answers:
            ask = Ask.HARDWARE if unknown.ask is Ask.HARDWARE else Ask.OTHER
            unknown.answers[test] = self.ask(ask)
        return unknown.answers[test]

    def fact(self, ask: Ask, name: str, candidates: Sequence[str], otherwise: str = "") -> Value:
        """A string that is one of these. Failing that it is `otherwise`, or some other."""
        if name not in self._facts:
            value: Value = otherwise or Unknown(is_object=True)
            for candidate in candidates:
                value = self.pick(self.ask(ask, name, candidate), candidate, value)
            self._facts[name] = value
        return self.narrow(self._facts[name])

    # Values that depend on conditions

    def pick(self, test: Condition, then: Value, otherwise: Value) -> Value:
        if test <= ALWAYS:
            return then if test else otherwise
        # The newer value is kept in full, since the code that follows is likely to use it.
        older = self._without_detail(self._options([(self.logic.negate(test), otherwise)]))
        return _as_value(self._options([(test, then), *older]))

    def flag(self, holds: Condition) -> Value:
        return self.pick(holds, True, False)

    def merge(self, parts: Options) -> Value:
        """One value from several, whose conditions exclude one another."""
        if len(parts) == 1:
            return parts[0][1]
        return _as_value(self._without_detail(self._options(parts)))

    def _options(self, parts: Options) -> Options:
        logic = self.logic
        options: dict[object, tuple[Condition, Value]] = {}
        for when, value in parts:
            for inner, option in options_of(value):
                condition = logic.both(when, inner)
                if condition:
                    key = _identity(option)
                    if key in options:
                        earlier, other = options[key]
                        condition = logic.either(condition, earlier)
                        if isinstance(option, Unknown) and option is not other:
                            option = Unknown(option.text, option.ask, option.is_object)
                    options[key] = condition, option
        return list(options.values())

    def _without_detail(self, options: Options) -> Options:
        """Puts one unknown value in place of those that hang on many open questions."""
        logic, kept, dropped = self.logic, [], []
        are_few = len(options) <= 4
        for when, value in options:
            is_simple = logic.depth[when] <= _DEEPEST_VALUE and len(options) <= _MOST_OPTIONS
            is_code = value is UNBOUND or isinstance(value, (Function, Class, Module, Error))
            if is_simple or is_code or (are_few and logic.tags[when] & ABOUT_LIBRARIES):
                kept.append((when, value))
            else:
                dropped.append((when, value))
        if len(dropped) < 2:
            return options
        names = {text_of(value).rpartition("/")[2] for _, value in dropped}
        ending = f"/{names.pop()}" if len(names) == 1 else ""  # They may be paths of one file.
        rest = Unknown(
            HOLE + ending.replace(f"/{HOLE}", ""), subject_of([value for _, value in dropped])
        )
        return [*kept, (logic.any_of(when for when, _ in dropped), rest)]

    def relative(self, parts: Options, start: Condition) -> Value:
        """One value from the results of some code, whose conditions all include its `start`."""
        logic, simplified, rest = self.logic, [], ALWAYS
        possible = [part for part in parts if part[0]]
        for when, value in possible[:-1]:
            when = logic.both(logic.given(when, start), rest)
            simplified.append((when, value))
            rest = logic.without(rest, when)
        return self.merge([*simplified, *((rest, value) for _, value in possible[-1:])])

    def narrow(self, value: Value) -> Value:
        """Drops the options that cannot occur here."""
        if type(value) is not Either or self.here == ALWAYS:
            return value
        both = self.logic.both
        return _as_value([option for option in value.options if both(option[0], self.here)])

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Does something with each option of a value, under that option's condition."""
        if type(value) is not Either:
            return action(value)
        logic, start, left = self.logic, self.here, NEVER
        results = []
        self.spend(len(value.options))
        for when, option in value.options:
            entered = self.here = logic.both(when, start)
            if entered:
                result = action(option)
                if self.here != entered:
                    left = logic.either(left, logic.without(entered, self.here))
                if self.here:
                    results.append((when, result))
        self.here = logic.without(start, left)
        return self.merge(results)

    def each_of(self, values: Sequence[Value], action: Callable[..., Value]) -> Value:
        """The same, for each combination of the options of several values."""
        combinations = 1
        for value in values:
            combinations *= len(value.options) if type(value) is Either else 1
        if combinations == 1:
            return action(*values)
        if combinations > _MOST_COMBINATIONS:
            return action(*(Unknown() if type(it) is Either else it for it in values))

        def with_first(first: Value) -> Value:
            rest = list(map(self.narrow, values[1:]))
            return self.each_of(rest, lambda *others: action(first, *others))

        return self.each(values[0], with_first)

    def under(self, condition: Condition, action: Callable[[], object]) -> None:
        """Does something only where a condition holds, and then goes on from both sides."""
        if condition == ALWAYS:
            action()
            return
        skipped = self.logic.without(self.here, condition)
        self.here = self.logic.both(condition, self.here)
        if self.here:
            action()
        self.here = self.logic.either(self.here, skipped)

    def where(self, value: Value, test: Callable[[Value], Condition]) -> Condition:
        """The condition under which a value passes a test."""
        if type(value) is not Either:
            return test(value)
        result = NEVER
        for when, option in value.options:
            result = self.logic.either(result, self.logic.both(when, test(option)))
        return result

    def truth(self, value: Value) -> Condition:
        if type(value) is Either:
            return self.where(value, self.truth)
        if isinstance(value, tuple) or is_plain(value):
            return ALWAYS if value else NEVER
        if isinstance(value, Unknown):
            if value.is_object:
                return ALWAYS
            return self.logic.without(self.ask_of(value, bool), self.is_none(value))
        if isinstance(value, (Items, Table)):
            has_items = self.logic.any_of(when for when, _ in self.entries_of(value))
            return self.logic.either(has_items, self.ask(Ask.OTHER) if value.is_open else NEVER)
        if isinstance(value, External):
            return self.ask_once(Ask.OTHER, value.name) if "." in value.name else ALWAYS
        if isinstance(value, Instance):
            source = value.owner.scope.module.source
            is_sized = source.has_word("__len__") or source.has_word("__bool__")
            is_derived = any(base != External("object") for base in value.owner.bases)
            return self.ask(Ask.OTHER) if is_sized or is_derived else ALWAYS
        return NEVER if value is UNBOUND else ALWAYS

    def is_none(self, value: Value) -> Condition:
        if isinstance(value, Unknown) and not value.is_object:
            return self.ask_of(value, None)
        if isinstance(value, External) and "." in value.name:
            return self.logic.without(
                self.ask_once(Ask.OTHER, value.name, "None"), self.truth(value)
            )
        return ALWAYS if value is None else NEVER

    def entries_of(self, container: Items | Table) -> list[tuple[Condition, Value]]:
        """Its items, or its keys, each with the condition under which it is there."""
        if isinstance(container, Items):
            return list(container.entries)
        return [(self.is_bound(value), key) for key, value in container.values.items()]

    def is_bound(self, value: Value) -> Condition:
        return self.where(value, lambda option: NEVER if option is UNBOUND else ALWAYS)

    def sequence(self, value: Value) -> list[Value] | None:
        """The items of a list or a tuple, if it is certain what they are."""
        if isinstance(value, Record):
            value = value.items
        if isinstance(value, tuple):
            return list(value)
        if not isinstance(value, (Items, Table)) or value.is_open:
            return None
        items = []
        for when, item in self.entries_of(value):
            present = self.logic.both(when, self.here)
            if present == self.here:
                items.append(self.narrow(item))
            elif present:
                return None
        return items


def options_of(value: Value) -> Options:
    return value.options if type(value) is Either else ((ALWAYS, value),)


def _as_value(options: Options) -> Value:
    if len(options) == 1:
        return options[0][1]
    return Either(options) if options else Unknown()


def _identity(value: Value) -> object:
    """Equal constants are one option, and so are values of which the same is known."""
    if type(value) is Unknown:
        return value.text, value.ask, value.is_object
    if isinstance(value, External) or (is_plain(value) and type(value).__hash__ is not None):
        return type(value), value
    return id(value)
