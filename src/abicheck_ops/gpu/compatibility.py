"""NVIDIA's rules for what runs on a GPU, and how much it matters when something does not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from abicheck_ops.gpu.device_code import DeviceCode, Kernels, Target, targets_in
from abicheck_ops.gpu.hardware import (
    Gpu,
    Hardware,
    driver_for_cuda,
    driver_for_ptx,
    first_cuda_for_desktop_code_on_tegra,
    generation_of,
    newest_driver,
)
from abicheck_ops.result import Severity

# A library often has a container or two for other targets than all the rest.
_STRAY = 0.05
_GENERATION = r"(?<![a-z])(pascal|volta|turing|ampere|ada|hopper|blackwell)(?![a-z])"


class Trouble(Enum):
    GPU_UNSUPPORTED = auto()  # by the driver, which is too old or too new for it
    CUDA_TOO_NEW = auto()  # for the driver
    NO_CODE = auto()
    PTX_TOO_NEW = auto()
    PTX_ONLY = auto()
    DAMAGED = auto()


class Problem(NamedTuple):
    trouble: Trouble
    severity: Severity
    library: str = ""
    gpu: Gpu | None = None
    driver: str = ""  # the oldest that would do
    is_partial: bool = False  # whether the library's other kernels run
    crosses_tegra: bool = False  # whether its machine code would fit, but for the rule on Tegra


class _Shares(NamedTuple):
    """The parts of a library's containers that a GPU runs in each way."""

    machine_code: float
    ptx: float
    newer_ptx: float  # that this driver cannot compile
    driver: str  # that could
    across_tegra: float  # that has only machine code which the rule on Tegra excludes

    @property
    def runs(self) -> bool:
        return self.machine_code + self.ptx >= _STRAY


def runs_on(target: Target, gpu: Gpu) -> bool:
    """Whether code for this target runs on the GPU, leaving aside the driver and Tegra."""
    if target.suffix == "a":
        return target.capability == gpu.capability
    is_same_major = target.capability // 10 == gpu.capability // 10
    is_portable = bool(target.ptx) and not target.suffix
    return target.capability <= gpu.capability and (is_same_major or is_portable)


def problems(
    kernels: Kernels,
    hardware: Hardware,
    is_framework: bool = False,
    is_add_on: bool = False,
    host: Kernels | None = None,
) -> Iterator[Problem]:
    """Yields each reason why these kernels may not run well on the hardware.

    `is_add_on` says that a package does its main job without any of its kernels.
    `host` is the device code of the framework that an op package is loaded into.
    """
    gravest: Severity = "warning" if is_add_on else "error"
    needed = driver_for_cuda(kernels.cuda) if kernels.cuda else "0"
    is_cuda_too_new = hardware.lacks(needed)
    unsupported = []
    for gpu in hardware.gpus:
        if hardware.predates(gpu) or hardware.has_dropped(gpu):
            unsupported.append(gpu)
    for gpu in unsupported:
        if kernels.libraries:
            driver = newest_driver([gpu.generation.first_driver, needed])
            yield Problem(Trouble.GPU_UNSUPPORTED, gravest, gpu=gpu, driver=driver)
    if is_cuda_too_new:
        yield Problem(Trouble.CUDA_TOO_NEW, gravest, driver=needed)

    for path, code in kernels.libraries.items():
        if code.damage and hardware.gpus:
            yield Problem(Trouble.DAMAGED, "warning", path)

    judge = _Judge(kernels, is_framework, is_add_on, _tegra_takes_desktop_code(kernels, host))
    for gpu in hardware.gpus:
        if not is_cuda_too_new and gpu not in unsupported:
            yield from judge.problems_on(gpu, hardware)
            continue
        # This driver runs nothing, so only what another driver would not fix is worth saying.
        for problem in judge.problems_on(gpu, hardware._replace(driver=None)):
            if problem.trouble is Trouble.NO_CODE:
                yield problem


class _Judge(NamedTuple):
    """Says how much it matters that a library of one framework or package does not run."""

    kernels: Kernels
    is_framework: bool
    is_add_on: bool
    tegra_takes_desktop_code: bool | None  # None if that cannot be told

    def problems_on(self, gpu: Gpu, hardware: Hardware) -> Iterator[Problem]:
        shares = {}
        for path, code in self.kernels.libraries.items():
            if not code.damage:
                shares[path] = _shares(code, gpu, hardware, bool(self.tegra_takes_desktop_code))
        running = [self.kernels.libraries[path] for path in shares if shares[path].runs]
        for path, share in shares.items():
            if not share.runs:
                yield from self._failures(path, share, gpu, running)
            elif share.newer_ptx >= _STRAY:
                yield Problem(Trouble.PTX_TOO_NEW, "warning", path, gpu, share.driver, True)
            elif share.ptx > share.machine_code:
                yield Problem(Trouble.PTX_ONLY, "note", path, gpu)

    def _failures(
        self, path: str, share: _Shares, gpu: Gpu, running: list[DeviceCode]
    ) -> Iterator[Problem]:
        is_special = _is_for_other_gpus(path, self.kernels, running)
        is_loaded_later = self.is_framework and path in self.kernels.optional
        is_minor = self.is_add_on or is_loaded_later
        if share.newer_ptx >= _STRAY:
            severity: Severity = "warning" if is_minor or is_special else "error"
            yield Problem(Trouble.PTX_TOO_NEW, severity, path, gpu, share.driver)
            return
        if is_loaded_later and not running:  # If all of a framework fails, one finding says so.
            return
        crosses_tegra = share.across_tegra >= _STRAY
        may_run = (
            crosses_tegra and gpu.generation.is_tegra and self.tegra_takes_desktop_code is None
        )
        if is_special and not is_loaded_later:
            severity = "note"
        elif is_minor or may_run:
            severity = "warning"
        else:
            severity = "error"
        yield Problem(Trouble.NO_CODE, severity, path, gpu, crosses_tegra=crosses_tegra)


def _tegra_takes_desktop_code(kernels: Kernels, host: Kernels | None) -> bool | None:
    """Whether a Tegra runs machine code for a desktop GPU, or None if that cannot be told.

    It depends on the CUDA runtime, which an op package shares with its framework.
    """
    if host and host.cuda and kernels.cuda in (None, host.cuda):
        kernels = host
    first = first_cuda_for_desktop_code_on_tegra()
    if kernels.cuda is None:
        return False
    if kernels.cuda != first[0]:
        return kernels.cuda > first[0]
    if kernels.cuda_minor is None:
        return None
    return (kernels.cuda, kernels.cuda_minor) >= first


def has_error(
    kernels: Kernels, hardware: Hardware, is_framework: bool = False, is_add_on: bool = False
) -> bool:
    found = problems(kernels, hardware, is_framework, is_add_on)
    return any(problem.severity == "error" for problem in found)


def _shares(
    code: DeviceCode, gpu: Gpu, hardware: Hardware, tegra_takes_desktop_code: bool
) -> _Shares:
    """Sorts a library's containers by the way in which this GPU would run each."""
    machine_code = ptx = newer_ptx = across_tegra = 0
    needed = "0"
    for text, count in code.containers.items():
        fitting = [target for target in targets_in(text) if runs_on(target, gpu)]
        if not fitting:
            continue
        usable = []
        for target in fitting:
            if not _crosses_tegra(target, gpu, tegra_takes_desktop_code):
                usable.append(target)
        if not usable:
            across_tegra += count
            continue
        if any(not target.ptx for target in usable):
            machine_code += count
            continue
        driver = driver_for_ptx(min(target.ptx for target in usable))
        if hardware.lacks(driver) and not gpu.generation.is_tegra:
            newer_ptx += count
            needed = newest_driver([needed, driver])
        else:
            ptx += count
    total = sum(code.containers.values())
    return _Shares(
        machine_code / total, ptx / total, newer_ptx / total, needed, across_tegra / total
    )


def _crosses_tegra(target: Target, gpu: Gpu, tegra_takes_desktop_code: bool) -> bool:
    """Whether machine code that would fit is ruled out because one side is a Tegra.

    NVIDIA's binary compatibility within a major version leaves out Tegra, in both directions.
    """
    if target.ptx or target.capability == gpu.capability:
        return False
    if generation_of(target.capability).is_tegra:
        return True
    return gpu.generation.is_tegra and not tegra_takes_desktop_code


def _is_for_other_gpus(path: str, kernels: Kernels, running: list[DeviceCode]) -> bool:
    """Whether it is one that its package picks only on some GPUs, while another serves this one."""
    if not running:
        return False
    targets = kernels.libraries[path].targets
    if _is_named_for_gpus(path, targets) or all(target.suffix for target in targets):
        return True
    oldest = min(code.targets[0].capability for code in running)
    return targets[0].capability > oldest and path in kernels.optional


def _is_named_for_gpus(path: str, targets: list[Target]) -> bool:
    """Whether its path names a generation or one of its targets, as `_C_hopper` or `sm90` do."""
    inside_package = path.partition("/")[2] or path
    name = re.sub(r"\.(cpython-|abi3|so\b).*", "", inside_package).lower()
    if re.search(_GENERATION, name):
        return True
    numbers = {int(number) for number in re.findall(r"(?<!\d)\d{2,3}(?!\d)", name)}
    return any(target.capability in numbers for target in targets)
