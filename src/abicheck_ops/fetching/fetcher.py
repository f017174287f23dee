"""Decides what `--fetch` reads: the releases that a Stack needs, and that the catalog lacks."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.lookup import Gap, Lookup
from abicheck_ops.catalog.published import Published
from abicheck_ops.catalog.wheel_names import claim_of
from abicheck_ops.environments.distributions import Distribution, required_name
from abicheck_ops.environments.stack import Pin, Stack, Target
from abicheck_ops.fetching.cache import Cache
from abicheck_ops.fetching.configuration import read_configuration
from abicheck_ops.fetching.index import (
    PYPI_URL,
    FetchError,
    Index,
    IndexRelease,
    PublishedWheel,
    is_wheel_of,
    releases_in,
)
from abicheck_ops.fetching.searching import find_fitting
from abicheck_ops.fetching.sources import IndexOptions, Sources, wheel_for
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build
from abicheck_ops.imports.conditions import deep_stack
from abicheck_ops.packages.requirements import applicable
from abicheck_ops.progress import Progress
from abicheck_ops.versions import Channel, Release, allows, minor_numbers, overlap

_T = TypeVar("_T")
_R = TypeVar("_R")

_AT_ONCE = 4
_MOST_BACKTRACKING = 30  # releases whose metadata is read, for one range
# These are large, and an import of them needs no more than their manylinux tag promises.
_NEVER_READ = re.compile(r"numpy|nvidia-.*|cuda-.*|(pytorch-)?triton(-.*)?")


class Fetcher:
    """The Remote that catalog/catalog.py describes."""

    def __init__(
        self,
        root: Root,
        options: IndexOptions,
        cache_folder: str,
        catalog: Catalog,
        progress: Progress,
    ) -> None:
        self._root = root
        self._catalog = catalog
        self._opened: list[Sources] = []
        records = Cache(root, cache_folder)

        @cache
        def sources_in(folder: str) -> Sources:
            configuration = read_configuration(root, folder)
            self._opened.append(Sources(root, options, configuration, records, catalog, progress))
            return self._opened[-1]

        self._sources_in = sources_in

    def stop(self) -> None:
        for sources in self._opened:
            sources.stop()

    def sources_for(self, stack: Stack | None) -> Sources:
        path = stack.pins_file.path if stack and stack.pins_file else ""
        return self._sources_in(self._root.absolute(os.path.dirname(path) or "."))

    def for_each(self, work: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
        """Works on several items at once. An interrupt ends them all."""
        with deep_stack(), ThreadPoolExecutor(_AT_ONCE) as pool:
            try:
                return list(pool.map(work, items))
            except (KeyboardInterrupt, SystemExit):
                self.stop()
                pool.shutdown(cancel_futures=True)
                raise

    # The pins of a Stack

    def complete(self, stack: Stack) -> Stack:
        self.sources_for(stack)
        pins = list(stack.pins)
        waiting = [pin for pin in pins if self._is_lacking(pin, stack)]
        seen = {pin.name for pin in pins}
        while waiting:
            # An op package is tried on every framework that is known when it is read.
            frameworks = [pin for pin in waiting if self._catalog.framework_named(pin.name)]
            batch = frameworks or waiting
            waiting = [pin for pin in waiting if pin not in batch]
            for pin, release in zip(batch, self.for_each(partial(self._read_pin, stack), batch)):
                if release is None:
                    continue
                self._catalog.add(release)
                if pin in pins and (pin.url or pin.release):
                    pins[pins.index(pin)] = _tied(pin, release)
                waiting += self._brought_by(release, pin, stack, seen)
        return replace(stack, pins=pins)

    def _brought_by(self, release: Published, pin: Pin, stack: Stack, seen: set[str]) -> list[Pin]:
        """Returns the frameworks and op packages that a release adds to those of the file."""
        brought = []
        is_resolved = pin.command.resolves and stack.pins_file and not stack.pins_file.is_locked
        for name, versions in applicable(release.requires, stack.target).items():
            if is_resolved and name not in seen and self._catalog.knows(name):
                seen.add(name)
                indexes = pin.command.indexes
                brought.append(Pin(name, versions, pin.place, indexes=indexes, command=pin.command))
        return [pin for pin in brought if self._is_lacking(pin, stack)]

    def _is_lacking(self, pin: Pin, stack: Stack) -> bool:
        catalog = self._catalog
        is_from_wheel = pin.channel is not Channel.CONDA and not pin.is_built
        is_settled = pin.record or pin.on_disk or pin.command.uninstalls or catalog.failure_of(pin)
        if is_settled or not (pin.name and is_from_wheel) or (pin.url and not pin.wheel_name):
            return False
        if not (pin.url or pin.release):
            listed = catalog.published_for(pin.name, stack.target.architecture)
            if any(allows(pin.versions, release.version) for release in listed):
                return False  # The installer's pick is judged, and is fetched if it must be.
        entry = Lookup(replace(stack, pins=[pin]), catalog).entries.get(pin.name)
        if entry is None:
            return _may_be_native(pin)
        if not (entry.release and entry.published):
            return entry.gap not in (Gap.OTHER_DISTRIBUTION, Gap.SEVERAL_VERSIONS)
        stand_in = catalog.variants_for(pin.name).stand_in_for(entry.release, entry.published)
        if entry.framework is None:
            return stand_in is not None
        # A build for a GPU has gigabytes of libraries, and its stand-in is nearly as good.
        is_stored = catalog.stored_as(entry.release, stack.target) is not None
        return stand_in is not None and stand_in.accelerator == "cpu" and not is_stored

    def _read_pin(self, stack: Stack, pin: Pin) -> Published | None:
        sources = self.sources_for(stack)
        try:
            release = self._release_for(pin, stack)
            if release is None:
                return None
            # Where no wheel is for this Python, a plain package is built from its source.
            is_installed = release.is_native and release.entry().has_wheel_for(stack.target.pythons)
            if is_installed or self._may_have_ops(release, stack):
                return sources.record(release, pin, stack.target)
            return None
        except FetchError as error:
            self._catalog.note_failure(pin, str(error))
            return None

    def _may_have_ops(self, release: IndexRelease, stack: Stack) -> bool:
        """On PyPI, an op package that no list names must say that it needs a framework."""
        if self._catalog.knows(release.name):
            return True
        if release.name in self._catalog.neutral:
            return False
        origin = release.wheels[0].origin
        if not (release.is_native and origin and origin.is_pypi):
            return release.is_native
        lines = self.sources_for(stack).requirements(release, stack.target)
        return any(self._catalog.framework_named(required_name(line)) for line in lines)

    def _release_for(self, pin: Pin, stack: Stack) -> IndexRelease | None:
        """Returns the release that an installer would take, or None if it would build one."""
        sources, target = self.sources_for(stack), stack.target
        releases: list[IndexRelease] | None
        if linked := _linked_wheels(pin):
            releases = releases_in(pin.name, linked, target.architecture)
        else:
            releases = sources.releases(pin, target.architecture)
        is_source_only = self._catalog.known_package(pin.name).wheels == "none"
        if releases is None and not is_source_only:
            raise FetchError("no index that was asked has that name")
        versions = pin.versions
        for other in (*stack.pins, *stack.constraints) if not pin.release else ():
            if other.name == pin.name and other.command.number == pin.command.number:
                versions &= other.versions
        allowed = [it for it in releases or () if it.meets(versions)]
        usable = [it for it in allowed if it.entry().has_wheel_for(target.pythons)]
        if not usable and (target.is_guessed or pin.url or pin.release):
            usable = allowed  # The nearest Python's wheel will do.
        if not usable:
            has_ops = bool(releases and self._may_have_ops(releases[-1], stack))
            if (has_ops or self._catalog.knows(pin.name)) and not is_source_only:
                raise FetchError(f"its index has no wheel of it for {target}")
            return None
        release = usable[-1] if pin.release or pin.url else self._newest_to_agree(usable, stack)
        return _as_locked(release, pin, target)

    def _newest_to_agree(self, releases: Sequence[IndexRelease], stack: Stack) -> IndexRelease:
        """An installer goes back until a release accepts the file's framework."""
        asked = {}
        for pin in (*stack.constraints, *stack.pins):
            if self._catalog.framework_named(pin.name) and pin.asked:
                asked[pin.name] = pin.asked
        if not (asked and releases[-1].is_native):
            return releases[-1]
        for release in reversed(releases[-_MOST_BACKTRACKING:]):
            lines = self.sources_for(stack).requirements(release, stack.target)
            requires = applicable(lines, stack.target)
            if all(overlap(asked[name], requires[name]) for name in asked if name in requires):
                return release
        return releases[-1]

    def read_newest(self, pin: Pin, stack: Stack) -> None:
        sources, target = self.sources_for(stack), stack.target
        listed = self._catalog.published_for(pin.name, target.architecture)
        try:
            newer = []
            for release in sources.releases(pin, target.architecture) or ():
                is_newer = not listed or release.version > listed[-1].release.version
                is_usable = (
                    release.entry().has_wheel_for(target.pythons) and not release.version.local
                )
                if is_newer and is_usable and release.meets(pin.versions):
                    newer.append(release)
            if newer:
                self._catalog.add(sources.record(newer[-1], pin, target))
        except FetchError as error:
            self._catalog.note_failure(pin, str(error))

    # Other releases, for a plan

    def look_for(
        self, wanted: Pin, installed: Distribution | None, build: Build, stack: Stack
    ) -> None:
        catalog, sources, target = self._catalog, self.sources_for(stack), stack.target
        for release in catalog.published_for(wanted.name, target.architecture):
            is_usable = release.has_wheel_for(target.pythons) and not release.is_yanked
            if is_usable and allows(wanted.versions, release.version) and release.goes_with(build):
                return

        def required_by(release: IndexRelease) -> SpecifierSet | None:
            requires = applicable(sources.requirements(release, target), target)
            return requires.get(build.name) or requires.get(build.framework.module)

        def read(release: IndexRelease) -> Published:
            published = catalog.find(
                Release(release.name, str(release.version)), release.architecture
            )
            if not (published and published.is_read and published.version == str(release.version)):
                published = sources.record(release, wanted, target)
                catalog.add(published)
            return published

        try:
            with deep_stack():
                releases = sources.releases(
                    wanted, target.architecture, self._trusted(wanted, installed, stack)
                )
                candidates = [
                    it for it in releases or () if self._may_fit(it, wanted, build, target)
                ]
                find_fitting(candidates, build, self._next_minor_date(build), required_by, read)
        except FetchError as error:
            catalog.note_failure(wanted, str(error))

    def _trusted(self, wanted: Pin, installed: Distribution | None, stack: Stack) -> list[Index]:
        """Returns the indexes that may be asked for other releases of a package.

        Anyone can publish under a name that is private to a user. So for a name that is not known
        to be public, only an index that has the very libraries which are installed counts.
        """
        sources, target = self.sources_for(stack), stack.target
        indexes = sources.indexes_for(wanted)
        if self._catalog.is_public_by_name(wanted.name):
            return indexes
        for index in indexes:
            releases = sources.releases(wanted, target.architecture, [index]) or []
            if installed is None and releases:
                return [index]
            for release in releases if installed else ():
                if installed and str(release.version) == installed.release.text:
                    sizes = sources.library_sizes(release, target)
                    if sizes and all(_has_file(installed, *file) for file in sizes.items()):
                        return [index]
        return []

    def _may_fit(self, release: IndexRelease, wanted: Pin, build: Build, target: Target) -> bool:
        """Goes by the index's page alone."""
        entry = release.entry()
        if not (release.is_native and entry.has_wheel_for(target.pythons)):
            return False
        known = self._catalog.known_package(release.name)
        variants = self._catalog.variants(build.framework)
        claim = claim_of(Pin.of(entry.release), known, variants, release.architecture)
        if claim and build.framework.labels_builds and not claim.fits(build):
            return False
        return release.meets(wanted.versions)

    def _next_minor_date(self, build: Build) -> str:
        catalogued = self._catalog.builds_beside(build)
        later = []
        for other in catalogued.builds:
            if minor_numbers(other.version) > minor_numbers(build.version):
                later.append(catalogued.published[other].date)
        return min(later, default="9999")


def _may_be_native(pin: Pin) -> bool:
    """Goes by what can be told without asking an index."""
    names = [pin.wheel_name] if pin.wheel_name else pin.wheels
    is_pure = bool(names) and all(name.endswith("-any.whl") for name in names)
    return not (is_pure or _NEVER_READ.fullmatch(pin.name))


def _has_file(distribution: Distribution, member: str, size: int) -> bool:
    return distribution.root.size(os.path.join(distribution.site, member)) == size


def _linked_wheels(pin: Pin) -> list[PublishedWheel]:
    """Returns the wheels whose URLs the pin or its lock gives."""
    if pin.url and pin.wheel_name:
        if not is_wheel_of(pin.name, pin.wheel_name):
            raise FetchError(f"its URL does not end in the name of a wheel of {pin.name}")
        return [PublishedWheel(pin.wheel_name, pin.url)]
    index = Index(next(filter(None, pin.indexes), "") or PYPI_URL)
    wheels = []
    for file in pin.files:
        if file.url and is_wheel_of(pin.name, file.name):
            wheels.append(PublishedWheel(file.name, file.url, origin=index))
    return wheels


def _as_locked(release: IndexRelease, pin: Pin, target: Target) -> IndexRelease:
    """Gives a release's wheel the hash and the size that the pin's file demands."""
    wheel = wheel_for(release, target)
    named = [file for file in pin.files if file.name == wheel.file_name]
    hashes = {file.sha256 for file in named or pin.files if file.sha256}
    if wheel.sha256 and hashes and wheel.sha256 not in hashes:
        raise FetchError(
            f"its index gives {wheel.file_name} a SHA-256 that the file does not allow"
        )
    locked = wheel._replace(size=named[0].size or wheel.size) if named else wheel
    if hashes and not wheel.sha256:
        locked = locked._replace(sha256=" ".join(sorted(hashes)))
    return release._replace(wheels=tuple(locked if it is wheel else it for it in release.wheels))


def _tied(pin: Pin, release: Published) -> Pin:
    if pin.url:
        return pin._replace(record=release.file)
    return pin._replace(versions=SpecifierSet(f"=={release.version}"), record=release.file)
