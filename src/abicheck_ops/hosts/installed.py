"""A framework whose files are at hand: installed, or in an unpacked wheel."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property

from abicheck_ops import _core
from abicheck_ops.hosts.facts import Facts, abi_flags, read_facts
from abicheck_ops.hosts.framework import Framework, Startup
from abicheck_ops.hosts.frameworks import FRAMEWORKS
from abicheck_ops.inputs.distributions import Distribution
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.inputs.owners import Owners
from abicheck_ops.result import Host, Package

_LARGEST_HASHED = 256 << 20


class InstalledHost:
    def __init__(
        self,
        framework: Framework,
        folder: str,
        startup: list[Startup],
        environment: Environment,
        owners: Owners,
    ) -> None:
        self.framework = framework
        self.folder = folder
        self.site = os.path.dirname(folder)
        self.startup = startup
        self.environment = environment
        self.from_wheel = environment.is_wheel
        self._site = owners.site(self.site)

    @property
    def spare_folders(self) -> list[str]:
        sites = [root.folder for root in self.environment.roots]
        return self.framework.spare_folders(self.folder, sites)

    @cached_property
    def _telling_files(self) -> list[str]:
        return [os.path.relpath(step.path, self.site) for step in self.startup if step.required]

    @cached_property
    def distributions(self) -> list[Distribution]:
        """Those that claim its files. The one that the files on disk came from is first."""
        claiming = [owner for path in self._telling_files for owner in self._site.owners(path)]
        if not claiming:
            claiming = [
                each
                for each in self._site.distributions
                if self.framework.distributions.fullmatch(each.named.name)
            ][:1]
        claiming = list(dict.fromkeys(claiming))
        return sorted(claiming, key=self._likeness, reverse=True) if claiming[1:] else claiming

    def is_provided_by(self, distribution: Distribution) -> bool:
        """Now, or before another release was installed over it."""
        is_named_so = self.framework.distributions.fullmatch(distribution.named.name)
        return bool(is_named_so) or distribution in self.distributions

    def _likeness(self, distribution: Distribution) -> tuple[int, bool, bool]:
        is_cpu_name = distribution.package.name.endswith("-cpu")
        return (
            sum(_matches_record(distribution, path) for path in self._telling_files),
            distribution.package.version == self.framework.version(self.folder),
            is_cpu_name == (self.framework.accelerator(self.folder) == "cpu"),
        )

    @cached_property
    def package(self) -> Package:
        if self.distributions:
            return self.distributions[0].package
        return Package(self.framework.module, self.framework.version(self.folder) or "unknown")

    @property
    def origin(self) -> str:
        """`pip`, `conda`, or `source` for a build that no installer recorded."""
        if not self.distributions:
            return "conda" if self.environment.is_conda else "source"
        return "conda" if self.distributions[0].installer == "conda" else "pip"

    def describe(self, core: _core.Module | None, core_path: str) -> Host:
        """`core` is the framework library that its import turned out to load."""
        framework = self.framework
        facts = read_facts(framework, core) if core else Facts()
        facts = facts._replace(
            cxx_standard=framework.cxx_standard(self.folder) or facts.cxx_standard
        )
        accelerator = framework.accelerator(self.folder)
        includes = framework.include_folders(self.folder)
        libraries = [os.path.normpath(os.path.dirname(core_path))]
        if self.origin == "conda" and (prefix := self.environment.prefix):
            includes.append(f"{prefix}/include")
            libraries.append(f"{prefix}/lib")
        if self.from_wheel:
            includes = libraries = []
        return Host(
            framework.key,
            self.package.name,
            self.package.version,
            "wheel" if self.from_wheel else "installed",
            *facts,
            accelerator,
            (*(f"-I{folder}" for folder in includes), *abi_flags(framework, facts)),
            (
                *(f"-L{folder}" for folder in dict.fromkeys(libraries)),
                *framework.link_names(os.path.basename(core_path), accelerator),
            ),
        )


def find_installed(
    environment: Environment, owners: Owners, variables: Mapping[str, str]
) -> list[InstalledHost]:
    """Each framework that `import` would find, by its files and whatever its distribution."""
    sites = [root.folder for root in environment.roots]
    hosts = []
    for framework in FRAMEWORKS.values():
        folders = (os.path.join(site, name) for site in sites for name in framework.folders)
        for folder in filter(os.path.isdir, folders):
            if startup := framework.startup(folder, sites, variables):
                hosts.append(InstalledHost(framework, folder, startup, environment, owners))
                break
    return hosts


def _matches_record(distribution: Distribution, inside: str) -> bool:
    import base64
    import hashlib

    recorded = distribution.libraries.get(inside)
    path = os.path.join(distribution.site, inside)
    try:
        size = os.path.getsize(path)
        if recorded is None or recorded.size != str(size) or not os.path.isfile(path):
            return False
        if size > _LARGEST_HASHED or not recorded.digest.startswith("sha256="):
            return True
        with open(path, "rb") as file:
            digest = hashlib.sha256(file.read()).digest()
    except OSError:
        return False
    return recorded.digest == "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")
