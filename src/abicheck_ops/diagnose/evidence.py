"""What the earlier stages hand to the diagnosis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.hosts.claims import Claim
from abicheck_ops.hosts.framework import Framework
from abicheck_ops.inputs.owners import Owner
from abicheck_ops.inputs.targets import LibraryFile
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.loader.process import Process
from abicheck_ops.loader.search import Loaded
from abicheck_ops.loader.system import System
from abicheck_ops.result import Host


class Subject(NamedTuple):
    """A library that gets a verdict."""

    file: LibraryFile
    opened: _core.ElfModule | _core.Refusal
    owner: Owner
    op_of: Framework | None = None
    part_of: Framework | None = None  # for the framework's own libraries
    links_framework: bool = False
    imports: Sequence[str] = ()  # the framework's symbols that it uses
    is_plugin: bool = False

    @property
    def is_vendored(self) -> bool:
        return self.file.inside.rpartition("/")[0].endswith(".libs")


class Running(NamedTuple):
    """A Python process, modelled just after it has imported the framework, if there is one."""

    process: Process
    system: System
    framework: Framework | None = None
    info: Host | None = None
    origin: str = "pip"
    libraries: Sequence[Loaded] = ()  # that the import brought in
    import_failures: Sequence[Outcome] = ()
    python: str | None = None  # its version, where it is an environment's

    @property
    def own_modules(self) -> list[_core.Module]:
        is_own = self.framework.libraries.fullmatch if self.framework else None
        return [each.module for each in self.libraries if is_own and is_own(each.name)]

    def is_core(self, name: str) -> bool:
        return self.framework is not None and bool(self.framework.core_library.fullmatch(name))

    def is_framework_library(self, name: str) -> bool:
        return self.framework is not None and bool(self.framework.libraries.fullmatch(name))


class Assessment(NamedTuple):
    subject: Subject
    outcome: Outcome
    hurts: bool  # whether it fails, and users will notice
    mismatches: Sequence[_core.VtableMismatch] = ()


class Fit(NamedTuple):
    """How a package fares across the catalog. Releases are names and versions."""

    loads_with: Mapping[str, tuple[str, ...]]  # by library path
    loading: Sequence[tuple[str, str]]  # where no failure hurts
    advised: Sequence[tuple[str, str]]  # of those, where vtables and metadata agree too
    catalogued: Sequence[tuple[str, str]]
    pythons: Mapping[tuple[str, str], Sequence[str]]  # that each release has wheels for


class Case(NamedTuple):
    """One package against one host."""

    owner: Owner
    running: Running
    assessments: Sequence[Assessment]
    claim: Claim
    fit: Fit | None = None
