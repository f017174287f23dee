"""What the user asks of the solver. A healthy check imports no other part of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from abicheck_ops.errors import UsageError
from abicheck_ops.packages.requirements import NO_BOUNDS, Bounds, joined
from abicheck_ops.versions import normalise


class Goal(NamedTuple):
    to: Bounds = NO_BOUNDS  # The newest release in each range is wanted.
    keep: frozenset[str] = frozenset()
    replace: frozenset[str] = frozenset()  # op packages that a log shows to fail
    prefers_nearest: bool = False  # whether a framework that moves goes as little as it can


def parse_goal(to: Sequence[str], keep: Sequence[str]) -> Goal:
    """Reads `--to` and `--keep`."""
    ranges = []
    for text in to:
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            message = f"--to takes a name or a range, such as 'torch>=2.9': {error}"
            # The cause would show the argument unmasked.
            raise UsageError(message.partition("\n")[0]) from None
        ranges.append({normalise(requirement.name): requirement.specifier})
    goal = Goal(joined(*ranges), frozenset(map(normalise, keep)))
    for name in goal.keep.intersection(goal.to):
        raise UsageError(f"{name} is given to both --to and --keep")
    return goal
