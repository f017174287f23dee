"""The Catalog: the stored builds of published frameworks, and the stored op packages.

It reads each of its files on first use, so a healthy check never opens a symbol table.
docs/catalog.md describes the files.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from abicheck_ops.files.architectures import architecture_name, machine_number
from abicheck_ops.files.data import DATA
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build, facts_of
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.imports.reading import Candidates
from abicheck_ops.packages.op_package import Convention, KnownPackage
from abicheck_ops.phrases import release_ranges
from abicheck_ops.result import Package

if TYPE_CHECKING:
    from abicheck_ops.abi.layouts import LayoutTable
    from abicheck_ops.catalog.builds import Releases, SnapshotFile
    from abicheck_ops.catalog.op_records import OpRecords
    from abicheck_ops.catalog.published import Published

ARCHITECTURES = ("x86_64", "aarch64")


class Catalog:
    """The imports in its methods take 15 ms with zipfile and packaging."""

    def __init__(self, frameworks: Sequence[Framework], folder: str = DATA) -> None:
        self.frameworks = frameworks
        self._folder = folder
        self._files = Root({})
        self.published = cache(self._published)
        self.releases = cache(self._releases)
        self.op_records = cache(self._op_records)
        self.layouts = cache(self._layouts)
        self.is_published = cache(self._is_published)
        self.candidate_facts = cache(self._candidate_facts)
        self._index = cache(self._read_index)
        self._snapshot_file = cache(self._new_snapshot_file)

    def _published(self, name: str) -> list[Published]:
        """The index of a framework distribution or an op package: by processor, oldest first."""
        if not self._index(name):
            return []
        from abicheck_ops.catalog.published import Published

        return [Published(name, **entry) for entry in self._index(name)]

    def _read_index(self, name: str) -> Any:
        path = f"catalog/{name}.json"
        return self._table(path) if self._files.is_file(f"{self._folder}/{path}") else []

    # Frameworks

    def _releases(self, framework: Framework, architecture: int) -> Releases:
        from abicheck_ops.catalog.builds import Releases

        listed = (release for name in framework.catalogued for release in self.published(name))
        processor = architecture_name(architecture)
        own = [release for release in listed if release.architecture == processor]
        return Releases(framework, own, self._snapshot_file)

    def _new_snapshot_file(self, name: str) -> SnapshotFile:
        from abicheck_ops.catalog.builds import SnapshotFile
        from abicheck_ops.frameworks.snapshots import Snapshot

        path = f"{self._folder}/catalog/{name}"
        return SnapshotFile(lambda: Snapshot(self._files, path, self.frameworks, "catalog"))

    def releases_beside(self, build: Build) -> Releases:
        """Those of a build's own framework and processor."""
        return self.releases(build.framework, build.architecture)

    def _candidate_facts(self, framework: Framework) -> Candidates:
        """The values that each fact has among a framework's catalogued builds."""
        candidates: dict[str, dict[str, None]] = {}
        for architecture in ARCHITECTURES:
            for build in self.releases(framework, machine_number(architecture)).builds:
                for name, value in facts_of(build).items():
                    candidates.setdefault(name, {})[value] = None
        return {name: list(values) for name, values in candidates.items()}

    def twin_of(self, build: Build) -> Build | None:
        """The catalogued build with this one's name and public version."""
        release = build.name, build.version.partition("+")[0]
        return self.releases_beside(build).by_release.get(release)

    def _layouts(self, framework: Framework) -> LayoutTable:
        from abicheck_ops.abi.layouts import LayoutTable

        return LayoutTable(self._index(f"{framework.key}.layouts") or {})

    def _is_published(self, build: Build) -> bool:
        """Whether it is the very build whose headers the layouts come from."""
        from abicheck_ops.abi.layouts import fingerprint

        pin = f"{build.name}=={build.version.partition('+')[0]}"
        known = self.layouts(build.framework).builds.get(pin)
        if known is None or build.source == "catalog":
            return known is not None
        root = build.environment.root if build.environment else self._files
        return known == fingerprint(build.framework, build.imported(root))

    def describe(self, builds: Sequence[Build]) -> str:
        """Names some of its builds, with neighbours merged: `tensorflow 2.13.0 to 2.15.1`."""
        groups = dict.fromkeys(map(self.releases_beside, builds))
        known = [build.release for releases in groups for build in releases.builds]
        return "; ".join(release_ranges({build.release for build in builds}, known))

    def versions_of(self, name: str) -> list[tuple[str, str]]:
        """The name and version of each release, for any processor, oldest first."""
        from packaging.version import Version

        versions = {release.version for release in self.published(name)}
        return [(name, version) for version in sorted(versions, key=Version)]

    def newest_before(self, name: str, version: str) -> Published | None:
        """The last catalogued release of a distribution, if this version is newer still."""
        from packaging.version import InvalidVersion, Version

        newest = max(self.published(name), key=lambda it: Version(it.version), default=None)
        try:
            is_newer = newest and Version(Version(version).public) > Version(newest.version)
        except InvalidVersion:
            return None
        return newest if is_newer else None

    # Op packages

    @cached_property
    def op_packages(self) -> dict[str, KnownPackage]:
        """By name, those with no wheels too."""
        table = self._table("packages.json")
        return {name: KnownPackage(**facts) for name, facts in table.items()}

    def known_package(self, name: str) -> KnownPackage:
        return self.op_packages.get(name, KnownPackage())

    def built_with(self, package: Package) -> Mapping[str, str]:
        """That of its x86-64 wheel, as in catalog/published.py, but with nothing to import."""
        key = package.version, ARCHITECTURES[0]
        entries = self._index(package.name) if package.name in self.op_packages else ()
        own = (entry for entry in entries if (entry["version"], entry["architecture"]) == key)
        return next((entry.get("built_with", {}) for entry in own), {})

    def _op_records(self, name: str) -> OpRecords:
        from abicheck_ops.catalog.op_records import OpRecords

        return OpRecords(self._files, f"{self._folder}/catalog/{name}.ops")

    @cached_property
    def conventions(self) -> list[Convention]:
        return [Convention(**entry) for entry in self._table("conventions.json")]

    def _table(self, name: str) -> Any:
        return json.loads(self._files.read_text(f"{self._folder}/{name}"))
