"""What the catalog adds to a row of the table. The row's `advice` names one of these."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from abicheck_ops.advice.installer import Installer
from abicheck_ops.catalog.runnable import build_runs
from abicheck_ops.errors import UsageError
from abicheck_ops.frameworks.build import Build
from abicheck_ops.gpu.hardware import Hardware, parse_hardware
from abicheck_ops.logs.case import Case, Reading
from abicheck_ops.logs.libraries import newer_runtime, nvidia_clash
from abicheck_ops.logs.pairs import matching, offer
from abicheck_ops.packages.claim import minor_of
from abicheck_ops.plans.bounds import ordinal
from abicheck_ops.result import Fix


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
    usable = [build for build in running if build_runs(build, hardware)] or running
    fixes = list(_nearest(case, usable, "that has code for this GPU"))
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
    older = [it for it in case.builds if it.kernels and (it.kernels.cuda or major + 1) <= major]
    older = [it for it in older if not (host and it in host.builds)]
    return Reading(sentences, list(_nearest(case, older, f"that was built for CUDA {major}")))


def _nearest(case: Case, builds: Sequence[Build], which: str) -> Iterator[Fix]:
    """The least change from the release that the log shows; without one, the newest."""
    builds, host = case.installable(builds), case.host
    newer = [it for it in builds if host and ordinal(it.version) >= ordinal(host.version)]
    last_patch = [it for it in newer if minor_of(it.version) == minor_of(newer[0].version)]
    for build in last_patch[-1:] or builds[-1:]:
        text = f"install a {case.title} {which}, and the op packages for that"
        yield offer(case, text, build)


def _numpy(case: Case) -> Reading:
    fixes = [Fix("go back to NumPy 1", Installer().install("numpy<2"))]
    host, published = case.host, case.releases.published if case.releases else {}
    numpy = case.shown.versions.get("numpy")
    built_for = case.host_on_pypi.numpy if case.host_on_pypi else None
    if case.row and case.row.framework and (built_for == 2 or (numpy and numpy.version[0] == "1")):
        return Reading((), [Fix("install NumPy in this environment, or install it again")])
    if built_for != 1:
        return Reading((), [*fixes, Fix("upgrade the module to a release for NumPy 2")])
    newer = [build for build in case.builds if published[build].numpy == 2]
    sentence = f"The log shows {host}, which was built for NumPy 1."
    return Reading([sentence], [*fixes, *_nearest(case, newer, "that was built for NumPy 2")])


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
