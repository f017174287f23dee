"""The libraries and symbol versions that a manylinux tag promises on any machine that it fits."""

from __future__ import annotations

import json
import re
from functools import cache

from abicheck_ops.files.data import DATA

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
MANYLINUX_2014 = (2, 17)


@cache
def is_runtime(soname: str) -> bool:
    return soname in _RUNTIME or bool(_DYNAMIC_LINKER.fullmatch(soname))


def is_promised(soname: str, glibc: tuple[int, int]) -> bool:
    """Whether the manylinux tag for this glibc promises the library."""
    return is_runtime(soname) or (soname in _FIRST_PROMISED and _FIRST_PROMISED[soname] <= glibc)


@cache
def allows_version(version: str, glibc: tuple[int, int], processor: str) -> bool:
    """Whether the tag for this glibc allows a symbol version, such as GLIBCXX_3.4.21."""
    family, number = _split(version)
    if family == "GLIBC" and number:
        return number[:2] <= glibc
    ceilings = version_ceilings(glibc, processor)
    if version in ceilings:
        return True
    for ceiling in ceilings:
        ceiling_family, limit = _split(ceiling)
        if ceiling_family == family and limit:
            return bool(number) and number <= limit
    return True  # The tag sets no limit for this family.


@cache
def version_ceilings(glibc: tuple[int, int], processor: str) -> list[str]:
    """The newest version of each family, by the last policy that is no newer than the tag."""
    with open(f"{DATA}/manylinux.json", encoding="utf-8") as file:
        tags = json.load(file)["tags"]
    known = [tag for tag in tags if processor in tags[tag] and _numbers(tag) <= glibc]
    if not known:
        return []
    newest = max(known, key=_numbers)
    return str(tags[newest][processor]).split()


def _split(version: str) -> tuple[str, tuple[int, ...]]:
    family, _, rest = version.partition("_")
    return family, _numbers(rest)


def _numbers(text: str) -> tuple[int, ...]:
    """Returns the parts of a dotted number, or none for other text, such as `PRIVATE`."""
    if not re.fullmatch(r"\d{1,9}(\.\d{1,9})*", text):
        return ()
    return tuple(map(int, text.split(".")))
