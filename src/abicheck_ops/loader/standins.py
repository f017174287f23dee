"""Stand-ins for libraries that will be there at run time but are not at hand.

A stand-in defines whatever is required from it by version. An import with no
version does not say which library it expects, so a stand-in also defines every
name that starts with one of its library's usual prefixes. The C and C++ runtime has no
such prefixes, but has nearly the same names on every processor, so this machine's copy is asked.
"""

from __future__ import annotations

import re
from functools import cache
from string import ascii_uppercase

from abicheck_ops import _core
from abicheck_ops.files import manylinux

_CXX = "_ZNSt _ZNKSt _ZNSs _ZNKSs _ZNSo _ZNSi _ZNSa _ZSt _ZTVSt _ZTISt _ZTVNSt _ZTINSt _Zn _Zd"
_GLIB = "g_ glib_"
_PREFIXES = {
    "libgcc_s.so.1": "_Unwind_",
    "libstdc++.so.6": f"{_CXX} __cxa_ __gxx_ _ZTVN10__cxxabiv1",
    "libnsl.so.1": "",
    "libanl.so.1": "",
    "libatomic.so.1": "__atomic_",
    "libz.so.1": "adler32 compress crc32 deflate get_crc gz inflate uncompress zE zlib",
    "libGL.so.1": "gl",
    "libICE.so.6": "Ice",
    "libSM.so.6": "Sm",
    "libX11.so.6": "X _X",
    "libXext.so.6": "X",
    "libXrender.so.1": "XRender",
    "libglib-2.0.so.0": _GLIB,
    "libgobject-2.0.so.0": _GLIB,
    "libgthread-2.0.so.0": _GLIB,
    "libexpat.so.1": "XML_",
    "libmvec.so.1": "_ZGV",
}
_LIBPYTHON = re.compile(r"libpython\d[\w.]*\.so[\d.]*")
_PYTHON_API = [f"{start}{letter}" for start in ("Py", "_Py") for letter in f"{ascii_uppercase}_"]


def is_libpython(name: str) -> bool:
    return bool(_LIBPYTHON.fullmatch(name))


def standin(name: str, likeness: _core.Module | None = None) -> _core.Module:
    return _core.StandinModule(name, [], _prefixes(name), likeness)


@cache
def _prefixes(name: str) -> list[str]:
    if is_libpython(name):
        return _PYTHON_API
    if name in _PREFIXES or manylinux.is_runtime(name):
        return _PREFIXES.get(name, "").split()
    # libcudart.so.12 has cuda... and __cuda...; libnccl.so.2 has nccl...
    stem = re.sub(r"^lib|(rt)?[-_.].*", "", name) or name
    return [stem, f"__{stem}"]


def python_standin() -> _core.Module:
    """An interpreter: CPython's API, linked with libc and libm."""
    return _core.StandinModule("", ["libm.so.6", "libc.so.6"], _PYTHON_API, None)
