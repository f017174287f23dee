"""The table of modelled names. Each file of this folder adds its own to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import Unknown, Value


class Call(NamedTuple):
    """A model is called once for each combination of options, unless it `takes_either`."""

    state: State
    name: str
    arguments: Sequence[Value]
    keywords: dict[str, Value]

    def argument(self, place: int, keyword: str = "", default: Value = None) -> Value:
        if place < len(self.arguments):
            return self.arguments[place]
        return self.keywords.get(keyword, default)

    @property
    def first(self) -> Value:
        given = [*self.arguments, *self.keywords.values()]
        return given[0] if given else Unknown()


Model = Callable[[Call], Value]
Constant = Callable[[State], Value]

# By dotted name. A name that starts with a dot stands for any name that ends so.
FUNCTIONS: dict[str, Model] = {}
CONSTANTS: dict[str, Constant] = {}
TAKING_EITHER: set[Model] = set()  # models that deal with the options of their arguments


def function(*names: str, takes_either: bool = False) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        if takes_either:
            TAKING_EITHER.add(model)
        FUNCTIONS.update(dict.fromkeys(names, model))
        return model

    return register


def constant(*names: str) -> Callable[[Constant], Constant]:
    def register(model: Constant) -> Constant:
        CONSTANTS.update(dict.fromkeys(names, model))
        return model

    return register


def model_for(name: str) -> Model | None:
    return FUNCTIONS.get(name) or FUNCTIONS.get(f".{name.rpartition('.')[2]}")
