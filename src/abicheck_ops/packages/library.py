"""One library of a package, how it relates to the frameworks, and the package's device code."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.abi.names import cuda_version_of, is_nvidia_library
from abicheck_ops.environments.stack import LibraryFile
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.gpu.device_code import Kernels, read_device_code
from abicheck_ops.imports.fate import Sureness
from abicheck_ops.imports.installed_files import InstalledFiles


class PackageLibrary(NamedTuple):
    file: LibraryFile
    opened: _core.ImportingModule | _core.Refusal
    op_of: Framework | None = None  # the framework that it extends, if it is an op library
    part_of: Framework | None = None  # the framework that it belongs to, if it is one's own
    links_framework: bool = False  # directly, or through another library of its package
    imports: Sequence[str] = ()  # the framework's symbols that it uses
    is_plugin: bool = False  # whether the framework's own import loads it

    @property
    def name(self) -> str:
        return self.file.path.rpartition("/")[2]

    @property
    def needed(self) -> list[str]:
        return self.opened.needed if isinstance(self.opened, _core.Module) else []

    @property
    def is_vendored(self) -> bool:
        return is_vendored(self.file.inside)


def is_vendored(path: str) -> bool:
    """Whether a library is one that auditwheel copied into its wheel."""
    return path.rpartition("/")[0].endswith(".libs")


def not_defined_in(libraries: Sequence[PackageLibrary], symbols: Sequence[str]) -> list[str]:
    """The symbols that none of these libraries exports."""
    modules = [library.opened for library in libraries if isinstance(library.opened, _core.Module)]
    try:
        places = _core.first_definers(modules, symbols)
    except _core.DamagedError:
        return list(symbols)  # Binding will meet the same damage, and name the file.
    return [symbol for symbol, place in zip(symbols, places) if place is None]


def package_kernels(files: InstalledFiles, libraries: Sequence[PackageLibrary]) -> Kernels:
    """The device code of its op libraries, of any named as PATH, and of those that they need."""
    modules = {}
    for library in libraries:
        if _has_kernels_that_count(library, files) and isinstance(library.opened, _core.Module):
            modules[library.file.inside] = library.opened
    searched = {**dict(_helpers(files, modules)), **modules}
    found = {}
    cuda_majors: list[int] = []
    for inside, module in searched.items():
        if code := read_device_code(module):
            found[inside] = code
            cuda_majors += map(int, filter(None, map(cuda_version_of, module.needed)))

    def optional() -> list[str]:
        """Those that the import could do without, if none of them were of any use."""
        ops = sorted(found.keys() & modules) if files.usage.has_code else []
        fates = files.fates_if_failing(ops)
        needed = (Sureness.FATAL, Sureness.MAY_BE_FATAL)
        return [inside for inside, fate in zip(ops, fates) if fate.sureness not in needed]

    return Kernels(found, min(cuda_majors, default=None), optional)


def _has_kernels_that_count(library: PackageLibrary, files: InstalledFiles) -> bool:
    if library.part_of or not (library.op_of or library.file.named):
        return False
    return not is_nvidia_library(library.name) and not files.is_superseded(library.file.inside)


def _helpers(
    files: InstalledFiles, modules: dict[str, _core.ImportingModule]
) -> Iterator[tuple[str, _core.Module]]:
    """Yields the package's other libraries that these need, directly or not."""
    shipped = {os.path.basename(inside): inside for inside in files.libraries}
    waiting: list[_core.Module] = list(modules.values())
    for module in waiting:
        for name in module.needed:
            inside = shipped.pop(name, None)
            if inside and inside not in modules and not is_nvidia_library(name):
                opened = files.environment.root.open_library(files.libraries[inside])
                if isinstance(opened, _core.Module):
                    waiting.append(opened)
                    yield inside, opened
