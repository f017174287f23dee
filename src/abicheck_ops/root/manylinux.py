"""The libraries that a manylinux tag promises will be on any machine that installs the wheel."""

from __future__ import annotations

import re

# glibc and the compiler's runtime, which every tag promises.
_RUNTIME = {
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "librt.so.1",
    "libpthread.so.0",
    "libutil.so.1",
    "libresolv.so.2",
    "libgcc_s.so.1",
    "libstdc++.so.6",
}
_DYNAMIC_LINKER = re.compile(r"ld(-linux[\w-]*|64)\.so\.\d")

# The other libraries, with the glibc version of the first tag that promises them.
_FIRST_PROMISED = {
    "libnsl.so.1": (2, 5),
    "libanl.so.1": (2, 5),
    "libatomic.so.1": (2, 5),
    "libz.so.1": (2, 5),
    "libGL.so.1": (2, 5),
    "libICE.so.6": (2, 5),
    "libSM.so.6": (2, 5),
    "libX11.so.6": (2, 5),
    "libXext.so.6": (2, 5),
    "libXrender.so.1": (2, 5),
    "libglib-2.0.so.0": (2, 5),
    "libgobject-2.0.so.0": (2, 5),
    "libgthread-2.0.so.0": (2, 5),
    "libexpat.so.1": (2, 12),
    "libmvec.so.1": (2, 24),
}
OLDEST_TAG = (2, 5)


def is_runtime(soname: str) -> bool:
    return soname in _RUNTIME or bool(_DYNAMIC_LINKER.fullmatch(soname))


def is_promised(soname: str, glibc: tuple[int, int]) -> bool:
    """Whether the manylinux tag for this glibc promises the library."""
    return is_runtime(soname) or (soname in _FIRST_PROMISED and _FIRST_PROMISED[soname] <= glibc)
