"""Shell lines for the installer that made an environment, aimed at that environment."""

from __future__ import annotations

import os
import re
import shlex
from typing import NamedTuple

from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.finder import EnvironmentFinder


class Installer(NamedTuple):
    python: str | None = None  # None if there is no interpreter to aim at
    is_uv: bool = False
    has_pip: bool = True  # whether that Python has its own
    needs_ensurepip: bool = False  # whether it must get one first, since no other is at hand
    is_managed: bool = False  # whether pip must be told that it may change a system's own Python
    target: str | None = None  # the folder for `--target`

    def into(self, distribution: Distribution | None) -> Installer:
        """Returns the installer that writes where a distribution is, even under `--target`."""
        if distribution is None or distribution.site.endswith("-packages"):
            return self
        if not distribution.folder.endswith(".dist-info"):
            return self  # An egg-info lies in the folder of a project that is being developed.
        return self._replace(target=distribution.site, is_managed=False)

    def install(self, *arguments: str) -> str:
        if self.target and not self.is_uv:
            arguments = ("--upgrade", *arguments)  # Or pip leaves any folder that is there.
        return self._line("install", *arguments)

    def install_alone(self, *requirements: str) -> str:
        return self.install("--no-deps", *requirements)

    def reinstall(self, *requirements: str) -> str:
        return self.install("--force-reinstall", "--no-deps", "--no-cache-dir", *requirements)

    def rebuild(self, *source: str) -> str:
        """A cached wheel, or a build in isolation, would be for some other framework."""
        options = ("--no-cache-dir", "--no-build-isolation", "--force-reinstall", "--no-deps")
        return self.install(*options, *source)

    def uninstall(self, *names: str) -> str:
        if self.is_uv:
            return self._line("uninstall", *names)
        return self._replace(target=None)._line("uninstall", "-y", *names)

    def _line(self, action: str, *arguments: str) -> str:
        words = [action]
        if self.is_managed:
            words.append("--break-system-packages")
        if self.target:
            words += ["--target", self.target]
        words += arguments
        if self.is_uv:
            aim = ["--python", self.python] if self.python else []
            return shlex.join(["uv", "pip", *words, *aim])
        if self.python is None:
            return shlex.join(["pip", *words])
        if not (self.has_pip or self.needs_ensurepip):
            return shlex.join(["pip", "--python", self.python, *words])
        line = shlex.join([self.python, "-m", "pip", *words])
        if self.needs_ensurepip:
            return f"{shlex.quote(self.python)} -m ensurepip && {line}"
        return line


def installer_for(environment: Environment | None) -> Installer:
    if environment is None or environment.interpreter is None:
        return Installer()
    root = environment.root
    installers = []
    for folder in environment.site_folders:
        installers += [found.installer for found in environment.site(folder).distributions]
    has_pip = environment.distribution("pip") is not None
    settings = root.read_text(f"{environment.prefix}/pyvenv.cfg")
    was_made_by_uv = bool(re.search(r"^uv *=", settings, re.M)) and not has_pip
    is_uv = was_made_by_uv or installers.count("uv") > installers.count("pip")
    installer = Installer(environment.interpreter, is_uv, has_pip)
    return _within_image(installer, environment) if root.is_mounted else installer


def _within_image(installer: Installer, environment: Environment) -> Installer:
    """An image often leaves out the tool that made its environment, which an earlier stage had."""
    root = environment.root
    # On a user's own machine, pip's refusal is good advice. An image was built by overriding it.
    marker = f"{environment.prefix}/lib/python{environment.python}/EXTERNALLY-MANAGED"
    installer = installer._replace(is_managed=root.exists(marker))
    if has_program(environment, "uv") and (installer.is_uv or not installer.has_pip):
        return installer._replace(is_uv=True)
    has_some_pip = installer.has_pip or has_program(environment, "pip")
    return installer._replace(is_uv=False, needs_ensurepip=not has_some_pip)


def has_program(environment: Environment, name: str) -> bool:
    """Whether a command is on the PATH of the environment's image."""
    root = environment.root
    if EnvironmentFinder(root).on_path(name):
        return True
    # An unpacked root records no PATH.
    folders = ("/usr/local/bin", "/usr/bin", "/bin") if root.image is None else ()
    return any(root.is_file(os.path.join(folder, name)) for folder in folders)
