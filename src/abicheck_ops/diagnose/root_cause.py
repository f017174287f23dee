"""Weighs all of a package's missing symbols, and picks the cause that the rest follow from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abicheck_ops.abi import names as accelerators
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.causes import Cause
from abicheck_ops.packages.claim import minor_numbers, minor_of
from abicheck_ops.trials.trial import Load, Trial

MENDED_BY_FLAGS = (Code.CXX11_ABI, Code.CXX_STANDARD)


class RootCause(NamedTuple):
    causes: Mapping[str, Cause]  # by symbol
    gpu_libraries: Sequence[str]  # that it needs, and only a GPU build of the framework has
    codes: Sequence[Code]  # all that occur, with the root cause first
    is_other_release: bool  # by the package's own claim, or by `fitting_minors`
    # The minor releases that have all its symbols, oldest first. Empty if the host's is one.
    fitting_minors: Sequence[str]

    @property
    def code(self) -> Code:
        return self.codes[0]

    @property
    def needs_only_flags(self) -> bool:
        return not self.is_other_release and _flags_explain(self.codes)

    @property
    def has_clang_18_names(self) -> bool:
        """For `compiler-mangling`: whether the op has the longer spelling, and not the host."""
        name, cause = next(iter(self.showing(Code.COMPILER_MANGLING).items()))
        return len(name) > len(cause.host_has or "")

    def showing(self, code: Code) -> dict[str, Cause]:
        """The symbols that have this difference, as their cause or on top of it."""
        causes = self.causes.items()
        return {name: cause for name, cause in causes if code in (cause.code, *cause.also)}


def missing_gpu_libraries(load: Load, trial: Trial) -> list[str]:
    """The framework's GPU libraries that a library needs and this build does not have."""
    names = (need.name for need in load.outcome.plan.not_found)
    return list(filter(accelerators.is_gpu_library, filter(trial.framework.is_own_library, names)))


def find_root_cause(trial: Trial, loads: Sequence[Load], causes: Mapping[str, Cause]) -> RootCause:
    gpu = [name for load in loads for name in missing_gpu_libraries(load, trial)]
    codes = {cause.code for cause in causes.values()} | ({Code.HOST_VARIANT} if gpu else set())
    stacked = [code for cause in causes.values() for code in cause.also]
    # With a wrong flag, a small op may fit an old release by luck alone.
    is_settled = trial.is_for_another_release or _flags_explain([*codes, *stacked])
    minors = [] if is_settled else _other_fitting_minors(trial)
    is_other_release = trial.is_for_another_release or bool(minors)
    return RootCause(causes, gpu, sorted(codes), is_other_release, minors)


def _flags_explain(codes: Sequence[Code]) -> bool:
    return all(code in (*MENDED_BY_FLAGS, Code.NOT_LINKED) for code in codes)


def _other_fitting_minors(trial: Trial) -> list[str]:
    loading = trial.survey.loading if trial.survey else ()
    minors = {minor_of(build.version) or build.version for build in loading}
    if minor_of(trial.build.version) in minors:
        return []
    return sorted(minors, key=minor_numbers)
