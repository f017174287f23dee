"""Remedies for missing symbols, which depend on their root cause."""

from __future__ import annotations

import os
from collections.abc import Iterator

from abicheck_ops.abi import names as accelerators
from abicheck_ops.advice.matching import match_package_and_host, rebuild_with_flags
from abicheck_ops.advice.remedy import Action, Advice, Remedy
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.root_cause import MENDED_BY_FLAGS, RootCause
from abicheck_ops.diagnose.symbols import MissingSymbols
from abicheck_ops.trials.trial import Trial


def for_missing_symbols(evidence: MissingSymbols, catalog: Catalog) -> Advice:
    trial, root = evidence.trial, evidence.root
    if root.code is Code.HOST_VARIANT and not root.is_other_release:
        return _for_other_variant(trial, root, catalog)
    if root.code is Code.COMPILER_MANGLING:  # The usual flags would give the same symbols again.
        is_clang = root.has_clang_18_names
        rebuilding = Remedy(Action.REBUILD_WITH_GCC if is_clang else Action.REBUILD_WITH_CLANG_18)
    elif root.is_other_release and root.code in MENDED_BY_FLAGS:
        # Spelling out an ABI flag would make it look like the fix.
        rebuilding = Remedy(Action.REBUILD, framework=trial.framework.title)
    else:
        rebuilding = rebuild_with_flags(trial, list(_link_flags(trial, root)))
    return match_package_and_host(trial, catalog, rebuilding, rebuild_first=root.needs_only_flags)


def _link_flags(trial: Trial, root: RootCause) -> Iterator[str]:
    """The flags for the host's libraries that have the symbols, but that the op did not link."""
    holders = {name for cause in root.showing(Code.NOT_LINKED).values() for name in cause.where}
    for library in trial.imported.libraries:
        if library.name in holders:
            if trial.build.source == "installed" and not library.is_system:
                yield f"-L{os.path.normpath(os.path.dirname(library.path))}"
            yield f"-l:{library.name}"


def _for_other_variant(trial: Trial, root: RootCause, catalog: Catalog) -> Advice:
    usual = match_package_and_host(trial, catalog)
    commands = [remedy for remedy in usual.remedies if remedy.command]
    gpu_names = [*root.gpu_libraries, *filter(accelerators.is_gpu_symbol, root.causes)]
    if not gpu_names:
        return usual._replace(remedies=commands or usual.remedies)
    gpu, title = accelerators.platform_wanted(gpu_names), trial.framework.title
    switch_host = commands or [Remedy(Action.INSTALL_GPU_BUILD, gpu=gpu, framework=title)]
    switch_package = Remedy(Action.GET_BUILD_WITHOUT_GPU, gpu=gpu)
    if trial.package.known.has_variants:
        switch_package = Remedy(Action.CHOOSE_VARIANT, framework=title)
    return usual._replace(remedies=[*switch_host, switch_package])
