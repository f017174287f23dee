"""The Plan, as data. The words are in report/."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.frameworks.build import Build
from abicheck_ops.plans.situation import Group, Member, Situation
from abicheck_ops.result import Package

if TYPE_CHECKING:
    from abicheck_ops.catalog.published import Published


class Move(Enum):
    KEEP = auto()
    INSTALL = auto()
    REBUILD = auto()
    REMOVE = auto()  # for a package that only an older framework needed
    DROP = auto()  # for one that has no other option, which makes the plan no plan


class Choice(NamedTuple):
    member: Member
    move: Move
    release: Published | None = None  # to install
    is_from_elsewhere: bool = False  # whether that must come from conda or another index

    @property
    def version(self) -> str | None:
        return self.release.version if self.release else self.member.version


class Solution(NamedTuple):
    """A build of one framework, and what to do with each of its op packages."""

    group: Group
    build: Build
    choices: Sequence[Choice]
    bounds: Sequence[str] = ()  # on other distributions, which the installer would not know of
    displaced: Sequence[str] = ()  # the other distributions whose versions must change
    followers: Sequence[str] = ()  # dependencies that the installer must choose again

    @property
    def moves_framework(self) -> bool:
        return self.build is not self.group.current

    def concerns(self, name: str) -> bool:
        is_framework = self.group.framework.distributions.fullmatch(name)
        return bool(is_framework) or any(choice.member.name == name for choice in self.choices)


class Obstacle(Enum):
    ITS_RELEASES = auto()  # `builds` are all that some release of the package works with
    ITS_VERSION = auto()  # likewise, for a package whose version cannot change
    REQUIRES = auto()  # another distribution has an `objection`
    NO_BUILD = auto()  # `builds` are the releases in the range, and none installs here
    NO_KERNELS = auto()  # likewise, and none runs on the GPU with its driver
    STUCK = auto()  # its `finding` is not about versions


class Objection(NamedTuple):
    package: Package
    requires: str
    instead_of: str  # what the plan would need


class Blocker(NamedTuple):
    package: Package
    obstacle: Obstacle
    builds: Sequence[Build] = ()
    objection: Objection | None = None
    finding: Finding | None = None


@dataclass(frozen=True)
class Plan:
    situation: Situation
    solutions: Sequence[Solution]  # one for each framework; none if there is no plan
    commands: Sequence[str]
    blockers: Sequence[Blocker] = ()  # why there is none, or what holds newer releases back
    exists: bool = True
    # The plan that leaves the framework alone or, if there is no plan, that drops the fewest.
    alternative: Plan | None = None
