"""Reads a wheel as a Stack. It unpacks only as much as a check reads."""

from __future__ import annotations

import os
import re
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack

from packaging.tags import Tag, parse_tag

from abicheck_ops import _core
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.stack import HostSource, Shelf, Stack
from abicheck_ops.environments.wheels import SITE, Wheel, WheelTags, place_of
from abicheck_ops.errors import InputError
from abicheck_ops.files.archives import ZIP_ERRORS, extract, open_zip, remove_unpacked
from abicheck_ops.files.root import LARGEST_TEXT, Root
from abicheck_ops.progress import Progress
from abicheck_ops.versions import normalise

TEXT_SUFFIXES = (".py", "/metadata.json", "/version.h", "/TorchConfig.cmake")
_SHARED_OBJECT = re.compile(rb"\x7fELF.{12}\x03\x00", re.DOTALL)  # e_type is ET_DYN
_SMALLEST_LIBRARY = 1024
_MOST_UNPACKED = 32 << 30
_MOST_TEXT = 256 << 20
_MOST_MEMBERS = 15_000
# Libraries pack about 5 to 1. A wheel may do far better only while it is small.
_BOMB_SIZE, _BOMB_RATIO = 3 << 29, 100


class WheelReader:
    """Unpacks each wheel once, into a folder that `cleanup` deletes."""

    def __init__(self, finder: EnvironmentFinder, cleanup: ExitStack, progress: Progress) -> None:
        self._finder = finder
        self._cleanup = cleanup
        self._progress = progress
        self._wheels: dict[str, Wheel] = {}

    def read(self, path: str, shelf: Shelf) -> Stack:
        if path not in self._wheels:
            self._wheels[path] = self._unpack(path)
        wheel = self._wheels[path]
        libraries = shelf.add(wheel, self._finder.of_wheel(wheel.site), path)
        return Stack(
            path,
            libraries.target,
            [libraries],
            host_sources=list(HostSource),
            is_installed=False,
            is_portable=True,
        )

    def _unpack(self, path: str) -> Wheel:
        root = self._finder.root
        try:
            folder = tempfile.mkdtemp(prefix="abicheck-")
        except OSError as error:
            cause = f"it cannot be unpacked; set $TMPDIR to a writable folder ({error.strerror})"
            raise InputError(path, cause) from error
        self._cleanup.callback(remove_unpacked, folder)
        return unpack(root, path, root.real_path(folder), self._progress)


def unpack(root: Root, path: str, prefix: str, progress: Progress) -> Wheel:
    """Unpacks a wheel's libraries, metadata and Python files to where an installer puts them."""
    with open_zip(root, path, "wheel") as archive:
        places = {member: place_of(path, member.filename) for member in archive.infolist()}
        metadata = _metadata_folder(path, places.values())
        binaries = [member for member in places if _may_be_library(archive, member)]
        texts = [member for member in places if _is_wanted_text(member, bool(binaries))]
        require_plausible(path, root.size(path) or 0, binaries, texts)
        files = {member: os.path.join(prefix, places[member]) for member in (*binaries, *texts)}
        _extract_all(path, archive, files, progress)

    libraries = {}
    for member in binaries:
        if not _is_program(root, files[member]):
            libraries[member.filename] = files[member]
    folder_name = os.path.basename(metadata)
    name = normalise(folder_name.partition("-")[0])
    version = folder_name.removesuffix(".dist-info").partition("-")[2]
    tags = _tags(path, root.read_text(os.path.join(prefix, metadata, "WHEEL")))
    return Wheel(path, prefix, name, version, WheelTags(tags), libraries)


def _metadata_folder(path: str, places: Iterable[str]) -> str:
    for place in places:
        if re.fullmatch(rf"{SITE}/[^/]+\.dist-info/(WHEEL|METADATA)", place):
            return os.path.dirname(place)
    raise InputError(path, "it is not a wheel: it has no .dist-info folder")


def _extract_all(
    path: str, archive: zipfile.ZipFile, files: dict[zipfile.ZipInfo, str], progress: Progress
) -> None:
    total = _unpacked_size(files)
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        progress(f"unpacking {os.path.basename(path)}", done, total)

    for member, file in files.items():
        try:
            extract(archive, member, file, advance)
        except ZIP_ERRORS as error:
            cause = f"its member {member.filename} cannot be unpacked: {error}"
            raise InputError(path, cause) from error
    advance(total - done)


def _unpacked_size(members: Iterable[zipfile.ZipInfo]) -> int:
    return sum(member.file_size for member in members)


def _is_wanted_text(member: zipfile.ZipInfo, has_libraries: bool) -> bool:
    is_metadata = re.fullmatch(r"[^/]+\.dist-info/[A-Z]+", member.filename)
    is_source = has_libraries and member.filename.endswith(TEXT_SUFFIXES)
    return bool(is_metadata or is_source) and member.file_size <= LARGEST_TEXT


def _may_be_library(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    """Whether a member is named as a library or starts as one, since `dlopen` takes any name."""
    name = os.path.basename(member.filename)
    if _core.is_library_name(name):
        return True
    if member.file_size < _SMALLEST_LIBRARY or name.endswith((*TEXT_SUFFIXES, ".h", ".debug")):
        return False
    try:
        with archive.open(member) as file:
            return bool(_SHARED_OBJECT.match(file.read(18)))
    except ZIP_ERRORS:
        return True  # Unpacking it will name the damage.


def _is_program(root: Root, path: str) -> bool:
    if _core.is_library_name(os.path.basename(path)):
        return False
    opened = root.open_library(path)
    return isinstance(opened, _core.Module) and opened.executable


def require_plausible(
    path: str, packed_size: int, binaries: list[zipfile.ZipInfo], texts: list[zipfile.ZipInfo]
) -> None:
    binary, text = _unpacked_size(binaries), _unpacked_size(texts)
    most = min(_MOST_UNPACKED, max(_BOMB_SIZE, _BOMB_RATIO * packed_size))
    if binary > most or text > _MOST_TEXT:
        raise InputError(
            path, f"it would unpack to {(binary + text) / 1e9:.1f} GB, like a zip bomb"
        )
    if len(binaries) + len(texts) > _MOST_MEMBERS:
        raise InputError(path, f"it holds over {_MOST_MEMBERS:,} libraries and Python files")


def _tags(path: str, wheel_file: str) -> frozenset[Tag]:
    """Returns the tags in a wheel's name, as installers do, or if it was renamed those in WHEEL."""
    tag = r"[\w.]{1,200}-[\w.]{1,200}-[\w.]{1,400}"
    named = re.search(rf"-\d[^-]*-({tag})(?: ?\(\d+\))?\.whl(?:\.\d+)?$", os.path.basename(path))
    recorded = re.findall(rf"^Tag: *({tag})", wheel_file, re.MULTILINE)
    try:
        return frozenset().union(*map(parse_tag, [named[1]] if named else recorded[:20]))
    except ValueError as error:
        raise InputError(path, f"its tag is invalid: {error}") from error
