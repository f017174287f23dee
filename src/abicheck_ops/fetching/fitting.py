"""Works out which catalogued builds a release of an op package passes a check on."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence

from abicheck_ops import _core
from abicheck_ops.catalog.builds import CataloguedBuilds
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Shelf
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.files.root import Root
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.release_copies import for_other_releases
from abicheck_ops.session import Session
from abicheck_ops.trials.runner import TrialRunner
from abicheck_ops.trials.trial import Trial
from abicheck_ops.versions import minor_numbers

_HEAD_START = datetime.timedelta(days=14)  # A package may come out just before its framework does.


def with_fits(catalog: Catalog, release: Published, trusts_date: bool = True) -> Published:
    """Fills in all that follows from the release's record.

    `trusts_date` says whether it was surely built for the newest framework of its day that it fits.
    A private package may well be built for an older one.
    """
    if not release.has_recorded_ops:
        return release
    judged = _judged(catalog, release._replace(built_with={}), trusts_date)
    # Once its own release is known, its layouts may rule out some of the others that it fitted.
    minors: set[tuple[int, ...]] = set()
    for versions in judged.fits.values():
        minors.update(map(minor_numbers, versions))
    if judged.built_with and len(minors) > 1:
        return judged._replace(fits=_judged(catalog, judged, trusts_date).fits)
    return judged


def _judged(catalog: Catalog, release: Published, trusts_date: bool) -> Published:
    fits: dict[str, list[str]] = {}
    built_for: dict[str, str] = {}
    built_with: dict[str, str] = {}
    with Session(Root({}), tuple(catalog.frameworks), catalog) as session:
        wheels = session.catalogued_wheels
        libraries = wheels.open(release, release.release, None, release.name, Shelf())
        (package,) = session.discover(libraries).packages
        runner = TrialRunner(session)
        for framework in catalog.frameworks:
            releases = catalog.builds_of(framework, machine_number(release.architecture))
            trials = list(_fitting_trials(package, runner, releases))
            for trial in trials:
                fits.setdefault(trial.build.name, []).append(trial.build.version)
            if not trials or trials[0].uses_only_the_c_api or any(map(_has_own_copy, trials)):
                continue
            if minor := _own_minor(release.date if trusts_date else "", trials, releases):
                built_with[framework.key] = minor
                if trials[0].claim.is_open_ended:
                    built_for[framework.key] = minor
    return release._replace(
        framework=package.framework.key if package.framework and release.is_stored else "",
        fits=fits,
        built_for=built_for,
        built_with=built_with,
        numpy=package.numpy_major,
        glibc=_newest_glibc(package),
    )


def _fitting_trials(
    package: OpPackage, runner: TrialRunner, releases: CataloguedBuilds
) -> Iterator[Trial]:
    first = runner.try_ops(package, releases.builds[-1]) if releases.builds else None
    surveyed = first and runner.survey(first)
    # A survey leaves out the package's other extension modules, which may break it too.
    for build in surveyed.fitting if surveyed else ():
        if (trial := runner.try_ops(package, build)) and trial.fits:
            yield trial


def _has_own_copy(trial: Trial) -> bool:
    """Whether it has a copy of its ops for this release, beside copies for others.

    Such a package was built for each of those releases, whatever its date.
    """
    ops = [load.library.file.inside for load in trial.loads if load.library.op_of]
    return bool(for_other_releases(ops, trial.build.version))


def _own_minor(date: str, trials: Sequence[Trial], releases: CataloguedBuilds) -> str | None:
    """Of the minor releases that it fits, returns the newest that had come out when it did."""
    hosts = [releases.published[trial.build] for trial in trials]
    minors = sorted({host.release.minor or "" for host in hosts}, key=minor_numbers)
    if not date:
        return minors[0] if len(minors) == 1 else None
    latest = str(datetime.date.fromisoformat(date) + _HEAD_START)
    earlier = [host.release.minor or "" for host in hosts if host.date <= latest]
    return max(earlier, key=minor_numbers, default=minors[0])


def _newest_glibc(package: OpPackage) -> str:
    minors: list[tuple[int, ...]] = []
    for library in package.libraries:
        if isinstance(library.opened, _core.Module):
            for need in library.opened.needed_versions:
                if need.version.startswith("GLIBC_"):
                    minors.append(minor_numbers(need.version.removeprefix("GLIBC_")))
    return ".".join(map(str, max(minors, default=())))
