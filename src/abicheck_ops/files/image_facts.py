"""What is known of a container image beyond its files: the types behind `Root.image`.

The readers in images/ produce these values. They are kept apart from those readers, which are
slow to import, so that any module can name them without loading a reader.
"""

# There is no `from __future__ import annotations`: NamedTuple would compile each one at start-up.

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Optional, Protocol

FOLDER, USER = "folder", "user"  # keys of Startup.doubts
_PROCESSORS = {
    "amd64": "x86_64",
    "arm64": "aarch64",
    "386": "i686",
    "arm": "armv7l",
    "loong64": "loongarch64",
}


# What the image says of itself


class Blob(NamedTuple):
    """A layer or a document, as a manifest describes it."""

    name: str  # of its member in the archive
    size: Optional[int] = None
    digest: Optional[str] = None
    diff_id: Optional[str] = None


class Manifest(NamedTuple):
    """One image, as its manifest and its configuration describe it."""

    tags: tuple[str, ...]
    layers: tuple[Blob, ...]
    system: str
    architecture: str  # as OCI spells it
    variables: dict[str, str]
    workdir: str
    user: str
    command: tuple[str, ...]  # ENTRYPOINT and CMD
    history: tuple[tuple[str, bool], ...]  # each step's command, and whether it made a layer
    absent_platforms: tuple[str, ...] = ()  # that its index lists, and the archive does not hold

    @property
    def platform(self) -> str:
        return f"{self.system}/{self.architecture}"

    @property
    def processor(self) -> Optional[str]:
        return _PROCESSORS.get(self.architecture, self.architecture) or None


class Step(NamedTuple):
    """One instruction of the Dockerfile."""

    number: int  # its place in the history, with the base image's steps, from 1
    command: str  # empty if the history does not say


class Steps(Protocol):
    """The Dockerfile steps that built an image."""

    def that_set(self, variable: str) -> Optional[Step]:
        """Returns the last ENV step that sets the variable."""


# How its job starts


class Why(Enum):
    """Why the reading of an image's scripts could not tell something."""

    TEST = auto()
    OUTPUT = auto()
    EXPANSION = auto()
    ABSENT = auto()
    COMPUTED_CODE = auto()
    SYNTAX = auto()
    TOO_LONG = auto()
    LAUNCHER = auto()
    SEVERAL_PYTHONS = auto()
    CHANGES_FILES = auto()
    REFUSES = auto()
    UNKNOWN_USER = auto()


class Place(NamedTuple):
    script: str  # empty for the image's ENTRYPOINT and CMD themselves
    line: int


class Gap(NamedTuple):
    """A place where the reading lost track. It never quotes the script, which may hold secrets."""

    place: Place
    why: Why


class Account(NamedTuple):
    """The user that an image runs as."""

    name: str  # as USER gives it
    uid: Optional[int]  # None if the image does not list that name
    gids: frozenset[int]
    home: str


class Startup(NamedTuple):
    """How an image's job starts, once its ENTRYPOINT and CMD have had their say."""

    variables: Mapping[str, str]  # with only the entries that they surely have
    workdir: str
    account: Optional[Account]  # None if it is root, or is not known
    commands: Sequence[Sequence[str]]  # that may be the job
    # What is not sure, and why: a search path, FOLDER, USER, or something that the scripts change.
    doubts: Mapping[str, Gap]
    set_by_script: Mapping[str, Place]  # the search paths that are not as ENV has them


# What a Root knows of its image


class ImageFacts(Protocol):
    """What an image knows that its files do not say."""

    @property
    def manifest(self) -> Manifest: ...

    @property
    def history(self) -> Steps: ...

    @property
    def startup(self) -> Startup: ...

    @property
    def library_copies(self) -> dict[str, int]:
        """How many different files the image has for each library's name."""

    def step_that_brought(self, path: str) -> Optional[Step]:
        """Returns the step whose layer holds this file."""

    def step_that_deleted(self, library: str) -> Optional[Step]:
        """Returns the last step that deleted a library of this name."""

    def lost_links(self) -> list[str]:
        """Returns the hard links that a check may need, whose contents were not kept."""
