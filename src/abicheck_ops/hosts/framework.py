"""All that abicheck needs to know about a framework. Each adapter fills in one of these."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from abicheck_ops import _core


class Startup(NamedTuple):
    """A library that importing the framework opens."""

    path: str
    is_global: bool = False
    required: bool = True


class Framework(ABC):
    key: str  # as in JSON
    title: str  # as in prose
    module: str  # what Python imports
    folders: tuple[str, ...]  # where in site-packages it lives, most specific first
    homes: tuple[str, ...]  # its C++ namespaces, its own name first
    bundled_homes: tuple[str, ...] = ()  # namespaces that it exports but does not own
    c_prefixes: tuple[str, ...]  # of its stable C API
    libraries: re.Pattern[str]  # the names of its shared libraries
    core_library: re.Pattern[str]  # the one that every op links
    distributions: re.Pattern[str]  # the normalised names that it is published under
    version_label: re.Pattern[str]  # how a local version, such as `1.0+tf2.15`, names it
    metadata_key: str  # how a package's metadata.json names it
    plugin_folder: str | None = None  # whose libraries its import loads
    resolves_symlinks = False  # before it opens an op
    is_catalogued = False

    @cached_property
    def vocabulary(self) -> _core.NameFilter:
        return _core.NameFilter(self.homes, self.c_prefixes)

    @abstractmethod
    def startup(
        self, folder: str, sites: Sequence[str], variables: Mapping[str, str]
    ) -> list[Startup]:
        """What its import opens, in order. Empty if the folder does not hold the framework."""

    @abstractmethod
    def spare_folders(self, folder: str, sites: Sequence[str]) -> list[str]:
        """Where its Python code finds libraries that the loader would not."""

    @abstractmethod
    def version(self, folder: str) -> str | None:
        """As its own files state it."""

    @abstractmethod
    def accelerator(self, folder: str) -> str:
        """`cpu`, `cuda` or `rocm`."""

    def cxx_standard(self, folder: str) -> int | None:
        """Where its files state it. Otherwise its symbols tell."""
        return None

    @abstractmethod
    def include_folders(self, folder: str) -> list[str]: ...

    @abstractmethod
    def defines(self) -> list[str]:
        """Macros that change the layout of its classes."""

    @abstractmethod
    def link_names(self, core: str, accelerator: str) -> list[str]:
        """`-l` options, given the file name of its core library."""
