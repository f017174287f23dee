"""What each command of a script does, as far as the image's files settle it.

Where a test is not settled, both branches are followed and then merged.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from abicheck_ops.files.image_facts import Place, Why
from abicheck_ops.images.shell import conda, nodes
from abicheck_ops.images.shell.programs import find_program, start
from abicheck_ops.images.shell.reader import ScriptReader
from abicheck_ops.images.shell.state import State, first_mark, merged
from abicheck_ops.images.shell.words import (
    EQUALITIES,
    Condition,
    Expander,
    any_of,
    matches,
    negated,
)

_MOST_TURNS = 32  # of a `while` loop

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=")
_DECLARATIONS = ("export", "local", "declare", "typeset", "readonly")
_READERS = ("read", "readarray", "mapfile", "getopts", "let")
_WITHOUT_EFFECT = (":", "true", "hash", "trap", "umask", "ulimit", "alias", "unalias", "complete")


# Compound commands


class CommandReader(ScriptReader):
    """Follows the control flow of a script."""

    def follow(self, node: nodes.Node, state: State | None) -> State | None:
        if state is None:
            return None
        self.spend(1 + len(state.variables) // 256)
        if line := getattr(node, "line", 0):
            self.last_place = self.place = self.place._replace(line=line)
        if isinstance(node, nodes.Command):
            return _run_command(self, node, state)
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


# Simple commands: assignments, calls of functions, and what a shell does itself


def _run_command(reader: ScriptReader, command: nodes.Command, state: State) -> State | None:
    expander = Expander(reader, state)
    assignments = list(takewhile(is_assignment, command.words))
    words = command.words[len(assignments) :]
    for target in command.writes:
        reader.written.add(os.path.normpath(os.path.join(state.folder, expander.text(target))))
    if words[:1] == ((nodes.Literal("[["),),):
        return _extended_test(reader, words[1:], state)
    if words and words[0] in [(nodes.Literal(name),) for name in _DECLARATIONS]:
        return _declare(reader, expander.text(words[0]), words[1:], state)

    arguments = expander.fields(*words)
    only_redirects = words == ((nodes.Literal("exec"),),)
    if not arguments or only_redirects:
        for word in assignments:
            _assign(reader, word, state)
        state.succeeded = True
        return state
    # These assignments last only for the command.
    before = state.copy() if assignments else state
    names = [_assign(reader, word, state) for word in assignments]
    state.exported.update(names)
    output = state.output
    after = _run(reader, arguments, state)
    if after is None:
        return None
    if command.writes:
        after.output = output
    for name in names:
        _restore(after, name, before.variables.get(name))
        if name not in before.exported:
            after.exported.discard(name)
    return after


def is_assignment(word: nodes.Word) -> bool:
    first = word[0]
    return (
        isinstance(first, nodes.Literal)
        and not first.is_quoted
        and bool(_ASSIGNMENT.match(first.text))
    )


def _assign(reader: ScriptReader, word: nodes.Word, state: State, is_local: bool = False) -> str:
    """Carries out an assignment, and returns the variable's name."""
    expander = Expander(reader, state)
    name, _, value = expander.text(word).partition("=")
    is_append, name = name.endswith("+"), name.removesuffix("+")
    if is_local:
        reader.hidden[-1].setdefault(name, state.variables.get(name))
    if isinstance(word[-1], nodes.Array):
        earlier = state.variables.get(name, ()) if is_append else ()
        state.variables[name] = (*earlier, *expander.fields(*word[-1].words))
    else:
        state.variables[name] = (state.get(name) * is_append + value,)
    reader.spend((len(state.variables[name]) + len(state.get(name)) // 16) // 64)
    reader.assigned[name] = reader.place
    if state.exports_all:
        state.exported.add(name)
    return name


def _restore(state: State, name: str, value: tuple[str, ...] | None) -> None:
    state.variables.pop(name, None)
    if value is not None:
        state.variables[name] = value


def _declare(
    reader: ScriptReader, builtin: str, words: Sequence[nodes.Word], state: State
) -> State:
    options, names = "", []
    for word in words:
        may_be_local = builtin not in ("export", "readonly") and "g" not in options
        is_local = may_be_local and bool(reader.hidden)
        if is_assignment(word):
            names.append(_assign(reader, word, state, is_local))
            continue
        for text in Expander(reader, state).fields(word):
            if mark := first_mark(text.partition("=")[0]):  # as in `export $(cat .env | xargs)`
                state.lose_track(mark)
            elif text.startswith("-"):
                options += text
            elif "=" in text:
                names.append(_assign(reader, (nodes.Literal(text, True),), state, is_local))
            else:
                names.append(text)
                if is_local:
                    reader.hidden[-1].setdefault(text, state.variables.pop(text, None))
    if builtin == "export" and "n" in options:
        state.exported.difference_update(names)
    elif builtin == "export" or "x" in options:
        state.exported.update(names)
    state.succeeded = True
    return state


def _extended_test(reader: ScriptReader, words: Sequence[nodes.Word], state: State) -> State:
    expander = Expander(reader, state)
    texts: list[str] = []
    for word in words:
        is_pattern = bool(texts) and texts[-1] in EQUALITIES
        texts.append(expander.pattern(word) if is_pattern else expander.text(word))
    state.succeeded = Condition(reader, state, texts, has_patterns=True).answer()
    return state


def _run(reader: ScriptReader, command: list[str], state: State) -> State | None:
    name, *arguments = command
    if name in state.functions and not conda.is_manager(name):
        return _call(reader, name, arguments, state)
    if name in ("exit", "return", "break", "continue"):
        if arguments and name in ("exit", "return"):
            state.succeeded = None if first_mark(*arguments) else arguments[0] == "0"
        reader.jump(name, state)
        return None
    state.succeeded = True
    if name in ("command", "builtin") and arguments and not arguments[0].startswith("-"):
        return start(reader, arguments, state)
    if name in (".", "source") and arguments:
        return _source(reader, arguments[0], arguments[1:], state)
    if name == "eval":
        return reader.read_text(" ".join(arguments), state)
    if name == "exec":
        return start(reader, arguments, state, replaces_shell=True)
    if conda.is_manager(name) and arguments[:1] in (["activate"], ["deactivate"]):
        return conda.switch(reader, arguments, state)
    if name in ("test", "["):
        words = arguments[:-1] if name == "[" else arguments
        state.succeeded = Condition(reader, state, words, has_patterns=False).answer()
    elif name == "false":
        state.succeeded = False
    elif name in ("cd", "pushd", "popd"):
        _change_folder(reader, name, arguments, state)
    elif name in ("set", "shift", "shopt", "unset"):
        _set(name, arguments, state)
    elif name in _READERS:
        for variable in re.findall(r"\b[A-Za-z_]\w*", " ".join([*arguments, "OPTARG OPTIND"])):
            state.variables[variable] = (reader.mark(Why.OUTPUT),)
        state.succeeded = None
    elif name not in _WITHOUT_EFFECT:
        return start(reader, command, state)
    return state


def _call(reader: ScriptReader, name: str, arguments: list[str], state: State) -> State | None:
    script, body = state.functions[name]
    reader.hidden.append({"@": state.variables.get("@")})
    state.variables["@"] = tuple(arguments)
    after = reader.within(Place(script, 1), lambda: reader.follow(body, state), state)
    for variable, value in reader.hidden.pop().items():
        if after:
            _restore(after, variable, value)
    return after


def _source(reader: ScriptReader, name: str, arguments: list[str], state: State) -> State | None:
    path = find_program(reader, name, state, os.R_OK) or os.path.join(state.folder, name)
    if conda.is_own_script(reader, path):
        return conda.source(reader, path, arguments, state)
    if not arguments:
        return reader.read_file(path, state)
    outer_arguments = state.variables.get("@")
    state.variables["@"] = tuple(arguments)
    if after := reader.read_file(path, state):
        _restore(after, "@", outer_arguments)
    return after


def _change_folder(reader: ScriptReader, builtin: str, arguments: list[str], state: State) -> None:
    targets = [word for word in arguments if word not in ("-P", "-L", "--")] or [state.get("HOME")]
    stack = state.variables.get("DIRSTACK", ())
    if builtin == "popd":
        targets, state.variables["DIRSTACK"] = list(stack or [state.folder]), stack[1:]
    elif builtin == "pushd":
        state.variables["DIRSTACK"] = (state.folder, *stack)
    target = state.get("OLDPWD") if targets[0] == "-" else targets[0]
    folder = os.path.join(state.folder, target)
    state.variables["OLDPWD"] = (state.folder,)
    # A folder that the image lacks may be a volume.
    state.folder = first_mark(folder) or os.path.normpath(folder)
    if "-P" in arguments and not first_mark(folder):
        state.folder = reader.root.real_path(folder)


def _set(builtin: str, arguments: list[str], state: State) -> None:
    if builtin == "unset":
        for name in arguments:
            if "-f" in arguments:
                state.functions.pop(name, None)
            else:
                state.variables[name] = ()
                state.exported.discard(name)
    elif builtin == "shift":
        count, old = "".join(arguments) or "1", state.variables.get("@", ())
        mark = first_mark(count, *old)
        if mark or count.isdecimal():
            state.variables["@"] = (mark,) if mark else old[int(count[:9]) :]
    elif builtin == "shopt":
        if "nullglob" in arguments:
            state.variables["shopt nullglob"] = ("on",) * ("-s" in arguments)
    else:
        _set_options(arguments, state)


def _set_options(arguments: list[str], state: State) -> None:
    words = list(arguments)
    while words and words[0].startswith(("-", "+")):
        option = words.pop(0)
        if option == "--":
            state.variables["@"] = tuple(words)
            return
        long_name = words.pop(0) if option.endswith("o") and words else ""
        if "a" in option or long_name == "allexport":
            state.exports_all = option.startswith("-")
    if words:
        state.variables["@"] = tuple(words)
