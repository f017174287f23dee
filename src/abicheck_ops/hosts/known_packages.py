"""How well-known op packages are matched to a framework release: data/packages.json."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from abicheck_ops.datafiles import data_path


class KnownPackage(NamedTuple):
    source: str  # where the facts below come from
    shares_version: bool = False  # its version starts with the framework's minor release
    releases: Mapping[str, str] = {}  # for each minor release, the version to install
    needs_gpu_build: Sequence[str] = ()  # minor releases whose version fails on a CPU build
    rebuild: Mapping[str, str] = {}  # for each framework, its own command
    optional: str | None = None  # why most who have it can do without it
    variants: str | None = None  # advice on its CPU and GPU builds


@cache
def _table() -> dict[str, KnownPackage]:
    with open(data_path("packages.json"), encoding="utf-8") as file:
        return {name: KnownPackage(**facts) for name, facts in json.load(file).items()}


def known_package(name: str) -> KnownPackage | None:
    return _table().get(name)
