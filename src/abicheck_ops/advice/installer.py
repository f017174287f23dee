"""Shell lines for the installer that made an environment, aimed at that environment."""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from abicheck_ops.environments.environment import Environment


class Installer(NamedTuple):
    python: str | None = None  # None if there is no interpreter to aim at
    is_uv: bool = False
    has_pip: bool = True  # whether that Python has its own
    is_managed: bool = False  # whether pip must be told that it may change a system's own Python

    def install(self, *arguments: str) -> str:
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
        return self._line("uninstall", *([] if self.is_uv else ["-y"]), *names)

    def _line(self, *words: str) -> str:
        words = (words[0], *["--break-system-packages"] * self.is_managed, *words[1:])
        if self.is_uv:
            return shlex.join(
                ("uv", "pip", *words, *(("--python", self.python) if self.python else ()))
            )
        if self.python is None:
            return shlex.join(("pip", *words))
        start = (self.python, "-m", "pip") if self.has_pip else ("pip", "--python", self.python)
        return shlex.join((*start, *words))


def installer_for(environment: Environment | None) -> Installer:
    if environment is None or environment.interpreter is None:
        return Installer()
    sites = map(environment.site, environment.site_folders)
    installers = [distribution.installer for site in sites for distribution in site.distributions]
    has_pip = environment.distribution("pip") is not None
    settings = environment.root.read_text(f"{environment.prefix}/pyvenv.cfg")
    is_uv = bool(re.search(r"^uv *=", settings, re.M)) and not has_pip
    is_uv = is_uv or installers.count("uv") > installers.count("pip")
    # On a user's own machine, pip's refusal is good advice. An image was built by overriding it.
    marker = f"{environment.prefix}/lib/python{environment.python}/EXTERNALLY-MANAGED"
    is_managed = environment.root.is_mounted and environment.root.exists(marker)
    return Installer(environment.interpreter, is_uv, has_pip, is_managed)
