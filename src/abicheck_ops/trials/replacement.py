"""Finds the catalogued release of an op package that suits a host, and tries it there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.claim import minor_numbers
from abicheck_ops.trials.trial import Replacement, Trial

if TYPE_CHECKING:
    from abicheck_ops.catalog.published import Published

_MOST_TRIED = 3


def find_replacement(
    trial: Trial, catalog: Catalog, try_release: Callable[[Published], Trial | None]
) -> Replacement | None:
    """The first candidate that fits this very build or, failing that, the likeliest."""
    installed = trial.package.release
    candidates = _candidates(trial, catalog.published(installed.name), catalog) if installed else []
    own_version = installed and installed.version.partition("+")[0]
    others = [release for release in candidates if release.version != own_version]
    for release in others[:_MOST_TRIED]:
        if (other := try_release(release)) and other.fits:
            return Replacement(release, True, other.claim.allows(trial.build.version))
    return Replacement(others[0], False, False) if others and others == candidates else None


def _candidates(trial: Trial, releases: Sequence[Published], catalog: Catalog) -> list[Published]:
    """Those that fit some published build of the host's minor release, the likeliest first."""
    host = trial.build
    if not releases:
        return []
    from abicheck_ops.packages.requirements import allows, applicable  # With packaging, 25 ms.

    def fits_it(release: Published) -> tuple[bool, bool]:
        version = host.version.partition("+")[0]
        required = applicable(tuple(release.requires), release.architecture, None).get(
            trial.framework.module
        )
        return version in release.fits.get(host.name, ()), allows(required, version)

    candidates = [
        release
        for release in reversed(releases)
        if release.architecture == architecture_name(host.architecture)
        and not release.is_yanked
        and release.has_wheel_for(trial.pythons)
        and may_fit(release, host, catalog)
    ]
    return sorted(candidates, key=fits_it, reverse=True)


def may_fit(release: Published, host: Build, catalog: Catalog) -> bool:
    """Whether it fits some published build of the host's minor release, and so is worth a trial."""
    builds = catalog.releases_beside(host)
    if not builds.builds or not release.is_trusted_on(host):
        return False
    # An op on the stable C API may fit a host that is newer than the catalog too.
    minor = min(minor_numbers(host.version), minor_numbers(builds.newest.version))
    versions = (it for name in host.framework.catalogued for it in release.fits.get(name, ()))
    return minor in map(minor_numbers, versions)
