"""A file system that is not this machine's own, and how a path is followed inside one."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterable
from typing import BinaryIO, Protocol

_MOST_LINKS = 40  # that Linux follows for one path


class Tree(Protocol):
    """A file system. It takes absolute paths that pass through no symlink, and it follows none."""

    def status(self, path: str) -> os.stat_result: ...

    def target(self, path: str) -> str:
        """What a symlink says."""

    def listing(self, path: str) -> Iterable[tuple[str, int]]:
        """The names in a folder, each with `S_IFDIR`, `S_IFLNK` or another type."""

    def open(self, path: str) -> BinaryIO: ...

    def locate(self, path: str) -> str | None:
        """A file on this machine with the same contents, unless this can be no library."""


class FolderTree:
    """The files under one folder of this machine."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(folder).rstrip("/")

    def status(self, path: str) -> os.stat_result:
        return os.lstat(self._folder + path)

    def target(self, path: str) -> str:
        return os.readlink(self._folder + path)

    def listing(self, path: str) -> Iterable[tuple[str, int]]:
        with os.scandir(self._folder + path) as entries:
            return [(entry.name, _kind_of(entry)) for entry in entries]

    def open(self, path: str) -> BinaryIO:
        return open(self._folder + path, "rb")

    def locate(self, path: str) -> str:
        return self._folder + path


def _kind_of(entry: os.DirEntry[str]) -> int:
    """Tells links and folders from the rest, which a listing does without a `stat` for each."""
    if entry.is_symlink():
        return stat.S_IFLNK
    return stat.S_IFDIR if entry.is_dir() else 0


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
    real = "/" if path.startswith("/") else start
    is_folder = True
    links = 0
    names = path.split("/")[::-1]  # a stack, with the next name on top
    while names:
        name = names.pop()
        if not is_folder:
            raise failure(errno.ENOTDIR)
        if entering and name:
            entering(real)
        if name in ("", "."):
            continue
        if name == "..":
            real = os.path.dirname(real)
            continue
        candidate = os.path.join(real, name)
        mode = tree.status(candidate).st_mode
        is_followed_link = stat.S_ISLNK(mode) and (follow or names)
        if not is_followed_link:
            real, is_folder = candidate, stat.S_ISDIR(mode)
            continue
        target = tree.target(candidate)
        if not target:
            raise failure(errno.ENOENT)
        links += 1
        if links > _MOST_LINKS:
            raise failure(errno.ELOOP)
        if target.startswith("/"):
            real = "/"
        names += target.split("/")[::-1]
    return real


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))
