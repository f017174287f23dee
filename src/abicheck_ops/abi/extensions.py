"""What an extension module was compiled for, read from its name and its constants."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.files.root import Opened

_PYBIND_CHECK = "module was compiled for Python %s"
_PYTHONS = [f"3.{minor}" for minor in range(6, 20)]


class Extension(NamedTuple):
    inside: str  # its path from the site folder
    module: _core.ImportingModule

    @property
    def name(self) -> str:
        return os.path.basename(self.inside)


def is_extension_module(inside: str, opened: Opened) -> bool:
    """Whether it has the entry point that Python looks for in a module with its name."""
    if not isinstance(opened, _core.Module):
        return False
    name = os.path.basename(inside).partition(".")[0]
    try:
        definers = _core.first_definers([opened], [f"PyInit_{name}", f"PyModExport_{name}"])
    except _core.DamagedError:
        return False  # Binding will meet the same damage, and name the file.
    return definers != [None, None]


def python_in_name(file_name: str) -> str | None:
    """`3.10`, for `_C.cpython-310-x86_64-linux-gnu.so`."""
    tag = re.search(r"\.cpython-(\d)(\d+)[dm]*(t?)", file_name)
    return f"{tag[1]}.{tag[2]}{tag[3]}" if tag else None


def other_pybind_python(module: _core.ImportingModule, python: str) -> str | None:
    """Returns the Python that a pybind11 module insists on as it starts, if it is not this one."""
    constants = [f"{version}\0" for version in _PYTHONS]
    has_check, *has_versions = holds(module, [_PYBIND_CHECK, *constants])
    named = [version for version, is_held in zip(_PYTHONS, has_versions) if is_held]
    if not has_check or not named or python in named:
        return None
    return named[-1]


def holds(module: Opened | _core.Module, texts: list[str]) -> list[bool]:
    """For each text, whether it is among a library's constants."""
    if not isinstance(module, _core.ImportingModule):
        return [False] * len(texts)
    try:
        return module.holds(texts)
    except _core.DamagedError:
        return [False] * len(texts)  # Binding will meet the same damage, and name the file.
