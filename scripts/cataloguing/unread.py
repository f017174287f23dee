"""Lists releases whose libraries the catalog does not hold, from their metadata alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.distributions import needs_extra
from abicheck_ops.environments.stack import Target
from abicheck_ops.fetching.index import IndexRelease
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.packages.requirements import applicable
from abicheck_ops.versions import minor_of
from cataloguing.index import CachedIndex
from cataloguing.listing import Listing


def add_numpy_releases(releases: Sequence[IndexRelease], listing: Listing) -> None:
    """NumPy requires nothing, so the index's page says all that an installer goes by."""
    entries = []
    for release in releases:
        entries.append(release.entry()._replace(has_ops=False, is_read=False))
    listing.save(entries)


def add_unread_releases(
    releases: Sequence[IndexRelease],
    python: str,
    index: CachedIndex,
    listing: Listing,
    reading: Callable[[IndexRelease], AbstractContextManager[None]],
) -> None:
    """They are of one distribution. `reading` is entered for each, and may swallow its failure."""
    for release in releases:
        with reading(release), index.open(release.wheel_for(python)) as remote:
            lines = remote.requirements()
            entry = release.entry([line for line in lines if not needs_extra(line)])
            listing.save([entry._replace(is_read=False, built_with=_pinned_minors(entry))])


def _pinned_minors(entry: Published) -> dict[str, str]:
    """The minor release of each framework that it requires exactly."""
    bounds = applicable(entry.requires, Target(entry.architecture))
    minors = {}
    for framework in SUPPORTED:
        for specifier in bounds.get(framework.catalogued[0], ()):
            if specifier.operator == "==" and (minor := minor_of(specifier.version)):
                minors[framework.key] = minor
    return minors
