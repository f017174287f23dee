"""The Environment: one Python in a Root, with its `sys.path` and its distributions."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from abicheck_ops.inputs.distributions import Site
from abicheck_ops.root.root import Root


class PathEntry(NamedTuple):
    """A folder that packages are imported from."""

    folder: str
    is_site: bool = True  # False for a source tree, in which only the packages count
    only: str | None = None  # the one package that an editable install maps here
    added_by: str | None = None  # the `.pth` file or import hook that adds it
    inherited: bool = False  # whether it is the user's or the base Python's site-packages


class Environment(NamedTuple):
    root: Root
    site: Callable[[str], Site]  # gives the distributions in a folder
    path: tuple[PathEntry, ...] = ()
    prefix: str | None = None
    interpreter: str | None = None
    python: str | None = None  # its version, such as "3.11"
    is_wheel: bool = False  # whether it is just one unpacked wheel

    @property
    def folders(self) -> list[str]:
        return [entry.folder for entry in self.path]

    @property
    def site_folders(self) -> list[str]:
        return [entry.folder for entry in self.path if entry.is_site]

    @property
    def is_conda(self) -> bool:
        return self.prefix is not None and self.root.is_folder(
            os.path.join(self.prefix, "conda-meta")
        )
