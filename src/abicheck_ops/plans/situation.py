"""What a plan starts from, whether that is an environment, a lock file or a wheel."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.advice.installer import Installer
from abicheck_ops.advice.remedy import Remedy
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.result import Package

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

    from abicheck_ops.catalog.published import Published


class Origin(Enum):
    """Where a distribution came from, and so where another release of it must come from."""

    PYPI = auto()
    CONDA = auto()
    OTHER_INDEX = auto()  # such as one with `+cpu` builds
    SOURCE = auto()  # an installer built it, and can do so again
    FILES = auto()  # no other release can be had: a private package, or the wheel being checked


@dataclass(eq=False)
class Member:
    """An op package that the plan must make work."""

    name: str
    version: str | None = None  # None if nothing is chosen yet, as for a range in a file
    origin: Origin = Origin.PYPI
    allowed: SpecifierSet | None = None
    requires: Sequence[str] = ()
    # The rest is about the version that is there.
    works: bool = False  # on the current build, once `mends` are done
    mends: Sequence[Remedy] = ()
    stuck: Finding | None = None  # an error that no choice of versions mends
    fits: Callable[[Build], bool] = lambda build: False  # asked of catalogued builds
    may_fit: Callable[[Build], bool] | None = None  # a laxer test, if `fits` rests on a guess
    numpy: Callable[[], int | None] = lambda: None
    rebuild: str | None = None  # the command, if its origin is SOURCE
    distribution: Distribution | None = None  # if it is installed
    bundles: Callable[[], bool] = lambda: False  # whether it installed several top-level packages
    place: str | None = None  # the line of the file that pins it
    is_judged: bool = True  # False for a pin that the catalog lacks

    @property
    def package(self) -> Package:
        return Package(self.name, self.version or "")


@dataclass(eq=False)
class Group:
    """One framework, and the op packages that depend on it."""

    framework: Framework
    members: list[Member]
    current: Build | None = None
    origin: Origin = Origin.PYPI
    name: str = ""  # of its distribution, even if there is no current build
    allowed: SpecifierSet | None = None
    mends: Sequence[Remedy] = ()  # what the current build needs if it stays
    stuck: Finding | None = None
    place: str | None = None
    version: str | None = None  # as a file pins it, perhaps with a label such as `+cpu`
    rivals: Sequence[tuple[str, str]] = ()  # its other distributions in that file, and their lines
    must_move: bool = False  # whether it has no wheel for the file's Python, or cannot use the GPU
    needs_numpy_1: bool = False  # whether the current build has a finding that says so
    is_upset: bool = False  # whether it or a member has any finding that a plan answers
    is_unknown: bool = False  # whether a file pins a release that the catalog lacks
    # Tries a catalogued op release on the current build, which may not be the published one.
    accepts: Callable[[Published], bool] = lambda release: True

    @property
    def is_healthy(self) -> bool:
        is_sound = self.current is not None and not (self.is_upset or self.stuck or self.must_move)
        return is_sound and all(member.works for member in self.members)


class Dependant(NamedTuple):
    """Any other installed distribution."""

    package: Package
    requires: Sequence[str]


@dataclass(eq=False)
class Situation:
    label: str
    groups: list[Group]
    architecture: str
    python: str | None = None
    glibc: tuple[int, int] | None = None
    versions: Mapping[str, str] = field(default_factory=dict)  # of all that is installed or pinned
    dependants: Callable[[], Sequence[Dependant]] = lambda: ()
    findings: Collection[Finding] = ()  # those that a plan answers
    # How a plan is carried out. With no installer, it is by editing the file.
    installer: Installer | None = None
    from_conda: Collection[str] = ()
    wheel: str | None = None  # that is to be installed
    relock: str | None = None  # how to make a lock file again
    hardware: Hardware = field(default_factory=Hardware)
