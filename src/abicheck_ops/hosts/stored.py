"""A framework whose files are elsewhere: an entry of a snapshot or of the catalog."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.hosts.framework import Framework
from abicheck_ops.hosts.frameworks import FRAMEWORKS
from abicheck_ops.result import Host

if TYPE_CHECKING:
    from abicheck_ops.hosts.snapshot import Snapshot


class StoredLibrary(NamedTuple):
    module: int  # its number in the store
    path: str
    names: tuple[str, ...]  # that it was loaded under
    role: str  # "program", "global" or "local"


class HostRecord(NamedTuple):
    """What a snapshot's manifest holds of one host."""

    info: Host
    origin: str
    architecture: int
    libraries: tuple[StoredLibrary, ...]  # in load order


class StoredHost(NamedTuple):
    record: HostRecord
    snapshot: Snapshot

    @property
    def framework(self) -> Framework:
        return FRAMEWORKS[self.record.info.framework]

    @property
    def release(self) -> tuple[str, str]:
        return self.record.info.name, self.record.info.version

    def __hash__(self) -> int:
        return hash(self.release)
