"""Works out which catalogued builds each release of an op package passes a check on."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence
from functools import cache

from abicheck_ops import _core
from abicheck_ops.catalog.builds import CataloguedBuilds
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Shelf
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.session import Session
from abicheck_ops.trials.runner import TrialRunner
from abicheck_ops.trials.trial import Trial
from abicheck_ops.versions import minor_numbers

_HEAD_START = datetime.timedelta(days=14)  # A package may come out just before its framework does.


def with_fits(data: str, release: Published) -> Published:
    """Fills in all that follows from the release's record. `data` holds the catalog."""
    if not release.has_recorded_ops:
        return release
    judged = _judged(data, release._replace(built_with={}))
    # Once its own release is known, its layouts may rule out some of the others that it fitted.
    minors = {minor_numbers(version) for versions in judged.fits.values() for version in versions}
    if judged.built_with and len(minors) > 1:
        return judged._replace(fits=_judged(data, judged).fits)
    return judged


def _judged(data: str, release: Published) -> Published:
    fits: dict[str, list[str]] = {}
    built_for: dict[str, str] = {}
    built_with: dict[str, str] = {}
    with Session(Root({}), SUPPORTED, _catalog_in(data)) as session:
        libraries = session.catalogued_wheels.open(
            release, release.release, None, release.name, Shelf()
        )
        (package,) = session.discover(libraries).packages
        runner = TrialRunner(session)
        for framework in SUPPORTED:
            releases = session.catalog.builds_of(framework, machine_number(release.architecture))
            trials = list(_fitting_trials(package, runner, releases))
            for trial in trials:
                fits.setdefault(trial.build.name, []).append(trial.build.version)
            if trials and not trials[0].uses_only_the_c_api:
                built_with[framework.key] = _own_minor(release, trials, releases)
                if trials[0].claim.is_open_ended:
                    built_for[framework.key] = built_with[framework.key]
    return release._replace(
        fits=fits,
        built_for=built_for,
        built_with=built_with,
        numpy=package.numpy_major,
        glibc=_newest_glibc(package),
    )


@cache
def _catalog_in(data: str) -> Catalog:
    return Catalog(SUPPORTED, data)


def _fitting_trials(
    package: OpPackage, runner: TrialRunner, releases: CataloguedBuilds
) -> Iterator[Trial]:
    first = runner.try_ops(package, releases.builds[-1]) if releases.builds else None
    surveyed = first and runner.survey(first)
    # A survey leaves out the package's other extension modules, which may break it too.
    for build in surveyed.fitting if surveyed else ():
        if (trial := runner.try_ops(package, build)) and trial.fits:
            yield trial


def _own_minor(release: Published, trials: Sequence[Trial], releases: CataloguedBuilds) -> str:
    """Of the minor releases that it fits, the newest that had come out when it did."""
    latest = str(datetime.date.fromisoformat(release.date) + _HEAD_START)
    hosts = [releases.published[trial.build] for trial in trials]
    earlier = [minor_numbers(host.version) for host in hosts if host.date <= latest]
    minor = max(earlier) if earlier else min(minor_numbers(host.version) for host in hosts)
    return ".".join(map(str, minor))


def _newest_glibc(package: OpPackage) -> str:
    modules = (it.opened for it in package.libraries if isinstance(it.opened, _core.Module))
    versions = (need.version for module in modules for need in module.needed_versions)
    minors = [minor_numbers(v.removeprefix("GLIBC_")) for v in versions if v.startswith("GLIBC_")]
    return ".".join(map(str, max(minors, default=())))
