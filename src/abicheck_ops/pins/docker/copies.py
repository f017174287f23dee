"""What `COPY --from` does to the environments of a stage."""

from __future__ import annotations

import re

from abicheck_ops.pins.docker.base_image import base_image
from abicheck_ops.pins.docker.context import Context
from abicheck_ops.pins.docker.stage import SYSTEM, Stage

_CONDA_ROOT = re.compile(r"^/$|/\w*(conda|mamba|miniforge)\w*$")
_ENVIRONMENT = re.compile(r"(/envs/[^/]+|venv|/env)$")
_SYSTEM_FOLDER = re.compile(r"(^/usr|^/usr/local|/\.local)(/lib)?$|/lib/python3[\d.]*$|-packages$")


def copy_from_image(context: Context, reference: str, path: str, line: int) -> None:
    if _holds_packages(path) and not base_image(reference).is_plain:
        context.omit(line, f"what is copied from {context.shown(reference)} is not known")


def copy_from_stage(context: Context, other: Stage, path: str, destination: str, line: int) -> None:
    """An environment goes on where it is copied to, unless it is laid over other packages."""
    stage = context.stage
    context.shell.spend(other.size // 2)
    keys = _copied_keys(other, path, stage, destination)
    if keys:
        stage.omissions = list({*stage.omissions, *other.omissions})
    for old_key, key in keys.items():
        copy, present = other.environment(old_key).copy(), stage.environment(key)
        copy.omissions = present.omissions = list({*copy.omissions, *present.omissions})
        if set(present.installs) <= set(copy.installs):
            copy.python = other.python_of(old_key) or present.python
            stage.environments[key] = copy
        elif not set(copy.installs) <= set(present.installs):
            clause = f"packages that are copied from {other.name} are checked in that stage"
            context.omit(line, clause, key)


def _holds_packages(path: str) -> bool:
    return any(folder.search(path) for folder in (_CONDA_ROOT, _SYSTEM_FOLDER, _ENVIRONMENT))


def _copied_keys(other: Stage, path: str, stage: Stage, destination: str) -> dict[str, str]:
    """Returns the key of each environment that is copied, with the key that it gets."""
    keys = {}
    folder = path.rstrip("/")
    for key in other.environments:
        if key.startswith("/") and f"{key}/".startswith(f"{folder}/"):
            moved = destination.rstrip("/") + key.removeprefix(folder)
            keys[key] = SYSTEM if _SYSTEM_FOLDER.search(moved) else moved
        elif not key.startswith("/") and _CONDA_ROOT.search(path):
            keys[key] = key
    prefix = path.partition("/lib/")[0]
    if not keys and _holds_packages(path):
        keys[other.key_of(prefix)] = stage.key_of(destination.partition("/lib/")[0])
    return keys
