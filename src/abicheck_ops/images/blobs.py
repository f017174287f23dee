"""What a manifest says of a blob, and whether the blob in the archive is that one.

An OCI manifest gives the size and digest of each blob as it is stored. Docker's gives neither,
but the image's configuration has a "diff ID" for each layer: the digest once it is decompressed.
"""

from __future__ import annotations

import hashlib

from abicheck_ops.images.limits import ImageError

_ALGORITHMS = ("sha256", "sha384", "sha512")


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
