"""What an index, or a page of links, has published of a distribution."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Pin
from abicheck_ops.environments.wheels import WheelTags, tags_of
from abicheck_ops.versions import normalise, parse_version

PYPI_URL = "https://pypi.org/simple/"
WORTH_RANGES = 1 << 20  # A smaller wheel is fetched whole, so that its hash can be checked.


class FetchError(Exception):
    """Its message is a clause that says why something cannot be had, and holds no secret."""


def without_credentials(url: str) -> str:
    return re.sub(r"(?<=://)[^/?#]*@", "", url)


def local_path(url: str) -> str | None:
    """Returns the path that a `file:` URL or a plain path names."""
    if url.startswith("file:"):
        return unquote(urlsplit(url).path)
    return None if "://" in url else url


class Index(NamedTuple):
    url: str  # with any credentials; or the path of a folder
    is_flat: bool = False  # whether it is one page of links, as for `--find-links`
    is_configured: bool = True  # whether the user's installer looks there without being told to

    @property
    def is_pypi(self) -> bool:
        return self.url.rstrip("/") == PYPI_URL.rstrip("/")


class PublishedWheel(NamedTuple):
    """What is not known of it is left empty."""

    file_name: str
    url: str = ""
    sha256: str = ""  # or several, if its lock allows any of them
    size: int | None = None
    date: str = ""  # as in 2024-01-31
    is_yanked: bool = False
    requires_python: str = ""
    has_metadata: bool = False  # whether its METADATA is served beside it, as in PEP 658
    origin: Index | None = None  # None if a pin gives its URL or its path
    # Whether its hash is one that no index confirms, so that only the whole wheel can be trusted.
    must_be_hashed: bool = False

    @property
    def version(self) -> Version:
        return parse_version(self.file_name.split("-")[1].replace("_", "."))

    @property
    def tag(self) -> str:
        """As in the file's name, such as `cp39-cp39-manylinux_2_28_x86_64`."""
        return "-".join(self.file_name.removesuffix(".whl").split("-")[-3:])

    @property
    def tags(self) -> WheelTags:
        return tags_of(self.tag)


def is_wheel_of(name: str, file_name: str) -> bool:
    if not re.fullmatch(r"[\w.+!-]+", file_name):
        return False  # It will name a file in the cache, and a tag may hold any character.
    try:
        return normalise(parse_wheel_filename(file_name)[0]) == name
    except (InvalidWheelFilename, ValueError):
        return False


class IndexRelease(NamedTuple):
    """The wheels of one release for one processor."""

    name: str
    version: Version
    architecture: str
    wheels: tuple[PublishedWheel, ...]
    has_pure_wheel: bool = False  # beside those, which are then native

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def date(self) -> str:
        return min(wheel.date for wheel in self.wheels)

    @property
    def is_yanked(self) -> bool:
        return all(wheel.is_yanked for wheel in self.wheels)

    @property
    def is_native(self) -> bool:
        return any(wheel.tags.architecture for wheel in self.wheels)

    def meets(self, versions: SpecifierSet) -> bool:
        """Only an exact pin takes a yanked release. A range takes a pre-release if it names one."""
        is_exact = Pin(self.name, versions).release is not None
        is_final = not self.version.is_prerelease or bool(versions.prereleases)
        is_offered = is_exact or (is_final and not self.is_yanked)
        return is_offered and versions.contains(self.version, prereleases=True)

    def wheel_for(self, python: str) -> PublishedWheel:
        """The one for this Python or, failing that, for the nearest."""

        def distance(wheel: PublishedWheel) -> tuple[bool, int, str]:
            return wheel.is_yanked, wheel.tags.distance_to(python), wheel.tag

        return min(self.wheels, key=distance)

    def entry(self, requires: Iterable[str] = ()) -> Published:
        """Returns its line of the catalog's index, as far as the index's page gives that."""
        tags = {wheel.tag for wheel in self.wheels if self.is_yanked or not wheel.is_yanked}
        # Where its wheels differ, each admits at least the Python that it is tagged for.
        ranges = {wheel.requires_python for wheel in self.wheels}
        return Published(
            self.name,
            str(self.version),
            self.architecture,
            self.date,
            sorted(tags),
            self.is_yanked,
            list(requires),
            ranges.pop() if len(ranges) == 1 else "",
            self.has_pure_wheel,
        )


def releases_in(
    name: str, wheels: Iterable[PublishedWheel], architecture: str
) -> list[IndexRelease]:
    """Groups the wheels that a processor can run under Linux with glibc. The oldest is first."""
    by_version: dict[Version, list[PublishedWheel]] = {}
    for wheel in wheels:
        if any(_runs_on(tag, architecture) for tag in wheel.tags.tags):
            by_version.setdefault(wheel.version, []).append(wheel)
    releases = []
    for version, own in sorted(by_version.items(), key=lambda item: item[0]):
        # Installers prefer a wheel for the processor to one for any.
        native = [wheel for wheel in own if wheel.tags.architecture]
        has_both = 0 < len(native) < len(own)
        releases.append(IndexRelease(name, version, architecture, tuple(native or own), has_both))
    return releases


def _runs_on(tag: Tag, architecture: str) -> bool:
    is_linux = tag.platform.startswith(("manylinux", "linux")) and tag.platform.endswith(
        architecture
    )
    return tag.interpreter.startswith(("cp3", "py3")) and (is_linux or tag.platform == "any")
