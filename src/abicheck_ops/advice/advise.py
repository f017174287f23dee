"""Chooses the remedies for all the findings of an input on a build."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from abicheck_ops.abi.names import is_driver_library
from abicheck_ops.advice.framework import for_broken_import
from abicheck_ops.advice.gpus import for_gpu_trouble, for_no_cuda, for_unknown_kernels
from abicheck_ops.advice.installer import Installer, installer_for
from abicheck_ops.advice.matching import match_package_and_host
from abicheck_ops.advice.remedy import (
    Action,
    Advice,
    Remedy,
)
from abicheck_ops.advice.supply import Supply, is_public, pin_of
from abicheck_ops.advice.symbols import for_missing_symbols
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.checkup import Checkup
from abicheck_ops.diagnose.coverage import NoPinnedHost, UncataloguedProcessor
from abicheck_ops.diagnose.crashes import (
    LayoutMismatches,
    NoCopyForRelease,
    OpensAbsent,
    OtherRelease,
    Refuses,
    VtableMismatches,
)
from abicheck_ops.diagnose.extensions import OldNumPy, WrongPython
from abicheck_ops.diagnose.files import Doubts, RefusedFiles
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.framework import BrokenImport
from abicheck_ops.diagnose.gpus import GpuTrouble, KernelsUnknown, NoCuda
from abicheck_ops.diagnose.hosts import Clash, NoHost, PinnedTogether
from abicheck_ops.diagnose.libraries import MissingLibraries
from abicheck_ops.diagnose.startup import is_about_permissions
from abicheck_ops.diagnose.symbols import MissingSymbols
from abicheck_ops.diagnose.versions import MissingVersions
from abicheck_ops.loader.outcome import BeyondOldTag, ExecutableStack, StaticTls
from abicheck_ops.trials.gaps import Gap, Unjudged
from abicheck_ops.trials.trial import Role, Trial


def advise(checkup: Checkup, catalog: Catalog) -> dict[Finding, Advice]:
    """Each finding is advised alone. plans/alignment.py then makes the advice agree."""
    return {finding: _advice_for(finding, checkup, catalog) for finding in checkup.findings}


def _advice_for(finding: Finding, checkup: Checkup, catalog: Catalog) -> Advice:
    if finding.severity != "note" and is_about_permissions(finding):
        return Advice([Remedy(Action.LET_USER_READ)])
    adviser = _ADVISERS.get(type(finding.evidence))
    # A note needs no action, except that a doubt always says how to remove it.
    if adviser is None or (finding.severity == "note" and adviser is not _for_doubts):
        return Advice()
    advice = adviser(finding.evidence, catalog)
    if finding.impact and finding.impact.role is Role.PLUGIN and finding.cause:
        installer = installer_for(checkup.build.environment if checkup.build else None)
        command = installer.uninstall(finding.package.name) if finding.package else None
        return advice._replace(remedies=[*advice.remedies, Remedy(Action.REMOVE_PLUGIN, command)])
    return advice


def _for_other_host(
    evidence: VtableMismatches | LayoutMismatches | OtherRelease | Refuses, catalog: Catalog
) -> Advice:
    return match_package_and_host(evidence.trial, catalog)


def _for_no_copy(evidence: NoCopyForRelease, catalog: Catalog) -> Advice:
    trial = evidence.trial
    newest = evidence.releases[-1]
    pin = f"{trial.build.name}=={newest}{'' if newest.count('.') > 1 else '.*'}"
    command = None
    if trial.build.origin == "pip" and is_public(trial.build.name, catalog):
        command = installer_for(trial.build.environment).install(pin)
    use = Remedy(Action.USE_RELEASE, command, build=f"{trial.build.name} {newest}")
    return Advice([use, Remedy(Action.REBUILD, framework=trial.framework.title)])


def _for_absent(evidence: OpensAbsent, catalog: Catalog) -> Advice:
    if evidence.is_left_out:
        return Advice([Remedy(Action.GET_COMPLETE_BUILD)])
    names = dict.fromkeys(step.path.rpartition("/")[2] for step in evidence.stop.absent)
    return Advice([Remedy(Action.SUPPLY_LIBRARIES, libraries=list(names))])


def _for_missing_libraries(evidence: MissingLibraries, catalog: Catalog) -> Advice:
    if evidence.framework_library or evidence.other_cuda:
        return match_package_and_host(evidence.trial, catalog)
    if evidence.project:
        return Advice([Remedy(Action.INSTALL_PROJECT, project=evidence.project)])
    names = [need.name for need in evidence.needs if not is_driver_library(need.name)]
    return Advice([Remedy(Action.SUPPLY_LIBRARIES, libraries=names), Remedy(Action.SHIP_LIBRARY)])


def _for_missing_versions(evidence: MissingVersions, catalog: Catalog) -> Advice:
    if any(need.tag for need in evidence.needs):
        # Whoever checks a wheel is likely its maker, and whoever pins it is not.
        is_pin = evidence.trial.package.is_recorded
        return Advice([Remedy(Action.USE_RECENT_SYSTEM if is_pin else Action.RETAG)])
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
    return Advice([_reinstall(evidence.trial, catalog)])


def _reinstall(trial: Trial, catalog: Catalog) -> Remedy:
    distribution = trial.package.distribution
    if distribution is None:
        return Remedy(Action.FETCH_AGAIN)
    supply = Supply(installer_for(trial.package.files.environment), trial.framework, catalog)
    return supply.repair(Action.REINSTALL, distribution, package=distribution.package.name)


def _for_doubts(evidence: Doubts, catalog: Catalog) -> Advice:
    actions = {
        BeyondOldTag: Action.RETAG,
        StaticTls: Action.REBUILD_WITH_DYNAMIC_TLS,
        ExecutableStack: Action.LINK_WITHOUT_EXECSTACK,
    }
    needed = [actions[type(doubt)] for load in evidence.loads for doubt in load.outcome.doubts]
    needed += [Action.USE_RECENT_SYSTEM] if Action.RETAG in needed else []
    return Advice([Remedy(action) for action in dict.fromkeys(needed)])


def _for_no_host(evidence: NoHost, catalog: Catalog) -> Advice:
    framework = evidence.framework
    example = catalog.published(framework.catalogued[0])[-1]
    name = Remedy(Action.NAME_HOST_OR_RELEASE, pin=f"{example.name}=={example.version}")
    return Advice([Remedy(Action.INSTALL_FRAMEWORK, framework=framework.title), name])


def _for_other_processor(evidence: UncataloguedProcessor, catalog: Catalog) -> Advice:
    return Advice([Remedy(Action.NAME_HOST)])


def _for_unjudged_pin(evidence: Unjudged, catalog: Catalog) -> Advice:
    first = {
        Gap.RANGE: [Action.PIN_EXACTLY],
        Gap.NEWER: [Action.UPDATE_CATALOG],
    }.get(evidence.gap, [])
    if evidence.gap in (Gap.OTHER_PYTHON, Gap.OTHER_PROCESSOR):
        return Advice([Remedy(Action.CHOOSE_PYTHON)])
    return Advice([Remedy(action) for action in (*first, Action.CHECK_ONCE_INSTALLED)])


def _for_no_pinned_host(evidence: NoPinnedHost, catalog: Catalog) -> Advice:
    pin = Remedy(Action.PIN_FRAMEWORK, framework=evidence.framework.title)
    return Advice([Remedy(Action.NAME_HOST)] if evidence.is_pinned else [pin])


def _for_pinned_together(evidence: PinnedTogether, catalog: Catalog) -> Advice:
    return Advice([Remedy(Action.PIN_ONE_FRAMEWORK)])


def _for_old_numpy(evidence: OldNumPy, catalog: Catalog) -> Advice:
    newer = Remedy(Action.USE_BUILD_FOR_NUMPY_2, package=evidence.name)
    return Advice([Remedy(Action.USE_NUMPY_1, Installer().install("numpy<2")), newer])


def _for_wrong_python(evidence: WrongPython, catalog: Catalog) -> Advice:
    release, installer = evidence.release, installer_for(evidence.environment)
    distribution = evidence.environment.distribution(release.name) if release else None
    if distribution is None:
        return Advice([Remedy(Action.INSTALL_FOR_THIS_PYTHON)])
    installer = installer._replace(python=installer.python or "python")
    command = Supply(installer, None, catalog).replace(distribution)
    return Advice([Remedy(Action.INSTALL_FOR_THIS_PYTHON, command)])


def _for_clash(evidence: Clash, catalog: Catalog) -> Advice:
    build = evidence.build
    pin = pin_of(build.distribution, catalog) if build.distribution else None
    if pin is None:
        return Advice([Remedy(Action.KEEP_ONE_FRAMEWORK)])
    names = dict.fromkeys(package.name for package in build.owners)
    installer = installer_for(build.environment)
    command = f"{installer.uninstall(*names)} && {installer.install(pin)}"
    return Advice([Remedy(Action.KEEP_ONE_FRAMEWORK, command)])


# By the type of a finding's evidence. A type that is not here has no remedy.
_ADVISERS: dict[type, Callable[[Any, Catalog], Advice]] = {
    MissingSymbols: for_missing_symbols,
    MissingLibraries: _for_missing_libraries,
    MissingVersions: _for_missing_versions,
    RefusedFiles: _for_refused_files,
    Doubts: _for_doubts,
    VtableMismatches: _for_other_host,
    LayoutMismatches: _for_other_host,
    OtherRelease: _for_other_host,
    Refuses: _for_other_host,
    OpensAbsent: _for_absent,
    NoCopyForRelease: _for_no_copy,
    GpuTrouble: for_gpu_trouble,
    NoCuda: for_no_cuda,
    KernelsUnknown: for_unknown_kernels,
    NoHost: _for_no_host,
    Clash: _for_clash,
    BrokenImport: for_broken_import,
    OldNumPy: _for_old_numpy,
    WrongPython: _for_wrong_python,
    UncataloguedProcessor: _for_other_processor,
    Unjudged: _for_unjudged_pin,
    NoPinnedHost: _for_no_pinned_host,
    PinnedTogether: _for_pinned_together,
}
