"""Chooses the sets of a project's extras and groups that are worth a check.

All of them are installed together where they can be. But a project often has extras that are
alternatives, such as `cpu` and `gpu`, and nobody installs both.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

from packaging.markers import Marker

from abicheck_ops.versions import normalise

EXTRA, GROUP = "extra", "group"

_MOST_SELECTIONS = 64
_EXTRA_TEST = re.compile(r"""\bextra *(==|!=) *['"]([^'"]*)['"]""")
_DEVICE_SUFFIX = re.compile(r"-(cpu|gpu|rocm|macos)$")


class Option(NamedTuple):
    """Something that a user may choose to install."""

    kind: str  # such as EXTRA or GROUP
    name: str
    owner: str = ""  # the project that has it, in a workspace


class Selection(NamedTuple):
    """Some options that are installed together."""

    label: str
    options: frozenset[Option]
    is_secondary: bool = False  # as for a Lock

    def names(self, kind: str) -> frozenset[str]:
        return frozenset(option.name for option in self.options if option.kind == kind)


def selections_among(
    options: Sequence[Option], conflicts: Sequence[Collection[Option]]
) -> list[Selection]:
    """Returns each way to install as many options as can be, with one of each conflict at most.

    If there is a conflict, a user may also take neither side, and so get other releases again.
    """
    contested: dict[Option, None] = {}
    for conflict in conflicts:
        contested.update(dict.fromkeys(conflict))
    free = frozenset(options).difference(contested)
    labels = labels_of(contested)
    selections = []
    for chosen in _largest_sets(conflicts):
        label = ",".join(labels[option] for option in contested if option in chosen)
        selections.append(Selection(label, free | chosen))
    if not contested:
        return selections
    groups = frozenset(option for option in free if option.kind != EXTRA)
    if groups != free:
        selections.append(
            Selection("without " + " or ".join(labels.values()), free, is_secondary=True)
        )
    selections.append(Selection("no extras", groups, is_secondary=True))
    return selections


def labels_of(options: Collection[Option]) -> dict[Option, str]:
    """Returns the name to show for each. An extra and a group may have the same one."""
    names = [option.name for option in options]
    labels = {}
    for option in options:
        if names.count(option.name) == 1:
            labels[option] = option.name
        elif len({other.owner for other in options}) == 1:
            labels[option] = f"{option.kind} {option.name}"
        else:
            labels[option] = f"{option.owner} {option.kind} {option.name}"
    return labels


def _largest_sets(conflicts: Sequence[Collection[Option]]) -> list[frozenset[Option]]:
    rivals_of: dict[Option, set[Option]] = {}
    for conflict in conflicts:
        for option in conflict:
            rivals_of.setdefault(option, set()).update(conflict)
    largest = [frozenset[Option]()]
    for option, rivals in rivals_of.items():
        with_option = [(chosen - rivals) | {option} for chosen in largest]
        candidates = dict.fromkeys([*largest, *with_option])
        largest = []
        for chosen in candidates:
            if not any(chosen < other for other in candidates):
                largest.append(chosen)
        del largest[_MOST_SELECTIONS:]
    return largest


def sibling_conflicts(names: Mapping[Option, Iterable[str]]) -> list[tuple[Option, Option]]:
    """Pairs the options that name two forms of one package, as `tensorflow-cpu` and `tensorflow`.

    Those install the same files, so the options are alternatives even if no file says so.
    """
    forms: dict[str, dict[Option, set[str]]] = {}
    for option, its_names in names.items():
        for name in its_names:
            forms.setdefault(family_of(name), {}).setdefault(option, set()).add(name)
    conflicts = []
    for by_option in forms.values():
        for first, second in combinations(by_option, 2):
            if by_option[first] != by_option[second]:
                conflicts.append((first, second))
    return conflicts


def family_of(name: str) -> str:
    """`tensorflow` for `tensorflow-cpu`."""
    return _DEVICE_SUFFIX.sub("", name)


def negated_extras(markers: Iterable[str]) -> list[Option]:
    """Returns the extras that some marker asks to be left out, as `extra != "gpu"` does."""
    found = {}
    for marker in markers:
        for operator, name in _EXTRA_TEST.findall(marker):
            if operator == "!=":
                found[Option(EXTRA, normalise(name))] = True
    return list(found)


@cache
def given_extras(marker: str | None, chosen: frozenset[str]) -> Marker | None:
    """Parses a marker, and settles its tests of which extras are chosen.

    `packaging` compares `extra` with one name. uv and Poetry ask whether it is among those chosen.
    """

    def settle(test: re.Match[str]) -> str:
        is_true = (normalise(test[2]) in chosen) == (test[1] == "==")
        return "os_name != ''" if is_true else "os_name == ''"

    return Marker(_EXTRA_TEST.sub(settle, marker)) if marker else None
