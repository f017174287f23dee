"""Adds releases of a framework to one of the catalog's snapshots."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack

from packaging.version import Version

from abicheck_ops import _core
from abicheck_ops.catalog.published import Published
from abicheck_ops.fetching.frameworks import read_framework, with_its_parts
from abicheck_ops.fetching.index import IndexRelease
from abicheck_ops.fetching.remote import RemoteWheel
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.snapshots import (
    BuildRecord,
    Snapshot,
    write_snapshot,
)
from cataloguing.index import CachedIndex
from cataloguing.listing import Key, Listing, key_of

_SAVE_EVERY = 20


def add_builds(
    file: str,
    releases: Sequence[IndexRelease],
    framework: Framework,
    python: str,
    index: CachedIndex,
    listing: Listing,
    reading: Callable[[IndexRelease], AbstractContextManager[None]],
) -> None:
    """`reading` is entered for each release, and may swallow its failure."""
    path = str(listing.folder / file)
    writer = _core.StoreWriter()
    records: dict[Key, BuildRecord] = {}
    if os.path.exists(path):
        earlier = Snapshot(Root(), path, [framework], "catalog")
        writer = _core.StoreWriter(earlier.store)
        records = {_key(record): record for record in earlier.records}
    for start in range(0, len(releases), _SAVE_EVERY):
        entries = []
        for release in releases[start : start + _SAVE_EVERY]:
            with reading(release), tempfile.TemporaryDirectory() as scratch:
                entry, record = _read(release, framework, python, index, scratch, writer)
                records[key_of(release)] = record
                entries.append(entry._replace(file=file))
        if entries:
            order = sorted(records, key=lambda key: (key[0], Version(key[1]), key[2]))
            write_snapshot(path, writer, [records[key] for key in order])
            listing.save(entries)


def _key(record: BuildRecord) -> Key:
    return record.host.name, record.host.version, architecture_name(record.architecture)


def _read(
    release: IndexRelease,
    framework: Framework,
    python: str,
    index: CachedIndex,
    scratch: str,
    writer: _core.StoreWriter,
) -> tuple[Published, BuildRecord]:
    with ExitStack() as cleanup:

        def open_release(part: IndexRelease) -> RemoteWheel:
            return cleanup.enter_context(index.open(part.wheel_for(python)))

        parts = with_its_parts(release, framework, index.releases, open_release)
        return read_framework(parts, framework, scratch, writer)
