"""One failure, with all that the log and the catalog say of the package and the framework."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.builds import CataloguedBuilds
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Pin
from abicheck_ops.errors import UsageError
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.findings.checkup import Checker, Checkup, HowToCheck
from abicheck_ops.findings.finding import Finding
from abicheck_ops.findings.pins import REQUIREMENT_CONFLICT
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.gpu.hardware import Hardware, parse_hardware
from abicheck_ops.logs.scanner import Sighting
from abicheck_ops.logs.shown import Shown
from abicheck_ops.logs.stack import as_catalogued, matching_releases, stack_of
from abicheck_ops.logs.table import Row, cache_of, row_for_library, row_for_refusal, row_for_symbol
from abicheck_ops.phrases import release_ranges
from abicheck_ops.result import Fix
from abicheck_ops.session import Session
from abicheck_ops.solve.goal import Goal
from abicheck_ops.solve.plan import Plan
from abicheck_ops.solve.solver import both_ways
from abicheck_ops.trials.hosts import NamedHosts
from abicheck_ops.versions import Channel, Release, normalise


class Reading(NamedTuple):
    sentences: Sequence[str] = ()
    fixes: Sequence[Fix] = ()

    def after(self, *sentences: str) -> Reading:
        return Reading([*sentences, *self.sentences], self.fixes)


class ShownHost(NamedTuple):
    """The framework that the log shows."""

    shown: Release  # as the log spells it; its version may have only two parts
    release: Release  # as the catalog does
    builds: Sequence[Build]  # PyPI's of that version, oldest first
    cxx11_abi: bool | None

    def __str__(self) -> str:
        return str(self.shown)

    @property
    def is_from_pypi(self) -> bool:
        """As far as the log shows."""
        return self.release.channel is Channel.PYPI

    @property
    def device(self) -> str:
        """`cpu`, `cuda` or `rocm`, where its name or version says so."""
        return self.shown.variant.accelerator

    @property
    def cuda(self) -> str:
        """The major version that its label names, as 12 for `+cu121`."""
        if self.device != "cuda":
            return ""
        return self.shown.variant.toolkit.partition(".")[0]


class Log:
    """The Stack that a log shows. It remembers each answer, since many failures share one."""

    def __init__(self, shown: Shown, session: Session) -> None:
        self.shown = shown
        self.catalog = session.catalog
        self.stack = stack_of(shown, session.catalog, session.environments.empty)
        if remote := session.catalog.remote:
            known = [pin for pin in self.stack.pins if self.catalog.knows(pin.name)]
            remote.complete(replace(self.stack, pins=known))
        self._checker = cache(lambda hardware: Checker(session, HowToCheck(hardware)))
        self.check: Callable[..., Checkup] = cache(self._check)
        self.solve: Callable[..., Plan] = cache(self._solve)

    def _check(self, pins: tuple[Pin, ...], hardware: Hardware) -> Checkup:
        return self._checker(hardware).check(replace(self.stack, pins=pins), NamedHosts())

    def _solve(
        self, pins: tuple[Pin, ...], hardware: Hardware, failed: frozenset[str], nearest: bool
    ) -> Plan:
        goal = Goal(replace=failed, prefers_nearest=nearest)
        return both_ways(self.check(pins, hardware), self._checker(hardware), goal)


class Case:
    def __init__(self, sighting: Sighting, log: Log) -> None:
        self.message = sighting.message
        self.log = log
        self.shown = log.shown
        self.catalog = log.catalog
        self.architecture = log.stack.target.architecture
        self.details = sighting.details
        self.crash = sighting.crash
        self.is_compiled_on_use = sighting.is_compiled_on_use
        self._sighting = sighting

    @cached_property
    def row(self) -> Row | None:
        """What the table knows of its message, symbol or library."""
        message = self.message
        if self._sighting.row:
            return self._sighting.row
        if message.refusal:
            return row_for_refusal(message.refusal)
        if message.version and ".so" in message.version:
            return None  # A version that names a library is better evidence than any row.
        if message.symbol:
            return row_for_symbol(message.symbol)
        if message.version:
            return None
        return row_for_library(self.missing_name)

    @property
    def is_consequence(self) -> bool:
        """Whether its message is one that follows from an earlier failure."""
        return self.row is not None and self.row.is_consequence

    @property
    def needs_finding(self) -> bool:
        """Whether only a check can show that native code is behind its message."""
        return self.row is not None and self.row.needs_finding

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
        for part in path.split("/"):
            folder = part.partition(".")[0]
            if self._may_hold_library(folder):
                return folder
        return None if "/" in path else self._sighting.module

    def _may_hold_library(self, folder: str) -> bool:
        """Whether a folder is that of a known package that may have this library.

        A user's own library may also lie under a folder that is named after a package.
        """
        name = os.path.basename(self.message.library or "").partition(".")[0]
        for package in self._packages_with(folder):
            releases = [it for it in self.catalog.published(package) if it.has_recorded_ops]
            records = self.catalog.op_records
            if not releases or any(name in records(it).library_names(it) for it in releases):
                return True
        return False

    @cached_property
    def package(self) -> str | None:
        """Its name, if the catalog knows it."""
        names = self._packages_with(self.module or "")
        # A fork keeps the original's module, so the package that is named after it comes first.
        names.sort(key=lambda name: name != normalise(self.module or ""))
        return min(names, key=lambda name: name not in self.shown.versions, default=None)

    def _packages_with(self, module: str) -> list[str]:
        normalised = normalise(module)
        names = []
        for name, known in self.catalog.op_packages.items():
            if name == normalised or module in known.modules:
                names.append(name)
        return names

    @property
    def who(self) -> str:
        if self.package:
            return self.package
        if self.module and not self.is_frameworks_own:
            return self.module
        return "the op"

    @property
    def is_on_linux(self) -> bool:
        """Whether it ran on Linux, as all the catalog's binaries do. Other rows offer no check."""
        return "windows" not in self.shown.facts and not (self.row and self.row.check == "never")

    @property
    def is_installed(self) -> bool:
        """Whether the library is in site-packages, and not in someone's build folder."""
        library = self.message.library
        is_from_its_site = f"{library}".startswith(f"{self.module}/")  # as someone shortened it
        return not library or "-packages/" in library or is_from_its_site

    @property
    def is_system_library(self) -> bool:
        """Whether the library is one that a system's or conda's package has installed."""
        path = os.path.normpath(self.message.library or ".")
        is_in_lib = re.search(r"/lib(64)?/([\w-]+/){0,2}lib[^/]+\.so\.[\d.]+$", path) is not None
        return not self.is_installed and (is_in_lib or path.startswith(("/lib", "/usr/lib")))

    @cached_property
    def cache(self) -> tuple[Row, str] | None:
        """The cache of compiled extensions that holds the library, and its folder."""
        return cache_of(self.message.library or self.message.missing_library or "")

    @property
    def is_cached(self) -> bool:
        return self.cache is not None or self.is_compiled_on_use

    @property
    def is_frameworks_own(self) -> bool:
        """Whether the framework itself failed. A frame in it says nothing of another's library."""
        if not self.is_installed:
            name = os.path.basename(self.message.library or "")
            return any(framework.is_own_library(name) for framework in self._frameworks)
        return any(self.module in framework.folders for framework in self._frameworks)

    @cached_property
    def suspects(self) -> list[Published]:
        """The catalogued releases of the package that need what is missing."""
        name = self.message.symbol or self.missing_name
        if not (self.package and name and self.published):
            return []
        records = self.catalog.op_records
        return [release for release in self.published if records(release).wants(release, name)]

    @cached_property
    def published(self) -> list[Published]:
        """The catalogued releases of the package, oldest first."""
        if not self.package:
            return []
        releases = []
        for release in self.catalog.published(self.package):
            if release.architecture == self.architecture and release.has_recorded_ops:
                releases.append(release)
        return releases

    @cached_property
    def release(self) -> Published | None:
        """The catalogued release of the package that the log shows."""
        shown = self.shown.versions.get(self.package or "")
        if shown is None:
            return None
        matching = matching_releases(shown, self.shown, self.catalog)
        with_ops = [published for published in matching if published.has_recorded_ops]
        return with_ops[-1] if with_ops else None

    @property
    def installed(self) -> Release | None:
        """The release of its package that the log shows, whether or not the catalog has that."""
        name = self.package or normalise(self.module or "")
        return self.shown.versions.get(name) or self.shown.others.get(name)

    def describe(self, releases: Sequence[Published]) -> str:
        known = [published.release for published in self.published]
        return release_ranges({published.release for published in releases}, known)[0]

    # What it ran in

    @property
    def _frameworks(self) -> Sequence[Framework]:
        return self.catalog.frameworks

    @cached_property
    def framework(self) -> Framework | None:
        """The framework that it ran in, by the best evidence that there is."""
        symbol = self.message.symbol or ""
        known = self.catalog.known_package(self.package or "")
        modules = {self.module, self._sighting.module}
        clues: list[Callable[[Framework], bool]] = [
            lambda framework: self.row is not None and framework.key == self.row.framework,
            lambda framework: symbol in framework.own_symbols,
            lambda framework: framework.is_own_library(self.missing_name),
            lambda framework: framework.key == known.framework,
            lambda framework: framework.should_export(symbol),
            lambda framework: not modules.isdisjoint(framework.folders),
        ]
        for points_to in clues:
            for framework in self._frameworks:
                if points_to(framework):
                    return framework
        shown = [framework for framework in self._frameworks if self.shown.release_of(framework)]
        return shown[0] if len(shown) == 1 else None

    @property
    def title(self) -> str:
        return self.framework.title if self.framework else "the framework"

    @cached_property
    def releases(self) -> CataloguedBuilds | None:
        if self.framework is None:
            return None
        return self.catalog.builds_of(self.framework, machine_number(self.architecture))

    @cached_property
    def builds(self) -> list[Build]:
        """Those of the distribution that the log shows, else of the main one. Oldest first."""
        if not (self.framework and self.releases):
            return []
        stated = self.shown.release_of(self.framework)
        if stated and (builds := self.releases.named(stated.name)):
            return builds
        return self.releases.named(self.framework.catalogued[0])

    @cached_property
    def host(self) -> ShownHost | None:
        if not (self.framework and self.releases):
            return None
        shown = self.shown.release_of(self.framework)
        if self.details.get("installed") and self.row and self.row.framework:
            shown = Release(self.framework.module, self.details["installed"])
        if shown is None:
            return None
        matching = matching_releases(shown, self.shown, self.catalog)
        builds = [self.releases.by_release[published.release] for published in matching]
        release = as_catalogued(shown, self.shown, self.catalog)
        variants, cxx11_abi = self.catalog.variants(self.framework), shown.variant.cxx11_abi
        if builds and release.channel is Channel.PYPI:
            cxx11_abi = builds[-1].host.cxx11_abi
        elif release.channel is Channel.CONDA:
            cxx11_abi = variants.string_abi_in_conda(self.shown.facts.get("conda_channel", ""))
        elif cxx11_abi is None and release.label:
            cxx11_abi = variants.string_abi(release.public, release.label, self.architecture)
        return ShownHost(shown, release, builds, cxx11_abi)

    @property
    def host_on_pypi(self) -> Published | None:
        """PyPI's release of the version that the log shows; of two parts, the last patch."""
        if not (self.host and self.host.builds and self.releases):
            return None
        return self.releases.published[self.host.builds[-1]]

    @property
    def hardware(self) -> Hardware:
        facts = self.shown.facts
        with suppress(UsageError):  # The log may name a GPU that the tables lack.
            gpu = facts.get("gpu") or facts.get("gpu_model", "")
            return parse_hardware([gpu], facts.get("driver"))
        return Hardware()

    @cached_property
    def exporters(self) -> list[Build]:
        """The catalogued builds that export the missing symbol."""
        symbol = self.message.symbol
        if not (symbol and self.releases):
            return []
        return self.releases.exporting([symbol])

    # Its Stack

    @cached_property
    def _pins(self) -> dict[str, Pin]:
        """The log's pins that bear on this failure. What the catalog lacks may be any release."""
        assert self.framework is not None
        pins = {}
        for pin in self.log.stack.pins:
            is_its_op = self.catalog.known_package(pin.name).framework == self.framework.key
            if is_its_op or not self.catalog.knows(pin.name):
                pins[pin.name] = pin
        if self.package and self.published and self.release is None:
            pins[self.package] = Pin(self.package, SpecifierSet())
        name, host = self.builds[0].name, self.host
        if host and host.builds:
            pins[name] = Pin.of(host.release)
        else:
            channel = host.release.channel if host else Channel.PYPI
            pins[name] = Pin(name, SpecifierSet(), channel=channel)
        return pins

    def solve(
        self, pins: Sequence[Pin], goal: Goal, hardware: Hardware | None = None
    ) -> Plan | None:
        """Asks the solver about the log's Stack, with these pins in place of its own.

        If the log shows other op packages that rule out every plan, it gives up the fewest of them.
        """
        if not self.builds:
            return None
        every = {**self._pins, **{pin.name: pin for pin in pins}}
        question = tuple(every.values()), hardware or Hardware()
        plan = self.log.solve(*question, goal.replace, goal.prefers_nearest)
        if plan.exists:
            return plan
        choice = plan.alternative and plan.alternative.solutions[0].choice_for(self.package or "")
        return plan.alternative if choice and choice.release else None

    @cached_property
    def findings(self) -> list[Finding]:
        """The errors and warnings that a check of the log's Stack gives the package."""
        host, installed = self.host, self.installed
        is_known = self.release or (self.package and installed and installed.label)
        if not (is_known and host and host.builds and (host.is_from_pypi or host.release.label)):
            return []
        findings = []
        for finding in self.log.check(tuple(self._pins.values()), Hardware()).findings:
            if finding.counts and finding.package_name == self.package and not finding.leaves_gap:
                findings.append(finding)
        return findings

    @property
    def finding(self) -> Finding | None:
        """The first of those that is about the package's binaries, and not its metadata."""
        of_binaries = (it for it in self.findings if it.rule is not REQUIREMENT_CONFLICT)
        return next(of_binaries, None)
