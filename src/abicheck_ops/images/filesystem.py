"""The files that an image's layers add up to, as a Tree in memory."""

from __future__ import annotations

import errno
import io
import os
import stat
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from abicheck_ops.files.trees import failure
from abicheck_ops.images.layers import Entry, is_library_path, is_needed_text
from abicheck_ops.images.limits import MOST_ENTRIES, LimitError

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_FOLDER = Entry("", stat.S_IFDIR | 0o755)
_MOST_LINKS = 40
_LONGEST_PATH = 1000  # names to follow for one folder, with those of its symlinks


class _Node:
    __slots__ = ("children", "entry", "layer")

    def __init__(self, entry: Entry, layer: int) -> None:
        self.entry = entry
        self.layer = layer
        self.children: dict[str, _Node] | None = {} if stat.S_ISDIR(entry.mode) else None


class LayeredTree:
    def __init__(self, layers: Sequence[Sequence[Entry]]) -> None:
        self.deleted: dict[str, int] = {}  # the last layer that deleted a library of each name
        self._top = _Node(_FOLDER, 0)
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
            folder, name = os.path.split(path)
            if was_dropped and (self._folder(folder, None) or {}).get(name) is node:
                lost.append(path)
        return lost

    def _node(self, path: str) -> _Node:
        node = self._top
        for name in filter(None, path.split("/")):
            if not node.children or name not in node.children:
                raise failure(errno.ENOENT)
            node = node.children[name]
        return node

    # Applying a layer

    def _apply(self, entries: Sequence[Entry], layer: int) -> None:
        """A whiteout hides only what earlier layers have, wherever it stands in its own."""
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
        for hidden in list(siblings) if name == _OPAQUE else [name.removeprefix(_WHITEOUT)]:
            if hidden in siblings:
                self._note_deletion(hidden, siblings.pop(hidden), layer)

    def _add(self, siblings: dict[str, _Node], name: str, entry: Entry, layer: int) -> None:
        old, new = siblings.get(name), _Node(entry, layer)
        if not entry.mode:  # A hard link, which is the very file that it names.
            folder, linked = os.path.split(entry.target)
            node = (self._folder(folder, None) or {}).get(linked)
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
        """Follows symlinks inside the image. With a `layer`, it makes the folders that lack."""
        trail, names, links = [self._top], path.split("/")[::-1], 0
        for _ in range(_LONGEST_PATH):
            children = trail[-1].children
            if children is None or not names or links > _MOST_LINKS:
                return None if names else children
            name = names.pop()
            if name in ("", ".", ".."):
                trail = trail[:-1] if name == ".." and trail[1:] else trail
                continue
            if name not in children:
                if layer is None or name.startswith(_WHITEOUT):
                    return None
                children[name] = self._implied_folder(layer)
            entry = children[name].entry
            if stat.S_ISLNK(entry.mode):
                trail, links = trail[:1] if entry.target.startswith("/") else trail, links + 1
                names += entry.target.split("/")[::-1]
            else:
                trail.append(children[name])
        raise LimitError(f"a path in it is deeper than the limit of {_LONGEST_PATH} folders")

    def _implied_folder(self, layer: int) -> _Node:
        self._implied += 1
        if self._implied > MOST_ENTRIES:
            raise LimitError(f"it has more than {MOST_ENTRIES:,} files, which is the limit")
        return _Node(_FOLDER, layer)

    def _note_deletion(self, name: str, node: _Node, layer: int) -> None:
        gone = [(name, node)]
        while gone:
            name, node = gone.pop()
            gone += node.children.items() if node.children else ()
            if is_library_path(name):
                self.deleted[name] = layer


def _fingerprint(entry: Entry) -> tuple[int, str, int | None]:
    return entry.size, entry.target, entry.contents.checksum if entry.contents else None
