"""Adds releases of a framework to one of the catalog's snapshots."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path

from packaging.version import Version

from abicheck_ops import _core
from abicheck_ops.abi.numpy import first_numpy_major
from abicheck_ops.catalog.published import Published
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.snapshots import (
    BuildRecord,
    Snapshot,
    capture,
    capture_root,
    write_snapshot,
)
from abicheck_ops.progress import no_progress
from abicheck_ops.session import Session
from cataloguing.index import Index, Release
from cataloguing.listing import Key, Listing, entry_for, key_of
from cataloguing.unpacking import FetchingRoot, requirements_of, with_its_parts

_SAVE_EVERY = 20


def add_builds(
    file: str,
    releases: Sequence[Release],
    framework: Framework,
    python: str,
    index: Index,
    listing: Listing,
    reading: Callable[[Release], AbstractContextManager[None]],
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
                entry, record = _read(release, framework, python, index, Path(scratch), writer)
                records[key_of(release)] = record
                entries.append(entry._replace(file=file))
        if entries:
            order = sorted(records, key=lambda key: (key[0], Version(key[1]), key[2]))
            write_snapshot(path, writer, [records[key] for key in order])
            listing.save(entries)


def _key(record: BuildRecord) -> Key:
    return record.host.name, record.host.version, architecture_name(record.architecture)


def _read(
    release: Release,
    framework: Framework,
    python: str,
    index: Index,
    scratch: Path,
    writer: _core.StoreWriter,
) -> tuple[Published, BuildRecord]:
    parts = with_its_parts(release, framework, python, index, scratch)
    machine = FetchingRoot(scratch, [wheel for _, wheel in parts])
    with Session(machine, (framework,)) as session:
        builds = session.builds.in_environment(session.environments.of_wheel(machine.site))
    if not builds:
        raise LookupError(f"it holds no {framework.title}")
    root = capture_root(builds[0], machine)
    imported = builds[0].imported(root)
    if imported.failures:
        raise LookupError("it cannot be imported")
    record = capture(builds[0], root, writer, no_progress)
    host = dataclasses.replace(record.host, name=release.name, version=str(release.version))
    entry = entry_for(release, requirements_of(parts[0][1], scratch))._replace(
        numpy=_numpy_major(builds[0], imported, machine),
        includes=sorted(f"{part.name}=={part.version}" for part, _ in parts[1:]),
        unloaded=_unloaded(record, machine),
        kernels=record.kernels.stored() if record.kernels else {},
    )
    return entry, record._replace(host=host, kernels=None)


def _unloaded(record: BuildRecord, machine: FetchingRoot) -> list[str]:
    """The libraries that an op may link, but that the import does not load."""
    paths = {os.path.relpath(path, machine.site) for path in machine.libraries.values()}
    paths -= {library.path for library in record.libraries}
    return sorted(path for path in paths if os.path.basename(path).startswith("lib"))


def _numpy_major(build: Build, imported: Imported, machine: FetchingRoot) -> int | None:
    """Other libraries than those of the import are fetched only until one tells."""
    paths = (path for path in machine.libraries.values() if path.startswith(f"{build.folder}/"))
    others = (it for it in map(machine.open_library, paths) if isinstance(it, _core.Module))
    modules = chain(build.own_modules(imported), others)
    return first_numpy_major(("", module) for module in modules)[1]
