"""Finds the file for a needed name, as glibc does (rules 3 to 10)."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Union

from abicheck_ops import _core
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.root import Root

Opened = Union[_core.Module, _core.Refusal]
CACHE, DEFAULT_FOLDERS = "ld.so.cache", "default folders"
_Kind = _core.RefusalKind
_PASSED_OVER = (_Kind.DENIED, _Kind.OTHER_CLASS, _Kind.SYMLINK_LOOP)  # The search goes on.
_TOKEN = re.compile(r"\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)(?!\w))")


class Loaded:
    """A library in the process: glibc's link map."""

    def __init__(self, module: _core.Module, path: str, parent: Loaded | None, how: str) -> None:
        self.module = module
        self.path = path  # as opened; a symlink is not resolved
        self.parent = parent  # the library that first needed it
        self.how = how  # which search path, or which assumption, supplied it
        self.needs: list[Loaded] = []

    @property
    def name(self) -> str:
        return self.module.soname or os.path.basename(self.path)

    @cached_property
    def defined_versions(self) -> frozenset[str]:
        return frozenset(self.module.defined_versions)

    @property
    def is_system(self) -> bool:
        return self.how in (CACHE, DEFAULT_FOLDERS)


class Search(NamedTuple):
    found: Opened | None  # a refusal here ends the search
    path: str
    how: str
    looked: tuple[tuple[str, Sequence[str]], ...]  # the name and folders of each search path
    passed_over: tuple[tuple[str, _core.Refusal], ...]


def accept(opened: Opened, architecture: int) -> Opened:
    """Applies the checks that depend on the process (rules 9 and 11)."""
    if opened.machine not in (0, architecture):
        if isinstance(opened, _core.Refusal) and opened.kind == _Kind.OTHER_CLASS:
            return opened
        built, running = architecture_name(opened.machine), architecture_name(architecture)
        return _core.Refusal(_Kind.OTHER_CLASS, f"it is built for {built}, not {running}")
    if isinstance(opened, _core.Module) and opened.executable:
        return _core.Refusal(_Kind.UNLOADABLE, "it is an executable, not a shared library")
    if isinstance(opened, _core.Module) and opened.no_open:
        return _core.Refusal(_Kind.UNLOADABLE, "it was linked with -z nodlopen")
    return opened


def denial(root: Root, path: str) -> _core.Refusal | None:
    """Refuses a file that the user of an image may not read."""
    why = root.why_denied(path, os.R_OK)
    return _core.Refusal(_Kind.DENIED, why) if why else None


def open_accepted(root: Root, path: str, architecture: int) -> Opened:
    """Opens a file as the loader does in a process of this architecture."""
    return accept(denial(root, path) or root.open_library(path), architecture)


def search(name: str, requester: Loaded, program: Loaded, root: Root, architecture: int) -> Search:
    """Looks for a library that `requester` needs, and says how it was found or where it was not."""
    looked: list[tuple[str, Sequence[str]]] = []
    passed_over = []
    for how, folders, paths in _places(name, requester, program, root):
        looked.append((how, folders))
        for path in paths:
            opened = open_accepted(root, path, architecture)
            if not isinstance(opened, _core.Refusal):
                return Search(opened, path, how, (), ())
            kind = opened.kind
            if kind == _Kind.ABSENT:
                continue
            if kind not in _PASSED_OVER:
                return Search(opened, path, how, (), ())
            passed_over.append((path, opened))
            if kind == _Kind.SYMLINK_LOOP:  # The loader gives up the rest of this search path.
                break
    return Search(None, "", "", tuple(looked), tuple(passed_over))


def expand(text: str, owner: Loaded, root: Root) -> str:
    """Fills in `$ORIGIN` and its like. `..` is left for the file system (rule 6)."""

    def value(match: re.Match[str]) -> str:
        token = match[1] or match[2]
        if token == "ORIGIN":
            return os.path.dirname(owner.path) or "."
        return root.loader.lib if token == "LIB" else root.loader.platform

    return _TOKEN.sub(value, text) if "$" in text else text


def _places(
    name: str, requester: Loaded, program: Loaded, root: Root
) -> Iterator[tuple[str, Sequence[str], Iterator[str]]]:
    """Each search path that the loader tries: its name, its folders, and the files in them."""

    def listed(
        how: str, entries: Sequence[str], owner: Loaded
    ) -> tuple[str, Sequence[str], Iterator[str]]:
        folders = [expand(entry, owner, root) or "." for entry in dict.fromkeys(entries)]
        return how, folders, _paths_in(folders, name, root)

    if "/" in name:
        yield "its path", [name], iter([name])
        return
    runpath = requester.module.runpath
    if runpath is None:
        for owner in _ancestry(requester, program):
            if rpath := owner.module.rpath:
                how = "RPATH" if owner is requester else f"RPATH of {owner.name}"
                yield listed(how, rpath.split(":"), owner)
    if library_path := root.library_path:
        yield listed("LD_LIBRARY_PATH", library_path, program)
    if runpath:
        yield listed("RUNPATH", runpath.split(":"), requester)
    if not root.may_supply(name):
        return
    defaults = root.loader.default_folders
    cached = root.loader.cached_paths(name)
    if requester.module.no_default_folders:
        prefixes = tuple(f"{folder}/" for folder in defaults)
        yield CACHE, [], (path for path in cached if not path.startswith(prefixes))
    else:
        yield CACHE, [], iter(cached)
        yield listed(DEFAULT_FOLDERS, defaults, program)


def _paths_in(folders: Sequence[str], name: str, root: Root) -> Iterator[str]:
    for folder in folders:
        for subfolder in root.search_folders(folder):
            yield f"{subfolder}/{name}"


def _ancestry(library: Loaded, program: Loaded) -> Iterator[Loaded]:
    """The libraries whose RPATH is searched for this one's needs.

    Those are itself, the chain of libraries that needed it, up to the one given to
    `dlopen`, and then the program.
    """
    ancestor: Loaded | None = library
    while ancestor is not None and ancestor is not program:
        yield ancestor
        ancestor = ancestor.parent
    yield program
