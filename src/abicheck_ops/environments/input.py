"""What a PATH comes to, whatever its kind."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.environment import Environment, PathEntry
from abicheck_ops.files.architectures import machine_number

if TYPE_CHECKING:
    from abicheck_ops.environments.wheel import Wheel
    from abicheck_ops.pins.lock import Lock


class LibraryFile(NamedTuple):
    path: str
    shown: str  # PATH as typed, joined with the path inside it
    entry: PathEntry  # the import folder that holds it
    inside: str  # its path from that folder
    named: bool = False  # whether it was itself given as PATH
    shadowed_by: str | None = None  # the folder that Python imports its package from instead
    is_deleted: bool = False  # whether RECORD lists it, and it is not there


class Standing(NamedTuple):
    """An environment's place among those of an image or a root."""

    name: str  # its Python or, if it has none, its folder
    commands: tuple[str, ...] = ()  # which of `python` and `python3` start it
    is_default: bool = False  # whether `python` does or, if there is none, `python3`
    is_used: bool = True  # False if nothing leads to it, and another has the framework


class Input(NamedTuple):
    """The library files to check, and the environment that they are imported in."""

    label: str
    environment: Environment
    files: tuple[LibraryFile, ...]
    wheel: Wheel | None = None
    searched: tuple[str, ...] = ()  # the folders that were searched, as the report shows them
    typed: str = ""  # the PATH that it came from, which may hold several inputs
    lock: Lock | None = None  # for a requirements or lock file, which has pins in place of files
    is_pin: bool = False  # whether its wheel is the catalog's record of one
    standing: Standing | None = None  # if a whole image or root was searched
    without_libraries: tuple[Distribution, ...] = ()  # those in the searched folders that list none

    @property
    def is_used(self) -> bool:
        return self.standing is None or self.standing.is_used

    @property
    def architecture(self) -> int:
        """The processor in a wheel's tag, or else that of the Root."""
        if self.wheel and self.wheel.tags.architecture:
            return machine_number(self.wheel.tags.architecture)
        return self.environment.root.loader.architecture

    @property
    def pythons(self) -> list[str]:
        """The Python versions that it may be imported by. Empty if any may."""
        return (
            self.wheel.tags.pythons if self.wheel else list(filter(None, [self.environment.python]))
        )
