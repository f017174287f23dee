"""What pip and uv do to the environments of a stage."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Command, Pin
from abicheck_ops.images.shell.state import first_mark
from abicheck_ops.pins.docker.context import (
    Context,
    ImageFiles,
    after_options,
    arguments_of,
    leading_name,
)
from abicheck_ops.pins.docker.script import Program
from abicheck_ops.pins.docker.stage import ANY_MACHINE, SYSTEM, Install, Stage, python_named
from abicheck_ops.pins.lock import Markers
from abicheck_ops.pins.pip_run import PipRun

_GENERAL_OPTIONS = ("--python", "--cache-dir", "--proxy", "--timeout", "--default-timeout", "--log")
_GENERAL_OPTIONS_OF_UV = ("--cache-dir", "--directory", "--project", "--config-file", "--color")
_PLACES = ("--python", "-p", "--target", "-t", "--prefix")
_FILE_OPTIONS = ("-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints")

# The options that a variable or pip's settings may give. Each of these takes a list of values.
_PIP_SETTINGS = ("index-url", "extra-index-url", "find-links", "constraint", "no-binary")
_UV_SETTINGS = (
    *("index-url", "default-index", "index", "extra-index-url", "find-links"),
    *("constraint", "override", "index-strategy", "torch-backend"),
)
_SWITCHES = ("no-deps", "no-index", "upgrade")


def run_pip(context: Context, program: Program, key: str) -> None:
    """`key` is the environment that this pip belongs to."""
    command = after_options(program, _GENERAL_OPTIONS)
    verb = command.verb
    if verb == "config":
        _configure(context.stage, command)
    elif verb in ("install", "uninstall"):
        key = _destination(context.stage, program, key, program.state.get("PIP_PYTHON"))
        _change(context, command, key, is_uv=False)


def run_uv(context: Context, program: Program) -> None:
    command = after_options(program, _GENERAL_OPTIONS_OF_UV)
    verb = command.verb
    stage, state = context.stage, program.state
    if verb == "venv":
        _make_uv_venv(stage, command)
    elif verb in ("sync", "add"):
        folder = state.get("UV_PROJECT_ENVIRONMENT") or ".venv"
        key = stage.key_of(program.path(folder))
        if verb == "sync" and "--inexact" not in command.words and program.is_sure:
            stage.environment(key).installs.clear()
        clause = f"`uv {verb}` installs from uv.lock, so check that file"
        context.omit(program.lines[0], clause, key)
    elif list(command.words[:2]) == ["python", "pin"]:
        for lasting in (state, stage.state):  # The file that it writes outlasts the RUN.
            lasting.export("UV_PYTHON", command.words[-1])
    elif verb == "pip":
        command = after_options(command, _GENERAL_OPTIONS_OF_UV)
        if command.verb in ("install", "uninstall", "sync"):
            key = _default_for_uv(stage, command)
            key = _destination(stage, command, key, state.get("UV_PYTHON"))
            _change(context, command, key, is_uv=True)


# Which environment


def key_for_python(stage: Stage, python: str, program: Program) -> str:
    """Returns the environment of `python3` or `pip3.11`. Two versions never share one."""
    key = stage.key_for_program(python, program.state)
    version = python_named(python)
    if version is None:
        return key
    if stage.environment(key).python not in (None, version):
        key = SYSTEM
    if stage.environment(key).python not in (None, version):
        key = "python" + str(version).strip("=.*")
    stage.environment(key).python = version
    return key


def _default_for_uv(stage: Stage, program: Program) -> str:
    state = program.state
    if "--system" in program.words or _is_true(state.get("UV_SYSTEM_PYTHON")):
        key = stage.key_for_program("python", state)
        return SYSTEM if key.startswith("/") else key  # It passes over virtual environments.
    if active := state.get("VIRTUAL_ENV") or state.get("CONDA_PREFIX"):
        return stage.key_of(program.path(active))
    folder = state.folder
    while len(folder) > 1 and os.path.join(folder, ".venv") not in stage.environments:
        folder = os.path.dirname(folder)
    if os.path.join(folder, ".venv") in stage.environments:
        return os.path.join(folder, ".venv")
    return stage.key_for_program("python", state)


def _destination(stage: Stage, program: Program, key: str, default_python: str) -> str:
    """Applies the options that send packages elsewhere than to the environment `key`."""
    arguments = arguments_of(program, _PLACES)
    python = arguments.last("--python", "-p") or default_python
    if "/bin/" in python or python.startswith("python"):
        key = key_for_python(stage, python, program)
    elif "/" in python or python.startswith("."):
        key = stage.key_of(program.path(python))
    elif stage.environment(key).python is None:
        stage.environment(key).python = python_named(python)
    target = arguments.last("--target", "-t", "--prefix")
    if not target or target.rstrip("/") in ("/usr", "/usr/local"):
        return key
    target = program.path(target)
    stage.environment(target).python = stage.python_of(key)
    return target


def make_venv(stage: Stage, program: Program, base: str) -> None:
    """Follows `venv` or `virtualenv`, as run by the Python of the environment `base`."""
    arguments = arguments_of(program, ("--prompt", "--python", "-p"))
    python = python_named(arguments.last("--python", "-p")) or stage.python_of(base)
    for folder, _ in arguments.operands:
        environment = stage.create(program.path(folder), python)
        if arguments.has("--system-site-packages"):
            environment.installs = list(stage.environment(base).installs)


def _make_uv_venv(stage: Stage, program: Program) -> None:
    state = program.state
    arguments = arguments_of(program, ("--prompt", "--python", "-p", "--python-preference"))
    asked = arguments.last("--python", "-p") or state.get("UV_PYTHON")
    python = python_named(asked) if asked else stage.environment(SYSTEM).python
    folder = arguments.operands[0][0] if arguments.operands else ".venv"
    environment = stage.create(program.path(folder), python)
    environment.has_pip = arguments.has("--seed")


# Settings


def _configure(stage: Stage, program: Program) -> None:
    words = [word for word, _ in arguments_of(program, ()).operands]
    if len(words) < 2:
        return
    section, _, name = words[1].partition(".")
    if section in ("global", "install") and words[0] in ("set", "unset"):
        stage.pip_settings[name.replace("_", "-")] = " ".join(words[2:])


def _is_true(value: str) -> bool:
    return value.lower() in ("1", "true", "yes", "on")


def _settings(context: Context, program: Program, key: str, is_uv: bool) -> list[str]:
    """Returns what the variables and pip's settings say, as options."""
    variables = program.state.environment

    def value_of(option: str) -> str:
        name = option.upper().replace("-", "_")
        if is_uv:
            return variables.get(f"UV_{name}", "")
        return variables.get(f"PIP_{name}") or context.stage.pip_settings.get(option, "")

    words = []
    for option in _UV_SETTINGS if is_uv else _PIP_SETTINGS:
        for value in value_of(option).split():
            if first_mark(value) and "://" not in value:
                context.omit_word(value, program.lines[0], key)
            else:
                words.append(f"--{option}={value}")
    for option in _SWITCHES:
        if _is_true(value_of(option)):
            words.append(f"--{option}")
    return words


# Installing


def _change(context: Context, program: Program, key: str, is_uv: bool) -> None:
    """`program` starts with its verb: `install`, `uninstall` or `sync`."""
    if not {"--dry-run", "--help", "-h"}.isdisjoint(program.words):
        return
    if not program.is_sure:
        context.omit_unsure(program.after(1) if program.words[1:] else program, key)
        return
    verb = program.words[0]
    settings = [] if verb == "uninstall" else _settings(context, program, key, is_uv)
    words = [*settings, *program.words[1:]]
    lines = [program.lines[0]] * len(settings) + list(program.lines[1:])
    if verb == "sync":
        words = _as_files(words)
    known = _known_words(context, words, lines, key)

    files = ImageFiles(context, program, key)
    run = PipRun(files.source, is_uv, files.locate_links)
    with files.placing_errors():
        run.read_words(known, files.here)
        pins = run.pins(ANY_MACHINE)
    context.shell.spend(len(pins) // 16)
    command = run.command._replace(number=context.take_numbers())
    if verb == "uninstall":
        command = Command(command.number, resolves=False, uninstalls=True)
    elif verb == "sync":
        command = command._replace(resolves=False, replaces_all=True)
    environment = context.stage.environment(key)
    environment.has_pip |= any(pin.name == "pip" for pin in pins)
    _omit_projects(context, pins, files, key)

    line_of = {leading_name(word): line for word, line in zip(known, lines)}
    wheels = _wheels_on_this_machine(context, program)
    finish = partial(_finished, files, command, line_of, wheels)
    environment.installs.append(
        Install(len(pins), partial(finish, run.pins), partial(finish, run.constraints))
    )


def _as_files(words: Sequence[str]) -> list[str]:
    """The operands of `uv pip sync` are requirements files."""
    files = []
    for before, word in zip(["", *words], words):
        is_file = word.endswith((".txt", ".in", ".lock", ".toml")) and not word.startswith("-")
        is_value = before in (*_FILE_OPTIONS, "-b", "--build-constraints", "--config-file")
        files.append(f"--requirement={word}" if is_file and not is_value else word)
    return files


def _known_words(
    context: Context, words: Sequence[str], lines: Sequence[int], key: str
) -> list[str]:
    """Puts `${NAME}` in place of what is not known, which pip's reader takes for a path."""
    known = []
    for before, word, line in zip(["", *words], words, lines):
        option, equals, value = word.partition("=")
        if not word.startswith("--"):
            option, equals, value = "", "", word
        if "://" in value and (option or before) in _FILE_OPTIONS:
            context.omit(line, f"what {context.shown(value)} holds is not known", key)
            known.append(option + equals + "${...}")
        elif word.endswith(".whl") and "*" in word:
            context.omit(line, f"which wheel {context.shown(word)} stands for is not known", key)
            context.forget([os.path.basename(word).partition("-")[0]], key)
            known.append("${...}")
        elif "://" in word or not first_mark(word):
            # A password is no part of what is installed.
            address = re.sub(r"^[^/]*@", "", word.partition("://")[2]).partition("?")[0]
            if first_mark(address):
                context.omit_word(address, line, key)
            known.append(context.shell.shown(word))
        else:
            context.omit_word(word, line, key)
            known.append(context.shell.shown(option + equals + first_mark(value)))
    return known


def _is_project(pin: Pin, files: ImageFiles) -> bool:
    """Whether it is a word of the command that gives only a folder, as `pip install .` does."""
    return pin.place == files.here and not pin.name and "://" not in str(pin.url)


def _omit_projects(context: Context, pins: Sequence[Pin], files: ImageFiles, key: str) -> None:
    for pin in pins:
        if _is_project(pin, files) and "${" not in str(pin.url):
            typed = str(pin.url).partition("[")[0]
            folder = os.path.normpath(os.path.join(os.path.dirname(files.here.path), typed))
            clause = f"the project in {context.shown(folder)} is not read, so check its own files"
            context.omit(pin.place.line, clause, key, may_hold=pin.command.resolves)


def _wheels_on_this_machine(context: Context, program: Program) -> dict[str, str]:
    wheels = {}
    for word in program.words:
        if word.endswith(".whl") and "://" not in word:
            path = program.path(word)
            wheels[word] = context.stage.files.on_this_machine(path) or context.shell.shown(path)
    return wheels


def _finished(
    files: ImageFiles,
    command: Command,
    line_of: Mapping[str, int],
    wheels: Mapping[str, str],
    select: Callable[[Markers], Sequence[Pin]],
    markers: Markers,
) -> list[Pin]:
    """Gives each pin its Command and its real place, and drops those that are omissions."""
    with files.placing_errors():
        selected = select(markers)
    pins = []
    for pin in selected:
        if _is_project(pin, files):
            continue
        if pin.place == files.here:
            place = pin.place._replace(line=line_of.get(pin.name, pin.place.line))
            pin = pin._replace(place=place, url=wheels.get(pin.url or "", pin.url))
        if command.uninstalls:
            pin = Pin(pin.name, SpecifierSet(), pin.place)
        pins.append(files.placed(pin)._replace(command=command))
    return pins
