"""Which of a package's libraries hold another's name as a string, and so may open or import it."""

from __future__ import annotations

import os
from functools import cached_property
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.abi.extensions import holds, is_extension_module
from abicheck_ops.imports.installed_files import InstalledFiles
from abicheck_ops.packages.library import is_vendored

_SHORTEST_MODULE_NAME = 6  # A shorter one may end some other string by chance.
_MOST_SOUGHT_ALONE = 16  # After so many names, all the rest are sought together.


def signs_of_library(name: str) -> list[str]:
    """The constants of a library that may open this one: its stem, its name, and its module's."""
    return [name.partition(".so")[0], f"{name}\0", f"{name.partition('.')[0]}\0"]


class _Searched(NamedTuple):
    """A library whose constants are searched."""

    inside: str
    module: _core.ImportingModule
    is_extension: bool


class NativeMentions:
    """The answers do not depend on the framework's build, so each is worked out only once."""

    def __init__(self, files: InstalledFiles) -> None:
        self._files = files
        self._namers: dict[str, list[str]] = {}  # by the file name that they hold

    def libraries_naming(self, inside: str) -> list[str]:
        """Returns the libraries that name this one, other than as a library that they link."""
        name = os.path.basename(inside)
        if name not in self._namers:
            names = {name}
            if len(self._namers) >= _MOST_SOUGHT_ALONE:
                names.update(map(os.path.basename, self._files.libraries))
            self._search_for(names.difference(self._namers))
        return self._namers[name]

    def _search_for(self, names: set[str]) -> None:
        """Looks for all these file names with one pass over each library."""
        by_file_sign: dict[str, list[str]] = {}
        by_any_sign: dict[str, list[str]] = {}  # An extension module may import by a module's name.
        for name in names:
            self._namers[name] = []
            as_file = signs_of_library(name)[1]
            by_file_sign[as_file] = [name]
            for sign in (as_file, *self._signs_of_module(name)):
                by_any_sign.setdefault(sign, []).append(name)
        for library in self._searched:
            by_sign = by_any_sign if library.is_extension else by_file_sign
            named: set[str] = set()
            for spelled, is_held in zip(by_sign.values(), holds(library.module, list(by_sign))):
                if is_held:
                    named.update(spelled)
            for name in named - {os.path.basename(library.inside), *library.module.needed}:
                self._namers[name].append(library.inside)

    def _signs_of_module(self, name: str) -> list[str]:
        """A plain package has so many modules that only a whole name tells, such as `h5py.defs`."""
        ending = signs_of_library(name)[2]
        if not self._files.is_plain:
            return [ending] if len(ending) > _SHORTEST_MODULE_NAME else []
        return [f"{dotted}\0" for dotted in self._dotted_names.get(name, ())]

    @cached_property
    def _dotted_names(self) -> dict[str, list[str]]:
        """By file name."""
        names: dict[str, list[str]] = {}
        for inside in self._files.libraries:
            dotted = inside.partition(".")[0].replace("/", ".")
            names.setdefault(os.path.basename(inside), []).append(dotted)
        return names

    @cached_property
    def _searched(self) -> list[_Searched]:
        """A library that auditwheel copied into the wheel knows nothing of the package."""
        paths = self._files.libraries
        opened = self._files.environment.root.open_libraries(list(paths.values()))
        searched = []
        for inside, module in zip(paths, opened):
            if isinstance(module, _core.ImportingModule) and not is_vendored(inside):
                searched.append(_Searched(inside, module, is_extension_module(inside, module)))
        return searched
