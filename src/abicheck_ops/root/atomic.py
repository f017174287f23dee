"""Writes a file so that a reader sees all of it or none."""

from __future__ import annotations

import contextlib
import os

from abicheck_ops.errors import InputError


def write_atomically(path: str, contents: bytes) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(path, "cannot be written: it is not a regular file")
    partial = f"{path}.{os.getpid()}.partial"
    try:
        with open(partial, "xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise InputError(path, f"cannot be written: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)
