"""What the reading of Python concludes: how sure it is that a library matters to the import."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

from abicheck_ops.imports.reading import Open


class Sureness(Enum):
    FATAL = auto()  # The import surely loads it, and nothing catches the failure.
    MAY_BE_FATAL = auto()  # That depends on a test that files cannot settle.
    NOT_FOLLOWED = auto()
    CAUGHT = auto()
    REPLACED = auto()  # Another library is used in its place.
    LOADS = auto()  # It is opened in a way that works, such as with RTLD_LAZY.
    NOT_LOADED = auto()


class Fate(NamedTuple):
    """What the failure of a library means for the import."""

    sureness: Sureness
    entry: str = ""  # the package that a user imports
    reason: str = ""  # a clause: "if `test` (in module)", or why it was not followed
    operator: str = ""  # if the import dies for want of this, after it has caught the failure
    is_about_hardware: bool = False  # whether the test asks for a GPU
    system_libraries: Collection[str] = ()  # that the test asks for, such as `sox`


class Stop(NamedTuple):
    """A reason why the import ends, even if all the package's libraries load."""

    entry: str
    module: str
    exception: str
    is_sure: bool  # It counts as sure if only an environment variable could prevent it.
    reason: str  # as in a Fate
    absent: Sequence[Open]  # the files that it opens, and that are not there
    facts: Collection[str]  # of the framework's build, on which it depends
