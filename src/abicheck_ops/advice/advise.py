"""Chooses the remedies for all the findings of an input on a build."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from abicheck_ops.advice.matching import match_package_and_host
from abicheck_ops.advice.remedy import Action, Advice, Remedy, pip_install, pip_uninstall
from abicheck_ops.advice.symbols import for_missing_symbols
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.checkup import Checkup
from abicheck_ops.diagnose.crashes import OtherRelease, VtableMismatches
from abicheck_ops.diagnose.files import Doubts, RefusedFiles
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.hosts import Clash, FailedImport, NoHost
from abicheck_ops.diagnose.libraries import MissingLibraries
from abicheck_ops.diagnose.symbols import MissingSymbols
from abicheck_ops.diagnose.versions import MissingVersions
from abicheck_ops.loader.outcome import ExecutableStack, StaticTls
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.symbols.accelerators import is_driver_library


def advise(checkup: Checkup, catalog: Catalog) -> Mapping[Finding, Advice]:
    """It is given every package that shares the build, healthy ones too."""
    return {finding: _advice_for(finding, catalog) for finding in checkup.findings}


def _advice_for(finding: Finding, catalog: Catalog) -> Advice:
    adviser = _ADVISERS.get(type(finding.evidence))
    # A note needs no action, except that a doubt always says how to remove it.
    if adviser is None or (finding.severity == "note" and adviser is not _for_doubts):
        return Advice()
    return adviser(finding.evidence, catalog)


def _for_other_host(evidence: VtableMismatches | OtherRelease, catalog: Catalog) -> Advice:
    return match_package_and_host(evidence.trial, catalog)


def _for_missing_libraries(evidence: MissingLibraries, catalog: Catalog) -> Advice:
    if evidence.framework_library:
        return match_package_and_host(evidence.trial, catalog)
    names = [need.name for need in evidence.needs if not is_driver_library(need.name)]
    return Advice([Remedy(Action.SUPPLY_LIBRARIES, libraries=names), Remedy(Action.SHIP_LIBRARY)])


def _for_missing_versions(evidence: MissingVersions, catalog: Catalog) -> Advice:
    names = [need.library for need in evidence.outdated]
    if all(map(evidence.trial.framework.is_own_library, names)):
        return Advice(match_package_and_host(evidence.trial, catalog).remedies)
    update = Remedy(Action.UPDATE_LIBRARIES, libraries=names)
    return Advice([update, Remedy(Action.REBUILD_ON_TARGET)])


def _for_refused_files(evidence: RefusedFiles, catalog: Catalog) -> Advice:
    if any("Git LFS" in file.refused.refusal.reason for file in evidence.files):
        return Advice([Remedy(Action.FETCH_FROM_LFS, "git lfs pull")])
    if evidence.code is Code.WRONG_PLATFORM:
        return Advice([Remedy(Action.GET_FOR_THIS_PLATFORM)])
    if evidence.code is Code.UNLOADABLE:
        return Advice([Remedy(Action.REBUILD_AS_SHARED)])
    return Advice([_reinstall(evidence.trial.package)])


def _reinstall(package: OpPackage) -> Remedy:
    if package.distribution is None:
        return Remedy(Action.FETCH_AGAIN)
    name, version = package.distribution.package.name, package.distribution.package.version
    if package.distribution.installer == "conda":
        return Remedy(Action.REINSTALL_WITH_CONDA, package=name)
    command = pip_install("--force-reinstall", "--no-deps", "--no-cache-dir", f"{name}=={version}")
    return Remedy(Action.REINSTALL, command, package=name)


def _for_doubts(evidence: Doubts, catalog: Catalog) -> Advice:
    actions = {
        StaticTls: Action.REBUILD_WITH_DYNAMIC_TLS,
        ExecutableStack: Action.LINK_WITHOUT_EXECSTACK,
    }
    needed = (actions[type(doubt)] for load in evidence.loads for doubt in load.outcome.doubts)
    return Advice([Remedy(action) for action in dict.fromkeys(needed)])


def _for_no_host(evidence: NoHost, catalog: Catalog) -> Advice:
    framework = evidence.framework
    install = Remedy(Action.INSTALL_FRAMEWORK, framework=framework.title)
    name = Remedy(Action.NAME_HOST_OR_RELEASE if catalog.covers(framework) else Action.NAME_HOST)
    return Advice([install, name] if evidence.searched_nearby else [name])


def _for_clash(evidence: Clash, catalog: Catalog) -> Advice:
    names = dict.fromkeys(package.name for package in evidence.build.claimants)
    command = f"{pip_uninstall(*names)} && {pip_install(evidence.build.pin)}"
    return Advice([Remedy(Action.KEEP_ONE_FRAMEWORK, command)])


def _for_failed_import(evidence: FailedImport, catalog: Catalog) -> Advice:
    first = evidence.failures[0]
    if first.refused:
        return Advice([Remedy(Action.REINSTALL_FRAMEWORK, name=evidence.build.name)])
    lacks_library = bool(first.plan.not_found)
    action = Action.SUPPLY_FRAMEWORK_NEEDS if lacks_library else Action.UPDATE_FRAMEWORK_NEEDS
    return Advice([Remedy(action)])


# By the type of a finding's evidence. A type that is not here has no remedy.
_ADVISERS: dict[type, Callable[[Any, Catalog], Advice]] = {
    MissingSymbols: for_missing_symbols,
    MissingLibraries: _for_missing_libraries,
    MissingVersions: _for_missing_versions,
    RefusedFiles: _for_refused_files,
    Doubts: _for_doubts,
    VtableMismatches: _for_other_host,
    OtherRelease: _for_other_host,
    NoHost: _for_no_host,
    Clash: _for_clash,
    FailedImport: _for_failed_import,
}
