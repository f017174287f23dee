"""Some packages ship a copy of a library for each framework release, and load only one.

metatensor-torch has `torch-2.6/lib/libx.so` beside `torch-2.7/lib/libx.so`, and dgl has
`libgraphbolt_pytorch_2.2.1.so`. Others leave out the dot, as in `libaddon_torch210.so`.
The copies for other releases are never opened.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

_RELEASE = re.compile(
    r"(?<![a-z])(?:(?:py)?torch|tensorflow|tf|pt)[-_]?(\d+[._]\d+(?:[._]\d+)?|[12]\d\d?(?!\d))"
)


def for_other_releases(libraries: Iterable[str], version: str) -> set[str]:
    """The copies that name another release, where there is also one that names this minor."""
    others: set[str] = set()
    for family in _families(libraries):
        if chosen := _naming(family, version) or _naming_minor(family, version):
            others |= family.keys() - chosen
    return others


def without_this_release(libraries: Iterable[str], version: str) -> dict[str, str]:
    """The copies of a library that has none for this release, each with the one that it names."""
    copies: dict[str, str] = {}
    for family in _families(libraries):
        if not _naming(family, version):
            copies.update(family)
    return copies


def _families(libraries: Iterable[str]) -> list[dict[str, str]]:
    """Groups the copies of each library. A group has the release that each path names."""
    families: dict[str, dict[str, str]] = {}
    for inside in libraries:
        if parts := _split_release(inside):
            rest_of_path, release = parts
            families.setdefault(rest_of_path, {})[inside] = release
    return [family for family in families.values() if len(family) > 1]


@cache  # A survey asks about the same paths for every build.
def _split_release(inside: str) -> tuple[str, str] | None:
    """Returns the path without the release that it names, and that release."""
    match = _RELEASE.search(inside)
    if not match:
        return None
    release = match[1].replace("_", ".")
    if "." not in release:
        release = f"{release[0]}.{release[1:]}"
    return _RELEASE.sub("", inside), release


def _naming(family: dict[str, str], version: str) -> set[str]:
    public = f"{version.partition('+')[0]}."
    return {inside for inside, release in family.items() if public.startswith(f"{release}.")}


def _naming_minor(family: dict[str, str], version: str) -> set[str]:
    minor = version.split(".")[:2]
    return {inside for inside, release in family.items() if release.split(".")[:2] == minor}
