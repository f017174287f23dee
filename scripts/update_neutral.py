"""Rewrites data/neutral.json, which says whether a package can hold back an installer's pick.

It reads the metadata of the wheels in some folders, such as those that `pip download` fills. A
dependency that has no wheel there might require anything. In the file:

- `"NAME": {}` says that neither it nor its dependencies require numpy, tensorflow or torch.
- `{"torch": ">=2.0"}` says that its releases from 2.0 put no upper bound on torch. For `numpy`,
  they admit NumPy 2.
- `{"torch": null}` says that any release might hold torch back. So might a name with no entry.
"""

from __future__ import annotations

import argparse
import json
import sys
import zipfile
from collections.abc import Iterable, Iterator
from email.parser import BytesHeaderParser
from enum import IntEnum
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

PICKED = ("numpy", "tensorflow", "torch")
PYTHONS = [f"3.{minor}" for minor in range(9, 15)]


class Hold(IntEnum):
    """What a release can do to the pick of one name, from the least to the most."""

    UNRELATED = 0
    NONE = 1  # It requires the name with no upper bound or, for NumPy, one that admits NumPy 2.
    POSSIBLE = 2


def applies_on_linux(requirement: Requirement, extras: Iterable[str]) -> bool:
    """Says whether some Python on Linux needs the requirement, with these extras."""
    if requirement.marker is None:
        return True
    linux = {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"}
    for python in PYTHONS:
        versions = {"python_version": python, "python_full_version": f"{python}.0"}
        for extra in ("", *extras):
            if requirement.marker.evaluate({**linux, **versions, "extra": extra}):
                return True
    return False


def hold_of_bounds(picked: str, bounds: SpecifierSet) -> Hold:
    has_no_cap = all(bound.operator in (">", ">=", "!=") for bound in bounds)
    admits_numpy_2 = picked == "numpy" and not (bounds & SpecifierSet(">=2")).is_unsatisfiable()
    return Hold.NONE if has_no_cap or admits_numpy_2 else Hold.POSSIBLE


class Survey:
    """The requirements of the wheels in some folders."""

    def __init__(self, wheels: Iterable[Path]) -> None:
        # None stands for metadata that cannot be parsed.
        self.releases: dict[str, dict[Version, list[Requirement] | None]] = {}
        for wheel in wheels:
            name, version, _, _ = parse_wheel_filename(wheel.name)
            self.releases.setdefault(name, {})[version] = _requirements(wheel)

    def entry(self, name: str) -> dict[str, str | None]:
        """Returns the package's value in neutral.json."""
        entry: dict[str, str | None] = {}
        for picked in PICKED:
            holds = {}
            for version in sorted(self.releases[name], reverse=True):
                holds[version] = max(self._holds(name, version, picked, (), set()), default=0)
            if not any(holds.values()):
                continue
            entry[picked] = None
            for version, hold in holds.items():
                if hold is Hold.POSSIBLE:
                    break
                entry[picked] = f">={version}"
        return entry

    def _holds(
        self, name: str, version: Version, picked: str, extras: Iterable[str], seen: set[str]
    ) -> Iterator[Hold]:
        """Yields what each of a release's requirements does, and each of theirs."""
        requirements = self.releases[name][version]
        if requirements is None:
            yield Hold.POSSIBLE
        for requirement in requirements or ():
            other = canonicalize_name(requirement.name)
            if str(requirement) in seen or not applies_on_linux(requirement, extras):
                continue
            seen.add(str(requirement))
            allowed = list(requirement.specifier.filter(self.releases.get(other, {})))
            if other == picked:
                yield hold_of_bounds(picked, requirement.specifier)
            elif (other, picked) == ("tensorflow", "numpy"):
                yield Hold.POSSIBLE  # Of the picked names, only TensorFlow bounds another.
            elif other not in PICKED and allowed:
                yield from self._holds(other, max(allowed), picked, requirement.extras, seen)
            elif other not in PICKED and not _is_for_some_pythons(requirement):
                yield Hold.POSSIBLE


def _is_for_some_pythons(requirement: Requirement) -> bool:
    """A folder is filled for one Python. What only others need is a backport, such as tomli."""
    return "python_" in str(requirement.marker or "")


def _requirements(wheel: Path) -> list[Requirement] | None:
    with zipfile.ZipFile(wheel) as archive:
        members = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
        metadata = BytesHeaderParser().parsebytes(archive.read(min(members, key=len)))
    try:
        return list(map(Requirement, metadata.get_all("Requires-Dist", [])))
    except InvalidRequirement:
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="of wheels")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[1] / "data")
    arguments = parser.parse_args()

    wheels: list[Path] = []
    for folder in arguments.folders:
        wheels += folder.glob("*.whl")
    survey = Survey(wheels)
    lines = []
    for name in sorted(survey.releases):
        entry = survey.entry(name)
        is_catalogued = (arguments.data / "catalog" / f"{name}.json").exists()
        if not is_catalogued and entry != dict.fromkeys(PICKED):
            lines.append(f'  "{name}": {json.dumps(entry)}')
    target = arguments.data / "neutral.json"
    target.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
