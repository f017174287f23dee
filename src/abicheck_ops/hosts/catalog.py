"""The releases that abicheck ships a snapshot of."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from abicheck_ops.datafiles import data_path
from abicheck_ops.hosts.snapshot import Snapshot
from abicheck_ops.hosts.stored import StoredHost
from abicheck_ops.phrases import release_ranges


class Catalog:
    def __init__(self, path: str) -> None:
        self._snapshot = Snapshot(path, "catalog")
        self.hosts = self._snapshot.hosts  # by name, then oldest first
        self.architecture = self.hosts[0].record.architecture
        self._place = {
            library.module: place
            for place, host in enumerate(self.hosts)
            for library in host.record.libraries
        }
        self._exporters: dict[str, frozenset[int]] = {}

    def exporting(self, symbols: Sequence[str]) -> list[StoredHost]:
        """The releases that export all of these from some library that their import loads."""
        self._look_up(symbols)
        places = set(range(len(self.hosts))).intersection(
            *map(self._exporters.__getitem__, symbols)
        )
        return [self.hosts[place] for place in sorted(places)]

    def exports(self, host: StoredHost, symbol: str) -> bool:
        self._look_up([symbol])
        return self._place[host.record.libraries[0].module] in self._exporters[symbol]

    def _look_up(self, symbols: Sequence[str]) -> None:
        if unknown := [symbol for symbol in symbols if symbol not in self._exporters]:
            for symbol, modules in zip(unknown, self._snapshot.store.exporters(unknown)):
                self._exporters[symbol] = frozenset(self._place[module] for module in modules)

    @cached_property
    def pythons(self) -> dict[tuple[str, str], list[str]]:
        """The Python versions that each release has wheels for, oldest first."""
        with open(data_path("tensorflow-pythons.json"), encoding="utf-8") as file:
            table = json.load(file)
        return {host.release: table[pin(host)].split() for host in self.hosts}

    def builds_of(self, version: str) -> list[StoredHost]:
        return [host for host in self.hosts if host.record.info.version == version]

    def describe(self, hosts: Iterable[StoredHost]) -> str:
        chosen = {host.release for host in hosts}
        return "; ".join(release_ranges(chosen, [host.release for host in self.hosts]))


@cache
def catalog() -> Catalog:
    return Catalog(data_path("tensorflow.abi"))


def pin(host: StoredHost) -> str:
    return "==".join(host.release)
