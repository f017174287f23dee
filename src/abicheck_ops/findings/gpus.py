"""Kernels that will not run on the GPU or its driver. These need `--gpu` or `--driver`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.findings.coverage import NOT_JUDGED
from abicheck_ops.findings.extensions import WrongPython
from abicheck_ops.findings.files import FETCH_AGAIN
from abicheck_ops.findings.finding import Context, Finding, Need, Remedy, Rule, Wording
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.gpu.compatibility import Problem, Trouble, problems
from abicheck_ops.gpu.device_code import Kernels
from abicheck_ops.gpu.hardware import (
    Gpu,
    Hardware,
    first_cuda_for_desktop_code_on_tegra,
    newest_driver,
)
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.phrases import series
from abicheck_ops.result import Severity
from abicheck_ops.trials.trial import Trial

GPU_ARCH = Rule(
    "gpu-arch",
    "It has no kernels for the GPU",
    "Only with `--gpu`. An error if an op library, or one that the framework's import loads, "
    "has device code and none that the GPU can run. A warning for one that the framework loads "
    "later, and for a framework that was built without CUDA. A note for a library that is "
    "meant for other GPUs, and for one that runs only through PTX, which starts slowly.",
    "Install a release that has the code, or rebuild with the `TORCH_CUDA_ARCH_LIST` or "
    "`-gencode` that the report gives.",
)
GPU_DRIVER = Rule(
    "gpu-driver",
    "The NVIDIA driver is too old, or does not support the GPU",
    "Only with `--driver` or `--gpu auto`. An error if the driver is older than the GPU or has "
    "dropped it, or if the framework or an op package was built with a later major version of "
    "CUDA than the driver supports, or has only PTX for the GPU, of a version that the driver "
    "cannot compile. A warning if that is true of only some kernels.",
    "Change to the driver that the report names, install a release for an older CUDA, or "
    "rebuild with machine code for the GPU.",
)

_NO_IMAGE = '"no kernel image is available for execution on the device"'
_OLD_PTX = '"the provided PTX was compiled with an unsupported toolchain"'
_LOSSES = {
    "error": f"It imports, and then its first kernel fails with {_NO_IMAGE}.",
    "warning": f"The rest works, but what uses those kernels will fail with {_NO_IMAGE}.",
    "note": "Those are meant for other GPUs. The rest runs, but what needs them will not.",
}


def _can_judge(imported: Imported, context: Context, found: Sequence[Finding]) -> bool:
    """Which libraries the framework's import loads is known only once it can load them."""
    is_broken = imported.failures or any(isinstance(finding, WrongPython) for finding in found)
    return bool(context.hardware) and not is_broken


def _has_cuda(build: Build) -> bool:
    return bool(build.kernels and build.kernels.libraries) or build.host.accelerator == "cuda"


def is_shared_with_framework(trouble: Trouble, package: Kernels, framework: Kernels) -> bool:
    """Whether the framework's finding of this trouble speaks for an op package too."""
    if trouble is Trouble.GPU_UNSUPPORTED:
        return bool(framework.libraries)
    return trouble is Trouble.CUDA_TOO_NEW and package.cuda == framework.cuda


class GpuTrouble(Finding):
    """Some problems of one trouble and one severity, in a package or a framework."""

    trouble: Trouble | None = None  # Each subclass is for one.
    is_about_hardware = True

    def __init__(
        self, group: Sequence[Problem], hardware: Hardware, build: Build, trial: Trial | None
    ) -> None:
        self.problems = group
        self.package = trial.package if trial else None
        self._owner = self.package or build
        libraries = _libraries_in(group, trial) if trial else ()
        super().__init__(group[0].severity, self._owner.release, libraries)
        kernels = self._owner.kernels
        assert kernels is not None
        self.kernels = kernels
        self._hardware = hardware
        self._framework = build.framework
        self._driver = newest_driver(problem.driver for problem in group)  # the oldest to do
        self._paths = list(dict.fromkeys(problem.library for problem in group))
        self._paths_by_gpu: dict[Gpu, list[str]] = {}
        for problem in group:
            if problem.gpu:
                self._paths_by_gpu.setdefault(problem.gpu, []).append(problem.library)
        self._gpus = _either(self._paths_by_gpu)
        self.rests_on_device_code = self.trouble in (Trouble.NO_CODE, Trouble.PTX_TOO_NEW)
        self.spoils_plan = self.cause is GPU_DRIVER
        if self.is_fatal and trial:
            self.need = Need.OTHER_RELEASE
        elif self.is_fatal and self.trouble is not Trouble.GPU_UNSUPPORTED:
            self.need = Need.OTHER_FRAMEWORK

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        if cls.trouble and _can_judge(imported, context, found) and build.kernels:
            every = problems(build.kernels, context.hardware, is_framework=True)
            for group in cls._groups(every) if _has_cuda(build) else ():
                yield cls(group, context.hardware, build, None)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        if not (cls.trouble and context.hardware):
            return
        kernels, hosts = trial.package.kernels, trial.build.kernels
        if hosts and is_shared_with_framework(cls.trouble, kernels, hosts):
            return
        is_add_on = trial.package.known.kernels_are_add_ons
        every = problems(kernels, context.hardware, is_add_on=is_add_on, host=hosts)
        for group in cls._groups(every):
            finding = cls(group, context.hardware, trial.build, trial)
            if finding.libraries:
                yield finding

    @classmethod
    def _groups(cls, every: Iterable[Problem]) -> list[list[Problem]]:
        groups: dict[Severity, list[Problem]] = {}
        for problem in every:
            if problem.trouble is cls.trouble:
                groups.setdefault(problem.severity, []).append(problem)
        return list(groups.values())

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        remedies = [self._update_driver()] if self._driver else []
        if self.package and self.trouble is Trouble.CUDA_TOO_NEW:
            remedies.append(Remedy("rebuild it with an older CUDA toolkit"))
        elif self.package:
            setting = self._framework.arch_setting(self._hardware.capabilities)
            remedies.append(Remedy(f"rebuild it with {setting}"))
        elif self.trouble is not Trouble.PTX_TOO_NEW:
            text = (
                f"take a {self._framework.title} for another version of CUDA "
                "from its own index or conda, or build one"
            )
            remedies.append(Remedy(text))
        return remedies

    def _update_driver(self) -> Remedy:
        return Remedy(f"update the NVIDIA driver to {self._driver} or later")

    @property
    def _differs_by_gpu(self) -> bool:
        """Whether some library has the trouble on only some of the finding's GPUs."""
        return len(set(map(tuple, self._paths_by_gpu.values()))) > 1

    def _who(self, singular: str, plural: str) -> str:
        """Returns the subject of a headline, with the form of the verb that agrees with it."""
        affected, total = len(self._paths), len(self.kernels.libraries)
        if self.is_fatal or affected == total:
            return f"{self._owner} {singular}"
        verb = singular if affected == 1 else plural
        return f"{affected} of the {total} CUDA libraries of {self._owner} {verb}"

    def _counts(self, preposition: str) -> str:
        """As in `for T4 (sm_75) in 6 of its 12 CUDA libraries and for H100 (sm_90) in 1`."""
        parts = []
        for gpu, paths in self._paths_by_gpu.items():
            parts.append(f"{preposition} {gpu} in {len(paths)}")
        parts[0] += f" of its {len(self.kernels.libraries)} CUDA libraries"
        return series(parts, len(parts))

    def _files(self, lead: str) -> list[str]:
        """Where the libraries differ, each line names its own GPUs after the words `lead`."""
        lines = []
        for path in self._paths:
            code = self.kernels.libraries[path]
            targets = targets_phrase(code.names(ptx=False), code.names(ptx=True))
            if not self._differs_by_gpu:
                lines.append(f"{path}: {targets}")
                continue
            gpus = [gpu for gpu, paths in self._paths_by_gpu.items() if path in paths]
            names = [gpu.model or str(gpu) for gpu in gpus]
            lines.append(f"{path}: {lead} {series(names, len(names), 'or')} ({targets})")
        return lines


class GpuUnsupported(GpuTrouble):
    rules = (GPU_DRIVER,)
    trouble = Trouble.GPU_UNSUPPORTED

    def wording(self) -> Wording:
        reasons = []
        for gpu in self._paths_by_gpu:
            if self._hardware.predates(gpu):
                reasons.append(f"No driver before {gpu.generation.first_driver} supports {gpu}.")
            else:
                reasons.append(f"No driver after {gpu.generation.last_driver} supports {gpu}.")
        return Wording(
            f"NVIDIA driver {self._hardware.driver} does not support {self._gpus}",
            consequence=f"{self._owner} imports, but cannot use the GPU.",
            explanation=reasons,
        )

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        hardware = self._hardware
        last_drivers = [gpu.generation.last_driver for gpu in hardware.gpus]
        last = min(filter(None, last_drivers), key=int, default=None)
        if last and any(map(hardware._replace(driver=last).predates, hardware.gpus)):
            return []  # The GPUs are too far apart for any one driver.
        if last and any(map(hardware.has_dropped, hardware.gpus)):
            return [Remedy(f"go back to an NVIDIA driver of the {last} branch")]
        return [self._update_driver()]


class CudaTooNew(GpuTrouble):
    rules = (GPU_DRIVER,)
    trouble = Trouble.CUDA_TOO_NEW

    def wording(self) -> Wording:
        needed, driver = self._driver, self._hardware.driver
        return Wording(
            f"{self._owner} needs NVIDIA driver {needed} or later, not {driver}",
            consequence="It imports, but cannot use the GPU.",
            explanation=[f"It was built with CUDA {self.kernels.cuda}."],
        )


class NoCode(GpuTrouble):
    rules = (GPU_ARCH,)
    trouble = Trouble.NO_CODE

    def wording(self) -> Wording:
        if self._differs_by_gpu:
            headline = f"{self._owner} has no code {self._counts('for')}"
        else:
            headline = f"{self._who('has', 'have')} no code for {self._gpus}"
        severity = self.problems[0].severity
        consequence = _LOSSES[severity]
        crosses_tegra = [problem.crosses_tegra for problem in self.problems]
        explanation = []
        if any(crosses_tegra):
            major, minor = first_cuda_for_desktop_code_on_tegra()
            explanation.append(
                "NVIDIA does not support a Jetson's machine code on other GPUs, nor theirs on a "
                f"Jetson before CUDA {major}.{minor}."
            )
            if self.kernels.cuda_minor is not None:
                cuda = f"{self.kernels.cuda}.{self.kernels.cuda_minor}"
                explanation.append(f"It was built with CUDA {cuda}.")
        # People have seen such code run, and have seen it fail, so the words promise neither.
        if severity != "note" and all(crosses_tegra):
            consequence = f"It imports, but its kernels may fail there with {_NO_IMAGE}."
        return Wording(headline, self._files("none for"), explanation, consequence=consequence)


class PtxTooNew(GpuTrouble):
    rules = (GPU_DRIVER,)
    trouble = Trouble.PTX_TOO_NEW

    def wording(self) -> Wording:
        needed, driver = self._driver, self._hardware.driver
        if all(problem.is_partial for problem in self.problems) or self._differs_by_gpu:
            who = f"some kernels of {self._owner} need"
        else:
            who = self._who("needs", "need")
        return Wording(
            f"{who} driver {needed} or later to run on {self._gpus}, not {driver}",
            self._files("through PTX on"),
            consequence=f"Launching such a kernel will fail with {_OLD_PTX}.",
            explanation=["There is only PTX for that GPU, which an older driver cannot compile."],
        )


class PtxOnly(GpuTrouble):
    rules = (GPU_ARCH,)
    trouble = Trouble.PTX_ONLY

    def wording(self) -> Wording:
        if self._differs_by_gpu:
            headline = f"{self._owner} runs only through PTX {self._counts('on')}"
        else:
            headline = f"{self._who('runs', 'run')} on {self._gpus} only through PTX"
        consequence = "The driver compiles that on first use, so the first start is slow."
        return Wording(headline, self._files("through PTX on"), consequence=consequence)


class DamagedDeviceCode(GpuTrouble):
    rules = (NOT_JUDGED,)
    trouble = Trouble.DAMAGED

    def wording(self) -> Wording:
        files = [f"{path}: {self.kernels.libraries[path].damage}" for path in self._paths]
        return Wording(f"the device code of {self._owner} was not judged", files)

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return [FETCH_AGAIN]


class NoCuda(Finding):
    rules = (GPU_ARCH,)
    need = Need.OTHER_FRAMEWORK

    def __init__(self, build: Build, hardware: Hardware) -> None:
        super().__init__("warning", build.release)
        self._build = build
        self._hardware = hardware

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        is_known = build.stand_in is None or build.stand_in.accelerator != ""
        lacks_cuda = is_known and bool(context.hardware.gpus) and not _has_cuda(build)
        if lacks_cuda and _can_judge(imported, context, found):
            yield cls(build, context.hardware)

    def wording(self) -> Wording:
        device = self._build.variant.device if self._build.variant.needs_gpu else "the CPU alone"
        return Wording(
            f"{self._build} will not use {_either(self._hardware.gpus)}",
            consequence=f"It was built for {device}.",
        )

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return [Remedy(f"install the CUDA build of this {self._build.framework.title}")]


class KernelsUnknown(Finding):
    """The snapshot is older than abicheck's reading of device code."""

    rules = (NOT_JUDGED,)

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        if _can_judge(imported, context, found) and build.kernels is None and _has_cuda(build):
            yield cls("warning", build.release)

    def wording(self) -> Wording:
        return Wording(
            f"the device code of {self.release} was not judged",
            consequence="Its snapshot was made by an abicheck that did not record it.",
        )

    def remedies(self, catalog: Catalog) -> list[Remedy]:
        return [Remedy("make the snapshot again, with this abicheck")]


def targets_phrase(machine_code: Sequence[str], ptx: Sequence[str]) -> str:
    first = f"machine code for {', '.join(machine_code)}" if machine_code else "no machine code"
    second = f"PTX for {', '.join(ptx)}" if ptx else "no PTX"
    return f"{first}; {second}"


def _either(gpus: Iterable[Gpu]) -> str:
    return series(map(str, gpus), 9, "or")


def _libraries_in(group: Sequence[Problem], trial: Trial) -> list[PackageLibrary]:
    """A library that gets no verdict of its own is stood for by the ops that need it."""
    paths = {problem.library for problem in group}
    helpers = paths - {library.file.inside for library in trial.package.libraries}
    helper_names = {path.rpartition("/")[2] for path in helpers}
    tried = [load.library for load in trial.loads]
    libraries = []
    for library in tried:
        if library.file.inside in paths or not helper_names.isdisjoint(library.needed):
            libraries.append(library)
    if libraries or not helpers:
        return libraries
    return [library for library in tried if library.op_of or library.file.named]
