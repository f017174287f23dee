"""Reads the small files around a library: metadata, Python sources, settings.

They are hints, and nobody has vetted them. One that is absent, unreadable, a
FIFO or absurdly large gives no hint; the libraries are still checked.
"""

from __future__ import annotations

import os
import stat

LARGEST_TEXT = 64 << 20


def read_text(path: str) -> str:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST_TEXT:
            return ""
        with open(path, "rb") as file:
            return file.read().decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError):
        return ""


def list_folder(path: str) -> list[str]:
    try:
        return sorted(os.listdir(path))
    except (OSError, ValueError):
        return []


def relative_to(path: str, folder: str) -> str | None:
    """The rest of `path`, if it lies inside `folder`."""
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :] if path.startswith(prefix) else None
