"""Corrects the loader's verdict where PyPI's libraries only stand in for another build's.

Every build of a release has the same C++ API, so most missing symbols are missing from the real
build too. Builds differ in three ways: their GPU libraries, their string ABI, and, under conda,
their copies of abseil and protobuf. Whatever rests on one of those is taken out of the verdict.
What the real builds' Variants say of the GPU libraries is then put in.
"""

from __future__ import annotations

import re
from dataclasses import replace

from abicheck_ops import _core
from abicheck_ops.abi import names
from abicheck_ops.abi.spelling import Reason, nearest, string_abi
from abicheck_ops.loader.outcome import Outcome, Unresolved
from abicheck_ops.loader.process import NotFound
from abicheck_ops.loader.search import Search
from abicheck_ops.trials.trial import Load, Trial
from abicheck_ops.versions import Channel, Variant

_BUNDLED_BY_PYPI = re.compile(r"4absl|^Absl|6google8protobuf")
_NO_SEARCH = Search(None, "", "", (), ())


def as_on_real_builds(load: Load, trial: Trial) -> Load:
    return load._replace(outcome=_corrected(load, trial)) if trial.rests_on_stand_in else load


def has_other_strings(trial: Trial) -> bool:
    """Whether a real build may have another string ABI than the one that stands in for it."""
    build, variant = trial.build, trial.package.stand_in
    if build.stand_in and build.twin and build.stand_in.cxx11_abi != build.twin.cxx11_abi:
        return True
    if variant is None:
        return False
    return _uses_new_strings(trial.imports) not in (None, variant.cxx11_abi)


def package_variant(trial: Trial) -> Variant:
    """Returns what is known of the device and the string ABI of the package's real build."""
    if trial.package.stand_in:
        return trial.package.stand_in
    needed = []
    for load in trial.loads:
        needed += load.library.needed
    variant = _device_that_needs(needed, trial)
    recorded = trial.package.recorded
    if cuda := trial.package.files.cuda_version or (recorded and recorded.on_pypi.toolkit):
        variant = Variant(accelerator="cuda", toolkit=cuda)
    return variant._replace(cxx11_abi=_uses_new_strings(trial.imports))


def _uses_new_strings(symbols: list[str]) -> bool | None:
    """Returns None if none of them has a string in its type."""
    if any("cxx11" in name for name in symbols):
        return True
    return False if any("Ss" in name and string_abi(name) == "old" for name in symbols) else None


def _device_that_needs(libraries: list[str], trial: Trial) -> Variant:
    own = [name for name in libraries if _is_frameworks_gpu_library(name, trial)]
    cuda = next(filter(None, map(names.cuda_version_of, libraries)), "")
    if own and names.platform_wanted(own) == "ROCm":
        return Variant(accelerator="rocm")
    return Variant(accelerator="cuda", toolkit=cuda) if own or cuda else Variant()


def _is_frameworks_gpu_library(name: str, trial: Trial) -> bool:
    return trial.framework.is_own_library(name) and names.is_gpu_library(name)


def _corrected(load: Load, trial: Trial) -> Outcome:
    outcome, plan = load.outcome, load.outcome.plan
    needed = []
    for library in plan.added:
        needed += library.module.needed
    wanted = trial.package.stand_in or _device_that_needs(needed, trial)
    absent, lacks_gpu_libraries = [], False
    for need in plan.not_found:
        if names.is_driver_library(need.name) and wanted.accelerator == "cuda":
            absent.append(need)
        elif names.is_gpu_library(need.name):
            lacks_gpu_libraries = True
        else:
            absent.append(need)
    for name in _gpu_libraries_lacking(load, needed, wanted, trial):
        absent.append(NotFound(name, plan.scope[0], _NO_SEARCH))

    is_on_cuda = wanted.accelerator == trial.build.variant.accelerator == "cuda"
    unresolved = []
    for symbol in outcome.unresolved:
        is_frameworks = trial.framework.should_export(symbol.name)
        if names.is_gpu_symbol(symbol.name) or names.is_driver_symbol(symbol):
            is_sure = is_frameworks and is_on_cuda and not lacks_gpu_libraries
        else:
            is_sure = is_frameworks or not lacks_gpu_libraries
        if is_sure:
            unresolved.append(symbol)
    if unresolved and has_other_strings(trial):
        unresolved = _without_strings(unresolved, trial)
    if Channel.CONDA in (wanted.channel, trial.build.release.channel):
        unresolved = [symbol for symbol in unresolved if not _BUNDLED_BY_PYPI.search(symbol.name)]
    unmet = []
    for version in outcome.unmet_versions:
        # Another build was made on another system, and has its own manylinux tag.
        if not (trial.package.stand_in or names.is_gpu_library(version.library)):
            unmet.append(version)
    plan = replace(plan, not_found=absent)
    return replace(outcome, plan=plan, unresolved=unresolved, unmet_versions=unmet)


def _gpu_libraries_lacking(
    load: Load, needed: list[str], wanted: Variant, trial: Trial
) -> list[str]:
    """Returns the GPU libraries that the real op needs, and the real framework does not bring."""
    present = trial.build.variant
    if not (wanted.needs_gpu and present.accelerator):
        return []
    if wanted.accelerator != present.accelerator:
        own = [name for name in dict.fromkeys(needed) if _is_frameworks_gpu_library(name, trial)]
        suffix = {"rocm": "_hip", "xpu": "_xpu"}.get(wanted.accelerator, "_cuda")
        return [name.replace("_cuda", suffix) for name in own]
    # Another build of the op may ship the CUDA runtime, though PyPI's does not.
    if trial.package.stand_in or not present.cuda_major:
        return []
    lacking = []
    for name in dict.fromkeys(needed):
        shipped = load.outcome.plan.names.get(name)
        is_other_cuda = names.cuda_version_of(name) not in (None, present.cuda_major)
        if is_other_cuda and (shipped is None or shipped.is_system):
            lacking.append(name)
    return lacking


def _without_strings(symbols: list[Unresolved], trial: Trial) -> list[Unresolved]:
    """A function that only returns a string shows that in its name under the new ABI alone."""
    unmarked = [symbol for symbol in symbols if string_abi(symbol.name) is None]
    host = trial.build.own_modules(trial.imported)
    similar = _core.similar_exports(host, [symbol.name for symbol in unmarked])
    kept = []
    for symbol, candidates in zip(unmarked, similar):
        match = nearest(symbol.name, *candidates)
        if match is None or Reason.CXX11_ABI not in match.differences:
            kept.append(symbol)
    return kept
