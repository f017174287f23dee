"""What each program of a RUN does: install, choose an environment, write a file or run another."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from abicheck_ops.images.shell.conda import is_manager
from abicheck_ops.images.shell.parser import ShellSyntaxError
from abicheck_ops.images.shell.state import State, first_mark
from abicheck_ops.pins.docker import conda_commands, pip_commands
from abicheck_ops.pins.docker.context import Context, after_options, arguments_of
from abicheck_ops.pins.docker.files import Unknown, Written
from abicheck_ops.pins.docker.instructions import HereDocument, Text
from abicheck_ops.pins.docker.script import Program
from abicheck_ops.pins.docker.stage import PLATFORMS, SYSTEM

_PIP = re.compile(r"pip[\d.]*")
_PYTHON = re.compile(r"python[\d.]*t?")
_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
# These run the rest of their words. Each has its options that take a value.
_WRAPPERS = {"sudo": ("-u", "-g"), "env": ("-u",), "exec": (), "time": (), "nice": ("-n",)}
_LOCK_FILES = {
    "poetry": "poetry.lock",
    "pipenv": "Pipfile.lock",
    "pdm": "pdm.lock",
    "pixi": "pixi.lock",
}
_INSTALLS = re.compile(
    r"\b(pip[\d.]*|mim|conda|(micro)?mamba) (-\S{1,40} ){0,5}(install|uninstall|sync)\b"
    r"|setup\.py (\S{1,40} ){0,5}(install|develop)\b|\bpip-sync\b"
)
_CONDA_INSTALLER = re.compile(r"miniconda|miniforge|mamba|\bconda\.sh", re.IGNORECASE)
_BRINGS_PYTHON = re.compile(r"python-?(3\.\d+)|conda|mamba|miniforge|pyenv", re.IGNORECASE)
_ACTIVATION = re.compile(r"\s*(source|\.|conda|mamba|micromamba) [^;&|]*activate\b[^;&|]*")
_RC_FILES = (".bashrc", ".bash_profile", ".profile")


def run_script(context: Context, text: Text, state: State) -> None:
    """A script that cannot be parsed may be for another shell, so it is no error."""
    try:
        context.shell.run(text, state)
    except ShellSyntaxError as error:
        if re.search(r"\b(pip[\d.]*|uv|conda|(micro)?mamba|poetry)\b", text.text):
            context.omit(error.line, "this command cannot be read as a shell's")


def run_program(context: Context, program: Program) -> str | None:
    """Follows one program, and returns its output if that is known."""
    if not program.words:
        return None
    state = program.state
    context.shell.spend(len(state.variables) // 64 + len(state.get("PATH") + state.folder) // 256)
    _note_other_pythons(context, program)
    output = _output_of(context, program)
    if program.output:
        _write(context, program, output)
    if output is not None:
        return "".join(f"{line}\n" for line, _ in output)

    name, stage = program.name, context.stage
    program = program._replace(output="")
    if name in _WRAPPERS:
        run_program(context, _unwrapped(program))
    elif name in _SHELLS:
        _run_shell(context, program)
    elif name in (".", "source", "deactivate"):
        _source(context, program)
    elif _PIP.fullmatch(name):
        key = pip_commands.key_for_python(stage, program.words[0], program)
        pip_commands.run_pip(context, program, key)
    elif _PYTHON.fullmatch(name):
        _run_python(context, program)
    elif name == "uv":
        pip_commands.run_uv(context, program)
    elif name == "virtualenv":
        pip_commands.make_venv(stage, program, stage.key_for_program(name, program.state))
    elif is_manager(name):
        if inner := conda_commands.run_conda(context, program):
            run_program(context, inner)
    else:
        _change_files(context, program)
        _omit_if_it_installs(context, program)
    return None


def _note_other_pythons(context: Context, program: Program) -> None:
    """Once another Python is installed, `pip` may be either's."""
    stage = context.stage
    for match in _BRINGS_PYTHON.finditer(" ".join(program.words)):
        if match[1] != stage.system_python:
            stage.system_python = None


def _omit_if_it_installs(context: Context, program: Program) -> None:
    name, line = program.name, program.lines[0]
    text = " ".join(program.words)
    if name in _LOCK_FILES and not {"install", "sync", "add"}.isdisjoint(program.words):
        context.omit(line, f"{name} installs from {_LOCK_FILES[name]}, so check that file")
    elif name.endswith(".sh"):
        _omit_script(context, program)
    elif name not in ("echo", "printf", "sed", "git") and (install := _INSTALLS.search(text)):
        context.omit(line, f"what `{context.shown(install[0])}` does here is not followed")
    elif first_mark(name) and "install" in program.words:
        context.omit(line, f"which program {context.shown(name)} stands for is not known")


def _omit_script(context: Context, program: Program) -> None:
    """conda's own scripts install no framework. Anaconda's installs NumPy."""
    if not _CONDA_INSTALLER.search(program.name):
        clause = f"what the script {context.shown(program.words[0])} installs is not followed"
        context.omit(program.lines[0], clause)


# Programs that run others


def _unwrapped(program: Program) -> Program:
    inner = after_options(program, _WRAPPERS[program.name])
    state, count = program.state.copy(), 0
    for word in inner.words:
        name, equals, value = word.partition("=")
        if not equals:
            break
        state.export(name, value)
        count += 1
    return inner.after(count)._replace(state=state)


def _run_python(context: Context, program: Program) -> None:
    stage = context.stage
    command = after_options(program, ("-W",))
    options = program.words[1 : len(program.words) - len(command.words)]
    if "-mpip" in options:
        command = program.after(len(options))._replace(words=["pip", *command.words])
    elif not any(re.fullmatch(r"-[A-Za-z]*m", option) for option in options):
        if command.verb.endswith("get-pip.py"):
            pip_commands.key_for_python(stage, program.words[0], program)
        _omit_if_it_installs(context, program)
        return
    module = command.verb
    if module == "pip":
        key = pip_commands.key_for_python(stage, program.words[0], program)
        pip_commands.run_pip(context, command, key)
    elif module in ("venv", "virtualenv"):
        base = pip_commands.key_for_python(stage, program.words[0], program)
        pip_commands.make_venv(stage, command, base)
    elif module in ("uv", "mim", *_LOCK_FILES):
        run_program(context, command)


def _run_shell(context: Context, program: Program) -> None:
    script = _after_shell_options(program)
    flags = shell_flags(program.words[: len(program.words) - len(script.words)])
    state = program.state.copy()
    if "c" in flags and script.words:
        start_shell(context, flags, state)
        run_script(context, Text.on_line(script.words[0], script.lines[0]), state)
    elif script.words and "s" not in flags:
        _omit_script(context, script)
    elif context.documents:
        start_shell(context, flags, state)
        run_script(context, context.documents.pop(0).body, state)


def _after_shell_options(program: Program) -> Program:
    with_value = [word for word in program.words if re.fullmatch(r"-[a-z]*o", word)]
    return after_options(program, with_value[:8])


def shell_flags(words: Sequence[str]) -> str:
    """Returns the letters of a shell's options."""
    flags = ""
    for word in words:
        if word == "--login":
            flags += "l"
        elif re.fullmatch(r"-[a-z]{1,9}", word):
            flags += word[1:]
    return flags


def start_shell(context: Context, flags: str, state: State) -> None:
    """A login shell or an interactive one activates what the build has put in ~/.bashrc."""
    if "l" in flags or "i" in flags:
        _activate_as_rc_files_do(context, state)


def _activate_as_rc_files_do(context: Context, state: State) -> None:
    for words in context.stage.activations:
        run_program(context, Program(words, [0] * len(words), state, is_sure=True))


def _source(context: Context, program: Program) -> None:
    state = program.state
    if program.name == "deactivate":
        state.export("PATH", state.get("PATH").replace(f"{state.get('VIRTUAL_ENV')}/bin:", "", 1))
        state.variables.pop("VIRTUAL_ENV", None)
        return
    script = program.after(1)
    if not script.words:
        return
    if script.name in _RC_FILES:
        _activate_as_rc_files_do(context, state)
    elif script.name != "activate":
        if script.name.endswith(".sh") and "/etc/" not in script.words[0]:
            _omit_script(context, script)
    elif len(script.words) > 1:
        conda_commands.activate(context.stage, script.words[1], state)
    elif "/" in script.words[0]:
        prefix = program.path(f"{script.words[0]}/../..")
        if context.stage.key_of(prefix) != SYSTEM:
            state.export("VIRTUAL_ENV", prefix)
            state.export("PATH", f"{prefix}/bin:{state.get('PATH')}")


# Files


def lines_of(context: Context, document: HereDocument, state: State) -> list[tuple[str, int]]:
    """Returns the lines that a here-document stands for, each with its number."""
    lines = []
    for line, number in zip(document.body.text.split("\n")[:-1], document.body.lines):
        if document.expands and "$" in line:
            line = context.shell.expanded(line, number, state)
        lines.append((line, number))
    return lines


def _output_of(context: Context, program: Program) -> list[tuple[str, int]] | None:
    """Returns the lines that `echo`, `cat <<END` and a few such programs print."""
    words, line = list(program.words[1:]), program.lines[0]
    if program.name == "cat" and not words and context.documents:
        return lines_of(context, context.documents.pop(0), program.state)
    processor = context.stage.architecture or context.processor
    if (program.name, words) in (("uname", ["-m"]), ("arch", [])):
        text = processor
    elif (program.name, words) == ("dpkg", ["--print-architecture"]):
        text = PLATFORMS[processor]
    elif program.name == "echo" and words[:1] != ["-n"]:
        text = " ".join(words[1:] if words[:1] == ["-e"] else words)
    elif program.name == "printf" and words[:1] == [r"%s\n"]:
        text = "\n".join(words[1:])
    elif program.name == "printf" and len(words) == 1 and "%" not in words[0]:
        text = words[0].removesuffix(r"\n")
    else:
        return None
    return [(part, line) for part in text.replace(r"\n", "\n").split("\n")]


def _write(context: Context, program: Program, output: list[tuple[str, int]] | None) -> None:
    stage, path = context.stage, program.output
    if os.path.basename(path) in _RC_FILES:
        for line, _ in output or ():
            if _ACTIVATION.fullmatch(line) and ".bashrc" not in line:
                stage.activations = [*stage.activations[-3:], line.split()]
    elif output is None or not program.is_sure or any(first_mark(line) for line, _ in output):
        stage.files.put(path, Unknown())
    elif program.appends:
        stage.files.append(path, output)
    else:
        stage.files.put(path, Written(output))


def _change_files(context: Context, program: Program) -> None:
    files, name = context.stage.files, program.name
    arguments = arguments_of(program, ("-e", "-b", "--branch", "--depth"))
    paths = [program.path(word) for word, _ in arguments.operands]
    if name in ("wget", "curl", "tar", "unzip") or (name == "git" and "clone" in program.words):
        files.has_downloads = True
    is_in_place = any(word.startswith(("-i", "--in-place")) for word in program.words)
    if name == "tee" or (name in ("sed", "perl") and is_in_place):
        changed = paths
    elif name in ("cp", "mv") and len(paths) > 1:
        changed = [os.path.join(paths[-1], os.path.basename(path)) for path in paths[:-1]]
        changed += paths[-1:] if "." in os.path.basename(paths[-1]) else []
    else:
        return
    for path in changed:
        files.put(path, Unknown())
