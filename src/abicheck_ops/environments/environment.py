"""The Environment: one Python in a Root, with its `sys.path` and its distributions."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from abicheck_ops.environments.distributions import Distribution, Site, needs_extra, required_name
from abicheck_ops.files.root import Root, relative_to


class PathEntry(NamedTuple):
    """A folder that packages are imported from."""

    folder: str
    is_site: bool = True  # False for a source tree, in which only the packages count
    only: str | None = None  # the one package that an editable install maps here
    added_by: str | None = None  # the `.pth` file or import hook that adds it
    inherited: bool = False  # whether it is the user's or the base Python's site-packages
    # The files that an import hook places: where each appears, and where it really is.
    mapped: tuple[tuple[str, str], ...] = ()


class Environment(NamedTuple):
    root: Root
    site: Callable[[str], Site]  # gives the distributions in a folder
    path: tuple[PathEntry, ...] = ()
    prefix: str | None = None
    interpreter: str | None = None
    python: str | None = None  # its version, such as "3.11"
    is_wheel: bool = False  # whether it is just one unpacked wheel
    is_free_threaded: bool = False
    user_site: str | None = None  # whether or not it is on the path
    unknown_hooks: tuple[str, ...] = ()  # `.pth` files that change the path in ways not modelled

    @property
    def folders(self) -> list[str]:
        return [entry.folder for entry in self.path]

    @property
    def site_folders(self) -> list[str]:
        return [entry.folder for entry in self.path if entry.is_site]

    @property
    def is_conda(self) -> bool:
        if self.prefix is None:
            return False
        return self.root.is_folder(os.path.join(self.prefix, "conda-meta"))

    def can_import(self, file_name: str) -> bool:
        """Whether this Python accepts the suffix of an extension module. If unknown, it may."""
        tag = re.search(r"\.cpython-(\d)(\d+)[dm]*(t?)", file_name)
        if tag is None or self.python is None:
            return not (self.is_free_threaded and file_name.endswith(".abi3.so"))
        return (f"{tag[1]}.{tag[2]}", bool(tag[3])) == (self.python, self.is_free_threaded)

    def distribution(self, name: str) -> Distribution | None:
        """Returns the first distribution on the path that has this normalised name."""
        for folder in self.folders:
            if distribution := self.site(folder).by_name.get(name):
                return distribution
        return None

    def dependants_of(self, distribution: Distribution) -> list[Distribution]:
        """Returns the distributions that require one, other than for an extra."""
        dependants = []
        for folder in self.folders:
            for other in self.site(folder).distributions:
                lines = [line for line in other.requirements if not needs_extra(line)]
                if distribution.listed.name in map(required_name, lines):
                    dependants.append(other)
        return dependants

    def owners(self, path: str) -> list[Distribution]:
        """Returns the distributions that list a library."""
        path = os.path.normpath(path)
        owners = []
        for folder in self.folders:
            if inside := relative_to(path, folder):
                owners += self.site(folder).owners(inside)
        return owners

    def installer_of(self, entry: PathEntry) -> Distribution | None:
        """The editable install that adds a source tree to the path."""
        if entry.is_site or not entry.added_by:
            return None
        site, name = os.path.split(entry.added_by)
        return self.site(site).installer_of(name)
