"""Remedies for a framework that cannot be imported."""

from __future__ import annotations

import os
import re
import shlex

from abicheck_ops.advice.installer import installer_for
from abicheck_ops.advice.remedy import (
    Action,
    Advice,
    Remedy,
)
from abicheck_ops.advice.supply import Supply, is_public
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.diagnose.framework import BrokenImport, Culprit
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build


def for_broken_import(evidence: BrokenImport, catalog: Catalog) -> Advice:
    build, failure = evidence.build, evidence.failure
    culprit = evidence.culprit or Culprit("")
    if culprit.variable and culprit.path and build.environment:
        return Advice([_drop_from(culprit.variable, culprit.path, build.environment.root)])
    if culprit.wanted and build.origin == "pip" and build.environment:
        return Advice([_install_required(culprit, build.environment, catalog)])
    is_own = culprit.owner == build.package or build.framework.is_own_library(culprit.name)
    if is_own or failure.refused or not culprit.name:
        return Advice([_reinstall(build, catalog)])
    action = Action.UPDATE_FRAMEWORK_NEEDS if culprit.path else Action.SUPPLY_FRAMEWORK_NEEDS
    return Advice([Remedy(action)])


def _reinstall(build: Build, catalog: Catalog) -> Remedy:
    if build.origin != "pip" or build.distribution is None:
        return Remedy(Action.REINSTALL_FRAMEWORK, name=build.name)
    supply = Supply(installer_for(build.environment), None, catalog)
    return supply.repair(Action.REINSTALL_FRAMEWORK, build.distribution, name=build.name)


def _drop_from(variable: str, path: str, root: Root) -> Remedy:
    entry = os.path.dirname(path) if variable == "LD_LIBRARY_PATH" else path
    command = None
    if value := root.variables.get(variable):  # It may instead be the file /etc/ld.so.preload.
        entries = re.split("[:;]" if variable == "LD_LIBRARY_PATH" else "[: ]", value)
        dropped = (os.path.normpath(entry), os.path.basename(path))
        rest = ":".join(it for it in entries if it and os.path.normpath(it) not in dropped)
        command = f"export {variable}={shlex.quote(rest)}" if rest else f"unset {variable}"
    return Remedy(Action.DROP_FROM_VARIABLE, command, entry=entry, variable=variable)


def _install_required(culprit: Culprit, environment: Environment, catalog: Catalog) -> Remedy:
    wanted, owner = culprit.wanted, culprit.owner
    assert wanted is not None
    installer, installed = installer_for(environment), environment.distribution(wanted.name)
    details = {"name": wanted.name, "needs": str(wanted)}
    has_intruder = owner is not None and owner.name != wanted.name
    is_satisfied = installed is not None and wanted.versions.contains(
        installed.package.version, prereleases=True
    )

    if installed and is_satisfied:
        remedy = Supply(installer, None, catalog).repair(
            Action.RESTORE_REQUIRED, installed, **details
        )
    elif not is_public(wanted.name, catalog):
        remedy = Remedy(Action.INSTALL_FROM_ITS_SOURCE, **details)
    elif has_intruder:
        remedy = Remedy(Action.RESTORE_REQUIRED, installer.reinstall(str(wanted)), **details)
    else:
        remedy = Remedy(Action.INSTALL_REQUIRED, installer.install(str(wanted)), **details)

    if owner and has_intruder and remedy.command:
        # Uninstalling the intruder deletes files that the other needs, so that goes first.
        remedy.command = f"{installer.uninstall(owner.name)} && {remedy.command}"
    return remedy
