"""Opens the zip files that wheels and snapshots are."""

from __future__ import annotations

import os
import stat
import struct
import zipfile
import zlib

from abicheck_ops.errors import InputError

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


def open_zip(path: str, kind: str) -> zipfile.ZipFile:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(path, f"it is not a regular file, so not a {kind}")
        with open(path, "rb") as file:
            start = file.read(32)
    except OSError as error:
        raise InputError(path, error) from error
    if start.startswith(b"version https://git-lfs"):
        raise InputError(path, f"it is a Git LFS pointer to a {kind}; run `git lfs pull`")
    try:
        archive = zipfile.ZipFile(path)
    except ZIP_ERRORS as error:
        state = "truncated or damaged" if start.startswith(b"PK") else "not a zip file"
        raise InputError(path, f"it cannot be opened as a {kind}: it is {state}") from error
    # zipfile puts no limit on how far one read of bzip2 or LZMA data expands.
    methods = {member.compress_type for member in archive.infolist()}
    if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        archive.close()
        raise InputError(path, f"it is not packed with deflate, as a {kind} must be")
    return archive
