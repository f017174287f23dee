"""Roots that show another Root's files with something added or taken away.

A GraftedRoot adds folders of a second Root, and a RecordedRoot adds files that exist only in
memory. A WheelPlatform takes away what the machines that a wheel is for need not have.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import BinaryIO

from abicheck_ops import _core
from abicheck_ops.files import manylinux
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.root import LoaderConfig, Opened, Root, Walked

_ABSENT = _core.Refusal(_core.RefusalKind.ABSENT, "No such file or directory")


class View(Root):
    """Every path leads to the file in `base`, unless a subclass says otherwise."""

    def __init__(self, base: Root, variables: Mapping[str, str]) -> None:
        super().__init__(variables)
        self.loader = base.loader
        self._base = base

    def _behind(self, path: str) -> Root:
        return self._base

    def locate(self, path: str) -> str:
        return self._behind(path).locate(path)

    def real_path(self, path: str) -> str:
        return self._behind(path).real_path(path)

    def status(self, path: str, follow: bool = True) -> os.stat_result:
        return self._behind(path).status(path, follow)

    def allows(self, path: str, mode: int) -> bool:
        return self._behind(path).allows(path, mode)

    def why_denied(self, path: str, mode: int) -> str | None:
        return self._behind(path).why_denied(path, mode)

    def list_folder(self, path: str) -> list[str]:
        return self._behind(path).list_folder(path)

    def files_under(self, folder: str) -> list[str]:
        return self._behind(folder).files_under(folder)

    def find_libraries(self, folder: str, skipped: Sequence[str]) -> Walked:
        return self._behind(folder).find_libraries(folder, skipped)

    def open(self, path: str) -> BinaryIO:
        return self._behind(path).open(path)

    def open_library(self, path: str) -> Opened:
        return self._behind(path).open_library(path)

    def open_libraries(self, paths: Sequence[str]) -> Sequence[Opened]:
        return list(map(self.open_library, paths))


class GraftedRoot(View):
    """`base` as it would be with some folders of another Root copied into it."""

    def __init__(self, base: Root, donor: Root, folders: Sequence[str]) -> None:
        super().__init__(base, base.variables)
        self._donor = donor
        self._folders = tuple({f"{folder}/" for folder in folders})

    def _behind(self, path: str) -> Root:
        is_grafted = f"{os.path.normpath(path)}/".startswith(self._folders)
        return self._donor if is_grafted else self._base

    def search_folders(self, entry: str) -> Sequence[str]:
        return self._behind(entry).search_folders(entry)


class RecordedRoot(View):
    """Holds texts and libraries in memory. Any other path leads to the file in `base`."""

    def __init__(self, base: Root) -> None:
        super().__init__(base, base.variables)
        self.loader = LoaderConfig(self)
        self._texts: dict[str, str] = {}
        self._libraries: dict[str, Opened] = {}
        self._folders: dict[str, set[str]] = {}

    def add(self, path: str, contents: str | Opened) -> None:
        if isinstance(contents, str):
            self._texts[path] = contents
        else:
            self._libraries[path] = contents
        folder, name = os.path.split(path)
        while folder != "/":
            self._folders.setdefault(folder, set()).add(name)
            folder, name = os.path.split(folder)

    def real_path(self, path: str) -> str:
        return path if path in self._libraries else self._base.real_path(path)

    def is_folder(self, path: str) -> bool:
        return os.path.normpath(path) in self._folders or self._base.is_folder(path)

    def list_folder(self, path: str) -> list[str]:
        return sorted(self._folders.get(path) or self._base.list_folder(path))

    def read_text(self, path: str) -> str:
        return self._texts.get(path) or self._base.read_text(path)

    def open_library(self, path: str) -> Opened:
        return self._libraries.get(os.path.normpath(path)) or self._base.open_library(path)


class WheelPlatform(View):
    """The machines that a wheel is for, as a view of `base`, in which it was unpacked.

    The folders in `sites`, of which the wheel's own is first, count as one site-packages,
    so that an RPATH such as `$ORIGIN/../torch/lib` reaches what is installed beside it.
    `beside` gives the sites of the other wheels that have libraries in some folder.
    `catalogued` are the paths, from site-packages, of a catalogued host's other libraries.
    `glibc` is the version in a manylinux tag. Such a wheel sees only the libraries
    that its tag promises, whatever else the checking machine has.
    """

    def __init__(
        self,
        base: Root,
        sites: Sequence[str],
        glibc: tuple[int, int] | None,
        beside: Callable[[str], Sequence[str]] = lambda folder: (),
        catalogued: Collection[str] = (),
    ) -> None:
        super().__init__(base, {} if glibc else base.variables)
        self._sites = list(sites)
        self._beside = beside
        self._catalogued = catalogued
        self._tag_glibc = glibc

    def open_library(self, path: str) -> Opened:
        is_visible = self.may_supply(os.path.basename(path)) or self._from_site(path)
        return self._base.open_library(path) if is_visible else _ABSENT

    @property
    def preloads(self) -> list[str]:
        return [] if self._tag_glibc else self._base.preloads

    def tag_of(self, path: str) -> tuple[int, int] | None:
        is_in_wheel = self._sites and os.path.normpath(path).startswith(prefix_of(self._sites[0]))
        return self._tag_glibc if is_in_wheel else None

    def glibc_for(self, architecture: int) -> tuple[int, int] | None:
        return None

    def search_folders(self, entry: str) -> Sequence[str]:
        relative = self._from_site(entry)
        if relative is None:
            is_visible = entry in self.loader.default_folders or not self._tag_glibc
            return self._base.search_folders(entry) if is_visible else ()
        others = self._beside(relative)
        self._sites[1:1] = [site for site in others if site not in self._sites]
        folders: list[str] = []
        for site in self._sites:
            folders += self._base.search_folders(os.path.normpath(f"{site}/{relative}"))
        return folders

    def may_supply(self, soname: str) -> bool:
        if not self._tag_glibc:
            return True
        # An import with no version can be resolved only by a real library. So the C and C++
        # runtime is read from this machine, if it has all that the tag promises.
        return manylinux.is_runtime(soname) and self._has_promised_runtime

    @cached_property
    def _has_promised_runtime(self) -> bool:
        """Whether this machine's glibc and libstdc++ are as new as the tag promises."""
        glibc = self._tag_glibc or (0, 0)
        defined: set[str] = set()
        for path in self.loader.cached_paths("libstdc++.so.6"):
            copy = self._base.open_library(path)
            if isinstance(copy, _core.Module):
                defined.update(copy.defined_versions)
        promised = manylinux.version_ceilings(glibc, architecture_name(self.loader.architecture))
        newest = [version for version in promised if version.startswith("GLIBCXX_")]
        return self.loader.glibc >= glibc and defined.issuperset(newest)

    def promises(self, soname: str, architecture: int) -> bool:
        if not self._tag_glibc:
            return self._base.promises(soname, architecture)
        return manylinux.is_promised(soname, self._tag_glibc)

    def will_have(self, path: str) -> bool:
        return bool(self._catalogued) and self._from_site(path) in self._catalogued

    def own_runtime(self, soname: str) -> _core.Module | None:
        return self._base.own_runtime(soname)

    def _from_site(self, path: str) -> str | None:
        """The path relative to one of the site folders, if it lies in that folder's prefix."""
        path = os.path.normpath(path) + "/"
        for site in self._sites:
            prefix = prefix_of(site)
            if path.startswith(f"{site}/"):
                return os.path.relpath(path, site)
            if prefix not in ("", "/usr", "/usr/local") and path.startswith(f"{prefix}/"):
                return os.path.relpath(path, site)
        return None


def prefix_of(site: str) -> str:
    """Returns `/opt/env` for `/opt/env/lib/python3.12/site-packages`."""
    return re.sub(r"/lib(64)?/python[^/]*/[^/]+$", "", site)
