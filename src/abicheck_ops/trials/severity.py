"""Decides which failures to load break a package for its users.

Healthy packages ship libraries that cannot load. tensorflow-io has one for each
FFmpeg, and test libraries that were never linked. So a failure alone is no error.
docs/findings.md states these rules for users.
"""

from __future__ import annotations

from abicheck_ops import _core
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.root.manylinux import is_runtime
from abicheck_ops.symbols.accelerators import is_runtime_symbol, lacks_only_the_driver
from abicheck_ops.trials.trial import Load, Trial

_Kind = _core.RefusalKind


def mark_breaking(trial: Trial) -> Trial:
    """Sets `breaks_package` on each load. The GPU driver arrives at run time, so none needs it."""
    failing = [load.fails and not lacks_only_the_driver(load.outcome) for load in trial.loads]
    has_working_op = any(
        load.library.links_framework and not fails for load, fails in zip(trial.loads, failing)
    )
    loads = [
        load._replace(breaks_package=fails and _breaks_package(load, trial, has_working_op))
        for load, fails in zip(trial.loads, failing)
    ]
    return trial._replace(loads=loads)


def must_load(library: PackageLibrary, package: OpPackage) -> bool:
    """Whether any failure of this library is an error, whatever the rest of its package does."""
    if library.file.named or library.is_plugin:
        return True
    is_unlinked_op = library.op_of is not None and not library.links_framework
    return is_unlinked_op and _is_named_by_python(library, package)


def _breaks_package(load: Load, trial: Trial, has_working_op: bool) -> bool:
    library, outcome, package = load.library, load.outcome, trial.package
    refusals = {refused.refusal.kind for refused in outcome.refused}
    if library.file.named or _Kind.DAMAGED in refusals:
        return True
    if _Kind.NOT_ELF in refusals:
        return has_working_op or not _is_published_placeholder(library, package)
    if library.op_of is None:
        return not has_working_op and _is_unreadable_op(library, package)
    return (
        not has_working_op
        or (library.links_framework and _lacks_the_framework(outcome, trial.framework))
        or any(is_runtime(unmet.library) for unmet in outcome.unmet_versions)
        or must_load(library, package)
    )


def _lacks_the_framework(outcome: Outcome, framework: Framework) -> bool:
    """Whether it lacks a framework library, or a symbol of the framework or the GPU runtime."""
    return any(framework.is_own_library(need.name) for need in outcome.plan.not_found) or any(
        framework.should_export(symbol.name) or is_runtime_symbol(symbol.name)
        for symbol in outcome.unresolved
    )


def _is_published_placeholder(library: PackageLibrary, package: OpPackage) -> bool:
    """Whether it is a stub or test file, as published, in a package that has no use for it."""
    return (
        isinstance(library.opened, _core.Refusal)
        and not (library.op_of or library.part_of)
        and package.is_as_installed(library)
        and not (_loads_ops(package) or _is_named_by_python(library, package))
    )


def _is_unreadable_op(library: PackageLibrary, package: OpPackage) -> bool:
    """A file for another platform may or may not be an op, so its package's Python decides."""
    refusal = library.opened
    if not isinstance(refusal, _core.Refusal) or library.part_of or refusal.kind == _Kind.ABSENT:
        return False
    if refusal.kind == _Kind.OTHER_SYSTEM and package.distribution is None:
        return True  # Most likely the user's own build, copied from a Mac.
    return _loads_ops(package) and _is_named_by_python(library, package)


def _loads_ops(package: OpPackage) -> bool:
    return package.mentions("load_op_library") or package.mentions("load_library")


def _is_named_by_python(library: PackageLibrary, package: OpPackage) -> bool:
    return package.mentions(library.name.partition(".")[0])
