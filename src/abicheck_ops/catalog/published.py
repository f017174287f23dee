"""One line of the catalog's index: the wheels of one release for one processor."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet

from abicheck_ops.abi.numpy import numpy_requirements
from abicheck_ops.environments.stack import Target
from abicheck_ops.environments.wheels import EVERY_PYTHON, tags_of
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.requirements import applicable
from abicheck_ops.versions import Release, allows, minor_numbers

PURE_WHEEL = "py3-none-any"


class Published(NamedTuple):
    name: str
    version: str
    architecture: str
    date: str  # as in 2024-01-31
    wheels: Sequence[str]  # their tags; yanked ones are listed only if all are yanked
    is_yanked: bool
    requires: Sequence[str]
    requires_python: str = ""
    has_pure_wheel: bool = False  # one for any platform beside those, with no native code
    numpy: int | None = None  # the major version of the NumPy that it was compiled against
    # The snapshot that holds a built-in framework, or the whole path of any stored release's file.
    file: str = ""
    # The options with which an installer gets it, such as `--index-url URL`. It needs none for
    # PyPI, or for an index that it is set up for. None means that the wheel was handed in.
    source: Sequence[str] | None = ()
    # For a framework:
    includes: Sequence[str] = ()  # the pins of the other distributions that its import loads from
    unloaded: Sequence[str] = ()  # the other libraries in all those, by their paths from the site
    # For an op package:
    has_ops: bool = True
    framework: str = ""  # the key of the one that a stored release's ops are for
    is_read: bool = True  # False if only its metadata is recorded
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
    def release(self) -> Release:
        return _release(self.name, self.version)

    @property
    def is_stored(self) -> bool:
        """Whether it is from a catalog folder or the cache, and not built in."""
        return self.file.startswith("/")

    def stored(self) -> dict[str, Any]:
        """Returns its fields for JSON, without the name and those that have their defaults."""
        fields = json.loads(json.dumps(self._asdict()))
        defaults = json.loads(json.dumps({**self._field_defaults, "name": self.name}))
        return {key: value for key, value in fields.items() if defaults.get(key, ...) != value}

    @property
    def label(self) -> str:
        """What a framework calls its build, after the CUDA that it requires: `cu126`."""
        match = re.search(r"cuda-runtime[\w-]*==(\d+)\.(\d+)", " ".join(self.includes))
        return f"cu{match[1]}{match[2]}" if match else ""

    @property
    def has_recorded_ops(self) -> bool:
        """Whether its package's `.ops` file holds op libraries of this release."""
        return self.is_read and self.has_ops

    @property
    def unstated_requirements(self) -> list[str]:
        """What its binaries need, and its metadata may not say."""
        return numpy_requirements(self.numpy)

    @property
    def pythons(self) -> Sequence[str]:
        """The Pythons that its wheels and its Requires-Python admit, oldest first."""
        return _pythons(tuple(self.wheels), self.requires_python)

    def has_wheel_for(self, pythons: Sequence[str]) -> bool:
        """Whether any of these can install it. None at all means that the Python is not known."""
        return not pythons or not set(pythons).isdisjoint(self.pythons)

    def as_installed_on(self, pythons: Sequence[str]) -> Published:
        """Where none of its native wheels is for the Python, an installer takes its pure one."""
        if not self.has_pure_wheel or self.has_wheel_for(pythons):
            return self
        pure = self._replace(wheels=[PURE_WHEEL], has_ops=False, numpy=None, fits={}, kernels={})
        return pure if pure.has_wheel_for(pythons) else self

    def installs_on(self, pythons: Sequence[str], glibc: tuple[int, int] | None) -> bool:
        """Whether it has a wheel for a system with one of these Pythons, and this glibc."""
        if not self.has_wheel_for(pythons):
            return False
        if glibc is None:
            return True
        if minor_numbers(self.glibc) > glibc:
            return False
        for tags in map(tags_of, self.wheels):
            suits_python = not pythons or any(tags.distance_to(python) == 0 for python in pythons)
            if suits_python and (tags.glibc or glibc) <= glibc:
                return True
        return False

    def suits(self, build: Build) -> bool:
        """Whether an op package fits PyPI's build of this release, and may be trusted on it."""
        return build.release.public in self.fits.get(build.name, ()) and self.is_trusted_on(build)

    def goes_with(self, build: Build) -> bool:
        """Whether it suits the build, and its requirements let pip install the two together."""
        if not self.suits(build):
            return False
        requires = applicable(self.requires, Target(self.architecture))
        return all(allows(requires.get(name), build.version) for name in build.framework.catalogued)

    def is_trusted_on(self, build: Build) -> bool:
        minor = build.release.minor
        return self.built_for.get(build.framework.key, minor) == minor

    def wheel_for(self, python: str) -> str:
        """The tag of the wheel for this Python or, failing that, for the nearest."""
        return min(self.wheels, key=lambda wheel: (tags_of(wheel).distance_to(python), wheel))


_release = cache(Release)  # The solver asks for the same few thousands of times.


@cache
def _pythons(wheels: tuple[str, ...], requires_python: str) -> list[str]:
    tagged: set[str] = set()
    for wheel in wheels:
        tagged.update(tags_of(wheel).pythons or EVERY_PYTHON)
    required = SpecifierSet(requires_python)
    admitted = [python for python in tagged if allows(required, f"{python}.99")]  # its last patch
    return sorted(admitted, key=minor_numbers)
