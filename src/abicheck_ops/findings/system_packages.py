"""What to install for a system library that is missing."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence

from abicheck_ops.abi.names import is_gpu_library
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.installers import has_program
from abicheck_ops.findings.finding import Remedy
from abicheck_ops.loader.process import NotFound
from abicheck_ops.phrases import series


def system_packages_for(
    names: Sequence[str], environment: Environment, catalog: Catalog, needs: Sequence[NotFound] = ()
) -> list[Remedy]:
    """Returns the remedies that name a package. `needs` say where the loader has looked."""
    names = list(dict.fromkeys(names))
    known = [catalog.system_libraries[name] for name in names if name in catalog.system_libraries]
    is_whole = len(known) == len(names)  # Otherwise the command is not enough for a plan.
    remedies = []
    if debian := list(dict.fromkeys(packages["debian"] for packages in known)):
        text = f"install {series(debian, len(debian))}, as Debian and Ubuntu call it"
        remedies.append(_remedy(text, _apt_command(debian, environment), is_whole))
    if environment.is_conda and known and all("conda" in packages for packages in known):
        conda = list(dict.fromkeys(packages["conda"] for packages in known))
        text = f"install conda-forge's {series(conda, len(conda))}"
        folder = f"{environment.prefix}/lib"
        if all(_looks_in(folder, need) for need in needs):
            remedies.insert(0, _remedy(text, _conda_command(conda, environment), is_whole))
        else:
            text += f", and put {folder} on LD_LIBRARY_PATH"
            remedies.append(Remedy(text, _conda_command(conda, environment)))
    return remedies


def likely_debian_package(name: str) -> str | None:
    """Debian's policy names a library's package for its soname: libfoo.so.2 is in libfoo2."""
    match = re.fullmatch(r"(lib[\w+.-]+?)\.so\.(\d+)", name)
    is_from_auditwheel = re.search(r"-[0-9a-f]{8}\b", name)
    if match is None or is_from_auditwheel or is_gpu_library(name):
        return None
    stem = match[1].lower().replace("_", "-")
    return f"{stem}-{match[2]}" if stem[-1].isdigit() else stem + match[2]


def _remedy(text: str, command: str | None, is_whole: bool) -> Remedy:
    return Remedy(text, command, is_repair=is_whole, outlasts_framework=True)


def _looks_in(folder: str, need: NotFound) -> bool:
    """conda's Python has it in its RPATH, which a library with a RUNPATH does not inherit."""
    return any(folder in map(os.path.normpath, folders) for _, folders in need.search.looked)


def _apt_command(packages: Sequence[str], environment: Environment) -> str | None:
    root = environment.root
    if environment.is_wheel or not root.is_file("/etc/debian_version"):
        return None
    apt = "apt-get" if root.is_mounted or os.geteuid() == 0 else "sudo apt-get"
    return f"{apt} update && {apt} install -y --no-install-recommends {shlex.join(packages)}"


def _conda_command(packages: Sequence[str], environment: Environment) -> str:
    tools = [tool for tool in ("conda", "mamba", "micromamba") if has_program(environment, tool)]
    options = ["-y", "-p", environment.prefix or "", "-c", "conda-forge"]
    return shlex.join([tools[0] if tools else "conda", "install", *options, *packages])
