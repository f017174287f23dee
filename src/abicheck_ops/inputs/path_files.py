"""What the files in a site folder add to the import path: `.pth` files and editable installs."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator

from abicheck_ops.inputs.environment import PathEntry
from abicheck_ops.root.root import Root


def entries_of_site(root: Root, site: str) -> Iterator[PathEntry]:
    yield PathEntry(site)
    for name in root.list_folder(site):
        path = os.path.join(site, name)
        if name.endswith(".pth"):
            for line in map(str.strip, root.read_text(path).splitlines()):
                folder = os.path.normpath(os.path.join(site, line))
                is_path = not line.startswith(("#", "import "))
                if is_path and folder != site and root.is_folder(folder):
                    yield PathEntry(folder, is_site=False, added_by=path)
        elif name.startswith("__editable__") and name.endswith("_finder.py"):
            for package in _mapped_packages(root, path):
                folder, only = os.path.split(package)
                yield PathEntry(folder, is_site=False, only=only, added_by=path)


def _mapped_packages(root: Root, finder: str) -> list[str]:
    """The folders in the MAPPING of the import hook that setuptools writes for `pip -e`."""
    match = re.search(r"^MAPPING\b[^=\n]*= *(\{.*\})", root.read_text(finder), re.MULTILINE)
    try:
        mapping = ast.literal_eval(match[1]) if match else {}
        return [path for path in mapping.values() if root.is_folder(path)]
    except (ValueError, SyntaxError, TypeError, AttributeError, MemoryError, RecursionError):
        return []
