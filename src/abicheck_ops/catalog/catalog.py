"""The Catalog: the stored builds of published frameworks, and the stored op packages.

It reads each of its files on first use, so a healthy check never opens a symbol table.
docs/architecture.md describes the files.
"""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, Protocol

from packaging.version import Version

from abicheck_ops.abi.layouts import LayoutTable
from abicheck_ops.catalog.builds import CataloguedBuilds, SnapshotFile
from abicheck_ops.catalog.op_records import OpRecords
from abicheck_ops.catalog.published import Published
from abicheck_ops.catalog.variants import Variants
from abicheck_ops.environments.distributions import Distribution, required_name
from abicheck_ops.environments.stack import Pin, Place, Stack, Target
from abicheck_ops.files.architectures import architecture_name, machine_number
from abicheck_ops.files.data import DATA
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build, Imported, facts_of
from abicheck_ops.frameworks.framework import PLAIN_PYTHON, Framework
from abicheck_ops.frameworks.snapshots import Snapshot
from abicheck_ops.imports.reading import Candidates
from abicheck_ops.packages.op_package import Convention, KnownPackage
from abicheck_ops.phrases import release_ranges
from abicheck_ops.versions import Channel, Release, parse_version

ARCHITECTURES = ("x86_64", "aarch64")


class Remote(Protocol):
    """Adds to the catalog what it lacks. There is one only under `--fetch`."""

    def complete(self, stack: Stack) -> Stack:
        """Reads the releases that a Stack's pins need, and returns it with each tied to its own."""

    def read_newest(self, pin: Pin, stack: Stack) -> None:
        """Reads the newest release in a range, if it is newer than any that the catalog has."""

    def look_for(
        self, wanted: Pin, installed: Distribution | None, build: Build, stack: Stack
    ) -> None:
        """Reads releases of an op package until one fits the build, or until none is likely to."""


class Catalog:
    """`folder` holds the built-in catalog, and `stored` are the releases of catalog folders."""

    def __init__(
        self, frameworks: Sequence[Framework], folder: str = DATA, stored: Iterable[Published] = ()
    ) -> None:
        self.frameworks = frameworks
        self.remote: Remote | None = None
        self.failures: dict[tuple[str, Place], str] = {}  # why each pin could not be fetched
        self._folder = folder
        self._files = Root({})
        self._stored: dict[str, list[Published]] = {}  # by name
        for release in stored:
            self._stored.setdefault(release.name, []).append(release)
        self._built_in = cache(self._read_index)
        self.published = cache(self._published)
        self.builds_of = cache(self._builds_of)
        self.variants = cache(self._variants)
        self._op_records = cache(partial(OpRecords, self._files))
        self.layouts = cache(self._layouts)
        self.is_published = cache(self._is_published)
        self.candidate_facts = cache(self._candidate_facts)
        self._snapshot_file = cache(self._new_snapshot_file)

    # Releases

    def add(self, release: Published) -> None:
        """Adds a release that has just been fetched."""
        stored = self._stored.setdefault(release.name, [])
        if any(other.file == release.file for other in stored):
            return
        stored.append(release)
        self.published.cache_clear()
        vars(self).pop("op_packages", None)
        if framework := self.framework_named(release.name):
            self.builds_of(framework, machine_number(release.architecture)).add(release)

    def note_failure(self, pin: Pin, cause: str) -> None:
        self.failures[pin.name, pin.place] = cause

    def failure_of(self, pin: Pin) -> str | None:
        return self.failures.get((pin.name, pin.place))

    def _read_index(self, name: str) -> list[Published]:
        return [Published(name, **entry) for entry in self._index(name) or ()]

    def _published(self, name: str) -> list[Published]:
        """The releases of a framework distribution or an op package: by processor, oldest first.

        The builds for each device on a framework's own index are left out, as they are not releases
        to choose among. `stored_as` finds those.
        """
        releases = {
            (entry.version, entry.architecture, ""): entry for entry in self._built_in(name)
        }
        if name not in self._stored:
            return list(releases.values())
        for entry in self._stored[name]:
            key = entry.version, entry.architecture, ""
            is_built_in = key in releases and releases[key].is_read
            if not is_built_in and not (entry.release.label and self.variants_for(name).has(name)):
                releases.pop(key, None)
                releases[entry.version, entry.architecture, entry.file] = entry

        def order(entry: Published) -> tuple[bool, Version]:
            return entry.architecture != ARCHITECTURES[0], parse_version(entry.version)

        return sorted(releases.values(), key=order)

    def has_stored(self, name: str) -> bool:
        """Whether some release of it was fetched, or is in a catalog folder."""
        return name in self._stored

    def stored_as(self, release: Release, target: Target, file: str = "") -> Published | None:
        """Returns a stored record of this very build: the one in `file`, or one for the Python."""
        matching = []
        for entry in self._stored.get(release.name, ()):
            is_same = parse_version(entry.version) == parse_version(release.text)
            if entry.file == file or (is_same and entry.architecture == target.architecture):
                matching.append(entry)

        def preference(entry: Published) -> tuple[bool, bool]:
            return entry.file == file, entry.has_wheel_for(target.pythons)

        return max(matching, key=preference, default=None)

    def published_for(self, name: str, architecture: str) -> list[Published]:
        return [entry for entry in self.published(name) if entry.architecture == architecture]

    def find(self, release: Release, architecture: str) -> Published | None:
        """Returns the catalogued build with a release's very version, or else PyPI's of it."""
        for version in (release.text, release.public):
            for entry in self.published(release.name):
                if (entry.version, entry.architecture) == (version, architecture):
                    return entry
        return None

    def releases_of(self, name: str) -> list[Release]:
        """Returns those for any processor, oldest first."""
        releases = {entry.release for entry in self.published(name)}
        return sorted(releases, key=lambda release: release.version)

    def newest_before(self, release: Release) -> Published | None:
        """Returns the last catalogued release of a distribution, if this one is newer still."""
        published = self.published(release.name)
        newest = max(published, key=lambda entry: entry.release.version, default=None)
        return newest if newest and release.version > newest.release.version else None

    # Names

    def framework_named(self, name: str) -> Framework | None:
        """Returns the framework that is published under this name."""
        for framework in self.frameworks:
            if framework.distributions.fullmatch(name):
                return framework
        return None

    def knows(self, name: str) -> bool:
        """Whether it names a framework or a known op package."""
        return name in self.op_packages or self.framework_named(name) is not None

    def is_public(self, name: str) -> bool:
        """Whether an installer that is simply asked for this name gets the right distribution.

        That holds for the built-in names and what they require, and for a release that was
        fetched from where the installer looks anyway.
        """
        for entry in self._stored.get(name, ()):
            if entry.source is not None and not entry.source:
                return True
        return self.is_public_by_name(name)

    def is_public_by_name(self, name: str) -> bool:
        if name in self._packages:
            return self._packages[name].wheels != "elsewhere"
        if self.framework_named(name) or self.has_no_ops(name):
            return True
        return name in self._required_names

    def has_no_ops(self, name: str) -> bool:
        """Whether it is a well-known public package that has none."""
        return name not in self._packages and (name in self.neutral or name in self._plain_names)

    @cached_property
    def _plain_names(self) -> set[str]:
        return set(self._optional_table("plain_packages.json") or ())

    @cached_property
    def _required_names(self) -> set[str]:
        requirers = list(self._packages)
        for framework in self.frameworks:
            requirers += framework.catalogued
        lines: set[str] = set()
        for requirer in requirers:
            for entry in self._built_in(requirer):
                lines.update(entry.requires, entry.includes)
        return set(map(required_name, lines))

    # Frameworks

    def _builds_of(self, framework: Framework, machine: int) -> CataloguedBuilds:
        published = []
        for name in framework.catalogued:
            for entry in (*self._built_in(name), *self._stored.get(name, ())):
                if entry.architecture == architecture_name(machine):
                    published.append(entry)
        return CataloguedBuilds(framework, published, self._snapshot_file)

    def _variants(self, framework: Framework) -> Variants:
        table = self._optional_table("variants.json") or {}
        return Variants(framework, table.get(framework.key, {}), self.published_for)

    def variants_for(self, name: str) -> Variants:
        """Returns those of the framework that has this name, or that this op package is for."""
        key = self.known_package(name).framework
        for framework in self.frameworks:
            if framework.key == key or framework.distributions.fullmatch(name):
                return self.variants(framework)
        return self.variants(PLAIN_PYTHON)

    def build_of(self, release: Release, published: Published) -> Build:
        """Returns any build of a catalogued release of a framework. PyPI's may stand in for it."""
        framework = self.framework_named(published.name)
        assert framework is not None
        builds = self.builds_of(framework, machine_number(published.architecture))
        if release.channel is not Channel.CONDA and release in builds.by_release:
            is_only_alike = release.channel is Channel.OTHER_INDEX and not release.label
            if not is_only_alike:
                return builds.by_release[release]
        return builds.other_build(
            release, self.variants(framework).stand_in_for(release, published)
        )

    def _new_snapshot_file(self, name: str) -> SnapshotFile:
        path = os.path.join(self._folder, "catalog", name)
        return SnapshotFile(lambda: Snapshot(self._files, path, self.frameworks, "catalog"))

    def builds_beside(self, build: Build) -> CataloguedBuilds:
        """Returns those of a build's own framework and processor."""
        return self.builds_of(build.framework, build.architecture)

    def twin_of(self, build: Build) -> Build | None:
        """Returns the catalogued build with this one's name and public version."""
        return self.builds_beside(build).find(build.release)

    def describe(self, builds: Sequence[Build]) -> str:
        """Names some of its builds, with neighbours merged: `tensorflow 2.13.0 to 2.15.1`."""
        known: list[Release] = []
        for group in dict.fromkeys(map(self.builds_beside, builds)):
            known += (build.release for build in group.builds)
        return "; ".join(release_ranges({build.release for build in builds}, known))

    def _candidate_facts(self, framework: Framework) -> Candidates:
        """The values that each fact has among a framework's catalogued builds."""
        candidates: dict[str, dict[str, None]] = {}
        for architecture in ARCHITECTURES:
            for build in self.builds_of(framework, machine_number(architecture)).builds:
                for name, value in facts_of(build).items():
                    candidates.setdefault(name, {})[value] = None
        return {name: list(values) for name, values in candidates.items()}

    def _layouts(self, framework: Framework) -> LayoutTable:
        return LayoutTable(self._index(f"{framework.key}.layouts") or {})

    def _is_published(self, build: Build) -> bool:
        """Whether it is the very build whose headers the layouts come from."""
        known = self.layouts(build.framework).builds.get(f"{build.name}=={build.release.public}")
        if known is None or build.source == "catalog":
            return known is not None
        root = build.environment.root if build.environment else self._files
        return known == fingerprint(build.framework, build.imported(root))

    # Op packages

    @cached_property
    def op_packages(self) -> dict[str, KnownPackage]:
        """By name, those whose wheels it does not hold too."""
        packages = {}
        for name in (*self._packages, *self._stored):
            known = self.known_package(name)
            if known.links_framework and known.framework:
                packages[name] = known
        return packages

    @cached_property
    def _packages(self) -> dict[str, KnownPackage]:
        table = self._table("packages.json")
        return {name: KnownPackage(**facts) for name, facts in table.items()}

    def known_package(self, name: str) -> KnownPackage:
        known = self._packages.get(name, KnownPackage())
        for entry in self._stored.get(name, ()):
            if entry.framework and not known.framework:
                return known._replace(framework=entry.framework, links_framework=True)
        return known

    @cached_property
    def neutral(self) -> Mapping[str, Mapping[str, str | None]]:
        """For some common packages, the releases that hold no framework and no NumPy back."""
        return self._optional_table("neutral.json") or {}

    @cached_property
    def system_libraries(self) -> Mapping[str, Mapping[str, str]]:
        """By soname, the package that has it in `debian` and, if there is one, in `conda`."""
        return self._optional_table("system_libraries.json") or {}

    def op_records(self, release: Published) -> OpRecords:
        return self._op_records(release.file or f"{self._folder}/catalog/{release.name}.ops")

    @cached_property
    def conventions(self) -> list[Convention]:
        return [Convention(**entry) for entry in self._table("conventions.json")]

    def _index(self, name: str) -> Any:
        return self._optional_table(f"catalog/{name}.json")

    def _optional_table(self, name: str) -> Any:
        return self._table(name) if self._files.is_file(f"{self._folder}/{name}") else None

    def _table(self, name: str) -> Any:
        return json.loads(self._files.read_text(f"{self._folder}/{name}"))


def fingerprint(framework: Framework, imported: Imported) -> int:
    """Sums up its core library's exports, which another compiler or other options would change."""
    names: set[str] = set()
    for library in imported.libraries:
        if framework.is_core_library(library.name):
            names.update(library.module.exports())
    return zlib.crc32("\n".join(sorted(names)).encode(errors="replace"))
