"""The index that the built-in catalog is made from, with a cache of what was read of its wheels.

A change to the reading of Python means recording every op package again. The cache saves
downloading them all for that.
"""

from __future__ import annotations

import marshal
import os
import sqlite3
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from isal import isal_zlib

from abicheck_ops.catalog.catalog import ARCHITECTURES
from abicheck_ops.fetching.client import Client
from abicheck_ops.fetching.configuration import Configuration
from abicheck_ops.fetching.index import Index, IndexRelease, PublishedWheel, releases_in
from abicheck_ops.fetching.remote import Contents, RemoteWheel
from abicheck_ops.files.root import Root

_LISTING = ""  # No member has this name.


class CachedIndex(NamedTuple):
    url: str
    cache: Path

    def releases(self, name: str) -> list[IndexRelease]:
        """Returns the final releases: by processor, then oldest first."""
        wheels = [wheel for wheel in _wheels(self.url, name) if not wheel.version.is_prerelease]
        releases = []
        for architecture in ARCHITECTURES:
            releases += releases_in(name, wheels, architecture)
        return releases

    def open(self, wheel: PublishedWheel, is_op: bool = False) -> RemoteWheel:
        return _CachedWheel(wheel._replace(has_metadata=False), is_op, self.cache)


@cache
def _client() -> Client:
    return Client(Root(), Configuration(timeout=180))


# Workers that shared their parent's open connection would read each other's replies.
os.register_at_fork(after_in_child=_client.cache_clear)


@cache
def _wheels(url: str, name: str) -> list[PublishedWheel]:
    return _client().wheels(Index(url), name) or []


class _CachedWheel(RemoteWheel):
    def __init__(self, wheel: PublishedWheel, is_op: bool, folder: Path) -> None:
        super().__init__(wheel, _client(), is_op)
        self._cache = sqlite3.connect(folder / f"{wheel.file_name}.db", timeout=3600)
        self.callback(self._cache.close)
        self._cache.execute("PRAGMA synchronous = OFF")
        self._cache.execute("CREATE TABLE IF NOT EXISTS member (name TEXT PRIMARY KEY, data BLOB)")

    @cached_property
    def members(self) -> list[str]:
        return list(self._cached(_LISTING, lambda: super(_CachedWheel, self).members))

    def expect(self, members: Sequence[str]) -> None:
        held = {name for (name,) in self._cache.execute("SELECT name FROM member")}
        if missing := [member for member in members if member not in held]:
            super().expect(missing)

    def contents(self, name: str) -> Contents:
        contents: Contents = self._cached(name, lambda: super(_CachedWheel, self).contents(name))
        return contents

    def _cached(self, name: str, read: Callable[[], Any]) -> Any:
        row = self._cache.execute("SELECT data FROM member WHERE name = ?", (name,)).fetchone()
        if row:
            return marshal.loads(isal_zlib.decompress(row[0]))
        value = read()
        with self._cache:
            data = isal_zlib.compress(marshal.dumps(value), 2)
            self._cache.execute("INSERT OR REPLACE INTO member VALUES (?, ?)", (name, data))
        return value
