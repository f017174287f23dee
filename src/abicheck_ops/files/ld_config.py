"""How a Root's dynamic loader is set up: its cache, default folders and processor."""

from __future__ import annotations

import os
from functools import cached_property
from itertools import compress, product
from typing import TYPE_CHECKING

from abicheck_ops import _core
from abicheck_ops.errors import InputError
from abicheck_ops.files.architectures import machine_number

if TYPE_CHECKING:
    from abicheck_ops.files.root import Root

_X86_LEVELS = {
    "x86-64-v2": "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3",
    "x86-64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
_SUBFOLDER_ROOTS = ("glibc-hwcaps", "tls", "haswell", "avx512_1", "x86_64", "aarch64")


class LoaderConfig:
    def __init__(self, root: Root, cache_path: str = "/etc/ld.so.cache") -> None:
        self._root = root
        self._cache_path = cache_path
        self._folders: dict[str, tuple[str, ...]] = {}

    @cached_property
    def processor(self) -> str:
        return os.uname().machine

    @cached_property
    def architecture(self) -> int:
        return machine_number(self.processor)

    @cached_property
    def unmodelled(self) -> str | None:
        """The libc or processor that keeps a whole image or root from being judged."""
        return None

    @property
    def has_linker(self) -> bool:
        return True

    @cached_property
    def glibc(self) -> tuple[int, int]:
        """(0, 0) on a machine with another libc."""
        try:
            major, minor = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1].split(".")[:2]
        except (OSError, ValueError, IndexError):
            return (0, 0)
        return int(major), int(minor)

    @cached_property
    def lib(self) -> str:
        """What `$LIB` expands to."""
        multiarch = f"lib/{self.processor.replace('ppc', 'powerpc')}-linux-gnu"
        choices = ((multiarch, "/usr"), (multiarch, ""), ("lib64", "/usr"), ("lib64", ""))
        return next((lib for lib, top in choices if self._root.is_folder(f"{top}/{lib}")), "lib")

    @cached_property
    def platform(self) -> str:
        """What `$PLATFORM` expands to."""
        is_haswell = "GenuineIntel" in self._cpu and "x86-64-v3" in self._levels
        return "haswell" if is_haswell else self.processor

    @cached_property
    def default_folders(self) -> tuple[str, ...]:
        plain = () if self.lib == "lib64" else ("/lib", "/usr/lib")
        return tuple(dict.fromkeys((f"/{self.lib}", f"/usr/{self.lib}", *plain)))

    def cached_paths(self, name: str) -> list[str]:
        """ld.so.cache's entries for a soname, best first."""
        paths = self._cache.get(name, [])
        plain = [path for path in paths if "/glibc-hwcaps/" not in path]
        if len(plain) == len(paths):
            return plain
        subfolders = (f"/glibc-hwcaps/{level}/" for level in self._levels)
        tuned = [path for subfolder in subfolders for path in paths if subfolder in path]
        return tuned + plain

    def with_subfolders(self, folder: str) -> tuple[str, ...]:
        """The folders that stand for one entry of a search path, best first (rule 7)."""
        if folder not in self._folders:
            found: tuple[str, ...] = ()
            if self._root.is_folder(folder):
                tuned = any(self._root.is_folder(f"{folder}/{top}") for top in _SUBFOLDER_ROOTS)
                inside = (f"{folder}/{name}" for name in (self._subfolders if tuned else ()))
                found = (*filter(self._root.is_folder, inside), folder)
            self._folders[folder] = found
        return self._folders[folder]

    @cached_property
    def _cache(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        try:
            with self._root.open(self._cache_path) as file:
                entries = _core.read_ld_cache(file.read())
        except (OSError, _core.DamagedError):
            return paths  # The loader also goes on without it.
        for name, path in entries:
            paths.setdefault(name, []).append(path)
        return paths

    @cached_property
    def _cpu(self) -> set[str]:
        """The vendor and features of the processor that runs the check."""
        try:
            with open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
                return set(file.read(8192).split())
        except OSError as error:
            raise InputError("/proc/cpuinfo", error) from error

    @cached_property
    def _levels(self) -> list[str]:
        """The x86-64 levels that the processor supports, highest first."""
        levels: list[str] = []
        for level, features in _X86_LEVELS.items():
            if not self._cpu.issuperset(features.split()):
                break
            levels.insert(0, level)
        return levels

    @cached_property
    def _subfolders(self) -> list[str]:
        names = [f"glibc-hwcaps/{level}" for level in self._levels]
        if self.glibc >= (2, 37):
            return names
        legacy = ["tls", self.platform]
        if self.platform == "haswell" and "x86-64-v4" in self._levels:
            legacy.append("avx512_1")
        if self.processor == "x86_64":
            legacy.append("x86_64")
        masks = list(product((True, False), repeat=len(legacy)))[:-1]
        return names + ["/".join(compress(legacy, mask)) for mask in masks]
