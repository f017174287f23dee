"""Opens a session whose catalog has its layers: built in, the user's folders, and fetched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.folders import CatalogFolder, own_folder, user_catalog
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.progress import Progress, no_progress
from abicheck_ops.session import Session

if TYPE_CHECKING:
    from abicheck_ops.fetching.fetcher import Fetcher


class Layers(NamedTuple):
    folders: Sequence[str] = ()  # of catalogs, besides the user's own
    fetches: bool = False
    cache_folder: str | None = None
    index_url: str | None = None
    extra_index_urls: Sequence[str] = ()
    find_links: Sequence[str] = ()
    skips_damage: bool = False  # in the folders, so that `catalog add` can fix it


def open_session(root: Root, layers: Layers, progress: Progress = no_progress) -> Session:
    stored = CatalogFolder(root, user_catalog(root)).releases(layers.skips_damage)
    for folder in layers.folders:
        if not root.is_folder(folder):
            raise InputError(folder, "no such folder; `abicheck catalog add` makes a catalog")
        stored += CatalogFolder(root, folder).releases(layers.skips_damage)
    session = Session(root, SUPPORTED, Catalog(SUPPORTED, stored=stored), progress)
    if layers.fetches:
        session.catalog.remote = open_fetcher(session, layers)
    return session


def open_fetcher(session: Session, layers: Layers) -> Fetcher:
    from abicheck_ops.fetching.fetcher import Fetcher
    from abicheck_ops.fetching.sources import IndexOptions

    root = session.root
    for place in (layers.index_url, *layers.extra_index_urls, *layers.find_links):
        if place and ":" not in place and not root.exists(place):
            raise InputError(place, "it is not a URL, and there is no such folder")
    default = root.variables.get("ABICHECK_CACHE_DIR") or own_folder(
        root, "XDG_CACHE_HOME", ".cache"
    )
    options = IndexOptions(layers.index_url, layers.extra_index_urls, layers.find_links)
    fetcher = Fetcher(
        root, options, layers.cache_folder or default, session.catalog, session.progress
    )
    session.callback(fetcher.stop)
    return fetcher
