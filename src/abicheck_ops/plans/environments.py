"""The Situation of an installed environment, or of a wheel, from its checkups."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from abicheck_ops.advice.installer import Installer, installer_for
from abicheck_ops.advice.remedy import Advice
from abicheck_ops.advice.supply import Supply
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.diagnose.checkup import Checkup
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.frameworks.build import Build
from abicheck_ops.gpu.compatibility import has_error
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.packages.claim import minor_of
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.release_copies import without_this_release
from abicheck_ops.plans.origins import origin_of_build, origin_of_package
from abicheck_ops.plans.situation import Dependant, Group, Member, Origin, Situation
from abicheck_ops.plans.triage import Checked, Triage, triage
from abicheck_ops.trials.replacement import may_fit
from abicheck_ops.trials.trial import Trial

if TYPE_CHECKING:
    from abicheck_ops.catalog.published import Published


def of_environment(
    label: str,
    environment: Environment,
    checked: Sequence[Checked],
    hardware: Hardware,
    catalog: Catalog,
) -> Situation:
    installer = installer_for(environment)
    groups: dict[Build, Group] = {}
    answered: list[Finding] = []
    for checkup, advice in checked:
        build = checkup.build
        if build is None or not build.has_framework:
            continue
        if build not in groups:
            groups[build] = _group(build, checkup, advice, catalog)
        answered += triage(checkup.about_build, advice).answered
        known = {member.name for member in groups[build].members}
        for package, found in _packages(checkup, advice):
            answered += found.answered
            groups[build].is_upset |= bool(found.answered)
            if str(package.release.name if package.release else package.top) not in known:
                member = _member(package, found, build, checkup, installer, hardware, catalog)
                groups[build].members.append(member)

    architecture = next((b.architecture for b in groups), environment.root.loader.architecture)
    installed = {
        distribution.named.name: distribution
        for folder in reversed(environment.folders)
        for distribution in environment.site(folder).distributions
    }
    return Situation(
        label,
        list(groups.values()),
        architecture_name(architecture),
        environment.python,
        environment.root.glibc_for(architecture),
        {name: distribution.named.version for name, distribution in installed.items()},
        lambda: [Dependant(it.package, it.requirements) for it in installed.values()],
        answered,
        installer,
        {name for name, distribution in installed.items() if distribution.installer == "conda"},
        hardware=hardware,
    )


def of_wheel(
    label: str, checked: Sequence[Checked], hardware: Hardware, catalog: Catalog
) -> Situation:
    """The wheel is given, and any framework that it fits will do."""
    tried = {t.framework: (t, it.checkup) for it in checked for t, _ in it.checkup.trials}
    groups = []
    for framework, (trial, checkup) in tried.items():
        if trial.has_ops:
            member = _member(
                trial.package, Triage(), trial.build, checkup, Installer(), hardware, catalog
            )
            member.origin, member.works = Origin.FILES, False
            if _runs(trial.package, hardware):
                member.fits = partial(_fits_by_survey, checkup, trial.package, None)
            groups.append(Group(framework, [member], name=framework.module))
    platforms = (trial.package.platform for trial, _ in tried.values())
    architecture, pythons = next(platforms, ("", ()))
    python = pythons[0] if len(pythons) == 1 else None
    return Situation(
        label, groups, architecture, python, installer=Installer(), wheel=label, hardware=hardware
    )


def _packages(
    checkup: Checkup, advice: Mapping[Finding, Advice]
) -> Iterator[tuple[OpPackage, Triage]]:
    """Each op package, with what its findings call for. A broken framework has no trials."""
    for package in (*(trial.package for trial, _ in checkup.trials), *checkup.untried):
        paths = {library.file.path for library in (*package.libraries, *package.companions)}
        own = [
            finding
            for finding in checkup.findings
            if any(library.file.path in paths for library in finding.libraries)
            or (package.release and finding.package == package.release)
        ]
        if package.framework or any(finding.severity == "error" for finding in own):
            yield package, triage(own, advice)


def _group(
    build: Build, checkup: Checkup, advice: Mapping[Finding, Advice], catalog: Catalog
) -> Group:
    found = triage(checkup.about_build, advice)

    def accepts(release: Published) -> bool:
        if found.mends:  # What it has now says nothing of what it will have once mended.
            twin = catalog.twin_of(build)
            return twin is not None and release.suits(twin)
        if checkup.runner is None or not may_fit(release, build, catalog):
            return False
        trial = checkup.runner.try_release(release, build, list(filter(None, [build.python])))
        return trial is None or trial.fits

    return Group(
        build.framework,
        [],
        build,
        origin_of_build(build),
        build.name,
        mends=found.mends,
        stuck=found.stuck,
        must_move=found.needs_other_kernels,
        needs_numpy_1=found.needs_numpy_1,
        is_upset=bool(found.answered),
        accepts=accepts,
    )


def _member(
    package: OpPackage,
    found: Triage,
    build: Build,
    checkup: Checkup,
    installer: Installer,
    hardware: Hardware,
    catalog: Catalog,
) -> Member:
    distribution, release = package.distribution, package.release
    # Left alone, a build goes by the GPU that its machine has.
    variables = [build.framework.arch_setting(hardware.capabilities)] if hardware.gpus else []
    rebuild = None
    if distribution:
        rebuild = Supply(installer, build.framework, catalog).rebuild(distribution, variables)
    origin = origin_of_package(package, rebuild is not None, catalog)
    runs = _runs(package, hardware)
    is_tried = any(trial.package is package for trial, _ in checkup.trials)

    def published() -> Published | None:
        releases = (
            catalog.published(release.name) if release and origin is not Origin.SOURCE else ()
        )
        key = release and (release.version.partition("+")[0], architecture_name(build.architecture))
        return next((it for it in releases if (it.version, it.architecture) == key), None)

    # A package that works and declares nothing was most likely built for this very release.
    works = not (found.needs_other_versions or found.stuck)
    own_minor = minor_of(build.version) if works and is_tried else None

    def fits(only_minor: str | None, other: Build) -> bool:
        if not runs:
            return False
        if its := published():
            return its.suits(other)
        # With a wrong flag, a small op may fit an old release by luck alone.
        return not found.needs_only_flags and _fits_by_survey(checkup, package, only_minor, other)

    if not is_tried and (its := published()) and (twin := catalog.twin_of(build)):
        works = runs and its.suits(twin)
    return Member(
        release.name if release else package.top,
        release.version if release else None,
        origin,
        requires=distribution.requirements if distribution else (),
        works=works,
        mends=found.mends,
        stuck=found.stuck,
        fits=partial(fits, own_minor),
        may_fit=partial(fits, None),
        numpy=lambda: 1 if found.needs_numpy_1 else package.numpy_major,
        rebuild=rebuild,
        distribution=distribution,
        bundles=lambda: distribution is not None and len(distribution.python_packages) > 1,
    )


def _runs(package: OpPackage, hardware: Hardware) -> bool:
    is_add_on = package.known.kernels_are_add_ons
    return not (hardware and has_error(package.kernels, hardware, is_add_on=is_add_on))


def _fits_by_survey(
    checkup: Checkup, package: OpPackage, only_minor: str | None, build: Build
) -> bool:
    assert checkup.runner is not None
    trials = (trial for trial, _ in checkup.trials if trial.package is package)
    trial: Trial | None = next(trials, None) or checkup.runner.try_alone([package], build)
    survey = trial and checkup.runner.survey(trial)
    if not trial or not survey or build not in survey.fitting:
        return False
    if without_this_release(package.files.libraries, build.version):
        return False  # It picks a library by the release, and has none for this one.
    is_unsure = trial.claim.is_open_ended and not trial.uses_only_the_c_api
    return not is_unsure or only_minor in (None, minor_of(build.version))
