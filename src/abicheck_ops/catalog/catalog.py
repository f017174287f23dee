"""The Catalog: the stored builds of published releases, and what is known of op packages.

It reads each of its files on first use, so a healthy check never opens the builds.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from abicheck_ops.builds.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.known import Convention, KnownPackage
from abicheck_ops.phrases import release_ranges
from abicheck_ops.root.data import DATA
from abicheck_ops.root.root import Root

if TYPE_CHECKING:
    from abicheck_ops.catalog.releases import Releases


class Catalog:
    """`folder` holds `<key>.abi` and `<key>-pythons.json` for each framework that it covers."""

    def __init__(self, frameworks: Sequence[Framework], folder: str = DATA) -> None:
        self.frameworks = frameworks
        self._folder = folder
        self._files = Root({})
        self._releases: dict[Framework, Releases] = {}

    def covers(self, framework: Framework) -> bool:
        return self._files.is_file(f"{self._folder}/{framework.key}.abi")

    def releases(self, framework: Framework) -> Releases:
        """The builds of a framework that it covers."""
        if framework not in self._releases:
            # With zipfile, these take 11 ms.
            from abicheck_ops.builds.snapshot import Snapshot
            from abicheck_ops.catalog.releases import Releases

            path = f"{self._folder}/{framework.key}.abi"
            snapshot = Snapshot(self._files, path, self.frameworks, "catalog")
            pythons = self._table(f"{framework.key}-pythons.json")
            self._releases[framework] = Releases(snapshot, pythons)
        return self._releases[framework]

    @property
    def builds(self) -> list[Build]:
        """All of them: by framework, then by name, then oldest first."""
        covered = filter(self.covers, self.frameworks)
        return [build for framework in covered for build in self.releases(framework).builds]

    def ranges(self, builds: Iterable[Build]) -> list[str]:
        """Names some of its builds, with neighbours merged: `tensorflow 2.13.0 to 2.15.1`."""
        chosen = {build.release for build in builds}
        return release_ranges(chosen, [build.release for build in self.builds]) if chosen else []

    def describe(self, builds: Iterable[Build]) -> str:
        return "; ".join(self.ranges(builds))

    def known_package(self, name: str) -> KnownPackage:
        return KnownPackage(**self._packages.get(name, {}))

    @cached_property
    def conventions(self) -> list[Convention]:
        return [Convention(**entry) for entry in self._table("conventions.json")]

    @cached_property
    def _packages(self) -> Any:
        return self._table("packages.json")

    def _table(self, name: str) -> Any:
        return json.loads(self._files.read_text(f"{self._folder}/{name}"))
