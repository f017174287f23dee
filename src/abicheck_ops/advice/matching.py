"""The ways to make a package and a framework agree. No remedy is given without evidence."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from abicheck_ops.advice.installer import installer_for
from abicheck_ops.advice.remedy import (
    Action,
    Advice,
    Fit,
    Outlook,
    Remedy,
)
from abicheck_ops.advice.supply import Supply
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.claim import minor_of
from abicheck_ops.phrases import span
from abicheck_ops.trials.trial import Survey, Trial


def match_package_and_host(
    trial: Trial, catalog: Catalog, rebuilding: Remedy | None = None, rebuild_first: bool = False
) -> Advice:
    """`rebuilding` replaces the usual advice on how to rebuild the package."""
    rebuilding = rebuilding or rebuild_with_flags(trial)
    if not trial.build.has_framework:
        return Advice([rebuilding])
    return Advice(_remedies(trial, catalog, rebuilding, rebuild_first), _outlook(trial, catalog))


def rebuild_with_flags(trial: Trial, extra_link_flags: Sequence[str] = ()) -> Remedy:
    if not trial.build.has_framework:
        return Remedy(Action.LINK_MISSING_LIBRARY)
    host = trial.build.host
    return Remedy(
        Action.REBUILD_WITH_FLAGS,
        framework=trial.framework.title,
        compile_flags=shlex.join(host.compile_flags),
        link_flags=shlex.join(dict.fromkeys((*host.link_flags, *extra_link_flags))),
    )


def _remedies(
    trial: Trial, catalog: Catalog, rebuilding: Remedy, rebuild_first: bool
) -> list[Remedy]:
    package, known, title = trial.package, trial.package.known, trial.framework.title
    pins = list(_framework_pins(trial, catalog))
    installer = installer_for(trial.build.environment)
    if trial.framework.key in known.build_variables and package.distribution:
        command = Supply(installer, trial.framework, catalog).rebuild(package.distribution)
        action = Action.REBUILD_WITH_OWN_COMMAND
        if command:
            own = Remedy(action, command, package=str(package), framework=title)
            return [own, *pins, rebuilding]
    if known.optional and package.release:
        command = installer.uninstall(package.release.name)
        return [Remedy(Action.UNINSTALL_IF_UNUSED, command, reason=known.optional), *pins]
    matching = list(filter(None, [_matching_release(trial)]))
    if _is_unpublished_build(trial):
        return [*_same_source(trial), *matching, rebuilding]
    if matching:
        return [*matching, *pins]
    return [rebuilding, *pins] if rebuild_first else [*pins, rebuilding]


def _outlook(trial: Trial, catalog: Catalog) -> Outlook | None:
    survey = trial.survey
    if survey is None:
        return None
    if not survey.loading:
        was_tried = _is_claim_catalogued(trial, survey)
        fit = Fit.LOADS_NOWHERE if was_tried else Fit.ITS_RELEASE_IS_NOT_CATALOGUED
    elif not survey.fitting:
        fit = Fit.LOADS_BUT_FITS_NONE
    else:
        fit = Fit.FITS_PUBLISHED_WHEELS if _is_unpublished_build(trial) else Fit.FITS
    newest = catalog.newest_before(trial.build.name, trial.build.version)
    return Outlook(
        fit, trial.framework, survey.fitting or survey.loading, newest and newest.version
    )


def _is_claim_catalogued(trial: Trial, survey: Survey) -> bool:
    return any(trial.claim.admits(build.version) for build in survey.catalogued)


def _is_unpublished_build(trial: Trial) -> bool:
    """Whether the host differs from the published wheel that most packages are built against."""
    if trial.build.origin != "pip":
        return True
    loading = trial.survey.loading if trial.survey else ()
    return trial.is_broken and any(build.release == trial.build.release for build in loading)


def _same_source(trial: Trial) -> Iterator[Remedy]:
    distribution = trial.package.distribution
    if distribution and distribution.installer != "conda":
        is_conda = trial.build.origin == "conda"
        action = Action.TAKE_FROM_CONDA if is_conda else Action.TAKE_FROM_SAME_SOURCE
        yield Remedy(action, package=distribution.package.name, framework=trial.framework.title)


def _matching_release(trial: Trial) -> Remedy | None:
    """The catalogued release of the package that was built for this host."""
    if trial.replacement is None:
        return None
    (release, fits_host, accepts_host), build = trial.replacement, trial.build
    minor = minor_of(build.version) or build.version
    details = {"package": release.name, "framework": trial.framework.title, "minor": minor}
    is_variant = "+" in build.version or (not fits_host and build.source != "catalog")
    if is_variant and trial.package.known.has_variants and build.origin == "pip":
        # A plain pip command would take PyPI's build, which is for one version of CUDA.
        return Remedy(Action.INSTALL_MATCHING_VARIANT, None, version=release.version, **details)
    if not fits_host:
        return None
    # Otherwise its requirement would replace the host, or pull other files over the host's.
    keeps_host = accepts_host and build.name == trial.framework.module and build.origin == "pip"
    command = installer_for(build.environment).install(
        *([] if keeps_host else ["--no-deps"]), f"{release.name}=={release.version}"
    )
    return Remedy(Action.INSTALL_MATCHING_RELEASE, command, **details)


def _framework_pins(trial: Trial, catalog: Catalog) -> Iterator[Remedy]:
    """The release of the framework that suits the package, if there is one."""
    host, claim, survey = trial.build, trial.claim, trial.survey
    if host.origin != "pip":
        return
    if survey is None or not _is_claim_catalogued(trial, survey):
        if not claim.declares(host.version):
            command = _replace_host(host, claim.declared[0].name, str(claim.declared[0]))
            yield Remedy(Action.INSTALL_DECLARED_FRAMEWORK, command, framework=host.framework.title)
        return
    published = catalog.releases_beside(host).published
    candidates = [
        build
        for build in survey.fitting
        if build.release != host.release and not published[build].is_yanked
    ]
    if not candidates:
        return

    def has_wheel(build: Build) -> bool:
        return published[build].has_wheel_for(trial.pythons)

    def merit(build: Build) -> tuple[bool, ...]:
        """Of those that pip would install, the least change wins, and then the newest."""
        is_same = build.name == host.name, build.version == host.version
        return has_wheel(build), claim.allows(build.version), *is_same

    best = max(reversed(candidates), key=merit)
    if has_wheel(best):
        yield Remedy(Action.USE_RELEASE, _replace_host(host, best.name, best.pin), build=str(best))
    else:
        pythons, own = span(published[best].pythons), span(trial.pythons)
        action = Action.USE_RELEASE_WITH_OTHER_PYTHON
        yield Remedy(action, build=str(best), pythons=pythons, python=own)


def _replace_host(host: Build, name: str, requirement: str) -> str:
    """pip would install another distribution over the host's files, and keep both."""
    installer = installer_for(host.environment)
    if name != host.name and host.source == "installed":
        return f"{installer.uninstall(host.name)} && {installer.install(requirement)}"
    return installer.install(requirement)
