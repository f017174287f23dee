"""What lasts for one run: the Root, the frameworks and catalog in use, and temporary files."""

from __future__ import annotations

import signal
from contextlib import ExitStack
from typing import Any

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.wheels import CataloguedWheels
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.stack import Libraries
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.installed import InstalledBuilds
from abicheck_ops.inputs import InputReader
from abicheck_ops.packages.discovery import Discovery, discover
from abicheck_ops.progress import Progress, no_progress


class Session(ExitStack):
    """Typed paths are looked up in `root`. Leaving the session deletes its temporary files."""

    def __init__(
        self,
        root: Root,
        frameworks: tuple[Framework, ...],
        catalog: Catalog | None = None,
        progress: Progress = no_progress,
    ) -> None:
        super().__init__()
        self.root = root
        self.frameworks = frameworks
        self.catalog = catalog or Catalog(frameworks)
        self.progress = progress
        self.environments = EnvironmentFinder(root)
        self.builds = InstalledBuilds(frameworks)
        self.inputs = InputReader(self.environments, self.builds, self.catalog, self, progress)
        self.catalogued_wheels = CataloguedWheels(self.catalog, root)

    def __exit__(self, *details: Any) -> None:
        """A second Ctrl-C waits until the temporary files are gone."""
        stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, stops)
        try:
            super().__exit__(*details)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def discover(self, libraries: Libraries, every_library: bool = False) -> Discovery:
        """Groups libraries into op packages."""
        builds = self.builds.in_environment(libraries.environment)
        recorded = self.catalogued_wheels.record_of(libraries)
        return discover(libraries, builds, self.frameworks, self.catalog, every_library, recorded)
