"""Runs trials: on the builds that a check names, and on every catalogued build for a survey."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import partial

from abicheck_ops import _core
from abicheck_ops.environments.folders import named_libraries
from abicheck_ops.environments.stack import Libraries
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root
from abicheck_ops.files.views import GraftedRoot, WheelPlatform, prefix_of
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.discovery import discover
from abicheck_ops.packages.library import PackageLibrary, not_defined_in
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.release_copies import for_other_releases
from abicheck_ops.session import Session
from abicheck_ops.trials.causes import with_causes
from abicheck_ops.trials.hosts import Selection
from abicheck_ops.trials.layouts import with_layouts
from abicheck_ops.trials.loading import run_trials, verdicts_only
from abicheck_ops.trials.severity import must_load
from abicheck_ops.trials.trial import Load, Role, Survey, Trial


class TrialRunner:
    """It remembers its trials, since the solver checks many Stacks that differ in little."""

    def __init__(self, session: Session, has_gpu: bool = False) -> None:
        self._session = session
        self._catalog = session.catalog
        self._has_gpu = has_gpu
        self._roots: dict[object, Root] = {}
        self._trials: dict[tuple[OpPackage, Build], Trial] = {}
        self._surveys: dict[tuple[OpPackage, Framework], Survey | None] = {}
        self._oldest: dict[tuple[OpPackage, Framework], Build | None] = {}

    def run(self, selection: Selection, build: Build, imported: Imported) -> list[Trial]:
        """Tries packages on a build. One that cannot be imported has no trials."""
        if imported.failures:
            return []
        untried = {}
        for package, libraries in selection.items():
            if (package, build) not in self._trials:
                untried[package] = libraries
        for trial in self._try(untried, build):
            self._trials[trial.package, build] = self._explained(trial)
        trials = [self._trials[package, build] for package in selection]
        return trials + list(map(self._explained, self._other_plugins(selection, build, imported)))

    def try_ops(self, package: OpPackage, build: Build) -> Trial | None:
        """Tries a package's ops for one build's framework, and does not ask why any fail."""
        ops = [library for library in package.libraries if library.op_of is build.framework]
        return self._try({package: ops}, build)[0] if ops else None

    def _try(self, selection: Selection, build: Build) -> list[Trial]:
        by_root: dict[Root, Selection] = {}
        for package, libraries in selection.items():
            is_main_build = package.is_plain or package.framework is build.framework
            companions = package.companions if is_main_build else ()
            root = self.root_for(package.source, build)
            by_root.setdefault(root, {})[package] = [*libraries, *companions]
        trials = []
        for root, whole in by_root.items():
            for trial in run_trials(whole, build, root, self._has_gpu):
                trials.append(with_layouts(_without_harmless_companions(trial), self._catalog))
        return trials

    def _other_plugins(self, selection: Selection, build: Build, imported: Imported) -> list[Trial]:
        """A plugin that fails the framework's import matters, even if it is outside the PATH."""
        paths = dict.fromkeys(imported.broken_plugins)
        if not paths or build.environment is None:
            return []
        for libraries in selection.values():
            for library in libraries:
                paths.pop(library.file.path, None)
        plugins = named_libraries(build.environment, list(paths))
        packages = discover(plugins, [], self._session.frameworks, self._catalog, False).packages
        whole = {package: package.libraries for package in packages}
        return run_trials(whole, build, build.environment.root) if whole else []

    def _explained(self, trial: Trial) -> Trial:
        """A healthy package on an installed build needs no catalog, so its files stay closed."""
        try:
            trial = with_causes(trial, self._catalog)
        except _core.DamagedError as error:  # Met while searching the build for similar names.
            raise InputError(str(trial.build), f"a library is damaged: {error}") from error
        is_in_trouble = trial.another_release_may_help
        is_stable = trial.framework.has_stable_abi and trial.uses_only_the_c_api
        if is_stable and (is_in_trouble or trial.build.source == "catalog"):
            trial = trial._replace(find_oldest=partial(self._oldest_loading, trial))
        if is_in_trouble:
            trial = trial._replace(find_survey=partial(self.survey, trial))
        return trial

    # Where a package is loaded

    def root_for(self, libraries: Libraries, build: Build) -> Root:
        """Returns their Root or, for a wheel or another image, the one that they will be put in."""
        root, wheel = libraries.environment.root, libraries.wheel
        home = build.environment.root if build.environment else root
        moves = home.is_mounted and home is not root
        if wheel is None and not moves:
            return root
        build_sites = tuple(build.environment.site_folders if build.environment else ())
        key = libraries, build_sites, tuple(build.unloaded), home if moves else None
        if key in self._roots:
            return self._roots[key]
        if moves:
            root = GraftedRoot(home, root, _folders_to_graft(libraries, home))
        if wheel:
            # An image says what is there better than the tag of a wheel on disk does.
            is_recorded = self._session.catalogued_wheels.record_of(libraries) is not None
            glibc = wheel.tags.glibc if is_recorded or not moves else None
            beside = partial(_sites_beside, libraries)
            root = WheelPlatform(root, [wheel.site, *build_sites], glibc, beside, build.unloaded)
        self._roots[key] = root
        return root

    # Surveys

    def survey(self, trial: Trial) -> Survey | None:
        """Tries a trial's package on every catalogued build of the same framework.

        Returns None if the catalog has no build for the processor of its op libraries.
        """
        key = trial.package, trial.framework
        if key not in self._surveys:
            self._surveys[key] = self._survey(trial)
        return self._surveys[key]

    def _survey(self, trial: Trial) -> Survey | None:
        ops, catalogued = _ops_of(trial), self._catalog.builds_beside(trial.build).builds
        if not ops or not catalogued:
            return None
        loads_with: dict[str, list[Build]] = {op.file.path: [] for op in ops}
        loading, fitting = [], []
        for tried, is_loading in self._other_trials(trial):
            other = with_layouts(tried, self._catalog)
            is_unsafe = any(load.harmful_changes for load in other.loads)
            for load in other.loads:
                if not load.really_fails and not is_unsafe:
                    loads_with[load.library.file.path].append(other.build)
            if is_loading:
                loading.append(other.build)
            if is_loading and other.suits_build:
                fitting.append(other.build)
        return Survey(loads_with, loading, fitting, catalogued)

    def _oldest_loading(self, trial: Trial) -> Build | None:
        """It stops at that build, and so costs far less than a survey."""
        key = trial.package, trial.framework
        if key not in self._oldest:
            self._oldest[key] = None
            for other, is_loading in self._other_trials(trial):
                if is_loading:
                    self._oldest[key] = other.build
                    break
        return self._oldest[key]

    def _other_trials(self, trial: Trial) -> Iterator[tuple[Trial, bool]]:
        """Yields a trial on each build that some op may load into, and whether all of them do."""
        package, ops = trial.package, _ops_of(trial)
        catalogued = self._catalog.builds_beside(trial.build)
        # Most builds lack some symbol outright, which is far cheaper to learn than by a trial.
        imports: set[str] = set()
        for op in ops:
            imports.update(op.imports)
        foreign = set(not_defined_in([load.library for load in trial.loads], list(imports)))
        worth_trying: dict[Build, list[PackageLibrary]] = {}
        for op in ops:
            for build in catalogued.exporting([name for name in op.imports if name in foreign]):
                worth_trying.setdefault(build, []).append(op)
        essential = {op.file.inside for op in ops if op.links_framework or must_load(op, package)}
        for build in filter(worth_trying.__contains__, catalogued.builds):
            tried = {op.file.inside for op in worth_trying[build]}
            is_whole = essential - for_other_releases(essential, build.version) <= tried
            run = run_trials if is_whole else verdicts_only
            root = self.root_for(package.source, build)
            (other,) = run({package: worth_trying[build]}, build, root)
            yield other, is_whole and not other.is_broken_by_build


def _ops_of(trial: Trial) -> Sequence[PackageLibrary]:
    """Returns its readable op libraries, or none if any is for another processor than the build."""
    ops = []
    for load in trial.loads:
        if load.library.op_of and isinstance(load.library.opened, _core.Module):
            if load.library.opened.machine != trial.build.architecture:
                return []
            ops.append(load.library)
    return ops


def _folders_to_graft(libraries: Libraries, home: Root) -> list[str]:
    """Returns their import folders or, where `home` has the same, just their packages in those."""
    if libraries.shelf:
        return [prefix_of(wheel.site) for wheel in libraries.shelf.wheels]
    folders = [folder for folder in libraries.environment.folders if not home.exists(folder)]
    for file in libraries.files:
        folders.append(os.path.join(file.entry.folder, file.inside.partition("/")[0]))
    return folders


def _sites_beside(libraries: Libraries, folder: str) -> list[str]:
    return [other.environment.folders[0] for other in libraries.beside(folder)]


def _without_harmless_companions(trial: Trial) -> Trial:
    companions = {library.file.path for library in trial.package.companions}
    loads = []
    for load in trial.loads:
        is_companion = load.library.file.path in companions
        if load.severity != "note" or not is_companion or _is_lost_file(load):
            loads.append(load)
    return trial._replace(loads=loads)


def _is_lost_file(load: Load) -> bool:
    """Whether a library is gone or damaged, and some module will miss it after the import."""
    opened = load.library.opened
    if not isinstance(opened, _core.Refusal) or load.impact is None:
        return False
    is_lost = load.library.file.is_deleted or opened.kind == _core.RefusalKind.DAMAGED
    return is_lost and load.impact.role in (Role.GUARDED, Role.LATER)
