"""Opens an input's library files, and groups them into packages."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.builds.build import Build
from abicheck_ops.errors import InputError
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.inputs.distributions import Distribution
from abicheck_ops.inputs.input import Input, LibraryFile
from abicheck_ops.packages.claim import Platform
from abicheck_ops.packages.classify import classify
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage, PackageFacts
from abicheck_ops.root.architectures import architecture_name
from abicheck_ops.root.root import Opened, relative_to

_Kind = _core.RefusalKind


class Discovery(NamedTuple):
    packages: list[OpPackage]  # those with a library that gets a verdict
    unreadable: list[InputError]


def discover(
    source: Input,
    builds: Sequence[Build],
    frameworks: tuple[Framework, ...],
    facts: PackageFacts,
    every_library: bool,
) -> Discovery:
    """`builds` are those installed around the input. Their own libraries are not ops."""
    libraries, unreadable = _open(source, builds, every_library)
    groups: dict[object, list[PackageLibrary]] = {}
    for library in _with_imports(libraries, frameworks):
        key = _distribution_of(library.file, source) or _location(library.file)
        groups.setdefault(key, []).append(library)

    root = source.environment.root
    platform = Platform(architecture_name(source.architecture), source.python)
    packages = []
    for members in groups.values():
        classified = classify(members, frameworks)
        if kept := [library for library in classified if every_library or _matters(library)]:
            first = members[0].file
            distribution, (site, top) = _distribution_of(first, source), _location(first)
            packages.append(OpPackage(root, kept, distribution, site, top, platform, facts))
    return Discovery(packages, unreadable)


def holds_no_elf(wheel: Input) -> bool:
    """A damaged library counts as ELF, and so does any library in a wheel tagged for Linux."""
    is_for_linux = wheel.wheel is not None and wheel.wheel.architecture is not None
    return all(
        not is_for_linux
        and isinstance(opened, _core.Refusal)
        and (opened.kind, opened.machine) == (_Kind.OTHER_SYSTEM, 0)
        for opened in wheel.environment.root.open_libraries([file.path for file in wheel.files])
    )


def _open(
    source: Input, builds: Sequence[Build], every_library: bool
) -> tuple[list[PackageLibrary], list[InputError]]:
    build_folders = {
        os.path.join(os.path.dirname(build.folder), name): build
        for build in builds
        for folder in build.framework.folders
        for name in (folder, f"{folder}.libs")
    }
    part_of = {file: _framework_owning(file, build_folders, source) for file in source.files}
    files = [file for file in source.files if every_library or file.named or not part_of[file]]
    libraries, unreadable = [], []
    for file, opened in zip(files, source.environment.root.open_libraries([f.path for f in files])):
        if cause := _why_unreadable(file, opened, source):
            unreadable.append(InputError(file.shown, cause))
        else:
            libraries.append(PackageLibrary(file, opened, part_of=part_of[file]))
    return libraries, unreadable


def _framework_owning(
    file: LibraryFile, build_folders: dict[str, Build], source: Input
) -> Framework | None:
    """A library in a framework's folder is its own, unless another distribution put it there."""
    for folder, build in build_folders.items():
        if relative_to(file.path, folder):
            owners = source.environment.site(file.entry.folder).owners(file.inside)
            is_its_name = build.framework.distributions.fullmatch
            is_own = not owners or any(
                is_its_name(owner.named.name) or owner.package in build.claimants
                for owner in owners
            )
            return build.framework if is_own else None
    return None


def _why_unreadable(file: LibraryFile, opened: Opened, source: Input) -> str | None:
    if not isinstance(opened, _core.Refusal):
        return None
    if opened.kind in (_Kind.DENIED, _Kind.UNREADABLE):
        return f"cannot be read: {opened.reason}"
    if opened.kind == _Kind.ABSENT and not source.environment.root.is_link(file.path):
        return "it vanished during the check"
    return None


def _with_imports(
    libraries: list[PackageLibrary], frameworks: Sequence[Framework]
) -> Iterator[PackageLibrary]:
    """Fills in the symbols that each library imports from any framework."""
    any_framework = _core.NameFilter(
        [namespace for framework in frameworks for namespace in framework.namespaces],
        [prefix for framework in frameworks for prefix in framework.c_prefixes],
    )
    opened = dict.fromkeys(library.opened for library in libraries if not library.part_of)
    modules = [module for module in opened if isinstance(module, _core.ElfModule)]
    imports: dict[Opened, list[str] | str]
    imports = dict(zip(modules, _core.imports_from(modules, any_framework)))
    for library in libraries:
        found = imports.get(library.opened)
        if isinstance(found, str):
            yield library._replace(opened=_core.Refusal(_Kind.DAMAGED, found))
        else:
            yield library._replace(imports=found) if found else library


def _matters(library: PackageLibrary) -> bool:
    """Op libraries do, and so do files that cannot be read well enough to say that they are not."""
    return bool(library.op_of or library.file.named) or isinstance(library.opened, _core.Refusal)


def _distribution_of(file: LibraryFile, source: Input) -> Distribution | None:
    site = source.environment.site
    if source.wheel:
        return next(iter(site(source.wheel.site).distributions), None)
    if file.entry.added_by:
        folder, name = os.path.split(file.entry.added_by)
        if editable := site(folder).installer_of(name):
            return editable
    return next(iter(site(file.entry.folder).owners(file.inside)), None)


def _location(file: LibraryFile) -> tuple[str, str]:
    """The folder that a library's package is imported from, and its top-level name there."""
    return file.entry.folder, file.inside.partition("/")[0]
