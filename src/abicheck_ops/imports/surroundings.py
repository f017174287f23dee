"""The files around a package, as its import would find them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cache, cached_property
from importlib.machinery import PathFinder
from typing import NamedTuple, Protocol

from abicheck_ops import _core
from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.root import relative_to
from abicheck_ops.imports.parsing import LOADER_WORDS
from abicheck_ops.imports.reading import FRAMEWORKS, Candidates
from abicheck_ops.versions import normalise

_IMPORTED = re.compile(r"^[ \t]*(?:import|from) (\w+)", re.MULTILINE)
_MOST_FILES_OF_A_HELPER = 40
_OWN_STANDARD_LIBRARY = [
    os.path.dirname(os.__file__),
    f"{os.path.dirname(os.__file__)}/lib-dynload",
]
# The first minor release of Python 3 that has each, and the first that does not.
_NOT_IN_EVERY_PYTHON = {
    "annotationlib": (14, 99),
    "compression": (14, 99),
    "distutils": (0, 12),
    "graphlib": (9, 99),
    "imp": (0, 12),
    "tomllib": (11, 99),
    "zoneinfo": (9, 99),
}
_VIRTUAL = ("/dev/", "/proc/", "/sys/")


class Form(Enum):
    SOURCE = auto()
    EXTENSION = auto()
    OTHER_PYTHON = auto()  # an extension module whose name this Python does not accept
    BYTECODE = auto()
    NAMESPACE = auto()


class Found(NamedTuple):
    form: Form
    path: str
    folders: Sequence[str] = ()  # where its submodules are, if it is a package


class PackageFiles(Protocol):
    """What the reading of a package's source needs to know of it. InstalledFiles is one."""

    environment: Environment
    distribution: Distribution | None
    site: str
    top: str
    is_plain: bool

    def runs_uncompiled(self, source: str) -> bool: ...

    @property
    def libraries(self) -> Mapping[str, str]: ...

    @property
    def architecture(self) -> str: ...

    @property
    def cuda_version(self) -> str | None: ...


class Surroundings:
    """`sources` has the real path of each of the package's Python files."""

    def __init__(self, files: PackageFiles, sources: Mapping[str, str], facts: Candidates) -> None:
        self.files = files
        self.facts = facts
        self.environment = files.environment
        self.root = files.environment.root
        self.import_path = list(dict.fromkeys([files.site, *self.environment.folders]))
        self.libraries = {os.path.normpath(path): at for at, path in files.libraries.items()}
        self._own = {*map(os.path.normpath, sources.values()), *self.libraries}
        # An editable install may place a module far from its package.
        self._placed = {
            module_name(at): path for at, path in {**sources, **files.libraries}.items()
        }
        self.module_names = list(self._placed)
        self.machine = files.architecture
        # A wheel will be installed beside others, and an import hook may supply any module.
        self.knows_all_modules = not (self.environment.is_wheel or self.environment.unknown_hooks)
        self._followed: dict[str, bool] = {}
        self.list_folder = cache(self._list_folder)
        self._by_stem = cache(self._index_folder)

    # Files

    @cached_property
    def _recorded(self) -> dict[str, set[str]]:
        """By folder, files that count as present: a deleted library, and all that a wheel has."""
        paths = list(self.libraries)
        distribution = self.files.distribution
        if distribution and self.environment.is_wheel:
            paths += (f"{distribution.site}/{inside}" for inside in distribution.recorded(","))
        folders: dict[str, set[str]] = {}
        for path in paths:
            folder, name = os.path.split(os.path.normpath(path))
            while name and name not in folders.setdefault(folder, set()):
                folders[folder].add(name)
                folder, name = os.path.split(folder)
        return folders

    def _list_folder(self, folder: str) -> list[str]:
        recorded = self._recorded.get(os.path.normpath(folder), ())
        return sorted({*self.root.list_folder(folder), *recorded})

    def can_tell(self, path: str) -> bool:
        """Whether the files at hand say what the import will find at this path."""
        if not path.startswith("/") or f"{path}/".startswith(_VIRTUAL):
            return False
        if not self.environment.is_wheel:
            return True
        inside = relative_to(os.path.normpath(path), self.files.site) or ""
        return inside.partition("/")[0] in self._recorded.get(self.files.site, ())

    def is_folder(self, path: str) -> bool:
        return os.path.normpath(path) in self._recorded or self.root.is_folder(path)

    def is_file(self, path: str) -> bool:
        folder, name = os.path.split(os.path.normpath(path))
        is_recorded = name in self._recorded.get(folder, ()) and not self.is_folder(path)
        return is_recorded or self.root.is_file(path)

    def name_of(self, path: str) -> str:
        """The name by which a Reading knows a file."""
        path = os.path.normpath(path)
        if path in self.libraries:
            return self.libraries[path]
        if inside := self._by_real_path.get(self.root.real_path(path)):
            return inside
        if self.environment.is_wheel and not self.root.exists(os.path.dirname(path)):
            return relative_to(path, self.files.site) or os.path.basename(path)
        return relative_to(path, self.files.site) or path

    @cached_property
    def _by_real_path(self) -> dict[str, str]:
        return {self.root.real_path(path): inside for path, inside in self.libraries.items()}

    @cached_property
    def library_names(self) -> dict[str, list[str]]:
        """The package's libraries, by each way in which code may spell a file's name."""
        names: dict[str, list[str]] = {}
        for path, inside in self.libraries.items():
            file_name = os.path.basename(path)
            stem = file_name.partition(".")[0]
            for name in {file_name, stem, stem.removeprefix("lib")}:
                names.setdefault(name, []).append(inside)
        return names

    def ships(self, top: str, file_name: str) -> bool:
        """Whether a top-level package of any distribution holds a library of this name."""
        for _, inside in self._installed_libraries():
            if inside.startswith(f"{top}/") and inside.endswith(f"/{file_name}"):
                return True
        return False

    def _installed_libraries(self) -> Iterator[tuple[str, str]]:
        """Those of every distribution, each as its site folder and its path inside that."""
        for folder in self.environment.site_folders:
            for distribution in self.environment.site(folder).distributions:
                for inside in distribution.libraries:
                    yield folder, inside

    def is_own(self, path: str) -> bool:
        return os.path.normpath(path) in self._own

    def distribution(self, name: str) -> Distribution | None:
        return self.environment.distribution(normalise(name))

    # Modules

    def find(self, name: str, folders: Sequence[str]) -> Found | None:
        """The file for a dotted name, given `sys.path` or its parent's `__path__`."""
        last, portions, unusable = name.rpartition(".")[2], [], None
        for folder in folders:
            found = None
            if last in self._by_stem(folder) and self.is_folder(inner := f"{folder}/{last}"):
                portions.append(inner)
                found = self._find_file(inner, "__init__")
                found = found and found._replace(folders=[inner])
            found = found or self._find_file(folder, last)
            if found and found.form is not Form.OTHER_PYTHON:
                return found
            unusable = unusable or found
        # A folder of type stubs imports in place of its module, but has nothing in it.
        if portions and not (unusable and self._has_only_stubs(portions[0])):
            return Found(Form.NAMESPACE, portions[0], portions)
        if not unusable and (placed := self._placed.get(name)):
            folder, file_name = os.path.split(placed)
            found = self._find_file(folder, file_name.partition(".")[0])
            is_package = file_name.startswith("__init__.")
            return found and found._replace(folders=[folder] if is_package else ())
        return unusable

    def _has_only_stubs(self, folder: str) -> bool:
        return not any(name.endswith((".py", ".so")) for name in self.list_folder(folder))

    def _index_folder(self, folder: str) -> dict[str, list[str]]:
        by_stem: dict[str, list[str]] = {}
        for name in self.list_folder(folder):
            by_stem.setdefault(name.partition(".")[0], []).append(name)
        return by_stem

    def _find_file(self, folder: str, stem: str) -> Found | None:
        """Python prefers an extension module to source, and the most exact suffix among those."""
        names = self._by_stem(folder).get(stem, ())
        extensions = [name for name in names if re.fullmatch(r"[^.]+(\.(abi3|cp[^.]+))?\.so", name)]
        if usable := list(filter(self.environment.can_import, extensions)):
            return Found(Form.EXTENSION, f"{folder}/{max(usable, key=len)}")
        for suffix, form in ((".py", Form.SOURCE), (".pyc", Form.BYTECODE)):
            path = f"{folder}/{stem}{suffix}"
            if stem + suffix in names and (not extensions or self.files.runs_uncompiled(path)):
                return Found(form, path)
        return Found(Form.OTHER_PYTHON, f"{folder}/{extensions[0]}") if extensions else None

    def is_standard(self, top: str) -> bool | None:
        """Whether a module comes with Python. None if that depends on a version not known."""
        if top in _NOT_IN_EVERY_PYTHON:
            first, end = _NOT_IN_EVERY_PYTHON[top]
            python = self.environment.python
            return first <= int(python.partition(".")[2]) < end if python else None
        return _is_in_own_standard_library(top)

    # Other distributions

    def is_followed(self, found: Found) -> bool:
        """Whether to read a package that is not inside another.

        Reading all that an import reaches would take as long as the import. So another
        distribution is read only if it may load native code that this package relies on.
        """
        if self.is_own(found.path):
            return True
        if found.path not in self._followed:
            self._followed[found.path] = False  # Packages may import one another.
            self._followed[found.path] = self._may_load_for_us(found)
        return self._followed[found.path]

    def _may_load_for_us(self, found: Found) -> bool:
        folder = found.folders[0] if found.folders else None
        if folder and any(relative_to(path, folder) for path in (*self._providers, *self._own)):
            return True
        paths = list(self._few_sources_under(folder)) if folder else [found.path]
        if len(paths) > _MOST_FILES_OF_A_HELPER:
            return False
        texts = [self.root.read_text(path) for path in paths if path.endswith(".py")]
        if any(map(LOADER_WORDS.search, texts)):
            return True
        for top in sorted({top for text in texts for top in _IMPORTED.findall(text)}):
            if top not in FRAMEWORKS and not self.is_standard(top):
                other = self.find(top, self.import_path)
                if other and other.form is Form.SOURCE and self.is_followed(other):
                    return True
        return False

    def _few_sources_under(self, top: str) -> Iterator[str]:
        """It stops soon after there are too many for a helper."""
        folders, count = [top], 0
        for folder in folders:
            for name in self.list_folder(folder):
                if name.endswith(".py"):
                    count += 1
                    yield f"{folder}/{name}"
                elif name.isidentifier() and name != "__pycache__":
                    folders.append(f"{folder}/{name}")
                if count > _MOST_FILES_OF_A_HELPER:
                    return

    @cached_property
    def _providers(self) -> list[str]:
        """The libraries of other distributions that have the names which this package's need."""
        opened = self.root.open_libraries(list(self.libraries))
        modules = [module for module in opened if isinstance(module, _core.Module)]
        needed = {name.partition(".so")[0] for module in modules for name in module.needed}
        needed -= {os.path.basename(path).partition(".so")[0] for path in self.libraries}
        providers = []
        for folder, inside in self._installed_libraries():
            if os.path.basename(inside).partition(".so")[0] in needed:
                providers.append(f"{folder}/{inside}")
        return providers


@cache
def _is_in_own_standard_library(top: str) -> bool:
    if top in sys.builtin_module_names:
        return True
    return PathFinder.find_spec(top, _OWN_STANDARD_LIBRARY) is not None


def absolute_name(name: str, anchor: str) -> str:
    """The module that a name, perhaps with leading dots, means in the package `anchor`."""
    level = len(name) - len(name.lstrip("."))
    return f"{anchor.rsplit('.', level - 1)[0]}.{name[level:]}".strip(".") if level else name


def module_name(inside: str) -> str:
    """`a.b`, for `a/b.py`, `a/b/__init__.py` or `a/b.abi3.so`."""
    folder, _, file_name = inside.rpartition("/")
    parts = [*folder.split("/"), file_name.partition(".")[0]]
    return ".".join(part for part in parts if part not in ("", "__init__"))


def is_telling(pattern: str) -> bool:
    """Whether it has more of a name than `lib*.so` does, which could be any library at all."""
    return len(re.sub(r"^lib|\.so.*|[\W_]", "", pattern)) >= 2
