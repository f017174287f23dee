"""What a package index has published of a distribution."""

from __future__ import annotations

import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import ACCEPT_JSON_ONLY, PyPISimple

from abicheck_ops.catalog.catalog import ARCHITECTURES
from abicheck_ops.environments.wheels import WheelTags
from cataloguing.remote import RemoteWheel


class PublishedWheel(NamedTuple):
    version: Version
    tags: WheelTags
    url: str
    size: int
    date: datetime.date
    is_yanked: bool
    requires_python: str

    @property
    def tag(self) -> str:
        """As in the file's name, such as `cp39-cp39-manylinux_2_28_x86_64`."""
        return "-".join(self.url.removesuffix(".whl").rpartition("/")[2].split("-")[-3:])


class Release(NamedTuple):
    """The wheels of one final release for one processor."""

    name: str
    version: Version
    architecture: str
    wheels: tuple[PublishedWheel, ...]

    @property
    def date(self) -> datetime.date:
        return min(wheel.date for wheel in self.wheels)

    @property
    def is_yanked(self) -> bool:
        return all(wheel.is_yanked for wheel in self.wheels)

    def wheel_for(self, python: str) -> PublishedWheel:
        """The one for this Python or, failing that, for the nearest."""

        def distance(wheel: PublishedWheel) -> tuple[bool, int, str]:
            steps = wheel.tags.distance_to(python)
            return wheel.is_yanked, steps, wheel.tag

        return min(self.wheels, key=distance)


class Index(NamedTuple):
    url: str
    cache: Path  # for what has been read of wheels

    def releases(self, name: str) -> list[Release]:
        """By processor, then oldest first."""
        wheels = _wheels(self.url, name)
        releases = []
        for architecture in ARCHITECTURES:
            fitting = [wheel for wheel in wheels if _runs_on(wheel.tags, architecture)]
            for version in sorted({wheel.version for wheel in fitting}):
                own = [wheel for wheel in fitting if wheel.version == version]
                # Installers prefer a wheel for the processor to one for any.
                native = [wheel for wheel in own if wheel.tags.architecture]
                releases.append(Release(name, version, architecture, tuple(native or own)))
        return releases

    def open(self, wheel: PublishedWheel, is_op: bool = False) -> RemoteWheel:
        return RemoteWheel(wheel.url, wheel.size, self.cache, is_op)


@cache
def _wheels(url: str, name: str) -> list[PublishedWheel]:
    with PyPISimple(url, accept=ACCEPT_JSON_ONLY) as client:
        files = client.get_project_page(name, timeout=180).packages
    wheels = []
    for file in files:
        try:
            _, version, _, tags = parse_wheel_filename(file.filename)
        except InvalidWheelFilename:
            continue  # A source archive.
        if not version.is_prerelease and file.size and file.upload_time:
            date = file.upload_time.date()
            facts = file.url, file.size, date, file.is_yanked, _valid(file.requires_python or "")
            wheels.append(PublishedWheel(version, WheelTags(tags), *facts))
    return wheels


def _valid(requires_python: str) -> str:
    """Installers ignore a Requires-Python that they cannot parse."""
    try:
        return str(SpecifierSet(requires_python))
    except InvalidSpecifier:
        return ""


def _runs_on(tags: WheelTags, architecture: str) -> bool:
    def is_for_it(tag: Tag) -> bool:
        is_linux = tag.platform.startswith("manylinux") and tag.platform.endswith(architecture)
        return tag.interpreter.startswith(("cp3", "py3")) and (is_linux or tag.platform == "any")

    return any(map(is_for_it, tags.tags))
