"""The Root: a file system, with the loader configuration and the variables that go with it.

Every read of an inspected file goes through a Root, so the rest of the program
never assumes that a path is on this machine. Paths are as the inspected Python
would see them. This class is this machine; mounted.py has the Root of an image.
"""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress, product
from typing import BinaryIO, Protocol, Union

from abicheck_ops import _core
from abicheck_ops.errors import InputError
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.files.image_facts import ImageFacts
from abicheck_ops.files.manylinux import is_runtime

Opened = Union[_core.ImportingModule, _core.Refusal]
LARGEST_TEXT = 64 << 20

_X86_LEVELS = {
    "x86-64-v2": "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3",
    "x86-64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}
_SUBFOLDER_ROOTS = ("glibc-hwcaps", "tls", "haswell", "avx512_1", "x86_64", "aarch64")


class Walked(Protocol):
    """What a search of a folder found, by paths from that folder."""

    @property
    def libraries(self) -> list[str]: ...

    @property
    def wheels(self) -> list[str]: ...

    @property
    def unreadable(self) -> list[tuple[str, str]]: ...


class Root:
    is_mounted = False  # whether it is an image or an unpacked root
    image: ImageFacts | None = None

    def __init__(self, variables: Mapping[str, str] = os.environ) -> None:
        self.variables = variables
        self.loader = LoaderConfig(self)
        self._elf_files = _core.ElfFiles()
        self._opened: dict[str, Opened] = {}

    # Paths

    def shown(self, path: str) -> str:
        """The path as a report gives it."""
        return path

    def locate(self, path: str) -> str:
        """The path that this process must use to reach the file."""
        return path

    def real_path(self, path: str) -> str:
        """The path with its symlinks resolved."""
        return os.path.realpath(path)

    def absolute(self, path: str) -> str:
        """Like abspath, but `..` after a symlink is followed on disk, as the kernel does."""
        head, dots, tail = f"/{path}/".rpartition("/../")
        if not dots:
            return os.path.abspath(path)
        return os.path.normpath(os.path.join(self.real_path((head + dots)[1:]), tail))

    def status(self, path: str, follow: bool = True) -> os.stat_result:
        return os.stat(self.locate(path), follow_symlinks=follow)

    def _mode(self, path: str, follow: bool = True) -> int:
        try:
            return self.status(path, follow).st_mode
        except (OSError, ValueError):
            return 0

    def exists(self, path: str) -> bool:
        """A symlink exists even if it leads nowhere."""
        return bool(self._mode(path, follow=False))

    def is_file(self, path: str) -> bool:
        return stat.S_ISREG(self._mode(path))

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(self._mode(path))

    def is_barred(self, path: str) -> bool:
        """Whether a folder on the way to it may not be entered."""
        try:
            self.status(path)
        except (OSError, ValueError) as error:
            return isinstance(error, PermissionError)
        return False

    def is_same_file(self, first: str, second: str) -> bool:
        try:
            return os.path.samestat(self.status(first), self.status(second))
        except (OSError, ValueError):
            return False

    def is_link(self, path: str) -> bool:
        return stat.S_ISLNK(self._mode(path, follow=False))

    def allows(self, path: str, mode: int) -> bool:
        """Whether the file may be used in this `mode`, which is `os.X_OK` or one of its like."""
        return os.access(self.locate(path), mode)

    def why_denied(self, path: str, mode: int) -> str | None:
        """Says why the user that an image runs as may not use a file that abicheck can see."""
        return None

    def size(self, path: str) -> int | None:
        """Returns the size of a regular file, or None for anything else."""
        try:
            status = self.status(path)
        except (OSError, ValueError):
            return None
        return status.st_size if stat.S_ISREG(status.st_mode) else None

    # Folders

    def list_folder(self, path: str) -> list[str]:
        """The sorted names in a folder, or none if it cannot be listed."""
        try:
            return sorted(os.listdir(self.locate(path)))
        except (OSError, ValueError) as error:
            raise_if_ours(path, error)
            return []

    def files_under(self, folder: str) -> list[str]:
        """Returns the path of every file in a folder, at any depth."""
        located = self.locate(folder)
        paths: list[str] = []
        for parent, _, names in os.walk(located):
            seen_as = folder + parent[len(located) :]
            paths += [os.path.join(seen_as, name) for name in names]
        return paths

    def find_libraries(self, folder: str, skipped: Sequence[str]) -> Walked:
        """The libraries and wheels under a folder, but not in those whose paths end so."""
        return _core.walk(self.locate(folder), skipped)

    # Files

    def open(self, path: str) -> BinaryIO:
        return open(self.locate(path), "rb")

    def read_text(self, path: str) -> str:
        """Reads a small file that only gives hints, such as metadata or Python source.

        A file that is absent, unreadable, a FIFO or absurdly large reads as empty,
        so that the libraries beside it are still checked.
        """
        size = self.size(path)
        if size is None or size > LARGEST_TEXT:
            return ""
        try:
            with self.open(path) as file:
                return file.read().decode("utf-8-sig", "surrogateescape")
        except OSError as error:
            raise_if_ours(path, error)
            return ""

    def open_library(self, path: str) -> Opened:
        if path not in self._opened:
            self._opened[path] = self._elf_files.open(self.locate(path))
        return self._opened[path]

    def open_libraries(self, paths: Sequence[str]) -> Sequence[Opened]:
        """Opens many at once, on several threads."""
        return self._elf_files.open_all([self.locate(path) for path in paths])

    # What the dynamic loader sees

    @property
    def library_path(self) -> list[str]:
        value = self.variables.get("LD_LIBRARY_PATH")
        return re.split("[:;]", value) if value else []

    @property
    def preloads(self) -> list[str]:
        listed = re.sub("#.*", "", self.read_text("/etc/ld.so.preload"))
        return f"{self.variables.get('LD_PRELOAD', '')} {listed}".replace(":", " ").split()

    def glibc_for(self, architecture: int) -> tuple[int, int] | None:
        """The glibc that will load a library for this processor, if that is known."""
        return self.loader.glibc if architecture == self.loader.architecture else None

    def search_folders(self, entry: str) -> Sequence[str]:
        """The folders that the loader tries for one entry of a search path."""
        return self.loader.with_subfolders(entry)

    def may_supply(self, soname: str) -> bool:
        """Whether ld.so.cache and the default folders may supply this library."""
        return True

    def tag_of(self, path: str) -> tuple[int, int] | None:
        """The glibc of the manylinux tag that limits what this library may require, if any."""
        return None

    def promises(self, soname: str, architecture: int) -> bool:
        """Whether the library counts as present even though no file is found.

        That holds for the C runtime where this Root has none for the processor.
        """
        has_runtime = (self.glibc_for(architecture) or (0, 0)) > (0, 0)
        return not has_runtime and is_runtime(soname)

    def will_have(self, path: str) -> bool:
        """Whether a library that is not at hand will be installed at this path."""
        return False

    def own_runtime(self, soname: str) -> _core.Module | None:
        """Returns this Root's copy of a C or C++ runtime library, even if the loader sees none."""
        if not is_runtime(soname):
            return None
        for path in self.loader.cached_paths(soname):
            copy = self.open_library(path)
            if isinstance(copy, _core.Module):
                return copy
        return None


class LoaderConfig:
    """How a Root's dynamic loader is set up: its cache, default folders and processor."""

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
        """The version of glibc, or (0, 0) on a machine with another libc."""
        try:
            name_and_version = os.confstr("CS_GNU_LIBC_VERSION") or ""
            major, minor = name_and_version.split()[1].split(".")[:2]
        except (OSError, ValueError, IndexError):
            return (0, 0)
        return int(major), int(minor)

    @cached_property
    def lib(self) -> str:
        """What `$LIB` expands to."""
        multiarch = f"lib/{self.processor.replace('ppc', 'powerpc')}-linux-gnu"
        for lib in (multiarch, "lib64"):
            if self._root.is_folder(f"/usr/{lib}") or self._root.is_folder(f"/{lib}"):
                return lib
        return "lib"

    @cached_property
    def platform(self) -> str:
        """What `$PLATFORM` expands to."""
        is_haswell = "GenuineIntel" in self._cpu and "x86-64-v3" in self._levels
        return "haswell" if is_haswell else self.processor

    @cached_property
    def default_folders(self) -> tuple[str, ...]:
        folders = (f"/{self.lib}", f"/usr/{self.lib}")
        if self.lib in ("lib", "lib64"):
            return folders
        return (*folders, "/lib", "/usr/lib")

    def cached_paths(self, name: str) -> list[str]:
        """Returns ld.so.cache's entries for a soname, best first."""
        paths = self._cache.get(name, [])
        plain = [path for path in paths if "/glibc-hwcaps/" not in path]
        if len(plain) == len(paths):
            return plain
        tuned = []
        for level in self._levels:
            tuned += [path for path in paths if f"/glibc-hwcaps/{level}/" in path]
        return tuned + plain

    def with_subfolders(self, folder: str) -> tuple[str, ...]:
        """Returns the folders that stand for one entry of a search path, best first (rule 7)."""
        if folder not in self._folders:
            self._folders[folder] = self._find_subfolders(folder)
        return self._folders[folder]

    def _find_subfolders(self, folder: str) -> tuple[str, ...]:
        is_folder = self._root.is_folder
        if not is_folder(folder):
            return ()
        if not any(is_folder(f"{folder}/{top}") for top in _SUBFOLDER_ROOTS):
            return (folder,)
        candidates = [f"{folder}/{name}" for name in self._subfolders]
        return (*filter(is_folder, candidates), folder)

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
        """The subfolders that may hold libraries tuned for this processor, best first."""
        names = [f"glibc-hwcaps/{level}" for level in self._levels]
        if self.glibc >= (2, 37):
            return names
        legacy = ["tls", self.platform]
        if self.platform == "haswell" and "x86-64-v4" in self._levels:
            legacy.append("avx512_1")
        if self.processor == "x86_64":
            legacy.append("x86_64")
        # An older glibc also tries every selection of these names, nested in this order.
        masks = list(product((True, False), repeat=len(legacy)))[:-1]
        return names + ["/".join(compress(legacy, mask)) for mask in masks]


def raise_if_ours(path: str, error: Exception) -> None:
    """Raises if this process ran out of descriptors or memory, lest the file pass as empty."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
        raise InputError(path, f"cannot be read: {error.strerror}") from error


def relative_to(path: str, folder: str) -> str | None:
    """The rest of `path`, if it lies inside `folder`."""
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :] if path.startswith(prefix) else None
