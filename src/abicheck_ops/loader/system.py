"""The one value through which the loader reaches files, the cache and the environment."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Union

from abicheck_ops import _core
from abicheck_ops.loader import standins
from abicheck_ops.loader.machine import Machine, machine_number

Opened = Union[_core.Module, _core.Refusal]
_ABSENT = _core.Refusal(_core.RefusalKind.ABSENT, "No such file or directory")


class System:
    """This machine as it is, running a process for `architecture`."""

    def __init__(self, machine: Machine, architecture: int) -> None:
        self.machine = machine
        self.architecture = architecture
        self._is_native = architecture == machine_number(machine.architecture)
        self._opened: dict[str, Opened] = {}

    @property
    def library_path(self) -> list[str]:
        value = self.machine.variables.get("LD_LIBRARY_PATH")
        return re.split("[:;]", value) if value else []

    @property
    def preloads(self) -> list[str]:
        return self.machine.variables.get("LD_PRELOAD", "").replace(":", " ").split()

    @property
    def glibc(self) -> tuple[int, int] | None:
        """The glibc that will do the loading, where that is known."""
        return self.machine.glibc if self._is_native else None

    def open(self, path: str) -> Opened:
        if path not in self._opened:
            self._opened[path] = self.machine.files.open(path)
        return self._opened[path]

    def folders(self, entry: str) -> Sequence[str]:
        """The folders to try for one entry of a search path."""
        return self.machine.with_subfolders(entry)

    def may_search_for(self, name: str) -> bool:
        """Whether the cache and the default folders may supply this library."""
        return True

    def promises(self, name: str) -> bool:
        """Whether the library counts as present when no file is found."""
        has_runtime = self._is_native and self.machine.glibc > (0, 0)
        return not has_runtime and standins.is_runtime(name)


class WheelSystem(System):
    """A machine on which an unpacked wheel is installed, with others beside it.

    `sites` are site-packages folders, the wheel's own first, that count as one.
    With a manylinux `glibc`, it has only the libraries that the tag promises.
    """

    def __init__(
        self,
        machine: Machine,
        architecture: int,
        sites: Sequence[str],
        glibc: tuple[int, int] | None,
    ) -> None:
        super().__init__(machine, architecture)
        self._sites = sites
        self._promised_glibc = glibc

    @property
    def library_path(self) -> list[str]:
        return [] if self._promised_glibc else super().library_path

    @property
    def preloads(self) -> list[str]:
        return [] if self._promised_glibc else super().preloads

    @property
    def glibc(self) -> tuple[int, int] | None:
        return None

    def open(self, path: str) -> Opened:
        is_system = self.may_search_for(os.path.basename(path))
        return super().open(path) if is_system or self._inside(path) else _ABSENT

    def folders(self, entry: str) -> Sequence[str]:
        inside = self._inside(entry)
        if inside is None:
            is_default = entry in self.machine.default_folders
            return super().folders(entry) if is_default or not self._promised_glibc else ()
        merged = (os.path.normpath(f"{site}/{inside}") for site in self._sites)
        return [folder for each in merged for folder in self.machine.with_subfolders(each)]

    def may_search_for(self, name: str) -> bool:
        if not self._promised_glibc:
            return True
        # Only the runtime is worth reading: any runner has it, and its versions matter.
        return standins.is_runtime(name) and self.machine.glibc >= self._promised_glibc

    def promises(self, name: str) -> bool:
        if not self._promised_glibc:
            return super().promises(name)
        return standins.is_promised(name, self._promised_glibc)

    def _inside(self, path: str) -> str | None:
        """The path relative to a site folder, if it lies in that folder's prefix."""
        path = os.path.normpath(path) + "/"
        for site in self._sites:
            prefix = re.sub(r"/lib(64)?/python[^/]*/[^/]+$", "", site)
            if path.startswith(f"{site}/"):
                return os.path.relpath(path, site)
            if prefix not in ("", "/usr", "/usr/local") and path.startswith(f"{prefix}/"):
                return os.path.relpath(path, site)
        return None
