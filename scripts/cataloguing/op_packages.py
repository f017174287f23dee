"""Records what each release of an op package needs, in the package's `.ops` file."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.op_records import (
    OpRecords,
    encode_op_records,
)
from abicheck_ops.fetching.index import IndexRelease
from abicheck_ops.fetching.op_packages import read_op_package
from abicheck_ops.files.atomic import write_atomically
from abicheck_ops.files.root import Root
from cataloguing.index import CachedIndex
from cataloguing.listing import Listing, in_order


def add_op_releases(
    releases: Sequence[IndexRelease],
    python: str,
    catalog: Catalog,
    index: CachedIndex,
    listing: Listing,
    reading: Callable[[IndexRelease], AbstractContextManager[None]],
) -> None:
    """They are of one package. `reading` is entered for each, and may swallow its failure."""
    added = []
    for release in releases:
        remote = index.open(release.wheel_for(python), is_op=True)
        with reading(release), remote, tempfile.TemporaryDirectory() as scratch:
            # Whole lists of exports would make abicheck's own wheel too large.
            added.append(read_op_package(release, remote, catalog, scratch, may_be_linked=False))
    if added:
        name = releases[0].name
        path = str(listing.folder / f"{name}.ops")
        held = [entry for entry in listing.of(name) if entry.is_read]
        earlier = OpRecords(Root(), path) if held else None
        wheels = [(entry, earlier.wheel(entry)) for entry in held if earlier] + added
        write_atomically(path, encode_op_records(sorted(wheels, key=lambda it: in_order(it[0]))))
        listing.save([entry for entry, _ in added])
