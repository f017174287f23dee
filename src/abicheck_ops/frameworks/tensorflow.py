"""TensorFlow, from 1.15 on."""

from __future__ import annotations

import re

from abicheck_ops import _core
from abicheck_ops.environments.environment import Environment
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.framework import Framework, Importer
from abicheck_ops.gpu.cuda_libraries import sonames
from abicheck_ops.versions import minor_numbers

_ENTRY = "python/_pywrap_tensorflow_internal.so"
_OPENED_FOR_GPU = ("cudart", "cublas", "cublasLt", "cufft", "cusolver", "cusparse", "cudnn")
_PLUGIN_VARIABLE = "TF_PLUGGABLE_DEVICE_LIBRARY_PATH"


class TensorFlow(Framework):
    key = module = "tensorflow"
    title = "TensorFlow"
    folders = ("tensorflow_core", "tensorflow")
    namespaces = ("tensorflow", "tsl", "stream_executor")
    bundled_namespaces = ("tflite", "xla", "mlir", "Eigen")
    c_prefixes = ("TF_", "TFE_", "TSL_")
    libraries = re.compile(
        r"(libtensorflow(_framework|_cc)?|_pywrap_tensorflow_internal|lib_pywrap_tensorflow_common)"
        r"\.so[.\d]*"
    )
    core_library = re.compile(r"libtensorflow_framework\.so[.\d]*")
    distributions = re.compile(
        r"(intel-)?(tensorflow|tf-nightly)(-(cpu|gpu|rocm|aarch64|macos|intel|cpu-aws|avx512))?"
    )
    catalogued = ("tensorflow", "tensorflow-cpu")
    version_label = re.compile(r"(?:tf|tensorflow)\.?(\d\.\d{1,2}|\d{2,4})(?!\d)")
    prefers_declared = True
    plugin_folder = "tensorflow-plugins"

    def main_libraries(self, root: Root, folder: str) -> list[str]:
        cores = sorted(filter(self.is_core_library, root.list_folder(folder)), key=_plainness)
        paths = [f"{folder}/{_ENTRY}"]
        if cores:
            paths.append(f"{folder}/{cores[0]}")
        return list(filter(root.exists, paths))

    def run_import(self, importer: Importer, environment: Environment, folder: str) -> None:
        root = environment.root
        for path in self.main_libraries(root, folder):
            if path.endswith(_ENTRY):
                importer.open(path, root.is_file(f"{folder}/python/pywrap_dlopen_global_flags.py"))
            else:  # The extension module has normally loaded the core, perhaps from elsewhere.
                importer.ensure(path)
        # A CUDA build looks for the CUDA runtime as it starts, and does without if there is none.
        if cuda := self.cuda_version(root, folder):
            importer.attempt_by_name(sonames(["cudart"], cuda, cudnn=0)[0], self.core_library)
        for place in self._plugin_places(environment, folder):
            if root.is_folder(place):
                for name in filter(_core.is_library_name, root.list_folder(place)):
                    importer.open_plugin(f"{place}/{name}")
            elif root.is_file(place):
                importer.open_plugin(place)
            elif not place.endswith(f"/{self.plugin_folder}"):
                importer.open(place)

    def _plugin_places(self, environment: Environment, folder: str) -> list[str]:
        source = environment.root.read_text(f"{folder}/__init__.py")
        sites = []
        for entry in environment.path:
            if entry.is_site or "site-packages" in entry.folder:
                sites.append(entry.folder)
        if "get_scheme_names" in source and environment.user_site:
            sites.append(environment.user_site)  # Even in a venv, which does not import from it.
        places = [f"{site}/{self.plugin_folder}" for site in dict.fromkeys(sites)]
        named = environment.root.variables.get(_PLUGIN_VARIABLE)
        if named and _PLUGIN_VARIABLE in source and not environment.is_wheel:
            places.append(environment.root.absolute(named))
        return places

    def version(self, root: Root, folder: str) -> str | None:
        setup = root.read_text(f"{folder}/tools/pip_package/setup.py")
        header = root.read_text(f"{folder}/include/tensorflow/core/public/version.h")
        numbers = re.findall(r"^#define TF_(?:MAJOR|MINOR|PATCH)_VERSION (\d+)", header, re.M)
        if len(numbers) == 3:
            return ".".join(numbers)
        match = re.search(r"^_VERSION = ['\"]([\w.+-]+)", setup, re.M)
        return match[1].replace("-", "") if match else None

    def accelerator(self, root: Root, folder: str) -> str:
        build_info = root.read_text(f"{folder}/python/platform/build_info.py")
        match = re.search(r"is_(cuda|rocm)_build\W+True", build_info)
        return match[1] if match else "cpu"

    def cuda_version(self, root: Root, folder: str) -> int | None:
        build_info = root.read_text(f"{folder}/python/platform/build_info.py")
        match = re.search(r"cuda_version\W+(\d{1,3})", build_info)
        return int(match[1]) if match else None

    def opened_for_gpu(self, root: Root, folder: str) -> list[str]:
        build_info = root.read_text(f"{folder}/python/platform/build_info.py")
        cuda = self.cuda_version(root, folder) or 0
        cudnn = re.search(r"cudnn_version\W+(\d{1,3})", build_info)
        # The sonames of CUDA 10 and 11.0 also have a minor version.
        is_modelled = cuda >= 11 and not re.search(r"cuda_version\W+11\.0", build_info)
        return sonames(_OPENED_FOR_GPU, cuda, int(cudnn[1])) if cudnn and is_modelled else []

    def unstated_requirements(self, version: str) -> list[str]:
        # protobuf 4 refuses the code that older compilers made. 2.9.1 was the first to say so.
        return ["protobuf<3.20"] if re.match(r"2\.\d\.", version) else []

    def companions(self, version: str) -> list[str]:
        major, minor = minor_numbers(version)
        return [f"tf-keras~={major}.{minor}.0"] if (major, minor) >= (2, 14) else []

    def include_folders(self, root: Root, folder: str) -> list[str]:
        return [f"{folder}/include"]

    def defines(self) -> list[str]:
        return ["-DEIGEN_MAX_ALIGN_BYTES=64", "-DNDEBUG"]

    def link_names(self, core: str, accelerator: str) -> list[str]:
        return [f"-l:{core}"]


def _plainness(name: str) -> int:
    """Sorts `.so.2`, the soname, before `.so` and `.so.2.19.1`."""
    return abs(name.count(".") - 2)
