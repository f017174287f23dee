"""Finds the builds whose files are at hand: installed, or in an unpacked wheel."""

from __future__ import annotations

import os
from collections.abc import Sequence

from abicheck_ops import _core
from abicheck_ops.builds.build import Build
from abicheck_ops.builds.files import FrameworkFiles
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.inputs.distributions import Distribution
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.python.installed_files import InstalledFiles
from abicheck_ops.result import Package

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
        package = owners[0].package
        origin = "conda" if owners[0].installer == "conda" else "pip"
    else:
        package = Package(framework.module, framework.version(root, folder) or "unknown")
        origin = "conda" if environment.is_conda else "source"
    opened = map(root.open_library, required)
    machines = (module.machine for module in opened if isinstance(module, _core.Module))
    architecture = next(machines, root.loader.architecture)
    site, top = os.path.split(folder)
    files = InstalledFiles(environment, next(iter(owners), None), site, top)
    contents = FrameworkFiles(framework, files, architecture, package, origin)
    return Build(
        framework,
        package,
        architecture,
        contents,
        contents.source,
        origin,
        environment,
        folder,
        [distribution.package for distribution in owners],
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
        return [found for found in site.distributions if is_its_name(found.named.name)][:1]

    def likeness(distribution: Distribution) -> tuple[int, bool, bool]:
        is_cpu_name = distribution.package.name.endswith("-cpu")
        return (
            sum(_matches_record(distribution, path) for path in paths),
            distribution.package.version == framework.version(environment.root, folder),
            is_cpu_name == (framework.accelerator(environment.root, folder) == "cpu"),
        )

    return sorted(owners, key=likeness, reverse=True) if owners[1:] else owners


def _matches_record(distribution: Distribution, inside: str) -> bool:
    # These take 5 ms, and only two distributions installed over one another need them.
    import base64
    import hashlib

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
