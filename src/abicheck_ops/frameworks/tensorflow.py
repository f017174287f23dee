"""TensorFlow, from 1.15 on."""

from __future__ import annotations

import re
from collections.abc import Sequence

from abicheck_ops import _core
from abicheck_ops.frameworks.framework import Framework, Startup
from abicheck_ops.root.root import Root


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
    version_label = re.compile(r"(?:tf|tensorflow)\.?(\d)\.?(\d{1,2})")
    plugin_folder = "tensorflow-plugins"

    def startup(self, root: Root, folder: str, sites: Sequence[str]) -> list[Startup]:
        steps = []
        if root.exists(entry := f"{folder}/python/_pywrap_tensorflow_internal.so"):
            is_global = root.is_file(f"{folder}/python/pywrap_dlopen_global_flags.py")
            steps.append(Startup(entry, is_global))
        # The extension module normally brings the core library in, perhaps from elsewhere.
        # This step loads it only if that did not happen.
        cores = sorted(
            filter(self.core_library.fullmatch, root.list_folder(folder)), key=_plainness
        )
        steps += [Startup(f"{folder}/{name}") for name in cores[:1]]
        if not steps:
            return []
        for plugins in (f"{site}/{self.plugin_folder}" for site in sites):
            names = filter(_core.is_library_name, root.list_folder(plugins))
            steps += [Startup(f"{plugins}/{name}", required=False) for name in names]
        return steps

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

    def include_folders(self, root: Root, folder: str) -> list[str]:
        return [f"{folder}/include"]

    def defines(self) -> list[str]:
        return ["-DEIGEN_MAX_ALIGN_BYTES=64", "-DNDEBUG"]

    def link_names(self, core: str, accelerator: str) -> list[str]:
        return [f"-l:{core}"]


def _plainness(name: str) -> int:
    """Sorts `.so.2`, the soname, before `.so` and `.so.2.19.1`."""
    return abs(name.count(".") - 2)
