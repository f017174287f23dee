"""Stand-ins for libraries that will be there at run time but are not at hand.

A stand-in defines whatever is required from it by version. Imports with no
version cannot be traced to a library, so it also claims its usual prefixes.
"""

from __future__ import annotations

import re
from string import ascii_uppercase

from abicheck_ops import _core

_CXX = "_ZNSt _ZNKSt _ZNSs _ZNKSs _ZNSo _ZNSi _ZNSa _ZSt _ZTVSt _ZTISt _ZTVNSt _ZTINSt _Zn _Zd"

# glibc and the compiler's runtime, which every manylinux tag promises.
_RUNTIME = {
    "libc.so.6": "",
    "libm.so.6": "",
    "libdl.so.2": "",
    "librt.so.1": "",
    "libpthread.so.0": "",
    "libutil.so.1": "",
    "libresolv.so.2": "",
    "libgcc_s.so.1": "_Unwind_",
    "libstdc++.so.6": f"{_CXX} __cxa_ __gxx_ _ZTVN10__cxxabiv1",
}
_GLIB = "g_ glib_"

# The rest of what the manylinux policies promise, each from the glibc of its first tag.
_POLICY = {
    "libnsl.so.1": ((2, 5), ""),
    "libanl.so.1": ((2, 5), ""),
    "libatomic.so.1": ((2, 5), "__atomic_"),
    "libz.so.1": ((2, 5), "adler32 compress crc32 deflate get_crc gz inflate uncompress zE zlib"),
    "libGL.so.1": ((2, 5), "gl"),
    "libICE.so.6": ((2, 5), "Ice"),
    "libSM.so.6": ((2, 5), "Sm"),
    "libX11.so.6": ((2, 5), "X _X"),
    "libXext.so.6": ((2, 5), "X"),
    "libXrender.so.1": ((2, 5), "XRender"),
    "libglib-2.0.so.0": ((2, 5), _GLIB),
    "libgobject-2.0.so.0": ((2, 5), _GLIB),
    "libgthread-2.0.so.0": ((2, 5), _GLIB),
    "libexpat.so.1": ((2, 12), "XML_"),
    "libmvec.so.1": ((2, 24), "_ZGV"),
}
_DYNAMIC_LINKER = re.compile(r"ld(-linux[\w-]*|64)\.so\.\d")
_LIBPYTHON = re.compile(r"libpython\d[\w.]*\.so[\d.]*")
_PYTHON_API = [f"{start}{letter}" for start in ("Py", "_Py") for letter in f"{ascii_uppercase}_"]


def is_runtime(name: str) -> bool:
    return name in _RUNTIME or bool(_DYNAMIC_LINKER.fullmatch(name))


def is_promised(name: str, glibc: tuple[int, int]) -> bool:
    """Whether a manylinux tag for this glibc promises the library."""
    return is_runtime(name) or (name in _POLICY and _POLICY[name][0] <= glibc)


def is_libpython(name: str) -> bool:
    return bool(_LIBPYTHON.fullmatch(name))


def standin(name: str) -> _core.Module:
    if is_libpython(name):
        return _core.StandinModule(name, [], _PYTHON_API)
    prefixes = _POLICY[name][1] if name in _POLICY else _RUNTIME.get(name)
    if prefixes is None:  # libcudart.so.12 has cuda... and __cuda...; libnccl.so.2 has nccl...
        stem = re.sub(r"^lib|(rt)?[-_.].*", "", name) or name
        prefixes = f"{stem} __{stem}"
    return _core.StandinModule(name, [], prefixes.split())


def python_standin() -> _core.Module:
    """An interpreter: CPython's API, linked with libc and libm."""
    return _core.StandinModule("", ["libm.so.6", "libc.so.6"], _PYTHON_API)
