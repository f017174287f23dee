"""What the pip command that started this process has changed.

It goes by the time at which pip started, so it works under every installed hook,
whatever that hook noted beforehand.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from abicheck_ops.codes import Code
from abicheck_ops.inputs.distributions import Distribution
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.report.worded import WordedCheck, WordedFinding
from abicheck_ops.root.root import Root

# These findings can come from a third distribution, which supplies a library or NumPy.
_DEPEND_ON_OTHERS = (
    Code.MISSING_LIBRARY,
    Code.SYMBOL_VERSION,
    Code.BROKEN_FRAMEWORK,
    Code.NUMPY_ABI,
    Code.HOST_CLASH,
    Code.NO_HOST,
)


class Changes(NamedTuple):
    installed: list[Distribution]
    has_touched_sites: bool  # whether any entry of a site folder was added or removed

    def was_there_before(self, worded: WordedFinding, check: WordedCheck, uninstalls: bool) -> bool:
        finding = worded.public
        names = {distribution.package.name for distribution in self.installed}
        if finding.package is None or check.host is None:
            return False
        if finding.package.name in names or check.host.name in names:
            return False
        has_moved_libraries = uninstalls or any(new.libraries for new in self.installed)
        return not (has_moved_libraries and Code(finding.code) in _DEPEND_ON_OTHERS)


def changes_by_parent(environment: Environment) -> Changes | None:
    """None if the system does not say when the parent process started."""
    root, started = environment.root, _start_of_parent(environment.root)
    if started is None:
        return None

    def is_new(path: str) -> bool:
        return root.exists(path) and root.status(path).st_ctime >= started

    def distributions() -> Iterator[Distribution]:
        for folder in environment.site_folders:
            yield from environment.site(folder).distributions

    installed = [distribution for distribution in distributions() if is_new(distribution.folder)]
    return Changes(installed, any(map(is_new, environment.site_folders)))


def parent_uninstalls(root: Root) -> bool:
    return b"uninstall" in _read_of_parent(root, "cmdline").split(b"\0")


def _start_of_parent(root: Root) -> float | None:
    fields = _read_of_parent(root, "stat").rpartition(b")")[2].split()
    if len(fields) < 20:
        return None
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return time.time() - age


def _read_of_parent(root: Root, name: str) -> bytes:
    try:
        with root.open(f"/proc/{os.getppid()}/{name}") as file:
            return file.read()
    except OSError:
        return b""
