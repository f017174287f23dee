"""Findings for `--gpu` and `--driver`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.frameworks.build import Build
from abicheck_ops.gpu.compatibility import Problem, Trouble, problems
from abicheck_ops.gpu.device_code import Kernels
from abicheck_ops.gpu.hardware import Gpu, Hardware, newest_driver
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.result import Severity
from abicheck_ops.trials.trial import Trial

_CODES = {
    Trouble.GPU_UNSUPPORTED: Code.GPU_DRIVER,
    Trouble.CUDA_TOO_NEW: Code.GPU_DRIVER,
    Trouble.NO_CODE: Code.GPU_ARCH,
    Trouble.PTX_TOO_NEW: Code.GPU_DRIVER,
    Trouble.PTX_ONLY: Code.GPU_ARCH,
    Trouble.DAMAGED: Code.NOT_JUDGED,
}


class GpuTrouble(NamedTuple):
    problems: Sequence[Problem]  # all of one trouble and one severity
    kernels: Kernels
    hardware: Hardware
    build: Build
    package: OpPackage | None = None  # None if it is about the build

    @property
    def trouble(self) -> Trouble:
        return self.problems[0].trouble

    @property
    def needed_driver(self) -> str:
        """The oldest that would do for all of the problems; empty if no driver would."""
        return newest_driver(problem.driver for problem in self.problems)

    @property
    def libraries_by_gpu(self) -> dict[Gpu, list[str]]:
        libraries: dict[Gpu, list[str]] = {}
        for problem in self.problems:
            if problem.gpu:
                libraries.setdefault(problem.gpu, []).append(problem.library)
        return libraries


class NoCuda(NamedTuple):
    build: Build
    hardware: Hardware


class KernelsUnknown(NamedTuple):
    """The snapshot is older than abicheck's reading of device code."""

    build: Build


def framework_gpu_findings(build: Build, hardware: Hardware) -> Iterator[Finding]:
    if not (hardware and build.has_framework):
        return
    kernels = build.kernels
    if not (kernels and kernels.libraries) and build.host.accelerator != "cuda":
        if hardware.gpus:
            yield Finding(Code.GPU_ARCH, "warning", NoCuda(build, hardware), build.package)
    elif kernels is None:
        yield Finding(Code.NOT_JUDGED, "warning", KernelsUnknown(build), build.package)
    else:
        for group in _grouped(problems(kernels, hardware, is_framework=True)):
            evidence = GpuTrouble(group, kernels, hardware, build)
            yield Finding(_CODES[evidence.trouble], group[0].severity, evidence, build.package)


def package_gpu_findings(trial: Trial, hardware: Hardware) -> Iterator[Finding]:
    if not hardware:
        return
    package, build = trial.package, trial.build
    kernels, hosts = package.kernels, build.kernels
    is_add_on = package.known.kernels_are_add_ons
    found = []
    for problem in problems(kernels, hardware, is_add_on=is_add_on, host=hosts):
        if not (hosts and is_shared_with_framework(problem.trouble, kernels, hosts)):
            found.append(problem)
    tried = [load.library for load in trial.loads]
    for group in _grouped(found):
        evidence = GpuTrouble(group, kernels, hardware, build, package)
        if libraries := _libraries_in(group, tried, package):
            code = _CODES[evidence.trouble]
            yield Finding(code, group[0].severity, evidence, package.release, libraries)


def is_shared_with_framework(trouble: Trouble, package: Kernels, framework: Kernels) -> bool:
    """Whether the framework's finding of this trouble speaks for an op package too."""
    if trouble is Trouble.GPU_UNSUPPORTED:
        return bool(framework.libraries)
    return trouble is Trouble.CUDA_TOO_NEW and package.cuda == framework.cuda


def _libraries_in(
    group: Sequence[Problem], tried: Sequence[PackageLibrary], package: OpPackage
) -> list[PackageLibrary]:
    """A library that gets no verdict of its own is stood for by the ops that need it."""
    paths = {problem.library for problem in group}
    helpers = paths - {library.file.inside for library in package.libraries}
    names = {path.rpartition("/")[2] for path in helpers}
    own = [it for it in tried if it.file.inside in paths or not names.isdisjoint(it.needed)]
    return own or [it for it in tried if helpers and (it.op_of or it.file.named)]


def _grouped(found: Iterable[Problem]) -> list[list[Problem]]:
    groups: dict[tuple[Trouble, Severity], list[Problem]] = {}
    for problem in found:
        groups.setdefault((problem.trouble, problem.severity), []).append(problem)
    return list(groups.values())
