"""The indexes that an installer would use for a pin, and their releases and records.

Each answer comes from the cache if it can. The code that opens a connection is imported only when
one does not, since it takes longer to import than a check takes.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import PYPI, Pin, Target
from abicheck_ops.fetching.cache import Cache, key_for
from abicheck_ops.fetching.configuration import Configuration
from abicheck_ops.fetching.index import (
    PYPI_URL,
    WORTH_RANGES,
    FetchError,
    Index,
    IndexRelease,
    PublishedWheel,
    local_path,
    releases_in,
    without_credentials,
)
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.files.root import Root
from abicheck_ops.masking import masked
from abicheck_ops.progress import Progress

if TYPE_CHECKING:
    from abicheck_ops.fetching.builder import Builder

_USUAL_PYTHON = "3.12"


class IndexOptions(NamedTuple):
    """As on the command line. They outrank the inspected file's, and the installers' settings."""

    index_url: str | None = None
    extra_index_urls: Sequence[str] = ()
    find_links: Sequence[str] = ()


class Sources:
    def __init__(
        self,
        root: Root,
        options: IndexOptions,
        configuration: Configuration,
        cache: Cache,
        catalog: Catalog,
        progress: Progress,
    ) -> None:
        self._root = root
        self._options = options
        self._configuration = configuration
        self._cache = cache
        self._catalog = catalog
        self._progress = progress
        self._lock = threading.Lock()
        self._connected: Builder | None = None
        self._listed: dict[tuple[Index, str], list[PublishedWheel] | None] = {}

    @property
    def _builder(self) -> Builder:
        with self._lock:
            if self._connected is None:
                from abicheck_ops.fetching.builder import Builder

                arguments = self._root, self._configuration, self._catalog, self._progress
                self._connected = Builder(*arguments)
                index_url, extra_index_urls, find_links = self._options
                self._connected.client.note_logins(index_url or "", *extra_index_urls, *find_links)
            return self._connected

    def stop(self) -> None:
        """Ends every download that is under way."""
        if self._connected:
            self._connected.stop()
        self._cache.close()

    def ask_afresh(self) -> None:
        """From now on, no page that an earlier run has kept is used."""
        self._cache.fresh_for = 0

    # Where to look

    def indexes_for(self, pin: Pin) -> list[Index]:
        """Returns them in the order that they are tried. PyPI is last."""
        options, configured = self._options, self._configuration
        variants = self._catalog.variants_for(pin.name)
        backend = pin.command.torch_backend
        if backend not in ("", "auto") and variants.has(pin.name):
            return [Index(variants.index_for(backend))]
        indexes = [Index(url, True, is_configured=False) for url in options.find_links]
        indexes += [Index(url, is_configured=False) for url in options.extra_index_urls]
        named = [url for url in pin.indexes if url != PYPI]
        indexes += [Index(url, url in pin.command.links) for url in named]
        if options.index_url:
            indexes.append(Index(options.index_url, is_configured=False))
        elif not pin.indexes or PYPI in pin.indexes:
            indexes += [Index(url, is_flat=True) for url in configured.find_links]
            if not configured.no_index:
                indexes += map(Index, configured.extra_index_urls)
                indexes.append(Index(configured.index_url or PYPI_URL))
        # A label says which of the framework's indexes has it, though the file may not.
        index = variants.index_of(pin.release) if pin.release else ""
        if index and not any(variants.is_own_index(other.url) for other in indexes):
            indexes.append(Index(index, is_configured=False))
        if self._catalog.known_package(pin.name).wheels == "elsewhere":
            indexes = [index for index in indexes if not index.is_pypi]
        return sorted(dict.fromkeys(indexes), key=lambda index: index.is_pypi)

    def releases(
        self, pin: Pin, architecture: str, indexes: Sequence[Index] | None = None
    ) -> list[IndexRelease] | None:
        """Returns a name's releases, oldest first, or None if no index knows the name."""
        if indexes is not None:
            return self._releases(pin, architecture, indexes)
        indexes = self.indexes_for(pin)
        releases = self._releases(pin, architecture, indexes)
        has_no_wheels = releases == []
        if has_no_wheels or any(release.meets(pin.versions) for release in releases or ()):
            return releases
        # It may have been published, or a password given, since the page was kept.
        return self._releases(pin, architecture, indexes, afresh=True)

    def _releases(
        self, pin: Pin, architecture: str, indexes: Sequence[Index], afresh: bool = False
    ) -> list[IndexRelease] | None:
        found: dict[object, IndexRelease] | None = None
        first_wins = pin.command.first_index_wins or self._configuration.first_index_wins
        for index in indexes:
            wheels = self._wheels(index, pin.name, afresh)
            if wheels is None:
                continue
            found = found or {}
            for release in releases_in(pin.name, wheels, architecture):
                found.setdefault(release.version, release)
            if first_wins and not index.is_flat:
                break
        return None if found is None else sorted(found.values(), key=lambda it: it.version)

    def _wheels(self, index: Index, name: str, afresh: bool = False) -> list[PublishedWheel] | None:
        def list_without_urls() -> list[Any] | None:
            wheels = self._list(index, name)
            return wheels and [wheel._replace(url="", origin=None) for wheel in wheels]

        path = local_path(index.url)
        if path and not self._root.exists(path if index.is_flat else f"{path}/{name}"):
            return None
        key = key_for(without_credentials(index.url), index.is_flat, name, self._stamp(path, name))
        if afresh:
            self._cache.remember(key, list_without_urls())
        stored = self._answer(key, list_without_urls, may_change=True)
        return stored and [PublishedWheel(*fields)._replace(origin=index) for fields in stored]

    def _list(self, index: Index, name: str) -> list[PublishedWheel] | None:
        if (index, name) not in self._listed:
            self._progress(f"looking up {name}", 0, 0)
            self._listed[index, name] = self._builder.client.wheels(index, name)
        return self._listed[index, name]

    def _stamp(self, path: str | None, name: str = "") -> object:
        """Returns what changes when a file or a folder on this machine does."""
        stamps = []
        for changing in (path, f"{path}/{name}", f"{path}/{name}/index.html") if path else ():
            if self._root.exists(changing):
                status = self._root.status(changing)
                stamps.append((self._root.absolute(changing), status.st_size, status.st_mtime_ns))
        return stamps

    def _answer(self, key: str, ask: Callable[[], object], may_change: bool = False) -> Any:
        if stored := self._cache.recall(key, may_change):
            return stored[0]
        answer = ask()
        self._cache.remember(key, answer)
        return answer

    # One wheel

    def _with_url(self, wheel: PublishedWheel, name: str) -> PublishedWheel:
        if wheel.url or wheel.origin is None:
            return wheel
        for listed in self._list(wheel.origin, name) or ():
            if listed.file_name == wheel.file_name:
                return wheel._replace(url=listed.url)
        raise FetchError(f"its index no longer lists {wheel.file_name}")

    def _to_read(self, wheel: PublishedWheel, name: str) -> PublishedWheel:
        """Returns a wheel with its URL, and with whether parts of it will do.

        Parts cannot be held to a hash. So where a file demands one, they are read only if the
        wheel's index lists that same hash.
        """
        wheel = self._with_url(wheel, name)
        is_small = wheel.size is not None and wheel.size < WORTH_RANGES
        if not wheel.sha256 or is_small or local_path(wheel.url):
            return wheel
        with suppress(FetchError):  # The wheel may be served though its index's page is not.
            for listed in (wheel.origin and self._wheels(wheel.origin, name)) or ():
                if listed.file_name == wheel.file_name and listed.sha256 in wheel.sha256.split():
                    return wheel
        return wheel._replace(must_be_hashed=True)

    def _key(self, release: IndexRelease, wheel: PublishedWheel) -> str:
        """Names a wheel's contents. What one server says of a hash counts for that server alone."""
        url = wheel.origin.url if wheel.origin else wheel.url
        path = local_path(url)
        if path and wheel.origin:
            path = local_path(self._with_url(wheel, release.name).url) if not wheel.sha256 else None
        place = re.split("[?#]", without_credentials(url))[0]
        key = key_for(place, wheel.file_name, wheel.sha256, wheel.size, self._stamp(path))
        if wheel.sha256 or path:
            return key

        def read_digest() -> str:
            with self._builder.open(self._to_read(wheel, release.name)) as remote:
                return remote.digest

        return key_for(key, self._answer(key, read_digest, may_change=True))

    def requirements(self, release: IndexRelease, target: Target) -> list[str]:
        """Returns a release's Requires-Dist lines, without reading its libraries."""
        wheel = wheel_for(release, target)

        def read() -> list[str]:
            with self._builder.open(self._to_read(wheel, release.name)) as remote:
                return remote.requirements()

        return list(self._answer(key_for("requires", self._key(release, wheel)), read))

    def library_sizes(self, release: IndexRelease, target: Target) -> dict[str, int]:
        wheel = wheel_for(release, target)

        def read() -> dict[str, int]:
            with self._builder.open(self._to_read(wheel, release.name)) as remote:
                return remote.library_sizes

        return dict(self._answer(key_for("sizes", self._key(release, wheel)), read))

    def record(self, release: IndexRelease, pin: Pin, target: Target) -> Published:
        """Returns a release as the catalog holds it. What it requires is sought as `pin` is."""
        wheel = wheel_for(release, target)
        stem = f"{wheel.file_name.removesuffix('.whl')[:180]}-{self._key(release, wheel)}"
        entry = self._cache.recall_record(release.name, stem)
        if entry is None:
            entry = self._build(release, wheel, pin, target, stem)
            self._cache.remember_record(entry, stem)
        if self._catalog.framework_named(release.name) is None:
            entry = self._with_fits(entry, stem, bool(wheel.origin and wheel.origin.is_pypi))
        # The index may since have yanked it, or have gained wheels of it.
        listed = release.entry()
        entry = entry._replace(wheels=listed.wheels, is_yanked=listed.is_yanked)
        return entry._replace(source=options_for(wheel.origin))

    def _with_fits(self, entry: Published, stem: str, is_from_pypi: bool) -> Published:
        """What an op package fits depends on the frameworks that this run has stored or fetched."""
        if not entry.has_recorded_ops:
            return entry
        stored = []
        for framework in self._catalog.frameworks:
            builds = self._catalog.builds_of(framework, machine_number(entry.architecture))
            for build in list(builds.published.values()):
                if build.is_stored:
                    stored.append(self._stamp(build.file))

        def fit() -> dict[str, Any]:
            return self._builder.with_fits(entry, is_from_pypi)._replace(file="").stored()

        fields = self._answer(key_for("fits", stem, sorted(map(repr, stored))), fit)
        return Published(entry.name, **fields, file=entry.file)

    def _build(
        self, release: IndexRelease, wheel: PublishedWheel, pin: Pin, target: Target, stem: str
    ) -> Published:
        framework = self._catalog.framework_named(release.name)
        folder = self._cache.folder_for(release.name)
        if framework is None:
            wheel = self._to_read(wheel, release.name)
            return self._builder.add_op_package(release, wheel, folder, stem)

        def releases_of(name: str) -> list[IndexRelease]:
            indexes = [*pin.indexes, *pin.command.indexes, PYPI]
            wanted = Pin(name, SpecifierSet(), indexes=indexes, command=pin.command)
            return self.releases(wanted, release.architecture) or []

        def wheel_of(part: IndexRelease) -> PublishedWheel:
            return self._to_read(wheel_for(part, target), part.name)

        return self._builder.add_framework(release, framework, releases_of, wheel_of, folder, stem)


def wheel_for(release: IndexRelease, target: Target) -> PublishedWheel:
    """Returns the wheel to read. Its URL may give its hash, as pip allows."""
    wheel = release.wheel_for(target.python or _USUAL_PYTHON)
    in_url = re.search(r"[#&]sha256=([0-9a-fA-F]{64})", wheel.url)
    return wheel._replace(sha256=in_url[1].lower()) if in_url and not wheel.sha256 else wheel


def options_for(index: Index | None) -> list[str] | None:
    """Returns what an installer must be told, to look in an index. None stands for no index."""
    if index is None:
        return None
    if index.is_configured or index.is_pypi:
        return []
    # Without a password in its URL, an installer takes one from ~/.netrc or asks for it.
    url = masked(without_credentials(index.url)) if "://" in index.url else index.url
    return ["--no-index", "--find-links", url] if index.is_flat else ["--index-url", url]
