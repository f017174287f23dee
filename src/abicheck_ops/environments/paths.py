"""Decides which kind of input a PATH is, and reads it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from abicheck_ops import _core
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.folders import Found, search_environment, search_path
from abicheck_ops.environments.input import Input
from abicheck_ops.environments.mounts import Mounts, Place
from abicheck_ops.errors import InputError, collecting
from abicheck_ops.files.root import Root
from abicheck_ops.progress import Progress

if TYPE_CHECKING:
    from abicheck_ops.environments.wheel import Wheel

_LOCK_FILE = re.compile(
    r".*\.(txt|in|pip)|requirements.*\.lock|(uv|poetry|.*\.py)\.lock|pylock(\.[^.]+)?\.toml",
    re.IGNORECASE,
)
_IMAGE_NAME = re.compile(r"[a-z0-9][\w.:/-]*(:\w[\w.-]*|@sha256:\w+)")
_KINDS = (
    "a shared library, a wheel, a folder, an image, a requirements file (*.txt, *.in, *.pip), "
    "uv.lock, poetry.lock or pylock.toml"
)


class InputReader:
    """`cleanup` deletes the folders that wheels and images are unpacked into."""

    def __init__(
        self,
        finder: EnvironmentFinder,
        cleanup: ExitStack,
        progress: Progress,
        has_framework: Callable[[Environment], bool],
    ) -> None:
        self.mounts = Mounts(finder, cleanup, progress)
        self._has_framework = has_framework
        self._finder = finder
        self._cleanup = cleanup
        self._progress = progress
        self._wheels: dict[str, Wheel] = {}

    def read_all(
        self,
        paths: Sequence[str | Environment],
        whole_prefix: bool,
        skipped: Sequence[str],
        errors: list[InputError],
        within: str | None = None,
        architecture: str | None = None,
    ) -> list[Input]:
        """No paths means the active environment. What cannot be read is added to `errors`.

        `within` is the `--root` that the paths lie in. `architecture` chooses among images.
        """
        inputs: list[Input] = []
        distinct: list[str | Environment | None] = list(dict.fromkeys(paths))
        for path in distinct or ["/" if within else None]:
            found = None
            with collecting(errors, path if isinstance(path, str) else "the environment"):
                if isinstance(path, str) and (
                    places := self.mounts.places(path, within, architecture)
                ):
                    found = self._find_in_roots(places, whole_prefix, skipped)
                else:
                    found = self._find(path, whole_prefix, skipped)
            if found is None:
                continue
            errors += found.unreadable
            held = [
                source for source in found.inputs if source.files or source.lock or source.standing
            ]
            if found.wheels:
                held += self.read_all(found.wheels, whole_prefix, skipped, errors)
            elif not held:
                held.append(found.inputs[0])
            typed = path if isinstance(path, str) else found.inputs[0].label
            inputs += (source._replace(typed=typed) for source in held)
        return inputs

    def _find(
        self, path: str | Environment | None, whole_prefix: bool, skipped: Sequence[str]
    ) -> Found:
        if not isinstance(path, str):
            environment = path or self._finder.active
            return search_environment(self.mounts.finder(environment.root), environment, skipped)
        root = self._finder.root
        if is_wheel_name(path) and not root.is_folder(path):
            return Found([self.read_wheel(path)])
        if _LOCK_FILE.fullmatch(os.path.basename(path)) and not root.is_folder(path):
            from abicheck_ops.pins.reading import read_lock_file  # With packaging, 30 ms.

            locks = read_lock_file(root, path).items()
            return Found([Input(name, self._finder.empty, (), lock=lock) for name, lock in locks])
        if root.is_file(path) and not _may_be_library(root, path):
            raise InputError(path, f"it is not {_KINDS}, so it was not checked")
        if not root.exists(path) and _IMAGE_NAME.fullmatch(path):
            save = f"docker save {shlex.quote(path)} -o image.tar"
            raise InputError(path, f"no such file or folder. If it is an image, run `{save}` first")
        return search_path(self._finder, path, whole_prefix, skipped)

    def _find_in_roots(
        self, places: Sequence[Place], whole_prefix: bool, skipped: Sequence[str]
    ) -> Found:
        found = []
        for place in places:
            root, inside = place.finder.root, place.inside
            if root.loader.unmodelled or root.absolute(inside) == "/":
                found.append(self.search_root(place, whole_prefix, skipped))
            elif root.is_file(inside) and not _may_be_library(root, inside):
                cause = (
                    "only a folder or a shared library can be checked inside a root. To check a "
                    "wheel or a lock file for that root, name the root with --against"
                )
                raise InputError(root.shown(inside), cause)
            else:
                inputs, _, unlisted = search_path(place.finder, inside, whole_prefix, skipped)
                inputs = [source._replace(label=place.labelled(source.label)) for source in inputs]
                found.append(Found(inputs, (), unlisted))
        unreadable = [error for it in found for error in it.unreadable]
        return Found([source for it in found for source in it.inputs], (), unreadable)

    def search_root(self, place: Place, whole_prefix: bool, skipped: Sequence[str]) -> Found:
        from abicheck_ops.environments.roots import RootSearch  # Only an image or a root needs it.

        return RootSearch(place, skipped, self._has_framework).run(whole_prefix)

    def read_wheel(self, path: str) -> Input:
        from abicheck_ops.environments.wheel import wheel_input  # Imported by the unpacking.

        wheel = self._unpacked(path)
        return wheel_input(wheel, self._finder.of_wheel(wheel.site), path)

    def _unpacked(self, path: str) -> Wheel:
        # With zipfile and packaging, these take 30 ms that an environment does not need.
        import tempfile

        from abicheck_ops.environments.unpacking import unpack
        from abicheck_ops.files.archives import remove_unpacked

        if path not in self._wheels:
            root = self._finder.root
            try:
                folder = tempfile.mkdtemp(prefix="abicheck-")
            except OSError as error:
                cause = (
                    f"it cannot be unpacked; set $TMPDIR to a writable folder ({error.strerror})"
                )
                raise InputError(path, cause) from error
            self._cleanup.callback(remove_unpacked, folder)
            self._wheels[path] = unpack(root, path, root.real_path(folder), self._progress)
        return self._wheels[path]


def is_wheel_name(path: str) -> bool:
    """wget saves a second copy as `x.whl.1`."""
    return bool(re.search(r"\.whl(\.\d+)?$", path))


def is_constraints_name(path: str) -> bool:
    """Whether the file or its folder is named for pip's `-c`, so that it installs nothing."""
    return bool(re.search(r"constraint[^/]*$|(^|/)constraints/[^/]*$", path, re.IGNORECASE))


def _may_be_library(root: Root, path: str) -> bool:
    """A file of an unknown format counts as a damaged library only if it is named like one."""
    opened = root.open_library(path)
    is_other_format = isinstance(opened, _core.Refusal) and opened.kind == _core.RefusalKind.NOT_ELF
    return not is_other_format or _core.is_library_name(os.path.basename(path))
