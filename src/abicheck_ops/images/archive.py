"""The folder or tar file that holds an image's documents and layers, and checks of their digests.

An OCI manifest gives the size and digest of each blob as it is stored. Docker's gives neither,
but the image's configuration has a "diff ID" for each layer: the digest once it is decompressed.
"""

from __future__ import annotations

import hashlib
import io
import os
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection
from typing import IO, NamedTuple, cast

from abicheck_ops.background import in_background
from abicheck_ops.files.image_facts import Blob
from abicheck_ops.files.mounted import MountedRoot
from abicheck_ops.files.trees import FolderTree
from abicheck_ops.images.formats import compression_of, is_tar
from abicheck_ops.images.layers import Entry, LayerReader, rooted
from abicheck_ops.images.streams import (
    LARGEST_DOCUMENT,
    Budget,
    ImageError,
    LimitError,
    Source,
    StoppedError,
    blaming,
    decompressed,
    observed,
)
from abicheck_ops.images.tar import FILE, SYMLINK, Member, TarReader

_MOST_THREADS = 8
_MOST_LINKS = 8
_ALL_DOCUMENTS = 4 * LARGEST_DOCUMENT
_SYSTEM_FOLDER = re.compile(r"/(etc|usr|bin)(/|$)")

_ALGORITHMS = ("sha256", "sha384", "sha512")


class _Layer(NamedTuple):
    entries: list[Entry]
    digest: str | None
    diff_id: str | None


class Archive(ABC):
    """Holds members with names such as `index.json`. No name leads out of it."""

    def __init__(self, reader: LayerReader, budget: Budget) -> None:
        self._reader = reader
        self._budget = budget

    @abstractmethod
    def size(self, name: str) -> int | None:
        """Returns a member's size, or None if there is no such member."""

    @abstractmethod
    def document(self, name: str) -> bytes: ...

    def layers(self, blobs: Collection[Blob]) -> dict[Blob, list[Entry]]:
        """Returns the files of each layer, once it is seen to be what its image says."""
        entries = {}
        for blob, layer in self._read_layers(blobs).items():
            require_digest(layer_named(blob.name), blob.digest, layer.digest)
            require_digest(layer_named(blob.name), blob.diff_id, layer.diff_id)
            entries[blob] = layer.entries
        return entries

    @abstractmethod
    def _read_layers(self, blobs: Collection[Blob]) -> dict[Blob, _Layer]: ...

    def _read_layer(self, source: Source, blob: Blob, ahead: bool) -> _Layer:
        """Reads all of `source`, and computes the kinds of digest that `blob` has."""
        stored, unpacked = Digester(blob.digest), Digester(blob.diff_id)
        with blaming(layer_named(blob.name)):
            packed = observed(source, stored.update)
            with decompressed(packed, ahead) as layer:
                tar = TarReader(observed(layer, unpacked.update, self._budget.unpack))
                entries = self._reader.read(tar)
                while packed is not layer and packed.read1():  # A decompressor may stop early.
                    pass
        return _Layer(entries, stored.digest, unpacked.digest)


class _Seekable(Archive):
    """An archive in which only the wanted layers are read, each once, and several at a time."""

    def __init__(self, reader: LayerReader, budget: Budget) -> None:
        super().__init__(reader, budget)
        self._layers: dict[Blob, _Layer] = {}

    @abstractmethod
    def _open(self, name: str) -> IO[bytes]:
        """A file that stands at the member's start."""

    def document(self, name: str) -> bytes:
        with self._open(name) as file:
            return file.read(self.size(name) or 0)

    def _read_layers(self, blobs: Collection[Blob]) -> dict[Blob, _Layer]:
        sizes = {blob: self.size(blob.name) or 0 for blob in blobs if blob not in self._layers}
        self._budget.total += sum(sizes.values())
        waiting = deque(sorted(sizes.items(), key=lambda item: item[1], reverse=True))
        failures: list[Exception] = []

        def work() -> None:
            try:
                self._read_waiting(waiting)
            except StoppedError:
                pass
            except Exception as error:
                failures.append(error)
                self._budget.is_stopped = True

        threads = min(len(waiting), len(os.sched_getaffinity(0)), _MOST_THREADS)
        others = []
        try:
            for _ in range(1, threads):
                others.append(in_background(work))
            work()
            for wait in others:
                wait()
        finally:  # After Ctrl-C, no thread may still be writing when the scratch folder goes.
            self._budget.is_stopped = True
            waiting.clear()
            for wait in others:
                wait()
            self._budget.is_stopped = False
        if failures:
            raise failures[0]
        return {blob: self._layers[blob] for blob in blobs}

    def _read_waiting(self, waiting: deque[tuple[Blob, int]]) -> None:
        while True:
            try:
                blob, size = waiting.popleft()
            except IndexError:
                return
            with blaming(layer_named(blob.name)), self._open(blob.name) as file:
                source = observed(cast(Source, file), self._budget.read, size=size)
                # One layer is often most of an image, and then a core is free to read ahead.
                self._layers[blob] = self._read_layer(source, blob, ahead=True)


class FolderArchive(_Seekable):
    def __init__(self, folder: str, reader: LayerReader, budget: Budget) -> None:
        super().__init__(reader, budget)
        self._files = MountedRoot(FolderTree(folder), folder)

    def size(self, name: str) -> int | None:
        return self._files.size(name)

    def _open(self, name: str) -> IO[bytes]:
        return self._files.open(name)


class _Index:
    """The members of a tar file. An old `docker save` stores a repeated layer as a symlink."""

    def __init__(self) -> None:
        self._members: dict[str, Member] = {}

    def add(self, member: Member, budget: Budget) -> None:
        budget.enter(len(member.name) + len(member.link), 0)
        name = rooted(member.name)
        if _SYSTEM_FOLDER.match(name):
            raise ImageError(
                "it is a tar of a root's files, as `docker export` makes, not an image. "
                "Use `docker save`, or unpack it and name the folder with --root"
            )
        self._members[name] = member

    def find(self, name: str) -> Member | None:
        for _ in range(_MOST_LINKS):
            member = self._members.get(rooted(name))
            if member is None or member.kind == FILE:
                return member
            base = os.path.dirname(name) if member.kind == SYMLINK else ""
            name = os.path.join(base, member.link)
        return None

    def size(self, name: str) -> int | None:
        member = self.find(name)
        return member.size if member else None

    def real_name(self, name: str) -> str:
        member = self.find(name)
        return member.name if member else name


class TarArchive(_Seekable):
    def __init__(self, path: str, reader: LayerReader, budget: Budget) -> None:
        super().__init__(reader, budget)
        self._path = path
        self._index = _Index()
        self._offsets: dict[str, int] = {}
        with blaming("it"), open(path, "rb") as file:
            for member in TarReader(file, os.path.getsize(path)):
                self._index.add(member, budget)
                self._offsets[member.name] = file.tell()

    def size(self, name: str) -> int | None:
        return self._index.size(name)

    def _open(self, name: str) -> IO[bytes]:
        file = open(self._path, "rb")  # noqa: SIM115
        file.seek(self._offsets[self._index.real_name(name)])
        return file


class StreamedArchive(Archive):
    """A compressed tar or a pipe. The manifest comes last, so each member is read as it passes."""

    def __init__(self, file: IO[bytes], reader: LayerReader, budget: Budget) -> None:
        super().__init__(reader, budget)
        self._index = _Index()
        self._documents: dict[str, bytes] = {}
        self._layers: dict[str, _Layer | ImageError] = {}
        room = _ALL_DOCUMENTS
        with blaming("it"):
            unpacked = decompressed(observed(cast(Source, file), budget.read))
            tar = TarReader(observed(unpacked, budget.unpack))
            for member in tar:
                self._index.add(member, budget)
                if member.kind != FILE:
                    continue
                source = observed(tar)
                if _is_json(source) and member.size <= min(room, LARGEST_DOCUMENT):
                    room -= member.size
                    self._documents[member.name] = source.read()
                else:
                    self._layers[member.name] = self._try_as_layer(member.name, source)

    def _try_as_layer(self, name: str, source: io.BufferedReader) -> _Layer | ImageError:
        # A blob's name tells the algorithm of its digest, which no manifest has told yet.
        algorithm = "sha512" if "sha512/" in name else "sha256"
        diff_id = "sha256" if compression_of(source.peek(8)) else None
        try:
            layer = self._read_layer(source, Blob(name, None, algorithm, diff_id), ahead=False)
        except LimitError:
            raise
        except ImageError as error:  # It matters only if a manifest names it as a layer.
            return error
        return layer._replace(diff_id=layer.diff_id or layer.digest)

    def size(self, name: str) -> int | None:
        return self._index.size(name)

    def document(self, name: str) -> bytes:
        return self._documents.get(self._index.real_name(name), b"")

    def _read_layers(self, blobs: Collection[Blob]) -> dict[Blob, _Layer]:
        layers = {}
        for blob in blobs:
            layer = self._layers.get(self._index.real_name(blob.name))
            if not isinstance(layer, _Layer):
                raise layer or ImageError(f"{layer_named(blob.name)} is no tar file")
            layers[blob] = layer
        return layers


def layer_named(name: str) -> str:
    return f"its layer {name}"


def _is_json(source: io.BufferedReader) -> bool:
    start = source.peek(512)[:512]
    return start.lstrip().startswith((b"{", b"[")) and not is_tar(start)


# Whether a blob in the archive is the one that its manifest describes


class Digester:
    """Computes a digest of the same algorithm as `like`, or none if there is no such algorithm."""

    def __init__(self, like: str | None) -> None:
        self._algorithm = (like or "").partition(":")[0]
        self._hash = hashlib.new(self._algorithm) if self._algorithm in _ALGORITHMS else None

    def update(self, data: bytes | memoryview) -> None:
        if self._hash:
            self._hash.update(data)

    @property
    def digest(self) -> str | None:
        return f"{self._algorithm}:{self._hash.hexdigest()}" if self._hash else None


def require_size(subject: str, stated: int | None, size: int) -> None:
    if stated is None or size == stated:
        return
    if size < stated:
        raise ImageError(f"{subject} is truncated: it has {size:,} of {stated:,} bytes")
    raise ImageError(f"{subject} is damaged: it has {size:,} bytes, and should have {stated:,}")


def require_digest(subject: str, stated: str | None, actual: str | None) -> None:
    if stated is None or actual is None:
        return
    is_comparable = stated.partition(":")[0] == actual.partition(":")[0]
    if is_comparable and actual != stated:
        raise ImageError(
            f"{subject} is damaged or is the wrong file: its digest is {actual[:19]}..., "
            f"and the image says {stated[:19]}..."
        )
