"""Remedies for kernels that will not run on the GPU or its driver."""

from __future__ import annotations

from collections.abc import Iterator

from abicheck_ops.advice.installer import installer_for
from abicheck_ops.advice.remedy import Action, Advice, Remedy
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.runnable import build_runs, release_runs
from abicheck_ops.diagnose.gpus import GpuTrouble, KernelsUnknown, NoCuda
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.frameworks.build import Build
from abicheck_ops.gpu.compatibility import Trouble
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.packages.claim import minor_numbers


def for_gpu_trouble(evidence: GpuTrouble, catalog: Catalog) -> Advice:
    build, hardware, trouble = evidence.build, evidence.hardware, evidence.trouble
    if trouble is Trouble.DAMAGED:
        return Advice([Remedy(Action.FETCH_AGAIN)])
    if trouble is Trouble.GPU_UNSUPPORTED:
        return Advice(_other_driver(evidence))
    remedies: list[Remedy] = []
    if evidence.problems[0].severity == "error":
        remedies += (
            _other_package(evidence, catalog)
            if evidence.package
            else _other_framework(build, hardware, catalog)
        )
    if evidence.needed_driver:
        remedies.append(Remedy(Action.UPDATE_DRIVER, driver=evidence.needed_driver))
    if evidence.package and trouble is not Trouble.CUDA_TOO_NEW:
        setting = build.framework.arch_setting(hardware.capabilities)
        remedies.append(Remedy(Action.REBUILD_FOR_GPU, setting=setting))
    elif evidence.package:
        remedies.append(Remedy(Action.REBUILD_WITH_OLDER_CUDA))
    elif trouble is not Trouble.PTX_TOO_NEW:
        remedies.append(Remedy(Action.USE_OTHER_CUDA_BUILD, framework=build.framework.title))
    return Advice(remedies)


def for_no_cuda(evidence: NoCuda, catalog: Catalog) -> Advice:
    build = evidence.build
    other = Remedy(Action.INSTALL_GPU_BUILD, gpu="CUDA", framework=build.framework.title)
    return Advice(list(_other_framework(build, evidence.hardware, catalog)) or [other])


def for_unknown_kernels(evidence: KernelsUnknown, catalog: Catalog) -> Advice:
    return Advice([Remedy(Action.SNAPSHOT_AGAIN)])


def _other_driver(evidence: GpuTrouble) -> list[Remedy]:
    """Empty if the GPUs are too far apart for any one driver."""
    hardware = evidence.hardware
    last_drivers = [gpu.generation.last_driver for gpu in hardware.gpus]
    last = min(filter(None, last_drivers), key=int, default=None)
    if last and any(hardware._replace(driver=last).predates(gpu) for gpu in hardware.gpus):
        return []
    if last and any(hardware.has_dropped(gpu) for gpu in hardware.gpus):
        return [Remedy(Action.USE_OLDER_DRIVER, driver=last)]
    return [Remedy(Action.UPDATE_DRIVER, driver=evidence.needed_driver)]


def _other_framework(build: Build, hardware: Hardware, catalog: Catalog) -> Iterator[Remedy]:
    """The nearest release that runs. PyPI's are no guide to a build from elsewhere."""
    if (
        build.origin != "pip"
        or "+" in build.version
        or build.name not in build.framework.catalogued
    ):
        return
    own = minor_numbers(build.version)
    usable = [
        other
        for other, release in catalog.releases_beside(build).published.items()
        if not release.is_yanked and release.installs_on(build.python, None)
        if build_runs(other, hardware)
    ]

    def distance(other: Build) -> tuple[object, ...]:
        steps = [abs(its - mine) for its, mine in zip(minor_numbers(other.version), own)]
        return steps, other.version != build.version

    if nearest := min(reversed(usable), key=distance, default=None):
        installer = installer_for(build.environment)
        lines = [installer.uninstall(build.name)] * (nearest.name != build.name)
        command = " && ".join([*lines, installer.install(nearest.pin)])
        command_if_any = command if build.source == "installed" else None
        yield Remedy(Action.USE_RELEASE_FOR_GPU, command_if_any, release=str(nearest))


def _other_package(evidence: GpuTrouble, catalog: Catalog) -> Iterator[Remedy]:
    """Its newest release that runs, on this framework if there is one."""
    build, package = evidence.build, evidence.package
    assert package is not None
    usable = [
        release
        for release in (catalog.published(package.release.name) if package.release else ())
        if release.architecture == architecture_name(build.architecture)
        and release.kernels
        and release.fits
        and not release.is_yanked
        and release.installs_on(build.python, None)
        and release_runs(release, evidence.hardware, catalog)
    ]
    twin = catalog.twin_of(build)
    fitting = [release for release in usable if twin and release.suits(twin)]
    for release in fitting[-1:]:
        command = installer_for(build.environment).install_alone(
            f"{release.name}=={release.version}"
        )
        is_aimed = build.source == "installed" and build.origin == "pip"
        yield Remedy(
            Action.USE_RELEASE_FOR_GPU, command if is_aimed else None, release=str(release.package)
        )
    for release in [] if fitting else usable[-1:]:
        title = build.framework.title
        yield Remedy(Action.USE_PAIR_FOR_GPU, release=str(release.package), framework=title)
