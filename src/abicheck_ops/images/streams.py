"""Reads the bytes of an image that may be damaged or hostile, so that such an image fails quickly.

A stream is a stretch of a file, perhaps without its compression. A Budget watches what passes
through the streams, and whatever goes wrong becomes an ImageError.
"""

from __future__ import annotations

import bz2
import io
import lzma
import sys
import threading
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from typing import IO, Any, Protocol, cast

from isal import igzip, igzip_threaded, isal_zlib

from abicheck_ops.images.formats import compression_of
from abicheck_ops.images.tar import CHUNK, TarError
from abicheck_ops.progress import Progress

MOST_ENTRIES = 2_000_000
MOST_LAYERS = 256
MOST_IMAGES = 64
LONGEST_NAME = 4096
LARGEST_DOCUMENT = 16 << 20
# Below the size, anything goes. Above it, the image must not have expanded more times than this.
_UNPACKED = (8 << 30, 200)
_KEPT = (1536 << 20, 100)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Observer = Callable[[memoryview], object]

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gzip": igzip.open,
    "zstd": zstd.open,
    "xz": lzma.open,
    "bzip2": bz2.open,
}
# All that the readers raise for data that is damaged or cannot be read.
_FAILURES: tuple[type[Exception], ...] = (
    OSError,
    TarError,
    cast(type[Exception], isal_zlib.error),
    zstd.ZstdError,
    lzma.LZMAError,
    EOFError,
    OverflowError,
    ValueError,
)


# Limits


class ImageError(Exception):
    """Its text says what is wrong with the image."""


class LimitError(ImageError):
    pass


class StoppedError(Exception):
    """Ends one thread's work, once another has failed."""


class Budget:
    """Counts for all the threads that read one archive, and reports their progress."""

    def __init__(self, label: str, progress: Progress) -> None:
        self.total = 0  # packed bytes that will be read, if that is known
        self.is_stopped = False
        self._label = label
        self._progress = progress
        self._lock = threading.Lock()
        self._packed = self._unpacked = self._kept = self._entries = 0

    def read(self, data: Sized) -> None:
        with self._lock:
            self._packed += len(data)
            label = f"reading {self._label}"
            if not self.total:
                label += f", {self._packed >> 20} MB so far"
            self._progress(label, self._packed, self.total)

    def unpack(self, data: Sized) -> None:
        if self.is_stopped:
            raise StoppedError
        with self._lock:
            self._unpacked += len(data)
        self._check(self._unpacked, _UNPACKED, "it unpacks to")

    def keep(self, size: int) -> None:
        with self._lock:
            self._kept += size
        self._check(self._kept, _KEPT, "its libraries and Python files unpack to")

    def enter(self, name_length: int, size: int) -> None:
        """Counts a file of a layer, before its contents are read."""
        with self._lock:
            self._entries += 1 + name_length // 256  # Long names take memory too.
        if self._entries > MOST_ENTRIES:
            raise LimitError(f"it has more than {MOST_ENTRIES:,} files, which is the limit")
        if name_length > LONGEST_NAME:
            raise LimitError(f"a name in it is longer than the limit of {LONGEST_NAME} bytes")
        if size and self.total:
            self._check(size, _UNPACKED, "it unpacks to")

    def _check(self, size: int, limit: tuple[int, int], what: str) -> None:
        least, ratio = limit
        if size > least and size > ratio * max(self.total, self._packed):
            raise LimitError(
                f"{what} more than {least / 2**30:g} GB and {ratio} times its size, "
                "which is the limit"
            )


# Streams


class Source(Protocol):
    def readinto(self, buffer: memoryview, /) -> int: ...


class _Observed(io.RawIOBase):
    def __init__(self, source: Source, observers: tuple[Observer, ...], size: int) -> None:
        self._source = source
        self._observers = observers
        self._left = size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        target = memoryview(buffer)[: self._left]
        data = target[: self._source.readinto(target)]
        self._left -= len(data)
        for observe in self._observers:
            observe(data)
        return len(data)


def observed(source: Source, *observers: Observer, size: int = sys.maxsize) -> io.BufferedReader:
    """Returns a file of the next `size` bytes. The observers see them all, in large pieces."""
    return io.BufferedReader(_Observed(source, observers, size), CHUNK // 4)


def decompressed(file: io.BufferedReader, ahead: bool = False) -> io.BufferedIOBase:
    """Goes by the first bytes, since tools often give a layer the wrong media type.

    With `ahead`, another thread inflates gzip data while this one reads it, until it is closed.
    """
    compression = compression_of(file.peek(8))
    if compression is None:
        return file
    if ahead and compression == "gzip":
        with suppress(RuntimeError):  # A container's limit on processes.
            return cast(io.BufferedIOBase, igzip_threaded.open(file))  # type: ignore[no-untyped-call]
    return cast(io.BufferedIOBase, _DECOMPRESSORS[compression](file))


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Turns a reader's failure into a sentence about `subject`."""
    try:
        yield
    except _FAILURES as error:
        if isinstance(error, OSError) and error.errno:
            raise ImageError(f"{subject} cannot be read: {error.strerror}") from error
        if isinstance(error, EOFError):
            raise ImageError(f"{subject} is truncated") from error
        raise ImageError(f"{subject} is damaged ({error})") from error
