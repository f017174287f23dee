"""What a missing library reveals, or a copy of one that lacks a symbol or a version."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator

from abicheck_ops.abi.names import (
    cuda_version_of,
    is_gpu_library,
    is_nvidia_library,
    platform_wanted,
)
from abicheck_ops.explanations.case import Case, Reading
from abicheck_ops.explanations.fixes import (
    among_builds,
    likely_releases,
    matching,
    offer,
    reinstall,
)
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.result import Fix
from abicheck_ops.solve.goal import Goal

_TITLES = {"cpu": "the CPU alone", "cuda": "CUDA", "rocm": "ROCm"}


def read_missing_library(case: Case) -> Reading:
    name, framework = case.missing_name, case.framework
    path = case.message.missing_library or ""
    if "/" in path and not is_gpu_library(name):
        cause = (
            "Either there is no file at that path, or the file is for another processor: the "
            "loader has the same words for both."
        )
        return Reading(
            [cause], [Fix("build it, or install its package's build for this processor")]
        )
    if is_nvidia_library(name):
        return _nvidia_library(case, name)
    if platform_wanted([name]) == "ROCm" or (framework and is_gpu_library(name)):
        return _other_device(case, name)
    if framework and framework.is_own_library(name):
        return _frameworks_library(case, name)
    needer = f"A library of {case.module}" if case.module else "Some library"
    install = Fix(f"install the system or conda package that has {name}")
    if packages := case.catalog.system_libraries.get(name):
        in_conda = f", or conda-forge's {packages['conda']}" if "conda" in packages else ""
        text = f"install {packages['debian']}, as Debian and Ubuntu call it{in_conda}"
        install = Fix(text, f"apt-get install -y {packages['debian']}")
    return Reading(
        [f"{needer} needs it, and it is in none of the folders that the loader searched."],
        [install, Fix("if it is there already, add its folder to LD_LIBRARY_PATH")],
    )


def _other_device(case: Case, name: str) -> Reading:
    wanted, host, framework = platform_wanted([name]), case.host, case.framework
    both = case.title if case.is_frameworks_own else f"{case.title} and {case.who}"
    same = Fix(f"install {both} for the device that you have, in one command and from one index")
    if not (framework and framework.is_own_library(name)) or case.is_frameworks_own:
        cause = f"It is part of {wanted}, which is absent, has another version, or was not found."
        found = Fix(f"install that version of {wanted}, and add its folder to LD_LIBRARY_PATH")
        return Reading([cause], [found, same])
    cause = f"Only {wanted} builds of {case.title} have it, so {case.who} was built for {wanted}."
    if host and _TITLES.get(host.device, wanted) != wanted:
        return Reading(
            [cause, f"The log shows {host}, a build for {_TITLES[host.device]}."], [same]
        )
    either = f"Either this {case.title} is for another device, or it had not been imported yet."
    return Reading([cause, either], [same, import_first(case, framework)])


def import_first(case: Case, framework: Framework) -> Fix:
    return Fix(f"put `import {framework.module}` before the line that loads {case.who}")


def _frameworks_library(case: Case, name: str) -> Reading:
    framework, host, title = case.framework, case.host, case.title
    assert framework is not None
    if case.is_frameworks_own:
        return reinstall_framework(case)
    major = re.search(r"\.so\.(\d+)", name)
    if major and host and host.shown.text.partition(".")[0] != major[1]:
        cause = f"The op was built for {title} {major[1]}, and the log shows {host.shown.text}."
        return Reading([cause], matching(case).fixes)
    release = f"{title} {major[1]}" if major else title
    sentences = [
        f"It is part of {release}, whose import loads it.",
        f"Either the op was opened before `import {framework.module}`, or it was built for a "
        "release that names its libraries differently.",
    ]
    return Reading(sentences, [import_first(case, framework), *matching(case).fixes])


def _nvidia_library(case: Case, name: str) -> Reading:
    cuda, who, host = toolkit_of(name), _needer(case), case.host
    if cuda:
        sentences = [f"It is part of CUDA {cuda}, which {who} was built for."]
        system = Fix(f"install CUDA {cuda}, and add its folder to LD_LIBRARY_PATH")
    else:
        sentences = [f"It is one of NVIDIA's libraries, and {who} needs that very version."]
        system = Fix(f"install {name}, and add its folder to LD_LIBRARY_PATH")
    supplying = [build for build in case.builds if name in _supplied(case, build)]
    if supplying:
        sentences.append(f"pip installs it with {case.catalog.describe(supplying)}.")
    if host and host.is_from_pypi and host.builds and host.builds[-1] in supplying:
        sentences.append(f"The log shows {host}, so its NVIDIA packages are missing or damaged.")
        return Reading(sentences, [_with_dependencies(case), system])
    if host and host.device == "cpu" and not case.is_frameworks_own:
        sentences.append(f"The log shows {host}, a build for the CPU, which brings no CUDA.")
        cpu = Fix(f"install the build of {who} for the CPU")
        return Reading(sentences, [cpu, Fix(f"install a CUDA build of {case.title}"), system])
    if host and cuda and host.cuda not in ("", cuda.partition(".")[0]):
        sentences.append(f"The log shows {host}, which is for CUDA {host.cuda}.")
    if case.is_frameworks_own:
        again = Fix(f"reinstall {case.title} with its dependencies, for the CUDA that you have")
        return Reading(sentences, [again, system] if supplying else [system, again])
    same = Fix(f"install a build of {who} for the same CUDA as {case.title}'s, or rebuild it")
    return Reading(sentences, [*_pair_with(case, supplying), same, system])


def toolkit_of(library: str) -> str | None:
    """Returns the version of CUDA that a library's name shows."""
    # Up to CUDA 10, each library had the toolkit's own version.
    if early := re.search(r"lib(?!cudnn|nccl|nvinfer)\w+\.so\.((?:[789]|10)\.\d)$", library):
        return early[1]
    return cuda_version_of(library)


def _needer(case: Case) -> str:
    if case.is_frameworks_own:
        return case.title
    if case.module:
        return case.who
    return "the library that failed"


def _supplied(case: Case, build: Build) -> set[str]:
    """The libraries that come with a catalogued build."""
    assert case.releases is not None
    loaded = (module.soname for module in case.releases.modules(build))
    return {*loaded, *map(os.path.basename, build.unloaded)}


def _pair_with(case: Case, supplying: list[Build]) -> Iterator[Fix]:
    if not supplying or not (case.release or case.suspects):
        return
    if plan := case.solve([likely_releases(case), among_builds(case, supplying)], Goal()):
        yield offer(case, f"install PyPI's {case.title} with it, which brings that library", plan)


def other_copy(case: Case, version: str) -> Reading:
    """Explains a symbol whose version names the library that should have it."""
    provider = version if ".so" in version else f"the library that defines {version}"
    cause = (
        f"It should come from {provider}. The copy that was loaded is another one, most often "
        "older, than the one that it was built with."
    )
    if is_nvidia_library(version):
        return nvidia_clash(case).after(cause)
    text = "find that copy with `ldd`; update it, or put a newer one first on LD_LIBRARY_PATH"
    return Reading([cause], [Fix(text)])


def mixed_system_libraries(case: Case) -> Reading:
    """Explains a system library that lacks a symbol of another."""
    library = case.message.library or ""
    cause = (
        "It is a system library, so neither an op nor the framework is at fault. It expects that "
        "symbol from a library that it links, and a copy from another installation was loaded in "
        "that one's place, such as conda's, a wheel's, or one on LD_LIBRARY_PATH."
    )
    text = "see which copies it gets, and put one installation's folder first on LD_LIBRARY_PATH"
    same = Fix("install all the parts of that project in one version, from one place")
    return Reading([cause], [Fix(text, shlex.join(["ldd", library])), same])


def nvidia_clash(case: Case) -> Reading:
    cause = (
        "There are two usual reasons: a CUDA toolkit on LD_LIBRARY_PATH wins over the NVIDIA "
        "packages that came with the framework, or another package has replaced one of those."
    )
    unset = Fix(
        "run without LD_LIBRARY_PATH, or put the folders site-packages/nvidia/*/lib first on it",
        "unset LD_LIBRARY_PATH",
    )
    if case.is_frameworks_own or not (case.module and case.is_installed) or "nvidia" in case.module:
        return Reading([cause], [unset, _with_dependencies(case)])
    too_new = f"Or {case.who} needs a later CUDA than the one that came with the framework."
    older = Fix(f"install an older release of {case.who}, or a framework for a later CUDA")
    return Reading([cause, too_new], [unset, older, _with_dependencies(case)])


def reinstall_framework(case: Case) -> Reading:
    """Explains a failure in which the framework's own libraries disagree."""
    title = case.title
    cause = (
        f"{title}'s own libraries do not belong together: its folder holds files from two "
        "installations, or LD_LIBRARY_PATH leads to another copy."
    )
    clean = f"uninstall every distribution of {title}, delete its folder, and install one again"
    return Reading([cause], [Fix(clean), Fix("run without LD_LIBRARY_PATH and LD_PRELOAD")])


def _with_dependencies(case: Case) -> Fix:
    host, text = case.host, f"reinstall {case.title} with the NVIDIA packages that it asks for"
    # TensorFlow requires NVIDIA's packages only through an extra.
    if host and host.is_from_pypi and case.host_on_pypi and case.host_on_pypi.includes:
        return reinstall(case, text)
    return Fix(text)


def read_missing_version(case: Case) -> Reading:
    provider = case.message.missing_library or "the library that defines it"
    version = case.message.version or ""
    cause = "That copy is older than the one that it was built with, and it is the one that won."
    if version == "GLIBC_PRIVATE":
        cause = "Parts of two different glibcs were loaded together."
        return Reading([cause], [Fix("take any other glibc off LD_LIBRARY_PATH and LD_PRELOAD")])
    if version.startswith("GLIBC_"):  # Replacing libc alone breaks the system.
        fixes = [
            Fix(f"run it on a Linux distribution or image whose glibc has {version}"),
            Fix(f"install an older release of {case.who}, or build it on this system"),
        ]
        return Reading(["It was built on a newer Linux distribution than this one."], fixes)
    if is_nvidia_library(case.missing_name):
        return other_copy(case, case.missing_name)
    return Reading([cause], [newer_runtime(case, provider), Fix("rebuild it on this system")])


def newer_runtime(case: Case, provider: str) -> Fix:
    is_cxx = "libstdc++" in provider
    if is_cxx and re.search("conda|mamba|miniforge", f"{provider} {case.message.library}"):
        text = "update conda's libstdc++, and put $CONDA_PREFIX/lib first on LD_LIBRARY_PATH"
        return Fix(text, "conda install -c conda-forge libstdcxx-ng")
    return Fix(f"update {provider}, or put a newer copy first on LD_LIBRARY_PATH")
