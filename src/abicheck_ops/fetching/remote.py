"""Reads the members of a published wheel, and as little else of it as the server allows."""

from __future__ import annotations

import hashlib
import mmap
import os
import re
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import IO, Any

import requests
from elftools.common.exceptions import ELFError
from isal import isal_zlib
from remotezip import RemoteFetcher, RemoteZip, RemoteZipError

from abicheck_ops import _core
from abicheck_ops.environments.unpacking import TEXT_SUFFIXES, require_plausible
from abicheck_ops.errors import InputError
from abicheck_ops.fetching.client import LARGEST_PAGE, Client, host_of
from abicheck_ops.fetching.index import WORTH_RANGES, FetchError, PublishedWheel, local_path
from abicheck_ops.fetching.slim import parts_to_keep
from abicheck_ops.files.archives import ZIP_ERRORS
from abicheck_ops.files.root import LARGEST_TEXT

LARGEST_WHEEL = 8 << 30  # PyTorch for ROCm has 5 GB.

_CHUNK = 1 << 20
_AS_IT_IS = {"Accept-Encoding": "identity"}  # A range of a recompressed file is of no use.
_WORTH_A_NEW_REQUEST = 1 << 18  # A shorter gap between two members is read through.
_DAMAGE: Any = (*ZIP_ERRORS, RemoteZipError, isal_zlib.error)
_METADATA = re.compile(r"[^/]+\.dist-info/(METADATA|RECORD|WHEEL)")

Contents = tuple[int, list[tuple[int, bytes]]]  # a member's size, and pieces of it by their offsets


def is_library(member: str) -> bool:
    return _core.is_library_name(os.path.basename(member))


def may_be_opened(member: str) -> bool:
    """Whether a check may read this member of a wheel."""
    return is_library(member) or member.endswith(TEXT_SUFFIXES) or bool(_METADATA.fullmatch(member))


class _Ranges(RemoteFetcher):  # type: ignore[misc]
    """Many servers take neither a HEAD request nor a range from the end, so it is told the size."""

    def __init__(self, url: str, client: Client, size: int) -> None:
        super().__init__(url, client, support_suffix_range=False, headers=_AS_IT_IS)
        self._size = size

    def get_file_size(self) -> int:
        return self._size

    def fetch(self, data_range: tuple[int, int | None], stream: bool = False) -> Any:
        first, last = data_range
        if not stream and last is not None and last - first > LARGEST_PAGE:
            raise FetchError(f"its list of members has over {LARGEST_PAGE >> 20} MiB")
        return super().fetch(data_range, stream)

    def _request(self, options: dict[str, Any]) -> tuple[Any, str]:
        """remotezip would hide which failure it was."""
        with self._session.explaining(self._url):
            body, span = super()._request(options)
        if not span.endswith(f"/{self._size}"):
            raise FetchError("it changed on the server while it was being read")
        return body, span


class RemoteWheel(ExitStack):
    """`is_op` says whether its libraries are ops, of which more is kept than of a framework's.

    `advance` is told the size of each piece that is read.
    """

    def __init__(
        self,
        wheel: PublishedWheel,
        client: Client,
        is_op: bool,
        advance: Callable[[int], None] = lambda size: None,
    ) -> None:
        super().__init__()
        self.wheel = wheel
        self._client = client
        self._is_op = is_op
        self._advance = advance

    @cached_property
    def members(self) -> list[str]:
        """In the order in which the archive holds them."""
        return [entry.filename for entry in self._entries if not entry.is_dir()]

    @cached_property
    def digest(self) -> str:
        """Tells this wheel from any other, by the checksums of its members."""
        sums = [(entry.filename, entry.CRC, entry.file_size) for entry in self._entries]
        return hashlib.sha256(repr(sums).encode(errors="replace")).hexdigest()

    @property
    def library_sizes(self) -> dict[str, int]:
        libraries = [entry for entry in self._entries if is_library(entry.filename)]
        return {entry.filename: entry.file_size for entry in libraries}

    def requirements(self) -> list[str]:
        """Returns its Requires-Dist lines."""
        text = None
        if (
            self.wheel.has_metadata
            and "_archive" not in vars(self)
            and not local_path(self.wheel.url)
        ):
            answer = self._client.read(re.sub(r"\.whl(?=$|[?#])", ".whl.metadata", self.wheel.url))
            text = answer[0] if answer else None
        if text is None:
            pattern = re.compile(r"[^/]+\.dist-info/METADATA")
            member = next(filter(pattern.fullmatch, self.members), None)
            if member is None:
                raise FetchError("it is not a wheel: it has no .dist-info folder")
            text = self.contents(member)[1][0][1]
        headers = re.split(r"\r?\n\r?\n", text.decode(errors="replace"), maxsplit=1)[0]
        return re.findall(r"^Requires-Dist: (.*?)\r?$", headers, re.MULTILINE)

    def expect(self, members: Sequence[str]) -> None:
        """Says that these will be read in order, so that one request can serve neighbours."""
        if not isinstance(self._archive, RemoteZip):
            return
        wanted, sizes = set(members), {}
        run_end = following = gap_end = self._archive.start_dir
        for entry in reversed(self._entries):
            start, end = entry.header_offset, following
            if entry.filename in wanted:
                if gap_end - end > _WORTH_A_NEW_REQUEST or gap_end == self._archive.start_dir:
                    run_end = end
                end, gap_end = run_end, start
            sizes[start], following = end - start, start
        self._archive.fp.set_position_to_size(sizes)

    def extract(self, member: str, target: str) -> None:
        """Writes a member. A library is a sparse file, with only the parts that abicheck reads."""
        size, pieces = self.contents(member)
        with open(target, "wb") as file:
            for offset, data in pieces:
                file.seek(offset)
                file.write(data)
            file.truncate(size)

    def contents(self, name: str) -> Contents:
        member = self._archive.getinfo(name)
        with self._explaining(), self._archive.open(member) as source:
            if member.compress_type == zipfile.ZIP_DEFLATED:  # Inflating is most of a run.
                vars(source)["_decompressor"] = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS)
            start = self._read(source)
            if not (is_library(name) and start.startswith(b"\x7fELF")):
                whole = start + source.read(LARGEST_TEXT)
                return len(whole), [(0, whole)]
            with closing(mmap.mmap(-1, member.file_size, mmap.MAP_PRIVATE)) as image:
                image.write(start)
                while chunk := self._read(source):
                    image.write(chunk)
                try:
                    spans = parts_to_keep(image, self._is_op)
                except (ELFError, struct.error, OverflowError, ValueError):
                    spans = [(0, len(image))]  # The check will say how it is damaged.
                return len(image), [(first, image[first:end]) for first, end in spans]

    def _read(self, source: IO[bytes]) -> bytes:
        self._client.transport.raise_if_stopped()
        chunk = source.read(_CHUNK)
        self._advance(len(chunk))
        return chunk

    # Opening it

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            with self._client.explaining(self.wheel.url):
                try:
                    yield
                except (requests.RequestException, InputError):
                    raise
                except _DAMAGE as error:
                    raise FetchError(f"it is damaged, or is not a wheel ({error})") from error
        except InputError as error:
            raise FetchError(error.message) from error

    @cached_property
    def _entries(self) -> list[zipfile.ZipInfo]:
        return sorted(self._archive.infolist(), key=lambda entry: entry.header_offset)

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        with self._explaining():
            archive, size = self._open()
            self.enter_context(archive)
            opened = [entry for entry in archive.infolist() if may_be_opened(entry.filename)]
            if {entry.compress_type for entry in opened} - {
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            }:
                raise FetchError("it is not packed with deflate, as a wheel must be")
            libraries = [entry for entry in opened if is_library(entry.filename)]
            texts = [entry for entry in opened if not is_library(entry.filename)]
            require_plausible(self.wheel.file_name, size, libraries, texts)
        return archive

    def _open(self) -> tuple[zipfile.ZipFile, int]:
        url, root = self.wheel.url, self._client.root
        if path := local_path(url):
            if not root.is_file(path):
                raise FetchError(f"there is no file {path}")
            file = self.enter_context(root.open(path))
            size = self._verify(iter(lambda: file.read(_CHUNK), b""), lambda chunk: None)
            return zipfile.ZipFile(file), size
        is_small = self.wheel.size is not None and self.wheel.size < WORTH_RANGES
        reply = self._get({} if is_small or self.wheel.must_be_hashed else {"Range": "bytes=0-0"})
        if reply.status_code == requests.codes.partial_content:
            total = reply.headers.get("Content-Range", "").rpartition("/")[2]
            next(reply.iter_content(_CHUNK), None)  # This frees the connection for the next range.
            is_large = total.isdecimal() and self._plausible(int(total)) >= WORTH_RANGES
            if is_large and not self.wheel.must_be_hashed:
                ranges = _Ranges(url, self._client, int(total))
                return RemoteZip(url, fetcher=lambda *_, **__: ranges), int(total)
            reply = self._get({})
        if reply.headers.get("Content-Length", "").isdecimal():
            is_encoded = "Content-Encoding" in reply.headers
            self._plausible(int(reply.headers["Content-Length"]), is_exact=not is_encoded)
        copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        size = self._verify(reply.iter_content(_CHUNK), copy.write)
        return zipfile.ZipFile(copy), size

    def _get(self, headers: dict[str, str]) -> requests.Response:
        reply = self._client.get(self.wheel.url, headers={**_AS_IT_IS, **headers}, stream=True)
        self.enter_context(reply).raise_for_status()
        return reply

    def _plausible(self, size: int, is_exact: bool = True) -> int:
        if size > LARGEST_WHEEL:
            raise FetchError(f"it has over {LARGEST_WHEEL >> 30} GiB, which no real wheel has")
        expected = self.wheel.size
        if expected is not None and (size > expected or (is_exact and size < expected)):
            found = f"{size:,}" if is_exact else "more"
            host = host_of(self.wheel.url)
            raise FetchError(f"it should have {expected:,} bytes, and {host} has {found}")
        return size

    def _verify(self, chunks: Iterator[bytes], keep: Callable[[bytes], object]) -> int:
        """Reads a whole wheel, and returns its size."""
        digest, size = hashlib.sha256(), 0
        for chunk in chunks:
            self._client.transport.raise_if_stopped()
            self._advance(len(chunk))
            digest.update(chunk)
            keep(chunk)
            size = self._plausible(size + len(chunk), is_exact=False)
        if self.wheel.sha256 and digest.hexdigest() not in self.wheel.sha256.split():
            expected, found = self.wheel.sha256[:12], digest.hexdigest()[:12]
            raise FetchError(f"its SHA-256 should start {expected}, and starts {found}")
        return self._plausible(size)
