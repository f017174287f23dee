"""What is kept between runs: the record of each wheel that was read, and indexes' answers.

Every file is written whole under a name that follows from its contents' source, so runs may share
the folder, and any of it may be deleted. No URL is stored, since one may hold a secret.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from typing import Any

from abicheck_ops.about import __version__
from abicheck_ops.catalog.folders import CatalogFolder
from abicheck_ops.files.atomic import make_folder, write_atomically
from abicheck_ops.files.root import Root

FRESH_FOR = 600  # seconds, as long as PyPI lets an installer keep a page


def key_for(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:24]


class Cache:
    def __init__(self, root: Root, folder: str) -> None:
        # A record follows from the catalog and the rules of the abicheck that made it.
        folder = os.path.join(root.absolute(folder), __version__)
        self.records = CatalogFolder(root, os.path.join(folder, "records"))
        self._answers = os.path.join(folder, "answers")
        self._root = root

    def recall(self, key: str, may_change: bool) -> Any:
        """Returns a stored answer in a list of one, or None if there is none that is fresh."""
        path = os.path.join(self._answers, f"{key}.json")
        try:
            age = time.time() - self._root.status(path).st_mtime
            if may_change and not 0 <= age < FRESH_FOR:
                return None
            return [json.loads(self._root.read_text(path))]
        except (OSError, ValueError):
            return None

    def remember(self, key: str, answer: object) -> None:
        make_folder(self._answers)
        write_atomically(os.path.join(self._answers, f"{key}.json"), json.dumps(answer).encode())
