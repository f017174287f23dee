"""The Root that a wheel will be installed in, as far as its platform tag describes it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from abicheck_ops import _core
from abicheck_ops.root import manylinux
from abicheck_ops.root.root import Opened, Root

_ABSENT = _core.Refusal(_core.RefusalKind.ABSENT, "No such file or directory")


class WheelPlatform(Root):
    """A view of `base`, in which the wheel was unpacked.

    The folders in `sites` count as one site-packages, so that an RPATH such as
    `$ORIGIN/../torch/lib` reaches from the wheel into what is installed beside it.
    `glibc` is the version in a manylinux tag. Such a wheel sees only the libraries
    that its tag promises, whatever else the checking machine has.
    """

    def __init__(self, base: Root, sites: Sequence[str], glibc: tuple[int, int] | None) -> None:
        super().__init__({} if glibc else base.variables)
        self.loader = base.loader
        self._base = base
        self._sites = sites
        self._tag_glibc = glibc

    def locate(self, path: str) -> str:
        return self._base.locate(path)

    def real_path(self, path: str) -> str:
        return self._base.real_path(path)

    def open_library(self, path: str) -> Opened:
        is_visible = self.may_supply(os.path.basename(path)) or self._from_site(path)
        return self._base.open_library(path) if is_visible else _ABSENT

    def glibc_for(self, architecture: int) -> tuple[int, int] | None:
        return None

    def search_folders(self, entry: str) -> Sequence[str]:
        relative = self._from_site(entry)
        if relative is None:
            is_visible = entry in self.loader.default_folders or not self._tag_glibc
            return super().search_folders(entry) if is_visible else ()
        merged = (os.path.normpath(f"{site}/{relative}") for site in self._sites)
        return [subfolder for folder in merged for subfolder in self.loader.with_subfolders(folder)]

    def may_supply(self, soname: str) -> bool:
        if not self._tag_glibc:
            return True
        # Of the promised libraries, only the C and C++ runtime is read from this machine.
        # Every machine has it, and an op can need a symbol version that it lacks.
        return manylinux.is_runtime(soname) and self.loader.glibc >= self._tag_glibc

    def promises(self, soname: str, architecture: int) -> bool:
        if not self._tag_glibc:
            return self._base.promises(soname, architecture)
        return manylinux.is_promised(soname, self._tag_glibc)

    def _from_site(self, path: str) -> str | None:
        """The path relative to one of the site folders, if it lies in that folder's prefix."""
        path = os.path.normpath(path) + "/"
        for site in self._sites:
            prefix = re.sub(r"/lib(64)?/python[^/]*/[^/]+$", "", site)
            if path.startswith(f"{site}/"):
                return os.path.relpath(path, site)
            if prefix not in ("", "/usr", "/usr/local") and path.startswith(f"{prefix}/"):
                return os.path.relpath(path, site)
        return None
