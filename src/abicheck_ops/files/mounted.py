"""The Root of an image or of an unpacked root. Nothing of this machine shows through it.

Every path is followed inside a Tree, as under `chroot`. The processor and the glibc are read from
the root's own files, and its own /etc/passwd and /etc/group say what its user may open.
"""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import BinaryIO, NamedTuple

from abicheck_ops import _core
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.image_facts import Account
from abicheck_ops.files.root import LoaderConfig, Opened, Root, raise_if_ours
from abicheck_ops.files.trees import Tree, failure, resolve

_Kind = _core.RefusalKind
_REFUSALS = {
    errno.ENOENT: _Kind.ABSENT,
    errno.ENOTDIR: _Kind.ABSENT,
    errno.EACCES: _Kind.DENIED,
    errno.ELOOP: _Kind.SYMLINK_LOOP,
}
_NEVER_SEARCHED = ("__pycache__", ".git")
_VIRTUAL = ("/dev", "/proc", "/run", "/sys")  # A running container has others in their place.
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


# Each processor's ABI fixes the path of glibc's dynamic linker.
_LINKERS = {
    "x86_64": "/lib64/ld-linux-x86-64.so.2",
    "aarch64": "/lib/ld-linux-aarch64.so.1",
    "ppc64le": "/lib64/ld64.so.2",
    "riscv64": "/lib/ld-linux-riscv64-lp64d.so.1",
    "loongarch64": "/lib64/ld-linux-loongarch-lp64d.so.1",
    "s390x": "/lib/ld64.so.1",
    "armv7l": "/lib/ld-linux-armhf.so.3",
    "i686": "/lib/ld-linux.so.2",
}
_NOT_MODELLED = ("s390x", "armv7l", "i686")  # The core reads only 64-bit, little-endian files.
_BANNER = re.compile(rb"GNU C Library [^\n]{0,200}?release version (\d{1,3})\.(\d{1,3})")
_LARGEST_LIBC = 32 << 20


class _Walk(NamedTuple):
    libraries: list[str]
    wheels: list[str]
    unreadable: list[tuple[str, str]]


class MountedRoot(Root):
    """The Root whose files are a Tree.

    A report shows each path in it after `prefix`. `processor` is what an image claims.
    """

    is_mounted = True

    def __init__(
        self,
        tree: Tree,
        prefix: str,
        variables: Mapping[str, str] | None = None,
        workdir: str = "/",
        processor: str | None = None,
    ) -> None:
        super().__init__({"PATH": DEFAULT_PATH, "HOME": "/root", **(variables or {})})
        self.workdir = os.path.join("/", workdir)
        self.account: Account | None = None  # None if it is root, or is not known
        self._tree = tree
        self._prefix = prefix
        self._real_folders: dict[str, str] = {}
        self.loader = MountedLoaderConfig(self, processor)

    # Paths

    def shown(self, path: str) -> str:
        return self._prefix + self.absolute(path)

    def locate(self, path: str) -> str:
        if located := self._tree.locate(self._resolve(path)):
            return located
        raise failure(errno.ENOEXEC)

    def real_path(self, path: str) -> str:
        try:
            return self._resolve(path)
        except (OSError, ValueError):
            return os.path.normpath(os.path.join(self.workdir, path))

    def absolute(self, path: str) -> str:
        return "/" + super().absolute(os.path.join(self.workdir, path)).lstrip("/")

    def status(self, path: str, follow: bool = True) -> os.stat_result:
        return self._tree.status(self._resolve(path, follow))

    def allows(self, path: str, mode: int) -> bool:
        """Whether the user may use a file so. For root or an unknown user, whether anyone may."""
        if not self.is_file(path) or self.why_denied(path, mode):
            return False
        for_anyone = mode << 6 | mode << 3 | mode
        return bool(self.status(path).st_mode & for_anyone)

    def why_denied(self, path: str, mode: int) -> str | None:
        if self.account is None:
            return None
        return why_denied(self._tree, self.account, os.path.join(self.workdir, path), mode)

    def _resolve(self, path: str, follow: bool = True) -> str:
        if not path:
            raise failure(errno.ENOENT)
        folder, _, name = os.path.join(self.workdir, path).rpartition("/")
        if folder not in self._real_folders:
            self._real_folders[folder] = resolve(self._tree, f"{folder}/")
        return resolve(self._tree, name, self._real_folders[folder], follow)

    # Folders

    def list_folder(self, path: str) -> list[str]:
        try:
            return sorted(name for name, _ in self._tree.listing(self._resolve(path)))
        except (OSError, ValueError) as error:
            raise_if_ours(path, error)
            return []

    def files_under(self, folder: str) -> list[str]:
        inside = self._walk(folder, (), [], follow=False)
        return [os.path.join(folder, parent, name) for parent, name in inside]

    def find_libraries(self, folder: str, skipped: Sequence[str]) -> _Walk:
        found = _Walk([], [], [])
        for parent, name in self._walk(folder, (*skipped, *_NEVER_SEARCHED), found.unreadable):
            if ".so" in name and _core.is_library_name(name):
                found.libraries.append(parent + name)
            elif name.endswith(".whl") and not name.startswith("._"):
                found.wheels.append(parent + name)
        return _Walk(sorted(found.libraries), sorted(found.wheels), sorted(found.unreadable))

    def _walk(
        self,
        top: str,
        skipped: Sequence[str],
        unreadable: list[tuple[str, str]],
        follow: bool = True,
    ) -> Iterator[tuple[str, str]]:
        """Yields each file's folder, from `top`, and its name.

        As in the core's walk, links wait until the real folders are done, so that a file
        is found by its own path, and no link leads back to a folder above.
        """
        start = self.real_path(top)
        if not self.is_folder(top) and not self.is_barred(top):
            return
        tails = tuple(f"/{tail}/" for tail in skipped)
        entered = {*_VIRTUAL} - {start}
        # Each folder goes by its path from `top` and by its real path.
        level = [("", start)]
        links: list[tuple[str, str]] = []
        while level:
            folders, level = level, []
            for folder, real in folders:
                is_above = folder and f"{start}/".startswith(real.rstrip("/") + "/")
                if is_above or real in entered or f"/{folder}".endswith(tails):
                    continue
                entered.add(real)
                try:
                    listing = self._tree.listing(real)
                except OSError as error:
                    unreadable.append((folder, error.strerror or ""))
                    continue
                for name, kind in listing:
                    if kind == stat.S_IFDIR:
                        level.append((f"{folder}{name}/", os.path.join(real, name)))
                    elif kind != stat.S_IFLNK or not self.is_folder(os.path.join(real, name)):
                        yield folder, name
                    elif follow:
                        links.append((f"{folder}{name}/", self.real_path(os.path.join(real, name))))
            if not level:
                level, links = sorted(links), []

    # Files

    def open(self, path: str) -> BinaryIO:
        real = self._resolve(path)
        if not stat.S_ISREG(self._tree.status(real).st_mode):  # A device would be this machine's.
            raise failure(errno.EINVAL)
        return self._tree.open(real)

    def open_library(self, path: str) -> Opened:
        if path not in self._opened:
            self._opened[path] = self._open_library(path)
        return self._opened[path]

    def open_libraries(self, paths: Sequence[str]) -> Sequence[Opened]:
        return list(map(self.open_library, paths))

    def _open_library(self, path: str) -> Opened:
        try:
            if not stat.S_ISREG(self.status(path).st_mode):
                return _core.Refusal(_Kind.UNREADABLE, "it is not a regular file")
            return self._elf_files.open(self.locate(path))
        except ValueError:
            return _core.Refusal(_Kind.ABSENT, os.strerror(errno.ENOENT))
        except OSError as error:
            raise_if_ours(path, error)
            if error.errno == errno.ENOEXEC:
                return _core.Refusal(_Kind.NOT_ELF, "it is not a shared library")
            kind = _REFUSALS.get(error.errno or 0, _Kind.UNREADABLE)
            return _core.Refusal(kind, error.strerror or "")


class MountedLoaderConfig(LoaderConfig):
    """The loader of a mounted root, as its files show it. `claimed` is an image's processor."""

    def __init__(self, root: Root, claimed: str | None) -> None:
        super().__init__(root)
        self._claimed = claimed

    @cached_property
    def processor(self) -> str:
        """The processor of its dynamic linker.

        A root that cross-compiles has several linkers, and then its claim or its shell decides.
        """
        shell_machine = self._root.open_library("/bin/sh").machine
        likely = self._claimed
        if not likely and shell_machine:
            likely = architecture_name(shell_machine)
        if self._linkers and likely not in self._linkers:
            return self._linkers[0]
        return likely or super().processor

    @cached_property
    def glibc(self) -> tuple[int, int]:
        """The version in the banner of its libc.so.6, or (0, 0) if there is none."""
        in_folders = [f"{folder}/libc.so.6" for folder in self.default_folders]
        for path in self.cached_paths("libc.so.6") + in_folders:
            if not self._root.is_file(path):
                continue
            if self._root.open_library(path).machine != self.architecture:
                continue
            with self._root.open(path) as file:
                banner = _BANNER.search(file.read(_LARGEST_LIBC))
            if banner:
                return int(banner[1]), int(banner[2])
        return (0, 0)

    @cached_property
    def unmodelled(self) -> str | None:
        if self._has_musl and self.glibc == (0, 0):
            return "musl"
        return self.processor if self.processor in _NOT_MODELLED else None

    @property
    def has_linker(self) -> bool:
        return bool(self._linkers) or self._has_musl

    @cached_property
    def _linkers(self) -> list[str]:
        return [name for name, path in _LINKERS.items() if self._root.is_file(path)]

    @property
    def _has_musl(self) -> bool:
        return any(name.startswith("ld-musl-") for name in self._root.list_folder("/lib"))

    @cached_property
    def _cpu(self) -> set[str]:
        """No features, since the root must work on whatever machine it is sent to."""
        return set()


# The user, and what the user may open


def find_account(root: Root, user: str) -> Account:
    """Looks a user up in the root's own /etc/passwd and /etc/group.

    `user` is a name or a number, perhaps with a group after a colon, or "" for root.
    """
    name, _, group = user.partition(":")
    if name in ("", "root"):
        name = "0"
    entry = _find(root, "/etc/passwd", name)
    if entry is None or len(entry) < 6:  # A container engine puts such a number in group 0.
        uid = _number(name)
        entry = ["", "", name, "0", "", "/root" if uid == 0 else "/"]
    login, _, user_id, group_id, _, home = entry[:6]
    groups = [group_id]
    if group:
        group_entry = _find(root, "/etc/group", group)
        groups = [group_entry[2] if group_entry else group]
    # Some engines drop the user's other groups when one is named, but not all do.
    for fields in _entries(root, "/etc/group"):
        if login and login in fields[3].split(","):
            groups.append(fields[2])
    gids = frozenset(gid for gid in map(_number, groups) if gid is not None)
    return Account(user, _number(user_id), gids, home)


def _entries(root: Root, path: str) -> list[list[str]]:
    lines = [line.split(":") for line in root.read_text(path).splitlines()]
    return [fields for fields in lines if len(fields) >= 4]


def _find(root: Root, path: str, name_or_number: str) -> list[str] | None:
    for fields in _entries(root, path):
        if name_or_number in (fields[0], fields[2]):
            return fields
    return None


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 10 else None


class _DeniedError(Exception):
    pass


def why_denied(tree: Tree, account: Account, path: str, mode: int) -> str | None:
    """Says what keeps the user from an absolute path. `mode` is `os.R_OK` or one of its like."""

    def require(real: str, wanted: int) -> None:
        status = tree.status(real)
        if _granted(status, account) & wanted != wanted:
            raise _DeniedError(real, status)

    try:
        real = resolve(tree, path)  # A file that is absent is not denied.
        resolve(tree, path, entering=lambda folder: require(folder, os.X_OK))
        require(real, mode)
    except _DeniedError as denial:
        barrier, status = denial.args
        deed = "run it" if mode == os.X_OK else "read it"
        if barrier != real:
            deed = f"enter {barrier}"
        owner = f"mode {stat.S_IMODE(status.st_mode):o}, owner {status.st_uid}:{status.st_gid}"
        return f"user {account.name} may not {deed} ({owner})"
    except (OSError, ValueError):
        pass
    return None


def _granted(status: os.stat_result, account: Account) -> int:
    """Returns the mode, shifted so that its lowest three bits are those for this user.

    Only one class of bits counts: an owner gets nothing from the bits for others.
    """
    if status.st_uid == account.uid:
        return status.st_mode >> 6
    if status.st_gid in account.gids:
        return status.st_mode >> 3
    return status.st_mode
