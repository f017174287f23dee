"""Follows the shell commands of a RUN, with the reader of images/shell/.

That reader follows an image as it starts, and has its files. A build differs in three ways. There
are no files, so no test of one is settled. A program is taken to succeed, or there would be no
image. And each program is handed to `on_program`, which is told whether it surely runs.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from abicheck_ops.files.image_facts import Gap, Place, Why
from abicheck_ops.files.root import Root
from abicheck_ops.images.shell import nodes
from abicheck_ops.images.shell.commands import CommandReader, is_assignment
from abicheck_ops.images.shell.parser import Parser
from abicheck_ops.images.shell.state import State, first_mark, merged
from abicheck_ops.images.shell.words import Expander
from abicheck_ops.masking import masked
from abicheck_ops.pins.docker.instructions import Text

# The shared reader follows these well enough with no files.
_BUILTINS = {
    *(":", "[", "[[", "break", "cd", "continue", "declare", "exit", "export", "false", "let"),
    *("local", "popd", "pushd", "read", "readonly", "return", "set", "shift", "test", "true"),
    *("typeset", "unset"),
}
# These are run for their status, so they are not taken to succeed.
_QUESTIONS = ("grep", "egrep", "which", "type", "command", "nvidia-smi", "cmp", "diff")
_BLANKS = " \t"


class Program(NamedTuple):
    """A command that a RUN starts. A part of a word that is not known is a mark."""

    words: Sequence[str]
    lines: Sequence[int]  # of each word
    state: State  # which `source` and `activate` may change
    is_sure: bool  # False if a test that is not settled lies on the way to it
    output: str = ""  # the file that its output is written to
    appends: bool = False

    @property
    def name(self) -> str:
        return os.path.basename(self.words[0])

    @property
    def verb(self) -> str:
        """The first word of a subcommand, which may have none."""
        return self.words[0] if self.words else ""

    def path(self, typed: str) -> str:
        """Returns the absolute path that one of its words stands for."""
        return os.path.normpath(os.path.join(self.state.folder, typed))

    def after(self, count: int) -> Program:
        """Returns the command that its words make, less the first few."""
        return self._replace(words=self.words[count:], lines=self.lines[count:])


class _Word(tuple[nodes.Part, ...]):
    """A word that knows its line, and the operator that redirects to it."""

    line = 0
    redirection = ""


class _Parser(Parser):
    def __init__(self, text: str, first_line: int = 1) -> None:
        super().__init__(text, first_line)
        self.placed = Text.on_line(text, first_line)
        self.mark_for: Callable[[str], str] | None = None

    @property
    def line(self) -> int:
        return self.placed.line_at(self.position)

    def word(self, ends: str = " \t\n;&|()<>", is_quoted: bool = False) -> nodes.Word:
        line, before = self.line, self.text[max(self.position - 8, 0) : self.position]
        word = _Word(map(self._traced, super().word(ends, is_quoted)))
        word.line, word.redirection = line, before.rstrip()[-2:]
        return word

    def _traced(self, part: nodes.Part) -> nodes.Part:
        """Has a variable that is not set, or is secret, expand to a mark that names it.

        A build argument or the base image may set any variable, so it is not known to be empty.
        """
        if not (self.mark_for and isinstance(part, nodes.Parameter) and part.name.isidentifier()):
            return part
        mark = nodes.Literal(self.mark_for(part.name), True)
        if _is_secret(part.name):
            return mark
        if part.operator or part.subscript:
            return part
        return part._replace(operator="-", operand=(mark,))


class _Expander(Expander):
    def matching_files(self, pattern: str, text: str) -> list[str]:
        """A pattern that matches no file stays as it is, as `torch==2.4.*` and `a[gpu]` do."""
        if "://" in text or text.endswith(".whl") or re.fullmatch(r"[^*?]*([=<>].*)?", text):
            return [text]
        return super().matching_files(pattern, text)


@cache
def _is_secret(name: str) -> bool:
    setting = f"{name}=value"
    return masked(setting) != setting


class Shell(CommandReader):
    """Follows every RUN of one Dockerfile. `on_program` returns a program's output, if it knows."""

    def __init__(self, on_program: Callable[[Program], str | None]) -> None:
        super().__init__(Root({}))
        self._on_program = on_program
        self._names: dict[str, str] = {}  # of variables, by their marks
        self._doubts = 0  # how many unsettled tests lie on the way
        self._is_assumed = False  # whether the last success is only that of some program
        self._decisive: nodes.Node | None = None  # The build fails unless this succeeds.

    def is_unsettled(self, path: str, state: State) -> bool:
        return True

    # Words

    def mark_for(self, name: str) -> str:
        mark = self.marks.of(Gap(Place(name, 0), Why.EXPANSION))
        self._names[mark] = name
        return mark

    def variable_in(self, text: str) -> str | None:
        """Returns the variable that the first unknown part of a text stands for."""
        return self._names.get(first_mark(text))

    def shown(self, text: str) -> str:
        """Returns the text with `${NAME}` for each part that is not known."""
        if not first_mark(text):
            return text
        parts = []
        for character in text:
            if first_mark(character):
                parts.append("${" + self._names.get(character, "...") + "}")
            else:
                parts.append(character)
        return "".join(parts)

    def docker_words(self, text: Text, state: State, splits: bool = True) -> list[str]:
        """Expands the arguments of ENV and its like, where no operator of the shell is special."""
        parser = self._parser(text)
        words = []
        with self._in_doubt():
            while parser.take(r"[ \t]*(?=[^ \t])"):
                words.append(Expander(self, state).text(parser.word(_BLANKS * splits)))
        self.spend(len(words) // 16)
        return words

    def expanded(self, line: str, number: int, state: State) -> str:
        """Expands a line of a here-document."""
        parser = self._parser(Text.on_line(line.replace('"', r"\""), number))
        with self._in_doubt():
            return Expander(self, state).text(parser.word("", is_quoted=True))

    def _parser(self, text: Text) -> _Parser:
        self.spend(1 + len(text.text) // 256)
        parser = _Parser(text.text)
        parser.placed, parser.mark_for = text, self.mark_for
        return parser

    # Scripts

    def run(self, text: Text, state: State) -> None:
        """Follows a script in a shell of its own. It raises ShellSyntaxError."""
        script = self._parser(text).script()
        state.succeeded = True
        outer = self._decisive
        if isinstance(script, nodes.Block) and script.nodes:
            self._decisive = script.nodes[-1]
        self.in_subshell(lambda child: self.follow(script, child), state)
        self._decisive = outer

    def follow(self, node: nodes.Node, state: State | None) -> State | None:
        if state is None:
            return None
        if isinstance(node, nodes.Command):
            return self._command(node, state)
        if isinstance(node, nodes.Branch):
            self.place = self.place._replace(line=node.line)
            if node.on_failure == nodes.Block():
                return self._chain(node, state)
            return self._choice(node, state)
        if self._may_be_skipped(node, state):
            with self._in_doubt():
                return super().follow(node, state)
        after = super().follow(node, state)
        if after and isinstance(node, nodes.Subshells) and len(node.nodes) > 1:
            after.succeeded = True if self._is_assumed else None
        return after

    def _may_be_skipped(self, node: nodes.Node, state: State) -> bool:
        if isinstance(node, nodes.Case):
            return bool(first_mark(Expander(self, state).text(node.subject)))
        return isinstance(node, nodes.While)

    @contextmanager
    def _in_doubt(self, is_in_doubt: bool = True) -> Iterator[None]:
        self._doubts += is_in_doubt
        try:
            yield
        finally:
            self._doubts -= is_in_doubt

    def _chain(self, node: nodes.Branch, state: State) -> State | None:
        """Follows `a && b && c`, in a loop, since a RUN may join hundreds."""
        links = []
        first: nodes.Node = node
        while isinstance(first, nodes.Branch) and first.on_failure == nodes.Block():
            links.append(first.on_success)
            first = first.test
        must_succeed, mark = node is self._decisive, self.mark(Why.TEST)
        stopped: list[State | None] = []
        current = self.follow(first, state)
        for link in reversed(links):
            if current is None or current.succeeded is False:
                break
            if current.succeeded is None and not must_succeed:
                stopped.append(current.copy())
            with self._in_doubt(bool(stopped)):
                current = self.follow(link, current)
        return merged([current, *stopped], mark)

    def _choice(self, node: nodes.Branch, state: State) -> State | None:
        """Follows an `if` or an `||`. A program whose status is tested may well fail."""
        mark = self.mark(Why.TEST)
        tested = self.follow(node.test, state)
        if tested is None:
            return None
        if tested.succeeded is not None and not self._is_assumed:
            return self.follow(node.on_success if tested.succeeded else node.on_failure, tested)
        failed = tested.copy()
        tested.succeeded, failed.succeeded = True, False
        with self._in_doubt():
            outcomes = [self.follow(node.on_success, tested), self.follow(node.on_failure, failed)]
        if node.on_success == nodes.Block() and outcomes[0] and outcomes[1]:
            outcomes[1].succeeded = True  # What follows `||` is there to let the build go on.
        return merged(outcomes, mark)

    def _command(self, node: nodes.Command, state: State) -> State | None:
        self._is_assumed = False
        assignments = list(takewhile(is_assignment, node.words))
        rest = node.words[len(assignments) :]
        expander = _Expander(self, state)
        name = expander.text(rest[0]) if rest else ":"
        if name in _BUILTINS or (name in state.functions and name != "conda"):
            return super().follow(node, state)
        self.spend(1 + len(rest) // 16)
        self.place = self.place._replace(line=node.line)
        inner = state.copy() if assignments else state
        for word in assignments:
            variable, _, value = Expander(self, inner).text(word).partition("=")
            inner.export(variable, value)
        words: list[str] = []
        lines: list[int] = []
        for word in rest:
            fields = expander.fields(word)
            words += fields
            lines += [getattr(word, "line", node.line)] * len(fields)
        state.succeeded = True
        if not words:
            return state
        program = Program(words, lines, inner, not self._doubts and state.output is None)
        output = self._on_program(self._redirected(program, node, expander))
        state.write(self.mark(Why.OUTPUT) if output is None else output)
        self._is_assumed = program.name not in _QUESTIONS
        state.succeeded = True if self._is_assumed else None
        return state

    def _redirected(self, program: Program, node: nodes.Command, expander: Expander) -> Program:
        if not node.writes:
            return program
        target = node.writes[-1]
        path = program.path(expander.text(target))
        return program._replace(output=path, appends=getattr(target, "redirection", "") == ">>")
