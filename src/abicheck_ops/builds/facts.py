"""How a framework was built, read from its own symbols.

Source and conda builds differ from the published wheels, so a version number
settles none of this.
"""

from __future__ import annotations

from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.symbols.abseil import abseil_namespace

_OLD_STRING = ("RKSs", "PSs", "ESs")  # `Ss` alone also occurs in identifiers.


class Facts(NamedTuple):
    abseil: str | None = None
    cxx11_abi: bool | None = None
    cxx_standard: int = 17


def read_facts(framework: Framework, core: _core.Module) -> Facts:
    # Only the framework's own functions count: the libraries that it bundles may differ.
    own = _core.NameFilter(framework.namespaces, [])
    abseil, new_string, old_view, new_view, *old_strings = _core.sample_exports(
        core, own, ["4absl", "cxx11", "11string_view", "St17basic_string_view", *_OLD_STRING]
    )
    if abseil is None:
        (abseil,) = _core.sample_exports(core, _core.NameFilter(["absl"], ["Absl"]), ["lts_20"])
    cxx11_abi = (
        False if old_strings[0] else True if new_string else False if any(old_strings) else None
    )
    return Facts(
        abseil_namespace([abseil or ""]), cxx11_abi, 14 if old_view and not new_view else 17
    )


def abi_flags(framework: Framework, facts: Facts) -> list[str]:
    string = [] if facts.cxx11_abi is None else [f"-D_GLIBCXX_USE_CXX11_ABI={facts.cxx11_abi:d}"]
    return [*string, f"-std=c++{facts.cxx_standard}", *framework.defines()]
