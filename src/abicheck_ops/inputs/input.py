"""What a PATH comes to, whatever its kind."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.inputs.environment import Environment, PathEntry
from abicheck_ops.root.architectures import machine_number

if TYPE_CHECKING:
    from abicheck_ops.inputs.wheels import Wheel


class LibraryFile(NamedTuple):
    path: str
    shown: str  # PATH as typed, joined with the path inside it
    entry: PathEntry  # the import folder that holds it
    inside: str  # its path from that folder
    named: bool = False  # whether it was itself given as PATH


class Input(NamedTuple):
    """The library files to check, and the environment that they are imported in."""

    label: str
    environment: Environment
    files: tuple[LibraryFile, ...]
    wheel: Wheel | None = None

    @property
    def architecture(self) -> int:
        """The processor in a wheel's tag, or else that of the Root."""
        if self.wheel and self.wheel.architecture:
            return machine_number(self.wheel.architecture)
        return self.environment.root.loader.architecture

    @property
    def python(self) -> str | None:
        return self.wheel.python if self.wheel else self.environment.python

    def installs_beside(self, other: Input) -> bool:
        """Whether both are wheels, and one environment could hold them."""
        return bool(self.wheel and other.wheel and self.wheel.installs_beside(other.wheel))
