"""What the `.pth` files and the import hooks of a site folder add to the import path.

An editable install is such a hook: a module that its build backend generated. Nothing is run
here. Each known backend writes its table of packages as a literal, which is read from the source.
"""

from __future__ import annotations

import ast
import json
import os
import re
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
# What reading a hook raises if its source is not as its backend usually writes it.
_MALFORMED = (ValueError, SyntaxError, TypeError, LookupError, AttributeError, RecursionError)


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
                self._follow_setuptools_hook(path, site)

    def _follow_setuptools_hook(self, module: str, site: PathEntry) -> None:
        entries = _hooked_entries(self._root, module, f"\n{self._root.read_text(module)}", site)
        if entries is None:
            self.unknown_hooks.append(module)
        else:
            self._last += entries  # setuptools puts its hook after the one that searches the path.

    def _follow(self, line: str, path_file: str, site: PathEntry) -> None:
        """Follows one line of a `.pth` file, which is a folder, a comment, or code."""
        added = PathEntry("", is_site=False, added_by=path_file, inherited=site.inherited)
        if line.startswith(("import ", "import\t")):
            self._add_folders_in_code(line, added, site)
            self._follow_imports(line, path_file, site)
        elif line and not line.startswith("#"):
            self._add_folder(added._replace(folder=os.path.join(site.folder, line)))

    def _add_folders_in_code(self, line: str, added: PathEntry, site: PathEntry) -> None:
        for call, literal in _ADDS_FOLDER.findall(line):
            with suppress(ValueError, SyntaxError):
                entry = added._replace(folder=self._root.absolute(ast.literal_eval(literal)))
                if call.startswith("addsitedir"):
                    self.add_site(entry._replace(is_site=True))
                else:
                    self._add_folder(entry, first=call.startswith("path.insert"))
        for package, name in _ADDS_SUBFOLDER.findall(line):
            folder = os.path.join(site.folder, package, name)
            self._add_folder(added._replace(folder=folder), first=True)

    def _follow_imports(self, line: str, path_file: str, site: PathEntry) -> None:
        """Follows the modules that a line imports, and notes any other change to the path."""
        unexplained = [_ADDS_SUBFOLDER.sub("", _ADDS_FOLDER.sub("", line))]
        for by_statement, by_call in _IMPORTED.findall(line):
            name = by_statement or by_call
            if not name.startswith("__editable__"):
                unexplained.append(self._follow_module(os.path.join(site.folder, name), site))
        if any(map(_CHANGES_PATH.search, unexplained)):
            self.unknown_hooks.append(path_file)

    def _follow_module(self, module: str, site: PathEntry) -> str:
        """Adds what a known hook supplies, and returns the source of any other module."""
        root = self._root
        source = root.read_text(f"{module}.py") or root.read_text(f"{module}/__init__.py")
        entries = _hooked_entries(root, f"{module}.py", source, site)
        if entries is None:
            return source
        self._entries[:0] = entries
        return ""

    def _add_folder(self, entry: PathEntry, first: bool = False) -> None:
        folder = os.path.normpath(entry.folder)
        for other in self._entries:
            if other.folder == folder and other.only is None:
                return
        if not self._root.is_folder(folder) and not self._root.is_barred(folder):
            return
        entry = entry._replace(folder=folder, is_site=folder.endswith("-packages"))
        if first:
            self._entries.insert(0, entry)
        else:
            self._entries.append(entry)


# The import hooks of editable installs


def _hooked_entries(
    root: Root, module: str, source: str, site: PathEntry
) -> list[PathEntry] | None:
    """Returns what the hook in this module adds, or None if it is no hook that is known."""
    for mark, read in _BACKENDS.items():
        if mark not in source:
            continue
        try:
            found = read(root, source)
        except _MALFORMED:
            return None
        entries = []
        for entry in found:
            entries.append(entry._replace(is_site=False, added_by=module, inherited=site.inherited))
        return entries
    return None


def _setuptools(root: Root, source: str) -> list[PathEntry]:
    mapping = _literal(r"^MAPPING\b[^=\n]*= *(\{.*\})", source)
    return [_mapped(root, name, path) for name, path in mapping.items()]


def _editables(root: Root, source: str) -> list[PathEntry]:
    """Reads a hook of the `editables` library, which hatchling and pdm-backend use."""
    entries = []
    for arguments in re.findall(r"^F\.map_module(\(.*\))", source, re.MULTILINE):
        name, path = ast.literal_eval(arguments)
        entries.append(_mapped(root, name, re.sub(r"(/__init__)?\.py$", "", path)))
    return entries


def _scikit_build(root: Root, source: str) -> list[PathEntry]:
    """Reads where scikit-build-core's Python files are. Its libraries are in site-packages."""
    files = []
    for name, path in _literal(r"^install\((\{.*?\}), \{", source).items():
        inside = name.replace(".", "/")
        if path.endswith("__init__.py"):
            files.append((f"{inside}/__init__.py", path))
        elif path.endswith(".py"):
            files.append((f"{inside}.py", path))
    return [_placed(files)] if files else []


def _meson(root: Root, source: str) -> list[PathEntry]:
    """Reads the plan in meson-python's build folder, which says where each file would go."""
    build = _literal(
        r"""(?:MesonpyMetaFinder|^install)\(\s*(?:'.*',\s*)?\{.*\},\s*(['"].*['"]),""", source
    )
    plan_file = f"{build}/meson-info/intro-install_plan.json"
    if root.is_barred(plan_file):
        return [PathEntry(build)]
    files = []
    for section in json.loads(root.read_text(plan_file)).values():
        for path, item in section.items():
            if place := re.fullmatch(r"\{py_(?:plat|pure)lib\}/(.*)", item["destination"]):
                for file in root.files_under(path) or [path]:
                    files.append((place[1] + file[len(path) :], file))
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
    """Returns the entry for a package's folder, or for a module's file without its suffix."""
    folder, name = os.path.split(path)
    inside = module.replace(".", "/")
    if name == inside and (root.is_folder(path) or root.is_barred(path)):
        return PathEntry(folder, only=name)
    extensions = []
    for sibling in root.list_folder(folder):
        if sibling.startswith(f"{name}.") and _core.is_library_name(sibling):
            extensions.append(f"{folder}/{sibling}")
    files = root.files_under(path) or extensions
    return _placed([(inside + file[len(path) :], file) for file in files], folder)


def _placed(files: list[tuple[str, str]], folder: str | None = None) -> PathEntry:
    folder = folder or os.path.commonpath([os.path.dirname(path) for _, path in files])
    return PathEntry(folder, only="", mapped=tuple(files))
