"""Chooses the environments of a build that are worth a check, and makes a Lock of each."""

from __future__ import annotations

import re
from collections.abc import Sequence

from abicheck_ops.images.shell.state import first_mark
from abicheck_ops.pins.docker.build import read_stages
from abicheck_ops.pins.docker.stage import ANY_MACHINE, SYSTEM, Environment, Install, Stage
from abicheck_ops.pins.lock import Lock, Markers, Source

_FRAMEWORK = re.compile("torch|tensorflow")
# An environment that holds only these is there to make the others.
_TOOLS = {
    *("conda", "conda-build", "conda-libmamba-solver", "conda-pack", "hatch", "mamba", "pdm"),
    *("pip", "pip-tools", "pipenv", "pipx", "poetry", "setuptools", "uv", "virtualenv", "wheel"),
}
_ASKS_FOR_PROCESSOR = re.compile(r"TARGET(ARCH|PLATFORM)|uname -m|\barch\b|--print-architecture")
_HOW_TO_CHANGE = "Edit the lines to match, then build the image again."


def read_dockerfile(source: Source) -> dict[str, Lock]:
    """A file that asks which processor it is built for is followed once for each."""
    on_x86 = _locks_of_build(read_stages(source, "x86_64"))
    if not _ASKS_FOR_PROCESSOR.search(source.text):
        return on_x86
    on_arm = _locks_of_build(read_stages(source, "aarch64"))
    locks = {}
    for label in {**on_x86, **on_arm}:
        if label not in on_arm:
            locks[label] = on_x86[label]._replace(architecture="x86_64")
        elif label not in on_x86:
            locks[label] = on_arm[label]._replace(architecture="aarch64")
        else:
            locks[label] = _either(on_x86[label], on_arm[label])
    return locks


def _either(on_x86: Lock, on_arm: Lock) -> Lock:
    def chosen(markers: Markers) -> Lock:
        return on_arm if markers["platform_machine"] == "aarch64" else on_x86

    is_fixed = on_x86.architecture == on_arm.architecture
    return on_x86._replace(
        pins=lambda markers: chosen(markers).pins(markers),
        constraints=lambda markers: chosen(markers).constraints(markers),
        architecture=on_x86.architecture if is_fixed else None,
        omissions=sorted({*on_x86.omissions, *on_arm.omissions}),
    )


def _locks_of_build(stages: Sequence[Stage]) -> dict[str, Lock]:
    """The last stage is the image. Another stage counts if it is copied from or has a framework.

    An environment is left out if a later stage that counts has all of its installs.
    """
    locks: dict[str, Lock] = {}
    checked: set[Install] = set()
    final = stages[-1]
    for stage in reversed(stages):
        keys = []
        for key, environment in stage.environments.items():
            names = _names(environment)
            is_used = bool(environment.omissions or names - _TOOLS)
            matters = stage.is_copied_from or any(map(_FRAMEWORK.search, names))
            is_new = not checked.issuperset(environment.installs)
            if is_used and (stage is final or (matters and is_new)):
                keys.append(key)
        for key in keys:
            checked.update(stage.environments[key].installs)
        locks.update(_locks(stage, keys, "" if stage is final else stage.name))
        if stage is final and not keys and final.omissions:
            locks.update(_locks(final, [SYSTEM], ""))
    if locks:
        return locks
    for stage in stages[:-1]:  # With no pin anywhere, these say where the packages come from.
        if stage.is_copied_from:
            final.omissions += stage.omissions
    return _locks(final, [SYSTEM], "")


def _names(environment: Environment) -> set[str]:
    return {pin.name for pin in environment.pins(ANY_MACHINE)}


def _locks(stage: Stage, keys: Sequence[str], stage_label: str) -> dict[str, Lock]:
    locks = {}
    for key in keys:
        environment, python = stage.environment(key), stage.python_of(key)
        omissions = [*stage.omissions, *environment.omissions]
        labels = [stage_label]
        if len(keys) > 1:
            labels.append(_label_of(key))
        locks[", ".join(filter(None, labels))] = Lock(
            environment.pins,
            environment.constraints,
            [python] if python else [],
            architecture=stage.architecture,
            is_locked=False,
            how_to_change=_HOW_TO_CHANGE,
            omissions=sorted(set(omissions)),
        )
    return locks


def _label_of(key: str) -> str:
    while mark := first_mark(key):
        key = key.replace(mark, "...")
    return key or "system"
