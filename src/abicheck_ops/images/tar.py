"""Reads a tar file once from start to end, and notices if it stops short.

A tar file is a series of members, each a header of 512 bytes and then its contents, padded to
a multiple of 512. Two blocks of zeros end it. What does not fit a header, such as a long name,
is the contents of an extra member just before it: GNU's `L` and `K`, or the records of PAX.
A sparse member stores only the regions that are not holes, with a map of them.

The standard library's tarfile takes a bad header for the end. It is also several times slower
for each member, so that an image past the limit on files would take minutes to refuse.
"""

from __future__ import annotations

import os
import struct
import zlib
from collections import deque
from collections.abc import Iterator
from typing import IO, NamedTuple

CHUNK = 1 << 20
FILE, HARD_LINK, SYMLINK, FOLDER = b"0", b"1", b"2", b"5"

_BLOCK = 512
_END = bytes(_BLOCK)
# name, mode, uid, gid, size, checksum, kind, link, magic, and the folders of a long name
_HEADER = struct.Struct("100s8s8s8s12s12x8sc100s6s82x155s12x")
_WITHOUT_CONTENTS = b"123456"  # links, devices, folders and FIFOs
_EXTENSIONS = b"LKxXg"
_OLD_SPARSE = b"S"
_LARGEST_HEADER = 4 * CHUNK  # with its extensions, which are held whole
_ADLER_MODULUS = 65521
_ACL_RECORDS = (b"SCHILY.acl.access", b"SCHILY.xattr.system.posix_acl_access")


class TarError(Exception):
    """Its text says how the tar file is damaged."""


class Member(NamedTuple):
    name: str
    kind: bytes
    mode: int
    uid: int
    gid: int
    size: int
    link: str
    has_acl: bool = False


class TarReader:
    """Iterates over the members. Each can be read until the next is asked for.

    With the `size` of a file that can seek, the members that are not read cost nothing.
    """

    def __init__(self, file: IO[bytes], size: int | None = None) -> None:
        self._file = file
        self._size = size
        self._left = 0  # of the member's stored bytes
        self._padding = 0
        self._header_room = _LARGEST_HEADER
        self._runs: deque[tuple[bool, int]] = deque()  # of a sparse member: is a hole, and length

    def __iter__(self) -> Iterator[Member]:
        while member := self._next():
            yield member
            if self._left or self._padding:
                self._skip_contents()
        if self._file.read(_BLOCK).strip(b"\0"):  # The end is two blocks of zeros, not one.
            raise TarError("bad header")
        while self._size is None and self._file.read(CHUNK):  # Checksums cover all the rest.
            pass

    def read(self, size: int) -> bytes:
        """Returns the member's next bytes. They are fewer than `size` only at its end."""
        if not self._runs:
            return self._read_stored(size)
        pieces = []
        while size and self._runs:
            is_hole, length = self._runs.popleft()
            taken = min(size, length)
            pieces.append(bytes(taken) if is_hole else self._read_stored(taken))
            size -= taken
            if taken < length:
                self._runs.appendleft((is_hole, length - taken))
        return b"".join(pieces)

    def readinto(self, buffer: memoryview) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _read_stored(self, size: int) -> bytes:
        size = min(size, self._left)
        data = self._file.read(size)
        if len(data) < size:
            raise EOFError
        self._left -= size
        return data

    def _skip_contents(self) -> None:
        if self._size is not None:
            if self._file.tell() + self._left > self._size:
                raise EOFError
            self._file.seek(self._left, os.SEEK_CUR)
            self._left = 0
        while self._left:
            self._read_stored(CHUNK)
        self._file.read(self._padding)  # umoci and some others leave out the last padding.
        self._padding = 0

    def _next(self) -> Member | None:
        records: dict[bytes, bytes] = {}
        self._header_room = _LARGEST_HEADER
        self._runs.clear()
        while True:
            block = self._file.read(_BLOCK)
            if _END.startswith(block):  # Some tools write no end, or no bytes for no members.
                if records:
                    raise EOFError
                return None
            member = _parse_header(block)
            self._left, self._padding = member.size, -member.size % _BLOCK
            if member.kind not in _EXTENSIONS:
                break
            self._spend_on_header(_BLOCK + member.size)
            _add_records(records, member.kind, self._read_stored(member.size))
            self._skip_contents()
        if member.kind == _OLD_SPARSE:
            member = self._as_old_sparse(member, block)
        if records:
            member = self._extended(member, records)
        return member

    def _spend_on_header(self, size: int) -> None:
        self._header_room -= size
        if self._header_room < 0:
            raise TarError("a header is too large")

    def _extended(self, member: Member, records: dict[bytes, bytes]) -> Member:
        name, kind, mode, uid, gid, size, link, _ = member
        if path := records.get(b"GNU.sparse.name") or records.get(b"path"):
            name = _text(path)
        if b"linkpath" in records:
            link = _text(records[b"linkpath"])
        if b"size" in records and kind not in _WITHOUT_CONTENTS:
            size = _natural(records[b"size"])
            self._left, self._padding = size, -size % _BLOCK
        if real_size := records.get(b"GNU.sparse.realsize") or records.get(b"GNU.sparse.size"):
            size = _natural(real_size)
            self._map_regions(self._sparse_map(records), size)
        uid = int(records.get(b"uid") or uid)
        gid = int(records.get(b"gid") or gid)
        has_acl = not records.keys().isdisjoint(_ACL_RECORDS)
        return Member(name, kind, mode, uid, gid, size, link, has_acl)

    # Sparse members. A map is the offset and the length of each stored region, in turn.

    def _sparse_map(self, records: dict[bytes, bytes]) -> list[int]:
        if b"GNU.sparse.map" in records:
            return list(map(_natural, records[b"GNU.sparse.map"].split(b",")))
        # The contents begin with a line that counts the regions, and then one for each number.
        lines: list[bytes] = []
        unfinished = b""
        while not lines or len(lines) <= 2 * _natural(lines[0]):
            self._spend_on_header(_BLOCK)
            *finished, unfinished = (unfinished + self._read_stored(_BLOCK)).split(b"\n")
            lines += finished
        return list(map(_natural, lines[1 : 1 + 2 * _natural(lines[0])]))

    def _as_old_sparse(self, member: Member, header: bytes) -> Member:
        """The map begins in the header, and goes on in more blocks while a flag says so."""
        fields, goes_on = bytearray(header[386:482]), header[482]
        while goes_on:
            self._spend_on_header(_BLOCK)
            block = self._file.read(_BLOCK).ljust(_BLOCK, b"\0")
            fields += block[:504]
            goes_on = block[504]
        numbers = []
        for start in range(0, len(fields), 12):
            if fields[start]:
                numbers.append(_number(bytes(fields[start : start + 12])))
        size = _number(header[483:495])
        self._map_regions(numbers, size)
        return member._replace(kind=FILE, size=size)

    def _map_regions(self, numbers: list[int], size: int) -> None:
        position = 0
        for offset, length in zip(numbers[::2], numbers[1::2]):
            if offset < position or offset + length > size:
                raise TarError("bad map of a sparse file")
            self._runs += ((True, offset - position), (False, length))
            position = offset + length
        self._runs.append((True, size - position))


def _parse_header(block: bytes) -> Member:
    if len(block) < _BLOCK:
        raise EOFError
    name, mode, uid, gid, size, checksum, kind, link, magic, folders = _HEADER.unpack(block)
    # The checksum is the sum of the bytes, with spaces in its own place. The low half of
    # Adler-32 is one more than such a sum, and is much quicker to get.
    total = (zlib.adler32(block) & 0xFFFF) - 1 - sum(checksum) + 8 * ord(" ")
    if (total - _number(checksum)) % _ADLER_MODULUS:
        raise TarError("bad header")
    path = _text(name)
    if folders[0] and magic == b"ustar\0":
        path = f"{_text(folders)}/{path}"
    if kind == b"\0" and path.endswith("/"):
        kind = FOLDER
    elif kind in b"\x007":  # Both are old names for a plain file.
        kind = FILE
    stored = 0 if kind in _WITHOUT_CONTENTS else _number(size)
    return Member(path, kind, _number(mode), _number(uid), _number(gid), stored, _text(link))


def _add_records(records: dict[bytes, bytes], kind: bytes, data: bytes) -> None:
    """Adds what an extension says about the next member, as the records of PAX."""
    if kind == b"g":  # Container engines ignore global records.
        return
    if kind in b"LK":
        records[b"path" if kind == b"L" else b"linkpath"] = data
        return
    regions = []
    start = 0
    while start < len(data) and data[start]:  # Each is "LENGTH KEY=VALUE\n".
        space = data.find(b" ", start)
        end = start + _natural(data[start:space])
        if not start < space < end <= len(data):
            raise TarError("bad header")
        key, _, value = data[space + 1 : end - 1].partition(b"=")
        records[key] = value
        if key in (b"GNU.sparse.offset", b"GNU.sparse.numbytes"):
            regions.append(value)
        start = end
    if regions:
        records[b"GNU.sparse.map"] = b",".join(regions)


def _number(field: bytes) -> int:
    """A header's numbers are octal, or binary if the first byte says so."""
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    digits = field.strip(b"\0 ") or b"0"
    if not digits.isdigit():
        raise TarError("bad header")
    return int(digits, 8)


def _natural(digits: bytes) -> int:
    if not digits.isdigit() or len(digits) > 20:
        raise TarError("bad header")
    return int(digits)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("utf-8", "surrogateescape")
