"""What conda, mamba and micromamba do when they activate an environment.

Their own scripts only evaluate what the program prints, so the effect is modelled here: the
environment's `bin` goes first on PATH, its variables are set, and its `activate.d` is sourced.
"""

from __future__ import annotations

import json
import os
import re
import shlex

from abicheck_ops.files.image_facts import Why
from abicheck_ops.images.shell.reader import ScriptReader
from abicheck_ops.images.shell.state import State, first_mark

_OWN_SCRIPT = re.compile(r"(.*)/(etc/profile\.d/(conda|mamba|micromamba)\.sh|bin/activate)")
_BASE = "_CONDA_ROOT"


def is_manager(command: str) -> bool:
    return os.path.basename(command) in ("conda", "mamba", "micromamba")


def is_own_script(reader: ScriptReader, path: str) -> bool:
    match = _OWN_SCRIPT.fullmatch(reader.root.real_path(path))
    return match is not None and reader.root.is_folder(f"{match[1]}/conda-meta")


def source(reader: ScriptReader, path: str, arguments: list[str], state: State) -> State | None:
    """Stands for sourcing one of conda's own scripts."""
    match = _OWN_SCRIPT.fullmatch(reader.root.real_path(path))
    assert match is not None
    state.variables[_BASE] = (match[1],)
    if match[2] == "bin/activate":
        return switch(reader, ["activate", *arguments], state)
    return state


def hook(reader: ScriptReader, program: str | None, arguments: list[str], state: State) -> str:
    """Returns commands that stand for what `conda shell.bash hook` prints, or "" for another."""
    if not (arguments and arguments[0].startswith("shell") and "hook" in arguments):
        return ""
    base = _base(reader, program, state)
    for option in ("-r", "--root-prefix", "-p"):
        if option in arguments[:-1]:
            base = arguments[arguments.index(option) + 1]
    commands = f"{_BASE}={shlex.quote(base)}"
    configuration = reader.root.read_text(f"{state.get('HOME')}/.condarc")
    configuration += reader.root.read_text(f"{base}/.condarc")
    is_turned_off = re.search(r"(?im)^auto_activate(_base)?: *(false|no)", configuration)
    if arguments[0].startswith("shell.") and not is_turned_off:
        commands += "; conda activate base"
    return commands


def run(
    reader: ScriptReader, program: str | None, arguments: list[str], state: State
) -> tuple[State | None, list[str]]:
    """Returns the State that `conda run` gives its command, and that command."""
    state.variables[_BASE] = (_base(reader, program, state),)
    rest, name = list(arguments), state.get("CONDA_PREFIX") or "base"
    while rest and rest[0].startswith("-"):
        option, _, value = rest.pop(0).partition("=")
        if option in ("-n", "--name", "-p", "--prefix", "--cwd", "-r", "--root-prefix"):
            value = value or "".join(rest[:1] and [rest.pop(0)])
        if option in ("-n", "--name", "-p", "--prefix"):
            name = value
        elif option in ("-r", "--root-prefix"):
            state.variables[_BASE] = (value,)
        elif option == "--cwd":
            state.folder = os.path.join(state.folder, value)
    return switch(reader, ["activate", name], state), rest


def switch(reader: ScriptReader, arguments: list[str], state: State) -> State | None:
    """Follows `conda activate` or `conda deactivate`."""
    names = [word for word in arguments[1:] if not word.startswith("-")]
    prefix = _prefix(reader, names[0] if names else "base", state)
    if arguments[0] == "deactivate" or prefix is None:
        state.lose_track(first_mark(*names) or reader.mark(Why.LAUNCHER))
        return state
    old_prefix = state.get("CONDA_PREFIX")
    folders = state.get("PATH").split(":")
    if old_prefix and "--stack" not in arguments and f"{old_prefix}/bin" in folders:
        folders.remove(f"{old_prefix}/bin")
    variables = {"PATH": ":".join([f"{prefix}/bin", *folders]), "CONDA_PREFIX": prefix}
    for name, value in {**variables, **_stored_variables(reader, prefix)}.items():
        state.export(name, value)
        reader.assigned[name] = reader.place

    scripts = _files(reader, f"{prefix}/etc/conda/activate.d", ".sh")
    if old_prefix:
        scripts = _files(reader, f"{old_prefix}/etc/conda/deactivate.d", ".sh")[::-1] + scripts
    for script in scripts:
        after = reader.read_file(script, state)
        if after is None:
            return None
        state = after
    state.succeeded = True
    return state


def _base(reader: ScriptReader, program: str | None, state: State) -> str:
    if known := state.get(_BASE) or state.get("MAMBA_ROOT_PREFIX"):
        return known
    if program is None or program.endswith("/micromamba"):
        return f"{state.get('HOME')}/micromamba"
    return os.path.dirname(os.path.dirname(reader.root.real_path(program)))


def _prefix(reader: ScriptReader, name: str, state: State) -> str | None:
    base = _base(reader, None, state)
    if name == "base":
        candidates = [base]
    elif "/" in name:
        candidates = [os.path.join(state.folder, name)]
    else:
        folders = [*state.get("CONDA_ENVS_PATH").split(":"), state.get("CONDA_ENVS_DIRS")]
        folders += [f"{base}/envs", f"{state.get('HOME')}/.conda/envs"]
        candidates = [f"{folder}/{name}" for folder in folders if folder]
    for candidate in candidates:
        if reader.root.is_folder(f"{candidate}/conda-meta"):
            return os.path.normpath(candidate)
    return None


def _files(reader: ScriptReader, folder: str, suffix: str) -> list[str]:
    return [f"{folder}/{name}" for name in reader.root.list_folder(folder) if name.endswith(suffix)]


def _stored_variables(reader: ScriptReader, prefix: str) -> dict[str, str]:
    """Returns the variables of packages, and those of `conda env config vars set`."""
    variables = {}
    state_file = f"{prefix}/conda-meta/state"
    for path in (*_files(reader, f"{prefix}/etc/conda/env_vars.d", ".json"), state_file):
        try:
            document = json.loads(reader.root.read_text(path))
            stored = document["env_vars"] if path == state_file else document
            variables.update({name: str(value) for name, value in stored.items()})
        except (AttributeError, KeyError, TypeError, ValueError):
            continue
    return {name: value for name, value in variables.items() if value != "***unset***"}
