"""Reads a published wheel, and writes its record into a catalog folder."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from abicheck_ops import _core
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.folders import SUFFIX_OF_BUILD, SUFFIX_OF_OPS, CatalogFolder
from abicheck_ops.catalog.op_records import encode_op_records
from abicheck_ops.catalog.published import Published
from abicheck_ops.errors import InputError
from abicheck_ops.fetching.client import Client
from abicheck_ops.fetching.configuration import Configuration
from abicheck_ops.fetching.fitting import with_fits
from abicheck_ops.fetching.frameworks import read_framework, with_its_parts
from abicheck_ops.fetching.index import FetchError, IndexRelease, PublishedWheel
from abicheck_ops.fetching.op_packages import read_op_package
from abicheck_ops.fetching.remote import RemoteWheel
from abicheck_ops.files.archives import remove_unpacked
from abicheck_ops.files.atomic import make_folder, write_atomically
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.snapshots import write_snapshot
from abicheck_ops.progress import Progress

_MOST_IDLE = 4


class Builder:
    """Several threads may use it at once."""

    def __init__(
        self, root: Root, configuration: Configuration, catalog: Catalog, progress: Progress
    ) -> None:
        self.client = Client(root, configuration)
        self._catalog = catalog
        self._progress = progress
        self._fitting = threading.Lock()  # Trials share the catalog's builds.
        self._bytes_read = 0
        self._idle: dict[tuple[PublishedWheel, bool], RemoteWheel] = {}
        self._idling = threading.Lock()

    def stop(self) -> None:
        """Ends every download that is under way."""
        self.client.transport.stop()
        with self._idling:
            while self._idle:
                self._idle.popitem()[1].close()
        self.client.close()

    @contextmanager
    def open(self, wheel: PublishedWheel, is_op: bool = True) -> Iterator[RemoteWheel]:
        """The last few stay open, since a wheel is often asked several things in turn."""

        def advance(size: int) -> None:
            self._bytes_read += size
            self._progress(f"{self._bytes_read >> 20:,} MiB read; now {wheel.file_name}", 0, 0)

        advance(0)
        with self._idling:
            remote = self._idle.pop((wheel, is_op), None)
        with ExitStack() as on_failure:
            remote = remote or RemoteWheel(wheel, self.client, is_op, advance)
            yield on_failure.enter_context(remote)
            on_failure.pop_all()
        with self._idling:
            if self._idle.setdefault((wheel, is_op), remote) is not remote:
                remote.close()
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(next(iter(self._idle))).close()

    def add_op_package(
        self, release: IndexRelease, wheel: PublishedWheel, folder: CatalogFolder, stem: str
    ) -> Published:
        with ExitStack() as cleanup:
            remote = cleanup.enter_context(self.open(wheel))
            try:
                entry, record = read_op_package(release, remote, self._catalog, _scratch(cleanup))
            except InputError as error:
                raise FetchError(error.message) from error
        path = _path_for(release, folder, stem, SUFFIX_OF_OPS)
        write_atomically(path, encode_op_records([(entry, record)]))
        return folder.write(entry._replace(file=path, source=None), stem)

    def with_fits(self, release: Published, is_from_pypi: bool) -> Published:
        with self._fitting:
            return with_fits(self._catalog, release, is_from_pypi)

    def add_framework(
        self,
        release: IndexRelease,
        framework: Framework,
        releases_of: Callable[[str], Sequence[IndexRelease]],
        wheel_of: Callable[[IndexRelease], PublishedWheel],
        folder: CatalogFolder,
        stem: str,
    ) -> Published:
        """`releases_of` and `wheel_of` find what it requires."""
        writer = _core.StoreWriter()
        with ExitStack() as cleanup:

            def open_release(part: IndexRelease) -> RemoteWheel:
                return cleanup.enter_context(self.open(wheel_of(part), is_op=False))

            try:
                parts = with_its_parts(release, framework, releases_of, open_release)
                entry, record = read_framework(parts, framework, _scratch(cleanup), writer)
            except InputError as error:
                raise FetchError(error.message) from error
            path = _path_for(release, folder, stem, SUFFIX_OF_BUILD)
            write_snapshot(path, writer, [record])
        return folder.write(entry._replace(file=path, source=None), stem)


def _scratch(cleanup: ExitStack) -> str:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="abicheck-"))
    cleanup.callback(remove_unpacked, folder)
    return folder


def _path_for(release: IndexRelease, folder: CatalogFolder, stem: str, suffix: str) -> str:
    path = folder.path_of(release.name, stem, suffix)
    make_folder(os.path.dirname(path))
    return path
