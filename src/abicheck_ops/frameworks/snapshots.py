"""Reads and writes snapshot files, which hold the catalog's builds too.

A snapshot keeps what the loader needs of each library that a framework's import loads, so that
ops can be tried on a build without its files. It is a zip archive of a JSON manifest, which has
one `BuildRecord` for each build, and of the core's store of symbol names.
"""

from __future__ import annotations

import io
import json
import os
import threading
import zipfile
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from abicheck_ops import _core
from abicheck_ops.errors import InputError
from abicheck_ops.files.archives import ZIP_ERRORS, open_zip
from abicheck_ops.files.atomic import write_atomically
from abicheck_ops.files.manylinux import OLDEST_TAG
from abicheck_ops.files.root import Root
from abicheck_ops.files.views import WheelPlatform
from abicheck_ops.frameworks.build import Build, Imported, channel_of
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.importer import assumed_interpreter
from abicheck_ops.gpu.device_code import Kernels, stored_kernels
from abicheck_ops.loader.process import ASSUMED, Process, Supplied, assume
from abicheck_ops.loader.search import Loaded
from abicheck_ops.progress import Progress
from abicheck_ops.result import Host
from abicheck_ops.versions import Release

FORMAT = 1
_MANIFEST, _INDEX = "abicheck-snapshot.json", "index"
_LARGEST_MEMBER = 32 << 20
_MOST_UNPACKED = 1 << 30
# What parsing raises for a manifest that is not as `write_snapshot` writes it.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
_T = TypeVar("_T")


class StoredLibrary(NamedTuple):
    module: int  # its number in the store
    path: str
    names: tuple[str, ...]  # that it was loaded under
    role: str  # "program", "global" or "local"


class BuildRecord(NamedTuple):
    """What a snapshot's manifest holds of one build."""

    host: Host
    origin: str
    architecture: int
    libraries: tuple[StoredLibrary, ...]  # in load order
    kernels: Kernels | None = None  # The catalog has them in its index instead.


# Reading


class _Members:
    """Reads a snapshot's members. The store calls `block` from its threads, as long as it lives."""

    def __init__(self, root: Root, path: str) -> None:
        self._path = path
        self._archive = open_zip(root, path, "snapshot")
        self._lock = threading.Lock()
        self.names = self._archive.namelist()
        sizes = [member.file_size for member in self._archive.infolist()]
        if max(sizes, default=0) > _LARGEST_MEMBER or sum(sizes) > _MOST_UNPACKED:
            raise InputError(path, "it unpacks to more than any snapshot does")

    def read(self, name: str) -> bytes:
        try:
            with self._lock:
                member = self._archive.open(name)
            try:
                return member.read(_LARGEST_MEMBER)
            finally:
                with self._lock:
                    member.close()
        except (KeyError, *ZIP_ERRORS) as error:
            raise InputError(self._path, f"the snapshot is damaged: {error}") from error

    def block(self, number: int) -> bytes:
        return self.read(f"names/{number}")


def is_snapshot(root: Root, path: str) -> bool:
    """Whether a file has the form of one, whatever it is called."""
    return root.is_file(path) and zipfile.is_zipfile(root.locate(path))


class Snapshot:
    def __init__(
        self,
        root: Root,
        path: str,
        frameworks: Sequence[Framework],
        source: Literal["snapshot", "catalog"] = "snapshot",
    ) -> None:
        self.path = path
        members = _Members(root, path)
        by_key = {framework.key: framework for framework in frameworks}
        if _MANIFEST not in members.names:
            raise InputError(path, "it is neither an abicheck snapshot nor named like a wheel")
        self._modules: dict[int, _core.Module] = {}
        self.records: list[BuildRecord] = []
        try:
            manifest = json.loads(members.read(_MANIFEST))
            version = _format_version(path, manifest)
            self.store = _core.Store(members.read(_INDEX), members.block)
            for host in _typed(manifest["hosts"], list):
                self.records.append(_parse_host(host, by_key, source))
            if version < 1 or not self.records:
                raise ValueError("its manifest describes no host")
            if source == "snapshot":
                self._verify()
        except _MALFORMED as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(path, f"the snapshot is damaged: {cause}") from error
        self.builds: list[Build] = []
        for record in self.records:
            framework = by_key[record.host.framework]
            self.builds.append(stored_build(framework, record, self.module, self.store.forget))

    def _verify(self) -> None:
        """Reads everything once, so that damage does not wait for the lookup that meets it."""
        self.store.verify()
        self.store.forget()
        for record in self.records:
            for library in record.libraries:
                self.module(library.module)

    def module(self, number: int) -> _core.Module:
        if number not in self._modules:
            self._modules[number] = _core.StoredModule(self.store, number)
        return self._modules[number]


def _format_version(path: str, manifest: Any) -> int:
    version = _typed(manifest["format"], int)
    if version > FORMAT:
        raise InputError(
            path,
            f"it is a snapshot of format {version}, from a newer abicheck; "
            f"upgrade this one, which reads up to format {FORMAT}",
        )
    return version


def _parse_host(
    host: Any, known: Collection[str], source: Literal["snapshot", "catalog"]
) -> BuildRecord:
    if host["framework"] not in known:
        raise ValueError(f"it is of {host['framework']!r}, which this abicheck does not know")
    info = Host(
        host["framework"],
        _typed(host["name"], str),
        _typed(host["version"], str),
        source,
        _optional(host["abseil"], str),
        _optional(host["cxx11_abi"], bool),
        _typed(host["cxx_standard"], int),
        _typed(host["accelerator"], str),
        _strings(host["compile_flags"]),
        _strings(host["link_flags"]),
    )
    libraries = tuple(map(_parse_library, _typed(host["libraries"], list)))
    if not libraries:
        raise ValueError("a host in its manifest has no libraries")
    kernels = None
    if "device_code" in host:
        kernels = stored_kernels(_typed(host["device_code"], dict))
    origin, machine = _typed(host["origin"], str), _typed(host["machine"], int)
    return BuildRecord(info, origin, machine, libraries, kernels)


def _parse_library(library: Any) -> StoredLibrary:
    return StoredLibrary(
        _typed(library["module"], int),
        _typed(library["path"], str),
        _strings(library["names"]),
        _typed(library["role"], str),
    )


def _typed(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"its manifest has a {type(value).__name__} for a {kind.__name__}")
    return value


def _optional(value: object, kind: type[_T]) -> _T | None:
    return None if value is None else _typed(value, kind)


def _strings(values: object) -> tuple[str, ...]:
    return tuple(_typed(value, str) for value in _typed(values, list))


def stored_build(
    framework: Framework,
    record: BuildRecord,
    module: Callable[[int], _core.Module],
    forget: Callable[[], None],
) -> Build:
    host, contents = record.host, _StoredContents(record, module, forget)
    channel = channel_of(framework, host.name, record.origin, host.accelerator, record.architecture)
    release = Release(host.name, host.version, channel)
    return Build(framework, release, record.architecture, contents, host.source, record.origin)


class _StoredContents(NamedTuple):
    record: BuildRecord
    module: Callable[[int], _core.Module]
    forget: Callable[[], None]

    def release_memory(self) -> None:
        if self.record.host.source == "snapshot":  # The catalog's builds all share one store.
            self.forget()

    def describe(self) -> Host:
        return self.record.host

    def kernels(self) -> Kernels | None:
        return self.record.kernels

    def load(self, root: Root) -> Imported:
        record = self.record
        stored = {}
        by_name = {}
        program = None
        for library in record.libraries:
            supplied = Supplied(self.module(library.module), library.path, record.host.source)
            for name in library.names:
                by_name[name] = supplied
            if library.role != "program":
                stored[library] = supplied
            elif program is None:
                program = supplied
        program = program or assumed_interpreter()
        process = Process(program, root, record.architecture, by_name.get, assume)
        before = len(process.loaded)
        for library, (module, path, _) in stored.items():
            process.commit(process.plan(module, path, root, assume), library.role == "global")
        return Imported(process, process.loaded[before:])


# Writing


def capture_root(build: Build, machine: Root) -> Root:
    """Returns the Root to import a build in. A wheel's snapshot must not depend on this machine."""
    if build.source == "wheel":
        return WheelPlatform(machine, [os.path.dirname(build.folder)], OLDEST_TAG)
    return build.environment.root if build.environment else machine


def capture(build: Build, root: Root, writer: _core.StoreWriter, progress: Progress) -> BuildRecord:
    """Adds the libraries that a build's import loads to `writer`, and returns its record."""
    process = build.imported(root).process
    kept = [library for library in process.loaded if _is_kept(library, process)]
    libraries = []
    for done, library in enumerate(kept):
        progress(f"reading {build}", done, len(kept))
        try:
            number = writer.add(library.module)
        except _core.DamagedError as error:
            raise InputError(library.path, str(error)) from error
        path = os.path.normpath(library.path)
        if build.source == "wheel":
            path = os.path.relpath(path, os.path.dirname(build.folder))
        sonames, role = _sonames(library, process), _role(library, process)
        libraries.append(StoredLibrary(number, path, sonames, role))
    progress("", len(kept), len(kept))
    return BuildRecord(
        build.host, build.origin, build.architecture, tuple(libraries), build.kernels
    )


def _is_kept(library: Loaded, process: Process) -> bool:
    if library.how == ASSUMED:
        return False
    # With no interpreter, the system's libraries will be those of the checking machine.
    return process.has_interpreter or not library.is_system


def _sonames(library: Loaded, process: Process) -> tuple[str, ...]:
    sonames = []
    for name, loaded in process.names.items():
        if loaded is library and "/" not in name:
            sonames.append(name)
    return tuple(sorted(sonames))


def _role(library: Loaded, process: Process) -> str:
    if library is process.program:
        return "program"
    return "global" if library in process.global_scope else "local"


def write_snapshot(path: str, writer: _core.StoreWriter, records: Sequence[BuildRecord]) -> int:
    """Writes builds whose module numbers are the writer's, and returns the file's size.

    Equal builds give equal bytes.
    """
    order = []
    for record in records:
        for library in record.libraries:
            order.append(library.module)
    numbers = {old: new for new, old in enumerate(order)}
    index, blocks = writer.finish(order)
    manifest = {"format": FORMAT, "hosts": [_format_host(record, numbers) for record in records]}
    members = {_MANIFEST: json.dumps(manifest, indent=1).encode(), _INDEX: index}
    for number, block in enumerate(blocks):
        members[f"names/{number}"] = block
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED, 9)
    write_atomically(path, buffer.getvalue())
    return buffer.tell()


def _format_host(record: BuildRecord, numbers: dict[int, int]) -> dict[str, object]:
    info = record.host
    libraries = []
    for library in record.libraries:
        libraries.append(library._replace(module=numbers[library.module])._asdict())
    host: dict[str, object] = {
        "framework": info.framework,
        "name": info.name,
        "version": info.version,
        "abseil": info.abseil,
        "cxx11_abi": info.cxx11_abi,
        "cxx_standard": info.cxx_standard,
        "accelerator": info.accelerator,
        "compile_flags": [flag for flag in info.compile_flags if not flag.startswith("-I")],
        "link_flags": [flag for flag in info.link_flags if not flag.startswith("-L")],
        "origin": record.origin,
        "machine": record.architecture,
        "libraries": libraries,
    }
    if record.kernels:
        host["device_code"] = record.kernels.stored()
    return host
