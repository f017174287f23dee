"""The catalogued builds of one framework, and which of them export a symbol."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from abicheck_ops import _core
from abicheck_ops.builds.build import Build
from abicheck_ops.builds.snapshot import Snapshot


class Releases:
    def __init__(self, snapshot: Snapshot, pythons: Mapping[str, str]) -> None:
        self.builds = snapshot.builds  # by name, then oldest first
        self.architecture = self.builds[0].architecture
        self._snapshot = snapshot
        self._pythons = pythons
        self._records = dict(zip(snapshot.builds, snapshot.records))
        self._build_with = {
            library.module: build
            for build, record in self._records.items()
            for library in record.libraries
        }
        self._exporters: dict[str, frozenset[Build]] = {}

    def of_version(self, version: str) -> list[Build]:
        return [build for build in self.builds if build.version == version]

    def pythons(self, build: Build) -> list[str]:
        """The Python versions that a release has wheels for, oldest first."""
        return self._pythons[build.pin].split()

    def modules(self, build: Build) -> list[_core.Module]:
        return [self._snapshot.module(library.module) for library in self._records[build].libraries]

    def exporting(self, symbols: Sequence[str]) -> list[Build]:
        """The builds that export all of these from some library that their import loads."""
        self._look_up(symbols)
        having_all = set(self.builds).intersection(*map(self._exporters.__getitem__, symbols))
        return [build for build in self.builds if build in having_all]

    def exports(self, build: Build, symbol: str) -> bool:
        self._look_up([symbol])
        return build in self._exporters[symbol]

    def _look_up(self, symbols: Sequence[str]) -> None:
        if unknown := [symbol for symbol in symbols if symbol not in self._exporters]:
            for symbol, modules in zip(unknown, self._snapshot.store.exporters(unknown)):
                self._exporters[symbol] = frozenset(map(self._build_with.__getitem__, modules))
