"""Reads the requirements that a package has on a framework.

Some packages declare no framework, some declare it only in extras, and some keep
a stale extra beside the true requirement.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abicheck_ops.inputs.distributions import normalise

# What a package's developers install says nothing of what its binaries were built for.
_DEVELOPMENT_EXTRA = re.compile(r"dev(el(op(ment)?)?)?|test(s|ing)?|docs?|lint")


class Declared(NamedTuple):
    name: str
    versions: SpecifierSet

    def __str__(self) -> str:
        return f"{self.name}{','.join(sorted(map(str, self.versions), reverse=True))}"

    def admits_minor(self, minor: str) -> bool:
        return _overlap(self.versions, SpecifierSet(f"=={minor}.*"))

    def admits_later_than(self, minor: str) -> bool:
        major, _, number = minor.partition(".")
        return _overlap(self.versions, SpecifierSet(f">={major}.{int(number) + 1}"))


def read_declared(
    lines: Sequence[str], architecture: str, pythons: Sequence[str]
) -> tuple[Declared, ...]:
    """The unconditional requirement, and each extra whose range overlaps it."""
    unconditional: list[Declared] = []
    extras: list[Declared] = []
    requirements = list(filter(None, map(parse_requirement, lines)))
    for markers in marker_values(architecture, pythons):
        required: dict[str, SpecifierSet] = {}
        for requirement in requirements:
            name, versions = normalise(requirement.name), requirement.specifier
            extra = _enabling_extra(requirement, markers)
            if extra:
                extras.append(Declared(name, versions))
            elif extra is not None:  # An installer must meet all such lines at once.
                required[name] = required.get(name, versions) & versions
        unconditional += map(Declared._make, required.items())
    if unconditional:
        extras = [
            extra
            for extra in extras
            if any(_overlap(extra.versions, other.versions) for other in unconditional)
        ]
    return tuple(dict.fromkeys(unconditional + extras))


def _overlap(first: SpecifierSet, second: SpecifierSet) -> bool:
    return not (first & second).is_unsatisfiable()


def parse_requirement(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except (ValueError, RecursionError):
        return None  # pip ignores a requirement that it cannot parse, or refuses the package.


def _enabling_extra(requirement: Requirement, markers: dict[str, str]) -> str | None:
    """The extra under which a requirement applies: "" if it needs none, None if it never does."""
    try:
        marker = requirement.marker
        named = re.findall(r'extra == "([^"]+)"', str(marker))
        for extra in ("", *(name for name in named if not _DEVELOPMENT_EXTRA.fullmatch(name))):
            if marker is None or marker.evaluate({**markers, "extra": extra}):
                return extra
    except (ValueError, KeyError, RecursionError):
        pass  # A marker that cannot be evaluated does not hold.
    return None


def marker_values(architecture: str, pythons: Sequence[str]) -> Iterator[dict[str, str]]:
    """Linux on this processor, under each Python that the package may be for."""
    for version in pythons or [f"3.{minor}" for minor in range(6, 16)]:
        yield {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": architecture,
            "python_version": version,
            "python_full_version": f"{version}.0",
        }
