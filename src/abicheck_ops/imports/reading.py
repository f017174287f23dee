"""What importing a package does, for any outcome of the questions that its files leave open.

A Reading is plain data, and holds nothing about any one machine or framework build. So the catalog
can store it, and one Reading serves for every build that a package is tried on. forecast.py answers
its questions for one build.

A library of the package goes by its path from the site folder. Any other file goes by its full
path, or by the bare name that the loader is asked to search for.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum
from types import MappingProxyType
from typing import Any, NamedTuple, Union

from abicheck_ops.imports.conditions import ALWAYS, Condition, Nodes

FRAMEWORKS = ("torch", "tensorflow")  # Their code is modelled, and never read.
Facts = Mapping[str, str]  # of one build, such as "torch version" and "torch cuda"
NO_FACTS: Facts = MappingProxyType({})
Candidates = Mapping[str, Sequence[str]]  # the values that each fact has among several builds


class Ask(IntEnum):
    """The kinds of question. The values are bits, so that a condition can list its kinds."""

    FAILS = 1  # whether the attempt to open a library that has the number `subject` fails
    NO_OPERATOR = 2  # whether the operator `subject` is missing
    FACT = 4  # whether `subject`, a fact of the framework's build, is `detail`
    PYTHON = 8  # whether Python's version is `detail`
    FRAMEWORK = 16  # whether the framework whose module is `subject` is installed
    ATTRIBUTE = 32  # whether the framework has the dotted name `subject`
    MESSAGE = 64  # whether the loader's message about the attempt `subject` holds `detail`
    GPU = 128  # whether there is a GPU
    HARDWARE = 256  # any other test of the GPU
    SYSTEM_LIBRARY = 512  # whether the system has the library lib`subject`.so
    VARIABLE = 1024  # whether the environment variable `subject` is set
    OTHER = 2048


class Question(NamedTuple):
    ask: int
    subject: str = ""
    detail: str = ""


class Open(NamedTuple):
    """An attempt to open a library. One whose path depends on a condition has several of these."""

    when: Condition
    attempt: str
    path: str
    module: str  # whose code makes the attempt
    as_module: bool = False  # whether it is also initialised as an extension module
    is_global: bool = False
    is_lazy: bool = False
    is_searched: bool = False  # whether `path` is a bare name for the loader to search for
    is_there: bool | None = True  # None if the files cannot tell
    only_looks: bool = False  # whether it just tests for the file, which is not there


class Death(NamedTuple):
    """An exception that nothing catches."""

    when: Condition
    module: str  # that raises it
    exception: str
    is_deliberate: bool = False  # whether a `raise`, an `assert` or an exit is behind it


class Lost(NamedTuple):
    """Code that could not be followed, and that may load libraries."""

    when: Condition
    reason: str  # a clause, such as "it could not parse a.b"
    libraries: Sequence[str] = ()  # empty if it may load any


class Test(NamedTuple):
    """A test that the reading could not settle, for a report to quote."""

    when: Condition  # it holds
    clause: str
    module: str


Step = Union[Open, Death, Lost]
_STEPS: dict[str, Any] = {"Open": Open, "Death": Death, "Lost": Lost}


class Reading(NamedTuple):
    questions: Sequence[Question] = ()  # by the number of each variable
    nodes: Nodes = ()  # as in conditions.py
    steps: Sequence[tuple[str, Step]] = ()  # in order, each with the package that a user imports
    tests: Sequence[Test] = ()

    @property
    def opens(self) -> list[Open]:
        return [step for _, step in self.steps if isinstance(step, Open)]

    def subjects(self, ask: Ask) -> list[str]:
        return [question.subject for question in self.questions if question.ask == ask]

    def stored(self) -> list[Any]:
        """In a form that JSON can hold."""
        steps = [(entry, type(step).__name__, step) for entry, step in self.steps]
        return [self.questions, self.nodes, steps, self.tests]


def too_intricate(entry: str) -> Reading:
    """For an import of which nothing can be said."""
    return Reading(steps=[(entry, Lost(ALWAYS, "the import is too intricate"))])


def stored_reading(stored: Sequence[Any]) -> Reading:
    questions, nodes, steps, tests = stored
    return Reading(
        [Question(*fields) for fields in questions],
        nodes,
        [(entry, _STEPS[kind](*fields)) for entry, kind, fields in steps],
        [Test(*fields) for fields in tests],
    )
