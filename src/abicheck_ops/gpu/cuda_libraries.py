"""NVIDIA's libraries: their sonames in each version of CUDA, and the wheels that hold them."""

from __future__ import annotations

import re
from collections.abc import Sequence

# The libraries whose soname does not follow CUDA's own major version.
_OWN_NUMBERS = {
    "cudart": {11: "11.0"},
    "cufft": {11: "10", 12: "11", 13: "12"},
    "cusolver": {11: "11", 12: "11", 13: "12"},
    "cusparse": {11: "11", 12: "12", 13: "12"},
}
# NVIDIA names a wheel for its library, except for these.
_COMPONENTS = {
    "cudart": "cuda-runtime",
    "cublaslt": "cublas",
    "cupti": "cuda-cupti",
    "nvrtc": "cuda-nvrtc",
    "nvtoolsext": "nvtx",
}
_SERIES_OF_THEIR_OWN = ("cudnn", "nccl")  # They are not part of the toolkit.


def sonames(stems: Sequence[str], cuda: int, cudnn: int) -> list[str]:
    """Returns `libcufft.so.11` for `cufft` in CUDA 12."""
    names = []
    for stem in stems:
        number = cudnn if stem == "cudnn" else _OWN_NUMBERS.get(stem, {}).get(cuda, cuda)
        names.append(f"lib{stem}.so.{number}")
    return names


def component_of(soname: str) -> str:
    """Returns the part of its wheel's name that stands for a library."""
    stem = re.sub(r"^lib|[-_.].*", "", soname).lower()
    return _COMPONENTS.get(stem, stem)


def wheel_of(soname: str, cuda: int) -> tuple[str, str]:
    """Returns the name of the wheel that has a library, and its folder in site-packages."""
    component = component_of(soname)
    if cuda >= 13 and component not in _SERIES_OF_THEIR_OWN:
        return f"nvidia-{component}", f"nvidia/cu{cuda}/lib"
    return f"nvidia-{component}-cu{cuda}", f"nvidia/{component.replace('-', '_')}/lib"
