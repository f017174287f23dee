"""The files of one installed package, and the questions that can be asked of its Python code.

The files are those that RECORD lists, or that an editable install maps.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

from abicheck_ops import _core
from abicheck_ops.abi.extensions import Extension, is_extension_module
from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.root import Opened
from abicheck_ops.imports.fate import Fate, Sureness
from abicheck_ops.imports.forecast import Forecast, forecast
from abicheck_ops.imports.playing import Supposition
from abicheck_ops.imports.reading import FRAMEWORKS, NO_FACTS, Candidates, Facts, Reading

_MOST_DEPENDANTS = 8  # whose imports are read for one faulty package


class Usage(Protocol):
    """How a package's Python code uses each of its libraries.

    It is read from the source, or from the catalog. A library goes by its path from the site.
    """

    @property
    def has_code(self) -> bool: ...

    @property
    def entries(self) -> Sequence[str]:
        """The modules that its users import."""

    @property
    def has_loader(self) -> bool:
        """Whether the code opens any library by its path."""

    @property
    def loads_ops(self) -> bool:
        """Whether it does so through a framework."""

    @property
    def opens_globally(self) -> bool:
        """Whether it uses RTLD_GLOBAL."""

    @property
    def may_open_what_it_lacks(self) -> bool:
        """Whether its import is worth reading even though all its libraries load."""

    def module_spelling(self, file_name: str) -> str | None:
        """A module that spells this name out, in a string or an import."""

    def module_naming(self, library: str) -> str | None:
        """A module that spells the library's name out, or has a pattern that matches it."""

    def variants_of(self, library: str) -> frozenset[str]:
        """Its builds for other versions or devices, among which the code picks by a pattern."""

    def has_importable_build(self, library: str) -> bool:
        """Whether a build of this module for another Python has a twin, as in `py311/_C`."""

    def reading(self, facts: Facts = NO_FACTS, others: Callable[[], Candidates] = dict) -> Reading:
        """What importing the package does, in a form that serves for a build with these facts.

        `others` gives those of the builds that may be asked about next.
        """


class InstalledFiles:
    """Files go by their paths from the site folder. `top` is its top-level folder or file there."""

    def __init__(
        self,
        environment: Environment,
        distribution: Distribution | None,
        site: str,
        top: str,
        recorded_usage: Usage | None = None,
    ) -> None:
        self.environment = environment
        self.distribution = distribution
        self.site = site
        self.top = top
        self.is_plain = False  # whether it has native code but no op; discovery settles that
        self._recorded_usage = recorded_usage

    @cached_property
    def libraries(self) -> dict[str, str]:
        """The real path of each library."""
        if self.distribution and self.distribution.libraries and not self._editable:
            site = self.distribution.site
            return {inside: f"{site}/{inside}" for inside in self.distribution.libraries}
        files = self._unrecorded.items()
        return {
            inside: path for inside, path in files if _core.is_library_name(os.path.basename(path))
        }

    @cached_property
    def usage(self) -> Usage:
        return self._recorded_usage or self._source_usage(self._sources)

    def _source_usage(self, sources: dict[str, str], entries: Sequence[str] = ()) -> Usage:
        # Importing it here saves 6 ms in a check that has no question about any Python source.
        from abicheck_ops.imports.source_usage import SourceUsage

        return SourceUsage(self, sources, entries)

    @cached_property
    def _sources(self) -> dict[str, str]:
        """The real path of each Python file."""
        files: dict[str, str] = {}
        if self.distribution and self.distribution.libraries and not self._editable:
            site = self.distribution.site
            files = {inside: f"{site}/{inside}" for inside in self.distribution.recorded(".py")}
        # A distribution of libraries alone may put them in another's package.
        files = files or self._unrecorded
        return {inside: path for inside, path in files.items() if inside.endswith(".py")}

    def fate_if_failing(self, inside: str, as_module: bool = False) -> Fate:
        """What it would mean for the import if this library alone failed.

        With `as_module`, the loader takes it, and it fails only as an extension module.
        """
        return self._forecast(Supposition(failing=[inside], as_module=as_module)).fate(inside)

    def fates_if_failing(self, libraries: Sequence[str], as_module: bool = False) -> list[Fate]:
        """The same for each of several libraries, if they all failed."""
        if not libraries:
            return []
        supposition = Supposition(failing=libraries, as_module=as_module)
        return list(map(self._forecast(supposition).fate, libraries))

    def fate_for_dependants(self, libraries: Sequence[str], as_module: bool = False) -> Fate | None:
        """Returns how another native package's import surely ends, if these libraries fail.

        `import PIL` loads no library, but `import matplotlib` goes on to one of Pillow's.
        """
        supposition = Supposition(failing=libraries, as_module=as_module)
        for usage in self._usage_by_dependants:
            for fate in map(forecast(usage.reading(), supposition).fate, libraries):
                if fate.sureness is Sureness.FATAL:
                    return fate
        return None

    @cached_property
    def _usage_by_dependants(self) -> list[Usage]:
        if self.distribution is None or self._recorded_usage:
            return []
        usages = []
        for other in self.environment.dependants_of(self.distribution):
            tops = sorted(other.python_packages)
            if other.libraries and tops and set(tops).isdisjoint(FRAMEWORKS):
                files = InstalledFiles(self.environment, other, other.site, tops[0])
                sources = {**files._sources, **self._sources}
                usages.append(self._source_usage(sources, files.usage.entries))
        return usages[:_MOST_DEPENDANTS]

    def requires_module(self, framework: str) -> bool:
        """Whether its import fails if this framework's module is not installed."""
        return self._forecast(Supposition(absent_framework=framework)).requires(framework)

    def _forecast(self, supposition: Supposition) -> Forecast:
        return forecast(self.usage.reading(), supposition)

    @cached_property
    def cuda_version(self) -> str | None:
        """That which it was compiled with, such as `13.0`, if a label such as `+cu130` gives it."""
        texts = [self.distribution.release.text] if self.distribution else []
        texts.append(self.environment.root.read_text(f"{self.site}/{self.top}/version.py"))
        label = re.search(r"\+\w*?cu(\d\d)(\d)(?!\d)", " ".join(texts))
        return f"{label[1]}.{label[2]}" if label else None

    @cached_property
    def architecture(self) -> str:
        """The processor that its libraries are for."""
        root = self.environment.root
        opened = map(root.open_library, self.libraries.values())
        machines = (module.machine for module in opened if isinstance(module, _core.Module))
        machine = next(machines, None) if self.environment.is_wheel else None
        return architecture_name(machine or root.loader.architecture)

    def may_be_imported(self, inside: str, opened: Opened) -> bool:
        """Whether Python could take this file for an extension module."""
        return self.environment.can_import(os.path.basename(inside)) and (
            isinstance(opened, _core.Refusal) or is_extension_module(inside, opened)
        )

    @cached_property
    def extensions(self) -> list[Extension]:
        opened = self.environment.root.open_libraries(list(self.libraries.values()))
        return [
            Extension(inside, module)
            for inside, module in zip(self.libraries, opened)
            if isinstance(module, _core.ImportingModule) and is_extension_module(inside, module)
        ]

    def is_public_module(self, inside: str) -> bool:
        """Whether an extension module is one that users import by its own top-level name.

        One whose name marks it as private matters only if its distribution's Python imports it.
        """
        is_private = inside.startswith("_") and self.distribution and self.usage.has_code
        is_part_of_mypyc = "__mypyc." in inside  # The compiled modules import it.
        return "/" not in inside and not (is_private or is_part_of_mypyc)

    def has_lost_its_python(self, top: str) -> bool:
        """Whether the `__init__.py` of one of its top-level packages has been deleted."""
        init = f"{top}/__init__.py"
        if self.distribution is None or init not in self.distribution.recorded(init):
            return False
        is_file = self.environment.root.is_file
        return not (is_file(f"{self.site}/{init}") or is_file(f"{self.site}/{init}c"))

    def is_superseded(self, inside: str) -> bool:
        """Whether it is a module for another Python, beside one that this Python can import."""
        return not self.environment.can_import(os.path.basename(inside)) and self.has_twin(inside)

    def has_twin(self, inside: str) -> bool:
        """Whether its folder has a file that Python can import under the same name."""
        folder, name = os.path.split(self.libraries.get(inside, os.path.join(self.site, inside)))
        stem = name.partition(".")[0]
        for file in self.environment.root.list_folder(folder):
            if file == f"{stem}.py" and self.runs_uncompiled(f"{folder}/{file}"):
                return True
            is_module = file.startswith(f"{stem}.") and file.endswith(".so")
            if is_module and self.environment.can_import(file):
                return True
        return False

    def runs_uncompiled(self, source: str) -> bool:
        """Whether the Python source beside an extension module works in that module's place.

        Cython's pure Python mode needs Cython itself then, and cannot `cimport` at all.
        """
        text = self.environment.root.read_text(source)
        if re.search(r"^from cython\.cimports", text, re.MULTILINE):
            return False
        needs_cython = re.search(r"^(import|from) cython\b", text, re.MULTILINE)
        return not needs_cython or self.environment.distribution("cython") is not None

    @cached_property
    def _editable(self) -> dict[str, str]:
        """The files that its editable install adds."""
        files: dict[str, str] = {}
        for entry in self.environment.path:
            if self.distribution and self.environment.installer_of(entry) is self.distribution:
                files.update({**self._under(entry.folder), **dict(entry.mapped)})
        return files

    @cached_property
    def _unrecorded(self) -> dict[str, str]:
        return {**self._under(self.site), **self._editable}

    def _under(self, site: str) -> dict[str, str]:
        root, top = self.environment.root, os.path.join(site, self.top)
        paths = [top] if root.is_file(top) else root.files_under(top)
        return {path[len(site) :].lstrip("/"): path for path in paths}
