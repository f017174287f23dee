"""Predicts which releases an installer picks for some ranges, from the catalog's metadata.

It follows uv, whose order of work is documented. Exact pins are settled first, and then the other
names in the order that they were first met. Each takes its newest release that agrees with what is
settled. When five releases of a package have been turned down for one earlier choice, the package
goes before that choice, and the work starts again.

Only catalogued names are chosen. What they require of others is just checked for contradictions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from abicheck_ops.environments.stack import Pin
from abicheck_ops.packages.requirements import NO_BOUNDS, Bounds, agree, joined
from abicheck_ops.versions import Release, allows

_CONFLICTS_BEFORE_SWAP = 5
_MOST_STEPS = 20_000


class Candidate(NamedTuple):
    release: Release | None  # None for a pin that the catalog lacks, which meets any requirement
    requires: Bounds = NO_BOUNDS


class _Restart(Exception):
    pass


class Resolver:
    """`candidates` gives a name's releases, the preferred first, or None if it is not chosen."""

    def __init__(
        self, asked: Bounds, candidates: Callable[[str], Sequence[Candidate] | None]
    ) -> None:
        self._asked = asked
        self._candidates = candidates
        self._first_met = {name: place for place, name in enumerate(asked)}
        self._conflicts: Counter[str] = Counter()
        self._early: list[str] = []
        self._late: list[str] = []
        self._steps = 0

    def resolve(self) -> Mapping[str, Candidate] | None:
        """Returns None if the requirements contradict each other."""
        while True:
            try:
                outcome = self._extend({}, self._asked)
            except _Restart:
                continue
            return outcome if isinstance(outcome, dict) else None

    def _extend(
        self, chosen: dict[str, Candidate], bounds: Bounds
    ) -> dict[str, Candidate] | set[str]:
        """Returns every choice or, if there is no way, the earlier choices that are to blame."""
        waiting = [name for name in bounds if name not in chosen and self._candidates(name)]
        if not waiting:
            return chosen
        name = min(waiting, key=lambda name: self._priority(name, bounds))
        blamed = {other for other in chosen if name in chosen[other].requires}
        for candidate in self._candidates(name) or ():
            self._steps += 1
            if self._steps > _MOST_STEPS:
                return set()
            if candidate.release and not allows(bounds[name], candidate.release.text):
                continue
            if rivals := self._rivals(candidate, chosen, bounds):
                self._count_conflict(name, rivals)
                blamed |= rivals
                continue
            for required in candidate.requires:
                self._first_met.setdefault(required, len(self._first_met))
            outcome = self._extend({**chosen, name: candidate}, joined(bounds, candidate.requires))
            if isinstance(outcome, dict) or name not in outcome:
                return outcome  # Another release of this name would change nothing.
            blamed |= outcome - {name}
        return blamed - {""}

    def _rivals(
        self, candidate: Candidate, chosen: dict[str, Candidate], bounds: Bounds
    ) -> set[str]:
        """Returns the choices that rule a release out. An empty name stands for the file itself."""
        rivals = set()
        for name, versions in candidate.requires.items():
            if name in chosen:
                release = chosen[name].release
                if release and not allows(versions, release.text):
                    rivals.add(name)
            elif not agree({name: versions}, bounds):
                rivals.add("")
                rivals.update(other for other in chosen if name in chosen[other].requires)
        return rivals

    def _priority(self, name: str, bounds: Bounds) -> tuple[int, int]:
        if Pin(name, bounds[name]).release:
            return 0, self._first_met[name]
        if name in self._late:
            return 3, self._first_met[name]
        return (1 if name in self._early else 2), self._first_met[name]

    def _count_conflict(self, name: str, rivals: set[str]) -> None:
        culprits = sorted(rivals - {""}, key=self._first_met.__getitem__)
        if not culprits:
            return
        self._conflicts[name] += 1
        if self._conflicts[name] == _CONFLICTS_BEFORE_SWAP:
            self._early.append(name)
            self._late.append(culprits[-1])
            raise _Restart
