"""The Framework: how one framework is found, imported and built against.

pytorch.py and tensorflow.py each have a subclass. `PLAIN_PYTHON` stands in where a library is
tried with no framework at all.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from abicheck_ops import _core
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.root import Root


class Importer(Protocol):
    """The modelled Python process, in which a framework's adapter plays out its import."""

    def open(self, path: str, is_global: bool = False, is_lazy: bool = False) -> None:
        """A `dlopen` whose failure ends the import."""

    def ensure(self, path: str) -> None:
        """The same, unless a library with this file's name is loaded already."""

    def attempt(self, path: str, is_global: bool = False) -> str | None:
        """A `dlopen` whose failure is caught. Returns the library that the error would name."""

    def attempt_by_name(self, soname: str, caller: re.Pattern[str]) -> None:
        """An optional `dlopen` from a loaded library whose name matches, with its search paths."""

    def open_plugin(self, path: str) -> None:
        """A library of another package, whose failure ends the import."""

    def has_loaded(self, fragment: str) -> bool:
        """Whether the path of a loaded library holds this text."""


class Framework(ABC):
    """What is particular to one framework.

    Each method's `folder` is the framework's own, such as site-packages/torch.
    """

    key: str  # as in JSON
    title: str  # as in prose
    module: str  # what Python imports
    folders: tuple[str, ...]  # where in site-packages it lives, most specific first
    namespaces: tuple[str, ...]  # its C++ namespaces, its own name first
    bundled_namespaces: tuple[str, ...] = ()  # namespaces that it exports but does not own
    c_prefixes: tuple[str, ...]  # of its stable C API
    libraries: re.Pattern[str]  # the names of its shared libraries
    core_library: re.Pattern[str]  # the one that every op links
    distributions: re.Pattern[str]  # the normalised names that it is published under
    catalogued: tuple[str, ...] = ()  # those of them that the catalog holds
    labels_builds = False  # whether its version says its device, as `2.5.1+cu121` does
    version_label: re.Pattern[str]  # how a local version, such as `1.0+tf2.15`, names it
    plugin_folder: str | None = None  # a folder in site-packages whose libraries it loads
    # The enum by whose values an op files its kernels, and the start of the symbol that does so.
    kernel_keys: tuple[str, str] | None = None
    resolves_symlinks = False  # whether it resolves the path of an op before `dlopen`
    has_stable_abi = False  # whether it promises that ops on its C API load into later releases
    prefers_declared = False  # whether a wheel's metadata outranks the active environment
    imports_without_numpy = False  # whether its import survives a NumPy that it cannot use

    @cached_property
    def own_symbols(self) -> _core.NameFilter:
        return _core.NameFilter(self.namespaces, self.c_prefixes)

    def is_own_library(self, name: str) -> bool:
        return bool(self.libraries.fullmatch(name))

    def is_core_library(self, name: str) -> bool:
        return bool(self.core_library.fullmatch(name))

    def should_export(self, symbol: str) -> bool:
        """Whether a symbol is its own, abseil's or protobuf's, or takes one of their types."""
        if symbol in self.own_symbols or symbol.startswith("Absl"):
            return True
        if _core.outer_namespace(symbol) in self.bundled_namespaces:
            return True
        namespace = self.namespaces[0]
        mangled_namespaces = (f"{len(namespace)}{namespace}", "4absl", "6google8protobuf")
        return any(mangled in symbol for mangled in mangled_namespaces)

    @abstractmethod
    def main_libraries(self, root: Root, folder: str) -> list[str]:
        """The libraries that make the folder a copy of it. Empty if it is none."""

    @abstractmethod
    def run_import(self, importer: Importer, environment: Environment, folder: str) -> None:
        """Opens what its `__init__.py` opens, in the same order and scope."""

    @abstractmethod
    def version(self, root: Root, folder: str) -> str | None:
        """Its version, as its own files state it."""

    @abstractmethod
    def accelerator(self, root: Root, folder: str) -> str:
        """`cpu`, `cuda` or `rocm`."""

    def cuda_version(self, root: Root, folder: str) -> int | None:
        """The major version of the CUDA that it was built with."""
        return None

    def cuda_minor(self, root: Root, folder: str) -> int | None:
        """The minor version of that CUDA."""
        return None

    def opened_for_gpu(self, root: Root, folder: str) -> list[str]:
        """The sonames that it opens at the first use of a GPU, and without which it uses none."""
        return []

    def arch_setting(self, capabilities: Sequence[int]) -> str:
        """What makes an op's build compile for these GPUs."""
        flags = [f"-gencode arch=compute_{number},code=sm_{number}" for number in capabilities]
        return f"NVCC_APPEND_FLAGS='{' '.join(flags)}'"

    def cxx_standard(self, root: Root, folder: str) -> int | None:
        """The C++ standard, if its files state it. Otherwise its symbols decide."""
        return None

    def unstated_requirements(self, version: str) -> list[str]:
        """What a published release needs, apart from NumPy, and its metadata may not say."""
        return []

    def companions(self, version: str) -> list[str]:
        """The distributions of pure Python that each require one release, as they go with this."""
        return []

    @abstractmethod
    def include_folders(self, root: Root, folder: str) -> list[str]: ...

    @abstractmethod
    def defines(self) -> list[str]:
        """Macros that change the layout of its classes."""

    @abstractmethod
    def link_names(self, core: str, accelerator: str) -> list[str]:
        """`-l` options, given the file name of its core library."""


class PlainPython(Framework):
    """No framework. It has no files, libraries or symbols, so callers need no special case."""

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
