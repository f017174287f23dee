"""Reads the Requires-Dist lines of a distribution."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.distributions import Distribution, needs_extra
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.stack import Libraries, Target
from abicheck_ops.versions import normalise, overlap, spelled

Bounds = Mapping[str, SpecifierSet]  # the versions allowed, by normalised name
NO_BOUNDS: Bounds = MappingProxyType({})

_USUAL_PYTHON = "3.12"


class Declared(NamedTuple):
    """One requirement, without its marker."""

    name: str
    versions: SpecifierSet

    def __str__(self) -> str:
        return spelled(self.name, self.versions)

    def admits_minor(self, minor: str) -> bool:
        return overlap(self.versions, SpecifierSet(f"=={minor}.*"))

    def admits_later_than(self, minor: str) -> bool:
        major, _, number = minor.partition(".")
        return overlap(self.versions, SpecifierSet(f">={major}.{int(number) + 1}"))


@cache
def parse_requirement(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except (ValueError, RecursionError):
        return None  # pip ignores a requirement that it cannot parse, or refuses the package.


def marker_values(target: Target) -> Iterator[dict[str, str]]:
    """Yields the variables of PEP 508 for Linux, under each Python that the target may have."""
    for python in target.pythons or [f"3.{minor}" for minor in range(6, 16)]:
        yield {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": target.architecture,
            "python_version": python,
            "python_full_version": f"{python}.0",
        }


def applies(requirement: Requirement, markers: Mapping[str, str], extra: str = "") -> bool:
    if requirement.marker is None:
        return True
    try:
        return requirement.marker.evaluate({**markers, "extra": extra})
    except (ValueError, KeyError, RecursionError):
        return False  # A marker that cannot be evaluated does not hold.


def applicable(lines: Sequence[str], target: Target) -> Bounds:
    """Returns what an installer must meet on the target, with no extras."""
    return _applicable(tuple(lines), Target(target.architecture, (target.python or _USUAL_PYTHON,)))


@cache
def _applicable(lines: tuple[str, ...], target: Target) -> Bounds:
    markers = next(marker_values(target))
    bounds = []
    for line in lines:
        requirement = None if needs_extra(line) else parse_requirement(line)
        if requirement and applies(requirement, markers):
            bounds.append({normalise(requirement.name): requirement.specifier})
    return joined(*bounds)


def joined(*parts: Bounds) -> dict[str, SpecifierSet]:
    """Returns the bounds that meet all of these at once."""
    bounds: dict[str, SpecifierSet] = {}
    for part in parts:
        for name, versions in part.items():
            bounds[name] = bounds[name] & versions if name in bounds else versions
    return bounds


def agree(first: Bounds, second: Bounds) -> bool:
    """Whether an installer could meet both."""
    return all(overlap(first[name], second[name]) for name in first.keys() & second.keys())


def required_by(distribution: Distribution, environment: Environment) -> dict[str, Declared]:
    """Returns its requirements, with those of the extras that it asks for.

    PyTorch, for one, gets NVIDIA's libraries through `cuda-toolkit[cublas]`.
    """
    markers = next(marker_values(Libraries(environment).target))
    required: dict[str, Declared] = {}
    waiting: list[tuple[Distribution, Iterable[str]]] = [(distribution, [""])]
    for requirer, extras in waiting:
        for requirement in filter(None, map(parse_requirement, requirer.requirements)):
            name = normalise(requirement.name)
            if name in required or not any(applies(requirement, markers, it) for it in extras):
                continue
            required[name] = Declared(name, requirement.specifier)
            if requirement.extras and (installed := environment.distribution(name)):
                waiting.append((installed, requirement.extras))
    return required
