"""Records what one release of a native package needs of its framework and its machine."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

from abicheck_ops import _core
from abicheck_ops.abi.numpy import SIGNS_OF_NUMPY
from abicheck_ops.abi.toolchain import read_toolchain
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.op_records import RecordedLibrary, RecordedWheel
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import LibraryFile, Shelf
from abicheck_ops.environments.wheels import Wheel
from abicheck_ops.fetching.index import FetchError, IndexRelease
from abicheck_ops.fetching.remote import RemoteWheel
from abicheck_ops.fetching.unpacking import FetchingRoot
from abicheck_ops.files.root import Root
from abicheck_ops.imports.reading import Ask, Candidates, Reading
from abicheck_ops.imports.recorded_usage import RecordedUsage, record_usage
from abicheck_ops.packages.library import is_vendored
from abicheck_ops.packages.native_mentions import signs_of_library
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.session import Session
from abicheck_ops.trials.forecasting import signs_of_operator


def read_op_package(
    release: IndexRelease,
    remote: RemoteWheel,
    catalog: Catalog,
    scratch: str,
    may_be_linked: bool = True,
) -> tuple[Published, RecordedWheel]:
    """Returns its line of the catalog's index, and its record.

    `scratch` is an empty folder. `may_be_linked` says whether another op package may link its
    libraries, as metatomic-torch links metatensor-torch's. Their exports are then all kept.
    """
    root, chosen = FetchingRoot(scratch, [remote]), remote.wheel
    if root.libraries:
        root.fetch_all(remote)
    version = str(release.version)
    wheel = Wheel(chosen.file_name, scratch, release.name, version, chosen.tags, root.libraries)
    with Session(root, tuple(catalog.frameworks), catalog) as session:
        source = Shelf().add(wheel, session.environments.of_wheel(root.site), wheel.path)
        packages = [package for package in session.discover(source).packages if package.framework]
        entry = release.entry(remote.requirements())._replace(has_ops=bool(packages))
        packages = packages or session.discover(source, every_library=True).packages
    if len(packages) > 1 and entry.has_ops:
        raise FetchError("its RECORD does not list its libraries")
    if len(packages) != 1:
        return entry, RecordedWheel(chosen.tag, [], RecordedUsage(), {})

    (package,) = packages
    package.files.is_plain = not entry.has_ops
    reading = package.usage.reading(others=partial(_candidate_facts, catalog))
    names = {os.path.basename(file.path) for file in source.files}
    for module, _ in package.opened_libraries:
        if module.soname:
            names.add(module.soname)
    usage = record_usage(package.usage, reading, sorted(package.files.libraries), names)
    texts = _texts_to_look_for(names, reading)
    ops = {library.file for library in package.libraries if library.op_of}
    namespaces: set[str] = set()
    for framework in catalog.frameworks:
        namespaces.update(framework.namespaces)
    libraries = []
    for member, file in zip(sorted(wheel.libraries), source.files):
        libraries.append(_library(member, file, root, texts, namespaces if file in ops else None))
    kept = _files_that_name_its_build(package, catalog)
    libraries = _without_unused_exports(libraries, may_be_linked)
    record = RecordedWheel(chosen.tag, libraries, usage, kept)
    return entry._replace(kernels=package.kernels.stored()), record


def _texts_to_look_for(library_names: set[str], reading: Reading) -> list[str]:
    """Returns the strings that a check may seek among a library's constants."""
    texts = set(SIGNS_OF_NUMPY)
    for name in library_names:
        texts.update(signs_of_library(name))
    for operator in reading.subjects(Ask.NO_OPERATOR):
        texts.update(signs_of_operator(operator))
    return sorted(texts)


def _files_that_name_its_build(package: OpPackage, catalog: Catalog) -> dict[str, str]:
    kept = {}
    for convention in catalog.conventions:
        inside = f"{package.top}/{convention.file}"
        if convention.file and (text := package.root.read_text(f"{package.site}/{inside}")):
            kept[inside] = text
    if cuda := package.files.cuda_version:
        kept[f"{package.top}/version.py"] = f"+cu{cuda.replace('.', '')}"
    return kept


def _candidate_facts(catalog: Catalog) -> Candidates:
    candidates: dict[str, Sequence[str]] = {}
    for framework in catalog.frameworks:
        candidates.update(catalog.candidate_facts(framework))
    return candidates


def _library(
    member: str, file: LibraryFile, root: Root, texts: Sequence[str], namespaces: set[str] | None
) -> RecordedLibrary:
    """A check may look for `texts` among its constants. Only an op is given `namespaces`."""
    opened = root.open_library(file.path)
    if isinstance(opened, _core.Refusal):
        return RecordedLibrary(member, refusal=[opened.kind.name, opened.reason])
    headers, has_static_tls, imports, exports, tables = opened.record()

    def may_be_hosts(base: tuple[str, bool]) -> bool:
        """As csrc/vtables/compare.cpp decides which bases to look for in the host."""
        namespace = _core.outer_namespace(base[0])
        return (
            namespaces is not None and namespace != "std" and (base[1] or namespace in namespaces)
        )

    compared = []
    for name, bases, *rest in tables:
        if kept := list(filter(may_be_hosts, bases)):
            compared.append((name, kept, *rest))
    constants = [text for text, is_held in zip(texts, opened.holds(texts)) if is_held]
    toolchain = read_toolchain(root, file.path)
    return RecordedLibrary(
        member, headers, has_static_tls, imports, exports, compared, constants, toolchain
    )


def _without_unused_exports(
    libraries: Sequence[RecordedLibrary], may_be_linked: bool
) -> list[RecordedLibrary]:
    """A check asks a library only for its package's imports, its own slots, and its entry point."""
    imported: set[str] = set()
    for library in libraries:
        imported.update(name for name, *_ in library.imports)
    pruned = []
    for library in libraries:
        is_named_for_linking = os.path.basename(library.member).startswith("lib")
        if may_be_linked and is_named_for_linking and not is_vendored(library.member):
            pruned.append(library)
            continue
        own_slots: set[str] = set()
        for _, _, slots, is_exact, _ in library.tables:
            if not is_exact:
                own_slots.update(slots)
        exports = []
        for name, version in library.exports:
            if (
                name in imported
                or name in own_slots
                or name.startswith(("PyInit_", "PyModExport_"))
            ):
                exports.append((name, version))
        pruned.append(library._replace(exports=exports))
    return pruned
