"""Opens and unpacks the zip files that wheels and snapshots are."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable

from abicheck_ops.errors import InputError
from abicheck_ops.files.root import LARGEST_TEXT, Root

_CHUNK = 1 << 20

# All that zipfile raises for a damaged, encrypted or exotic archive.
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    NotImplementedError,
    OSError,
    RuntimeError,
    ValueError,
)


def open_zip(root: Root, path: str, kind: str) -> zipfile.ZipFile:
    """Opens a zip file, or raises an InputError that says why it is no `kind`, such as a wheel."""
    try:
        if not stat.S_ISREG(root.status(path).st_mode):
            raise InputError(path, f"it is not a regular file, so not a {kind}")
        with root.open(path) as file:
            start = file.read(32)
    except OSError as error:
        raise InputError(path, error) from error
    if start.startswith(b"version https://git-lfs"):
        raise InputError(path, f"it is a Git LFS pointer to a {kind}; run `git lfs pull`")
    try:
        archive = zipfile.ZipFile(root.locate(path))
    except ZIP_ERRORS as error:
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            raise InputError(path, error) from error
        state = "truncated or damaged" if start.startswith(b"PK") else "not a zip file"
        raise InputError(path, f"it cannot be opened as a {kind}: it is {state}") from error
    # zipfile puts no limit on how far one read of bzip2 or LZMA data expands.
    methods = {member.compress_type for member in archive.infolist()}
    if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        archive.close()
        raise InputError(path, f"it is not packed with deflate, as a {kind} must be")
    return archive


def extract(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: str, advance: Callable[[int], None]
) -> None:
    """Writes one member to scratch space, and tells `advance` the size of each piece."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    zeros = bytes(_CHUNK) if member.file_size > _CHUNK else None
    with archive.open(member) as source, open(target, "wb") as file:
        file.write(start := source.read(_CHUNK))
        advance(len(start))
        if member.file_size > LARGEST_TEXT and not start.startswith(b"\x7fELF"):
            return  # Its start is enough to say what it is instead.
        while chunk := source.read(_CHUNK):
            if chunk == zeros:
                file.seek(_CHUNK, os.SEEK_CUR)
            else:
                file.write(chunk)
            advance(len(chunk))
        file.truncate()


def remove_unpacked(folder: str) -> None:
    """Deletes a scratch folder, which has no links.

    Unlike shutil.rmtree, it holds one descriptor however deep the tree.
    """
    for parent, _, names in os.walk(folder, topdown=False):
        with contextlib.suppress(OSError):
            for name in names:
                os.unlink(os.path.join(parent, name))
            os.rmdir(parent)
