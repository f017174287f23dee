"""What conda, mamba and micromamba do to the environments of a stage."""

from __future__ import annotations

import os
from collections.abc import Sequence

from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Command, Pin
from abicheck_ops.images.shell.state import State, first_mark
from abicheck_ops.pins import conda
from abicheck_ops.pins.docker.context import (
    Arguments,
    Context,
    ImageFiles,
    after_options,
    arguments_of,
    leading_name,
)
from abicheck_ops.pins.docker.script import Program
from abicheck_ops.pins.docker.stage import SYSTEM, Install, Stage
from abicheck_ops.pins.formats.environment import EnvironmentFile
from abicheck_ops.versions import Channel

_WITH_VALUE = (
    *("-n", "--name", "-p", "--prefix", "-c", "--channel", "-f", "--file", "-r", "--root-prefix"),
    *("--clone", "--cwd", "--solver", "--repodata-fn", "--platform", "--channel-priority"),
    *("--revision", "--rc-file", "--ssl-verify", "--log-level"),
)
_INSTALLS = ("install", "create", "update", "upgrade")
_REMOVALS = ("remove", "uninstall")


def run_conda(context: Context, program: Program) -> Program | None:
    """Returns the command that `conda run` starts."""
    stage = context.stage
    command = after_options(program, _WITH_VALUE)
    is_env = command.verb == "env"
    if is_env:
        command = command.after(1)
    verb = command.verb
    arguments = arguments_of(command, _WITH_VALUE)
    if verb == "run":
        inner = after_options(command, _WITH_VALUE)
        own = program._replace(words=program.words[: len(program.words) - len(inner.words)])
        state = program.state.copy()
        if name := arguments_of(own, _WITH_VALUE).last("-n", "--name", "-p", "--prefix"):
            activate(stage, name, state)
        return inner._replace(state=state)
    if verb in ("activate", "deactivate"):
        activate(stage, arguments.operands[0][0] if arguments.operands else "base", program.state)
    elif verb == "config":
        _configure(stage, [context.shell.shown(word) for word in command.words])
    elif verb in (*_INSTALLS, *_REMOVALS):
        _change(context, command, arguments, is_env)
    return None


def activate(stage: Stage, name: str, state: State) -> None:
    """Puts an environment's `bin` first on PATH. `name` may also be its folder."""
    prefix = os.path.join(state.folder, name) if "/" in name else f"/envs/{name}"
    folders = []
    for folder in state.get("PATH").split(":"):
        if folder != f"{state.get('CONDA_PREFIX')}/bin":
            folders.append(folder)
    if name == "base":
        state.variables.pop("CONDA_PREFIX", None)
    else:
        folders.insert(0, f"{prefix}/bin")
        state.export("CONDA_PREFIX", prefix)
    state.export("PATH", ":".join(folders))


def _configure(stage: Stage, words: Sequence[str]) -> None:
    for option, setting, channel in zip(words, words[1:], words[2:]):
        if setting == "channels" and option in ("--add", "--prepend"):
            stage.conda_channels = [channel, *stage.conda_channels[:50]]
        elif setting == "channels" and option == "--append":
            stage.conda_channels = [*stage.conda_channels[:50], channel]


def _key(stage: Stage, program: Program, arguments: Arguments, default_name: str = "") -> str:
    if prefix := arguments.last("-p", "--prefix"):
        prefix = program.path(prefix)
        key = stage.key_of(prefix)
        return prefix if key == SYSTEM and program.words[0] == "create" else key
    if name := arguments.last("-n", "--name") or default_name:
        return SYSTEM if name == "base" else name
    if active := program.state.get("CONDA_PREFIX"):
        return stage.key_of(active)
    key = stage.key_for_program("python", program.state)
    return key if not key.startswith("/") else SYSTEM


def _change(context: Context, program: Program, arguments: Arguments, is_env: bool) -> None:
    """`program` starts with its verb."""
    stage, verb = context.stage, program.words[0]
    key = _key(stage, program, arguments)
    if arguments.has("--dry-run", "-d"):
        return
    if not program.is_sure:
        context.omit_unsure(program, key)
        return
    if verb in _REMOVALS:
        _remove(context, arguments, key, is_whole=is_env or arguments.has("--all"))
        return
    names = arguments.values("-f", "--file")
    if is_env and not names:
        names = [word for word, _ in arguments.operands] or ["environment.yml"]
    for name in filter(None, names):
        key = _install_file(context, program, arguments, name)
    if verb == "create":
        stage.create(key, None)
    if arguments.has("--clone"):
        context.omit(program.lines[0], "what the cloned environment holds is not followed", key)
    if not is_env:
        _install_specs(context, program, arguments, key)


def _install_specs(context: Context, program: Program, arguments: Arguments, key: str) -> None:
    named = [context.shell.shown(name) for name in arguments.values("-c", "--channel")]
    if arguments.has("--override-channels"):
        channels = conda.searched_channels([*named, "nodefaults"])
    else:
        channels = conda.searched_channels([*named, *context.stage.conda_channels])
    packages = []
    for word, line in arguments.operands:
        if first_mark(word):
            context.omit_word(word, line, key)
            context.forget([conda.pypi_name(leading_name(word))], key)
        elif word:
            packages.append(conda.parse_spec(word, context.place(line), channels))
    pins = conda.conda_pins(packages, context.take_numbers())
    if program.words[0] in ("update", "upgrade"):
        pins = [pin._replace(command=pin.command._replace(upgrades=True)) for pin in pins]
    _record(context.stage, key, packages, Install(len(pins), lambda markers: pins))


def _install_file(context: Context, program: Program, arguments: Arguments, name: str) -> str:
    """Returns the environment that it went into, which the file itself may name."""
    stage = context.stage
    key = _key(stage, program, arguments)
    path = program.path(name)
    files = ImageFiles(context, program, key)
    if first_mark(path):
        context.omit_word(path, program.lines[0], key)
        return key
    if not path.endswith((".yml", ".yaml")):
        clause = f"conda's list {context.shown(path)} is not read, so check that file"
        context.omit(program.lines[0], clause, key)
        return key
    text = files.read(path)
    if not text:
        return key
    source = files.source._replace(path=path, text=text)
    with files.placing_errors():
        file = EnvironmentFile(
            source, stage.architecture or context.processor, context.take_numbers(2)
        )
    key = _key(stage, program, arguments, file.name)
    if program.words[0] == "create":
        stage.create(key, None)
    install = Install(
        text.count("\n"),
        lambda markers: list(map(files.placed, file.pins(markers))),
        lambda markers: list(map(files.placed, file.constraints(markers))),
    )
    _record(stage, key, file.packages, install)
    return key


def _record(stage: Stage, key: str, packages: Sequence[conda.Package], install: Install) -> None:
    environment = stage.environment(key)
    environment.installs.append(install)
    for python in conda.pythons_of(packages):
        environment.python = python


def _remove(context: Context, arguments: Arguments, key: str, is_whole: bool) -> None:
    if is_whole:
        context.stage.environments.pop(key, None)
        return
    command = Command(context.take_numbers(), resolves=False, uninstalls=True)
    pins = []
    for word, line in arguments.operands:
        if name := conda.pypi_name(leading_name(word)):
            place = context.place(line)
            pins.append(Pin(name, SpecifierSet(), place, channel=Channel.CONDA, command=command))
    context.stage.environment(key).installs.append(Install(len(pins), lambda markers: pins))
