"""Follows the control flow of a script, as far as the image's files settle it.

Each method takes the State before a command, and returns the State after it, or None if control
never gets there. Where a test is not settled, both branches are followed and then merged.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import partial

from abicheck_ops.files.image_facts import Gap, Place, Why
from abicheck_ops.files.root import Root
from abicheck_ops.images.shell import nodes
from abicheck_ops.images.shell.builtins import run_command
from abicheck_ops.images.shell.conditions import any_of, negated
from abicheck_ops.images.shell.parser import Parser
from abicheck_ops.images.shell.programs import Launch
from abicheck_ops.images.shell.scanner import ShellSyntaxError
from abicheck_ops.images.shell.state import Marks, State, first_mark, merged
from abicheck_ops.images.shell.words import Expander, matches

_MOST_STEPS = 50_000
_MOST_TURNS = 32  # of a `while` loop
_LONGEST_SCRIPT = 256 << 10
# A container engine supplies these when it starts: devices, secrets and the GPU's driver.
_OF_RUN_TIME = re.compile(
    r"^/(dev|proc|sys|run|var/run|usr/local/nvidia|\.dockerenv)(/|$)|libcuda\.so|nvidia-(smi|ml)"
)


class TooLongError(Exception):
    pass


class ScriptReader:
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

    # Compound commands

    def follow(self, node: nodes.Node, state: State | None) -> State | None:
        if state is None:
            return None
        self.spend(1 + len(state.variables) // 256)
        if line := getattr(node, "line", 0):
            self.last_place = self.place = self.place._replace(line=line)
        if isinstance(node, nodes.Command):
            return run_command(self, node, state)
        if isinstance(node, nodes.Block):
            for child in node.nodes:
                state = self.follow(child, state)
            return state
        if isinstance(node, nodes.Branch):
            return self._branch(node, state)
        if isinstance(node, nodes.Case):
            return self._case(node, state)
        if isinstance(node, nodes.For):
            return self.until("break", lambda: self._for(node, state))
        if isinstance(node, nodes.While):
            return self.until("break", lambda: self._while(node, state))
        if isinstance(node, nodes.Subshells):
            return self._subshells(node.nodes, state)
        if isinstance(node, nodes.Function):
            state.functions[node.name] = (self.place.script, node.body)
            return state
        if after := self.follow(node.body, state):
            after.succeeded = negated(after.succeeded)
        return after

    def _branch(self, node: nodes.Branch, state: State) -> State | None:
        mark = self.mark(Why.TEST)
        tested = self.follow(node.test, state)
        if tested is None:
            return None
        if tested.succeeded is not None:
            return self._settled_branch(node, tested)
        failed = tested.copy()
        tested.succeeded, failed.succeeded = True, False
        outcomes = [self.follow(node.on_success, tested), self.follow(node.on_failure, failed)]
        return merged(outcomes, mark)

    def _settled_branch(self, node: nodes.Branch, state: State) -> State | None:
        """A script may refuse to start without a volume, or a variable from `docker run -e`.

        A container that does its job has what is asked for, and so takes the other branch.
        """
        taken, other = node.on_success, node.on_failure
        if not state.succeeded:
            taken, other = other, taken
        exits = self._jumps.setdefault("exit", [])
        earlier_exits, untaken = len(exits), state.copy()
        after = self.follow(taken, state)
        new_exits = exits[earlier_exits:]
        only_refuses = bool(new_exits) and all(end.succeeded is False for end in new_exits)
        if after is not None or not only_refuses:
            return after
        untaken.succeeded = not untaken.succeeded
        return self.follow(other, untaken)

    def _case(self, node: nodes.Case, state: State) -> State | None:
        mark, expander = self.mark(Why.TEST), Expander(self, state)
        subject = expander.text(node.subject)
        state.succeeded = True
        outcomes = []
        for patterns, body in node.arms:
            is_match = any_of([matches(subject, expander.pattern(word)) for word in patterns])
            if is_match is not False:
                outcomes.append(self.follow(body, state.copy()))
            if is_match:
                return merged(outcomes, mark)
        return merged([*outcomes, state], mark)

    def _turn(self, body: nodes.Node, state: State) -> State | None:
        return self.until("continue", lambda: self.follow(body, state))

    def _for(self, node: nodes.For, state: State) -> State | None:
        mark = self.mark(Why.TEST)
        for value in Expander(self, state).fields(*node.words):
            skipped = state.copy() if first_mark(value) else None  # It may be no word at all.
            state.variables[node.name] = (value,)
            after = merged([self._turn(node.body, state), skipped], mark)
            if after is None:
                return None
            state = after
        return state

    def _while(self, node: nodes.While, state: State) -> State | None:
        mark = self.mark(Why.TEST)
        ends: list[State | None] = []
        current: State | None = state
        for _ in range(_MOST_TURNS):
            current = self.follow(node.test, current)
            if current is None or current.succeeded is False or len(ends) > 1:
                break
            if current.succeeded is None:  # Two turns show which variables the loop changes.
                ends.append(current.copy())
            current = self._turn(node.body, current)
        else:
            ends.append(current and self._turn(node.body, current.copy()))
        return merged([current, *ends], mark)

    def _subshells(self, children: Sequence[nodes.Node], state: State) -> State:
        output = state.output
        for node in children:
            self.in_subshell(partial(self.follow, node), state)
        if len(children) > 1:
            state.output, state.succeeded = output, None
            state.write(self.mark(Why.OUTPUT))
        return state
