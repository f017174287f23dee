"""`abicheck catalog add`: stores releases in a catalog folder, for use offline."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.folders import CatalogFolder
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Pin, Target
from abicheck_ops.errors import InputError
from abicheck_ops.fetching.fetcher import Fetcher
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

    def add(self, typed: str) -> Iterator[Outcome]:
        """Stores a wheel, or every release that meets a requirement."""
        pin = _pin_in(typed)
        try:
            releases = self._releases(pin)
        except FetchError as error:
            raise InputError(typed, str(error)) from error
        if not releases:
            raise InputError(typed, f"it has no wheel for Linux on {self._target.architecture}")
        for outcome in self._fetcher.for_each(lambda release: self._store(release, pin), releases):
            if outcome.stored:
                self._catalog.add(outcome.stored)
            yield outcome

    def _releases(self, pin: Pin) -> list[IndexRelease]:
        target = self._target
        if pin.url and pin.wheel_name:
            wheel = PublishedWheel(pin.wheel_name, pin.url)
            return releases_in(pin.name, [wheel], wheel.tags.architecture or target.architecture)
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
    if pin.wheel_name:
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
