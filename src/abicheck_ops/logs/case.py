"""One failure, with all that the log and the catalog say of the package and the framework."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from abicheck_ops.catalog.builds import Releases
from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.distributions import normalise
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.logs.scanner import Sighting
from abicheck_ops.logs.shown import Shown, Stated
from abicheck_ops.logs.table import Row, row_for_library, row_for_refusal, row_for_symbol
from abicheck_ops.phrases import release_ranges
from abicheck_ops.result import Fix


class Reading(NamedTuple):
    sentences: Sequence[str] = ()
    fixes: Sequence[Fix] = ()

    def after(self, *sentences: str) -> Reading:
        return Reading([*sentences, *self.sentences], self.fixes)


class ShownHost(NamedTuple):
    """The framework that the log shows."""

    name: str
    version: str  # which may have only two parts
    builds: Sequence[Build]  # PyPI's of that version, oldest first
    is_from_pypi: bool  # as far as the log shows
    is_from_conda: bool

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def device(self) -> str:
        """`cpu`, `cuda` or `rocm`, where its name or version says so."""
        label = f"{self.name}+{self.version.partition('+')[2]}"
        match = re.search(r"[+-](?:(cpu|rocm)|cu\d|gpu)", label)
        return (match[1] or "cuda") if match else ""

    @property
    def cuda(self) -> str:
        """The major version that its label names, as 12 for `+cu121`."""
        match = re.search(r"\+cu(\d\d?)\d\b", self.version)
        return match[1] if match else ""


class Case:
    def __init__(self, sighting: Sighting, shown: Shown, catalog: Catalog) -> None:
        self.message = sighting.message
        self.shown = shown
        self.catalog = catalog
        self.architecture = shown.facts.get("architecture", ARCHITECTURES[0])
        self._sighting = sighting

    @cached_property
    def row(self) -> Row | None:
        """What the table knows of its message, symbol or library."""
        message = self.message
        if self._sighting.row:
            return self._sighting.row
        if message.refusal:
            return row_for_refusal(message.refusal)
        if message.symbol:  # A version that names a library is better evidence than any row.
            return None if ".so" in (message.version or "") else row_for_symbol(message.symbol)
        return None if message.version else row_for_library(self.missing_name)

    @property
    def missing_name(self) -> str:
        return os.path.basename(self.message.missing_library or "")

    # Whose it is

    @cached_property
    def module(self) -> str | None:
        """The top-level module that holds the library or, failing that, that was loading it."""
        path = os.path.normpath(self.message.library or ".")
        # `nvidia` is a folder that many distributions share.
        if inside := re.search(r".*-packages/(?:[^/]+\.egg/)?((?:nvidia/)?\w+)", path):
            return inside[1].replace("/", ".")
        parts = (part.partition(".")[0] for part in path.split("/"))
        named = next(filter(self._may_hold_it, parts), None)
        return named or (None if "/" in path else self._sighting.module)

    def _may_hold_it(self, folder: str) -> bool:
        """A user's own library may lie under a folder that is named after a package."""
        name = os.path.basename(self.message.library or "").partition(".")[0]
        return any(
            not (releases := [it for it in self.catalog.published(package) if it.has_ops])
            or name in self.catalog.op_records(package).library_names(releases)
            for package in self._packages_with(folder)
        )

    @cached_property
    def package(self) -> str | None:
        """Its name, if the catalog knows it."""
        names = self._packages_with(self.module or "")
        return min(names, key=lambda name: name not in self.shown.versions, default=None)

    def _packages_with(self, module: str) -> list[str]:
        known = self.catalog.op_packages.items()
        return [name for name, it in known if name == normalise(module) or module in it.modules]

    @property
    def who(self) -> str:
        return self.package or (None if self.is_frameworks_own else self.module) or "the op"

    @property
    def is_on_linux(self) -> bool:
        """The catalog has only Linux's binaries. A row for another system offers no check."""
        return "windows" not in self.shown.facts and not (self.row and self.row.check == "never")

    @property
    def is_installed(self) -> bool:
        """Whether the library is in site-packages, and not in someone's build folder."""
        return "-packages/" in (self.message.library or "-packages/")

    @property
    def is_frameworks_own(self) -> bool:
        """Whether the framework itself failed. A frame in it says nothing of another's library."""
        if not self.is_installed:
            name = os.path.basename(self.message.library or "")
            return any(framework.is_own_library(name) for framework in self._frameworks)
        return any(self.module in it.folders for it in self._frameworks)

    @cached_property
    def suspects(self) -> list[Published]:
        """The catalogued releases of the package that need what is missing."""
        name = self.message.symbol or self.missing_name
        if not (self.package and name and self.published):
            return []
        return self.catalog.op_records(self.package).wanting(name, self.published)

    @cached_property
    def published(self) -> list[Published]:
        """The catalogued releases of the package, oldest first."""
        releases = self.catalog.published(self.package) if self.package else []
        return [it for it in releases if it.architecture == self.architecture and it.has_ops]

    @cached_property
    def release(self) -> Published | None:
        """The one that the log shows."""
        stated = self.shown.versions.get(self.package or "")
        own = (it for it in reversed(self.published) if stated and _is(it.version, stated))
        return next(own, None)

    def describe(self, releases: Sequence[Published]) -> str:
        known = [(release.name, release.version) for release in self.published]
        return release_ranges({(it.name, it.version) for it in releases}, known)[0]

    # What it ran in

    @property
    def _frameworks(self) -> Sequence[Framework]:
        return self.catalog.frameworks

    @cached_property
    def framework(self) -> Framework | None:
        """By the best evidence that there is."""
        symbol, frameworks = self.message.symbol or "", self._frameworks
        known = self.catalog.known_package(self.package or "")
        shown = [it for it in frameworks if self.shown.release_of(it)]
        candidates = (
            *(it for it in frameworks if self.row and it.key == self.row.framework),
            *(it for it in frameworks if symbol in it.own_symbols),
            *(it for it in frameworks if it.is_own_library(self.missing_name)),
            *(it for it in frameworks if it.key == known.framework),
            *(it for it in frameworks if it.should_export(symbol)),
            *(it for it in frameworks if {self.module, self._sighting.module} & {*it.folders}),
            *(shown if len(shown) == 1 else ()),
        )
        return next(iter(candidates), None)

    @property
    def title(self) -> str:
        return self.framework.title if self.framework else "the framework"

    @cached_property
    def releases(self) -> Releases | None:
        machine = machine_number(self.architecture)
        return self.catalog.releases(self.framework, machine) if self.framework else None

    @cached_property
    def builds(self) -> list[Build]:
        """Those of the distribution that the log shows, else of the main one. Oldest first."""
        if not (self.framework and self.releases):
            return []
        stated = self.shown.release_of(self.framework)
        names = {build.name for build in self.releases.builds}
        name = stated.name if stated and stated.name in names else self.framework.catalogued[0]
        return [build for build in self.releases.builds if build.name == name]

    @cached_property
    def host(self) -> ShownHost | None:
        if not (self.framework and self.releases):
            return None
        stated = self.shown.release_of(self.framework)
        if "installed" in self.shown.facts and self.row and self.row.framework:
            stated = Stated(self.framework.module, self.shown.facts["installed"])
        if stated is None:
            return None
        builds = [build for build in self.builds if _is(build.version, stated)]
        label = stated.version.partition("+")[2]
        on_linux = () if "windows" in self.shown.facts else builds  # Elsewhere, it has no CUDA.
        labels = {"", *(_label_of(self.releases.published[build]) for build in on_linux)}
        is_plain = stated.name.removesuffix("-gpu") in self.framework.catalogued
        is_from_pypi = is_plain and label in labels and not stated.is_from_conda
        return ShownHost(stated.name, stated.version, builds, is_from_pypi, stated.is_from_conda)

    @property
    def host_on_pypi(self) -> Published | None:
        """PyPI's release of the version that the log shows; of two parts, the last patch."""
        if not (self.host and self.host.builds and self.releases):
            return None
        return self.releases.published[self.host.builds[-1]]

    @cached_property
    def exporters(self) -> list[Build]:
        """The catalogued builds that export the missing symbol."""
        symbol = self.message.symbol
        return self.releases.exporting([symbol]) if symbol and self.releases else []

    def installable(self, builds: Sequence[Build]) -> list[Build]:
        """Those that pip would take for the log's Python."""
        published = self.releases.published if self.releases else {}
        return [build for build in builds if self.installs(published[build])]

    def installs(self, release: Published) -> bool:
        return not release.is_yanked and release.installs_on(self.shown.python, None)


def _is(version: str, stated: Stated) -> bool:
    """Two parts stand for any patch."""
    public = stated.version.partition("+")[0]
    return version == public or (public.count(".") == 1 and version.startswith(f"{public}."))


def _label_of(release: Published) -> str:
    """PyPI's torch calls itself `2.7.0+cu126`, after the CUDA that it requires."""
    match = re.search(r"cuda-runtime[\w-]*==(\d+)\.(\d+)", " ".join(release.includes))
    return f"cu{match[1]}{match[2]}" if match else ""
