"""The absence of a framework, for libraries that are tried in a plain Python process."""

from __future__ import annotations

import re
from collections.abc import Sequence

from abicheck_ops.frameworks.framework import Framework, Startup
from abicheck_ops.root.root import Root


class PlainPython(Framework):
    """It has no files, libraries or symbols, so callers need no special case for it."""

    key = module = ""
    title = "process"
    folders = namespaces = c_prefixes = ()
    libraries = core_library = distributions = version_label = re.compile("(?!)")

    def should_export(self, symbol: str) -> bool:
        return False

    def startup(self, root: Root, folder: str, sites: Sequence[str]) -> list[Startup]:
        return []

    def version(self, root: Root, folder: str) -> str | None:
        return None

    def accelerator(self, root: Root, folder: str) -> str:
        return ""

    def include_folders(self, root: Root, folder: str) -> list[str]:
        return []

    def defines(self) -> list[str]:
        return []

    def link_names(self, core: str, accelerator: str) -> list[str]:
        return []


PLAIN_PYTHON = PlainPython()
