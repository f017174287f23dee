"""PyTorch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.framework import Framework, Importer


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
    catalogued = ("torch",)
    variant_index = re.compile(r"/(cpu|cu\d{2,3}|rocm[\d.]*|xpu)(/|$)|/whl/(torch|$)|/whl$")
    version_label = re.compile(r"(?:pt|torch)\.?(\d\.\d{1,2}|\d{2,4})(?!\d)")
    kernel_keys = ("c10::DispatchKey", "_ZNR5torch7Library5_impl")
    has_stable_abi = True
    resolves_symlinks = True
    imports_without_numpy = True

    def main_libraries(self, root: Root, folder: str) -> list[str]:
        paths = (f"{folder}/lib/lib{name}.so" for name in ("torch_python", "torch", "c10"))
        return list(filter(root.exists, paths))

    def run_import(self, importer: Importer, environment: Environment, folder: str) -> None:
        root = environment.root
        is_global = bool(root.variables.get("TORCH_USE_RTLD_GLOBAL"))
        if not is_global and root.exists(path := f"{folder}/lib/libtorch_global_deps.so"):
            load_global_deps(importer, environment, folder, path)
        modules = [name for name in root.list_folder(folder) if fnmatchcase(name, "_C.*so")]
        for name in sorted(modules, key=environment.can_import, reverse=True)[:1]:
            importer.open(f"{folder}/{name}", is_global, is_lazy=is_global)
        for path in self.main_libraries(root, folder):
            if is_global:
                importer.open(path, is_global, is_lazy=True)
            importer.ensure(path)

    def version(self, root: Root, folder: str) -> str | None:
        match = re.search(
            r"^__version__ = ['\"]([\w.+-]+)", root.read_text(f"{folder}/version.py"), re.M
        )
        return match[1] if match else None

    def accelerator(self, root: Root, folder: str) -> str:
        match = re.search(r"^(cuda|hip)\b.*= ['\"]\d", root.read_text(f"{folder}/version.py"), re.M)
        return {"cuda": "cuda", "hip": "rocm"}[match[1]] if match else "cpu"

    def cuda_version(self, root: Root, folder: str) -> int | None:
        return cuda_version(root, folder)

    def cuda_minor(self, root: Root, folder: str) -> int | None:
        text = root.read_text(f"{folder}/version.py")
        match = re.search(r"^cuda\b.*= ['\"]\d+\.(\d{1,3})", text, re.M)
        return int(match[1]) if match else None

    def arch_setting(self, capabilities: Sequence[int]) -> str:
        return f"TORCH_CUDA_ARCH_LIST='{';'.join(f'{it // 10}.{it % 10}' for it in capabilities)}'"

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


# How `import torch` loads the CUDA libraries of NVIDIA's wheels.
#
# It opens libtorch_global_deps.so, which needs them. If that fails for want of one, it
# opens them all by path and tries again. From 2.6 it opens some by path after a success
# too. The list and its order change between releases, so they are read from `__init__.py`.

# A folder under nvidia/ and the pattern of a library in it, as ("nccl", "libnccl.so.*[0-9]").
_ENTRY = re.compile(r"""["'](\w+)["'] ?[:,] ["'](lib[\w-]+\.so\.\*\[0-9\])["']""")
_AFTER_SUCCESS = re.compile(r"""["']([\w./]+)["'] not in _?maps:(.*?)\bexcept\b""", re.DOTALL)


def cuda_version(root: Root, folder: str) -> int | None:
    match = re.search(r"^cuda\b.*= ['\"](\d{1,3})", root.read_text(f"{folder}/version.py"), re.M)
    return int(match[1]) if match else None


def load_global_deps(importer: Importer, environment: Environment, folder: str, path: str) -> None:
    source = environment.root.read_text(f"{folder}/__init__.py")
    start = max(source.find("def _preload_cuda"), 0)
    source = source[start : source.find("\nclass ", start) % (len(source) + 1)]
    success = _AFTER_SUCCESS.search(source)
    listed = _ENTRY.findall(source.replace(success[2], "") if success else source)

    culprit = importer.attempt(path, is_global=True)
    if culprit is not None:
        if any(pattern.partition(".")[0] in culprit for _, pattern in listed):
            for library in filter(None, _paths(listed, environment, folder)):
                importer.attempt(library)
        importer.open(path, is_global=True)
    elif success and importer.has_loaded(success[1]):
        skips_absent = "required=False" in success[2]
        for found in _paths(_ENTRY.findall(success[2]) or listed, environment, folder):
            if importer.attempt(found) if found else not skips_absent:
                break  # torch catches the error, and opens no more.


def _paths(
    entries: list[tuple[str, str]], environment: Environment, folder: str
) -> Iterator[str | None]:
    """For each entry, the file that torch would pick, if there is one."""
    root = environment.root
    cuda = cuda_version(root, folder)
    for component, pattern in entries:
        places = [f"nvidia/{component}", *([f"nvidia/cu{cuda}"] if cuda else []), component]
        folders = (f"{site}/{place}/lib" for site in environment.folders for place in places)
        files = (f"{lib}/{name}" for lib in folders for name in root.list_folder(lib))
        yield next((file for file in files if fnmatchcase(file.rpartition("/")[2], pattern)), None)
