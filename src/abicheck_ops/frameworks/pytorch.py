"""PyTorch: its names, what its files say of its build, and what `import torch` loads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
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
    labels_builds = True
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
            _load_global_deps(importer, environment, folder, path)
        modules = [name for name in root.list_folder(folder) if fnmatchcase(name, "_C.*so")]
        if modules:
            name = max(modules, key=environment.can_import)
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
        return _cuda_version(root, folder)

    def cuda_minor(self, root: Root, folder: str) -> int | None:
        text = root.read_text(f"{folder}/version.py")
        match = re.search(r"^cuda\b.*= ['\"]\d+\.(\d{1,3})", text, re.M)
        return int(match[1]) if match else None

    def arch_setting(self, capabilities: Sequence[int]) -> str:
        dotted = [f"{number // 10}.{number % 10}" for number in capabilities]
        return f"TORCH_CUDA_ARCH_LIST='{';'.join(dotted)}'"

    def cxx_standard(self, root: Root, folder: str) -> int | None:
        config = root.read_text(f"{folder}/share/cmake/Torch/TorchConfig.cmake")
        match = re.search(r"CXX_STANDARD (\d\d)\b", config)
        return int(match[1]) if match else None

    def include_folders(self, root: Root, folder: str) -> list[str]:
        return [f"{folder}/include", f"{folder}/include/torch/csrc/api/include"]

    def defines(self) -> list[str]:
        return ["-DNDEBUG"]

    def link_names(self, core: str, accelerator: str) -> list[str]:
        names = ["-lc10", "-ltorch", "-ltorch_cpu"]
        if device := {"cuda": "cuda", "rocm": "hip"}.get(accelerator):
            names += [f"-lc10_{device}", f"-ltorch_{device}"]
        return names


# How `import torch` loads the CUDA libraries of NVIDIA's wheels.
#
# It opens libtorch_global_deps.so, which needs them. If that fails for want of one, it
# opens them all by path and tries again. From 2.6 it opens some by path after a success
# too. The list and its order change between releases, so they are read from `__init__.py`.

# A folder under nvidia/ and the pattern of a library in it, as ("nccl", "libnccl.so.*[0-9]").
_ENTRY = re.compile(r"""["'](\w+)["'] ?[:,] ["'](lib[\w-]+\.so\.\*\[0-9\])["']""")
_AFTER_SUCCESS = re.compile(r"""["']([\w./]+)["'] not in _?maps:(.*?)\bexcept\b""", re.DOTALL)


def _cuda_version(root: Root, folder: str) -> int | None:
    match = re.search(r"^cuda\b.*= ['\"](\d{1,3})", root.read_text(f"{folder}/version.py"), re.M)
    return int(match[1]) if match else None


def _load_global_deps(importer: Importer, environment: Environment, folder: str, path: str) -> None:
    source = _preloading_code(environment.root, folder)
    marker, after_success = None, ""
    if match := _AFTER_SUCCESS.search(source):
        marker, after_success = match.groups()
    listed = _ENTRY.findall(source.replace(after_success, ""))

    culprit = importer.attempt(path, is_global=True)
    if culprit is not None:
        if any(pattern.partition(".")[0] in culprit for _, pattern in listed):
            for library in _paths(listed, environment, folder):
                if library:
                    importer.attempt(library)
        importer.open(path, is_global=True)
    elif marker and importer.has_loaded(marker):
        libraries = _paths(_ENTRY.findall(after_success) or listed, environment, folder)
        _open_until_error(importer, libraries, skips_absent="required=False" in after_success)


def _preloading_code(root: Root, folder: str) -> str:
    """Returns the part of `__init__.py` that loads CUDA's libraries."""
    source = root.read_text(f"{folder}/__init__.py")
    start = max(source.find("def _preload_cuda"), 0)
    return source[start:].partition("\nclass ")[0]


def _open_until_error(importer: Importer, paths: Iterable[str | None], skips_absent: bool) -> None:
    """Opens libraries as torch does, which catches the first error and opens no more."""
    for path in paths:
        if path is None and not skips_absent:
            return
        if path is not None and importer.attempt(path):
            return


def _paths(
    entries: list[tuple[str, str]], environment: Environment, folder: str
) -> Iterator[str | None]:
    """Yields, for each entry, the file that torch would pick, or None if there is none."""
    cuda = _cuda_version(environment.root, folder)
    for component, pattern in entries:
        places = [f"nvidia/{component}"]
        if cuda:
            places.append(f"nvidia/cu{cuda}")
        places.append(component)
        yield _first_match(environment, places, pattern)


def _first_match(environment: Environment, places: list[str], pattern: str) -> str | None:
    for site in environment.folders:
        for place in places:
            folder = f"{site}/{place}/lib"
            for name in environment.root.list_folder(folder):
                if fnmatchcase(name, pattern):
                    return f"{folder}/{name}"
    return None
