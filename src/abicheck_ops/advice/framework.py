"""Remedies for a framework that cannot be imported."""

from __future__ import annotations

import os

from abicheck_ops.advice.remedy import (
    Action,
    Advice,
    Remedy,
    pip_install,
    pip_reinstall,
    pip_uninstall,
)
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.diagnose.framework import BrokenImport, Culprit


def for_broken_import(evidence: BrokenImport, catalog: Catalog) -> Advice:
    build, failure = evidence.build, evidence.failure
    culprit = evidence.culprit or Culprit("")
    if culprit.variable and culprit.path:
        entry = (
            os.path.dirname(culprit.path) if culprit.variable == "LD_LIBRARY_PATH" else culprit.path
        )
        return Advice([Remedy(Action.DROP_FROM_VARIABLE, entry=entry, variable=culprit.variable)])
    if culprit.wanted and build.origin == "pip":
        return Advice([_install_required(culprit)])
    is_own = culprit.owner == build.package or build.framework.is_own_library(culprit.name)
    if is_own or failure.refused or not culprit.name:
        command = pip_reinstall(build.pin) if build.origin == "pip" else None
        return Advice([Remedy(Action.REINSTALL_FRAMEWORK, command, name=build.name)])
    action = Action.UPDATE_FRAMEWORK_NEEDS if culprit.path else Action.SUPPLY_FRAMEWORK_NEEDS
    return Advice([Remedy(action)])


def _install_required(culprit: Culprit) -> Remedy:
    wanted, installed, owner = culprit.wanted, culprit.installed, culprit.owner
    assert wanted is not None
    is_satisfied = installed and wanted.versions.contains(installed.version, prereleases=True)
    if owner and owner.name != wanted.name:
        # Uninstalling the intruder deletes files that the other needs, so that goes first.
        command = f"{pip_uninstall(owner.name)} && {pip_reinstall(str(wanted))}"
        return Remedy(Action.RESTORE_REQUIRED, command, name=wanted.name)
    if is_satisfied:
        return Remedy(Action.RESTORE_REQUIRED, pip_reinstall(str(wanted)), name=wanted.name)
    return Remedy(Action.INSTALL_REQUIRED, pip_install(str(wanted)), name=wanted.name)
