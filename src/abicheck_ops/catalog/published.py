"""One line of the catalog's index: the wheels of one release for one processor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from packaging.tags import parse_tag

from abicheck_ops.environments.wheel_tags import WheelTags
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.claim import minor_of
from abicheck_ops.packages.requirements import allows, applicable
from abicheck_ops.result import Package


class Published(NamedTuple):
    name: str
    version: str
    architecture: str
    date: str  # as in 2024-01-31
    wheels: Sequence[str]  # their tags; yanked ones are listed only if all are yanked
    is_yanked: bool
    requires: Sequence[str]
    numpy: int | None = None  # the major version of the NumPy that it was compiled against
    # For a framework:
    file: str = ""  # the snapshot that holds it
    includes: Sequence[str] = ()  # the pins of the other distributions that its import loads from
    unloaded: Sequence[str] = ()  # the other libraries in all those, by their paths from the site
    # For an op package:
    has_ops: bool = True
    fits: Mapping[str, Sequence[str]] = {}  # the versions of each framework that it passes on
    # It may load into releases that it was not built for. If it uses C++ and its metadata names no
    # last release, this has the one minor release to trust, by the key of each framework.
    built_for: Mapping[str, str] = {}
    # If it uses C++, the minor release that it was most likely compiled with, by the same keys.
    built_with: Mapping[str, str] = {}
    glibc: str = ""  # the newest version that it needs, which may be more than its tag says
    # For either, its device code, as gpu/device_code.py stores it.
    kernels: Mapping[str, Any] = {}

    @property
    def package(self) -> Package:
        return Package(self.name, self.version)

    @property
    def pythons(self) -> list[str]:
        """The Python versions that it has wheels for, oldest first. Empty if any will do."""
        each = [tags_of(wheel).pythons for wheel in self.wheels]
        known = {python for pythons in each for python in pythons} if all(each) else set()
        return sorted(known, key=lambda python: int(python[2:]))

    def has_wheel_for(self, pythons: Sequence[str]) -> bool:
        """For any of these. None at all means that the Python is not known."""
        return not pythons or not self.pythons or not set(pythons).isdisjoint(self.pythons)

    def installs_on(self, python: str | None, glibc: tuple[int, int] | None) -> bool:
        """Whether it has a wheel for such a system. None stands for any."""
        if glibc and self.glibc and tuple(map(int, self.glibc.split("."))) > glibc:
            return False
        return any(
            (python is None or tags.distance_to(python) == 0)
            and (glibc is None or (tags.glibc or glibc) <= glibc)
            for tags in map(tags_of, self.wheels)
        )

    def suits(self, build: Build) -> bool:
        """Whether an op package fits this published build, and may be trusted on it."""
        return build.version in self.fits.get(build.name, ()) and self.is_trusted_on(build)

    def goes_with(self, build: Build, python: str | None = None) -> bool:
        """Whether it suits the build, and its requirements let pip install the two together."""
        if not self.suits(build):
            return False
        requires = applicable(tuple(self.requires), self.architecture, python)
        return all(allows(requires.get(it), build.version) for it in build.framework.catalogued)

    def is_trusted_on(self, build: Build) -> bool:
        minor = minor_of(build.version)
        return self.built_for.get(build.framework.key, minor) == minor

    def wheel_for(self, python: str) -> str:
        """The tag of the wheel for this Python or, failing that, for the nearest."""
        return min(self.wheels, key=lambda wheel: (tags_of(wheel).distance_to(python), wheel))


@cache
def tags_of(wheel: str) -> WheelTags:
    return WheelTags(parse_tag(wheel))
