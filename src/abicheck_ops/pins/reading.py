"""Chooses the reader for a requirements file or a lock file, by its name."""

from __future__ import annotations

import json
import os
from functools import partial

from abicheck_ops.errors import InputError
from abicheck_ops.files.root import LARGEST_TEXT, Root
from abicheck_ops.pins.lock import Lock
from abicheck_ops.pins.requirements_file import RequirementsFile


def read_lock_file(root: Root, path: str) -> dict[str, Lock]:
    """By label. There are several if the file has extras that cannot be installed together."""
    name = os.path.basename(path).lower()
    if not name.endswith((".toml", "uv.lock", "poetry.lock", ".py.lock")):
        return {path: RequirementsFile(path, partial(_text, root), root.variables).lock}
    from abicheck_ops.pins import poetry, pylock, uv  # With the TOML parser, 6 ms.
    from abicheck_ops.pins.document import Document

    read = (
        pylock.read if name.endswith(".toml") else poetry.read if name == "poetry.lock" else uv.read
    )
    document = Document(path, _text(root, path))
    with document.blaming(None):
        locks = read(document)
    return {f"{path}[{extra}]" if extra else path: lock for extra, lock in locks.items()}


def _text(root: Root, path: str) -> str:
    try:
        root.status(path)
        size = root.size(path)
        if size is None or size > LARGEST_TEXT:
            raise InputError(path, "it is not a regular file of under 64 MiB")
        with root.open(path) as file:
            data = file.read()
    except OSError as error:
        raise InputError(path, error) from error
    return data.decode(json.detect_encoding(data), "replace")  # PowerShell writes UTF-16.
