"""Decides which kind of input a PATH is, and has the reader for that kind turn it into Stacks.

The readers of wheels, pins and roots are imported on first use. With zipfile, a TOML parser and
tarfile they take 40 ms, which the check of an environment does not need.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.folders import Found, search_environment, search_path
from abicheck_ops.environments.mounts import Mounts, Place
from abicheck_ops.environments.project_folders import files_of_pins
from abicheck_ops.environments.stack import Shelf, Stack
from abicheck_ops.errors import InputError, collecting
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.installed import InstalledBuilds
from abicheck_ops.progress import Progress

_IMAGE_NAME = re.compile(r"[a-z0-9][\w.:/-]*(:\w[\w.-]*|@sha256:\w+)")


class HowToRead(NamedTuple):
    every_library: bool = False  # `--all`
    root: str | None = None  # the folder that the paths lie in
    python: str | None = None  # These two say what to read a file of pins for.
    architecture: str | None = None  # It also chooses among the platforms of an image.


class InputReader:
    """`cleanup` deletes the folders that wheels and images are unpacked into."""

    def __init__(
        self,
        finder: EnvironmentFinder,
        builds: InstalledBuilds,
        catalog: Catalog,
        cleanup: ExitStack,
        progress: Progress,
    ) -> None:
        self.mounts = Mounts(finder, cleanup, progress)
        self._finder = finder
        self._builds = builds
        self._catalog = catalog
        self._cleanup = cleanup
        self._progress = progress
        self._shelf = Shelf()

    def read_all(
        self, paths: Sequence[str | Environment], how: HowToRead, errors: list[InputError]
    ) -> list[Stack]:
        """No paths means the active environment. What cannot be read is added to `errors`."""
        distinct: list[str | Environment | None] = list(dict.fromkeys(paths))
        stacks = []
        for path in distinct or ["/" if how.root else None]:
            with collecting(errors, path if isinstance(path, str) else "the environment"):
                stacks += self._read(path, how, errors)
        return stacks

    def _read(
        self, path: str | Environment | None, how: HowToRead, errors: list[InputError]
    ) -> list[Stack]:
        found = self._find(path, how)
        errors += found.unreadable
        stacks = [stack for stack in found.stacks if not stack.is_empty]
        if found.wheels:
            stacks += self.read_all(found.wheels, HowToRead(how.every_library), errors)
        elif not stacks:
            stacks = list(found.stacks[:1])
        return [
            replace(stack, typed=path if isinstance(path, str) else found.stacks[0].label)
            for stack in stacks
        ]

    def _find(self, path: str | Environment | None, how: HowToRead) -> Found:
        root, skipped = self._finder.root, self._skipped_folders(how)
        if not isinstance(path, str):
            environment = path or self._finder.active
            return search_environment(self.mounts.finder(environment.root), environment, skipped)
        if places := self.mounts.places(path, how.root, how.architecture):
            return self._find_in_roots(places, how)
        if not root.is_folder(path):
            if is_wheel_name(path):
                return Found([self.read_wheel(path, self._shelf)])
            if found := self.read_pins(path, how):
                return found
        if not root.exists(path) and _IMAGE_NAME.fullmatch(path):
            save = f"docker save {shlex.quote(path)} -o image.tar"
            raise InputError(path, f"no such file or folder. If it is an image, run `{save}` first")
        found = search_path(self._finder, path, how.every_library, skipped)
        return self._with_project_files(found, path, how)

    def _skipped_folders(self, how: HowToRead) -> list[str]:
        """The frameworks' headers hold no op, and are half of an environment's folders."""
        skipped: list[str] = []
        if not how.every_library:
            for framework in self._catalog.frameworks:
                skipped += (f"{name}/include" for name in framework.folders)
        return skipped

    def is_named_like_pins(self, path: str) -> bool:
        from abicheck_ops.pins.recognition import format_of

        return format_of(path) is not None and not _core.is_library_name(os.path.basename(path))

    def read_pins(self, path: str, how: HowToRead) -> Found | None:
        """Returns None for a library, and for a path that leads nowhere."""
        if _core.is_library_name(os.path.basename(path)):
            return None
        from abicheck_ops.pins.reading import PinsReader
        from abicheck_ops.pins.recognition import format_of, refusal

        root, pipe = self._finder.root, self.mounts.pipe(path)
        if pipe is None and format_of(path) is None:
            if root.is_file(path) and not _may_be_library(root, path):
                raise refusal(root, path)
            return None
        reader = PinsReader(
            self._finder, self._catalog, how.python, how.architecture, self.read_wheel
        )
        return reader.read_pipe(pipe) if pipe else reader.read_file(path)

    def _with_project_files(self, found: Found, folder: str, how: HowToRead) -> Found:
        """Adds, to what is on disk in a folder, the files of pins of any project that it holds."""
        paths = files_of_pins(self._finder, folder)
        if not paths:
            return found
        from abicheck_ops.pins.reading import PinsReader

        reader = PinsReader(
            self._finder, self._catalog, how.python, how.architecture, self.read_wheel
        )
        pinned = reader.read_project(paths)
        unreadable = [*found.unreadable, *pinned.unreadable]
        return Found([*found.stacks, *pinned.stacks], found.wheels, unreadable)

    def _find_in_roots(self, places: Sequence[Place], how: HowToRead) -> Found:
        stacks: list[Stack] = []
        unreadable: list[InputError] = []
        for place in places:
            root, inside = place.finder.root, place.inside
            if root.loader.unmodelled or root.absolute(inside) == "/":
                found = self.search_root(place, how)
                stacks += found.stacks
            elif root.is_file(inside) and not _may_be_library(root, inside):
                cause = (
                    "only a folder or a shared library can be checked inside a root. To check a "
                    "wheel or a lock file for that root, name the root with --against"
                )
                raise InputError(root.shown(inside), cause)
            else:
                skipped = self._skipped_folders(how)
                found = search_path(place.finder, inside, how.every_library, skipped)
                for stack in found.stacks:
                    stacks.append(replace(stack, label=place.labelled(stack.label)))
            unreadable += found.unreadable
        return Found(stacks, (), unreadable)

    def search_root(self, place: Place, how: HowToRead) -> Found:
        from abicheck_ops.environments.roots import RootSearch

        def has_framework(environment: Environment) -> bool:
            return bool(self._builds.in_environment(environment))

        return RootSearch(place, self._skipped_folders(how), has_framework).run(how.every_library)

    def read_wheel(self, path: str, shelf: Shelf) -> Stack:
        return self._read_wheel(path, shelf)

    @cached_property
    def _read_wheel(self) -> Callable[[str, Shelf], Stack]:
        from abicheck_ops.environments.unpacking import WheelReader

        return WheelReader(self._finder, self._cleanup, self._progress).read


def is_wheel_name(path: str) -> bool:
    """wget saves a second copy as `x.whl.1`."""
    return bool(re.search(r"\.whl(\.\d+)?$", path))


def _may_be_library(root: Root, path: str) -> bool:
    """A file of an unknown format counts as a damaged library only if it is named like one."""
    opened = root.open_library(path)
    is_other_format = isinstance(opened, _core.Refusal) and opened.kind == _core.RefusalKind.NOT_ELF
    return not is_other_format or _core.is_library_name(os.path.basename(path))
