"""What is kept between runs: the record of each wheel that was read, and indexes' answers.

Every file is written whole under a name that follows from its contents' source, so runs may share
the folder, and any of it may be deleted. Every file has a checksum, so damage only costs a fetch.
No URL is stored, since one may hold a secret.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import tempfile
import threading
import time
import zlib
from typing import Any

from abicheck_ops.about import __version__
from abicheck_ops.catalog.folders import CatalogFolder
from abicheck_ops.catalog.published import Published
from abicheck_ops.errors import InputError
from abicheck_ops.files.archives import remove_unpacked
from abicheck_ops.files.atomic import make_folder, write_atomically
from abicheck_ops.files.root import Root

FRESH_FOR = 600  # seconds, as long as PyPI lets an installer keep a page


def key_for(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


class Cache:
    """If its folder cannot be written, it is still read, and what is new lasts for one run."""

    def __init__(self, root: Root, folder: str) -> None:
        # A record follows from the catalog and the rules of the abicheck that made it.
        folder = os.path.join(root.absolute(folder), __version__)
        self.fresh_for = FRESH_FOR
        self._root = root
        self._records = CatalogFolder(root, os.path.join(folder, "records"))
        self._answers = os.path.join(folder, "answers")
        self._scratch: CatalogFolder | None = None
        self._lock = threading.Lock()
        self._new_answers: dict[str, str] = {}
        self._new_records: dict[str, Published] = {}

    def close(self) -> None:
        if self._scratch:
            remove_unpacked(self._scratch.path)

    # Answers

    def recall(self, key: str, may_change: bool) -> Any:
        """Returns a stored answer in a list of one, or None if there is none that is fresh."""
        if key in self._new_answers:
            return [json.loads(self._new_answers[key])]
        path = os.path.join(self._answers, key)
        try:
            age = time.time() - self._root.status(path).st_mtime
        except OSError:
            return None
        if may_change and not 0 <= age < self.fresh_for:
            return None
        checksum, _, text = self._root.read_text(path).partition("\n")
        return [json.loads(text)] if checksum == key_for(key, text) else None

    def remember(self, key: str, answer: object) -> None:
        text = self._new_answers[key] = json.dumps(answer)
        contents = f"{key_for(key, text)}\n{text}".encode()
        with contextlib.suppress(InputError):
            make_folder(self._answers)
            write_atomically(os.path.join(self._answers, key), contents)

    # Records

    def recall_record(self, name: str, stem: str) -> Published | None:
        if stem in self._new_records:
            return self._new_records[stem]
        try:
            release = self._records.read(name, stem)
            checksum = self._checksum(release)
        except (InputError, OSError):
            return None
        is_intact = self.recall(key_for("checksum", stem), may_change=False) == [checksum]
        return release if is_intact else None

    def folder_for(self, name: str) -> CatalogFolder:
        """Returns where to write a record of this distribution."""
        path = os.path.join(self._records.path, name)
        with contextlib.suppress(InputError):
            make_folder(path)
            if self._root.allows(path, os.W_OK | os.X_OK):
                return self._records
        with self._lock:
            if self._scratch is None:
                self._scratch = CatalogFolder(self._root, tempfile.mkdtemp(prefix="abicheck-"))
            return self._scratch

    def remember_record(self, release: Published, stem: str) -> None:
        """Vouches for a record that has just been written."""
        self._new_records[stem] = release
        self.remember(key_for("checksum", stem), self._checksum(release))

    def _checksum(self, release: Published) -> str:
        with self._root.open(release.file) as file:
            return key_for(release._replace(file="").stored(), zlib.crc32(file.read()))
