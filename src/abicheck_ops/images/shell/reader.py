"""Follows scripts, functions and subshells, and keeps what is learnt on the way.

Each method takes the State before a command, and returns the State after it, or None if control
never gets there.
"""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from abicheck_ops.files.image_facts import Gap, Place, Why
from abicheck_ops.files.root import Root
from abicheck_ops.images.shell import nodes
from abicheck_ops.images.shell.parser import Parser, ShellSyntaxError
from abicheck_ops.images.shell.state import Marks, State, first_mark, merged

_MOST_STEPS = 50_000
_LONGEST_SCRIPT = 256 << 10
# A container engine supplies these when it starts: devices, secrets and the GPU's driver.
_OF_RUN_TIME = re.compile(
    r"^/(dev|proc|sys|run|var/run|usr/local/nvidia|\.dockerenv)(/|$)|libcuda\.so|nvidia-(smi|ml)"
)


class TooLongError(Exception):
    pass


class Launch(NamedTuple):
    """A program that the scripts start, and that may be what the image is for."""

    command: tuple[str, ...]  # with the program's path first, if it was found
    state: State
    place: Place
    is_job: bool  # whether it is Python, or a shell for the user to start Python in
    is_final: bool  # whether it takes the place of the container's first process


class ScriptReader(ABC):
    """What all the commands of one start-up share, and the ways into a script and out of it."""

    def __init__(self, root: Root) -> None:
        self.root = root
        self.marks = Marks()
        self.place = Place("", 1)
        self.last_place = self.place  # of the last command, even once its script has ended
        self.launches: list[Launch] = []
        self.changes: dict[str, Gap] = {}  # what of the image is changed as it starts, and where
        self.written: set[str] = set()  # the paths that the scripts write to
        self.assigned: dict[str, Place] = {}  # where each variable was last set
        self.hidden: list[dict[str, tuple[str, ...] | None]] = []  # by each running function
        self._jumps: dict[str, list[State]] = {}
        self._steps = 0

    @abstractmethod
    def follow(self, node: nodes.Node, state: State | None) -> State | None:
        """Follows one command. commands.py has what each kind does."""

    def mark(self, why: Why) -> str:
        return self.marks.of(Gap(self.place, why))

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise TooLongError

    def is_unsettled(self, path: str, state: State) -> bool:
        """Whether the image's files fail to tell what is at this path while the script runs."""
        path = os.path.normpath(os.path.join(state.folder, path))
        if first_mark(path) or not self.written.isdisjoint((path, os.path.dirname(path))):
            return True
        return bool(_OF_RUN_TIME.search(path)) and not self.root.exists(path)

    # Scripts

    def read_file(self, path: str, state: State) -> State | None:
        """Follows a script in this very shell, as `source` does."""
        if self.is_unsettled(path, state) or not self.root.is_file(path):
            state.lose_track(first_mark(path) or self.mark(Why.ABSENT))
            return state
        text = self.root.read_text(path)
        if self.root.size(path) and not text:
            state.lose_track(self.mark(Why.TOO_LONG))
            return state
        path = self.root.absolute(path)
        return self.within(Place(path, 1), lambda: self.read_text(text, state), state)

    def read_text(self, text: str, state: State) -> State | None:
        """Follows commands that stand at the current place, as `eval` does."""
        self.spend(len(text) // 64)
        if first_mark(text):
            state.lose_track(self.mark(Why.COMPUTED_CODE))
            return state
        if len(text) > _LONGEST_SCRIPT:
            state.lose_track(self.mark(Why.TOO_LONG))
            return state
        try:
            script = Parser(text, self.place.line).script()
        except ShellSyntaxError as error:
            state.lose_track(self.marks.of(Gap(self.place._replace(line=error.line), Why.SYNTAX)))
            return state
        return self.follow(script, state)

    def within(self, place: Place, body: Callable[[], State | None], state: State) -> State | None:
        """Follows a sourced file or a function, to its end or to a `return`."""
        caller, source = self.place, state.variables.get("BASH_SOURCE")
        self.place = place
        if source is not None:
            state.variables["BASH_SOURCE"] = (place.script,)
        after = self.until("return", body)
        self.place = caller
        if after and source is not None:
            after.variables["BASH_SOURCE"] = source
        return after

    def in_subshell(self, body: Callable[[State], State | None], state: State) -> None:
        """Only the status and the output of a child come back to `state`."""
        child, jumps, place = state.copy(), self._jumps, self.place
        child.is_main, self._jumps = False, {}
        after = self.until("exit", lambda: body(child))
        self._jumps, self.place = jumps, place
        state.succeeded = after.succeeded if after else None
        if after and state.output is not None:
            state.output = after.output

    def output_of(self, node: nodes.Node, state: State) -> str:
        collector = state.copy()
        collector.output = ""
        self.in_subshell(lambda child: self.follow(node, child), collector)
        state.succeeded = collector.succeeded
        return collector.output.rstrip("\n")

    # Jumps: `exit`, `return`, `break` and `continue`

    def jump(self, kind: str, state: State) -> None:
        self._jumps.setdefault(kind, []).append(state)

    def until(self, kind: str, body: Callable[[], State | None]) -> State | None:
        """Follows `body`, to its end or to a jump of this kind."""
        outer = self._jumps.pop(kind, [])
        after = body()
        jumped = self._jumps.pop(kind, [])
        self._jumps[kind] = outer
        return merged([after, *jumped], self.mark(Why.TEST))
