"""Runs the trials of one input, on each of its builds in turn."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from abicheck_ops.environments.folders import library_input
from abicheck_ops.environments.input import Input
from abicheck_ops.environments.neighbours import Neighbours
from abicheck_ops.files.root import Root
from abicheck_ops.files.views import GraftedRoot, WheelPlatform, prefix_of
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.discovery import Discovery, discover
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.trials.layouts import with_layouts
from abicheck_ops.trials.loading import run_trials
from abicheck_ops.trials.pairing import Selection
from abicheck_ops.trials.replacement import find_replacement
from abicheck_ops.trials.session import Session
from abicheck_ops.trials.survey import oldest_loading, survey
from abicheck_ops.trials.trial import Survey, Trial

if TYPE_CHECKING:
    from abicheck_ops.catalog.published import Published


class TrialRunner:
    """It keeps what does not depend on the build, since there may be a hundred of those."""

    def __init__(
        self, source: Input, neighbours: Neighbours, session: Session, has_gpu: bool = False
    ) -> None:
        self._has_gpu = has_gpu
        self._input = source
        self._neighbours = neighbours
        self._session = session
        self._catalog = session.catalog
        self._platforms: dict[object, Root] = {}
        self._surveys: dict[tuple[OpPackage, Framework], Survey | None] = {}
        self._oldest: dict[tuple[OpPackage, Framework], Build | None] = {}
        self._others: dict[tuple[str, str], tuple[TrialRunner, Discovery]] = {}

    def imported(self, build: Build) -> Imported:
        return build.imported(self.root_for(build))

    def run(self, selection: Selection, build: Build, with_catalog: bool = True) -> list[Trial]:
        """A build that cannot be imported has no trials."""
        imported = self.imported(build)
        if imported.failures:
            return []
        trials = self._try(selection, build) + self._other_plugins(selection, build, imported)
        return list(map(self._with_catalog, trials)) if with_catalog else trials

    def _try(self, selection: Selection, build: Build) -> list[Trial]:
        whole = {
            package: [
                *libraries,
                *(package.companions if package.framework is build.framework else ()),
            ]
            for package, libraries in selection.items()
        }
        trials = run_trials(whole, build, self.root_for(build), self._has_gpu)
        return [with_layouts(_without_harmless_companions(it), self._catalog) for it in trials]

    def _other_plugins(self, selection: Selection, build: Build, imported: Imported) -> list[Trial]:
        """A plugin that fails the framework's import matters, even if it is outside the input."""
        covered = {library.file.path for libraries in selection.values() for library in libraries}
        paths = [path for path in imported.broken_plugins if path not in covered]
        if not paths or build.environment is None:
            return []
        source = library_input(build.environment, paths)
        packages = discover(source, [], self._session.frameworks, self._catalog, False).packages
        return run_trials({p: p.libraries for p in packages}, build, build.environment.root)

    def _with_catalog(self, trial: Trial) -> Trial:
        """A healthy package on an installed build needs no catalog, so its files stay closed."""
        package, in_trouble = trial.package, trial.another_release_may_help
        if not (in_trouble or trial.build.source == "catalog"):
            return trial
        releases = self._catalog.releases_beside(trial.build)
        key = package, trial.framework
        if trial.framework.has_stable_abi and trial.uses_only_the_c_api:
            if key not in self._oldest:
                self._oldest[key] = oldest_loading(trial, releases, self.root_for)
            trial = trial._replace(oldest=self._oldest[key])
        if not in_trouble:
            return trial
        tried = partial(self.try_release, build=trial.build, pythons=trial.pythons)
        replacement = find_replacement(trial, self._catalog, tried)
        return trial._replace(survey=self.survey(trial), replacement=replacement)

    def survey(self, trial: Trial) -> Survey | None:
        key = trial.package, trial.framework
        if key not in self._surveys:
            releases = self._catalog.releases_beside(trial.build)
            self._surveys[key] = survey(trial, releases, self.root_for, self._catalog)
        return self._surveys[key]

    def try_release(self, release: Published, build: Build, pythons: Sequence[str]) -> Trial | None:
        """Tries a catalogued release in place of one of the input's packages."""
        python = next(iter(pythons or release.pythons), "3.0")
        if (release.name, release.version) not in self._others:
            source = self._session.op_inputs.input(release, python, self._input.label)
            runner = TrialRunner(source, Neighbours([]), self._session, self._has_gpu)
            self._others[release.name, release.version] = runner, self._session.discover(source)
        runner, found = self._others[release.name, release.version]
        return runner.try_alone(found.packages, build)

    def try_alone(self, packages: Sequence[OpPackage], build: Build) -> Trial | None:
        """Tries the one package of a wheel, and looks no further if it fails."""
        for package in packages:
            if ops := [op for op in package.libraries if op.op_of is build.framework]:
                return self._try({package: ops}, build)[0]
        return None

    def root_for(self, build: Build) -> Root:
        """The input's own Root or, for a wheel or another image, the one that it will be put in."""
        root, wheel = self._input.environment.root, self._input.wheel
        home = build.environment.root if build.environment else root
        moves = home.is_mounted and home is not root
        if wheel is None and not moves:
            return root
        build_sites = tuple(build.environment.site_folders if build.environment else ())
        key = build_sites, tuple(build.unloaded), home if moves else None
        if key not in self._platforms:
            if moves:
                root = GraftedRoot(home, root, self._folders_to_graft(home))
            if wheel:
                beside = partial(_sites_beside, self._neighbours, self._input)
                # An image says what is there better than the wheel's tag does.
                glibc = None if moves and not self._input.is_pin else wheel.tags.glibc
                root = WheelPlatform(
                    root, [wheel.site, *build_sites], glibc, beside, build.unloaded
                )
            self._platforms[key] = root
        return self._platforms[key]

    def _folders_to_graft(self, home: Root) -> list[str]:
        """The input's import folders or, where `home` has the same, just its packages in them."""
        source = self._input
        if source.wheel:
            return [prefix_of(wheel.site) for wheel in (source.wheel, *self._neighbours.wheels)]
        tops = (os.path.join(it.entry.folder, it.inside.partition("/")[0]) for it in source.files)
        folders = source.environment.folders
        return [*tops, *(folder for folder in folders if not home.exists(folder))]


def _sites_beside(neighbours: Neighbours, source: Input, folder: str) -> list[str]:
    return [other.environment.folders[0] for other in neighbours.with_libraries_in(folder, source)]


def _without_harmless_companions(trial: Trial) -> Trial:
    companions = {library.file.path for library in trial.package.companions}
    loads = [
        load
        for load in trial.loads
        if load.severity != "note" or load.library.file.path not in companions
    ]
    return trial._replace(loads=loads)
