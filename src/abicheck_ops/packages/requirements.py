"""Reads the requirements that a package has on a framework.

Some packages declare no framework, some declare it only in extras, and some keep
a stale extra beside the true requirement.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.distributions import Distribution, normalise
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.architectures import architecture_name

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


Bounds = Mapping[str, SpecifierSet]  # by normalised name


@cache
def applicable(lines: tuple[str, ...], architecture: str, python: str | None) -> Bounds:
    """Those that need no extra, and whose markers hold."""
    bounds: dict[str, SpecifierSet] = {}
    for line in lines:
        if "extra" not in line.partition(";")[2] and (bound := _read(line, architecture, python)):
            bounds[bound[0]] = bounds[bound[0]] & bound[1] if bound[0] in bounds else bound[1]
    return bounds


@cache
def _read(line: str, architecture: str, python: str | None) -> tuple[str, SpecifierSet] | None:
    """Releases share most of their lines."""
    requirement = parse_requirement(line)
    if requirement is None:
        return None
    markers = next(marker_values(architecture, [python or "3.12"]))
    try:
        holds = requirement.marker is None or requirement.marker.evaluate(markers)
    except (ValueError, KeyError, RecursionError):
        return None
    return (normalise(requirement.name), requirement.specifier) if holds else None


def allows(versions: SpecifierSet | None, version: str) -> bool:
    """None allows any version."""
    return versions is None or versions.contains(version, prereleases=True)


# NVIDIA names a wheel for its library, except for these.
_COMPONENTS = {"cudart": "cuda-runtime", "nvtoolsext": "nvtx", "cublaslt": "cublas"}


def required_by(distribution: Distribution, environment: Environment) -> dict[str, Declared]:
    """Its requirements, and those of the extras that it asks for, as in `cuda-toolkit[cublas]`."""
    architecture = architecture_name(environment.root.loader.architecture)
    markers = next(marker_values(architecture, list(filter(None, [environment.python]))))
    required: dict[str, Declared] = {}
    waiting = [(distribution, {""})]
    for requirer, extras in waiting:
        for requirement in filter(None, map(parse_requirement, requirer.requirements)):
            name = normalise(requirement.name)
            if name not in required and _applies(requirement, markers, extras):
                required[name] = Declared(name, requirement.specifier)
                if requirement.extras and (installed := environment.distribution(name)):
                    waiting.append((installed, requirement.extras))
    return required


def supplier_of(soname: str, required: dict[str, Declared]) -> Declared | None:
    """The requirement that is named for a library, as nvidia-nccl-cu12 is for libnccl.so.2."""
    stem = library_stem(soname)
    component = re.compile(rf"(^|-){re.escape(_COMPONENTS.get(stem, stem))}(-|$)")
    return next((required[name] for name in required if component.search(name)), None)


def library_stem(soname: str) -> str:
    return re.sub(r"^lib|[-_.].*", "", soname).lower()


def _applies(requirement: Requirement, markers: dict[str, str], extras: set[str]) -> bool:
    marker = requirement.marker
    try:
        return marker is None or any(marker.evaluate({**markers, "extra": e}) for e in extras)
    except (ValueError, KeyError, RecursionError):
        return False
