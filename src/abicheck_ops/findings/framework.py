"""A framework that cannot be imported, or that two distributions install over one another."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.abi.demangle import demangle
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.supply import Supply, pin_of
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.installers import installer_for
from abicheck_ops.files.root import Root
from abicheck_ops.findings.extensions import WrongPython
from abicheck_ops.findings.files import DAMAGED, WRONG_PLATFORM, rule_for_refusal
from abicheck_ops.findings.finding import Context, Finding, Need, Remedy, Rule, Wording
from abicheck_ops.findings.libraries import MISSING_LIBRARY, SYMBOL_VERSION
from abicheck_ops.findings.loads import BROKEN_FRAMEWORK, reinstall
from abicheck_ops.findings.symbols import ABSENT_SYMBOL
from abicheck_ops.findings.system_packages import system_packages_for
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.gpu.cuda_libraries import component_of
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.loader.search import Loaded
from abicheck_ops.packages.requirements import Declared, required_by
from abicheck_ops.phrases import count, series
from abicheck_ops.result import Severity
from abicheck_ops.versions import Release, allows

HOST_CLASH = Rule(
    "host-clash",
    "Two distributions own the framework's files",
    "`tensorflow` and `tensorflow-cpu`, for one, install into the same folder, and the later "
    "overwrites the earlier. The files on disk decide which is checked. It is a warning "
    "when both are one release. If a lock file has both, each is checked.",
    "Uninstall both, then install one. Uninstalling just one deletes files of the other.",
)


class InstalledTogether(Finding):
    rules = (HOST_CLASH,)
    need = Need.ONE_FRAMEWORK

    def __init__(self, build: Build, environment: Environment) -> None:
        super().__init__(_clash_severity(build.owners), build.release)
        self._build = build
        blamed = []
        for distribution in environment.site(os.path.dirname(build.folder)).distributions:
            if distribution.release in build.owners:
                blamed.append((f"{distribution.folder}/METADATA", str(distribution.release)))
        self.blamed_files = blamed

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        if len(build.owners) > 1 and build.environment:
            yield cls(build, build.environment)

    def wording(self) -> Wording:
        build = self._build
        return Wording(
            f"{series(map(str, build.owners))} are installed over one another",
            explanation=(
                f"The libraries on disk are those of {build}, so that is what was checked.",
                "Uninstalling just one would delete files of the other.",
            ),
        )

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        build, command = self._build, None
        if build.distribution and (pin := pin_of(build.distribution, catalog)):
            installer = installer_for(build.environment)
            names = dict.fromkeys(owner.name for owner in build.owners)
            command = f"{installer.uninstall(*names)} && {installer.install(pin)}"
        text = "uninstall them all, then install the one that you want"
        return [Remedy(text, command, is_repair=True)]


class PinnedTogether(Finding):
    rules = (HOST_CLASH,)
    need = Need.ONE_FRAMEWORK

    def __init__(self, rivals: Sequence[Release]) -> None:
        super().__init__(_clash_severity(rivals), rivals[0])
        self._rivals = rivals

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        file = context.stack.pins_file
        if (file and file.only_constrains) or context.named.replace(build.framework):
            return
        pinned = [other for other in context.lookup.builds if other.framework is build.framework]
        if len(pinned) > 1 and build is pinned[0]:
            yield cls([other.release for other in pinned])

    def wording(self) -> Wording:
        return Wording(
            f"{series(map(str, self._rivals))} will be installed over one another",
            explanation=["They own the same files, and either may win, so each was checked."],
        )

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return [Remedy("keep only one of them, and look for what requires the other")]


def _clash_severity(rivals: Sequence[Release]) -> Severity:
    versions = {release.text.partition(".post")[0] for release in rivals}
    return "warning" if len(versions) == 1 else "error"


class _Culprit(NamedTuple):
    """The library that is missing, or that lacks what the framework needs."""

    name: str = ""  # empty if there is no telling which
    path: str | None = None  # of the copy that won
    variable: str | None = None  # that made the loader take that copy
    owner: Release | None = None  # the distribution that wrote it
    wanted: Declared | None = None  # the framework's requirement on the one that should have
    installed: Release | None = None  # the release of that distribution that is there


class BrokenImport(Finding):
    """`unjudged` is how many libraries cannot be tried because of it."""

    rules = (BROKEN_FRAMEWORK,)

    def __init__(self, build: Build, imported: Imported, unjudged: int = 0) -> None:
        super().__init__("error", build.release)
        self._build = build
        self._failure = imported.failures[0]
        self._unjudged = unjudged
        self._culprit = _find_culprit(build, imported, self._failure)
        self.failed_loads = [self._failure]
        self.blamed_variable = self._culprit.variable
        if path := self._culprit.path:
            self.blamed_files = [(path, path)]

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        # Any symbols that a build for another Python lacks follow from that.
        if imported.failures and not any(isinstance(finding, WrongPython) for finding in found):
            yield cls(build, imported, sum(map(len, context.hosts.work[build].values())))

    @property
    def rule(self) -> Rule:
        return BROKEN_FRAMEWORK

    @property
    def cause(self) -> Rule:
        failure = self._failure
        if failure.refused:
            is_foreign = rule_for_refusal(failure.refused[0].refusal) is WRONG_PLATFORM
            return WRONG_PLATFORM if is_foreign else DAMAGED
        if failure.plan.not_found:
            return MISSING_LIBRARY
        return SYMBOL_VERSION if failure.unmet_versions else ABSENT_SYMBOL

    def wording(self) -> Wording:
        notes = []
        if self._unjudged:
            notes = [f"{count(self._unjudged, 'library')} cannot be judged until this is fixed"]
        return Wording(
            f"{self._build} cannot be imported",
            list(dict.fromkeys(self._problems())),
            list(self._blame()),
            notes=notes,
            consequence=f"`import {self._build.framework.module}` will fail.",
        )

    def _problems(self) -> Iterator[str]:
        failure = self._failure
        for path, refusal in failure.refused:
            yield f"{path}: {refusal.reason}"
        for name, needed_by, search in failure.plan.not_found:
            passed = "".join(f"; {path}: {why.reason}" for path, why in search.passed_over[:1])
            yield f"{needed_by.name} needs {name}, which is not found{passed}"
        for need in failure.unmet_versions:
            user, provider = need.needed_by.name, need.provider.path
            yield f"{user} needs {need.version} of {need.library}, which {provider} lacks"
        if failure.plan.is_complete and not failure.unmet_versions:
            by_library: dict[str, list[str]] = {}
            for symbol in failure.unresolved:
                by_library.setdefault(symbol.needed_by.name, []).append(symbol.name)
            for user, names in by_library.items():
                readable = [demangle(name)[:200] for name in names[:3]]
                shown = series([*readable, *names[3:]], 2)
                yield f"{user} needs {shown}, which no loaded library defines"

    def _blame(self) -> Iterator[str]:
        name, path, variable, owner, wanted, installed = self._culprit
        if path and (variable or wanted):
            source = f", from {owner}" if owner else ""
            reason = f", because {variable} names it" if variable else ""
            yield f"The {name} that wins is {os.path.normpath(path)}{source}{reason}."
        elif path and not name.startswith("_"):
            yield f"The {name} that wins is {os.path.normpath(path)}."
        if wanted is None:
            return
        asks = f"The metadata of {self._build.name} asks for {wanted}"
        if installed is None:
            yield f"{asks}, which is not installed."
        elif owner and owner.name != wanted.name and not variable:
            yield f"{asks}, and {owner.name} has been written over its files."
        elif path is None:
            yield f"{asks}, and {installed} is installed, but has lost that file or never had it."
        else:
            yield f"{asks}."

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        build, culprit, environment = self._build, self._culprit, self._build.environment
        if culprit.variable and culprit.path and environment:
            return [_drop_from(culprit.variable, culprit.path, environment.root)]
        if culprit.wanted and build.origin == "pip" and environment:
            return [_install_required(culprit.wanted, culprit.owner, environment, catalog)]
        is_own = culprit.owner == build.release or build.framework.is_own_library(culprit.name)
        if is_own or self._failure.refused or not culprit.name:
            text = f"reinstall {build.name}"
            if build.origin != "pip" or build.distribution is None:
                return [Remedy(text)]
            supply = Supply(installer_for(environment), None, catalog)
            return [reinstall(text, build.distribution, supply)]
        if culprit.path:
            return [Remedy("update that library, or put a newer one first on LD_LIBRARY_PATH")]
        needs = self._failure.plan.not_found
        names = [need.name for need in needs]
        named = system_packages_for(names, environment, catalog, needs) if environment else []
        usual = Remedy("install what it needs, or set LD_LIBRARY_PATH as the job will have it")
        return [*named, usual]


def _drop_from(variable: str, path: str, root: Root) -> Remedy:
    is_search_path = variable == "LD_LIBRARY_PATH"
    entry = os.path.dirname(path) if is_search_path else path
    command = None
    if value := root.variables.get(variable):  # It may instead be the file /etc/ld.so.preload.
        dropped = (os.path.normpath(entry), os.path.basename(path))
        rest = []
        for other in re.split("[:;]" if is_search_path else "[: ]", value):
            if other and os.path.normpath(other) not in dropped:
                rest.append(other)
        command = (
            f"export {variable}={shlex.quote(':'.join(rest))}" if rest else f"unset {variable}"
        )
    text = f"take {entry} out of {variable}"
    return Remedy(text, command, is_repair=True, outlasts_framework=True)


def _install_required(
    wanted: Declared, owner: Release | None, environment: Environment, catalog: Catalog
) -> Remedy:
    """`owner` wrote the library that is there now."""
    installer, installed = installer_for(environment), environment.distribution(wanted.name)
    intruder = owner.name if owner and owner.name != wanted.name else None
    restore = f"put back the files of {wanted.name}"
    if installed and allows(wanted.versions, installed.release.text):
        remedy = reinstall(restore, installed, Supply(installer, None, catalog))
    elif not catalog.is_public(wanted.name):
        remedy = Remedy(f"install {wanted}, from whoever made this framework build")
    elif intruder:
        remedy = Remedy(restore, installer.reinstall(str(wanted)))
    else:
        text = f"install the {wanted.name} that it asks for"
        remedy = Remedy(text, installer.install(str(wanted)))
    if intruder and remedy.command:
        # Uninstalling the intruder deletes files that the other needs, so that goes first.
        remedy = remedy._replace(command=f"{installer.uninstall(intruder)} && {remedy.command}")
    # Another framework installs what it requires, but does not put back files that were lost.
    outlasts = remedy.text == restore
    return remedy._replace(is_repair=True, outlasts_framework=outlasts, installs=str(wanted))


def _find_culprit(build: Build, imported: Imported, failure: Outcome) -> _Culprit:
    environment = build.environment
    if environment is None:
        return _Culprit()
    if failure.refused:
        culprit = _Culprit(os.path.basename(failure.refused[0].path), failure.refused[0].path)
    elif failure.plan.not_found:
        culprit = _Culprit(failure.plan.not_found[0].name)
    elif copy := _outdated_copy(failure, imported.process.loaded, environment.root):
        culprit = _Culprit(copy.name, copy.path, _variable_behind(copy, environment.root))
    else:
        return _Culprit()
    required = required_by(build.distribution, environment) if build.distribution else {}
    owner = _owner(culprit.path, environment) if culprit.path else None
    wanted = required.get(owner.name) if owner else None
    wanted = wanted or _supplier_of(culprit.name, required)
    installed = environment.distribution(wanted.name) if wanted else None
    return culprit._replace(
        owner=owner, wanted=wanted, installed=installed.release if installed else None
    )


def _outdated_copy(failure: Outcome, loaded: Sequence[Loaded], root: Root) -> Loaded | None:
    """Returns the library that should have had the missing version or symbol."""
    if failure.unmet_versions:
        return failure.unmet_versions[0].provider
    symbol = failure.unresolved[0]
    others = [library for library in loaded if library is not symbol.needed_by]
    if symbol.version:
        return next((library for library in others if library.name == symbol.version.library), None)
    # A symbol with no version does not name its library, but ncclCommRegister is libnccl's.
    start = (_core.outer_namespace(symbol.name) or symbol.name).lstrip("_").lower()
    stems = {library: _stem(library.name) for library in (*symbol.needed_by.needs, *others)}
    named = [library for library, stem in stems.items() if len(stem) > 2 and start.startswith(stem)]
    forced = [library for library in stems if _variable_behind(library, root)]
    named.sort(key=lambda library: (library in forced, len(stems[library])), reverse=True)
    return next(iter(named or forced), None)


def _variable_behind(library: Loaded, root: Root) -> str | None:
    if library.how == "LD_LIBRARY_PATH":
        return library.how
    names = {library.path, os.path.basename(library.path)}
    if names.isdisjoint(root.preloads):
        return None
    is_in_variable = any(name in root.variables.get("LD_PRELOAD", "") for name in names)
    return "LD_PRELOAD" if is_in_variable else "/etc/ld.so.preload"


def _owner(path: str, environment: Environment) -> Release | None:
    """Where several distributions list the file, the one whose size it has wrote it last."""
    owners = environment.owners(path)
    for distribution in owners:
        if distribution.is_unchanged(os.path.relpath(path, distribution.site)):
            return distribution.release
    return owners[0].release if owners else None


def _supplier_of(soname: str, required: dict[str, Declared]) -> Declared | None:
    """Returns the requirement that is named for a library, as nvidia-nccl-cu12 is for libnccl."""
    component = re.compile(rf"(^|-){re.escape(component_of(soname))}(-|$)")
    return next((required[name] for name in required if component.search(name)), None)


def _stem(soname: str) -> str:
    return re.sub(r"^lib|[-_.].*", "", soname).lower()
