"""Small programs whose output the image's files settle, and programs that change those files."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from abicheck_ops.files.image_facts import Gap, Why
from abicheck_ops.images.shell.state import State, first_mark
from abicheck_ops.images.users import find_account

if TYPE_CHECKING:
    from abicheck_ops.images.shell.reader import ScriptReader

# What a script may change of the image, before its job starts.
PACKAGES, LIBRARIES, PERMISSIONS = "packages", "libraries", "permissions"

_INSTALLS = re.compile(
    r"(^|/| -m )(pip[\d.]*|uv|poetry|pipenv|conda|(micro)?mamba|apt(-get)?|dnf|yum)"
    r"( \S+){0,3}? (install|uninstall|sync|add|update|upgrade|remove)( |$)"
    r"|setup\.py (install|develop|build)"
)
_WRITERS = ("mkdir", "touch", "cp", "ln", "mv", "rm")
_QUIET = (*_WRITERS, "chmod", "chown", "chgrp", "ldconfig", "sleep")


def note_changes(reader: ScriptReader, command: list[str]) -> None:
    name, line = os.path.basename(command[0]), " ".join(command)
    gap = Gap(reader.place, Why.CHANGES_FILES)
    prints_only = not {"-p", "--print-cache"}.isdisjoint(command)
    if _INSTALLS.search(line):
        reader.changes.setdefault(PACKAGES, gap)
    elif (name == "ldconfig" and not prints_only) or (name in _WRITERS and ".so" in line):
        reader.changes.setdefault(LIBRARIES, gap)
    elif name in ("chmod", "chown", "chgrp", "usermod", "useradd", "adduser"):
        reader.changes.setdefault(PERMISSIONS, gap)


def run_utility(reader: ScriptReader, command: list[str], state: State) -> bool:
    """Returns whether the command is one of these programs. They are taken to succeed."""
    name, arguments = os.path.basename(command[0]), command[1:]
    operands = [word for word in arguments if not word.startswith("-")]
    if name in _QUIET and state.output is None:
        note_changes(reader, command)
        if name in _WRITERS:
            made = operands[-1:] if name in ("cp", "ln") else operands
            reader.written.update(os.path.normpath(os.path.join(state.folder, it)) for it in made)
        return True
    output = _output(reader, name, arguments, operands, state)
    if output is not None:
        state.write(output)
    return output is not None


def _output(
    reader: ScriptReader, name: str, arguments: list[str], operands: list[str], state: State
) -> str | None:
    root, unknown = reader.root, first_mark(*arguments) or reader.mark(Why.OUTPUT)
    if name == "echo":
        return " ".join(operands) + "\n" if arguments == operands else unknown
    if name == "printf":
        return arguments[1] if len(arguments) == 2 and arguments[0] in ("%s", r"%s\n") else unknown
    if name == "pwd":
        return root.real_path(state.folder) if "-P" in arguments else state.folder
    if name == "uname" and arguments in ([], ["-s"]):
        return "Linux"
    if name == "arch" or (name, arguments) == ("uname", ["-m"]):
        return root.loader.processor
    if (name, arguments) == ("id", ["-u"]):
        uid = find_account(root, state.user).uid
        return unknown if uid is None else str(uid)
    if len(operands) != 1 or first_mark(*operands):
        return None
    (operand,) = operands
    if name == "dirname":
        return os.path.dirname(operand.rstrip("/") or "/") or "."
    if name == "basename":
        return os.path.basename(operand.rstrip("/"))
    path = os.path.join(state.folder, operand)
    if reader.is_unsettled(path, state):
        return None
    if name == "realpath" or (name == "readlink" and arguments[0] in ("-f", "-e", "-m")):
        return root.real_path(path)
    if name == "cat" and arguments == operands:
        return root.read_text(path) or None
    return None
