"""Arithmetic on requirements, by the name of each distribution."""

from __future__ import annotations

from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.requirements import Bounds

NUMPY_1 = {"numpy": SpecifierSet("<2")}


def ordinal(version: str | None) -> Version:
    """The public version, for sorting. What is no version comes first."""
    try:
        return Version((version or "").partition("+")[0])
    except InvalidVersion:
        return Version("0")


def exactly(version: str) -> SpecifierSet:
    return SpecifierSet(f"=={ordinal(version)}")


def met_by(build: Build) -> Bounds:
    """A requirement on `tensorflow` is taken to be met by `tensorflow-cpu`, and the other way."""
    return dict.fromkeys(build.framework.catalogued, exactly(build.version))


def joined(*parts: Bounds) -> dict[str, SpecifierSet]:
    found: dict[str, SpecifierSet] = {}
    for name, versions in (item for part in parts for item in part.items()):
        found[name] = found[name] & versions if name in found else versions
    return found


def agree(first: Bounds, second: Bounds) -> bool:
    return all(overlap(first[name], second[name]) for name in first.keys() & second.keys())


def overlap(first: SpecifierSet, second: SpecifierSet) -> bool:
    return not first or not second or _overlap(str(first), str(second))


@cache
def _overlap(first: str, second: str) -> bool:
    return not SpecifierSet(f"{first},{second}").is_unsatisfiable()


def spelled(name: str, versions: SpecifierSet) -> str:
    return name + ",".join(sorted(set(map(str, versions)), reverse=True))
