"""PyTorch."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from abicheck_ops.frameworks.framework import Framework, Startup
from abicheck_ops.root.root import Root


class PyTorch(Framework):
    key = "pytorch"
    title = "PyTorch"
    module = "torch"
    folders = ("torch", "functorch")
    namespaces = ("c10", "at", "torch", "caffe2", "c10d")
    c_prefixes = ("aoti_torch_", "torch_", "THPVariable")
    libraries = re.compile(
        r"lib(c10(_cuda|_hip|_xpu)?|shm|caffe2_nvrtc"
        r"|torch(_(cpu|cuda\w*|hip|xpu|python|global_deps|nvshmem))?)\.so"
    )
    core_library = re.compile(r"libc10\.so")
    distributions = re.compile(r"(py)?torch(-nightly)?")
    version_label = re.compile(r"(?:pt|torch)\.?(\d)\.?(\d{1,2})(?!\d)")
    resolves_symlinks = True

    def startup(self, root: Root, folder: str, sites: Sequence[str]) -> list[Startup]:
        entries = [
            f"{folder}/{name}" for name in root.list_folder(folder) if fnmatchcase(name, "_C.*so")
        ]
        libraries = [f"{folder}/lib/lib{name}.so" for name in ("torch_python", "torch", "c10")]
        libraries = list(filter(root.exists, libraries))
        if not libraries:
            return []
        all_global = bool(root.variables.get("TORCH_USE_RTLD_GLOBAL"))
        steps = []
        if root.exists(global_deps := f"{folder}/lib/libtorch_global_deps.so"):
            steps.append(Startup(global_deps, is_global=True))
        if self.accelerator(root, folder) == "cuda":
            steps += [
                Startup(path, required=False) for path in self._cuda_preloads(root, folder, sites)
            ]
        return steps + [Startup(path, all_global) for path in (*entries[:1], *libraries)]

    def _cuda_preloads(self, root: Root, folder: str, sites: Sequence[str]) -> list[str]:
        """The libraries of NVIDIA's wheels that its `__init__.py` names."""
        patterns = re.findall(
            r'"(lib[\w-]+\.so\.\*\[0-9\])"', root.read_text(f"{folder}/__init__.py")
        )
        present = [
            (name, f"{spare}/{name}")
            for spare in self.spare_folders(root, folder, sites)
            for name in root.list_folder(spare)
        ]
        return [
            path
            for pattern in dict.fromkeys(patterns)
            for path in [path for name, path in present if fnmatchcase(name, pattern)][:1]
        ]

    def spare_folders(self, root: Root, folder: str, sites: Sequence[str]) -> list[str]:
        return [
            os.path.normpath(f"{site}/nvidia/{name}/lib")
            for site in sites
            for name in (*root.list_folder(f"{site}/nvidia"), "../cusparselt")
        ]

    def version(self, root: Root, folder: str) -> str | None:
        match = re.search(
            r"^__version__ = ['\"]([\w.+-]+)", root.read_text(f"{folder}/version.py"), re.M
        )
        return match[1] if match else None

    def accelerator(self, root: Root, folder: str) -> str:
        match = re.search(r"^(cuda|hip)\b.*= ['\"]\d", root.read_text(f"{folder}/version.py"), re.M)
        return {"cuda": "cuda", "hip": "rocm"}[match[1]] if match else "cpu"

    def cxx_standard(self, root: Root, folder: str) -> int | None:
        config = root.read_text(f"{folder}/share/cmake/Torch/TorchConfig.cmake")
        match = re.search(r"CXX_STANDARD (\d\d)\b", config)
        return int(match[1]) if match else None

    def include_folders(self, root: Root, folder: str) -> list[str]:
        return [f"{folder}/include", f"{folder}/include/torch/csrc/api/include"]

    def defines(self) -> list[str]:
        return ["-DNDEBUG"]

    def link_names(self, core: str, accelerator: str) -> list[str]:
        device = {"cuda": "cuda", "rocm": "hip"}.get(accelerator)
        extra = [f"-lc10_{device}", f"-ltorch_{device}"] if device else []
        return ["-lc10", "-ltorch", "-ltorch_cpu", *extra]
