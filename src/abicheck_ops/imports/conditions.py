"""Boolean functions of yes-or-no questions, held as binary decision diagrams.

The reading of an import does not know whether a library will load, or whether there is a GPU.
It makes each of those a variable, and describes each thing that the import does by the condition
under which it does so. A condition is the number of a node in one shared graph. Equal functions
share a node, so a condition that always holds is simply `ALWAYS`, however it was built.

The newest variable lies nearest to the root. Code is read in order, so most operations then
touch only the top of a diagram. The exception is a variable that selects among many cases, such as
the framework's version. It lies above all others, or every case would multiply with the rest.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

Condition = int
Nodes = Sequence[Sequence[int]]
NEVER: Condition = 0
ALWAYS: Condition = 1

_MOST_RESULTS = 400_000
_SELECTOR = 1 << 30  # is added to the number of such a variable, to give its rank
_NO_VARIABLE = -1
_DEEPEST_STACK = 6000


class TooComplex(Exception):
    """The work has grown far beyond that of any real import."""


@contextmanager
def deep_stack() -> Iterator[None]:
    """Diagrams and inspected code are both walked by recursion, which may go deep."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _DEEPEST_STACK))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class Conditions:
    """Each variable has some bits as its `tags`, and a condition has those of all its variables.

    The `depth` of a condition is the most variables with a `counted` tag that settling it takes.
    """

    def __init__(self, counted: int = 0) -> None:
        self._counted = int(counted)
        self._most_results = _MOST_RESULTS
        # A node is a variable's rank, and the conditions for when that is false and true.
        self.nodes = [(_NO_VARIABLE, NEVER, NEVER), (_NO_VARIABLE, ALWAYS, ALWAYS)]
        self.tags = [0, 0]
        self.depth = [0, 0]
        self._variable_tags: list[int] = []
        self._numbers: dict[tuple[int, Condition, Condition], Condition] = {}
        self._results: dict[tuple[Condition, Condition, Condition], Condition] = {}

    def lift_limit(self) -> None:
        """Allows as much work again, to tidy up after giving up."""
        self._most_results = len(self._results) + _MOST_RESULTS

    def new_variable(self, tags: int = 0, is_selector: bool = False) -> Condition:
        """Returns the condition that it is true. Variables are numbered from 0."""
        self._variable_tags.append(tags)
        return self._node(len(self._variable_tags) - 1 + _SELECTOR * is_selector, NEVER, ALWAYS)

    def both(self, first: Condition, second: Condition) -> Condition:
        return self.choose(first, second, NEVER)

    def either(self, first: Condition, second: Condition) -> Condition:
        return self.choose(first, ALWAYS, second)

    def negate(self, condition: Condition) -> Condition:
        return self.choose(condition, NEVER, ALWAYS)

    def without(self, condition: Condition, excluded: Condition) -> Condition:
        return self.choose(excluded, NEVER, condition)

    def implies(self, first: Condition, second: Condition) -> bool:
        return self.without(first, second) == NEVER

    def any_of(self, conditions: Iterable[Condition]) -> Condition:
        result = NEVER
        for condition in conditions:
            result = self.either(condition, result)
        return result

    def given(self, condition: Condition, assumed: Condition) -> Condition:
        """A simpler condition that agrees with this one wherever `assumed` holds."""
        if condition <= ALWAYS or assumed <= ALWAYS:
            return condition
        if condition == assumed:
            return ALWAYS
        key = condition, assumed, -1
        if key not in self._results:
            self._results[key] = self._restrict(condition, assumed)
        return self._results[key]

    def _restrict(self, condition: Condition, assumed: Condition) -> Condition:
        """Coudert and Madre's operator."""
        variable, low, high = self.nodes[condition]
        other, assumed_low, assumed_high = self.nodes[assumed]
        if other > variable:
            return self.given(condition, self.either(assumed_low, assumed_high))
        if other < variable:
            assumed_low = assumed_high = assumed
        if assumed_low == NEVER:
            return self.given(high, assumed_high)
        if assumed_high == NEVER:
            return self.given(low, assumed_low)
        return self._node(variable, self.given(low, assumed_low), self.given(high, assumed_high))

    def whatever(self, condition: Condition, tags: int) -> Condition:
        """Where it holds however the variables with these tags come out."""
        if not self.tags[condition] & tags:
            return condition
        key = condition, tags, -2
        if key not in self._results:
            variable, low, high = self.nodes[condition]
            low, high = self.whatever(low, tags), self.whatever(high, tags)
            is_one_of_them = self._variable_tags[number_of(variable)] & tags
            self._results[key] = (
                self.both(low, high) if is_one_of_them else self._node(variable, low, high)
            )
        return self._results[key]

    def choose(self, test: Condition, then: Condition, otherwise: Condition) -> Condition:
        """The condition that is `then` where `test` holds, and `otherwise` elsewhere."""
        if test <= ALWAYS:
            return then if test else otherwise
        if then == test:
            then = ALWAYS
        if otherwise == test:
            otherwise = NEVER
        if then == otherwise:
            return then
        if then == ALWAYS and otherwise == NEVER:
            return test
        key = test, then, otherwise
        result = self._results.get(key)
        if result is None:
            if len(self._results) > self._most_results:
                raise TooComplex
            result = self._results[key] = self._expand(test, then, otherwise)
        return result

    def _expand(self, test: Condition, then: Condition, otherwise: Condition) -> Condition:
        """Splits all three on the newest of their variables."""
        nodes = self.nodes
        test_rank, test_low, test_high = nodes[test]
        then_rank, then_low, then_high = nodes[then]
        else_rank, else_low, else_high = nodes[otherwise]
        variable = max(test_rank, then_rank, else_rank)
        # This is the innermost step of all reading, and a loop over the three is much slower.
        if test_rank != variable:
            test_low = test_high = test
        if then_rank != variable:
            then_low = then_high = then
        if else_rank != variable:
            else_low = else_high = otherwise
        if_false = self.choose(test_low, then_low, else_low)
        return self._node(variable, if_false, self.choose(test_high, then_high, else_high))

    def _node(self, variable: int, if_false: Condition, if_true: Condition) -> Condition:
        if if_false == if_true:
            return if_true
        node = variable, if_false, if_true
        number = self._numbers.get(node)
        if number is None:
            number = self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
            tags = self._variable_tags[number_of(variable)]
            self.tags.append(tags | self.tags[if_false] | self.tags[if_true])
            below = max(self.depth[if_false], self.depth[if_true])
            self.depth.append(below + bool(tags & self._counted))
        return number


def number_of(rank: int) -> int:
    return rank % _SELECTOR


def nodes_under(nodes: Nodes, conditions: Iterable[Condition]) -> set[Condition]:
    """The nodes that these conditions are made of, without `NEVER` and `ALWAYS`."""
    found: set[Condition] = set()
    waiting = list(conditions)
    while waiting:
        condition = waiting.pop()
        if condition > ALWAYS and condition not in found:
            found.add(condition)
            waiting += nodes[condition][1:]
    return found


def variables_in(nodes: Nodes, condition: Condition) -> set[int]:
    """The variables that a condition really depends on."""
    return {number_of(nodes[node][0]) for node in nodes_under(nodes, [condition])}
