"""Which releases of a framework a package says that it is for.

Metadata is a claim, never a verdict. Some packages declare no framework, some
only in extras, and some keep a stale extra beside a true requirement.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.hosts.framework import Framework
from abicheck_ops.hosts.known_packages import known_package
from abicheck_ops.inputs.distributions import normalise
from abicheck_ops.inputs.files import read_text
from abicheck_ops.inputs.owners import Owner

if TYPE_CHECKING:
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet

# What a package's developers install says nothing of what its binaries were built for.
_DEVELOPMENT_EXTRA = re.compile(r"dev(el(op(ment)?)?)?|test(s|ing)?|docs?|lint")


class Declared(NamedTuple):
    name: str
    versions: SpecifierSet

    def __str__(self) -> str:
        return f"{self.name}{','.join(sorted(map(str, self.versions), reverse=True))}"


class Platform(NamedTuple):
    """What a package's markers are evaluated for."""

    architecture: str
    python: str | None  # such as "3.11", where it is known


class Claim:
    def __init__(
        self,
        lines: Sequence[str] = (),
        platform: Platform | None = None,
        built_for: str | None = None,
        evidence: str = "",
    ) -> None:
        self._lines = lines  # its requirements that name the framework
        self._platform = platform
        self.built_for = built_for  # a minor release, such as "2.14"
        self.evidence = evidence  # for `built_for`

    @cached_property
    def declared(self) -> tuple[Declared, ...]:
        return _declared(self._lines, self._platform) if self._platform else ()

    def admits(self, version: str) -> bool:
        """Whether the package may be for this version's minor release."""
        if self.built_for:
            return minor_of(version) in (None, self.built_for)
        return self.declares(version)

    def declares(self, version: str) -> bool:
        """The same, by its requirements alone."""
        minor = minor_of(version)
        # Reading markers costs a tenth of a check, and where all lines agree they do not matter.
        if minor is None or all(_names_a_range_with(line, version) for line in self._lines):
            return True
        return not self.declared or any(
            each.versions.contains(f"{minor}.{patch}", prereleases=True)
            for each in self.declared
            for patch in range(10)
        )

    def allows(self, version: str) -> bool:
        """Whether an installer would accept this very release."""
        accepting = (each.versions.contains(version, prereleases=True) for each in self.declared)
        return not self.declared or any(accepting)

    def describe(self, title: str) -> str:
        if self.built_for:
            return f"{self.evidence} names {title} {self.built_for}"
        return f"its metadata asks for {self.declared[0]}"


def minor_of(version: str) -> str | None:
    match = re.match(r"\d{1,6}\.\d{1,6}", version)
    return match[0] if match else None


def read_claim(owner: Owner, framework: Framework, platform: Platform) -> Claim:
    lines = [
        line
        for line in (owner.distribution.requirements if owner.distribution else [])
        if framework.distributions.fullmatch(normalise(_name_and_range(line)[0]))
    ]
    required = Claim(lines, platform)
    record = next(_build_records(owner, framework, required), None)
    return Claim(lines, platform, *record) if record else required


def _name_and_range(line: str) -> tuple[str, str]:
    match = re.match(r"\s*([\w.-]*)\s*(?:\[.*?\])?\s*\(?([^;)]*)", line)
    assert match  # Every part is optional.
    return match[1], match[2]


def _names_a_range_with(line: str, version: str) -> bool:
    from packaging.specifiers import SpecifierSet

    try:
        return SpecifierSet(_name_and_range(line)[1]).contains(version, prereleases=True)
    except ValueError:
        return False


def _build_records(
    owner: Owner, framework: Framework, required: Claim
) -> Iterator[tuple[str | None, str]]:
    try:
        recorded = json.loads(read_text(os.path.join(owner.root, owner.top, "metadata.json")))
        if minor := minor_of(recorded[framework.metadata_key]):
            yield minor, f"{owner.top}/metadata.json"
    except (ValueError, TypeError, LookupError, RecursionError):
        pass  # Most packages have no such file, and others use the name for something else.
    if package := owner.package:
        public, _, local = package.version.partition("+")
        if label := framework.version_label.search(local):
            yield f"{label[1]}.{label[2]}", "its version number"
        known = known_package(package.name)
        # Six short parts are two versions joined, the framework's first.
        is_joined = re.fullmatch(r"[12](\.\d\d?){5}", public) and not required.declared
        if is_joined or (known and known.shares_version):
            yield minor_of(public), "its version number"


def _declared(lines: Sequence[str], platform: Platform) -> tuple[Declared, ...]:
    """The unconditional requirement, and each extra whose range overlaps it."""
    always: list[Declared] = []
    extras: list[Declared] = []
    requirements = list(filter(None, map(_parse, lines)))
    for markers in _markers(platform):
        required: dict[str, SpecifierSet] = {}
        for (name, versions), is_extra in filter(
            None, (_applied(e, markers) for e in requirements)
        ):
            if is_extra:
                extras.append(Declared(name, versions))
            else:  # An installer meets them all at once.
                required[name] = required.get(name, versions) & versions
        always += map(Declared._make, required.items())
    if always:
        extras = [each for each in extras if any(_overlap(each, other) for other in always)]
    return tuple(dict.fromkeys(always + extras))


def _parse(line: str) -> Requirement | None:
    from packaging.requirements import Requirement

    try:
        return Requirement(line)
    except (ValueError, RecursionError):
        return None  # pip ignores a requirement that it cannot parse, or refuses the package.


def _applied(requirement: Requirement, markers: dict[str, str]) -> tuple[Declared, bool] | None:
    """A requirement whose marker holds, and whether that takes an extra."""
    try:
        marker = requirement.marker
        named = re.findall(r'extra == "([^"]+)"', str(marker))
        for extra in ("", *(name for name in named if not _DEVELOPMENT_EXTRA.fullmatch(name))):
            if marker is None or marker.evaluate({**markers, "extra": extra}):
                return Declared(normalise(requirement.name), requirement.specifier), bool(extra)
    except (ValueError, KeyError, RecursionError):
        pass  # A marker that cannot be evaluated does not hold.
    return None


def _markers(platform: Platform) -> Iterator[dict[str, str]]:
    """Linux on this processor, under each Python that the package may be for."""
    architecture, python = platform
    for version in [python] if python else [f"3.{minor}" for minor in range(6, 16)]:
        yield {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": architecture,
            "python_version": version,
            "python_full_version": f"{version}.0",
        }


def _overlap(first: Declared, second: Declared) -> bool:
    """Two ranges that share a version share one at, or just above, one of their bounds."""
    both = first.versions & second.versions
    bounds = [each.version.removesuffix(".*") for each in both] or ["0"]
    above = [f"{minor_of(f'{bound}.0')}.99" for bound in bounds]
    return any(
        re.fullmatch(r"[\d.]*\d", version) and both.contains(version, prereleases=True)
        for version in (*bounds, *above, "0")
    )
