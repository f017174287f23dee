"""What the catalog adds to a row of the table. The row's `advice` names one of these."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from packaging.specifiers import SpecifierSet

from abicheck_ops.abi.numpy import numpy_requirements
from abicheck_ops.environments.installers import Installer
from abicheck_ops.environments.stack import Pin
from abicheck_ops.errors import UsageError
from abicheck_ops.explanations.case import Case, Reading
from abicheck_ops.explanations.fixes import matching, offer, reinstall
from abicheck_ops.explanations.libraries import newer_runtime, nvidia_clash
from abicheck_ops.gpu.hardware import Hardware, driver_for_cuda, parse_hardware
from abicheck_ops.result import Fix
from abicheck_ops.solve.goal import Goal
from abicheck_ops.solve.problem import build_runs


def _gpu_arch(case: Case) -> Reading:
    hardware, host = _hardware(case), case.host
    if not (hardware.gpus and case.framework):
        text = "rebuild the extension for this GPU, with TORCH_CUDA_ARCH_LIST or nvcc's -gencode"
        return Reading((), [Fix(f"install a build of {case.title} for this GPU"), Fix(text)])
    gpu, setting = hardware.gpus[0], case.framework.arch_setting(hardware.capabilities)
    running = [build for build in case.builds if build_runs(build, Hardware(hardware.gpus))]
    if not running:
        sentence = f"No catalogued build of {case.title} has code for {gpu}."
        return Reading(
            [sentence], [Fix(f"build it and its extensions from source, with {setting}")]
        )
    sentence = f"PyPI's {case.catalog.describe(running)} can run on {gpu}."
    is_frameworks_fault = case.row is not None and bool(case.row.framework)
    rebuild = Fix(f"if the kernel is an extension's, rebuild that with {setting}")
    if not is_frameworks_fault and host and host.builds and host.builds[-1] in running:
        return Reading([sentence], [rebuild])
    which = "that has code for this GPU"
    fixes = _other_framework(case, which, hardware)
    fixes = fixes or _other_framework(case, which, Hardware(hardware.gpus))
    if not fixes and host and host.builds and host.builds[-1] in running:
        fixes = [reinstall(case, f"install {host.builds[-1]} again, in its build {which}")]
    return Reading([sentence], fixes if is_frameworks_fault else [*fixes, rebuild])


def _hardware(case: Case) -> Hardware:
    facts = case.shown.facts
    with suppress(UsageError):  # The log may name a GPU that the tables lack.
        return parse_hardware([facts.get("gpu") or facts.get("gpu_model", "")], facts.get("driver"))
    return Hardware()


def _gpu_driver(case: Case) -> Reading:
    facts, host = case.shown.facts, case.host
    sentences = []
    if host and "driver" in facts:
        sentences.append(f"The log shows {host} and driver {facts['driver']}.")
    if "driver_cuda" not in facts:
        return Reading(sentences)
    major, minor = divmod(int(facts["driver_cuda"]) // 10, 100)  # 11040 stands for 11.4.
    sentences.append(f"This driver supports CUDA up to {major}.{minor}.")
    oldest = Hardware(driver=driver_for_cuda(major))
    return Reading(sentences, _other_framework(case, f"that was built for CUDA {major}", oldest))


def _other_framework(
    case: Case, which: str, hardware: Hardware | None = None, pins: Sequence[Pin] = ()
) -> list[Fix]:
    """Asks for the least change from the release that the log shows, or else for the newest."""
    host = case.host
    if host and host.builds:  # Only of PyPI's builds is it known what they run on.
        pins = [*pins, Pin.of(host.builds[-1].release)]
    plan = case.solve(pins, Goal(prefers_nearest=True), hardware)
    is_as_it_was = host and host.is_from_pypi and plan and not plan.solutions[0].moves_framework
    if plan is None or is_as_it_was:
        return []
    return [offer(case, f"install a {case.title} {which}, and the op packages for that", plan)]


def _numpy(case: Case) -> Reading:
    fixes = [Fix("go back to NumPy 1", Installer().install(*numpy_requirements(1)))]
    numpy = case.shown.versions.get("numpy")
    built_for = case.host_on_pypi.numpy if case.host_on_pypi else None
    is_compatible = built_for == 2 or (numpy and numpy.version.major == 1)
    if case.row and case.row.framework and is_compatible:
        return Reading((), [Fix("install NumPy in this environment, or install it again")])
    if built_for != 1:
        return Reading((), [*fixes, Fix("upgrade the module to a release for NumPy 2")])
    numpy_2 = Pin("numpy", SpecifierSet(">=2"))
    fixes += _other_framework(case, "that was built for NumPy 2", pins=[numpy_2])
    return Reading([f"The log shows {case.host}, which was built for NumPy 1."], fixes)


def _libstdcxx(case: Case) -> Reading:
    return Reading((), [newer_runtime(case, "libstdc++")])


def _other_release(case: Case) -> Reading:
    """For a fault in the package's own wheel, which only another release can mend."""
    return matching(case) if case.suspects else Reading()


ADVISERS: dict[str, Callable[[Case], Reading]] = {
    "gpu-arch": _gpu_arch,
    "gpu-driver": _gpu_driver,
    "libstdc++": _libstdcxx,
    "matching": matching,
    "numpy": _numpy,
    "nvidia-clash": nvidia_clash,
    "other-release": _other_release,
}
