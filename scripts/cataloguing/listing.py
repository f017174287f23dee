"""Writes the catalog's index: a JSON file for each distribution, with a line for each release."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.version import Version

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.files.atomic import write_atomically
from cataloguing.index import Release

Key = tuple[str, str, str]


def key_of(release: Release | Published) -> Key:
    return release.name, str(release.version), release.architecture


def in_order(release: Published) -> tuple[str, int, Version]:
    return release.name, ARCHITECTURES.index(release.architecture), Version(release.version)


def entry_for(release: Release, requires: Sequence[str]) -> Published:
    wheels = {wheel.tag for wheel in release.wheels if release.is_yanked or not wheel.is_yanked}
    # Where its wheels differ, each admits at least the Python that it is tagged for.
    ranges = {wheel.requires_python for wheel in release.wheels}
    requires_python = ranges.pop() if len(ranges) == 1 else ""
    date, tags = str(release.date), sorted(wheels)
    return Published(*key_of(release), date, tags, release.is_yanked, requires, requires_python)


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

    def refresh(self, releases: Iterable[Release]) -> None:
        """A listed release may since have been yanked, or have gained wheels."""
        fresh = []
        for release in releases:
            if old := self.entries.get(key_of(release)):
                new = entry_for(release, ())
                old = old._replace(wheels=new.wheels, is_yanked=new.is_yanked)
                fresh.append(old._replace(requires_python=new.requires_python))
        self.save(fresh)

    def save(self, entries: Sequence[Published]) -> None:
        with self._lock:
            self.entries.update({key_of(entry): entry for entry in entries})
            for name in {entry.name for entry in entries}:
                own = sorted((it for it in self.entries.values() if it.name == name), key=in_order)
                text = "[\n" + ",\n".join(map(_line, own)) + "\n]\n"
                write_atomically(str(self.folder / f"{name}.json"), text.encode())


def _line(entry: Published) -> str:
    """Without the name, and without the fields that have their defaults."""
    fields = json.loads(json.dumps(entry._asdict()))
    defaults = json.loads(json.dumps({**Published._field_defaults, "name": entry.name}))
    return json.dumps({k: v for k, v in fields.items() if k not in defaults or v != defaults[k]})
