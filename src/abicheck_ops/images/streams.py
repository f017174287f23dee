"""Byte streams: a stretch of a file, and the same without its compression."""

from __future__ import annotations

import bz2
import io
import lzma
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Protocol, cast

from isal import igzip, igzip_threaded, isal_zlib

from abicheck_ops.images.formats import compression_of
from abicheck_ops.images.limits import ImageError
from abicheck_ops.images.tar import CHUNK, TarError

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
