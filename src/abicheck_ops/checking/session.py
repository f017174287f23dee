"""What lasts for one run: open files, unpacked wheels and started hosts."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from abicheck_ops.hosts.installed import InstalledHost, find_installed
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.inputs.interpreters import active_environment
from abicheck_ops.inputs.owners import Owners
from abicheck_ops.inputs.targets import environment_of_wheel
from abicheck_ops.loader.machine import Machine

if TYPE_CHECKING:
    from abicheck_ops.inputs.wheels import Wheel

Progress = Callable[[str, int, int], None]  # what is being done, how much of it, out of how much


def _no_progress(label: str, done: int, total: int) -> None:
    return None


class Session(ExitStack):
    """Leaving it deletes its temporary files."""

    def __init__(
        self, variables: Mapping[str, str] = os.environ, progress: Progress = _no_progress
    ) -> None:
        super().__init__()
        self.variables = variables
        self.progress = progress
        self.machine = Machine(variables)
        self.owners = Owners()
        self._wheels: dict[str, Wheel] = {}
        self._hosts: dict[Environment, list[InstalledHost]] = {}

    def __exit__(self, *details: Any) -> None:
        """A second Ctrl-C waits until they are gone."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        try:
            super().__exit__(*details)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    @cached_property
    def active_environment(self) -> Environment:
        return active_environment(self.variables)

    def wheel(self, path: str) -> Wheel:
        import tempfile

        from abicheck_ops.inputs.wheels import unpack

        if path not in self._wheels:
            folder = self.enter_context(tempfile.TemporaryDirectory(prefix="abicheck-"))
            self._wheels[path] = unpack(path, os.path.realpath(folder), self.progress)
        return self._wheels[path]

    def hosts_in(self, environment: Environment) -> list[InstalledHost]:
        if environment not in self._hosts:
            self._hosts[environment] = find_installed(environment, self.owners, self.variables)
        return self._hosts[environment]

    def hosts_in_wheel(self, wheel: Wheel) -> list[InstalledHost]:
        return self.hosts_in(environment_of_wheel(wheel))
