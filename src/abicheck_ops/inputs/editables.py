"""Reads the import hooks that build backends install for `pip install -e`."""

from __future__ import annotations

import ast
import json
import os
import re
from collections.abc import Callable
from typing import Any

from abicheck_ops import _core
from abicheck_ops.inputs.environment import PathEntry
from abicheck_ops.root.root import Root


def editable_entries(root: Root, module: str, source: str) -> list[PathEntry] | None:
    """What the hook in this module adds, or None if it is no hook that is known."""
    for mark, read in _BACKENDS.items():
        if mark in source:
            try:
                return [
                    entry._replace(is_site=False, added_by=module) for entry in read(root, source)
                ]
            except (
                ValueError,
                SyntaxError,
                TypeError,
                LookupError,
                AttributeError,
                RecursionError,
            ):
                return None
    return None


def _setuptools(root: Root, source: str) -> list[PathEntry]:
    mapping = _literal(r"^MAPPING\b[^=\n]*= *(\{.*\})", source)
    return [_mapped(root, name, path) for name, path in mapping.items()]


def _editables(root: Root, source: str) -> list[PathEntry]:
    """hatchling and pdm-backend use the `editables` library."""
    pairs = map(ast.literal_eval, re.findall(r"^F\.map_module(\(.*\))", source, re.MULTILINE))
    return [_mapped(root, name, re.sub(r"(/__init__)?\.py$", "", path)) for name, path in pairs]


def _scikit_build(root: Root, source: str) -> list[PathEntry]:
    """Its libraries are in site-packages, and its Python files in the source tree."""
    modules = _literal(r"^install\((\{.*?\}), \{", source)
    files = [
        (name.replace(".", "/") + ("/__init__.py" if path.endswith("__init__.py") else ".py"), path)
        for name, path in modules.items()
        if path.endswith(".py")
    ]
    return [_placed(files)] if files else []


def _meson(root: Root, source: str) -> list[PathEntry]:
    """The build folder has a plan that says where each file would be installed."""
    build = _literal(
        r"""(?:MesonpyMetaFinder|^install)\(\s*(?:'.*',\s*)?\{.*\},\s*(['"].*['"]),""", source
    )
    plan_file = f"{build}/meson-info/intro-install_plan.json"
    if root.is_barred(plan_file):
        return [PathEntry(build)]
    files = []
    for path, item in (
        pair for part in json.loads(root.read_text(plan_file)).values() for pair in part.items()
    ):
        if place := re.fullmatch(r"\{py_(?:plat|pure)lib\}/(.*)", item["destination"]):
            under = root.files_under(path) or [path]
            files += [(place[1] + file[len(path) :], file) for file in under]
    return [_placed(files)] if files else []


_BACKENDS: dict[str, Callable[[Root, str], list[PathEntry]]] = {
    "\nMAPPING": _setuptools,
    "RedirectingFinder as F": _editables,
    "ScikitBuildRedirectingFinder": _scikit_build,
    "MesonpyMetaFinder": _meson,
}


def _literal(pattern: str, source: str) -> Any:
    return ast.literal_eval(re.findall(pattern, source, re.MULTILINE)[-1])


def _mapped(root: Root, module: str, path: str) -> PathEntry:
    """`path` is a package's folder, or a module's file without its suffix."""
    folder, name = os.path.split(path)
    inside = module.replace(".", "/")
    if name == inside and (root.is_folder(path) or root.is_barred(path)):
        return PathEntry(folder, only=name)
    siblings = (other for other in root.list_folder(folder) if other.startswith(f"{name}."))
    modules = [f"{folder}/{file}" for file in siblings if _core.is_library_name(file)]
    files = root.files_under(path) or modules
    return _placed([(inside + file[len(path) :], file) for file in files], folder)


def _placed(files: list[tuple[str, str]], folder: str | None = None) -> PathEntry:
    folder = folder or os.path.commonpath([os.path.dirname(path) for _, path in files])
    return PathEntry(folder, only="", mapped=tuple(files))
