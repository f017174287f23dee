"""Tries the part of a GPU build that is opened only when the GPU is first used.

The import works without it. If it cannot load, the program logs a line and runs on the CPU.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from abicheck_ops import _core
from abicheck_ops.abi.names import is_driver_library, lacks_only_the_driver
from abicheck_ops.environments.environment import Environment
from abicheck_ops.loader.outcome import Outcome, judge
from abicheck_ops.loader.process import LOADED_FIRST, LOADED_GLOBALLY, Process, Supplied
from abicheck_ops.loader.search import Loaded, Search, open_accepted, search


@dataclass
class GpuPart:
    """What the loader makes of it."""

    found: list[str] = field(default_factory=list)  # sonames
    lacking: dict[str, Search] = field(default_factory=dict)  # by soname
    faults: list[str] = field(default_factory=list)  # lines about the libraries that are found

    @property
    def fails(self) -> bool:
        return bool(self.lacking or self.faults)


class GpuLoader:
    """`preloads` says whether the program first opens the libraries of NVIDIA's wheels itself."""

    def __init__(self, process: Process, environment: Environment, preloads: bool = False) -> None:
        self._process = process
        self._environment = environment
        self._root = environment.root
        self._preloads = preloads

    def open_by_name(self, sonames: Sequence[str], caller: Loaded) -> GpuPart:
        """For a library that calls `dlopen` on each of these."""
        process, part = self._process, GpuPart()
        for soname in sonames:
            if soname in process.names:
                part.found.append(soname)
                continue
            result = search(soname, caller, process.program, self._root, process.architecture)
            opened, path = result.found, result.path
            if supplied := self._supply(soname):
                opened, path = supplied.module, supplied.path
            if opened is None:
                part.lacking[soname] = result
                continue
            part.found.append(soname)
            plan = process.plan(opened, path, self._root, self._supply)
            _note_failures(judge(process, [plan], self._root, trusted=True)[0], part)
        return part

    def open_file(self, path: str, global_first: str) -> GpuPart:
        """For a library that links CUDA's, and is opened after another with RTLD_GLOBAL."""
        process, root, part = self._process, self._root, GpuPart()
        first = Supplied(root.open_library(global_first), global_first, LOADED_GLOBALLY)
        plan = process.begin(root.open_library(path), path, root, self._supply, [first]).finish()
        part.found = [library.name for library in plan.scope]
        _note_failures(judge(process, [plan], root, trusted=True)[0], part)
        return part

    def _supply(self, soname: str) -> Supplied | None:
        folder = folder_in_nvidia_wheels(soname, self._environment) if self._preloads else None
        if folder is None:
            return None
        path = f"{folder}/{soname}"
        opened = open_accepted(self._root, path, self._process.architecture)
        return Supplied(opened, path, LOADED_FIRST) if isinstance(opened, _core.Module) else None


def folder_in_nvidia_wheels(soname: str, environment: Environment) -> str | None:
    root = environment.root
    for site in environment.site_folders:
        for component in root.list_folder(f"{site}/nvidia"):
            if root.is_file(f"{site}/nvidia/{component}/lib/{soname}"):
                return f"{site}/nvidia/{component}/lib"
    return None


def has_driver(process: Process, environment: Environment) -> bool:
    program = process.program
    result = search("libcuda.so.1", program, program, environment.root, process.architecture)
    return result.found is not None


def _note_failures(outcome: Outcome, part: GpuPart) -> None:
    """Lacking only the driver is no fault, since that arrives with the GPU."""
    if outcome.verdict != "fails" or lacks_only_the_driver(outcome):
        return
    absent = [need for need in outcome.plan.not_found if not is_driver_library(need.name)]
    for need in absent:
        part.lacking.setdefault(need.name, need.search)
    for path, refusal in outcome.refused:
        part.faults.append(f"{os.path.normpath(path)}: {refusal.reason}")
    for unmet in outcome.unmet_versions:
        provider = os.path.normpath(unmet.provider.path)
        part.faults.append(f"{unmet.needed_by.name} needs {unmet.version}, which {provider} lacks")
    if not (absent or outcome.refused or outcome.unmet_versions):
        symbol = outcome.unresolved[0]
        part.faults.append(f"{symbol.needed_by.name} needs {symbol.name}, which nothing defines")
