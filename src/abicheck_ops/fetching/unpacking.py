"""Lays published wheels out in a scratch folder, as an installer would."""

from __future__ import annotations

import os
from collections.abc import Sequence

from abicheck_ops.environments.wheels import SITE, place_of
from abicheck_ops.fetching.index import FetchError
from abicheck_ops.fetching.remote import RemoteWheel, is_library, may_be_opened
from abicheck_ops.files.root import Root


def _make_empty(path: str, member: str) -> None:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "wb").close()
    except OSError as error:
        raise FetchError(
            f"its member {member[:200]} cannot be unpacked: {error.strerror}"
        ) from error


class FetchingRoot(Root):
    """This machine, with some wheels installed in `site`. Each file is fetched on first use."""

    def __init__(self, scratch: str, wheels: Sequence[RemoteWheel]) -> None:
        super().__init__({})
        self.site = os.path.join(scratch, SITE)
        self.libraries: dict[str, str] = {}  # where each member that is a library lies
        self._pending: dict[str, tuple[RemoteWheel, str]] = {}
        for wheel in wheels:
            for member in filter(may_be_opened, wheel.members):
                path = os.path.normpath(
                    os.path.join(scratch, place_of(wheel.wheel.file_name, member))
                )
                _make_empty(path, member)
                self._pending[path] = wheel, member
                if is_library(member):
                    self.libraries[member] = path

    def locate(self, path: str) -> str:
        if pending := self._pending.pop(os.path.normpath(path), None):
            wheel, member = pending
            wheel.extract(member, os.path.normpath(path))
        return path

    def fetch_all(self, wheel: RemoteWheel) -> None:
        """Fetches a wheel's files in the archive's order, so that few requests serve."""
        own = {path: member for path, (other, member) in self._pending.items() if other is wheel}
        wheel.expect(list(own.values()))
        for path in own:
            self.locate(path)
