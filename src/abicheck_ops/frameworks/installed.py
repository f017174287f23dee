"""Finds and describes the builds whose files are at hand: installed, or in an unpacked wheel."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.abi.names import abseil_namespace, is_nvidia_library
from abicheck_ops.environments.distributions import Distribution, direct_source
from abicheck_ops.environments.environment import Environment
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build, Imported, Source, channel_of
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.importer import ModelledImport, libraries_in_folder, start_python
from abicheck_ops.gpu.device_code import Kernels, read_device_code
from abicheck_ops.imports.installed_files import InstalledFiles
from abicheck_ops.loader.search import Loaded
from abicheck_ops.result import Host
from abicheck_ops.versions import Channel, Release

_LARGEST_HASHED = 256 << 20


class InstalledBuilds:
    """Finds the frameworks of environments, and searches each environment once."""

    def __init__(self, frameworks: Sequence[Framework]) -> None:
        self._frameworks = frameworks
        self._found: dict[Environment, list[Build]] = {}

    def in_environment(self, environment: Environment) -> list[Build]:
        """Each framework that `import` would find, by its files and whatever its distribution."""
        if environment not in self._found:
            builds = []
            for framework in self._frameworks:
                if build := _find(framework, environment):
                    builds.append(build)
            self._found[environment] = builds
        return self._found[environment]


def _find(framework: Framework, environment: Environment) -> Build | None:
    root = environment.root
    for site in environment.folders:
        for name in framework.folders:
            folder = os.path.join(site, name)
            if root.is_folder(folder) and (libraries := framework.main_libraries(root, folder)):
                return _build(framework, environment, folder, libraries)
    return None


def _build(
    framework: Framework, environment: Environment, folder: str, required: list[str]
) -> Build:
    root = environment.root
    owners = _owners(framework, environment, folder, required)
    owner = owners[0] if owners else None
    if owner:
        name, version = owner.release.name, owner.release.text
        origin = "conda" if owner.installer == "conda" else "pip"
    else:
        name, version = framework.module, framework.version(root, folder) or "unknown"
        origin = "conda" if environment.is_conda else "source"
    architecture = _architecture_of(root, required)
    channel = channel_of(framework, name, origin, framework.accelerator(root, folder), architecture)
    if owner and (source := direct_source(owner)) and "manylinux" not in source.url:
        channel = Channel.OTHER_INDEX
    release = Release(name, version, channel)
    site, top = os.path.split(folder)
    files = InstalledFiles(environment, owner, site, top)
    contents = FrameworkFiles(framework, files, architecture, release, origin)
    return Build(
        framework,
        release,
        architecture,
        contents,
        contents.source,
        origin,
        environment,
        folder,
        [distribution.release for distribution in owners],
        files,
    )


def _architecture_of(root: Root, libraries: list[str]) -> int:
    for path in libraries:
        opened = root.open_library(path)
        if isinstance(opened, _core.Module):
            return opened.machine
    return root.loader.architecture


def _owners(
    framework: Framework, environment: Environment, folder: str, libraries: list[str]
) -> list[Distribution]:
    """Returns the distributions that list these libraries, first the one that wrote them last."""
    site_folder = os.path.dirname(folder)
    site = environment.site(site_folder)
    paths = [os.path.relpath(path, site_folder) for path in libraries]
    owners = []
    for path in paths:
        for owner in site.owners(path):
            if owner not in owners:
                owners.append(owner)
    if not owners:
        for distribution in site.distributions:
            if framework.distributions.fullmatch(distribution.listed.name):
                return [distribution]
        return []

    def likeness(distribution: Distribution) -> tuple[int, bool, bool]:
        is_cpu_name = distribution.release.name.endswith("-cpu")
        return (
            sum(_matches_record(distribution, path) for path in paths),
            distribution.release.text == framework.version(environment.root, folder),
            is_cpu_name == (framework.accelerator(environment.root, folder) == "cpu"),
        )

    if len(owners) > 1:  # It hashes the libraries, which is slow.
        owners.sort(key=likeness, reverse=True)
    return owners


def _matches_record(distribution: Distribution, inside: str) -> bool:
    if not distribution.is_unchanged(inside):
        return False
    recorded = distribution.libraries[inside]
    if int(recorded.size) > _LARGEST_HASHED or not recorded.digest.startswith("sha256="):
        return True
    try:
        with distribution.root.open(os.path.join(distribution.site, inside)) as file:
            digest = hashlib.sha256(file.read()).digest()
    except OSError:
        return False
    return recorded.digest == "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")


class FrameworkFiles:
    """The `Contents` of a build whose files can be read."""

    def __init__(
        self,
        framework: Framework,
        files: InstalledFiles,
        architecture: int,
        release: Release,
        origin: str,
    ) -> None:
        self._framework = framework
        self._files = files
        self._environment = files.environment
        self._folder = os.path.join(files.site, files.top)
        self._architecture = architecture
        self._release = release
        self._origin = origin
        self.source: Source = "wheel" if files.environment.is_wheel else "installed"

    def load(self, root: Root) -> Imported:
        return self._load(root) if self._environment.is_wheel else self._in_own_root

    def kernels(self) -> Kernels:
        return framework_kernels(self._framework, self._files, self._in_own_root)

    def release_memory(self) -> None:
        return None

    @cached_property
    def _in_own_root(self) -> Imported:
        return self._load(self._environment.root)

    def _load(self, root: Root) -> Imported:
        process = start_python(self._environment, root, self._architecture)
        importer = ModelledImport(process, root, self._files, self._main_libraries)
        self._framework.run_import(importer, self._environment, self._folder)
        return importer.finish()

    @cached_property
    def _main_libraries(self) -> list[str]:
        return self._framework.main_libraries(self._environment.root, self._folder)

    def describe(self) -> Host:
        framework = self._framework
        core = self._core_library()
        core_path = self._main_libraries[0]
        if core:
            core_path = os.path.join(os.path.dirname(core.path), core.name)
        facts = self._facts(core)
        accelerator = framework.accelerator(self._environment.root, self._folder)
        include_flags, library_flags = self._folder_flags(core_path)
        return Host(
            framework.key,
            self._release.name,
            self._release.text,
            self.source,
            *facts,
            accelerator,
            (*include_flags, *abi_flags(framework, facts)),
            (*library_flags, *framework.link_names(os.path.basename(core_path), accelerator)),
        )

    def _facts(self, core: Loaded | None) -> Facts:
        facts = Facts()
        if core:
            try:
                facts = read_facts(self._framework, core.module)
            except _core.DamagedError as error:
                raise InputError(core.path, str(error)) from error
        stated = self._framework.cxx_standard(self._environment.root, self._folder)
        return facts._replace(cxx_standard=stated or facts.cxx_standard)

    def _folder_flags(self, core_path: str) -> tuple[list[str], list[str]]:
        """Returns the `-I` and the `-L` flags. A wheel has none, since it is not installed."""
        if self._environment.is_wheel:
            return [], []
        includes = self._framework.include_folders(self._environment.root, self._folder)
        libraries = [os.path.normpath(os.path.dirname(core_path))]
        if self._origin == "conda" and (prefix := self._environment.prefix):
            includes.append(f"{prefix}/include")
            libraries.append(f"{prefix}/lib")
        return [f"-I{path}" for path in includes], [
            f"-L{path}" for path in dict.fromkeys(libraries)
        ]

    def _core_library(self) -> Loaded | None:
        """The copy that the import really loads, or failing that another of its libraries."""
        fallback = None
        for library in self._in_own_root.libraries:
            if not self._framework.is_own_library(library.name):
                continue
            if self._framework.is_core_library(library.name):
                return library
            fallback = fallback or library
        return fallback


# How a framework was built, read from its own symbols.
#
# Source and conda builds differ from the published wheels, so a version number
# settles none of this.

_OLD_STRING = ("RKSs", "PSs", "ESs")  # `Ss` alone also occurs in identifiers.


class Facts(NamedTuple):
    abseil: str | None = None
    cxx11_abi: bool | None = None
    cxx_standard: int = 17


def read_facts(framework: Framework, core: _core.Module) -> Facts:
    # Only the framework's own functions count: the libraries that it bundles may differ.
    functions = _core.NameFilter(framework.namespaces, [])
    fragments = ["4absl", "cxx11", "11string_view", "St17basic_string_view", *_OLD_STRING]
    abseil, new_string, old_view, new_view, *old_strings = _core.sample_exports(
        core, functions, fragments
    )
    if abseil is None:
        (abseil,) = _core.sample_exports(core, _core.NameFilter(["absl"], ["Absl"]), ["lts_20"])
    takes_old_string = old_strings[0]  # The other two are weaker signs than a new string.
    cxx11_abi = None
    if new_string and not takes_old_string:
        cxx11_abi = True
    elif any(old_strings):
        cxx11_abi = False
    cxx_standard = 14 if old_view and not new_view else 17
    return Facts(abseil_namespace([abseil or ""]), cxx11_abi, cxx_standard)


def abi_flags(framework: Framework, facts: Facts) -> list[str]:
    flags = []
    if facts.cxx11_abi is not None:
        flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={facts.cxx11_abi:d}")
    return [*flags, f"-std=c++{facts.cxx_standard}", *framework.defines()]


def framework_kernels(framework: Framework, files: InstalledFiles, imported: Imported) -> Kernels:
    """Reads the GPU code in a framework's libraries, apart from NVIDIA's that it bundles."""
    root = files.environment.root
    paths = libraries_in_folder(files)
    places: dict[object, str] = dict(zip(root.open_libraries(list(paths.values())), paths))
    for library in imported.libraries:  # conda keeps them outside the package's folder.
        if framework.is_own_library(library.name):
            places[library.module] = os.path.relpath(library.path, files.site)
    libraries = {}
    for module, inside in places.items():
        if not is_nvidia_library(os.path.basename(inside)) and (code := read_device_code(module)):
            libraries[inside] = code
    loaded = {places.get(library.module) for library in imported.libraries}
    folder = os.path.join(files.site, files.top)
    cuda, minor = framework.cuda_version(root, folder), framework.cuda_minor(root, folder)
    return Kernels(libraries, cuda, lambda: libraries.keys() - loaded, minor)
