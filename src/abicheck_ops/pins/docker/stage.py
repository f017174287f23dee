"""What is known of one stage of a build: its shell's variables, its files and its environments."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Omission, Pin, Target
from abicheck_ops.images.shell.state import State
from abicheck_ops.packages.requirements import marker_values
from abicheck_ops.pins.docker.files import Files
from abicheck_ops.pins.lock import Markers

SYSTEM = ""  # the key of the environment that the base image has, which may be conda's `base`
PLATFORMS = {"x86_64": "amd64", "aarch64": "arm64"}  # Docker's and Debian's name for each processor
# For asking roughly what an install holds, before the Python and the processor are chosen.
ANY_MACHINE = next(marker_values(Target("x86_64", ("3.12",))))

_CONDA_ENVIRONMENT = re.compile(r".*/envs/([^/]+)")
_LIKE_A_VENV = re.compile(r"[\w.-]*(venv|virtualenv)[\w.-]*|\.?env")


class Install(NamedTuple):
    """One run of an installer."""

    size: int  # roughly how many pins it has
    pins: Callable[[Markers], Sequence[Pin]]
    constraints: Callable[[Markers], Sequence[Pin]] = lambda markers: ()


@dataclass
class Environment:
    """A set of installed packages: the system's, a virtual environment's or one of conda's."""

    python: SpecifierSet | None = None
    is_made: bool = False  # whether a command was seen to create it
    has_pip: bool = True  # `uv venv` makes one without.
    installs: list[Install] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    # The names that something unknown may have replaced, each with the number of the next Command.
    replaced: dict[str, int] = field(default_factory=dict)

    def copy(self) -> Environment:
        return replace(
            self,
            installs=list(self.installs),
            omissions=list(self.omissions),
            replaced=dict(self.replaced),
        )

    def pins(self, markers: Markers) -> list[Pin]:
        pins = []
        for install in self.installs:
            for pin in install.pins(markers):
                if pin.command.number >= self.replaced.get(pin.name, 0):
                    pins.append(pin)
        return pins

    def constraints(self, markers: Markers) -> list[Pin]:
        pins: list[Pin] = []
        for install in self.installs:
            pins += install.constraints(markers)
        return pins


@dataclass(eq=False)
class Stage:
    name: str
    state: State  # as ENV, ARG and WORKDIR have left it
    files: Files
    architecture: str | None = None
    shell: Sequence[str] = ("/bin/sh", "-c")
    defined: set[str] = field(default_factory=set)  # the names that ENV has set
    environments: dict[str, Environment] = field(default_factory=dict)  # by `key_of`
    omissions: list[Omission] = field(default_factory=list)  # that bear on every environment
    pip_settings: dict[str, str] = field(default_factory=dict)  # from `pip config set`
    conda_channels: Sequence[str] = ()  # from `conda config`
    activations: Sequence[Sequence[str]] = ()  # the commands in ~/.bashrc that choose one
    # The Python of the base image's distribution, until anything brings another.
    system_python: str | None = None
    is_copied_from: bool = False

    def child(self, name: str) -> Stage:
        """Returns a stage that is FROM this one."""
        return replace(
            self,
            name=name,
            state=self.state.copy(),
            files=self.files.copy(),
            defined=set(self.defined),
            environments={key: value.copy() for key, value in self.environments.items()},
            omissions=list(self.omissions),
            pip_settings=dict(self.pip_settings),
            is_copied_from=False,
        )

    @property
    def size(self) -> int:
        """How much there is to copy into another stage, and to check again there."""
        size = len(self.omissions) + len(self.state.variables) // 16
        for environment in self.environments.values():
            size += 1 + len(environment.omissions) + len(environment.replaced)
            for install in environment.installs:
                size += 1 + install.size
        return size

    def environment(self, key: str) -> Environment:
        return self.environments.setdefault(key, Environment())

    def key_of(self, prefix: str) -> str:
        """Returns conda's name for the environment in a folder, or the folder, or SYSTEM."""
        prefix = os.path.normpath(prefix)
        if named := _CONDA_ENVIRONMENT.fullmatch(prefix):
            return named[1]
        if prefix in self.environments or _LIKE_A_VENV.fullmatch(os.path.basename(prefix)):
            return prefix
        return SYSTEM

    def key_for_program(self, program: str, state: State) -> str:
        """Returns the environment that a `pip` or a `python` belongs to."""
        if "/" in program:
            return self.key_of(os.path.join(state.folder, program, "../.."))
        for folder in state.get("PATH").split(":"):
            key = self.key_of(os.path.join(state.folder, folder, ".."))
            if key == SYSTEM or not folder.rstrip("/").endswith("/bin"):
                continue
            if self.environment(key).has_pip or not program.startswith("pip"):
                return key
        return SYSTEM

    def create(self, key: str, python: SpecifierSet | None) -> Environment:
        """PATH may name an environment before it exists. Until then, pip was the system's."""
        environment = self.environment(key)
        if not environment.is_made and key != SYSTEM:
            self.environment(SYSTEM).installs += environment.installs
            self.environment(SYSTEM).omissions += environment.omissions
            environment = self.environments[key] = Environment(python, is_made=True)
        return environment

    def python_of(self, key: str) -> SpecifierSet | None:
        python = self.environment(key).python
        if python is None and key != SYSTEM and not self.environment(key).is_made:
            return self.python_of(SYSTEM) if key.startswith("/") else None
        if python is None and key == SYSTEM and self.system_python:
            return python_named(self.system_python)
        return python


def python_named(text: str) -> SpecifierSet | None:
    """Returns the Python that `3.11`, `python3.11` or `/usr/bin/python3.11` stands for."""
    match = re.fullmatch(r"(?:python|pip|cpython[-@])?(3\.\d\d?)(?:\.\d+)?", os.path.basename(text))
    return SpecifierSet(f"=={match[1]}.*") if match else None
