"""The solver's answer, as data. The words are in report/."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from abicheck_ops.catalog.published import Published
from abicheck_ops.findings.finding import Finding, Remedy
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.requirements import NO_BOUNDS, Bounds
from abicheck_ops.solve.problem import Group, Member, Problem
from abicheck_ops.versions import Release


class Move(Enum):
    KEEP = auto()
    INSTALL = auto()
    REBUILD = auto()
    REMOVE = auto()  # for a package that only an older framework needed
    DROP = auto()  # for one that has no other option, which makes the plan no plan


class Choice(NamedTuple):
    """What to do with one op package."""

    member: Member
    move: Move
    new: Release | None = None  # to install
    published: Published | None = None  # PyPI's build of that, if the catalog has it
    is_from_elsewhere: bool = False  # whether it must come from conda, or an unknown index
    index_url: str = ""  # the framework's own, if it comes from there

    @property
    def release(self) -> Release | None:
        """The one that is there afterwards."""
        if self.move in (Move.REMOVE, Move.DROP):
            return None
        return self.new or self.member.release

    @property
    def source(self) -> Sequence[str]:
        """The options that an installer needs to find a stored release."""
        return (self.published and not self.index_url and self.published.source) or ()

    @property
    def requires(self) -> Sequence[str]:
        return self.published.requires if self.published else self.member.requires


class Solution(NamedTuple):
    """A build of one framework, and what to do with each of its op packages."""

    group: Group
    build: Build
    choices: Sequence[Choice]
    bounds: Bounds = NO_BOUNDS  # on other distributions, which the installer would not know of
    displaced: Bounds = NO_BOUNDS  # the other distributions whose versions must change, and to what
    followers: Sequence[str] = ()  # dependencies that the installer must choose again
    is_undo: bool = False  # whether it takes the framework back to what the packages are for
    index_url: str = ""  # the framework's own, if the build comes from there
    # For the plain packages: their repairs, and for each of the rest the bounds that fix it.
    repairs: Sequence[Remedy] = ()
    plain_bounds: Mapping[str, Bounds] = {}

    @property
    def moves_framework(self) -> bool:
        return self.build is not self.group.current

    @property
    def release(self) -> Release:
        """The framework afterwards. Without its label, a pin would take PyPI's build."""
        group = self.group
        if group.release and not self.moves_framework:
            return group.release
        if group.has_known_source:
            return self.build.release
        return replace(self.build.release, channel=group.channel)

    @property
    def installs_from_pypi(self) -> bool:
        return self.group.has_known_source and not self.index_url

    def choice_for(self, name: str) -> Choice | None:
        for choice in self.choices:
            if choice.member.name == name:
                return choice
        return None

    def names_to(self, move: Move) -> list[str]:
        """Returns the op packages that make this move."""
        return [choice.member.name for choice in self.choices if choice.move is move]

    @property
    def keeps_packages(self) -> bool:
        return all(choice.move is Move.KEEP for choice in self.choices)

    @property
    def has_changes(self) -> bool:
        return self.moves_framework or not self.keeps_packages or bool(self.displaced)

    def concerns(self, name: str) -> bool:
        is_framework = self.group.framework.distributions.fullmatch(name)
        return bool(is_framework or self.choice_for(name)) or name in self.plain_bounds


class Obstacle(Enum):
    ITS_RELEASES = auto()  # `builds` are all that some release of the package works with
    ITS_VERSION = auto()  # likewise, for a package whose version cannot change
    UNKNOWN_RELEASES = auto()  # likewise, for one whose other releases the catalog lacks
    UNJUDGED = auto()  # it was not judged, and is only taken to be for the framework that is there
    ITS_METADATA = auto()  # it would load into `builds`, but its `requirement` rules them out
    UNSURE = auto()  # it would load into `builds`, but may not have been built for them
    REQUIRES = auto()  # another distribution has a `requirement`, and the plan `needs` otherwise
    NO_BUILD = auto()  # `builds` are the releases in the range, and none installs here
    NO_KERNELS = auto()  # likewise, and none runs on the GPU with its driver
    OTHER_DEVICE = auto()  # `builds` would do, but are for another device or major version of CUDA
    STUCK = auto()  # its `finding` is not about versions


class Blocker(NamedTuple):
    """Why there is no plan, or what holds newer releases back."""

    release: Release
    obstacle: Obstacle
    builds: Sequence[Build] = ()
    requirement: str = ""
    needs: str = ""
    finding: Finding | None = None


@dataclass(frozen=True)
class Plan:
    """Solutions that have passed the check, and the steps to them."""

    problem: Problem
    solutions: Sequence[Solution] = ()  # one for each framework; none if there is no plan
    commands: Sequence[str] = ()
    instructions: Sequence[str] = ()  # sentences, the last of which leads to the commands
    knows_sources: bool = False  # whether the commands get what is not on PyPI too
    exists: bool = True
    is_in_doubt: bool = False  # whether its check warns of a library that the import may open
    blockers: Sequence[Blocker] = ()
    # The plan that keeps the framework or, if this one does, that keeps the op packages. If there
    # is no plan, it is the one that gives up the fewest packages.
    alternative: Plan | None = None
    leads: Mapping[str, Remedy] = field(default_factory=dict)  # for packages that block it
    left_broken: Sequence[Blocker] = ()  # why it does not fix some plain packages
