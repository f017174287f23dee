"""Which releases of a framework a package says that it is for. A claim is never a verdict.

Some packages declare no framework, some declare it only in extras, and some keep a stale extra
beside the true requirement.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement

from abicheck_ops.environments.distributions import needs_extra
from abicheck_ops.environments.stack import Target
from abicheck_ops.packages.requirements import (
    Declared,
    applies,
    joined,
    marker_values,
    parse_requirement,
)
from abicheck_ops.versions import allows, minor_of, normalise, overlap

# What a package's developers install says nothing of what its binaries were built for.
_DEVELOPMENT_EXTRA = re.compile(r"dev(el(op(ment)?)?)?|test(s|ing)?|docs?|lint")
_HIGHEST_LIKELY_MINOR = 24


class BuiltFor(NamedTuple):
    """A package's own record of the release that it was built against."""

    minors: Sequence[str]  # such as "2.14"; several if the record can be read in several ways
    file: str | None = None  # that holds the record; None if its version number does


class Claim:
    """`lines` are the Requires-Dist lines that name the framework."""

    def __init__(
        self, lines: Sequence[str], target: Target, built_for: BuiltFor | None = None
    ) -> None:
        self._lines = lines
        self._target = target
        self.built_for = built_for

    @cached_property
    def declared(self) -> tuple[Declared, ...]:
        """The unconditional requirement, and that of each extra whose range overlaps it."""
        requirements = list(filter(None, map(parse_requirement, self._lines)))
        unconditional: list[Declared] = []
        optional: list[Declared] = []
        for markers in marker_values(self._target) if requirements else ():
            required = []
            for requirement in requirements:
                name = normalise(requirement.name)
                if applies(requirement, markers):
                    required.append({name: requirement.specifier})
                elif _applies_with_an_extra(requirement, markers):
                    optional.append(Declared(name, requirement.specifier))
            unconditional += map(Declared._make, joined(*required).items())
        declared = list(unconditional)
        for extra in optional:
            overlaps = any(overlap(extra.versions, other.versions) for other in unconditional)
            if overlaps or not unconditional:
                declared.append(extra)
        return tuple(dict.fromkeys(declared))

    def admits(self, version: str) -> bool:
        """Whether the package may have been built for this version's minor release."""
        if self.built_for:
            return minor_of(version) in (None, *self.built_for.minors)
        return self.declares(version)

    def declares(self, version: str) -> bool:
        """Whether its requirements accept some patch of this version's minor release."""
        minor = minor_of(version)
        if minor is None or not self.declared:
            return True
        return any(declared.admits_minor(minor) for declared in self.declared)

    def allows(self, version: str) -> bool:
        """Whether an installer would accept this very release."""
        if not self.declared:
            return True
        return any(allows(declared.versions, version) for declared in self.declared)

    @property
    def is_required(self) -> bool:
        """Whether installing the package installs the framework, with no extra."""
        return not all(map(needs_extra, self._lines))

    @property
    def is_open_ended(self) -> bool:
        """Whether it names no last release, and so says little of the one that it was built for."""
        if self.built_for:
            return False
        if not self.declared:
            return True
        return any(declared.admits_later_than("99.0") for declared in self.declared)


NO_CLAIM = Claim((), Target(""))


def _applies_with_an_extra(requirement: Requirement, markers: Mapping[str, str]) -> bool:
    for extra in re.findall(r'extra == "([^"]+)"', str(requirement.marker)):
        if not _DEVELOPMENT_EXTRA.fullmatch(extra) and applies(requirement, markers, extra):
            return True
    return False


def minors_in_label(label: str) -> list[str]:
    """Returns the minor releases that a label may mean, the likeliest first.

    `230` is 2.3.0, and `210` is 2.10 or 2.1.0.
    """
    if "." in label:
        return [label]
    short, long = f"{label[0]}.{label[1]}", f"{label[0]}.{label[1:3]}"
    if len(label) == 2:
        return [short]
    if len(label) == 4:
        return [long]
    return [long, short] if int(label[1:3]) <= _HIGHEST_LIKELY_MINOR else [short, long]
