"""What is known of a shell at one point of a script.

Files do not settle everything: a value may be a program's output, or depend on a test of the
machine. Each such place is a Gap, and has a character of its own, its *mark*, from a private
plane of Unicode. The mark stands in a text for the part that is not known. So
`$(python -c …)/lib:/opt/lib` keeps the entry that is known, and says where the other was lost.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from abicheck_ops.files.image_facts import Gap
from abicheck_ops.images.shell.nodes import Node

# The variables that decide which Python starts, and what it loads.
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH")
_FIRST_MARK = 0xF0000
_MARK = re.compile("[\U000f0000-\U000fffff]")


class Marks:
    def __init__(self) -> None:
        self._marks: dict[Gap, str] = {}

    def of(self, gap: Gap) -> str:
        return self._marks.setdefault(gap, chr(_FIRST_MARK + len(self._marks) % 0x10000))

    def gap_in(self, text: str) -> Gap | None:
        return next((gap for gap, mark in self._marks.items() if mark in text), None)


def first_mark(*texts: str) -> str:
    """Returns the first mark in any of the texts, or "" if they are all known."""
    match = _MARK.search("".join(texts))
    return match[0] if match else ""


def known_entries(value: str) -> str:
    return ":".join(entry for entry in value.split(":") if not first_mark(entry))


@dataclass
class State:
    # Every variable is an array, most of one element. The arguments are the variable "@".
    variables: dict[str, tuple[str, ...]]
    exported: set[str]
    folder: str
    user: str
    functions: dict[str, tuple[str, Node]] = field(default_factory=dict)  # with its script
    succeeded: bool | None = True  # of the last command; None if that is not known
    exports_all: bool = False  # `set -a`
    unread: str = ""  # the mark of code that was not read, and that may have set any variable
    output: str | None = None  # so far, while a command substitution collects it
    is_main: bool = True  # whether this is the container's first process

    def copy(self) -> State:
        return replace(
            self,
            variables=dict(self.variables),
            exported=set(self.exported),
            functions=dict(self.functions),
        )

    def get(self, name: str) -> str:
        return next(iter(self.variables.get(name, ())), "")

    def export(self, name: str, value: str) -> None:
        self.variables[name] = (value,)
        self.exported.add(name)

    def write(self, text: str) -> None:
        if self.output is not None:
            self.output += text

    @property
    def environment(self) -> dict[str, str]:
        return {name: self.get(name) for name in self.variables if name in self.exported}

    def lose_track(self, mark: str, names: Iterable[str] = SEARCH_PATHS) -> None:
        """Records that code which was not read may have changed these search paths."""
        for name in names:
            self.export(name, ":".join(filter(None, (self.get(name), mark))))
        self.unread = self.unread or mark
        self.succeeded = None


def merged(states: Sequence[State | None], mark: str) -> State | None:
    """Returns what holds whichever state is the real one. None is a path that went elsewhere."""
    reached = [state for state in states if state]
    if not reached:
        return None
    result, *others = reached
    for other in others:
        _absorb(result, other, mark)
    return result


def _absorb(state: State, other: State, mark: str) -> None:
    half_exported = state.exported ^ other.exported
    for name in {**state.variables, **other.variables}:
        if name in half_exported:
            state.variables[name] = (mark,)
        elif state.variables.get(name, ()) != other.variables.get(name, ()):
            state.variables[name] = (_common_entries(state.get(name), other.get(name), mark),)
    state.exported |= other.exported
    state.functions = {**other.functions, **state.functions}
    state.unread = state.unread or other.unread
    if state.folder != other.folder:
        state.folder = mark
    if state.user != other.user:
        state.user = mark
    if state.output != other.output:
        state.output = mark
    if state.succeeded != other.succeeded:
        state.succeeded = None


def _common_entries(first: str, second: str, mark: str) -> str:
    others = set(second.split(":"))
    common = [entry for entry in first.split(":") if entry and entry in others]
    return ":".join(dict.fromkeys([*common, first_mark(first, second) or mark]))
