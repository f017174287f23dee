"""GPU builds that import, and then use the CPU without failing."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from abicheck_ops import _core
from abicheck_ops.abi.names import cuda_version_of, is_nvidia_library
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.environments.distributions import Distribution, required_name
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.installers import installer_for
from abicheck_ops.findings.finding import Context, Finding, Remedy, Rule, Wording
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.gpu.cuda_libraries import component_of, sonames, wheel_of
from abicheck_ops.loader.search import Loaded
from abicheck_ops.packages.requirements import parse_requirement
from abicheck_ops.phrases import series
from abicheck_ops.trials.gpu_parts import GpuLoader, GpuPart, folder_in_nvidia_wheels, has_driver
from abicheck_ops.trials.trial import Trial
from abicheck_ops.versions import parse_version, spelled

CPU_FALLBACK = Rule(
    "cpu-fallback",
    "A GPU build that will use the CPU",
    "A warning. TensorFlow, ONNX Runtime's CUDA provider and JAX's plugin open NVIDIA's libraries "
    "only when the GPU is first used. If one cannot load, they log a line and go on with the CPU. "
    "Lacking only the driver is no fault. PyPI's usual TensorFlow is a GPU build, so it gets the "
    "warning only if something shows that a GPU is meant: `--gpu`, `--driver`, an installed "
    "driver, an image for NVIDIA's runtime, or some of the libraries that it needs.",
    "Install the libraries that the finding names, where the loader finds them.",
)
_ORT_PROVIDER = "onnxruntime/capi/libonnxruntime_providers_cuda.so"
_OPENED_BY_JAX = ("cudart", "cudnn", "cufft", "cupti", "cublas", "cusparse")


class CpuFallback(Finding):
    """The GPU part of `owner` cannot load. Each subclass looks at one project."""

    preloads = False  # whether it finds the libraries of NVIDIA's wheels by itself

    def __init__(
        self, owner: Distribution, part: GpuPart, cuda: int, environment: Environment
    ) -> None:
        super().__init__("warning", owner.release)
        self._owner = owner
        self._part = part
        self._cuda = cuda
        self._environment = environment
        self._off_path = {}  # the folder of each library that is installed, and is not found
        for soname in part.lacking:
            if folder := folder_in_nvidia_wheels(soname, environment):
                self._off_path[soname] = folder
        self._absent = [soname for soname in part.lacking if soname not in self._off_path]

    def wording(self) -> Wording:
        lines = list(self._part.faults)
        if self._absent:
            lines.append(f"it needs {series(self._absent, 9)}, which the loader does not find")
        if self._off_path:
            names = series(self._off_path, 9)
            lines.append(f"it needs {names}, which NVIDIA's wheels have, off the loader's path")
        headline = f"{self._owner.release} will use the CPU, since its GPU part cannot load"
        return Wording(headline, list(dict.fromkeys(lines)), consequence=self._consequence())

    def _consequence(self) -> str:
        return "It imports and runs, and only a line in its log says so."

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        if not self._part.lacking or not all(map(is_nvidia_library, self._absent)):
            return [Remedy("install or update the libraries that it names")]
        if rival := self._rival():
            text = f"{rival}, so use two environments, or releases that are for the same CUDA"
            return [Remedy(text)]
        steps, commands = [], []
        if self._absent:
            steps.append("install NVIDIA's wheels of those")
            commands.append(installer_for(self._environment).install(*self._requirements()))
        if folders := self._folders_to_add():
            steps.append("put their folders on LD_LIBRARY_PATH")
            value = shlex.quote(":".join(folders)) + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
            commands.append(f"export LD_LIBRARY_PATH={value}")
        return [Remedy(", and ".join(steps), " && ".join(commands))]

    def _requirements(self) -> list[str]:
        """Returns the wheels of the absent libraries, with the bounds in the owner's own extras."""
        lines = {required_name(line): line for line in self._owner.requirements}
        requirements = []
        for soname in self._absent:
            name = wheel_of(soname, self._cuda)[0]
            if declared := parse_requirement(lines.get(name, "")):
                requirements.append(spelled(name, declared.specifier))
            elif name.endswith(f"-cu{self._cuda}") and component_of(soname) != "cudnn":
                requirements.append(name)
            else:
                requirements.append(f"{name}=={soname.partition('.so.')[2].partition('.')[0]}.*")
        return list(dict.fromkeys(requirements))

    def _folders_to_add(self) -> list[str]:
        folders = []
        for soname, search in () if self.preloads else self._part.lacking.items():
            planned = f"{self._owner.site}/{wheel_of(soname, self._cuda)[1]}"
            folder = self._off_path.get(soname, planned)
            if not any(folder in map(os.path.normpath, looked) for _, looked in search.looked):
                folders.append(folder)
        return list(dict.fromkeys(folders))

    def _rival(self) -> str | None:
        """Says so, if a wheel that it needs would replace the files of one that another needs."""
        for soname in self._absent:
            name = wheel_of(soname, self._cuda)[0]
            for site in self._environment.site_folders:
                for present in self._environment.site(site).distributions:
                    # cuDNN's wheels for two versions of CUDA own the same files.
                    is_twin = present.listed.name == name or (
                        "cudnn" in name and present.listed.name.startswith("nvidia-cudnn-cu")
                    )
                    if is_twin and (user := self._user_of(present)):
                        return f"{user.release} needs {present.release}, which has no {soname}"
        return None

    def _user_of(self, wheel: Distribution) -> Distribution | None:
        for user in self._environment.dependants_of(wheel):
            if not user.listed.name.startswith("nvidia-"):
                return user
        return None


class TensorFlowOnCpu(CpuFallback):
    rules = (CPU_FALLBACK,)

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        environment, owner, framework = build.environment, build.distribution, build.framework
        if build.source != "installed" or environment is None or owner is None or imported.failures:
            return
        cuda = framework.cuda_version(environment.root, build.folder)
        names = framework.opened_for_gpu(environment.root, build.folder)
        callers = [it for it in imported.libraries if framework.is_core_library(it.name)]
        if not (cuda and names and callers):
            return
        part = GpuLoader(imported.process, environment).open_by_name(names, callers[0])
        if part.fails and _is_gpu_meant(part, imported, environment, context):
            yield cls(owner, part, cuda, environment)


def _is_gpu_meant(
    part: GpuPart, imported: Imported, environment: Environment, context: Context
) -> bool:
    if context.hardware or part.found or has_driver(imported.process, environment):
        return True
    if environment.root.variables.get("NVIDIA_VISIBLE_DEVICES", "void") not in ("", "void"):
        return True
    return any(folder_in_nvidia_wheels(soname, environment) for soname in part.lacking)


def _imports_here(trial: Trial, found: Sequence[Finding]) -> bool:
    is_installed = not trial.package.files.environment.is_wheel
    return is_installed and not any(finding.is_fatal for finding in found)


class OnnxRuntimeOnCpu(CpuFallback):
    rules = (CPU_FALLBACK,)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        owner, environment = trial.package.distribution, trial.package.files.environment
        if owner is None or _ORT_PROVIDER not in owner.libraries or not _imports_here(trial, found):
            return
        path = f"{owner.site}/{_ORT_PROVIDER}"
        provider = environment.root.open_library(path)
        needed = provider.needed if isinstance(provider, _core.Module) else []
        cuda = min(map(int, filter(None, map(cuda_version_of, needed))), default=0)
        loader = GpuLoader(trial.imported.process, environment)
        part = loader.open_file(path, global_first=path.replace("_cuda.so", "_shared.so"))
        if part.fails:
            yield cls(owner, part, cuda, environment)

    def _consequence(self) -> str:
        usual = "A session falls back to the CPU, though get_available_providers() lists CUDA."
        if self._absent or not self._off_path:
            return usual
        way = "imports a PyTorch that has loaded those"
        if self._owner.release.version >= parse_version("1.21"):
            way = f"calls onnxruntime.preload_dlls(), or {way}"
        return f"Unless the program first {way}: {usual[0].lower()}{usual[1:]}"


class JaxOnCpu(CpuFallback):
    rules = (CPU_FALLBACK,)
    preloads = True

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        plugin, environment = trial.package.distribution, trial.package.files.environment
        named = re.fullmatch(r"jax-cuda(\d+)-plugin", trial.package.name)
        if named is None or plugin is None or not _imports_here(trial, found):
            return
        cuda, root = int(named[1]), environment.root
        path = f"{plugin.site}/jax_plugins/xla_cuda{cuda}/xla_cuda_plugin.so"
        opened, jaxlib = root.open_library(path), environment.distribution("jaxlib")
        is_same_release = not jaxlib or _numbers(jaxlib) == _numbers(plugin)
        if not isinstance(opened, _core.Module):
            part = GpuPart(faults=[f"jax-cuda{cuda}-pjrt, which it needs, is missing or damaged"])
        elif jaxlib and not is_same_release:
            part = GpuPart(faults=[f"{jaxlib.release} takes only the plugin of its own release"])
        else:
            cudnn = 9 if plugin.release.version >= parse_version("0.4.29") else 8
            loader = GpuLoader(trial.imported.process, environment, preloads=True)
            caller = Loaded(opened, path, None, "opened")
            part = loader.open_by_name(sonames(_OPENED_BY_JAX, cuda, cudnn), caller)
        if part.fails:
            yield cls(plugin, part, cuda, environment)

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        jaxlib = self._environment.distribution("jaxlib")
        if self._part.lacking or jaxlib is None:
            return super().remedies(catalog)
        names = [f"jax-cuda{self._cuda}-{part}" for part in ("plugin", "pjrt")]
        pins = [f"{name}=={jaxlib.release.public}" for name in names]
        text = f"install the plugin that goes with {jaxlib.release}"
        return [Remedy(text, installer_for(self._environment).reinstall(*pins))]


def _numbers(distribution: Distribution) -> tuple[int, ...]:
    return distribution.release.version.release
