"""Finds the builds whose files are at hand: installed, or in an unpacked wheel."""

from __future__ import annotations

import base64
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
from abicheck_ops.frameworks.importer import ModelledImport, start_python
from abicheck_ops.gpu.device_code import Kernels, read_device_code
from abicheck_ops.imports.installed_files import InstalledFiles
from abicheck_ops.loader.search import Loaded
from abicheck_ops.result import Host
from abicheck_ops.versions import Channel, Release

_LARGEST_HASHED = 256 << 20


class InstalledBuilds:
    """Searches each environment once."""

    def __init__(self, frameworks: Sequence[Framework]) -> None:
        self._frameworks = frameworks
        self._found: dict[Environment, list[Build]] = {}

    def in_environment(self, environment: Environment) -> list[Build]:
        """Each framework that `import` would find, by its files and whatever its distribution."""
        if environment not in self._found:
            builds = (_find(framework, environment) for framework in self._frameworks)
            self._found[environment] = list(filter(None, builds))
        return self._found[environment]


def _find(framework: Framework, environment: Environment) -> Build | None:
    root, sites = environment.root, environment.folders
    folders = (os.path.join(site, name) for site in sites for name in framework.folders)
    for folder in filter(root.is_folder, folders):
        if libraries := framework.main_libraries(root, folder):
            return _build(framework, environment, folder, libraries)
    return None


def _build(
    framework: Framework, environment: Environment, folder: str, required: list[str]
) -> Build:
    root = environment.root
    owners = _owners(framework, environment, folder, required)
    if owners:
        name, version = owners[0].release.name, owners[0].release.text
        origin = "conda" if owners[0].installer == "conda" else "pip"
    else:
        name, version = framework.module, framework.version(root, folder) or "unknown"
        origin = "conda" if environment.is_conda else "source"
    opened = map(root.open_library, required)
    machines = (module.machine for module in opened if isinstance(module, _core.Module))
    architecture = next(machines, root.loader.architecture)
    channel = channel_of(framework, name, origin, framework.accelerator(root, folder), architecture)
    source = direct_source(owners[0]) if owners else None
    if source and "manylinux" not in source.url:
        channel = Channel.OTHER_INDEX
    release = Release(name, version, channel)
    site, top = os.path.split(folder)
    files = InstalledFiles(environment, next(iter(owners), None), site, top)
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


def _owners(
    framework: Framework, environment: Environment, folder: str, libraries: list[str]
) -> list[Distribution]:
    """The distributions that list these libraries. The one that wrote them last is first."""
    site_folder = os.path.dirname(folder)
    site = environment.site(site_folder)
    paths = [os.path.relpath(path, site_folder) for path in libraries]
    owners = list(dict.fromkeys(owner for path in paths for owner in site.owners(path)))
    if not owners:
        is_its_name = framework.distributions.fullmatch
        return [found for found in site.distributions if is_its_name(found.listed.name)][:1]

    def likeness(distribution: Distribution) -> tuple[int, bool, bool]:
        is_cpu_name = distribution.release.name.endswith("-cpu")
        return (
            sum(_matches_record(distribution, path) for path in paths),
            distribution.release.text == framework.version(environment.root, folder),
            is_cpu_name == (framework.accelerator(environment.root, folder) == "cpu"),
        )

    return sorted(owners, key=likeness, reverse=True) if owners[1:] else owners


def _matches_record(distribution: Distribution, inside: str) -> bool:
    if not distribution.is_unchanged(inside):
        return False
    recorded = distribution.libraries[inside]
    if int(recorded.size) > _LARGEST_HASHED or not recorded.digest.startswith("sha256="):
        return True
    import hashlib  # It loads OpenSSL, and few environments have two owners to tell apart.

    try:
        with distribution.root.open(os.path.join(distribution.site, inside)) as file:
            digest = hashlib.sha256(file.read()).digest()
    except OSError:
        return False
    return recorded.digest == "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")


class FrameworkFiles:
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
        framework, root, folder = self._framework, self._environment.root, self._folder
        facts, core_path = Facts(), self._main_libraries[0]
        if core := self._core_library():
            core_path = os.path.join(os.path.dirname(core.path), core.name)
            try:
                facts = read_facts(framework, core.module)
            except _core.DamagedError as error:
                raise InputError(core.path, str(error)) from error
        standard = framework.cxx_standard(root, folder) or facts.cxx_standard
        facts = facts._replace(cxx_standard=standard)
        accelerator = framework.accelerator(root, folder)
        includes = framework.include_folders(root, folder)
        library_folders = [os.path.normpath(os.path.dirname(core_path))]
        if self._origin == "conda" and (prefix := self._environment.prefix):
            includes.append(f"{prefix}/include")
            library_folders.append(f"{prefix}/lib")
        if self._environment.is_wheel:
            includes = library_folders = []
        return Host(
            framework.key,
            self._release.name,
            self._release.text,
            self.source,
            *facts,
            accelerator,
            (*(f"-I{include}" for include in includes), *abi_flags(framework, facts)),
            (
                *(f"-L{path}" for path in dict.fromkeys(library_folders)),
                *framework.link_names(os.path.basename(core_path), accelerator),
            ),
        )

    def _core_library(self) -> Loaded | None:
        """The copy that the import really loads, or failing that another of its libraries."""
        framework, libraries = self._framework, self._in_own_root.libraries
        own = [library for library in libraries if framework.is_own_library(library.name)]
        cores = [library for library in own if framework.is_core_library(library.name)]
        return next(iter(cores or own), None)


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
    own = _core.NameFilter(framework.namespaces, [])
    abseil, new_string, old_view, new_view, *old_strings = _core.sample_exports(
        core, own, ["4absl", "cxx11", "11string_view", "St17basic_string_view", *_OLD_STRING]
    )
    if abseil is None:
        (abseil,) = _core.sample_exports(core, _core.NameFilter(["absl"], ["Absl"]), ["lts_20"])
    cxx11_abi = (
        False if old_strings[0] else True if new_string else False if any(old_strings) else None
    )
    return Facts(
        abseil_namespace([abseil or ""]), cxx11_abi, 14 if old_view and not new_view else 17
    )


def abi_flags(framework: Framework, facts: Facts) -> list[str]:
    string = [] if facts.cxx11_abi is None else [f"-D_GLIBCXX_USE_CXX11_ABI={facts.cxx11_abi:d}"]
    return [*string, f"-std=c++{facts.cxx_standard}", *framework.defines()]


def framework_kernels(framework: Framework, files: InstalledFiles, imported: Imported) -> Kernels:
    root, top = files.environment.root, f"{files.top}/"
    paths = {inside: path for inside, path in files.libraries.items() if inside.startswith(top)}
    own: dict[object, str] = dict(zip(root.open_libraries(list(paths.values())), paths))
    for library in imported.libraries:  # conda keeps them outside the package's folder.
        if framework.is_own_library(library.name):
            own[library.module] = os.path.relpath(library.path, files.site)
    libraries = {
        inside: code
        for module, inside in own.items()
        if not is_nvidia_library(os.path.basename(inside)) and (code := read_device_code(module))
    }
    loaded = {own.get(library.module) for library in imported.libraries}
    folder = os.path.join(files.site, files.top)
    cuda, minor = framework.cuda_version(root, folder), framework.cuda_minor(root, folder)
    return Kernels(libraries, cuda, lambda: libraries.keys() - loaded, minor)
