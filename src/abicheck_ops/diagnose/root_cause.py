"""Weighs all of a package's missing symbols, and picks the cause that the rest follow from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abicheck_ops.diagnose import accelerators
from abicheck_ops.diagnose.causes import Cause
from abicheck_ops.diagnose.evidence import Assessment, Case
from abicheck_ops.hosts.claims import minor_of
from abicheck_ops.rules import RANK

MENDED_BY_FLAGS = ("cxx11-abi", "cxx-standard")


class RootCause(NamedTuple):
    causes: Mapping[str, Cause]  # by symbol
    gpu_libraries: Sequence[str]
    codes: Sequence[str]  # in the order of the rules, so the root cause is first
    release_gap: str | None  # the evidence that the package is for another release

    @property
    def code(self) -> str:
        return self.codes[0]

    @property
    def needs_only_flags(self) -> bool:
        return self.release_gap is None and _are_flags(self.codes)

    def showing(self, code: str) -> dict[str, Cause]:
        """The symbols that have this difference, as their cause or on top of it."""
        return {name: each for name, each in self.causes.items() if code in (each.code, *each.also)}

    @property
    def has_clang_18_names(self) -> bool:
        """For `compiler-mangling`: whether the op has the longer spelling, and not the host."""
        name, cause = next(iter(self.showing("compiler-mangling").items()))
        return len(name) > len(cause.host_has or "")


def gpu_libraries_of_host(case: Case, assessment: Assessment) -> list[str]:
    """Framework libraries that it needs and that only a GPU build has."""
    names = (each.name for each in assessment.outcome.plan.not_found)
    is_own = case.running.is_framework_library
    return [name for name in names if is_own(name) and accelerators.is_gpu_library(name)]


def find_root_cause(
    case: Case, libraries: Sequence[Assessment], causes: Mapping[str, Cause]
) -> RootCause:
    gpu = [name for each in libraries for name in gpu_libraries_of_host(case, each)]
    found = {cause.code for cause in causes.values()} | ({"host-variant"} if gpu else set())
    stacked = [code for cause in causes.values() for code in cause.also]
    gap = _release_gap(case, _are_flags([*found, *stacked]))
    return RootCause(causes, gpu, sorted(found, key=RANK.__getitem__), gap)


def _are_flags(codes: Sequence[str]) -> bool:
    return all(code in (*MENDED_BY_FLAGS, "not-linked") for code in codes)


def _release_gap(case: Case, flags_explain_it: bool) -> str | None:
    framework, info = case.running.framework, case.running.info
    if framework is None or info is None:
        return None
    if not case.claim.admits(info.version):
        return case.claim.describe(framework.title)
    # With the wrong flag, a small op may fit an old release by luck alone.
    if case.fit is None or flags_explain_it:
        return None
    minors = {minor_of(version) or version for _, version in case.fit.loading}
    if not minors or minor_of(info.version) in minors:
        return None
    ordered = sorted(minors, key=lambda minor: [int(number) for number in minor.split(".")])
    span = " to ".join(dict.fromkeys((ordered[0], ordered[-1])))
    return f"its symbols are those of {framework.title} {span}"
