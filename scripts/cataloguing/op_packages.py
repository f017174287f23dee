"""Records what each release of an op package needs, in the package's `.ops` file."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from abicheck_ops import _core
from abicheck_ops.abi.numpy import SIGNS_OF_NUMPY
from abicheck_ops.abi.toolchain import read_toolchain
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.op_records import (
    OpRecords,
    RecordedLibrary,
    RecordedWheel,
    encode_op_records,
)
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import LibraryFile, Shelf
from abicheck_ops.environments.wheels import Wheel
from abicheck_ops.files.atomic import write_atomically
from abicheck_ops.files.root import Root
from abicheck_ops.imports.reading import Ask, Candidates
from abicheck_ops.imports.recorded_usage import RecordedUsage, record_usage
from abicheck_ops.packages.native_mentions import signs_of_library
from abicheck_ops.session import Session
from abicheck_ops.trials.forecasting import signs_of_operator
from cataloguing.index import Index, Release
from cataloguing.listing import Listing, entry_for, in_order
from cataloguing.unpacking import FetchingRoot, requirements_of


def add_op_releases(
    releases: Sequence[Release],
    python: str,
    catalog: Catalog,
    index: Index,
    listing: Listing,
    reading: Callable[[Release], AbstractContextManager[None]],
) -> None:
    """They are of one package. `reading` is entered for each, and may swallow its failure."""
    added = []
    for release in releases:
        with reading(release), tempfile.TemporaryDirectory() as scratch:
            added.append(_read(release, python, catalog, index, Path(scratch)))
    if added:
        name = releases[0].name
        path = str(listing.folder / f"{name}.ops")
        held = [entry for entry in listing.of(name) if entry.is_read]
        earlier = OpRecords(Root(), path) if held else None
        wheels = [(entry, earlier.wheel(entry)) for entry in held if earlier] + added
        write_atomically(path, encode_op_records(sorted(wheels, key=lambda it: in_order(it[0]))))
        listing.save([entry for entry, _ in added])


def _read(
    release: Release, python: str, catalog: Catalog, index: Index, scratch: Path
) -> tuple[Published, RecordedWheel]:
    chosen = release.wheel_for(python)
    remote = index.open(chosen, is_op=True)
    root = FetchingRoot(scratch, [remote])
    if root.libraries:
        root.fetch_all()
    name, version = release.name, str(release.version)
    wheel = Wheel(remote.file_name, str(scratch), name, version, chosen.tags, root.libraries)
    with Session(root, tuple(catalog.frameworks), catalog) as session:
        source = Shelf().add(wheel, session.environments.of_wheel(root.site), wheel.path)
        packages = session.discover(source).packages
    ops = {library.file for package in packages for library in package.libraries if library.op_of}
    entry = entry_for(release, requirements_of(remote, scratch))._replace(has_ops=bool(ops))
    if not ops:
        return entry, RecordedWheel(chosen.tag, [], RecordedUsage(), {})

    (package,) = packages
    reading = package.usage.reading(others=partial(_candidate_facts, catalog))
    entry = entry._replace(kernels=package.kernels.stored())
    opened = [root.open_library(file.path) for file in source.files]
    modules = [module for module in opened if isinstance(module, _core.Module)]
    names = {os.path.basename(file.path) for file in source.files}
    names |= {module.soname for module in modules if module.soname}
    usage = record_usage(package.usage, reading, sorted(package.files.libraries), names)
    texts = [
        *SIGNS_OF_NUMPY,
        *(sign for name in names for sign in signs_of_library(name)),
        *(
            sign
            for operator in reading.subjects(Ask.NO_OPERATOR)
            for sign in signs_of_operator(operator)
        ),
    ]
    namespaces = {name for framework in catalog.frameworks for name in framework.namespaces}
    libraries = [
        _library(member, file, root, sorted(set(texts)), namespaces if file in ops else None)
        for member, file in zip(sorted(wheel.libraries), source.files)
    ]
    records = (f"{package.top}/{it.file}" for it in catalog.conventions if it.file)
    kept = {inside: text for inside in records if (text := root.read_text(f"{root.site}/{inside}"))}
    if cuda := package.files.cuda_version:
        kept[f"{package.top}/version.py"] = f"+cu{cuda.replace('.', '')}"
    return entry, RecordedWheel(chosen.tag, _without_unused_exports(libraries), usage, kept)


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

    compared = [
        (name, kept, *rest)
        for name, bases, *rest in tables
        if (kept := list(filter(may_be_hosts, bases)))
    ]
    constants = [text for text, is_held in zip(texts, opened.holds(texts)) if is_held]
    toolchain = read_toolchain(root, file.path)
    return RecordedLibrary(
        member, headers, has_static_tls, imports, exports, compared, constants, toolchain
    )


def _without_unused_exports(libraries: Sequence[RecordedLibrary]) -> list[RecordedLibrary]:
    """A check asks a library only for its package's imports, its own slots, and its entry point."""
    imported = {name for library in libraries for name, *_ in library.imports}
    pruned = []
    for library in libraries:
        slots = {
            slot for _, _, slots, is_exact, _ in library.tables if not is_exact for slot in slots
        }
        exports = [
            (name, version)
            for name, version in library.exports
            if name in imported or name in slots or name.startswith(("PyInit_", "PyModExport_"))
        ]
        pruned.append(library._replace(exports=exports))
    return pruned
