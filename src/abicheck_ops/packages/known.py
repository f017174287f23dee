"""What is known of particular op packages. The catalog reads it from data/packages.json."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class KnownPackage(NamedTuple):
    source: str = ""  # where the facts below come from
    shares_version: bool = False  # its version starts with the framework's minor release
    releases: Mapping[str, str] = {}  # for each minor release, the version to install
    needs_gpu_build: Sequence[str] = ()  # minor releases whose version fails on a CPU build
    rebuild: Mapping[str, str] = {}  # for each framework, the command that rebuilds it
    optional: str | None = None  # why most who have it can do without it
    variants: str | None = None  # advice on its CPU and GPU builds


class Convention(NamedTuple):
    """A way in which some package records the framework release that it was built for.

    Forks and renamed builds keep the habit, so a convention is recognised by its
    form. data/conventions.json lists them.
    """

    source: str  # the package that it comes from
    file: str | None = None  # a JSON file in the package's folder
    keys: Mapping[str, str] = {}  # for each framework, its key in that file
    version: str | None = None  # a pattern for versions that start with the framework's
