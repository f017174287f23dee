"""The Stack: one Python and the releases in it. Every input becomes Stacks.

A release is either on disk, among the Stack's `libraries`, or is only named by one of its `pins`,
and then its files come from the catalog. An environment has no pins, and a lock file or a log has
no libraries. The solver's candidates have both.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import unquote

from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.environment import Environment, PathEntry
from abicheck_ops.environments.wheels import Wheel
from abicheck_ops.errors import InputError
from abicheck_ops.files.architectures import architecture_name, machine_number
from abicheck_ops.files.root import relative_to
from abicheck_ops.versions import Channel, Release, spelled


class Target(NamedTuple):
    """The Python and the processor that a Stack is for."""

    architecture: str
    pythons: tuple[str, ...] = ()  # such as "3.11"; a wheel may suit several, and empty means any
    is_guessed: bool = False  # whether that is only the Python of the active environment

    @property
    def python(self) -> str | None:
        return self.pythons[0] if len(self.pythons) == 1 else None

    def __str__(self) -> str:
        return f"Python {self.python} on {self.architecture}"


# Releases on disk


class LibraryFile(NamedTuple):
    path: str
    shown: str  # PATH as typed, joined with the path inside it
    entry: PathEntry  # the import folder that holds it
    inside: str  # its path from that folder
    named: bool = False  # whether it was itself given as PATH
    shadowed_by: str | None = None  # the folder that Python imports its package from instead
    is_deleted: bool = False  # whether RECORD lists it, and it is not there


@dataclass(eq=False)
class Libraries:
    """Some library files, and the environment that they are imported in."""

    environment: Environment
    files: Sequence[LibraryFile] = ()
    searched: tuple[str, ...] = ()  # the folders that were searched, as the report shows them
    without_libraries: Sequence[Distribution] = ()  # those in these folders that list none
    wheel: Wheel | None = None  # that they were unpacked from, if they are not installed yet
    shelf: Shelf | None = None  # the wheels that may be installed with that one

    @property
    def target(self) -> Target:
        architecture = architecture_name(self.environment.root.loader.architecture)
        if self.wheel:
            tags = self.wheel.tags
            return Target(tags.architecture or architecture, tuple(tags.pythons))
        python = self.environment.python
        return Target(architecture, (python,) if python else ())

    def beside(self, folder: str) -> list[Libraries]:
        """Returns the wheels that can be installed with these, and have libraries in a folder."""
        if self.wheel is None or self.shelf is None:
            return []
        return self.shelf.with_libraries_in(folder, self.wheel)


class Shelf:
    """Wheels that may be installed together, and so supply each other's libraries.

    It is indexed by folder, so that a thousand wheels are not each compared with the rest.
    """

    def __init__(self) -> None:
        self.wheels: list[Wheel] = []
        self._by_folder: dict[str, list[Libraries]] = {}

    def add(self, wheel: Wheel, environment: Environment, label: str) -> Libraries:
        """Adds a wheel, and returns its libraries. A report shows them as lying under `label`."""
        files = []
        folders: set[str] = set()
        for member, path in sorted(wheel.libraries.items()):
            inside = relative_to(path, wheel.site) or member
            files.append(LibraryFile(path, f"{label}/{member}", environment.path[0], inside))
            folder = os.path.dirname(os.path.relpath(path, wheel.site)) or "."
            folders.update((folder, folder.partition("/")[0]))
        libraries = Libraries(environment, files, wheel=wheel, shelf=self)
        self.wheels.append(wheel)
        for folder in folders:
            self._by_folder.setdefault(folder, []).append(libraries)
        return libraries

    def with_libraries_in(self, folder: str, wheel: Wheel) -> list[Libraries]:
        """`folder` is a path from site-packages. Of several releases of a name, the last counts."""
        by_name = {}
        for other in self._by_folder.get(folder, ()):
            if other.wheel and wheel.installs_beside(other.wheel):
                by_name[other.wheel.name] = other
        return list(by_name.values())


# Releases that are only named


class Place(NamedTuple):
    """A line of a file."""

    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def error(self, cause: str) -> InputError:
        return InputError(self.path, f"line {self.line}: {cause}")


NOWHERE = Place("", 0)


PYPI = ""  # among the URLs of indexes, the one that an installer uses unless it is told otherwise


class Command(NamedTuple):
    """One run of an installer. Most files are installed by one, and a Dockerfile by several."""

    number: int = 0  # They run in this order.
    indexes: Sequence[str] = ()  # for what its pins bring in; as for a Pin
    first_index_wins: bool = False  # as with uv; pip takes the best release of any index
    torch_backend: str = ""  # uv's `--torch-backend`, such as `cu126`
    overridden: Collection[str] = ()  # the names on which it ignores the packages' requirements
    resolves: bool = True  # False if it installs only what it names, as under `--no-deps`
    upgrades: bool = False  # whether it chooses again a release that it names, and that is there
    replaces_all: bool = False  # whether it removes all that it does not name, as `uv sync` does
    uninstalls: bool = False  # whether it removes what it names
    links: Collection[str] = ()  # those of its and its pins' `indexes` that are find-links pages


class LockedFile(NamedTuple):
    """A file that a lock allows for a pin. What the lock does not say of it is left empty."""

    name: str = ""
    sha256: str = ""
    size: int | None = None
    url: str = ""


class Pick(NamedTuple):
    """How a pin came to name one release, when its file did not."""

    asked: SpecifierSet  # the range in the file
    brought_by: str = ""  # the release that requires it, if the file does not name it
    is_exact: bool = False  # whether that release requires this very version
    doubt: str = ""  # what may make the installer pick an older release, as a clause
    replaces: Pin | None = None  # the exact pin of an earlier command that it takes the place of


class Pin(NamedTuple):
    """One requirement. Despite the name, it may allow a range of versions."""

    name: str  # normalised; empty for a URL or a path that does not give it
    versions: SpecifierSet
    place: Place = NOWHERE
    url: str | None = None  # or path, if it does not come from an index
    is_built: bool = False  # whether the installer builds it from source
    # The URLs of the indexes and find-links pages that it may come from, in the order that the
    # installer tries them. None at all means PYPI alone. For conda, these are its channels.
    indexes: Sequence[str] = ()
    wheels: Sequence[str] = ()  # their file names, where the file lists them
    channel: Channel = Channel.PYPI  # as far as is known apart from its version and its indexes
    build: str = ""  # conda's build string, or a part of one, such as `cpu` or `cuda12.1`
    needs: Sequence[str] = ()  # the names of its dependencies, where the file lists them
    command: Command = Command()
    pick: Pick | None = None
    files: Sequence[LockedFile] = ()
    record: str = ""  # the file in a catalog folder that was fetched for it
    on_disk: Distribution | None = None  # if its wheel is at hand, and is among the `libraries`

    @classmethod
    def of(cls, release: Release) -> Pin:
        versions = SpecifierSet(f"=={release.text}")
        return cls(release.name, versions, channel=release.channel, build=release.build)

    @property
    def asked(self) -> SpecifierSet:
        """The versions that its file allows."""
        return self.pick.asked if self.pick else self.versions

    @property
    def is_range(self) -> bool:
        """Whether its file allows several versions."""
        return Pin(self.name, self.asked).release is None

    @property
    def wheel_name(self) -> str | None:
        """The name of the wheel that its URL or path leads to."""
        name = unquote(re.split("[?#]", self.url or "")[0].rpartition("/")[2])
        return name if name.endswith(".whl") and name.count("-") >= 4 else None

    @property
    def release(self) -> Release | None:
        """The one release that it allows."""
        for bound in self.versions:
            if bound.operator in ("==", "===") and not bound.version.endswith("*"):
                return Release(self.name, bound.version, self.channel, self.build)
        return None

    def __str__(self) -> str:
        if self.url:
            return f"{self.name} @ {self.url}" if self.name else self.url
        return spelled(self.name, self.asked)


class Omission(NamedTuple):
    """Something that a file installs, and that cannot be read from it."""

    place: Place
    text: str  # a clause, such as `what the base image ubuntu:24.04 holds is not known`
    may_hold_framework: bool = True  # False if it surely installs no framework and no NumPy


class PinsFile(NamedTuple):
    """How the file that holds a Stack's pins is used, and how it is changed."""

    path: str
    is_locked: bool = False  # A lock is installed as it is. An installer resolves any other file.
    only_constrains: bool = False  # whether it is for pip's `-c`, and so installs nothing
    how_to_change: str = ""  # a sentence, unless its lines are simply edited
    omissions: Sequence[Omission] = ()


# The Stack


class Standing(NamedTuple):
    """An environment's place among those of an image or a root."""

    name: str  # its Python or, if it has none, its folder
    commands: tuple[str, ...] = ()  # which of `python` and `python3` start it
    is_default: bool = False  # whether `python` does or, if there is none, `python3`
    is_used: bool = True  # False if nothing leads to it, and another has the framework


class HostSource(Enum):
    """Where to look for a framework that a Stack's ops need, and that it does not hold."""

    PREFERRED = auto()  # the releases that a package declares, if its framework trusts metadata
    SHELF = auto()  # a framework's wheel that was given in the same run
    ACTIVE = auto()  # the active environment
    DECLARED = auto()  # the releases that a package declares, if it cannot do without one


@dataclass(frozen=True, eq=False)
class Stack:
    label: str  # as the report shows it
    target: Target
    libraries: Sequence[Libraries]  # The first has the Stack's own environment, and may be empty.
    pins: Sequence[Pin] = ()  # A pin takes the place of what is on disk under its name.
    constraints: Sequence[Pin] = ()  # These bind only what something else brings in.
    removed: Collection[str] = ()  # the names of releases on disk that are taken to be gone
    host_sources: Sequence[HostSource] = ()  # in order
    is_installed: bool = True  # False if its releases are yet to be installed
    is_portable: bool = False  # whether it is made for any framework that it fits, as a wheel is
    pins_file: PinsFile | None = None
    standing: Standing | None = None  # if a whole image or root was searched
    typed: str = ""  # the PATH that it came from, which may hold several Stacks

    @classmethod
    def installed(cls, label: str, libraries: Libraries) -> Stack:
        """Returns the Stack of an environment, or of some folder or file in one."""
        environment = libraries.environment
        # In an image, no other Python than its own will ever import it.
        is_closed = environment.root.is_mounted and environment.interpreter
        sources = [] if is_closed else [HostSource.ACTIVE]
        return cls(label, libraries.target, [libraries], host_sources=sources)

    @property
    def environment(self) -> Environment:
        return self.libraries[0].environment

    @property
    def machine(self) -> int:
        """Its processor, as ELF files number it."""
        return machine_number(self.target.architecture)

    @property
    def is_empty(self) -> bool:
        return not (self.libraries[0].files or self.pins_file or self.standing)

    @property
    def is_used(self) -> bool:
        return self.standing is None or self.standing.is_used
