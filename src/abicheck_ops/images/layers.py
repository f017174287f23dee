"""Reads one layer: the name of every file, and the contents of those that a check may open.

A file's name is not enough to tell which those are. A later link may give it another name, and
a layer on a pipe cannot be read again. An entrypoint may source a script of any name. So shared
objects and small texts are kept for what they hold, whatever they are called.
"""

from __future__ import annotations

import errno
import itertools
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from isal import isal_zlib

from abicheck_ops import _core
from abicheck_ops.files.root import LARGEST_TEXT
from abicheck_ops.images.limits import Budget
from abicheck_ops.images.tar import CHUNK, FILE, FOLDER, HARD_LINK, SYMLINK, Member, TarReader

# These are kept however many or large they are.
_NEEDED_TEXT = re.compile(
    r"\.(py|pth|sh)$|\.(dist|egg)-info/[^/]+$|/(ld\.so\.(cache|preload)|passwd|group|pyvenv\.cfg"
    r"|version\.h|activate|TorchConfig\.cmake|(metadata|intro-install_plan)\.json)$"
)
_NEEDED_STARTS = (b"#!", b"glibc-ld.so.cache", b"ld.so-1.7.0")
_LARGEST_OTHER_TEXT = 4 << 20
_ROOM_FOR_OTHER_TEXTS = 256 << 20  # in each layer, so that a data set is not copied whole
_PROGRAM_FOLDER = re.compile(r"/(s?bin|libexec)/")
_EXECUTABLE, _SHARED_OBJECT = b"\x02\x00", b"\x03\x00"  # ET_EXEC and ET_DYN
_ZEROS = bytes(CHUNK)


class ScratchError(Exception):
    """This machine is at fault, not the image."""


class Contents(NamedTuple):
    file: str  # in the scratch folder
    offset: int | None  # of a text, which shares its file with the others of its layer
    checksum: int


class Entry(NamedTuple):
    path: str  # absolute, and with no `..`
    mode: int  # 0 for a hard link
    uid: int = 0
    gid: int = 0
    size: int = 0
    target: str = ""  # of either kind of link
    contents: Contents | None = None


class _Texts:
    """The scratch file that one layer's texts share."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self._room = _ROOM_FOR_OTHER_TEXTS

    def admits(self, path: str, size: int, start: bytes) -> bool:
        if is_needed_text(path) or start.startswith(_NEEDED_STARTS):
            return size <= LARGEST_TEXT
        if size > min(self._room, _LARGEST_OTHER_TEXT) or b"\0" in start:
            return False
        self._room -= size
        return True


class LayerReader:
    """No name from an image is ever used on disk: the files in `scratch` are numbered."""

    def __init__(self, scratch: str, budget: Budget) -> None:
        self._scratch = scratch
        self._budget = budget
        self._numbers = itertools.count()

    def read(self, tar: TarReader) -> list[Entry]:
        entries = []
        with self._new_file() as file:
            texts = _Texts(file)
            for member in tar:
                self._budget.enter(len(member.name) + len(member.link), member.size)
                entries.append(self._entry(member, tar, texts))
        return entries

    def _entry(self, member: Member, tar: TarReader, texts: _Texts) -> Entry:
        name, kind, mode, uid, gid, size, link, has_acl = member
        path, mode = rooted(name), mode & 0o7777
        if has_acl:  # The list may grant any user as much as the group's bits allow.
            mode |= (mode & stat.S_IRWXG) >> 3
        if kind == FILE:
            contents = None
            if size or is_library_path(path):
                contents = self._keep(path, size, tar, texts)
            return Entry(path, stat.S_IFREG | mode, uid, gid, size, "", contents)
        if kind == HARD_LINK:
            return Entry(path, 0, target=rooted(link))
        if kind == SYMLINK:
            return Entry(path, stat.S_IFLNK | 0o777, target=link)
        if kind == FOLDER:
            return Entry(path, stat.S_IFDIR | mode, uid, gid)
        return Entry(path, stat.S_IFCHR | mode, uid, gid)

    def _keep(self, path: str, size: int, tar: TarReader, texts: _Texts) -> Contents | None:
        start = tar.read(CHUNK)
        is_elf = start.startswith(b"\x7fELF")
        if is_library_path(path) or (is_elf and _may_be_loaded(path, start)):
            with self._new_file() as file:
                # If it is no ELF file, its start is enough to say what it is instead.
                return Contents(file.name, None, self._copy(start, tar if is_elf else None, file))
        if texts.admits(path, size, start):
            offset = texts.file.tell()
            return Contents(texts.file.name, offset, self._copy(start, tar, texts.file))
        return None

    def _copy(self, chunk: bytes, rest: TarReader | None, file: IO[bytes]) -> int:
        checksum = 0
        while chunk:
            self._budget.keep(len(chunk))
            checksum = isal_zlib.crc32(chunk, checksum)
            if chunk == _ZEROS:
                file.truncate(file.seek(CHUNK, os.SEEK_CUR))
            else:
                file.write(chunk)
            chunk = rest.read(CHUNK) if rest else b""
        return checksum

    @contextmanager
    def _new_file(self) -> Iterator[IO[bytes]]:
        path = os.path.join(self._scratch, str(next(self._numbers)))
        try:
            with open(path, "xb", buffering=CHUNK // 4) as file:
                yield file
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise ScratchError(error.strerror) from error
            raise


def is_needed_text(path: str) -> bool:
    return bool(_NEEDED_TEXT.search(path))


def is_library_path(path: str) -> bool:
    if ".so" not in path or is_needed_text(path):
        return False
    return _core.is_library_name(os.path.basename(path))


def _may_be_loaded(path: str, start: bytes) -> bool:
    """Whether an ELF file may be a library or a Python, under this name or another."""
    kind = start[16:18]
    if kind not in (_EXECUTABLE, _SHARED_OBJECT):
        return False
    names_a_linker = b"/ld-" in start[:4096]
    is_program = kind == _EXECUTABLE or names_a_linker
    if is_program and _PROGRAM_FOLDER.search(path):
        return "python" in os.path.basename(path)
    return True


def rooted(name: str) -> str:
    """As a container engine takes a name in a layer: `..` goes no higher than the root."""
    return os.path.normpath("/" + name.lstrip("/"))
