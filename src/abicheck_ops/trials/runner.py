"""Runs the trials of one input, on each of its builds in turn."""

from __future__ import annotations

from functools import partial

from abicheck_ops.builds.build import Build, Imported
from abicheck_ops.inputs.folders import library_input
from abicheck_ops.inputs.input import Input
from abicheck_ops.inputs.neighbours import Neighbours
from abicheck_ops.packages.discovery import discover
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.root.root import Root
from abicheck_ops.root.wheel_platform import WheelPlatform
from abicheck_ops.trials.loading import run_trials
from abicheck_ops.trials.pairing import Selection
from abicheck_ops.trials.session import Session
from abicheck_ops.trials.survey import survey
from abicheck_ops.trials.trial import Survey, Trial


class TrialRunner:
    """It keeps what does not depend on the build, since there may be a hundred of those."""

    def __init__(self, source: Input, neighbours: Neighbours, session: Session) -> None:
        self._input = source
        self._neighbours = neighbours
        self._session = session
        self._catalog = session.catalog
        self._platforms: dict[tuple[str, ...], Root] = {}
        self._surveys: dict[OpPackage, Survey | None] = {}

    def imported(self, build: Build) -> Imported:
        return build.imported(self._root_for(build))

    def run(self, selection: Selection, build: Build) -> list[Trial]:
        """A build that cannot be imported has no trials."""
        imported = self.imported(build)
        if imported.failures:
            return []
        whole = {
            package: [
                *libraries,
                *(package.companions if package.framework is build.framework else ()),
            ]
            for package, libraries in selection.items()
        }
        trials = run_trials(whole, build, self._root_for(build))
        trials += self._other_plugins(selection, build, imported)
        return [self._with_survey(_without_harmless_companions(trial)) for trial in trials]

    def _other_plugins(self, selection: Selection, build: Build, imported: Imported) -> list[Trial]:
        """A plugin that fails the framework's import matters, even if it is outside the input."""
        covered = {library.file.path for libraries in selection.values() for library in libraries}
        paths = [path for path in imported.broken_plugins if path not in covered]
        if not paths or build.environment is None:
            return []
        source = library_input(build.environment, paths)
        packages = discover(source, [], self._session.frameworks, self._catalog, False).packages
        return run_trials({p: p.libraries for p in packages}, build, build.environment.root)

    def _with_survey(self, trial: Trial) -> Trial:
        """Only a package in trouble is surveyed, so a healthy check never opens the catalog."""
        if not (trial.another_release_may_help and self._catalog.covers(trial.framework)):
            return trial
        if trial.package not in self._surveys:
            releases = self._catalog.releases(trial.framework)
            self._surveys[trial.package] = survey(trial, releases, self._root_for)
        return trial._replace(survey=self._surveys[trial.package])

    def _root_for(self, build: Build) -> Root:
        """The input's own Root or, for a wheel, the one that it will be installed in."""
        root, wheel = self._input.environment.root, self._input.wheel
        if wheel is None:
            return root
        build_sites = tuple(build.environment.site_folders if build.environment else ())
        if build_sites not in self._platforms:
            beside = partial(_sites_beside, self._neighbours, self._input)
            sites = [wheel.site, *build_sites]
            self._platforms[build_sites] = WheelPlatform(root, sites, wheel.glibc, beside)
        return self._platforms[build_sites]


def _sites_beside(neighbours: Neighbours, source: Input, folder: str) -> list[str]:
    return [other.environment.folders[0] for other in neighbours.with_libraries_in(folder, source)]


def _without_harmless_companions(trial: Trial) -> Trial:
    companions = {library.file.path for library in trial.package.companions}
    loads = [
        load
        for load in trial.loads
        if load.breaks_package or load.library.file.path not in companions
    ]
    return trial._replace(loads=loads)
