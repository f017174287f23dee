"""Works out what a file's installer commands leave installed, so that ranges can be judged.

Each range of a catalogued name becomes a pin of the release that an installer would pick. So do the
frameworks, op packages and NumPy that those releases bring in.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.lookup import by_name, merged
from abicheck_ops.catalog.wheel_names import release_in_wheel_name
from abicheck_ops.environments.stack import Command, Omission, Pick, Pin, Place, Stack
from abicheck_ops.packages.requirements import Bounds, applicable, joined
from abicheck_ops.pins.resolver import Candidate, Resolver
from abicheck_ops.versions import Channel, Release, allows, minor_numbers, overlap

# The catalog has only the metadata of these, for picks. Many packages limit SciPy, and each
# release of that limits NumPy.
LISTED_FOR_PICKS = ("numpy", "scipy")
_NUMPY = "numpy"


def with_picks(stack: Stack, catalog: Catalog) -> Stack:
    file = stack.pins_file
    if file is None or file.is_locked:
        return stack
    installed: dict[str, Pin] = {}
    unnamed = [pin for pin in stack.pins if not pin.name]
    named = sorted((pin for pin in stack.pins if pin.name), key=lambda pin: pin.command.number)
    for _, group in groupby(named, lambda pin: pin.command.number):
        pins = list(group)
        command = pins[0].command
        if command.replaces_all:
            installed = {}
        if command.uninstalls:
            for pin in pins:
                installed.pop(pin.name, None)
            continue
        run = _Run(pins, installed, stack, catalog)
        installed.update(run.outcome())
        if run.is_refused and command.number < named[-1].command.number:
            text = "the installer cannot meet this command's pins, so later ones were not followed"
            file = file._replace(omissions=[*file.omissions, Omission(pins[0].place, text, False)])
            break
    return replace(stack, pins=[*installed.values(), *unnamed], pins_file=file)


class _Run:
    """One run of an installer, in an environment that already has the `installed` pins."""

    def __init__(
        self, pins: Sequence[Pin], installed: Mapping[str, Pin], stack: Stack, catalog: Catalog
    ) -> None:
        assert stack.pins_file is not None
        self._stack = stack
        self._file = stack.pins_file
        self._catalog = catalog
        self._installed = installed
        self._command: Command = pins[0].command
        self._on_disk = {pin.name for pin in pins if pin.on_disk}
        self._constraints = {}
        for name, group in by_name(stack.constraints).items():
            own = [pin for pin in group if pin.command.number == self._command.number]
            if own:
                self._constraints[name] = merged(own, is_locked=True)
        self._named: dict[str, Pin] = {}
        for name, group in by_name(pins).items():
            self._named[name] = self._merged(group)
        self._is_conda = pins[0].channel is Channel.CONDA
        self._brings = self._command.resolves and not self._file.only_constrains
        self._candidates = cache(self._find_candidates)
        asked = {name: pin.versions for name, pin in self._named.items()}
        self._resolved = Resolver(asked, self._candidates).resolve()
        self.is_refused = self._resolved is None and not self._is_conda

    def _merged(self, pins: list[Pin]) -> Pin:
        name = pins[0].name
        if not self._is_chosen(name):
            return merged(pins, is_locked=True)
        if constraint := self._constraints.get(name):
            if name in self._command.overridden:
                return pins[0]._replace(versions=constraint.versions, place=constraint.place)
            pins = [*pins, constraint]
        return merged(pins)

    def _is_chosen(self, name: str) -> bool:
        """Whether it is a name that the check looks at, or that limits one."""
        is_listed = name in LISTED_FOR_PICKS or self._catalog.knows(name)
        return is_listed or name in self._on_disk or self._is_plain(name)

    def _is_plain(self, name: str) -> bool:
        """Whether it has no ops, and some release of it has been read all the same."""
        return self._catalog.has_stored(name) and not self._catalog.knows(name)

    def outcome(self) -> dict[str, Pin]:
        """Returns the pins that the run adds or changes."""
        chosen = self._resolved or self._each_on_its_own()
        fixed = self._fixed(chosen)
        pins = dict(self._named)
        for name, candidate in chosen.items():
            if candidate.release is None:
                continue
            is_open = name not in self._named or self._named[name].release is None
            if self._stays(name, candidate):
                pins.pop(name, None)
            elif is_open and (pin := self._picked(candidate.release, chosen, name in fixed)):
                pins[name] = pin
        return pins

    def _each_on_its_own(self) -> Mapping[str, Candidate]:
        """The installer refuses the file. The check shows why, on the releases that come nearest.

        A requirement that only the catalog cannot meet is no fault, and so it picks nothing.
        """
        chosen: dict[str, Candidate] = {}
        required: Bounds = {}
        waiting = sorted(self._named, key=lambda name: self._named[name].release is None)
        for name in waiting:  # It grows by the framework that each choice requires.
            candidates = self._candidates(name)
            if name in chosen or not candidates:
                continue
            fitting = []
            for candidate in candidates:
                if candidate.release is None or allows(required.get(name), candidate.release.text):
                    fitting.append(candidate)
            pin = self._pin_for(name)
            is_contradicted = not overlap(pin.versions, required.get(name, SpecifierSet()))
            if fitting or is_contradicted or pin.release:
                chosen[name] = (fitting or candidates)[0]
                required = joined(required, chosen[name].requires)
                waiting += filter(self._catalog.framework_named, chosen[name].requires)
        return chosen

    # What there is to choose among

    def _pin_for(self, name: str) -> Pin:
        if name in self._named:
            return self._named[name]
        constraint = self._constraints.get(name)
        if constraint:
            return constraint._replace(indexes=self._command.indexes)
        return Pin(name, SpecifierSet(), indexes=self._command.indexes, command=self._command)

    def _find_candidates(self, name: str) -> list[Candidate] | None:
        if not self._is_chosen(name) or not (name in self._named or self._is_brought_in(name)):
            return None
        present = self._installed.get(name)
        pin = self._pin_for(name)
        if present and not (pin.url or (self._command.upgrades and name in self._named)):
            release = release_in_wheel_name(present) or present.release
            if release is None or allows(pin.versions, release.text):
                return [self._candidate_for(release), *self._listed(name)]
        return self._listed(name)

    def _is_brought_in(self, name: str) -> bool:
        """Whether a release that requires this name gets a release of it that matters."""
        if not self._brings or self._catalog.known_package(name).optional:
            return False
        # A requirement on `tensorflow` is taken to be met by `tensorflow-cpu`.
        framework = self._catalog.framework_named(name)
        others = {*self._named, *self._installed} - {name}
        return framework is None or not any(map(framework.distributions.fullmatch, others))

    def _listed(self, name: str) -> list[Candidate]:
        """Returns the releases that the installer can take for a name, newest first."""
        pin, target = self._pin_for(name), self._stack.target
        if pin.on_disk:
            return [Candidate(pin.on_disk.release, self._requires(pin.on_disk.requirements))]
        if (
            pin.url
            and not pin.record
            and not ((release := release_in_wheel_name(pin)) and release.label)
        ):
            return [Candidate(release_in_wheel_name(pin))]  # Its metadata may not be PyPI's.
        if pin.url or pin.release:
            return [self._candidate_for(release_in_wheel_name(pin) or pin.release)]
        variants = self._catalog.variants_for(name)
        is_unreleased = variants.has(name) and any(map(variants.has_unreleased_builds, pin.indexes))
        candidates = []
        for published in reversed(self._catalog.published_for(name, target.architecture)):
            as_installed = published.as_installed_on(target.pythons)
            has_wheel = self._is_conda or as_installed.has_wheel_for(target.pythons)
            if published.is_yanked or not has_wheel or pin.is_built or is_unreleased:
                continue
            if published.release.label and not (pin.indexes or self._catalog.remote):
                continue  # PyPI has no such wheel.
            release = variants.build_for(pin, published)
            if release and allows(pin.versions, release.text):
                candidates.append(Candidate(release, self._requires(published.requires)))
        if not candidates or self._is_plain(name):  # It has more releases than have been read.
            candidates.append(Candidate(None))
        return candidates

    def _candidate_for(self, release: Release | None) -> Candidate:
        target = self._stack.target
        published = release and self._catalog.stored_as(release, target)
        # Someone's own build need not require what PyPI's does.
        if release and not published and release.label in ("", release.variant.label):
            published = self._catalog.find(release, target.architecture)
        return Candidate(release, self._requires(published.requires if published else ()))

    def _requires(self, lines: Sequence[str]) -> Bounds:
        if not (self._command.resolves or self._is_conda):
            return {}
        bounds = {}
        for name, versions in applicable(lines, self._stack.target).items():
            if name in self._command.overridden:
                bounds[name] = SpecifierSet()
            elif not self._is_conda or self._catalog.framework_named(name):
                bounds[name] = versions  # conda has its own metadata, which is alike only in those.
        return bounds

    # What was chosen

    def _stays(self, name: str, candidate: Candidate) -> bool:
        """Whether it is the release that an earlier run installed."""
        present = self._installed.get(name)
        if present is None or self._pin_for(name).url:
            return False
        if self._command.upgrades and name in self._named:
            return False
        return candidate.release == (release_in_wheel_name(present) or present.release)

    def _picked(
        self, release: Release, chosen: Mapping[str, Candidate], is_fixed: bool
    ) -> Pin | None:
        name, pin = release.name, self._pin_for(release.name)
        if pin.url or (name in LISTED_FOR_PICKS and (name != _NUMPY or self._is_conda)):
            return None
        brought_by, is_exact = "", False
        if name not in self._named:
            requirer = next(other for other in chosen if name in chosen[other].requires)
            brought_by = str(chosen[requirer].release)
            is_exact = not Pin(name, chosen[requirer].requires[name] & pin.versions).is_range
            if name not in self._constraints:
                pin = pin._replace(place=self._place_of(requirer, chosen))
        doubt = "" if is_fixed else self._doubt(name)
        earlier = self._installed.get(name)
        replaces = earlier if earlier and not earlier.is_range else None
        pick = Pick(pin.versions, brought_by, is_exact, doubt, replaces)
        versions = SpecifierSet(f"=={release.text}")
        return pin._replace(versions=versions, pick=pick)

    def _place_of(self, name: str, chosen: Mapping[str, Candidate]) -> Place:
        """Returns the line that brings a name in. A release comes after whatever requires it."""
        while name not in self._named:
            name = next(other for other in chosen if name in chosen[other].requires)
        return self._named[name].place

    def _fixed(self, chosen: Mapping[str, Candidate]) -> set[str]:
        """Returns the names whose minor release follows from the file, whatever else it pins."""
        fixed: set[str] = set()
        bounds: Bounds = {}
        for _ in chosen:
            for name in chosen.keys() - fixed:
                minors = set()
                for release, _requires in self._candidates(name) or ():
                    if release and allows(bounds.get(name), release.text):
                        minors.add(minor_numbers(release.text)[: 1 if name == _NUMPY else 2])
                if len(minors) < 2:
                    fixed.add(name)
                    bounds = joined(bounds, chosen[name].requires)
        return fixed

    def _doubt(self, name: str) -> str:
        """Says what may make the installer pick an older release than the catalog alone shows."""
        if self._is_conda:
            return f"conda picks another {name}"
        for omission in self._file.omissions:
            if omission.may_hold_framework and not self._command.upgrades:
                return f"another {name} is there already ({omission.place})"
        framework = self._catalog.framework_named(name)
        held = framework.module if framework else name
        for pin in (*self._named.values(), *self._installed.values(), *self._unnamed()):
            # Many packages limit NumPy or a framework, but few besides op packages limit another.
            is_likely = framework or name == _NUMPY or self._catalog.knows(pin.name) or not pin.name
            if is_likely and self._may_hold_back(pin, held):
                return f"{pin} ({pin.place}) holds {name} back"
        return ""

    def _unnamed(self) -> list[Pin]:
        return [pin for pin in self._stack.pins if not pin.name]

    def _may_hold_back(self, pin: Pin, name: str) -> bool:
        if pin.name in (name, _NUMPY) or (pin.pick and pin.pick.brought_by):
            return False
        is_built_for_each = self._catalog.known_package(pin.name).wheels in ("none", "elsewhere")
        if is_built_for_each and name != _NUMPY:
            return False  # It is made to be compiled for whichever framework is there.
        is_plain = self._is_plain(pin.name) and pin.name not in LISTED_FOR_PICKS
        if pin.url or (pin.record and not is_plain):
            return not (pin.on_disk or (pin.record and not self._is_plain(pin.name)))
        if not is_plain and (published := self._catalog.published(pin.name)):
            return not any(allows(pin.versions, release.version) for release in published)
        harmless = self._catalog.neutral.get(pin.name, {name: None}).get(name, "")
        return harmless is None or not overlap(pin.versions, SpecifierSet(harmless))
