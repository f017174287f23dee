"""Runs the trials of one input, on each of its builds in turn."""

from __future__ import annotations

from collections.abc import Sequence

from abicheck_ops.builds.build import Build, Imported
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.inputs.input import Input
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.root.root import Root
from abicheck_ops.root.wheel_platform import WheelPlatform
from abicheck_ops.trials.loading import run_trials
from abicheck_ops.trials.pairing import Selection
from abicheck_ops.trials.survey import survey
from abicheck_ops.trials.trial import Survey, Trial


class TrialRunner:
    """It keeps what does not depend on the build, since there may be a hundred of those."""

    def __init__(self, source: Input, beside: Sequence[Input], catalog: Catalog) -> None:
        self._input = source
        self._catalog = catalog
        sites = {other.wheel.name: other.wheel.site for other in beside if other.wheel}
        self._sites_beside = list(sites.values())
        self._platforms: dict[tuple[str, ...], Root] = {}
        self._surveys: dict[OpPackage, Survey | None] = {}

    def imported(self, build: Build) -> Imported:
        return build.imported(self._root_for(build))

    def run(self, selection: Selection, build: Build) -> list[Trial]:
        """A build that cannot be imported has no trials."""
        if self.imported(build).failures:
            return []
        return list(map(self._with_survey, run_trials(selection, build, self._root_for(build))))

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
            sites = [wheel.site, *self._sites_beside, *build_sites]
            self._platforms[build_sites] = WheelPlatform(root, sites, wheel.glibc)
        return self._platforms[build_sites]
