"""Reads an image's layers, and stacks them into a Tree in memory.

Of a layer it keeps the name of every file, and the contents of those that a check may open.
A file's name is not enough to tell which those are. A later link may give it another name, and
a layer on a pipe cannot be read again. An entrypoint may source a script of any name. So shared
objects and small texts are kept for what they hold, whatever they are called.
"""

from __future__ import annotations

import errno
import io
import itertools
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, BinaryIO, NamedTuple

from isal import isal_zlib

from abicheck_ops import _core
from abicheck_ops.files.root import LARGEST_TEXT
from abicheck_ops.files.trees import failure
from abicheck_ops.images.streams import MOST_ENTRIES, Budget, LimitError
from abicheck_ops.images.tar import CHUNK, FILE, FOLDER, HARD_LINK, SYMLINK, Member, TarReader

# These are kept however many or large they are.
_NEEDED_TEXT = re.compile(
    r"\.(py|pth|sh)$|\.(dist|egg)-info/[^/]+$|/(ld\.so\.(cache|preload)|passwd|group|pyvenv\.cfg"
    r"|version\.h|activate|TorchConfig\.cmake|(metadata|intro-install_plan)\.json"
    r"|(uv|poetry)\.lock|pyproject\.toml)$"
)
_NEEDED_STARTS = (b"#!", b"glibc-ld.so.cache", b"ld.so-1.7.0")
_LARGEST_OTHER_TEXT = 4 << 20
_ROOM_FOR_OTHER_TEXTS = 256 << 20  # in each layer, so that a data set is not copied whole
_PROGRAM_FOLDER = re.compile(r"/(s?bin|libexec)/")
_EXECUTABLE, _SHARED_OBJECT = b"\x02\x00", b"\x03\x00"  # ET_EXEC and ET_DYN
_ZEROS = bytes(CHUNK)

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MOST_LINKS = 40
_LONGEST_PATH = 1000  # names to follow for one folder, with those of its symlinks


# Reading one layer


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
    """Reads layers into `scratch`. Its files are numbered: no name from an image is used."""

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
        """Copies the current member to the scratch folder, if a check may open it."""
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
    """Makes a name in a layer absolute, as a container engine does: `..` stops at the root."""
    return os.path.normpath("/" + name.lstrip("/"))


# Stacking the layers


_IMPLIED_FOLDER = Entry("", stat.S_IFDIR | 0o755)  # for a folder that no entry names


class _Node:
    __slots__ = ("children", "entry", "layer")

    def __init__(self, entry: Entry, layer: int) -> None:
        self.entry = entry
        self.layer = layer
        self.children: dict[str, _Node] | None = {} if stat.S_ISDIR(entry.mode) else None


class LayeredTree:
    """The files that an image's layers add up to."""

    def __init__(self, layers: Sequence[Sequence[Entry]]) -> None:
        self.deleted: dict[str, int] = {}  # the last layer that deleted a library of each name
        self._top = _Node(_IMPLIED_FOLDER, 0)
        self._needed_links: dict[str, _Node] = {}
        self._implied = 0  # folders that no entry names
        for number, entries in enumerate(layers):
            self._apply(entries, number)

    # As a Tree

    def status(self, path: str) -> os.stat_result:
        node = self._node(path)
        _, mode, uid, gid, size, _, _ = node.entry
        return os.stat_result((mode, id(node), 0, 1, uid, gid, size, 0, 0, 0))

    def target(self, path: str) -> str:
        return self._node(path).entry.target

    def listing(self, path: str) -> Iterable[tuple[str, int]]:
        children = self._node(path).children
        if children is None:
            raise failure(errno.ENOTDIR)
        return [(name, stat.S_IFMT(node.entry.mode)) for name, node in children.items()]

    def open(self, path: str) -> BinaryIO:
        entry = self._node(path).entry
        if not entry.size:
            return io.BytesIO()
        if entry.contents is None:
            raise failure(errno.ENODATA)
        if entry.contents.offset is None:
            return open(entry.contents.file, "rb")
        with open(entry.contents.file, "rb") as texts:
            texts.seek(entry.contents.offset)
            return io.BytesIO(texts.read(entry.size))

    def locate(self, path: str) -> str | None:
        contents = self._node(path).entry.contents
        return contents.file if contents and contents.offset is None else None

    def layer_of(self, path: str) -> int:
        return self._node(path).layer

    def lost_links(self) -> list[str]:
        """Returns the hard links whose names call for contents that were not kept."""
        lost = []
        for path, node in self._needed_links.items():
            entry = node.entry
            was_dropped = entry.size and entry.contents is None and not is_needed_text(entry.path)
            if was_dropped and self._find(path) is node:
                lost.append(path)
        return lost

    def _node(self, path: str) -> _Node:
        node = self._top
        for name in filter(None, path.split("/")):
            if not node.children or name not in node.children:
                raise failure(errno.ENOENT)
            node = node.children[name]
        return node

    def _find(self, path: str) -> _Node | None:
        """Returns the node at a path whose folders may be symlinks."""
        folder, name = os.path.split(path)
        siblings = self._folder(folder, None)
        return siblings.get(name) if siblings else None

    # Applying a layer

    def _apply(self, entries: Sequence[Entry], layer: int) -> None:
        """Lays one layer over the tree.

        A whiteout hides only what earlier layers have, wherever it stands in its own.
        """
        named = [(*os.path.split(entry.path), entry) for entry in entries if entry.path != "/"]
        for folder, name, _ in named:
            if name.startswith(_WHITEOUT):
                self._white_out(folder, name, layer)
        last_folder, siblings = "", None
        for folder, name, entry in named:
            if folder != last_folder:
                last_folder, siblings = folder, self._folder(folder, layer)
            if siblings is not None and not name.startswith(_WHITEOUT):
                self._add(siblings, name, entry, layer)

    def _white_out(self, folder: str, name: str, layer: int) -> None:
        try:
            siblings = self._node(folder).children or {}
        except OSError:
            return
        hidden_names = list(siblings) if name == _OPAQUE else [name.removeprefix(_WHITEOUT)]
        for hidden in hidden_names:
            if hidden in siblings:
                self._note_deletion(hidden, siblings.pop(hidden), layer)

    def _add(self, siblings: dict[str, _Node], name: str, entry: Entry, layer: int) -> None:
        old, new = siblings.get(name), _Node(entry, layer)
        if not entry.mode:  # A hard link, which is the very file that it names.
            node = self._find(entry.target)
            if node is None or node.children is not None:
                return
            new = node
            if is_needed_text(entry.path) or is_library_path(entry.path):
                self._needed_links[entry.path] = node
        elif old and old.children is not None and new.children is not None:
            old.entry = entry  # The folder keeps its files, and takes the new owner and mode.
            return
        elif old and _fingerprint(old.entry) == _fingerprint(entry):
            new.layer = old.layer  # `chown -R` copies a file into its layer, but did not bring it.
        if old and old.children:
            self._note_deletion(name, old, layer)
        siblings[name] = new

    def _folder(self, path: str, layer: int | None) -> dict[str, _Node] | None:
        """Returns what a folder holds, following symlinks inside the image.

        With a `layer`, it makes the folders that are missing on the way.
        """
        trail = [self._top]  # the nodes from the root to where it has got
        names = path.split("/")[::-1]  # a stack, with the next name on top
        links = 0
        for _ in range(_LONGEST_PATH):
            children = trail[-1].children
            if not names:
                return children
            if children is None or links > _MOST_LINKS:
                return None
            name = names.pop()
            if name == ".." and len(trail) > 1:
                trail.pop()
            if name in ("", ".", ".."):
                continue
            if name not in children:
                if layer is None or name.startswith(_WHITEOUT):
                    return None
                children[name] = self._implied_folder(layer)
            entry = children[name].entry
            if stat.S_ISLNK(entry.mode):
                links += 1
                if entry.target.startswith("/"):
                    trail = [self._top]
                names += entry.target.split("/")[::-1]
            else:
                trail.append(children[name])
        raise LimitError(f"a path in it is deeper than the limit of {_LONGEST_PATH} folders")

    def _implied_folder(self, layer: int) -> _Node:
        self._implied += 1
        if self._implied > MOST_ENTRIES:
            raise LimitError(f"it has more than {MOST_ENTRIES:,} files, which is the limit")
        return _Node(_IMPLIED_FOLDER, layer)

    def _note_deletion(self, name: str, node: _Node, layer: int) -> None:
        gone = [(name, node)]
        while gone:
            name, node = gone.pop()
            if node.children:
                gone += node.children.items()
            if is_library_path(name):
                self.deleted[name] = layer


def _fingerprint(entry: Entry) -> tuple[int, str, int | None]:
    return entry.size, entry.target, entry.contents.checksum if entry.contents else None
