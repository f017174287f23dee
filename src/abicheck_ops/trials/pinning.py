"""Looks the pins of a requirements file or a lock file up in the catalog."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from packaging.version import InvalidVersion, Version

from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.distributions import normalise
from abicheck_ops.environments.input import Input
from abicheck_ops.environments.paths import is_constraints_name
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.claim import name_and_range
from abicheck_ops.packages.requirements import allows, applicable
from abicheck_ops.pins.lock import Pin
from abicheck_ops.trials.gaps import Gap, Unjudged
from abicheck_ops.trials.session import Session
from abicheck_ops.trials.target import choose_target, is_for_linux


class Pinned:
    """A lock, sorted into catalogued builds, catalogued op packages, and the rest."""

    def __init__(
        self, source: Input, python: str | None, architecture: str | None, session: Session
    ) -> None:
        assert source.lock is not None
        lock, self._session, self._catalog = source.lock, session, session.catalog
        self.target = choose_target(
            source.label, lock, python, architecture, self._matters, session
        )
        self.builds: dict[Build, Pin] = {}
        self.unjudged: list[Unjudged] = []
        self.pins: dict[str, Pin] = {}  # of each framework and op package, by name
        self.releases: dict[str, Published] = {}  # those of them that are catalogued
        self.relock = lock.relock
        self.only_constrains = is_constraints_name(source.label)
        self._packages: list[Published] = []

        pins = list(filter(is_for_linux, lock.pins(self.target.markers)))
        constraints = _by_name(lock.constraints(self.target.markers))
        self.unjudged += (Unjudged(pin, Gap.UNNAMED, self.target) for pin in pins if not pin.name)
        wanted = _by_name(pin for pin in pins if pin.name)
        names = list(wanted)
        self.others = sum(not self._matters(wanted[name][0]) for name in names if name != "numpy")
        for name in names:  # It grows, since a constraint binds what a pin brings in too.
            group = [*wanted.get(name, ()), *constraints.get(name, ())]
            if self._matters(group[0]) and (release := self._look_up(group)):
                required = (line for line in release.requires if "extra" not in line)
                needs = {normalise(name_and_range(line)[0]) for line in required}
                names += sorted(needs.intersection(constraints).difference(names))
        self._drop_parts_of_builds()
        named = {build.framework for build in self.builds} | {it.framework for it in self.unjudged}
        unnamed = (framework for framework in session.frameworks if framework not in named)
        self.implied = [build for framework in unnamed for build in self._implied(framework)]

        exact = (pin for group in (*constraints.values(), *wanted.values()) for pin in group)
        self.versions = {pin.name: pin.version for pin in exact if pin.version}
        others = (pin for pin in pins if pin.name and not self._matters(pin))
        self.other_ranges = [str(pin) for pin in others if pin.versions and not pin.version]
        self.numpy = self.versions.get("numpy")
        self.inputs = [
            session.op_inputs.input(release, self.target.python, source.label, self.numpy)
            for release in self._packages
        ]

    def _framework_of(self, name: str) -> Framework | None:
        return next((f for f in self._session.frameworks if f.distributions.fullmatch(name)), None)

    def _matters(self, pin: Pin) -> bool:
        return pin.name in self._catalog.op_packages or self._framework_of(pin.name) is not None

    def _look_up(self, group: Sequence[Pin]) -> Published | None:
        """Files the pins of one name under builds, packages or unjudged."""
        pin, target = self._merged(group), self.target
        framework = self._framework_of(pin.name)
        self.pins[pin.name] = pin
        if gap := self._gap_in(pin, framework):
            self.unjudged.append(Unjudged(pin, gap, target, framework))
            return None
        published = self._catalog.published(pin.name)
        matching = [it for it in published if pin.versions.contains(it.version, prereleases=True)]
        release = next((it for it in matching if it.architecture == target.architecture), None)
        if release is None:
            gap, shown = (Gap.OTHER_PROCESSOR, matching) if matching else self._absence(pin)
            self.unjudged.append(Unjudged(pin, gap, target, framework, shown))
            return None
        self.releases[pin.name] = release
        if target.is_stated and not release.has_wheel_for([target.python]):
            self.unjudged.append(Unjudged(pin, Gap.OTHER_PYTHON, target, None, [release]))
        if framework:
            releases = self._catalog.releases(framework, machine_number(target.architecture))
            self.builds.update({b: pin for b, its in releases.published.items() if its is release})
        else:
            self._packages.append(release)
        return release

    def _merged(self, group: Sequence[Pin]) -> Pin:
        """An installer must meet them all at once."""
        merged, *others = sorted(group, key=lambda pin: not (pin.url or pin.version))
        for pin in others:
            versions = merged.versions & pin.versions
            if versions.is_unsatisfiable() and self.relock is None:
                raise pin.place.error(f"no version meets both {pin} and {merged} ({merged.place})")
            merged = merged._replace(versions=versions)
        return merged

    def _gap_in(self, pin: Pin, framework: Framework | None) -> Gap | None:
        """What the pin alone shows, with no look at the releases."""
        known = self._catalog.known_package(pin.name)
        its_framework = framework or next(
            (f for f in self._session.frameworks if f.key == known.framework), None
        )
        other_index = its_framework and its_framework.variant_index
        has_variants = framework is not None or known.has_variants
        if pin.url:
            return Gap.URL
        if known.wheels == "none":
            return Gap.SOURCE_ONLY
        if framework and pin.name not in framework.catalogued:
            return Gap.OTHER_DISTRIBUTION
        if pin.is_built:
            return Gap.BUILT_FROM_SOURCE
        if pin.versions.is_unsatisfiable():
            return Gap.SEVERAL_VERSIONS
        if pin.version is None:
            return Gap.RANGE
        if "+" in str(pin.versions):
            return Gap.OTHER_BUILD
        if other_index and has_variants and any(map(other_index.search, pin.indexes)):
            return Gap.OTHER_INDEX
        return None

    def _absence(self, pin: Pin) -> tuple[Gap, Sequence[Published]]:
        """For an exact pin that matches no release: why, and the releases beside it."""
        published = self._catalog.published(pin.name)
        own = [it for it in published if it.architecture == self.target.architecture] or published
        if newest := self._catalog.newest_before(pin.name, pin.version or ""):
            return Gap.NEWER, [newest]
        try:
            version = Version(pin.version or "")
        except InvalidVersion:
            return Gap.ABSENT, ()
        earlier = [it for it in own if Version(it.version) < version]
        later = own[len(earlier) :][:1]
        has_last_patches = self._catalog.known_package(pin.name).wheels == "last-patch"
        if (
            has_last_patches
            and later
            and Version(later[0].version).release[:2] == version.release[:2]
        ):
            return Gap.EARLIER_PATCH, later
        return Gap.ABSENT, [*earlier[-1:], *later]

    def _implied(self, framework: Framework) -> list[Build]:
        """For several op packages and no pin of their framework: the builds that they all require.

        If there is none, they are all tried on the first one's, which shows the conflict.
        """
        python, architecture, _ = self.target
        bounds = (applicable(tuple(it.requires), architecture, python) for it in self._packages)
        ranges = [its[framework.module] for its in bounds if framework.module in its]
        if len(ranges) < 2:
            return []
        releases = self._catalog.releases(framework, machine_number(architecture))
        builds = [build for build in releases.builds if build.name == framework.module]
        each = [[build for build in builds if allows(span, build.version)] for span in ranges]
        shared = [build for build in builds if all(build in allowed for allowed in each)]
        return shared or min(filter(None, each), key=len, default=[])

    def _drop_parts_of_builds(self) -> None:
        """Some aarch64 `tensorflow` wheels only require another distribution, with the files."""
        parts = {
            part.partition("==")[0]
            for build in self.builds
            for part in self._catalog.releases_beside(build).published[build].includes
        }
        self.unjudged = [unjudged for unjudged in self.unjudged if unjudged.pin.name not in parts]
        self.pins = {name: pin for name, pin in self.pins.items() if name not in parts}


def _by_name(pins: Iterable[Pin]) -> dict[str, list[Pin]]:
    groups: dict[str, list[Pin]] = {}
    for pin in pins:
        groups.setdefault(pin.name, []).append(pin)
    return groups
