"""The catalogued builds of one framework for one processor, and which of them export a symbol."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.catalog.published import Published
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.snapshots import Snapshot
from abicheck_ops.gpu.device_code import Kernels, stored_kernels
from abicheck_ops.result import Host
from abicheck_ops.versions import Release, Variant, minor_numbers

_STRING_ABI_FLAG = "-D_GLIBCXX_USE_CXX11_ABI="


class SnapshotFile:
    """One of the catalog's snapshots. It is opened only when one of its builds is needed."""

    def __init__(self, read: Callable[[], Snapshot]) -> None:
        self._read = read
        self._exporters: dict[str, frozenset[int]] = {}

    @cached_property
    def _snapshot(self) -> Snapshot:
        return self._read()

    @cached_property
    def _places(self) -> dict[tuple[Release, int], int]:
        """The place of each build in the file, by its release and its processor."""
        places = {}
        for place, build in enumerate(self._snapshot.builds):
            places[build.release, build.architecture] = place
        return places

    @cached_property
    def _place_of_module(self) -> dict[int, int]:
        places = {}
        for place, record in enumerate(self._snapshot.records):
            for library in record.libraries:
                places[library.module] = place
        return places

    def place(self, release: Published) -> int:
        return self._places[release.release, machine_number(release.architecture)]

    def build(self, release: Published) -> Build:
        return self._snapshot.builds[self.place(release)]

    def modules(self, release: Published) -> list[_core.Module]:
        libraries = self._snapshot.records[self.place(release)].libraries
        return [self._snapshot.module(library.module) for library in libraries]

    def exporters(self, symbols: Sequence[str]) -> list[frozenset[int]]:
        """For each symbol, the places of the builds that export it."""
        if unknown := [symbol for symbol in symbols if symbol not in self._exporters]:
            for symbol, modules in zip(unknown, self._snapshot.store.exporters(unknown)):
                self._exporters[symbol] = frozenset(map(self._place_of_module.__getitem__, modules))
        return [self._exporters[symbol] for symbol in symbols]

    def exporting(self, releases: Sequence[Published], symbols: Sequence[str]) -> list[bool]:
        """For each release, whether it exports all of these."""
        places = list(map(self.place, releases))
        having_all = set(places).intersection(*self.exporters(symbols))
        return [place in having_all for place in places]


class _Contents(NamedTuple):
    file: SnapshotFile
    release: Published

    def load(self, root: Root) -> Imported:
        return self.file.build(self.release).imported(root)

    def describe(self) -> Host:
        return self.file.build(self.release).host

    def kernels(self) -> Kernels:
        kernels = stored_kernels(self.release.kernels)
        for pin in self.release.includes:
            if runtime := re.match(r"nvidia-cuda-runtime[\w-]*==\d+\.(\d+)", pin):
                kernels.cuda_minor = int(runtime[1])
        return kernels

    def release_memory(self) -> None:
        return None  # The builds of a file all share one store.


class _StandIn(NamedTuple):
    """The contents of PyPI's build, described as those of another build of the release."""

    twin: Build
    release: Release
    variant: Variant | None  # None if it is PyPI's build under another name
    similar: Build | None  # PyPI's nearest build for the same CUDA

    def load(self, root: Root) -> Imported:
        return self.twin.imported(root)

    def describe(self) -> Host:
        host, variant = replace(self.twin.host, version=self.release.text), self.variant
        if variant is None:
            return host
        flags = [flag for flag in host.compile_flags if not flag.startswith(_STRING_ABI_FLAG)]
        if variant.cxx11_abi is not None:
            flags.append(f"{_STRING_ABI_FLAG}{int(variant.cxx11_abi)}")
        links = host.link_flags
        if variant.accelerator not in ("", host.accelerator):
            links = tuple(flag for flag in links if not flag.endswith("_cuda"))
        return replace(
            host,
            accelerator=variant.accelerator or "unknown",
            cxx11_abi=variant.cxx11_abi,
            compile_flags=tuple(flags),
            link_flags=links,
        )

    def kernels(self) -> Kernels | None:
        if self.variant is None:
            return self.twin.kernels
        return self.similar.kernels if self.similar else kernels_of(self.variant)

    def release_memory(self) -> None:
        return None


def kernels_of(variant: Variant) -> Kernels:
    """Returns what a Variant alone says of a build's device code: its version of CUDA."""
    numbers = list(map(int, variant.toolkit.split("."))) if variant.cuda_major else []
    major, minor = [*numbers, None, None][:2]
    return Kernels({}, major, cuda_minor=minor)


class CataloguedBuilds:
    def __init__(
        self,
        framework: Framework,
        published: Sequence[Published],
        file_named: Callable[[str], SnapshotFile],
    ) -> None:
        self.published: dict[Build, Published] = {}
        self.builds: list[Build] = []  # PyPI's, by name and then oldest first
        self.by_release: dict[Release, Build] = {}  # with any stored build that has a label
        self._framework = framework
        self._file_named = file_named
        self._others: dict[tuple[Release, Variant], Build] = {}
        for release in published:
            self.add(release)

    def add(self, release: Published) -> None:
        if release.release in self.by_release:
            return
        contents = _Contents(self._file_named(release.file), release)
        architecture = machine_number(release.architecture)
        build = Build(self._framework, release.release, architecture, contents, "catalog")
        build.unloaded = release.unloaded
        self.published[build] = release
        self.by_release[build.release] = build
        if not release.release.label:
            self.builds.append(build)
        if release.is_stored:
            names = self._framework.catalogued
            self.builds.sort(key=lambda other: (names.index(other.name), other.release.version))

    @property
    def newest(self) -> Build:
        return max(self.builds, key=lambda build: build.release.version)

    def find(self, release: Release) -> Build | None:
        """Returns PyPI's build of a release."""
        return self.by_release.get(Release(release.name, release.public))

    def published_as(self, build: Build) -> Published:
        """Returns PyPI's release of a catalogued build, or of one that it stands in for."""
        return self.published[build.twin or build]

    def other_build(self, release: Release, variant: Variant | None) -> Build:
        """Returns a build that is not from PyPI, with the libraries of the one that is.

        `variant` is None if the two are the same build.
        """
        key = release, release.variant
        if key not in self._others:
            twin = self.by_release[Release(release.name, release.public)]
            similar = self.nearest_for(twin, release.variant)
            if similar and self.published[similar].label != release.variant.label:
                similar = None  # Each version of CUDA has its own list of GPUs.
            contents = _StandIn(twin, release, variant, similar)
            build = Build(twin.framework, release, twin.architecture, contents, "catalog")
            build.unloaded, build.twin, build.stand_in = twin.unloaded, twin, variant
            self._others[key] = build
        return self._others[key]

    def nearest_for(self, build: Build, variant: Variant) -> Build | None:
        """Returns the most like it of PyPI's builds for the same major version of CUDA."""
        wanted = minor_numbers(build.version)

        def distance(other: Build) -> list[int]:
            steps = [abs(has - wants) for has, wants in zip(minor_numbers(other.version), wanted)]
            return [self.published[other].label != variant.label, *steps]

        alike = []
        for other in self.builds if variant.cuda_major else ():
            if self.published[other].label.startswith(f"cu{variant.cuda_major}"):
                alike.append(other)
        return min(alike, key=distance, default=None)

    def named(self, name: str) -> list[Build]:
        return [build for build in self.builds if build.name == name]

    def of_version(self, version: str) -> list[Build]:
        return [build for build in self.builds if build.version == version]

    def modules(self, build: Build) -> list[_core.Module]:
        release = self.published[build]
        return self._file_named(release.file).modules(release)

    def exported(self, symbols: Sequence[str]) -> list[str]:
        """Returns the symbols that some build in its files exports."""
        exported = set()
        for name in {release.file for release in self.published.values()}:
            for symbol, places in zip(symbols, self._file_named(name).exporters(symbols)):
                if places:
                    exported.add(symbol)
        return [symbol for symbol in symbols if symbol in exported]

    def exporting_each(self, symbols: Sequence[str], among: Sequence[Build]) -> list[list[Build]]:
        """For each symbol, those of some builds that export it."""
        found: list[list[Build]] = [[] for _ in symbols]
        for build in among:
            release = self.published[build]
            file = self._file_named(release.file)
            place = file.place(release)
            for having, places in zip(found, file.exporters(symbols)):
                if place in places:
                    having.append(build)
        return found

    def exporting(self, symbols: Sequence[str]) -> list[Build]:
        """The builds that export all of these from some library that their import loads."""
        by_file: dict[str, list[Build]] = {}
        for build in self.builds:
            by_file.setdefault(self.published[build].file, []).append(build)
        found: dict[Build, bool] = {}
        for name, builds in by_file.items():
            releases = [self.published[build] for build in builds]
            found.update(zip(builds, self._file_named(name).exporting(releases, symbols)))
        return [build for build in self.builds if found[build]]
