"""Recognises libraries and symbols by their names alone.

A library that is missing cannot be read, so its name is all that says whose it is: the GPU
driver's, a GPU toolkit's, or that of a project such as FFmpeg. Likewise, a symbol's name says
which release of abseil it was compiled against.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from abicheck_ops.loader.outcome import Outcome, Unresolved

# GPU drivers and toolkits

_ROCM_LIBRARY = (
    r"lib(amdhip|hip|rccl|MIOpen|roc(blas|fft|m|prof|rand|solver|sparse|tracer|tx)|\w+_hip)"
)
_DRIVER_LIBRARY = re.compile(r"lib(cuda\.so|nvidia-|nvcuvid\.so|nvoptix\.so)")
_DRIVER_SYMBOL = re.compile(r"cu[A-Z]|nvml|cuvid|NvEnc")
_RUNTIME_SYMBOL = re.compile(r"(__)?(cuda|hip)[A-Z]")
_NVIDIA_LIBRARY = (
    r"lib(cu(blas|dnn|dss|fft|file|inj|pti|rand|solver|sparse|tensor)|npp|nccl"
    r"|nv(idia-|cuvid|optix|rtc|JitLink|ToolsExt|jpeg|shmem|infer|perf|vm|comp|fatbin|blas))"
)
_GPU_LIBRARY = re.compile(rf"{_NVIDIA_LIBRARY}|libcuda|lib\w+_cuda|{_ROCM_LIBRARY}")
_CUDA_RUNTIME = re.compile(
    r"lib(?:cudart|cublas(?:Lt)?|nvrtc|cupti|nvJitLink)(?:[-.]\w{8})?\.so\.(\d+)"
)
_ROCM = re.compile(rf"^(__)?hip[A-Z]|3hip|^{_ROCM_LIBRARY}")
_GPU_SYMBOL = re.compile(r"9GpuDevice|4cuda|3hip|15stream_executor3gpu|CUDA|_cuda")


def is_driver_library(name: str) -> bool:
    """Whether it comes with the GPU, at run time, so that no image or CI runner has it."""
    return bool(_DRIVER_LIBRARY.match(name))


def lacks_only_the_driver(outcome: Outcome) -> bool:
    absent = [need.name for need in outcome.plan.not_found]
    if not absent or outcome.refused or outcome.unmet_versions:
        return False
    return all(map(is_driver_library, absent)) and all(map(is_driver_symbol, outcome.unresolved))


def is_driver_symbol(symbol: Unresolved) -> bool:
    versioned = symbol.version is not None and is_driver_library(symbol.version.library)
    return versioned or bool(_DRIVER_SYMBOL.match(symbol.name))


def is_runtime_symbol(name: str) -> bool:
    return bool(_RUNTIME_SYMBOL.match(name))


def is_gpu_library(name: str) -> bool:
    return bool(_GPU_LIBRARY.match(name))


def is_nvidia_library(name: str) -> bool:
    return bool(re.match(rf"{_NVIDIA_LIBRARY}|libcuda(rt)?\b", name))


def cuda_version_of(library: str) -> str | None:
    """The major version of CUDA, for those of its libraries whose soname has it."""
    match = _CUDA_RUNTIME.match(library)
    return match[1] if match else None


def is_gpu_symbol(name: str) -> bool:
    return is_runtime_symbol(name) or bool(_GPU_SYMBOL.search(name))


def platform_wanted(names: list[str]) -> str:
    return "ROCm" if any(map(_ROCM.search, names)) else "CUDA"


# Projects that come as a family of libraries, so that a report can name the project

_PROJECTS = {
    "FFmpeg": re.compile(r"lib(av(codec|device|filter|format|util)|sw(resample|scale))[.-]"),
    "SoX": re.compile(r"libsox\."),
}
_PROJECT_SYMBOL = re.compile(
    r"(av(codec|device|filter|format|io|picture|subtitle|util)?|sws|swr|sox)_"
)


def is_project_symbol(name: str) -> bool:
    return bool(_PROJECT_SYMBOL.match(name))


def project_of(library: str) -> str | None:
    for project, pattern in _PROJECTS.items():
        if pattern.match(library):
            return project
    return None


# abseil

# An LTS namespace becomes part of every symbol that mentions an abseil type.
_LTS = re.compile(r"lts_20\d\d(?:\d{4}|_\d\d_\d\d)")


def abseil_namespace(symbols: Iterable[str]) -> str | None:
    """The first LTS namespace that mangled or demangled symbols name."""
    for symbol in symbols:
        if match := _LTS.search(symbol):
            return match[0]
    return None
