"""PyTorch."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from abicheck_ops.hosts.framework import Framework, Startup
from abicheck_ops.inputs.files import list_folder, read_text


class PyTorch(Framework):
    key = metadata_key = "pytorch"
    title = "PyTorch"
    module = "torch"
    folders = ("torch", "functorch")
    homes = ("c10", "at", "torch", "caffe2", "c10d")
    c_prefixes = ("aoti_torch_", "torch_", "THPVariable")
    libraries = re.compile(
        r"lib(c10(_cuda|_hip|_xpu)?|shm|caffe2_nvrtc"
        r"|torch(_(cpu|cuda\w*|hip|xpu|python|global_deps|nvshmem))?)\.so"
    )
    core_library = re.compile(r"libc10\.so")
    distributions = re.compile(r"(py)?torch(-nightly)?")
    version_label = re.compile(r"(?:pt|torch)\.?(\d)\.?(\d{1,2})(?!\d)")
    resolves_symlinks = True

    def startup(
        self, folder: str, sites: Sequence[str], variables: Mapping[str, str]
    ) -> list[Startup]:
        entries = [
            f"{folder}/{name}" for name in list_folder(folder) if fnmatchcase(name, "_C.*so")
        ]
        libraries = [f"{folder}/lib/lib{name}.so" for name in ("torch_python", "torch", "c10")]
        libraries = list(filter(os.path.lexists, libraries))
        if not libraries:
            return []
        all_global = bool(variables.get("TORCH_USE_RTLD_GLOBAL"))
        steps = []
        if os.path.lexists(global_deps := f"{folder}/lib/libtorch_global_deps.so"):
            steps.append(Startup(global_deps, is_global=True))
        if self.accelerator(folder) == "cuda":
            steps += [Startup(path, required=False) for path in self._cuda_preloads(folder, sites)]
        return steps + [Startup(path, all_global) for path in (*entries[:1], *libraries)]

    def _cuda_preloads(self, folder: str, sites: Sequence[str]) -> list[str]:
        """The libraries of NVIDIA's wheels that its `__init__.py` names."""
        patterns = re.findall(r'"(lib[\w-]+\.so\.\*\[0-9\])"', read_text(f"{folder}/__init__.py"))
        present = [
            (name, f"{spare}/{name}")
            for spare in self.spare_folders(folder, sites)
            for name in list_folder(spare)
        ]
        return [
            path
            for pattern in dict.fromkeys(patterns)
            for path in [path for name, path in present if fnmatchcase(name, pattern)][:1]
        ]

    def spare_folders(self, folder: str, sites: Sequence[str]) -> list[str]:
        return [
            os.path.normpath(f"{site}/nvidia/{name}/lib")
            for site in sites
            for name in (*list_folder(f"{site}/nvidia"), "../cusparselt")
        ]

    def version(self, folder: str) -> str | None:
        match = re.search(
            r"^__version__ = ['\"]([\w.+-]+)", read_text(f"{folder}/version.py"), re.M
        )
        return match[1] if match else None

    def accelerator(self, folder: str) -> str:
        match = re.search(r"^(cuda|hip)\b.*= ['\"]\d", read_text(f"{folder}/version.py"), re.M)
        return {"cuda": "cuda", "hip": "rocm"}[match[1]] if match else "cpu"

    def cxx_standard(self, folder: str) -> int | None:
        config = read_text(f"{folder}/share/cmake/Torch/TorchConfig.cmake")
        match = re.search(r"CXX_STANDARD (\d\d)\b", config)
        return int(match[1]) if match else None

    def include_folders(self, folder: str) -> list[str]:
        return [f"{folder}/include", f"{folder}/include/torch/csrc/api/include"]

    def defines(self) -> list[str]:
        return ["-DNDEBUG"]

    def link_names(self, core: str, accelerator: str) -> list[str]:
        device = {"cuda": "cuda", "rocm": "hip"}.get(accelerator)
        extra = [f"-lc10_{device}", f"-ltorch_{device}"] if device else []
        return ["-lc10", "-ltorch", "-ltorch_cpu", *extra]
