"""A project's requirements, its extras and groups, and where its tool takes each package from."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Command, Omission, Pin
from abicheck_ops.pins.extras import (
    EXTRA,
    Option,
    Selection,
    given_extras,
    labels_of,
    negated_extras,
    selections_among,
    sibling_conflicts,
)
from abicheck_ops.pins.lock import Lock, Markers, files_at, holds
from abicheck_ops.versions import overlap


class Entry(NamedTuple):
    """One requirement."""

    pin: Pin
    marker: str = ""
    extras: Sequence[str] = ()  # of the package that it names
    has_own_index: bool = False  # whether the Pin's indexes replace the project's

    def applies(self, markers: Markers, extras: frozenset[str]) -> bool:
        """`extras` are those that are chosen, of the project that has this requirement."""
        return holds(given_extras(self.marker, extras), markers, self.pin.place)


class Binding(NamedTuple):
    """A setting that gives a requirement, which is listed elsewhere, its index or its URL."""

    entry: Entry
    option: Option | None = None  # that must be chosen


class Inclusion(NamedTuple):
    """An option that another brings with it, as `all = ["project[gpu]"]` brings `gpu`."""

    option: Option
    marker: str = ""


@dataclass
class Project:
    """In its mappings, None stands for the requirements that are always installed."""

    name: str = ""
    entries: dict[Option | None, list[Entry]] = field(default_factory=lambda: {None: []})
    inclusions: dict[Option | None, list[Inclusion]] = field(default_factory=dict)
    conflicts: list[Collection[Option]] = field(default_factory=list)
    bindings: list[Binding] = field(default_factory=list)
    constraints: list[Entry] = field(default_factory=list)
    overrides: list[Entry] = field(default_factory=list)
    built: Collection[str] = ()  # the names that must be built from source
    command: Command = field(default_factory=Command)
    pythons: Sequence[SpecifierSet] = ()
    environments: Sequence[str] = ()
    omissions: list[Omission] = field(default_factory=list)
    # uv, Poetry, PDM and Pipenv choose one set of releases for all extras and groups. pip chooses
    # for those that it is asked to install.
    resolves_all_together: bool = False
    how_to_change: str = ""

    def add(self, option: Option | None, entries: Sequence[Entry]) -> None:
        self.entries.setdefault(option, []).extend(entries)

    def locks(self) -> dict[str, Lock]:
        locks = {}
        for selection in self.selections():
            locks[selection.label] = Lock(
                partial(self._pins, selection),
                partial(self._constraints, selection),
                self.pythons,
                list(filter(None, (given_extras(text, frozenset()) for text in self.environments))),
                is_locked=False,
                how_to_change=self.how_to_change,
                omissions=self.omissions,
                lists_pins=bool(self.entries[None]),
                is_secondary=selection.is_secondary,
            )
        return locks

    # Which options are installed together

    def selections(self) -> list[Selection]:
        options = []
        for option in filter(None, self.entries):
            if not self._are_declared_rivals(option, option):  # It may include both sides.
                options.append(option)
        if self.resolves_all_together:
            return selections_among(options, self._conflicts_among(options))
        selections = [Selection("", frozenset())]
        for option, label in labels_of(options).items():
            selections.append(Selection(label, frozenset([option]), is_secondary=True))
        return selections

    def _conflicts_among(self, options: Sequence[Option]) -> list[Collection[Option]]:
        entries = {option: self._entries_under([option]) for option in options}
        names = {option: [entry.pin.name for entry in entries[option]] for option in options}
        conflicts: list[Collection[Option]] = []
        for first, second in combinations(options, 2):
            is_declared = self._are_declared_rivals(first, second)
            if is_declared or _contradict(entries[first], entries[second]):
                conflicts.append((first, second))
        conflicts += sibling_conflicts(names)
        markers = [binding.entry.marker for binding in self.bindings]
        for listed in self.entries.values():
            markers += (entry.marker for entry in listed)
        if negated := [option for option in negated_extras(markers) if option in options]:
            conflicts.append(negated)
        return conflicts

    def _are_declared_rivals(self, first: Option, second: Option) -> bool:
        if not self.conflicts:
            return False
        brought = self._brought_by([first, second])
        return any(len(brought.keys() & set(conflict)) > 1 for conflict in self.conflicts)

    def _brought_by(self, options: Collection[Option | None]) -> dict[Option | None, str]:
        """Returns these options and all that they include, each with the marker on the way."""
        brought = dict.fromkeys(options, "")
        waiting = list(brought)
        for option in waiting:
            for included, marker in self.inclusions.get(option, ()):
                if included not in brought:
                    brought[included] = all_of(brought[option], marker)
                    waiting.append(included)
        return brought

    def _entries_under(self, options: Collection[Option | None]) -> list[Entry]:
        """Returns the requirements of these options, in the order in which they are written."""
        brought = self._brought_by(options)
        entries = []
        for option, listed in self.entries.items():
            if option in brought:
                for entry in listed:
                    entries.append(entry._replace(marker=all_of(brought[option], entry.marker)))
        return entries

    # What a selection installs

    def requirements(self, selection: Selection, markers: Markers) -> list[Entry]:
        """Returns the requirements whose markers hold, each with its index or its URL."""
        chosen = self._brought_by([None, *selection.options])
        extras = Selection("", frozenset(filter(None, chosen))).names(EXTRA)
        bound: dict[str, Entry] = {}
        for entry, option in self.bindings:
            if option in chosen and entry.applies(markers, extras):
                bound.setdefault(entry.pin.name, entry)
        found = []
        for entry in self._overridden(self._entries_under([None, *selection.options])):
            if entry.applies(markers, extras):
                found.append(entry)
                if entry.has_own_index:  # That holds for the other requirements of its name too.
                    any_version = entry.pin._replace(versions=SpecifierSet())
                    bound.setdefault(entry.pin.name, entry._replace(pin=any_version))
        return [_bound(entry, bound.get(entry.pin.name)) for entry in found]

    def _overridden(self, entries: Sequence[Entry]) -> Iterator[Entry]:
        """An override takes the place of each requirement of its name, and of that one's marker."""
        for entry in entries:
            overrides = [other for other in self.overrides if other.pin.name == entry.pin.name]
            yield from overrides or [entry]

    def _pins(self, selection: Selection, markers: Markers) -> list[Pin]:
        pins: list[Pin] = []
        for entry in self.requirements(selection, markers):
            pin = self._pin_of(entry)
            if pin not in pins:  # One line may serve several extras.
                pins.append(pin)
        return pins

    def _constraints(self, selection: Selection, markers: Markers) -> list[Pin]:
        overridden = {entry.pin.name for entry in self.overrides}
        kept = [entry for entry in self.constraints if entry.pin.name not in overridden]
        pins = []
        for entry in (*kept, *self.overrides):
            if entry.applies(markers, selection.names(EXTRA)):
                pins.append(self._pin_of(entry))
        return pins

    def _pin_of(self, entry: Entry) -> Pin:
        overridden = frozenset(override.pin.name for override in self.overrides)
        pin = entry.pin._replace(command=self.command._replace(overridden=overridden))
        if not pin.files:
            pin = pin._replace(files=files_at(pin.url))
        if pin.name in self.built:
            pin = pin._replace(is_built=True)
        if entry.has_own_index or pin.url:
            return pin
        return pin._replace(indexes=self.command.indexes)


def _bound(entry: Entry, binding: Entry | None) -> Entry:
    if binding is None or entry.pin.url:
        return entry
    if binding.pin.url:
        return entry._replace(pin=entry.pin._replace(url=binding.pin.url, versions=SpecifierSet()))
    versions = entry.pin.versions & binding.pin.versions
    if not binding.has_own_index:
        return entry._replace(pin=entry.pin._replace(versions=versions))
    pin = entry.pin._replace(versions=versions, indexes=binding.pin.indexes)
    return entry._replace(pin=pin, has_own_index=True)


def _contradict(some: Sequence[Entry], others: Sequence[Entry]) -> bool:
    """Whether two lists ask, under the same marker, for what cannot both be installed."""
    for first, second in product(some, others):
        if first.pin.name != second.pin.name or first.marker != second.marker:
            continue
        if first.pin.url != second.pin.url and first.pin.url and second.pin.url:
            return True
        if first.has_own_index and second.has_own_index and first.pin.indexes != second.pin.indexes:
            return True
        if not overlap(first.pin.versions, second.pin.versions):
            return True
    return False


def all_of(*markers: str) -> str:
    """Joins markers, of which any may be empty."""
    given = [marker for marker in markers if marker]
    if len(given) == 1:
        return given[0]
    return " and ".join(f"({marker})" for marker in given)
