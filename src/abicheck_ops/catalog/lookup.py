"""Looks the pins of a Stack up in the catalog."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.catalog.wheel_names import WheelClaim, claim_of, release_in_wheel_name
from abicheck_ops.environments.distributions import required_name
from abicheck_ops.environments.stack import Pin, Stack
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.requirements import applicable
from abicheck_ops.versions import Channel, Release, allows, normalise

_REPOSITORY = re.compile(r"git\+\w+://[^/]+/[^/]+/([\w-]+)(\.git)?/?(@[^#]*)?$")
_PYPI_FILE = re.compile(r"/packages/\w\w/\w\w/\w{60}/[^/]+$")


class Gap(Enum):
    """Why the catalog cannot speak for a pin."""

    UNNAMED = auto()  # a URL or a path, of who knows what
    URL = auto()
    SOURCE_ONLY = auto()
    BUILT_FROM_SOURCE = auto()
    COMPILED_ON_USE = auto()
    UNREAD = auto()  # it is known by name alone
    NOT_ON_PYPI = auto()
    UNKNOWN_PACKAGE = auto()  # its lock shows that it has native code, and requires a framework
    SEVERAL_VERSIONS = auto()
    RANGE = auto()
    OTHER_BUILD = auto()  # it may have been compiled for another framework than PyPI's build was
    OTHER_DISTRIBUTION = auto()  # of a framework, such as tensorflow-gpu
    NEWER = auto()
    OTHER_PROCESSOR = auto()
    EARLIER_PATCH = auto()
    ABSENT = auto()
    NOT_FETCHED = auto()
    # These two are judged all the same: by the wheel for the nearest Python, or by a stand-in.
    OTHER_PYTHON = auto()
    NOT_ON_INDEX = auto()


_UNCATALOGUED = {"none": Gap.SOURCE_ONLY, "unread": Gap.UNREAD, "elsewhere": Gap.NOT_ON_PYPI}


class Entry(NamedTuple):
    """The pin of a framework or an op package, and what the catalog has for it."""

    pin: Pin
    framework: Framework | None = None  # if it is a pin of one
    release: Release | None = None  # the very build that it will install
    listed: Published | None = None  # PyPI's build of that release
    gap: Gap | None = None
    nearby: Sequence[Published] = ()  # the releases that show the gap, such as the newest
    claim: WheelClaim | None = None  # what it is said to be for, if its files cannot be tried

    @property
    def published(self) -> Published | None:
        """The catalogued release whose files are tried for it."""
        return self.listed if self.gap in (None, Gap.OTHER_PYTHON, Gap.NOT_ON_INDEX) else None


class Lookup:
    """The pins of a Stack, sorted into catalogued builds, catalogued op packages, and the rest."""

    def __init__(self, stack: Stack, catalog: Catalog) -> None:
        self._stack = stack
        self._catalog = catalog
        self._is_locked = stack.pins_file is not None and stack.pins_file.is_locked
        self.entries: dict[str, Entry] = {}  # by name
        pins = [self._with_name(pin) for pin in stack.pins if not pin.on_disk]
        self.unnamed = [Entry(pin, gap=Gap.UNNAMED) for pin in pins if not pin.name]
        named = [pin for pin in pins if pin.name]
        self.plain_packages: list[Entry] = []  # the other pins whose wheels have been read
        for name, group in by_name(named).items():
            if self._is_of_interest(group[0]):
                self.entries[name] = self._look_up(merged(group, self._is_locked))
            elif catalog.has_stored(name) and (stored := self._stored_for(group[0])):
                self.plain_packages.append(Entry(group[0], None, stored.release, stored))
        self._drop_parts_of_builds()
        self._doubt_rebuilt_packages()
        self.exact: dict[str, Release] = {}  # of every name that is pinned to one release
        for pin in (*stack.constraints, *stack.pins):
            if release := pin.release:
                self.exact[pin.name] = release

    @property
    def builds(self) -> list[Build]:
        """The builds that the Stack pins, where the catalog has their releases."""
        builds = []
        for entry in self.entries.values():
            if entry.framework and entry.release and entry.published:
                builds.append(self._catalog.build_of(entry.release, entry.published))
        return builds

    @property
    def op_packages(self) -> list[Entry]:
        """The pins of op packages whose files the catalog has."""
        return [entry for entry in self.entries.values() if entry.published and not entry.framework]

    def pins_framework(self, framework: Framework) -> bool:
        return any(entry.framework is framework for entry in self.entries.values())

    def implied_builds(self, framework: Framework) -> list[Build]:
        """For several op packages and no pin of their framework: the builds that they all require.

        If there is none, they are all tried on the fewest that one requires, to show why.
        """
        ranges = []
        for entry in self.op_packages:
            assert entry.published is not None
            requires = applicable(entry.published.requires, self._stack.target)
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

    def _with_name(self, pin: Pin) -> Pin:
        """A repository that is named after an op package is taken to be that package."""
        repository = None if pin.name else _REPOSITORY.match(pin.url or "")
        name = normalise(repository[1]) if repository else ""
        return pin._replace(name=name) if name in self._catalog.op_packages else pin

    def _is_of_interest(self, pin: Pin) -> bool:
        """Whether it is a framework or an op package. No list need name one that shows it."""
        if self._catalog.knows(pin.name) or self._catalog.failure_of(pin):
            return True
        if pin.record:  # It has been read, and has no op.
            return False
        if not self._catalog.known_package(pin.name).links_framework:
            return False
        if pin.url or (pin.release and pin.release.label):
            claim = self._claim(pin)
            if claim and claim.minors:
                return True
        is_native = bool(pin.wheels) and not any(name.endswith("-any.whl") for name in pin.wheels)
        return is_native and any(map(self._catalog.framework_named, pin.needs))

    def _look_up(self, pin: Pin) -> Entry:
        release = release_in_wheel_name(pin) or pin.release
        entry = Entry(pin, self._catalog.framework_named(pin.name), release)
        if release:
            listed = self._catalog.find(release, self._stack.target.architecture)
            entry = entry._replace(listed=listed)
        if stored := self._stored_for(pin):
            return entry._replace(release=stored.release, listed=stored)
        as_on_index = self._as_on_index(pin)
        gap = self._gap_in(as_on_index, entry.framework)
        entry = entry._replace(gap=gap) if gap else self._find(entry, as_on_index)
        if entry.release and entry.release.label and not entry.framework:  # from its index
            stored = self._catalog.stored_as(entry.release, self._stack.target)
            entry = entry._replace(listed=stored, gap=None) if stored else entry
        if self._catalog.failure_of(pin):
            entry = entry._replace(gap=Gap.NOT_FETCHED)
        if entry.published or entry.framework:
            return entry
        return entry._replace(claim=self._claim(pin) or self._claim_in_metadata(entry))

    def _stored_for(self, pin: Pin) -> Published | None:
        """Returns the release that was fetched for a pin, or that a catalog folder has for it."""
        release, target = release_in_wheel_name(pin) or pin.release, self._stack.target
        if release is None or pin.channel is Channel.CONDA or pin.is_built:
            return None
        if not (pin.record or release.label) and self._catalog.variants_for(pin.name).has(pin.name):
            return None  # Its index decides which build it is.
        return self._catalog.stored_as(release, target, pin.record)

    def _as_on_index(self, pin: Pin) -> Pin:
        """A link to a wheel of PyPI's, or of the framework's own index, is as good as a pin."""
        release = release_in_wheel_name(pin)
        if release is None or pin.url is None:
            return pin
        folder = pin.url.rpartition("/")[0]
        is_on_own_index = self._catalog.variants_for(pin.name).is_own_index(folder)
        is_for_device = release.label != "" and release.label == release.variant.label
        if not (is_for_device or is_on_own_index or _PYPI_FILE.search(pin.url.partition("#")[0])):
            return pin
        return Pin.of(release)._replace(indexes=[folder] if is_on_own_index else ())

    def _gap_in(self, pin: Pin, framework: Framework | None) -> Gap | None:
        """Returns what the pin alone shows, with no look at the releases."""
        known = self._catalog.known_package(pin.name)
        if pin.url:
            return Gap.URL
        if not self._catalog.knows(pin.name):
            return Gap.UNKNOWN_PACKAGE
        if not known.is_catalogued:
            is_plain = not (pin.release and pin.release.label) and pin.channel is Channel.PYPI
            if known.compiles_on_use and is_plain:
                return Gap.COMPILED_ON_USE
            if pin.channel is Channel.CONDA:
                return Gap.OTHER_BUILD
            return _UNCATALOGUED[known.wheels]
        if framework and pin.name not in framework.catalogued:
            return Gap.OTHER_DISTRIBUTION
        if pin.is_built:
            return Gap.BUILT_FROM_SOURCE
        if pin.versions.is_unsatisfiable():
            return Gap.SEVERAL_VERSIONS
        return None if pin.release else Gap.RANGE

    def _find(self, entry: Entry, pin: Pin) -> Entry:
        """Looks for the release of an exact pin."""
        assert pin.release is not None
        target, wanted = self._stack.target, pin.release
        every = self._catalog.published(pin.name)
        matching = [release for release in every if release.release.version == wanted.version]
        listed = next((it for it in matching if it.architecture == target.architecture), None)
        if listed is None:
            gap, nearby = (Gap.OTHER_PROCESSOR, matching) if matching else self._absence(wanted)
            return entry._replace(gap=gap, nearby=nearby)
        listed = listed.as_installed_on(target.pythons)
        variants = self._catalog.variants_for(pin.name)
        build = variants.build_for(pin, listed)
        entry = entry._replace(listed=listed, release=build or variants.presumed_build(pin, listed))
        if not listed.is_read:
            gap, nearby = self._absence(wanted)
            return entry._replace(gap=gap, nearby=nearby)
        is_missing = build is None or variants.is_missing(build, listed)
        if is_missing and not self._is_locked:
            return entry._replace(gap=Gap.NOT_ON_INDEX, nearby=[listed])
        is_wheel = pin.channel is not Channel.CONDA and not entry.pin.url
        if is_wheel and not (target.is_guessed or listed.has_wheel_for(target.pythons)):
            return entry._replace(gap=Gap.OTHER_PYTHON, nearby=[listed])
        return entry

    def _claim(self, pin: Pin) -> WheelClaim | None:
        """Only PyTorch's op packages have such names."""
        known = self._catalog.known_package(pin.name)
        for framework in self._catalog.frameworks:
            if framework.labels_builds and known.framework in ("", framework.key):
                variants = self._catalog.variants(framework)
                claim = claim_of(pin, known, variants, self._stack.target.architecture)
                return claim._replace(framework=framework.key) if claim else None
        return None

    def _claim_in_metadata(self, entry: Entry) -> WheelClaim | None:
        """A release whose files are left out of the catalog may require one framework exactly."""
        if entry.listed and entry.gap is Gap.EARLIER_PATCH:
            variants = self._catalog.variants_for(entry.pin.name)
            for key, minor in entry.listed.built_with.items():
                variant = variants.likely_variant(entry.listed)
                return WheelClaim("its metadata", [minor], variant, framework=key)
        return None

    def _doubt_rebuilt_packages(self) -> None:
        """PyPI's build of an op package cannot stand in for one compiled for another framework.

        conda-forge compiles each release again for later frameworks, and anyone's own build may be
        for any. So the stand-in is used only where PyPI's build is for the same minor release.
        """
        builds = self.builds
        for entry in self.op_packages:
            release, published = entry.release, entry.published
            if release is None or published is None:
                continue
            variants = self._catalog.variants_for(release.name)
            if variants.follows_pypi(entry.pin, release, published):
                continue
            key = self._catalog.known_package(release.name).framework
            hosts = [build for build in builds if build.framework.key == key]
            if not (hosts and all(map(published.suits, hosts))):
                claim = self._claim(entry.pin)
                self.entries[release.name] = entry._replace(gap=Gap.OTHER_BUILD, claim=claim)

    def _absence(self, release: Release) -> tuple[Gap, Sequence[Published]]:
        """For an exact pin that matches no release: why, and the releases beside it."""
        if newest := self._catalog.newest_before(release):
            return Gap.NEWER, [newest]
        published = self._catalog.published_for(release.name, self._stack.target.architecture)
        published = published or self._catalog.published(release.name)
        published = [other for other in published if other.is_read]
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


def merged(pins: Sequence[Pin], is_locked: bool = False) -> Pin:
    """Joins the pins of one name, since an installer must meet them all at once."""
    first, *others = sorted(pins, key=lambda pin: not (pin.url or pin.release))
    for pin in others:
        versions = first.versions & pin.versions
        if versions.is_unsatisfiable() and not is_locked:
            raise pin.place.error(f"no version meets both {pin} and {first} ({first.place})")
        first = first._replace(versions=versions, files=first.files or pin.files)
    return first


def by_name(pins: Iterable[Pin]) -> dict[str, list[Pin]]:
    groups: dict[str, list[Pin]] = {}
    for pin in pins:
        groups.setdefault(pin.name, []).append(pin)
    return groups
