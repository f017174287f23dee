"""Finds the text of a file in the image, from the COPY, the mount or the command that made it."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.environments.stack import Place
from abicheck_ops.pins.lock import Source

# A Dockerfile in a folder such as these is usually built from the folder above.
_FOLDER_OF_DOCKERFILES = re.compile(r".*(docker|container).*|\.?(ci|deploy\w*|build)", re.I)


class Copied(NamedTuple):
    """Files of the build context."""

    source: str  # as COPY names it


class Written(NamedTuple):
    """A file whose lines are in the Dockerfile itself."""

    lines: Sequence[tuple[str, int]]  # each with its number in the Dockerfile


class Unknown(NamedTuple):
    """Files that a program made or changed."""


class File(NamedTuple):
    text: str
    path: str  # of the file on this machine that holds the text
    lines: Sequence[int] | None = None  # the numbers of its lines there, if they are not its own

    def place(self, line: int) -> Place:
        if self.lines:
            line = self.lines[min(line, len(self.lines)) - 1]
        return Place(self.path, line)


class Files:
    """What each path of one stage was last given. `spend` is told of the work that is done."""

    def __init__(self, source: Source, spend: Callable[[int], None]) -> None:
        self._source = source
        self._spend = spend
        self.events: list[tuple[str, Copied | Written | Unknown]] = []  # by destination, in order
        self.has_downloads = False  # whether files came from somewhere else, as by `git clone`

    def copy(self) -> Files:
        other = Files(self._source, self._spend)
        other.events, other.has_downloads = list(self.events), self.has_downloads
        self._spend(len(self.events) // 64)
        return other

    def put(self, destination: str, origin: Copied | Written | Unknown) -> None:
        self.events.append((os.path.normpath(destination), origin))

    def append(self, path: str, lines: Sequence[tuple[str, int]]) -> None:
        """Stands for `>>`. Lines that are added to a copied file make it unknown."""
        origin = self._origin(path)
        if origin is None:
            self.put(path, Written(lines))
        elif isinstance(origin, Written):
            self._spend(len(origin.lines) // 64)
            self.put(path, Written([*origin.lines, *lines]))
        else:
            self.put(path, Unknown())

    def read(self, path: str, folder: str) -> File | None:
        """Returns None if the file cannot be had. `folder` is the working directory."""
        origin = self._origin(path)
        if origin is None and not self.has_downloads:
            inside = os.path.relpath(path, folder)
            origin = self._in_context(os.path.basename(path) if ".." in inside else inside)
        if isinstance(origin, Written):
            text = "".join(f"{line}\n" for line, _ in origin.lines)
            return File(text, self._source.path, [number for _, number in origin.lines])
        if isinstance(origin, str):
            text = self._source.read_other(origin)
            self._spend(len(text) // 1024)
            return File(text, origin)
        return None

    def on_this_machine(self, path: str) -> str | None:
        origin = self._origin(path)
        return origin if isinstance(origin, str) else None

    def _origin(self, path: str) -> str | Written | Unknown | None:
        """Returns the path on this machine that it was copied from, or else what made it."""
        self._spend(len(self.events) // 64)
        for destination, origin in reversed(self.events):
            if path != destination and not path.startswith(destination.rstrip("/") + "/"):
                continue
            if not isinstance(origin, Copied):
                return origin
            self._spend(1)
            inside = path[len(destination) :].lstrip("/")
            for name in _names_in_context(origin.source, inside):
                if found := self._in_context(name):
                    return found
                if not inside:
                    return Unknown()
        return None

    def _in_context(self, name: str) -> str | None:
        for context in self._contexts():
            path = os.path.normpath(os.path.join(context, name))
            if self._source.exists(path):
                return path
        return None

    def _contexts(self) -> Iterator[str]:
        """Yields the folders that the image may be built from, the likeliest first."""
        folder = os.path.dirname(self._source.path)
        yield folder
        for height, name in enumerate(reversed(os.path.abspath(folder).split("/")[1:])):
            if self._source.exists(os.path.join(folder, ".git")):
                yield folder
                return
            folder = os.path.join(folder, "..")
            if height < 2 and _FOLDER_OF_DOCKERFILES.fullmatch(name):
                yield folder


def _names_in_context(source: str, inside: str) -> list[str]:
    """Returns what a file may be called in the context. `inside` is its path in the copy."""
    source = os.path.normpath(f"/{source}").lstrip("/")  # COPY cannot leave the context.
    if not inside:
        return [source]
    folder, pattern = os.path.split(source)
    names = [os.path.join(source, inside)]
    if "/" not in inside and fnmatch.fnmatchcase(inside, pattern):
        names.append(os.path.join(folder, inside))
    return names
