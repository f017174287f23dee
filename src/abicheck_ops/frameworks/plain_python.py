"""The absence of a framework, for libraries that are tried in a plain Python process."""

from __future__ import annotations

import re

from abicheck_ops.frameworks.framework import Framework, Importer
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.root.root import Root


class PlainPython(Framework):
    """It has no files, libraries or symbols, so callers need no special case for it."""

    key = module = ""
    title = "process"
    folders = namespaces = c_prefixes = ()
    libraries = core_library = distributions = version_label = re.compile("(?!)")

    def should_export(self, symbol: str) -> bool:
        return False

    def main_libraries(self, root: Root, folder: str) -> list[str]:
        return []

    def run_import(self, importer: Importer, environment: Environment, folder: str) -> None:
        return None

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
