"""Groups libraries into packages, which are what findings are about."""

from __future__ import annotations

import os
import re
from functools import cache, cached_property

from abicheck_ops.inputs.distributions import Distribution, Site
from abicheck_ops.inputs.environment import ImportRoot
from abicheck_ops.inputs.files import read_text
from abicheck_ops.inputs.toolchain import read_toolchain
from abicheck_ops.result import Package


class Owner:
    """A distribution or, where none claims a file, the top-level folder that holds it."""

    def __init__(self, root: str, top: str, distribution: Distribution | None) -> None:
        self.root = root
        self.top = top
        self.distribution = distribution
        self.toolchain = cache(read_toolchain)  # of one of its libraries

    @property
    def package(self) -> Package | None:
        return self.distribution.package if self.distribution else None

    def __str__(self) -> str:
        return str(self.package or self.top)

    @cached_property
    def shipped_libraries(self) -> dict[str, str]:
        """The path of each library in its RECORD, by file name."""
        if not self.distribution:
            return {}
        site = self.distribution.site
        return {os.path.basename(path): f"{site}/{path}" for path in self.distribution.libraries}

    def is_as_installed(self, inside: str) -> bool:
        """Whether an installer recorded this library, with the size that it has now."""
        if not self.distribution or not self.distribution.installer:
            return False
        recorded = self.distribution.libraries.get(inside)
        try:
            size = os.path.getsize(os.path.join(self.root, inside))
        except OSError:
            return False
        return recorded is not None and recorded.size == str(size)

    @cached_property
    def _python_sources(self) -> list[str]:
        if self.distribution and self.distribution.libraries:
            recorded = self.distribution.recorded(".py")
            return [f"{self.distribution.site}/{path}" for path in recorded if path.endswith(".py")]
        return [
            os.path.join(folder, name)
            for folder, _, names in os.walk(os.path.join(self.root, self.top))
            for name in names
            if name.endswith(".py")
        ]

    @cached_property
    def _python_code(self) -> list[str]:
        return [read_text(path) for path in self._python_sources]

    def mentions(self, word: str) -> bool:
        """Whether its Python files hold this word."""
        whole = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
        return any(word in code and whole.search(code) for code in self._python_code)


class Owners:
    """Reads each folder's metadata once."""

    def __init__(self) -> None:
        self._sites: dict[str, Site] = {}
        self._owners: dict[object, Owner] = {}

    def site(self, folder: str) -> Site:
        if folder not in self._sites:
            self._sites[folder] = Site(folder)
        return self._sites[folder]

    def of(self, root: ImportRoot, inside: str) -> Owner:
        top = inside.partition("/")[0]
        distribution = next(iter(self.site(root.folder).owners(inside)), None)
        if root.link:
            site, name = os.path.split(root.link)
            distribution = self.site(site).installer_of(name) or distribution
        return self.named(root.folder, top, distribution)

    def named(self, root: str, top: str, distribution: Distribution | None) -> Owner:
        key = distribution or (root, top)
        if key not in self._owners:
            self._owners[key] = Owner(root, top, distribution)
        return self._owners[key]
