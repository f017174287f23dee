"""What the `.pth` files of a site folder add to the import path."""

from __future__ import annotations

import ast
import json
import os
import re
from ast import literal_eval
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from abicheck_ops import _core
from abicheck_ops.environments.environment import PathEntry
from abicheck_ops.files.root import Root

_ADDS_FOLDER = re.compile(
    r"""(addsitedir\(|path\.append\(|path\.insert\(0, *)r?('[^']*'|"[^"]*")\)"""
)
_ADDS_SUBFOLDER = re.compile(
    r"""path\.insert\(0, *os\.path\.join\((\w+)\.__path__\[0\], *['"](\w+)['"]\)\)"""
)
_IMPORTED = re.compile(r"""(?:^|;) *import +(\w+)|__import__\(['"](\w+)""")
_CHANGES_PATH = re.compile(
    r"sys\.(path|meta_path|path_hooks)\b(\.(insert|append|extend)| *[+\[]| *=)|addsitedir"
)
# The hooks of setuptools, virtualenv and abicheck itself supply no packages.
_HARMLESS = ("distutils-precedence.pth", "_virtualenv.pth", "abicheck_ops_hook.pth")


class ImportPath:
    """Builds up `sys.path` as the `site` module does."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self._entries: list[PathEntry] = []
        self._last: list[PathEntry] = []
        self.unknown_hooks: list[str] = []

    @property
    def entries(self) -> tuple[PathEntry, ...]:
        return (*self._entries, *self._last)

    def add_site(self, site: PathEntry) -> None:
        if any(entry.folder == site.folder and entry.is_site for entry in self._entries):
            return
        self._entries.append(site)
        for name in self._root.list_folder(site.folder):
            path = os.path.join(site.folder, name)
            if name.endswith(".pth") and not name.startswith(".") and name not in _HARMLESS:
                for line in self._root.read_text(path).splitlines():
                    self._follow(line.rstrip(), path, site)
            elif name.startswith("__editable__") and name.endswith("_finder.py"):
                # setuptools puts its hook after the one that searches the path.
                hooked = editable_entries(self._root, path, f"\n{self._root.read_text(path)}")
                self._last += (entry._replace(inherited=site.inherited) for entry in hooked or ())
                self.unknown_hooks += [path] if hooked is None else []

    def _follow(self, line: str, path_file: str, site: PathEntry) -> None:
        added = PathEntry("", False, added_by=path_file, inherited=site.inherited)
        if not line.startswith(("import ", "import\t")):
            if line and not line.startswith("#"):
                self._add_folder(added._replace(folder=os.path.join(site.folder, line)))
            return
        for call, literal in _ADDS_FOLDER.findall(line):
            with suppress(ValueError, SyntaxError):
                entry = added._replace(folder=self._root.absolute(literal_eval(literal)))
                if call.startswith("addsitedir"):
                    self.add_site(entry._replace(is_site=True))
                else:
                    self._add_folder(entry, first=call.startswith("path.insert"))
        for package, name in _ADDS_SUBFOLDER.findall(line):
            folder = os.path.join(site.folder, package, name)
            self._add_folder(added._replace(folder=folder), first=True)
        code = [_ADDS_SUBFOLDER.sub("", _ADDS_FOLDER.sub("", line))]
        for name in map("".join, _IMPORTED.findall(line)):
            if not name.startswith("__editable__"):
                code.append(self._follow_module(os.path.join(site.folder, name), site))
        if any(map(_CHANGES_PATH.search, code)):
            self.unknown_hooks.append(path_file)

    def _follow_module(self, module: str, site: PathEntry) -> str:
        """Adds what a known hook supplies, and returns the source of any other module."""
        source = self._root.read_text(f"{module}.py") or self._root.read_text(
            f"{module}/__init__.py"
        )
        hooked = editable_entries(self._root, f"{module}.py", source)
        self._entries[:0] = (entry._replace(inherited=site.inherited) for entry in hooked or ())
        return source if hooked is None else ""

    def _add_folder(self, entry: PathEntry, first: bool = False) -> None:
        folder = os.path.normpath(entry.folder)
        is_new = all(other.folder != folder or other.only is not None for other in self._entries)
        if is_new and (self._root.is_folder(folder) or self._root.is_barred(folder)):
            entry = entry._replace(folder=folder, is_site=folder.endswith("-packages"))
            self._entries.insert(0 if first else len(self._entries), entry)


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
