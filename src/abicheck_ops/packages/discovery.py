"""Opens library files, groups them into packages, and tells the op libraries from the rest."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import filterfalse
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.environments.distributions import Distribution, needs_extra, required_name
from abicheck_ops.environments.stack import Libraries, LibraryFile
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Opened, relative_to
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.imports.installed_files import InstalledFiles
from abicheck_ops.packages.library import PackageLibrary, not_defined_in
from abicheck_ops.packages.op_package import OpPackage, PackageFacts, Recorded

_Kind = _core.RefusalKind
_MOST_FILES_SEARCHED = 100  # To read every package would take longer than the rest of a check.


class Discovery(NamedTuple):
    packages: list[OpPackage]  # those with a library that gets a verdict, and the plain ones
    shadowed: list[OpPackage]  # op packages that Python imports another copy of
    unreadable: list[InputError]


def discover(
    source: Libraries,
    builds: Sequence[Build],
    frameworks: tuple[Framework, ...],
    facts: PackageFacts,
    every_library: bool,
    recorded: Recorded | None = None,
) -> Discovery:
    """`builds` are those installed around the libraries. Their own libraries are not ops."""
    libraries, unreadable = _open(source, builds, every_library)
    groups: dict[object, list[PackageLibrary]] = {}
    for library in _with_imports(libraries, frameworks):
        key = _distribution_of(library.file, source) or _location(library.file)
        groups.setdefault((key, library.file.shadowed_by), []).append(library)

    found = Discovery([], [], unreadable)
    usage = recorded.usage if recorded else None
    for members in groups.values():
        first = min(members, key=lambda library: library.is_vendored).file
        distribution = _distribution_of(first, source)
        files = InstalledFiles(source.environment, distribution, *_location(first), usage)
        members = classify(members, frameworks)
        # A wheel that is given as PATH is checked for its ops alone, and may hide none.
        is_gated = source.wheel is not None and recorded is None
        files.is_plain = _is_plain(members, files, frameworks, facts, is_gated)
        if files.is_plain and is_gated and not every_library:
            continue
        judged, companions = _sort_out(members, files, frameworks, every_library)
        package = OpPackage(files, judged, companions, source, facts, recorded)
        if first.shadowed_by is None and (judged or files.is_plain):
            found.packages.append(package)
        elif any(library.op_of for library in judged):
            found.shadowed.append(package)
    owners = {package.distribution for package in found.packages}
    for distribution in source.without_libraries:
        if distribution in owners or facts.has_no_ops(distribution.listed.name):
            continue
        if lacking := _lacking_its_ops(distribution, source):
            found.packages.append(OpPackage(lacking, [], [], source, facts))
    return found


def _is_plain(
    libraries: Sequence[PackageLibrary],
    files: InstalledFiles,
    frameworks: Sequence[Framework],
    facts: PackageFacts,
    is_gated: bool,
) -> bool:
    """Whether it is a distribution that has native code, and surely no op."""
    if files.distribution is None:
        return False
    if any(library.op_of or library.part_of or library.file.named for library in libraries):
        return False
    unreadable = [library for library in libraries if isinstance(library.opened, _core.Refusal)]
    if not unreadable:
        return True

    # A file that cannot be read may have been an op.
    if is_gated or _requires(files, frameworks):
        return False
    if facts.has_no_ops(files.distribution.listed.name):
        return True
    usage = files.usage
    if facts.known_package(files.distribution.listed.name).framework or usage.loads_ops:
        return False
    if len(unreadable) < len(libraries) or all(it.file.is_deleted for it in unreadable):
        return True
    imports_framework = any(usage.module_spelling(framework.module) for framework in frameworks)
    return usage.has_code and not imports_framework


def _sort_out(
    libraries: Sequence[PackageLibrary],
    files: InstalledFiles,
    frameworks: tuple[Framework, ...],
    every_library: bool,
) -> tuple[list[PackageLibrary], list[PackageLibrary]]:
    """Returns a package's libraries that get a verdict, and their companions."""
    if files.is_plain and every_library:
        return list(libraries), []
    if files.is_plain:
        return [], [library for library in libraries if _may_be_opened(library, files)]
    has_ops = any(library.op_of for library in libraries)
    if not has_ops and any(library.file.is_deleted for library in libraries):
        has_ops = _requires(files, frameworks) or files.usage.loads_ops
    judged, companions = [], []
    for library in libraries:
        if library.file.is_deleted and not has_ops:
            continue
        if every_library or _matters(library):
            judged.append(library)
        elif has_ops and not library.is_vendored:
            companions.append(library)
    return judged, companions


def _may_be_opened(library: PackageLibrary, files: InstalledFiles) -> bool:
    """A sound vendored library is judged through the library that needs it."""
    if library.is_vendored:
        return library.file.is_deleted
    return files.environment.can_import(library.name)


def _lacking_its_ops(distribution: Distribution, source: Libraries) -> InstalledFiles | None:
    """For a small package that loads an op, but whose wheel was built without any library."""
    if distribution.file_count > _MOST_FILES_SEARCHED:
        return None
    environment, site = source.environment, distribution.site
    for inside in distribution.recorded(".py,"):
        source_text = environment.root.read_text(f"{site}/{inside}")
        if "load_op_library" in source_text or "ops.load_library" in source_text:
            files = InstalledFiles(environment, distribution, site, inside.partition("/")[0])
            is_lacking = any(step.is_there is False for step in files.usage.reading().opens)
            return files if is_lacking and not files.libraries else None
    return None


def _requires(files: InstalledFiles, frameworks: Sequence[Framework]) -> bool:
    """Whether a package with no op library left may have had one, as it requires a framework."""
    if files.distribution is None:
        return False
    for name in map(required_name, filterfalse(needs_extra, files.distribution.requirements)):
        if any(framework.distributions.fullmatch(name) for framework in frameworks):
            return True
    return False


def holds_no_elf(wheel: Libraries) -> bool:
    """A damaged library counts as ELF, and so does any library in a wheel tagged for Linux."""
    is_for_linux = wheel.wheel is not None and wheel.wheel.tags.architecture is not None
    for opened in wheel.environment.root.open_libraries([file.path for file in wheel.files]):
        if is_for_linux or not isinstance(opened, _core.Refusal):
            return False
        if opened.kind != _Kind.OTHER_SYSTEM or opened.machine != 0:
            return False
    return True


def _open(
    source: Libraries, builds: Sequence[Build], every_library: bool
) -> tuple[list[PackageLibrary], list[InputError]]:
    build_folders = {}
    for build in builds:
        site = os.path.dirname(build.folder)
        for folder in build.framework.folders:
            build_folders[os.path.join(site, folder)] = build
            build_folders[os.path.join(site, f"{folder}.libs")] = build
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
    file: LibraryFile, build_folders: dict[str, Build], source: Libraries
) -> Framework | None:
    """A library in a framework's folder is its own, unless another distribution put it there."""
    for folder, build in build_folders.items():
        if not relative_to(file.path, folder):
            continue
        owners = source.environment.site(file.entry.folder).owners(file.inside)
        if not owners:
            return build.framework
        for owner in owners:
            has_framework_name = build.framework.distributions.fullmatch(owner.listed.name)
            if has_framework_name or owner.release in build.owners:
                return build.framework
        return None
    return None


def _why_unreadable(file: LibraryFile, opened: Opened, source: Libraries) -> str | None:
    if not isinstance(opened, _core.Refusal):
        return None
    if opened.kind in (_Kind.DENIED, _Kind.UNREADABLE):
        return f"cannot be read: {opened.reason}"
    is_expected = file.is_deleted or source.environment.root.is_link(file.path)
    if opened.kind == _Kind.ABSENT and not is_expected:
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
    modules = [module for module in opened if isinstance(module, _core.ImportingModule)]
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


def _distribution_of(file: LibraryFile, source: Libraries) -> Distribution | None:
    site = source.environment.site
    if source.wheel:
        return next(iter(site(source.wheel.site).distributions), None)
    if editable := source.environment.installer_of(file.entry):
        return editable
    return site(file.entry.folder).writer_of(file.inside)


def _location(file: LibraryFile) -> tuple[str, str]:
    """The folder that a library's package is imported from, and its top-level name there."""
    return file.entry.folder, file.inside.partition("/")[0]


def classify(
    libraries: Sequence[PackageLibrary], frameworks: tuple[Framework, ...]
) -> list[PackageLibrary]:
    """Marks the op libraries among those of one package."""
    imports: set[str] = set()
    for library in libraries:
        imports.update(library.imports)
    # A package may have a namespace of a framework's name, as jaxlib has `tsl`.
    foreign = set(not_defined_in(libraries, list(imports)))
    marked = [_mark_direct_op(library, foreign, frameworks) for library in libraries]
    if not any(library.op_of for library in marked):
        return marked

    users: dict[str, list[int]] = {}  # for each needed name, the places of those that need it
    for place, library in enumerate(marked):
        for name in library.needed:
            users.setdefault(os.path.basename(name), []).append(place)
    _mark_users_of_ops(marked, users)

    # A vendored library is judged through the library that needs it.
    for place, library in enumerate(marked):
        is_vendored_op = library.op_of and library.is_vendored and not library.file.named
        if is_vendored_op and not _names(library).isdisjoint(users):
            marked[place] = library._replace(op_of=None, links_framework=False)
    return marked


def _mark_users_of_ops(libraries: list[PackageLibrary], users: dict[str, list[int]]) -> None:
    """Marks, in place, each library that needs an op library, since that makes it one too."""
    ops = [library for library in libraries if library.op_of]
    for op in ops:  # It grows as it is walked.
        for name in _names(op):
            for place in users.get(name, ()):
                user = libraries[place]
                gains_link = op.links_framework and not user.links_framework
                if user.part_of or (user.op_of and not gains_link):
                    continue
                libraries[place] = user._replace(
                    op_of=user.op_of or op.op_of,
                    links_framework=user.links_framework or op.links_framework,
                )
                ops.append(libraries[place])


def _mark_direct_op(
    library: PackageLibrary,
    foreign: set[str],
    frameworks: tuple[Framework, ...],
) -> PackageLibrary:
    """`foreign` are the symbols that the package imports and does not itself define."""
    if library.part_of:
        return library
    linked = {_framework_with(name, frameworks) for name in library.needed} - {None}
    folder = library.file.path.rpartition("/")[0].rpartition("/")[2]
    for framework in frameworks:
        if not (linked or library.imports or folder == framework.plugin_folder):
            continue
        if _framework_with(library.name, frameworks) is framework:
            break  # A package's private copy of a framework library is no op.
        links = framework in linked
        is_plugin = folder == framework.plugin_folder
        imports = [symbol for symbol in library.imports if symbol in framework.own_symbols]
        if not links:
            imports = [symbol for symbol in imports if symbol in foreign]
        if links or is_plugin or imports:
            return library._replace(
                op_of=framework, links_framework=links, imports=imports, is_plugin=is_plugin
            )
    return library._replace(imports=()) if library.imports else library


@cache
def _framework_with(library: str, frameworks: tuple[Framework, ...]) -> Framework | None:
    """The framework that has a library of this name."""
    name = os.path.basename(library)
    return next((framework for framework in frameworks if framework.is_own_library(name)), None)


def _names(library: PackageLibrary) -> set[str]:
    """The names under which another library may need it."""
    soname = library.opened.soname if isinstance(library.opened, _core.Module) else ""
    return {library.name, soname} - {""}
