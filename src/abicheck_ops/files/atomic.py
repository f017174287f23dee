"""Writes a file so that a reader sees all of it or none."""

from __future__ import annotations

import contextlib
import os
import stat
import threading

from abicheck_ops.errors import InputError


def write_atomically(path: str, contents: bytes) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(path, "cannot be written: it is not a regular file")
    partial = f"{path}.{os.getpid()}-{threading.get_native_id()}.partial"
    try:
        with open(partial, "xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
            if os.path.exists(path):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
        os.replace(partial, path)
    except OSError as error:
        raise InputError(path, f"cannot be written: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise InputError(path, f"cannot be made: {error.strerror}") from error


def write_report(path: str, contents: bytes) -> None:
    """Writes a report, atomically unless it goes to a pipe, a device or a read-only folder."""
    real = os.path.realpath(path)
    is_replaceable = os.path.isfile(real) and not path.startswith(("/dev/", "/proc/"))
    is_folder_writable = os.access(os.path.dirname(real), os.W_OK)
    if is_folder_writable and (is_replaceable or not os.path.exists(path)):
        write_atomically(real if os.path.islink(path) else path, contents)
    else:
        with open(path, "wb") as file:
            file.write(contents)


def append_report(path: str, contents: bytes) -> None:
    """Adds to a file that other programs add to as well, and so cannot be replaced."""
    with open(path, "ab") as file:
        file.write(contents)
