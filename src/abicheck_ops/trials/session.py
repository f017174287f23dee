"""What lasts for one run: the Root, the frameworks and catalog in use, and temporary files."""

from __future__ import annotations

import signal
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.input import Input
from abicheck_ops.environments.paths import InputReader
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.installed import InstalledBuilds
from abicheck_ops.packages.discovery import Discovery, discover
from abicheck_ops.progress import Progress, no_progress

if TYPE_CHECKING:
    from abicheck_ops.catalog.op_inputs import OpInputs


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
        self.inputs = InputReader(
            self.environments, self, progress, lambda it: bool(self.builds.in_environment(it))
        )

    def __exit__(self, *details: Any) -> None:
        """A second Ctrl-C waits until the temporary files are gone."""
        stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, stops)
        try:
            super().__exit__(*details)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    @cached_property
    def op_inputs(self) -> OpInputs:
        from abicheck_ops.catalog.op_inputs import OpInputs  # With packaging's tags, 10 ms.

        return OpInputs(self.catalog, self.root)

    def discover(self, source: Input, every_library: bool = False) -> Discovery:
        """The op packages of an input."""
        builds = self.builds.in_environment(source.environment)
        recorded = self.op_inputs.recorded(source) if source.is_pin else None
        return discover(source, builds, self.frameworks, self.catalog, every_library, recorded)

    @property
    def header_folders(self) -> list[str]:
        """These hold no op, and half of an environment's folders, so a search skips them."""
        return [f"{name}/include" for framework in self.frameworks for name in framework.folders]
