"""How a package's Python code uses each of its libraries."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from abicheck_ops.imports.reading import NO_FACTS, Candidates, Facts, Reading


class Usage(Protocol):
    """It is read from the source, or from the catalog. A library goes by its path from the site."""

    @property
    def has_code(self) -> bool: ...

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
