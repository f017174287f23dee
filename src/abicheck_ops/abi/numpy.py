"""NumPy's C API, which NumPy 2 changed. It refuses a module that was compiled against NumPy 1.

A module that was compiled against NumPy 2 works with either.
"""

from __future__ import annotations

from collections.abc import Iterable

from abicheck_ops import _core
from abicheck_ops.abi.extensions import holds

# NumPy 1's `import_array` imports the first module. NumPy 2's tries the second before it.
_SIGNS_OF_THE_API = ["_ARRAY_API", "numpy.core._multiarray_umath", "numpy._core._multiarray_umath"]
# A Cython module need not call that. It still checks the sizes of NumPy's types, such as flatiter,
# and has the message for a failed `import_array` from the NumPy that it was compiled against.
_SIGNS_OF_CYTHON = ["flatiter\0", "numpy.core.multiarray failed to import"]
SIGNS_OF_NUMPY = [*_SIGNS_OF_THE_API, *_SIGNS_OF_CYTHON]


def numpy_major(module: _core.ImportingModule) -> int | None:
    """The major version of the NumPy whose C API it was compiled against, if it uses that API."""
    uses_api, has_old_name, has_new_name, *of_old_cython = holds(module, SIGNS_OF_NUMPY)
    if uses_api and has_old_name:
        return 2 if has_new_name else 1
    return 1 if all(of_old_cython) else None


def first_numpy_major(libraries: Iterable[tuple[str, _core.Module]]) -> tuple[str, int | None]:
    """Returns the first library that uses NumPy's C API, and the major version that it wants.

    One build is compiled against one NumPy, so that library stands for the rest.
    """
    # NumPy's C API comes in a capsule, and Cython makes those. No other library is worth searching.
    capsules = _core.NameFilter([], ["PyCapsule_GetPointer", "PyCapsule_New"])
    for name, module in libraries:
        if isinstance(module, _core.ImportingModule):
            (imports,) = _core.imports_from([module], capsules)
            if imports and (major := numpy_major(module)):
                return name, major
    return "", None


def has_numpy_1(python: str | None) -> bool:
    """Whether NumPy 1 has wheels for this Python."""
    return python is None or int(python.partition(".")[2]) <= 12


def numpy_requirements(major: int | None) -> list[str]:
    """What binaries that were compiled against this NumPy need, which metadata seldom says."""
    return ["numpy<2"] if major == 1 else []
