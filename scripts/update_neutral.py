"""Rewrites data/neutral.json, which says whether a package can hold back an installer's pick.

It reads the metadata of the packages that the file already lists and of those named on the command
line, and of no others. A dependency that is not listed might require anything, so a release that
has one is never vouched for.
"""

from __future__ import annotations

import argparse
import datetime
import json
import sys
import tempfile
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT

from cataloguing.index import Index, Release
from cataloguing.unpacking import requirements_of

PICKED = ("numpy", "tensorflow", "torch")
RELEASES_FROM = datetime.date(2020, 12, 1)  # as old as the catalog's oldest framework
PYTHONS = [f"3.{minor}" for minor in range(8, 16)]


class Hold(IntEnum):
    """What a release can do to the pick of one name, from the least to the most."""

    NONE = 0
    WITHIN_NUMPY_2 = 1  # It bounds NumPy from above, but admits some NumPy 2.
    POSSIBLE = 2


def applies_on_linux(requirement: Requirement) -> bool:
    """Says whether some Python on Linux needs the requirement when no extra is asked for."""
    if requirement.marker is None:
        return True
    linux = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}
    for python in PYTHONS:
        versions = {"python_version": python, "python_full_version": f"{python}.0"}
        for machine in ("x86_64", "aarch64"):
            if requirement.marker.evaluate({**linux, **versions, "platform_machine": machine}):
                return True
    return False


def hold_of_bounds(picked: str, bounds: SpecifierSet) -> Hold:
    if all(bound.operator in (">", ">=", "!=") for bound in bounds):
        return Hold.NONE
    if picked == "numpy":
        for minor in range(20):
            if bounds.contains(f"2.{minor}.0") or bounds.contains(f"2.{minor}.99"):
                return Hold.WITHIN_NUMPY_2
    return Hold.POSSIBLE


class Survey:
    """The requirements of the recent releases of some packages."""

    def __init__(self, index: Index, names: Iterable[str]) -> None:
        # By name, then oldest release first. None stands for metadata that cannot be parsed.
        self.releases: dict[str, dict[Version, list[Requirement] | None]] = {}
        for name in names:
            self.releases[name] = {}
            for release in index.releases(name):
                if release.architecture == "x86_64" and release.date >= RELEASES_FROM:
                    self.releases[name][release.version] = _requirements(index, release)

    def entry(self, name: str) -> dict[str, str | None]:
        """Returns the package's value in neutral.json."""
        entry: dict[str, str | None] = {}
        for picked in PICKED:
            holds = {}
            for version in self.releases[name]:
                holds[version] = self._hold(name, version, picked, frozenset())
            if set(holds.values()) == {Hold.NONE}:
                continue
            entry[picked] = None
            for version in reversed(holds):
                if holds[version] is Hold.POSSIBLE:
                    break
                entry[picked] = f">={version}"
        return entry

    def _hold(self, name: str, version: Version, picked: str, dependents: frozenset[str]) -> Hold:
        requirements = self.releases[name][version]
        if requirements is None:
            return Hold.POSSIBLE
        hold = Hold.NONE
        for requirement in requirements:
            hold = max(hold, self._hold_through(requirement, picked, dependents | {name}))
        return hold

    def _hold_through(
        self, requirement: Requirement, picked: str, dependents: frozenset[str]
    ) -> Hold:
        name = canonicalize_name(requirement.name)
        if requirement.url or requirement.extras:
            return Hold.POSSIBLE
        if name == picked:
            return hold_of_bounds(picked, requirement.specifier)
        if name == "tensorflow" and picked == "numpy":
            return Hold.POSSIBLE  # Of the picked names, only TensorFlow bounds another.
        if name in PICKED or name in dependents:
            return Hold.NONE
        allowed = list(requirement.specifier.filter(self.releases.get(name, {})))
        if not allowed:
            return Hold.POSSIBLE
        return self._hold(name, max(allowed), picked, dependents)


def _requirements(index: Index, release: Release) -> list[Requirement] | None:
    with tempfile.TemporaryDirectory() as scratch:
        lines = requirements_of(index.open(release.wheel_for("3.11")), Path(scratch))
    try:
        return list(filter(applies_on_linux, map(Requirement, lines)))
    except InvalidRequirement:
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="packages to add")
    add("--data", type=Path, default=Path(__file__).parents[1] / "data")
    add("--cache", type=Path, default=Path.home() / ".cache/abicheck-catalog", help="of downloads")
    add("--index-url", default=PYPI_SIMPLE_ENDPOINT, help="it must answer range requests")
    arguments = parser.parse_args()

    target = arguments.data / "neutral.json"
    names = set(json.loads(target.read_text(encoding="utf-8")))
    for name in map(canonicalize_name, arguments.names):
        if (arguments.data / "catalog" / f"{name}.json").exists():
            parser.error(f"{name} is in the catalog, which has its requirements")
        names.add(name)
    arguments.cache.mkdir(parents=True, exist_ok=True)
    survey = Survey(Index(arguments.index_url, arguments.cache), names)
    lines = []
    for name in sorted(names):
        lines.append(f'  "{name}": {json.dumps(survey.entry(name))}')
    target.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
