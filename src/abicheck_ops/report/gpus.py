"""Device code as the JSON and `-v` give it, and the rows of the package-by-GPU matrix."""

from __future__ import annotations

from collections.abc import Mapping

from abicheck_ops import result
from abicheck_ops.findings.checkup import Result
from abicheck_ops.findings.gpus import GpuTrouble, KernelsUnknown, NoCuda, is_shared_with_framework
from abicheck_ops.findings.loads import BROKEN_FRAMEWORK
from abicheck_ops.frameworks.build import Build
from abicheck_ops.gpu.compatibility import Problem, Trouble
from abicheck_ops.gpu.device_code import DeviceCode, read_device_code
from abicheck_ops.gpu.hardware import Gpu, Hardware
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.report.worded import Cell, GpuRow


def host_device_code(build: Build) -> tuple[result.DeviceCode, ...] | None:
    return _public(build.kernels.libraries) if build.kernels else None


def device_code_of(library: PackageLibrary, package: OpPackage) -> tuple[result.DeviceCode, ...]:
    """Returns its own first, and then that of the package's libraries that it links."""
    judged, inside = package.kernels.libraries, library.file.inside
    codes = {}
    if code := judged.get(inside) or read_device_code(library.opened):
        codes[inside] = code
    for path, code in judged.items():
        if path.rpartition("/")[2] in library.needed:
            codes[path] = code
    return _public(codes)


def _public(codes: Mapping[str, DeviceCode]) -> tuple[result.DeviceCode, ...]:
    return tuple(
        result.DeviceCode(path, code.names(ptx=False), code.names(ptx=True), code.damage)
        for path, code in codes.items()
    )


def gpu_rows(checked: Result, hardware: Hardware) -> list[GpuRow]:
    """With several GPUs, returns a row for the framework and for each package that has kernels."""
    if len(hardware.gpus) < 2:
        return []
    subjects: list[OpPackage | None] = [None] if checked.host else []
    subjects += [trial.package for trial in checked.trials if trial.package.kernels.libraries]
    rows = []
    for package in subjects:
        cells = tuple(_cell(checked, package, gpu) for gpu in hardware.gpus)
        rows.append(GpuRow(str(package or checked.host), cells))
    return rows


def _cell(checked: Result, package: OpPackage | None, gpu: Gpu) -> Cell:
    """Says how a package fares on one GPU. No package means the framework."""
    problems: list[Problem] = []
    total = 0
    for finding in checked.findings:
        if package is None:
            if finding.rule is BROKEN_FRAMEWORK and not finding.libraries:
                return "warning", "unknown"  # Its kernels are judged only once it imports.
            if isinstance(finding, (NoCuda, KernelsUnknown)):
                return finding.severity, "no CUDA" if isinstance(finding, NoCuda) else "unknown"
        if isinstance(finding, GpuTrouble) and _is_about(finding, package):
            problems += [problem for problem in finding.problems if problem.gpu in (None, gpu)]
            total = len((package.kernels if package else finding.kernels).libraries)
    if not problems:
        return None, "ok"
    gravest = problems[0]  # The findings are in that order.
    if gravest.trouble is Trouble.GPU_UNSUPPORTED:
        return gravest.severity, "wrong driver"
    if gravest.trouble is Trouble.DAMAGED:
        return gravest.severity, "unknown"
    if gravest.trouble is Trouble.PTX_TOO_NEW and gravest.severity == "warning":
        return gravest.severity, "old driver for some"
    if gravest.trouble in (Trouble.CUDA_TOO_NEW, Trouble.PTX_TOO_NEW):
        return gravest.severity, "old driver"
    if gravest.severity == "error":
        return gravest.severity, "no code"
    return gravest.severity, _tally(problems, total)


def _is_about(finding: GpuTrouble, package: OpPackage | None) -> bool:
    if package is None or finding.package is not None:
        return finding.package is package
    return is_shared_with_framework(finding.problems[0].trouble, package.kernels, finding.kernels)


def _tally(problems: list[Problem], total: int) -> str:
    """Counts the libraries that run, so that one of many does not speak for the package."""
    through_ptx, running = 0, total
    for problem in problems:
        if problem.trouble is Trouble.PTX_ONLY:
            through_ptx += 1
        elif not problem.is_partial:
            running -= 1
    if running <= 0:
        return "no code"
    if through_ptx == total:
        return "PTX"
    tally = "ok" if running == total else f"{running} of {total} run"
    if through_ptx:
        tally += f", {through_ptx} by PTX"
    return tally
