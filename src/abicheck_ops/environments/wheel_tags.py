"""What a wheel's tags say of the machines and Pythons that it is for."""

from __future__ import annotations

import re
from typing import NamedTuple

from packaging.tags import Tag

_PYTHONS_END = 20  # past the minor version of any Python that a marker names
_MANYLINUX_ALIASES = {"1": (2, 5), "2010": (2, 12), "2014": (2, 17)}


class WheelTags(NamedTuple):
    tags: frozenset[Tag]

    @property
    def architecture(self) -> str | None:
        """The processor that a Linux wheel is for."""
        found = (re.search(r"linux\d*_(?:\d+_\d+_)?(.+)", tag.platform) for tag in self.tags)
        return min((match[1] for match in found if match), default=None)

    @property
    def pythons(self) -> list[str]:
        """The Python versions that can install it, such as "3.11". Empty if any can."""
        minors: set[int] = set()
        for tag in self.tags:
            match = re.fullmatch(r"(cp|py)3(\d{1,2})", tag.interpreter)
            if not match:
                return []
            is_exact = match[1] == "cp" and tag.abi != "abi3"
            minors.update([int(match[2])] if is_exact else range(int(match[2]), _PYTHONS_END))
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
        return len(architectures) < 2 and any(
            mine.interpreter == theirs.interpreter or {mine.abi, theirs.abi} & {"none", "abi3"}
            for mine in self.tags
            for theirs in other.tags
        )

    def distance_to(self, python: str) -> int:
        """How many minor versions lie between this Python and the nearest that can install it."""
        return min((abs(int(its[2:]) - int(python[2:])) for its in self.pythons), default=0)
