"""The commands and pins that get an installed distribution again, from where it came.

Anyone can publish under a name that is private to a user, and an installer that is asked for that
name will fetch the stranger's files and run them. So only a name that abicheck knows to be public
is ever asked of an index. Any other distribution is taken from its direct source. If it has none,
as when it came from a private index, there is no command.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.environments.distributions import DirectSource, Distribution, direct_source
from abicheck_ops.environments.installers import Installer
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.versions import Release

_SETUPTOOLS_OUTPUT = re.compile(r"(lib|temp)\.linux-.+")


def pin_of(distribution: Distribution, catalog: Catalog) -> str | None:
    """A requirement that only this distribution can meet, if there is one."""
    release = distribution.release
    if source := _reachable_source(distribution):
        return f"{release.name} @ {source.url}"
    if catalog.is_public(release.name):
        return release.pin
    return None


class Supply:
    """Makes the commands for one installer. `framework` is what a source build is compiled for."""

    def __init__(self, installer: Installer, framework: Framework | None, catalog: Catalog) -> None:
        self._installer = installer
        self._framework = framework
        self._catalog = catalog

    def place_of(self, distribution: Distribution) -> str:
        """Words for where it came from, to stand in for a command."""
        return str(direct_source(distribution) or "the index or folder that it came from")

    def reinstall(self, distribution: Distribution) -> str | None:
        """The command that puts the same files back."""
        source = _reachable_source(distribution)
        if source and source.is_wheel:
            return self._for(distribution).reinstall(*_arguments(distribution, source))
        return self.replace(distribution)

    def replace(self, distribution: Distribution) -> str | None:
        """The command that gets the same release for this Python, which its old wheel is not."""
        if command := self.rebuild(distribution):
            return command
        release = distribution.release
        if distribution.installer == "conda" or not self._catalog.is_public(release.name):
            return None
        index = self._catalog.variants_for(release.name).index_of(release)
        options = ["--index-url", index] if index else []
        return self._for(distribution).reinstall(*options, release.pin)

    def rebuild(self, distribution: Distribution, variables: Sequence[str] = ()) -> str | None:
        """The command that compiles it again, if its source can be had."""
        if distribution.installer == "conda":
            return None
        name, version = distribution.release.name, distribution.release.text
        source = _reachable_source(distribution)
        installer = self._for(distribution)
        if source is None or source.is_wheel:
            supply = Supply(installer, self._framework, self._catalog)
            return supply.rebuild_public(name, version, variables)
        command = self._build(installer, name, _arguments(distribution, source), variables)
        if stale := _stale_output(distribution, source):
            return f"{shlex.join(['rm', '-rf', *stale])} && {command}"
        return command

    def rebuild_public(
        self, name: str, version: str | None, variables: Sequence[str] = ()
    ) -> str | None:
        """The command that compiles a package that PyPI is known to have as source."""
        if self._catalog.known_package(name).wheels != "none":
            return None
        requirement = f"{name}=={Release(name, version).public}" if version else name
        return self._build(self._installer, name, ["--no-binary", name, requirement], variables)

    def _for(self, distribution: Distribution) -> Installer:
        return self._installer.into(distribution)

    def _build(
        self, installer: Installer, name: str, arguments: Sequence[str], variables: Sequence[str]
    ) -> str:
        words = list(variables)
        needed = self._catalog.known_package(name).build_variables
        if len(needed) == 1:  # It builds for one framework only, so there is nothing to choose.
            words += needed.values()
        elif self._framework and self._framework.key in needed:
            words.append(needed[self._framework.key])
        return " ".join([*words, installer.rebuild(*arguments)])


def _reachable_source(distribution: Distribution) -> DirectSource | None:
    """Its direct source, unless that is a file or a folder that has since been deleted."""
    source = direct_source(distribution)
    if source and source.path and not distribution.root.exists(source.path):
        return None
    return source


def _arguments(distribution: Distribution, source: DirectSource) -> list[str]:
    if source.path and source.is_editable:
        return ["--editable", source.path]
    if source.path and "#" not in source.url:  # Only a URL can name a folder in an archive.
        return [source.path]
    return [f"{distribution.release.name} @ {source.url}"]


def _stale_output(distribution: Distribution, source: DirectSource) -> list[str]:
    """What setuptools compiled in a project before. It would pack those libraries up again."""
    if source.path is None:
        return []
    build = os.path.join(source.path, "build")
    names = filter(_SETUPTOOLS_OUTPUT.fullmatch, distribution.root.list_folder(build))
    return [os.path.join(build, name) for name in sorted(names)]
