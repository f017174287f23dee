"""What an extension module was compiled for, read from its name and its constants."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.root import Opened

# NumPy 1's `import_array` imports the first module. NumPy 2's tries the second before it.
SIGNS_OF_NUMPY = ["_ARRAY_API", "numpy.core._multiarray_umath", "numpy._core._multiarray_umath"]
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
    name = os.path.basename(inside).partition(".")[0]
    if not isinstance(opened, _core.Module):
        return False
    try:
        return (
            _core.first_definers([opened], [f"PyInit_{name}", f"PyModExport_{name}"]) != [None] * 2
        )
    except _core.DamagedError:
        return False  # Binding will meet the same damage, and name the file.


def numpy_major(module: _core.ImportingModule) -> int | None:
    """The major version of the NumPy whose C API it was compiled against, if it uses that API."""
    uses_api, has_old_name, has_new_name = holds(module, SIGNS_OF_NUMPY)
    return None if not (uses_api and has_old_name) else 2 if has_new_name else 1


def first_numpy_major(libraries: Iterable[tuple[str, _core.Module]]) -> tuple[str, int | None]:
    """One build is compiled against one NumPy, so the first library that tells is enough."""
    # NumPy's C API comes in a capsule, so no other library is worth searching.
    capsules = _core.NameFilter([], ["PyCapsule_GetPointer"])
    for name, module in libraries:
        if isinstance(module, _core.ImportingModule):
            (imports,) = _core.imports_from([module], capsules)
            if imports and (major := numpy_major(module)):
                return name, major
    return "", None


def installed_numpy(environment: Environment) -> str | None:
    """The version of the NumPy that Python would import."""
    for folder in environment.folders:
        if environment.root.is_file(f"{folder}/numpy/__init__.py"):
            source = environment.root.read_text(f"{folder}/numpy/version.py")
            if match := re.search(r"^version\b[^=\n]*= ['\"](\d+\.[\w.+]+)", source, re.MULTILINE):
                return match[1]
            break
    distribution = environment.distribution("numpy")
    return distribution.package.version if distribution else None


def python_in_name(file_name: str) -> str | None:
    """`3.10`, for `_C.cpython-310-x86_64-linux-gnu.so`."""
    tag = re.search(r"\.cpython-(\d)(\d+)[dm]*(t?)", file_name)
    return f"{tag[1]}.{tag[2]}{tag[3]}" if tag else None


def other_pybind_python(module: _core.ImportingModule, python: str) -> str | None:
    """The Python that a pybind11 module insists on as it starts, if that is not this one."""
    has_check, *has_versions = holds(module, [_PYBIND_CHECK, *(f"{v}\0" for v in _PYTHONS)])
    named = [version for version, is_held in zip(_PYTHONS, has_versions) if is_held]
    return named[-1] if has_check and named and python not in named else None


def holds(module: Opened | _core.Module, texts: list[str]) -> list[bool]:
    """For each text, whether it is among a library's constants."""
    if not isinstance(module, _core.ImportingModule):
        return [False] * len(texts)
    try:
        return module.holds(texts)
    except _core.DamagedError:
        return [False] * len(texts)  # Binding will meet the same damage, and name the file.
