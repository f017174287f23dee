"""Parses YAML into a tree whose every value knows its line.

The tree is built from PyYAML's events, so no tag is acted on, and every scalar stays the text that
was typed. A loader would turn the version `3.10` into the number 3.1.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from abicheck_ops.environments.stack import Place

_DEEPEST = 32
_SPARE_VALUES = 10_000  # that aliases may add, beyond one for each character of the file


class Node(NamedTuple):
    """A value. Each method takes the words for it, to say that it is of the wrong kind."""

    place: Place
    value: str | list[Node] | dict[str, Node]

    def text(self, what: str) -> str:
        if not isinstance(self.value, str):
            raise self.place.error(f"{what} must be plain text")
        return self.value

    def items(self, what: str) -> list[Node]:
        if self.value == "":
            return []
        if not isinstance(self.value, list):
            raise self.place.error(f"{what} must be a list")
        return self.value

    def table(self, what: str) -> dict[str, Node]:
        if self.value == "":
            return {}
        if not isinstance(self.value, dict):
            raise self.place.error(f"{what} must be a table of keys and values")
        return self.value

    def get(self, key: str) -> Node:
        """Returns the value of a key, which is empty if there is no such key."""
        if isinstance(self.value, dict) and key in self.value:
            node: Node = self.value[key]
            return node
        return Node(self.place, "")


def parse_yaml(path: str, text: str) -> Node:
    """Returns the first document of a file."""
    import yaml  # It takes longer to import than a requirements file takes to read.

    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    try:
        return _Builder(path, yaml.parse(text, loader), len(text) + _SPARE_VALUES).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = min(mark.line + 1, len(text.splitlines())) if mark else 1
        raise Place(path, line).error(f"it is not valid YAML: {error.problem}") from error
    except yaml.reader.ReaderError as error:
        line = text.partition(chr(error.character))[0].count("\n") + 1
        raise Place(path, line).error(f"it is not valid YAML: {error.reason}") from error


class _Builder:
    def __init__(self, path: str, events: Iterator[Any], most_values: int) -> None:
        self._path = path
        self._events = events
        self._most_values = most_values
        self._values = 0  # so far, with each alias counted as all that it stands for
        self._anchors: dict[str, tuple[Node, int]] = {}  # each with its count of values

    def document(self) -> Node:
        for event in self._events:
            if _kind(event) == "DocumentStartEvent":
                return self._node(next(self._events), 0)
        return Node(Place(self._path, 1), "")

    def _node(self, event: Any, depth: int) -> Node:
        place = Place(self._path, event.start_mark.line + 1)
        kind = _kind(event)
        if kind == "AliasEvent":
            return self._alias(event.anchor, place)
        if depth > _DEEPEST:
            raise place.error(f"its values are nested more than {_DEEPEST} deep")
        before = self._values
        self._values += 1
        if kind == "ScalarEvent":
            node = Node(place, event.value)
        elif kind == "SequenceStartEvent":
            node = Node(place, self._children(depth))
        else:
            children = self._children(depth)
            table = {}
            for key, value in zip(children[::2], children[1::2]):
                table[key.text("a key")] = value
            node = Node(place, table)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._values - before)
        return node

    def _children(self, depth: int) -> list[Node]:
        children = []
        for event in self._events:
            if _kind(event).endswith("EndEvent"):
                break
            children.append(self._node(event, depth + 1))
        return children

    def _alias(self, anchor: str, place: Place) -> Node:
        if anchor not in self._anchors:
            raise place.error("it is not valid YAML: an alias has no anchor before it")
        node, values = self._anchors[anchor]
        self._values += values
        if self._values > self._most_values:
            raise place.error("its aliases stand for far more than the file holds")
        return node


def _kind(event: object) -> str:
    return type(event).__name__
