"""Looks the pins of a Stack up in the catalog."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Pin, Stack
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.requirements import applicable, needs_extra, required_name
from abicheck_ops.versions import Channel, Release, allows


class Gap(Enum):
    """Why the catalog cannot speak for a pin."""

    UNNAMED = auto()  # a URL or a path, of who knows what
    URL = auto()
    SOURCE_ONLY = auto()
    BUILT_FROM_SOURCE = auto()
    SEVERAL_VERSIONS = auto()
    RANGE = auto()
    OTHER_BUILD = auto()  # it has a local version, such as `+cpu`, or is conda's
    OTHER_INDEX = auto()
    OTHER_DISTRIBUTION = auto()  # of a framework, such as tensorflow-gpu
    NEWER = auto()
    OTHER_PROCESSOR = auto()
    EARLIER_PATCH = auto()
    ABSENT = auto()
    OTHER_PYTHON = auto()  # It is judged all the same, by its wheel for the nearest Python.


class Entry(NamedTuple):
    """The pin of a framework or an op package, and what the catalog has for it."""

    pin: Pin
    framework: Framework | None = None  # if it is a pin of one
    published: Published | None = None  # the very release that it will install
    gap: Gap | None = None
    nearby: Sequence[Published] = ()  # the releases that show the gap, such as the newest


class Lookup:
    """The pins of a Stack, sorted into catalogued builds, catalogued op packages, and the rest."""

    def __init__(self, stack: Stack, catalog: Catalog) -> None:
        self._stack = stack
        self._catalog = catalog
        self.entries: dict[str, Entry] = {}  # by name
        self.unnamed = [Entry(pin, gap=Gap.UNNAMED) for pin in stack.pins if not pin.name]
        wanted = _by_name(pin for pin in stack.pins if pin.name)
        constraints = _by_name(stack.constraints)
        names = [name for name in wanted if catalog.knows(name)]
        for name in names:  # It grows, since a constraint binds what a pin brings in too.
            entry = self._look_up(self._merged([*wanted.get(name, ()), *constraints.get(name, ())]))
            self.entries[name] = entry
            if entry.published and constraints:
                brought = _required_names(entry.published).intersection(constraints)
                names += sorted(filter(catalog.knows, brought.difference(names)))
        self._drop_parts_of_builds()
        self.exact: dict[str, Release] = {}  # of every name that is pinned to one release
        for pin in (*stack.constraints, *stack.pins):
            if release := pin.release:
                self.exact[pin.name] = release

    @property
    def builds(self) -> list[Build]:
        """The catalogued builds that the Stack pins."""
        builds = []
        for entry in self.entries.values():
            if entry.framework and entry.published:
                catalogued = self._catalog.builds_of(entry.framework, self._stack.machine)
                builds.append(catalogued.by_release[entry.published.release])
        return builds

    @property
    def op_packages(self) -> list[Published]:
        entries = self.entries.values()
        return [entry.published for entry in entries if entry.published and not entry.framework]

    def pins_framework(self, framework: Framework) -> bool:
        return any(entry.framework is framework for entry in self.entries.values())

    def implied_builds(self, framework: Framework) -> list[Build]:
        """For several op packages and no pin of their framework: the builds that they all require.

        If there is none, they are all tried on the fewest that one requires, to show why.
        """
        ranges = []
        for published in self.op_packages:
            requires = applicable(published.requires, self._stack.target)
            if framework.module in requires:
                ranges.append(requires[framework.module])
        if len(ranges) < 2 or self.pins_framework(framework):
            return []
        builds = self._catalog.builds_of(framework, self._stack.machine).named(framework.module)
        allowed = []
        for versions in ranges:
            allowed.append([build for build in builds if allows(versions, build.version)])
        shared = [build for build in builds if all(build in some for some in allowed)]
        return shared or min(filter(None, allowed), key=len, default=[])

    def _merged(self, group: Sequence[Pin]) -> Pin:
        """Joins the pins of one name, since an installer must meet them all at once."""
        merged, *others = sorted(group, key=lambda pin: not (pin.url or pin.release))
        is_locked = self._stack.pins_file is not None and self._stack.pins_file.is_locked
        for pin in others:
            versions = merged.versions & pin.versions
            if versions.is_unsatisfiable() and not is_locked:
                raise pin.place.error(f"no version meets both {pin} and {merged} ({merged.place})")
            merged = merged._replace(versions=versions)
        return merged

    def _look_up(self, pin: Pin) -> Entry:
        target = self._stack.target
        entry = Entry(pin, self._catalog.framework_named(pin.name))
        if gap := self._gap_in(pin, entry.framework):
            return entry._replace(gap=gap)
        published = self._catalog.published(pin.name)
        matching = [release for release in published if allows(pin.versions, release.version)]
        for release in matching:
            if release.architecture != target.architecture:
                continue
            if target.is_guessed or release.has_wheel_for(target.pythons):
                return entry._replace(published=release)
            return entry._replace(published=release, gap=Gap.OTHER_PYTHON, nearby=[release])
        if matching:
            return entry._replace(gap=Gap.OTHER_PROCESSOR, nearby=matching)
        assert pin.release is not None
        gap, nearby = self._absence(pin.release)
        return entry._replace(gap=gap, nearby=nearby)

    def _gap_in(self, pin: Pin, framework: Framework | None) -> Gap | None:
        """Returns what the pin alone shows, with no look at the releases."""
        if pin.url:
            return Gap.URL
        if self._catalog.known_package(pin.name).wheels == "none":
            return Gap.SOURCE_ONLY
        if framework and pin.name not in framework.catalogued:
            return Gap.OTHER_DISTRIBUTION
        if pin.is_built:
            return Gap.BUILT_FROM_SOURCE
        if pin.versions.is_unsatisfiable():
            return Gap.SEVERAL_VERSIONS
        if pin.release is None:
            return Gap.RANGE
        if "+" in str(pin.versions) or pin.channel is not Channel.PYPI:
            return Gap.OTHER_BUILD
        if self._may_come_from_variant_index(pin):
            return Gap.OTHER_INDEX
        return None

    def _may_come_from_variant_index(self, pin: Pin) -> bool:
        known = self._catalog.known_package(pin.name)
        for framework in self._catalog.frameworks:
            is_its_op = known.has_variants and known.framework == framework.key
            has_variants = is_its_op or framework.distributions.fullmatch(pin.name)
            if has_variants and framework.variant_index:
                return any(map(framework.variant_index.search, pin.indexes))
        return False

    def _absence(self, release: Release) -> tuple[Gap, Sequence[Published]]:
        """For an exact pin that matches no release: why, and the releases beside it."""
        if newest := self._catalog.newest_before(release):
            return Gap.NEWER, [newest]
        published = self._catalog.published_for(release.name, self._stack.target.architecture)
        published = published or self._catalog.published(release.name)
        earlier = [other for other in published if other.release.version < release.version]
        later = published[len(earlier) :][:1]
        has_last_patches = self._catalog.known_package(release.name).wheels == "last-patch"
        if has_last_patches and later and later[0].release.minor == release.minor:
            return Gap.EARLIER_PATCH, later
        return Gap.ABSENT, [*earlier[-1:], *later]

    def _drop_parts_of_builds(self) -> None:
        """Some aarch64 `tensorflow` wheels only require another distribution, with the files."""
        for entry in list(self.entries.values()):
            for part in entry.published.includes if entry.published else ():
                self.entries.pop(required_name(part), None)


def _required_names(published: Published) -> set[str]:
    return {required_name(line) for line in published.requires if not needs_extra(line)}


def _by_name(pins: Iterable[Pin]) -> dict[str, list[Pin]]:
    groups: dict[str, list[Pin]] = {}
    for pin in pins:
        groups.setdefault(pin.name, []).append(pin)
    return groups
