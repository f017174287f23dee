"""Commands that start another program: a wrapper, a shell, a script, a small utility or Python."""

from __future__ import annotations

import os
import re

from abicheck_ops.files.image_facts import Gap, Why
from abicheck_ops.files.mounted import find_account
from abicheck_ops.images.shell import conda
from abicheck_ops.images.shell.reader import Launch, ScriptReader
from abicheck_ops.images.shell.state import State, first_mark

_PYTHON = re.compile(r"python[\d.]*t?")
_SHELLS = ("sh", "bash", "dash", "ash")
# These run the rest of their arguments as they are. Each has its options that take a value.
_WRAPPERS = {
    "tini": ("-p", "-e"),
    "tini-static": ("-p", "-e"),
    "docker-init": ("-p", "-e"),
    "dumb-init": ("-r", "--rewrite"),
    "catatonit": (),
    "nohup": (),
    "nice": ("-n",),
    "stdbuf": ("-i", "-o", "-e"),
    "time": ("-f", "-o"),
}
_USER_SWITCHES = ("gosu", "su-exec")
# These give their command an environment of their own making.
_OPAQUE_LAUNCHERS = ("su", "sudo", "runuser", "setpriv", "chroot", "zsh", "fish", "ksh")
_PROJECT_TOOLS = ("uv", "poetry", "pipenv", "pdm", "hatch", "rye", "pixi")
_PROFILES = (".bash_profile", ".bash_login", ".profile")

# What a script may change of the image, before its job starts.
PACKAGES, LIBRARIES, PERMISSIONS = "packages", "libraries", "permissions"

_INSTALLS = re.compile(
    r"(^|/| -m )(pip[\d.]*|uv|poetry|pipenv|conda|(micro)?mamba|apt(-get)?|dnf|yum)"
    r"( \S+){0,3}? (install|uninstall|sync|add|update|upgrade|remove)( |$)"
    r"|setup\.py (install|develop|build)"
)
_WRITERS = ("mkdir", "touch", "cp", "ln", "mv", "rm")
_QUIET = (*_WRITERS, "chmod", "chown", "chgrp", "ldconfig", "sleep")


def find_program(reader: ScriptReader, name: str, state: State, mode: int = os.X_OK) -> str | None:
    folders = [""] if "/" in name else state.get("PATH").split(":")
    for folder in folders:
        path = os.path.join(state.folder, folder, name)
        if not first_mark(path) and reader.root.allows(path, mode):
            return reader.root.absolute(path)
    return None


def start(
    reader: ScriptReader, command: list[str], state: State, replaces_shell: bool = False
) -> State | None:
    """Follows a program that the shell starts, and returns the shell's State afterwards."""
    if not command:  # `exec "$@"` with no CMD, where the user's own command will stand.
        _record(reader, [], state, is_job=True)
        return state
    if replaces_shell:
        if after := _become(reader, command, state):
            reader.jump("exit", after)
        return None
    if command[0] in ("command", "which", "type"):
        path = find_program(reader, command[-1], state)
        state.write(f"{path or reader.mark(Why.OUTPUT)}\n")
        state.succeeded = True if path else None  # It may be a builtin, or come with the driver.
    elif not _run_utility(reader, command, state):
        reader.in_subshell(lambda child: _become(reader, command, child), state)
    return state


def _become(reader: ScriptReader, command: list[str], state: State) -> State | None:
    """Follows a process from the moment that it executes `command`."""
    reader.spend(1)
    if not command:
        _record(reader, [], state, is_job=True)
        return state
    name, arguments = os.path.basename(command[0]), command[1:]
    if name in _WRAPPERS:
        return _become(reader, _after_options(arguments, _WRAPPERS[name]), state)
    if name == "env":
        return _env(reader, arguments, state)
    if name in _USER_SWITCHES and arguments:
        state.user = arguments[0]
        state.export("HOME", find_account(reader.root, state.user).home)
        return _become(reader, arguments[1:], state)
    if name in _SHELLS:
        return _shell(reader, command[0], arguments, state)
    path = find_program(reader, command[0], state)
    if conda.is_manager(name) and arguments[:1] == ["run"]:
        activated, rest = conda.run(reader, path, arguments[1:], state)
        return activated and _become(reader, rest, activated)
    if conda.is_manager(name) and (hook := conda.hook(reader, path, arguments, state)):
        state.write(hook)
        return state
    _note_changes(reader, command)
    interpreter = _interpreter_of(reader, path)
    if path and _is_shell_script(path, interpreter):
        return _become(reader, [*(interpreter or ["sh"]), path, *arguments], state)
    _start_opaque(reader, command, path, interpreter, state)
    state.write(reader.mark(Why.OUTPUT))
    state.succeeded = None
    return state


def _start_opaque(
    reader: ScriptReader, command: list[str], path: str | None, interpreter: list[str], state: State
) -> None:
    """Records a program that is no shell script, and so cannot be read."""
    name, arguments = os.path.basename(command[0]), command[1:]
    is_job = any(_PYTHON.fullmatch(os.path.basename(word)) for word in (*command, *interpreter))
    is_python_itself = bool(_PYTHON.fullmatch(name))
    passes_on_a_script = not is_python_itself and any(
        os.path.basename(word) in _SHELLS or word.endswith(".sh") for word in arguments
    )
    if name in _PROJECT_TOOLS and "run" in arguments:
        state.lose_track(reader.mark(Why.LAUNCHER), ["PATH"])
        is_job = True
    elif name in _OPAQUE_LAUNCHERS or (passes_on_a_script and state.is_main):
        state.lose_track(reader.mark(Why.LAUNCHER))
        state.user = reader.mark(Why.LAUNCHER)
    elif path is None and (first_mark(command[0]) or name.endswith(".sh")):
        state.lose_track(first_mark(command[0]) or reader.mark(Why.ABSENT))
        is_job = is_job or name.endswith(".sh")
    if path is None or first_mark(state.get("PATH")):
        path = command[0]
    _record(reader, [path, *arguments], state, is_job)


def _record(reader: ScriptReader, command: list[str], state: State, is_job: bool) -> None:
    if state.output is None:  # A command substitution only computes a value.
        reader.launches.append(
            Launch(tuple(command), state.copy(), reader.place, is_job, state.is_main)
        )


def _interpreter_of(reader: ScriptReader, path: str | None) -> list[str]:
    """Returns the words of a script's `#!` line."""
    text = reader.root.read_text(path) if path else ""
    return text.partition("\n")[0][2:256].split() if text.startswith("#!") else []


def _is_shell_script(path: str, interpreter: list[str]) -> bool:
    if "/shims/" in path:  # pyenv and asdf choose a Python by more than can be followed.
        return False
    if not interpreter:
        return path.endswith(".sh")
    return any(os.path.basename(word) in _SHELLS for word in interpreter)


def _after_options(arguments: list[str], with_value: tuple[str, ...]) -> list[str]:
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        option = rest.pop(0)
        if option == "--":
            break
        if option in with_value:
            del rest[:1]
    return rest


def _env(reader: ScriptReader, arguments: list[str], state: State) -> State | None:
    rest = list(arguments)
    while rest and (rest[0].startswith("-") or "=" in rest[0]):
        word = rest.pop(0)
        if word in ("-i", "-", "--ignore-environment"):
            state.exported.clear()
        elif word == "-u" and rest:
            state.exported.discard(rest.pop(0))
        elif not word.startswith("-"):
            name, _, value = word.partition("=")
            state.export(name, value)
            reader.assigned[name] = reader.place
        elif word not in ("--", "-S"):
            state.lose_track(reader.mark(Why.LAUNCHER))
    return _become(reader, rest, state)


def _shell(reader: ScriptReader, program: str, arguments: list[str], state: State) -> State | None:
    rest, flags = list(arguments), ""
    while rest and rest[0].startswith(("-", "+")):
        option = rest.pop(0)
        if option == "--":
            break
        if option.startswith("--"):
            flags += {"--login": "l", "--noprofile": "P", "--norc": "R"}.get(option, "")
        else:
            flags += option[1:]
        if option.endswith(("o", "O", "file")) and option != "--noprofile":
            del rest[:1]
    shell = _new_shell(reader, program, flags, state)
    is_bash = "BASH" in shell.variables
    for path in _startup_files(reader, flags, is_bash, shell):
        after = reader.read_file(path, shell)
        if after is None:
            return None
        shell = after
    if not rest:
        _record(reader, [program], shell, is_job=True)
        return shell
    if "c" in flags:
        shell.variables.update({"0": tuple(rest[1:2] or [program]), "@": tuple(rest[2:])})
        return reader.read_text(rest[0], shell)
    shell.variables.update({"0": (rest[0],), "@": tuple(rest[1:])})
    path = os.path.join(shell.folder, rest[0])
    after = reader.read_file(path, shell)
    if after and not reader.root.is_file(path):
        _record(reader, rest, after, is_job=True)
    return after


def _new_shell(reader: ScriptReader, program: str, flags: str, parent: State) -> State:
    """A new shell inherits only what is exported, and sets some variables of its own."""
    shell = parent.copy()
    own = {"-": "hB" + "i" * ("i" in flags)}
    if "i" in flags:
        own["PS1"] = "$ "
    real = reader.root.real_path(find_program(reader, program, parent) or program)
    if os.path.basename(real) == "bash":
        uid = find_account(reader.root, parent.user).uid
        user = reader.mark(Why.EXPANSION) if uid is None else str(uid)
        own.update(BASH=real, BASH_VERSION="5", BASH_SOURCE="", OSTYPE="linux-gnu")
        own.update(UID=user, EUID=user)
    shell.variables = {name: (value,) for name, value in {**parent.environment, **own}.items()}
    shell.functions, shell.exports_all, shell.succeeded = {}, "a" in flags, True
    return shell


def _startup_files(reader: ScriptReader, flags: str, is_bash: bool, shell: State) -> list[str]:
    home, is_file = shell.get("HOME"), reader.root.is_file
    paths = []
    if "l" in flags and "P" not in flags:
        profiles = [f"{home}/{name}" for name in (_PROFILES if is_bash else [".profile"])]
        paths += ["/etc/profile", *list(filter(is_file, profiles))[:1]]
    elif is_bash and "i" in flags and "R" not in flags:
        paths += ["/etc/bash.bashrc", f"{home}/.bashrc"]
    if is_bash and "i" not in flags:
        paths.append(shell.get("BASH_ENV"))
    return list(filter(is_file, paths))


# Small programs whose output the image's files settle, and programs that change those files


def _note_changes(reader: ScriptReader, command: list[str]) -> None:
    name, line = os.path.basename(command[0]), " ".join(command)
    gap = Gap(reader.place, Why.CHANGES_FILES)
    prints_only = not {"-p", "--print-cache"}.isdisjoint(command)
    if _INSTALLS.search(line):
        reader.changes.setdefault(PACKAGES, gap)
    elif (name == "ldconfig" and not prints_only) or (name in _WRITERS and ".so" in line):
        reader.changes.setdefault(LIBRARIES, gap)
    elif name in ("chmod", "chown", "chgrp", "usermod", "useradd", "adduser"):
        reader.changes.setdefault(PERMISSIONS, gap)


def _run_utility(reader: ScriptReader, command: list[str], state: State) -> bool:
    """Returns whether the command is one of these programs. They are taken to succeed."""
    name, arguments = os.path.basename(command[0]), command[1:]
    operands = [word for word in arguments if not word.startswith("-")]
    if name in _QUIET and state.output is None:
        _note_changes(reader, command)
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
