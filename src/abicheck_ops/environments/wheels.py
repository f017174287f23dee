"""A wheel, laid out as an installer would, and the machines and Pythons that its tags name."""

from __future__ import annotations

import os
import re
from functools import cache
from typing import NamedTuple

from packaging.tags import Tag, parse_tag

from abicheck_ops.errors import InputError
from abicheck_ops.versions import minor_numbers

_PYTHONS_END = 20  # past the minor version of any Python that a marker names
EVERY_PYTHON = [f"3.{minor}" for minor in range(6, _PYTHONS_END)]
_MANYLINUX_ALIASES = {"1": (2, 5), "2010": (2, 12), "2014": (2, 17)}
SITE = "lib/python3/site-packages"  # under the prefix that a wheel is unpacked into


class WheelTags(NamedTuple):
    tags: frozenset[Tag]

    @property
    def architecture(self) -> str | None:
        """The processor that a Linux wheel is for."""
        architectures = []
        for tag in self.tags:
            if match := re.search(r"linux\d*_(?:\d+_\d+_)?(.+)", tag.platform):
                architectures.append(match[1])
        return min(architectures, default=None)

    @property
    def pythons(self) -> list[str]:
        """The Python versions that can install it, such as "3.11". Empty if any can."""
        minors: set[int] = set()
        for tag in self.tags:
            match = re.fullmatch(r"(cp|py)3(\d{1,2})", tag.interpreter)
            if not match:
                return []
            is_exact = match[1] == "cp" and tag.abi != "abi3"
            if is_exact:
                minors.add(int(match[2]))
            else:
                minors.update(range(int(match[2]), _PYTHONS_END))
        return [f"3.{minor}" for minor in sorted(minors)]

    @property
    def is_for_musl(self) -> bool:
        return bool(self.tags) and all(tag.platform.startswith("musllinux") for tag in self.tags)

    @property
    def glibc(self) -> tuple[int, int] | None:
        """The oldest glibc that a manylinux tag promises."""
        versions = []
        for tag in self.tags:
            if match := re.match(r"manylinux_(\d+)_(\d+)_", tag.platform):
                versions.append((int(match[1]), int(match[2])))
            elif match := re.match(r"manylinux(1|2010|2014)_", tag.platform):
                versions.append(_MANYLINUX_ALIASES[match[1]])
        return min(versions, default=None)

    def can_coexist(self, other: WheelTags) -> bool:
        """Whether one environment could hold wheels with both."""
        architectures = {self.architecture, other.architecture} - {None}
        if len(architectures) > 1:
            return False
        for mine in self.tags:
            for theirs in other.tags:
                suits_many_pythons = {mine.abi, theirs.abi} & {"none", "abi3"}
                if suits_many_pythons or mine.interpreter == theirs.interpreter:
                    return True
        return False

    def distance_to(self, python: str) -> int:
        """How many minor versions lie between this Python and the nearest that can install it."""
        distances = []
        for supported in self.pythons:
            distances.append(abs(minor_numbers(supported)[1] - minor_numbers(python)[1]))
        return min(distances, default=0)


class Wheel(NamedTuple):
    path: str
    prefix: str  # the folder that it is unpacked into
    name: str
    version: str
    tags: WheelTags
    libraries: dict[str, str]  # where each member that is a library was unpacked to

    @property
    def site(self) -> str:
        return os.path.join(self.prefix, SITE)

    def installs_beside(self, other: Wheel) -> bool:
        return self.name != other.name and self.tags.can_coexist(other.tags)


def place_of(wheel: str, member: str) -> str:
    """Returns where a member of a wheel is installed, relative to the prefix."""
    if member.startswith("/") or ".." in member.split("/"):
        raise InputError(wheel, f"its member {member} would be installed outside the environment")
    match = re.fullmatch(r"[^/]+\.data/([^/]+)/(.*)", member)
    if not match:
        return f"{SITE}/{member}"
    folder = {"purelib": SITE, "platlib": SITE, "data": ".", "scripts": "bin"}
    return os.path.normpath(f"{folder.get(match[1], 'include')}/{match[2]}")


@cache
def tags_of(tag: str) -> WheelTags:
    """Parses the end of a wheel's name, such as `cp39-cp39-manylinux_2_28_x86_64`."""
    return WheelTags(parse_tag(tag))
