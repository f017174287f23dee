"""A file system that is not this machine's own, and how a path is followed inside one."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterable
from typing import BinaryIO, Protocol

_MOST_LINKS = 40  # that Linux follows for one path


class Tree(Protocol):
    """It takes absolute paths that pass through no symlink, and it follows none."""

    def status(self, path: str) -> os.stat_result: ...

    def target(self, path: str) -> str:
        """What a symlink says."""

    def listing(self, path: str) -> Iterable[tuple[str, int]]:
        """The names in a folder, each with `S_IFDIR`, `S_IFLNK` or another type."""

    def open(self, path: str) -> BinaryIO: ...

    def locate(self, path: str) -> str | None:
        """A file on this machine with the same contents, unless this can be no library."""


class FolderTree:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(folder).rstrip("/")

    def status(self, path: str) -> os.stat_result:
        return os.lstat(self._folder + path)

    def target(self, path: str) -> str:
        return os.readlink(self._folder + path)

    def listing(self, path: str) -> Iterable[tuple[str, int]]:
        with os.scandir(self._folder + path) as entries:
            return [
                (it.name, stat.S_IFLNK if it.is_symlink() else stat.S_IFDIR * it.is_dir())
                for it in entries
            ]

    def open(self, path: str) -> BinaryIO:
        return open(self._folder + path, "rb")

    def locate(self, path: str) -> str:
        return self._folder + path


def resolve(
    tree: Tree,
    path: str,
    start: str = "/",
    follow: bool = True,
    entering: Callable[[str], None] | None = None,
) -> str:
    """Follows a path as the kernel does under `chroot`, so that nothing leads out of the tree.

    `start` is the real folder that a relative path begins in. `follow` is about the last name.
    `entering` hears of each folder that a name is looked up in.
    """
    real, is_folder, links = "/" if path.startswith("/") else start, True, 0
    names = path.split("/")[::-1]
    while names:
        name = names.pop()
        if not is_folder:
            raise failure(errno.ENOTDIR)
        if entering and name:
            entering(real)
        if name in ("", ".", ".."):
            real = os.path.dirname(real) if name == ".." else real
            continue
        candidate = os.path.join(real, name)
        mode = tree.status(candidate).st_mode
        if stat.S_ISLNK(mode) and (follow or names):
            links, target = links + 1, tree.target(candidate)
            if links > _MOST_LINKS or not target:
                raise failure(errno.ELOOP if target else errno.ENOENT)
            real = "/" if target.startswith("/") else real
            names += target.split("/")[::-1]
        else:
            real, is_folder = candidate, stat.S_ISDIR(mode)
    return real


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))
