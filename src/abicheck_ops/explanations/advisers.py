"""What the catalog adds to a row of the table. The row's `advice` names one of these."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from packaging.specifiers import SpecifierSet

from abicheck_ops.abi.numpy import has_numpy_1, numpy_requirements
from abicheck_ops.environments.installers import Installer
from abicheck_ops.environments.stack import Pin
from abicheck_ops.explanations.case import Case, Reading
from abicheck_ops.explanations.crashes import CRASH, read_crash
from abicheck_ops.explanations.fixes import install_build, matching, offer, reinstall
from abicheck_ops.explanations.libraries import newer_runtime, nvidia_clash, toolkit_of
from abicheck_ops.gpu.hardware import Hardware, driver_for_cuda
from abicheck_ops.result import Fix
from abicheck_ops.solve.goal import Goal
from abicheck_ops.solve.problem import build_runs
from abicheck_ops.versions import Release

# The releases of onnxruntime-gpu that PyPI has for each CUDA, from its page on the CUDA provider.
_ONNXRUNTIME_FOR_CUDA = {"11": "up to 1.18", "12": "1.19 to 1.26", "13": "from 1.27"}


def _gpu_arch(case: Case) -> Reading:
    hardware, host = case.hardware, case.host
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
    fixes = []
    if has_numpy_1(case.shown.python):
        fixes.append(Fix("go back to NumPy 1", Installer().install(*numpy_requirements(1))))
    numpy = case.shown.versions.get("numpy")
    built_for = case.host_on_pypi.numpy if case.host_on_pypi else None
    is_compatible = built_for == 2 or (numpy and numpy.version.major == 1)
    if case.row and case.row.framework and is_compatible:
        return Reading((), [Fix("install NumPy in this environment, or install it again")])
    if built_for != 1:
        upgrade = Fix(f"upgrade {case.module or 'the module'} to a release for NumPy 2")
        if numpy and numpy.version.major == 1:
            other = f"But the log lists {numpy}, so the job ran in another environment than that."
            return Reading([other], [*fixes, upgrade])
        return Reading((), [*fixes, upgrade])
    numpy_2 = Pin("numpy", SpecifierSet(">=2"))
    fixes += _other_framework(case, "that was built for NumPy 2", pins=[numpy_2])
    return Reading([f"The log shows {case.host}, which was built for NumPy 1."], fixes)


def _libstdcxx(case: Case) -> Reading:
    return Reading((), [newer_runtime(case, "libstdc++")])


def _other_release(case: Case) -> Reading:
    """For a fault in the package's own wheel, which only another release can fix."""
    return matching(case) if case.suspects else Reading()


def _built_for(case: Case) -> Reading:
    """For a package that says which release or build of the framework it `wanted`."""
    assert case.framework is not None
    wanted, host = Release(case.framework.module, case.details["wanted"]), case.host
    keep = install_build(case, f"keep this {case.who}, and install the {case.title} for it", wanted)
    if host and host.shown == wanted:
        return Reading()
    if host and host.shown.public == wanted.public:
        sentence = f"The release is right, but this build is for {host.shown.variant.device}."
        return Reading([sentence], [keep])
    reading = matching(case)
    return reading if case.release else Reading(reading.sentences, [*reading.fixes, keep])


def _onnxruntime(case: Case) -> Reading:
    name = case.missing_name
    cuda = (toolkit_of(name) or "").partition(".")[0]
    path = Fix(
        "if NVIDIA's wheels have it, call onnxruntime.preload_dlls() (from 1.21) or import torch "
        "first, or put site-packages/nvidia/*/lib on LD_LIBRARY_PATH"
    )
    if not cuda:
        return Reading((), [Fix(f"install {name}, and add its folder to LD_LIBRARY_PATH"), path])
    releases = [f"CUDA {major}, {which}" for major, which in _ONNXRUNTIME_FOR_CUDA.items()]
    other = Fix(f"install the onnxruntime-gpu for the CUDA that you have: {'; '.join(releases)}")
    system = Fix(f"install CUDA {cuda} and its cuDNN, and add their folders to LD_LIBRARY_PATH")
    return Reading([f"This onnxruntime-gpu was built for CUDA {cuda}."], [other, system, path])


ADVISERS: dict[str, Callable[[Case], Reading]] = {
    CRASH: read_crash,
    "built-for": _built_for,
    "gpu-arch": _gpu_arch,
    "gpu-driver": _gpu_driver,
    "libstdc++": _libstdcxx,
    "matching": matching,
    "numpy": _numpy,
    "nvidia-clash": nvidia_clash,
    "onnxruntime": _onnxruntime,
    "other-release": _other_release,
}
