"""What reading an image may cost, so that a hostile or damaged one fails quickly."""

from __future__ import annotations

import threading
from collections.abc import Sized

from abicheck_ops.progress import Progress

MOST_ENTRIES = 2_000_000
MOST_LAYERS = 256
MOST_IMAGES = 64
LONGEST_NAME = 4096
LARGEST_DOCUMENT = 16 << 20
# Below the size, anything goes. Above it, the image must not have expanded more times than this.
_UNPACKED = (8 << 30, 200)
_KEPT = (1536 << 20, 100)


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
