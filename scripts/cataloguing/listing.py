"""Writes the catalog's index: a JSON file for each distribution, with a line for each release."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.version import Version

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.fetching.index import IndexRelease
from abicheck_ops.files.atomic import write_atomically

Key = tuple[str, str, str]


def key_of(release: IndexRelease | Published) -> Key:
    return release.name, str(release.version), release.architecture


def in_order(release: Published) -> tuple[str, int, Version]:
    return release.name, ARCHITECTURES.index(release.architecture), Version(release.version)


class Listing:
    """A release is listed only once its symbols are saved, so a run may stop at any moment."""

    def __init__(self, data: Path, names: Iterable[str]) -> None:
        self.folder = data / "catalog"
        self.folder.mkdir(exist_ok=True)
        catalog = Catalog((), str(data))
        self.entries = {key_of(entry): entry for name in names for entry in catalog.published(name)}
        self._lock = threading.Lock()

    def of(self, name: str) -> list[Published]:
        with self._lock:
            return sorted((it for it in self.entries.values() if it.name == name), key=in_order)

    def refresh(self, releases: Iterable[IndexRelease]) -> None:
        """A listed release may since have been yanked, or have gained wheels."""
        fresh = []
        for release in releases:
            if old := self.entries.get(key_of(release)):
                new = release.entry()
                old = old._replace(wheels=new.wheels, has_pure_wheel=new.has_pure_wheel)
                old = old._replace(is_yanked=new.is_yanked, requires_python=new.requires_python)
                fresh.append(old)
        self.save(fresh)

    def save(self, entries: Sequence[Published]) -> None:
        with self._lock:
            self.entries.update({key_of(entry): entry for entry in entries})
            for name in {entry.name for entry in entries}:
                own = sorted((it for it in self.entries.values() if it.name == name), key=in_order)
                text = "[\n" + ",\n".join(json.dumps(entry.stored()) for entry in own) + "\n]\n"
                write_atomically(str(self.folder / f"{name}.json"), text.encode())
