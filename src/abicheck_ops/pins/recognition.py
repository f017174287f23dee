"""Tells which format a file of pins has, and what to say of a file that has none."""

from __future__ import annotations

import importlib
import os
import pkgutil
import re
from functools import cache

from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root
from abicheck_ops.phrases import series
from abicheck_ops.pins import formats
from abicheck_ops.pins.formats import requirements
from abicheck_ops.pins.lock import Format

_LOG_NAME = re.compile(r"\.(log|out|err)(\.\d+)?$")
_LOG_LINE = re.compile(
    r"Traceback \(most recent call last\)|undefined symbol|\w(Error|Exception): |Segmentation fault"
    r"|cannot open shared object|^(ERROR: |Collecting |Successfully installed )"
)


@cache
def known_formats() -> list[Format]:
    found = []
    for module in pkgutil.iter_modules(formats.__path__):
        found.append(importlib.import_module(f"{formats.__name__}.{module.name}").FORMAT)
    return found


def format_of(path: str) -> Format | None:
    """Returns the format that a file's name says it has."""
    name = os.path.basename(path).lower()
    for candidate in known_formats():
        if re.fullmatch(candidate.file_names, name):
            return candidate
    return None


def format_of_text(text: str) -> Format:
    """Returns the format of standard input, or of a file whose name says only that it is text."""
    for candidate in known_formats():
        if candidate.looks_like and candidate.looks_like(text):
            return candidate
    return requirements.FORMAT


def is_log(text: str) -> bool:
    """A requirements file may quote an error too, but only in a comment."""
    return any(_LOG_LINE.search(re.sub(r"(^|\s)#(?!\d).*", "", line)) for line in text.splitlines())


def log_refusal(path: str) -> InputError:
    return InputError(path, "it looks like a log. To learn what it means, use `abicheck explain`")


def refusal(root: Root, path: str) -> InputError:
    """Returns the error for a file that is of no kind that `check` reads."""
    if _LOG_NAME.search(path) or is_log(root.read_text(path)[:1_000_000]):
        return log_refusal(path)
    kinds = ["a shared library", "a wheel", "a folder", "an image"]
    kinds += (known.title for known in known_formats())
    return InputError(path, f"it is not {series(kinds, len(kinds), 'or')}, so it was not checked")
