"""`abicheck catalog add`: stores releases in a catalog folder, for use offline."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.catalog.folders import CatalogFolder
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Pin, Target
from abicheck_ops.errors import InputError
from abicheck_ops.fetching.fetcher import Fetcher
from abicheck_ops.fetching.fitting import with_fits
from abicheck_ops.fetching.index import (
    FetchError,
    IndexRelease,
    PublishedWheel,
    is_wheel_of,
    releases_in,
    without_credentials,
)
from abicheck_ops.fetching.sources import options_for, wheel_for
from abicheck_ops.files.atomic import make_folder, write_atomically
from abicheck_ops.files.root import Root
from abicheck_ops.imports.conditions import deep_stack
from abicheck_ops.masking import masked
from abicheck_ops.versions import Release, normalise


class Outcome(NamedTuple):
    release: Release
    stored: Published | None = None  # None if it is built in, or could not be read
    failure: str = ""


class Adder:
    def __init__(
        self, root: Root, fetcher: Fetcher, catalog: Catalog, folder: CatalogFolder, target: Target
    ) -> None:
        self._root = root
        self._fetcher = fetcher
        self._sources = fetcher.sources_for(None)
        self._catalog = catalog
        self._folder = folder
        self._target = target
        self._sources.ask_afresh()  # What is stored for good must not come from an old page.

    def in_order(self, wanted: Sequence[str]) -> list[str]:
        """Puts the frameworks first, since an op package is tried on those that are known."""

        def is_op_package(typed: str) -> bool:
            try:
                return self._catalog.framework_named(_pin_in(typed).name) is None
            except InputError:
                return True

        return sorted(wanted, key=is_op_package)

    def try_again(self, releases: Sequence[Published]) -> None:
        """Tries the op packages among the folder's releases on the frameworks that it has now."""
        for release in releases:
            if release.has_recorded_ops and not self._catalog.framework_named(release.name):
                stem = os.path.splitext(os.path.basename(release.file))[0]
                is_from_pypi = release.source is not None and not release.source
                with deep_stack():
                    self._folder.write(with_fits(self._catalog, release, is_from_pypi), stem)

    def add(self, typed: str) -> Iterator[Outcome]:
        """Stores a wheel, or every release that meets a requirement."""
        pin = _pin_in(typed)
        try:
            releases = self._releases(pin)
        except FetchError as error:
            raise InputError(typed, str(error)) from error
        if not releases:
            cause = f"no release that meets it has a wheel for Linux on {self._target.architecture}"
            raise InputError(typed, cause)
        for outcome in self._fetcher.for_each(lambda release: self._store(release, pin), releases):
            if outcome.stored:
                self._catalog.add(outcome.stored)
            yield outcome

    def _releases(self, pin: Pin) -> list[IndexRelease]:
        target = self._target
        if pin.url and pin.wheel_name:
            wheel = PublishedWheel(pin.wheel_name, pin.url)
            architecture = wheel.tags.architecture or target.architecture
            if architecture not in ARCHITECTURES:
                raise FetchError(f"a catalog holds only wheels for {' and '.join(ARCHITECTURES)}")
            return releases_in(pin.name, [wheel], architecture)
        every = self._sources.releases(pin, target.architecture)
        if every is None:
            raise FetchError("no index that was asked has that name")
        releases = []
        for release in every:
            is_for_python = target.is_guessed or release.entry().has_wheel_for(target.pythons)
            if is_for_python and release.meets(pin.versions):
                releases.append(release)
        return releases

    def _store(self, release: IndexRelease, pin: Pin) -> Outcome:
        named, wheel = release.entry().release, wheel_for(release, self._target)
        known = self._catalog.find(named, release.architecture)
        is_built_in = known and known.is_read and not known.is_stored and known.release == named
        if is_built_in and wheel.origin:
            return Outcome(named)
        try:
            cached = self._sources.record(release, pin, self._target)
        except FetchError as error:
            return Outcome(named, failure=str(error))
        stem = wheel.file_name.removesuffix(".whl")
        path = self._folder.path_of(release.name, stem, os.path.splitext(cached.file)[1])
        make_folder(os.path.dirname(path))
        with self._root.open(cached.file) as file:
            write_atomically(path, file.read())
        return Outcome(named, self._folder.write(cached._replace(source=_source(wheel)), stem))


def _pin_in(typed: str) -> Pin:
    pin = Pin("", SpecifierSet(), url=typed)
    is_named = re.match(r"[\w.-]+ *@", typed)  # as in `our-ops @ URL`
    if pin.wheel_name and not is_named:
        name = normalise(pin.wheel_name.partition("-")[0])
        if is_wheel_of(name, pin.wheel_name):
            return pin._replace(name=name)
    try:
        requirement = Requirement(typed)
    except InvalidRequirement:
        cause = "it is neither a requirement, such as 'our-ops>=1', nor named like a wheel"
        raise InputError(typed, cause) from None  # The cause would show the argument unmasked.
    return (
        _pin_in(requirement.url)
        if requirement.url
        else Pin(normalise(requirement.name), requirement.specifier)
    )


def _source(wheel: PublishedWheel) -> list[str] | None:
    """Whoever reads the folder may have other settings, so any index but PyPI is named."""
    index = wheel.origin
    if index is None or not index.url.startswith(("http://", "https://")):
        return None
    url = without_credentials(index.url)
    if masked(url) != url:
        return None
    return options_for(index._replace(url=url, is_configured=False))
