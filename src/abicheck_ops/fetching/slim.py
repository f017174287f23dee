"""Cuts a library down to the parts that abicheck reads, which is about a twentieth of it.

The pieces keep their offsets, so they make a sparse file that the core reads like the original.
"""

from __future__ import annotations

import mmap
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from elftools.elf.elffile import ELFFile

from abicheck_ops.abi.toolchain import MOST_DEBUG_BYTES

Span = tuple[int, int]  # start and end

# The loader's own tables have other section types, and are always kept.
_BULK_TYPES = ("SHT_PROGBITS", "SHT_X86_64_UNWIND", "SHT_SYMTAB")
_READ_IN_OPS = re.compile(r"\.(rodata|data|symtab|strtab|comment|GCC\.command\.line)")
_NUMPY_TEXTS = (b"_ARRAY_API", b"core._multiarray_umath")
_FATBIN_MAGIC = 0xBA55ED50


def parts_to_keep(image: mmap.mmap, is_op: bool) -> list[Span]:
    """All but the code. Only an op package's library keeps its constants and private names."""
    elf: Any = ELFFile(cast(BinaryIO, image))
    sections = [section for section in elf.iter_sections() if section["sh_type"] != "SHT_NOBITS"]
    debug_size = sum(section["sh_size"] for section in sections if ".debug" in section.name)
    kept: list[Span] = []
    position = 0
    for section in sorted(sections, key=lambda section: section["sh_offset"]):
        name, start = section.name, section["sh_offset"]
        end = start + section["sh_size"]
        is_small_debug = name.startswith(".debug") and debug_size <= MOST_DEBUG_BYTES
        is_read = name.startswith(".data.rel.ro") or (
            is_op and (_READ_IN_OPS.fullmatch(name) or is_small_debug)
        )
        is_bulk = section["sh_type"] in _BULK_TYPES or name == ".strtab"
        if is_bulk and not is_read and start >= position:
            kept.append((position, start))
            position = end
            if name == ".nv_fatbin":
                kept += _device_code_headers(image, start, end)
            elif name == ".rodata":
                kept += _numpy_texts(image, start, end)
    return [*kept, (position, len(image))]


def _device_code_headers(image: mmap.mmap, position: int, end: int) -> Iterator[Span]:
    """The section is a run of containers, each a run of entries that name their GPU."""
    while 0 <= position <= end - 16:
        magic, _, header_size, size = struct.unpack_from("<IHHQ", image, position)
        if magic != _FATBIN_MAGIC or header_size < 16:  # Padding between two containers.
            position = image.find(struct.pack("<I", _FATBIN_MAGIC), position + 1, end)
            continue
        yield position, position + header_size
        entry, position = position + header_size, min(position + header_size + size, end)
        while entry <= position - 16:
            header_size, size = struct.unpack_from("<4xIQ", image, entry)
            yield entry, min(entry + header_size, position)
            entry += max(header_size + size, 16)


def _numpy_texts(image: mmap.mmap, start: int, end: int) -> Iterator[Span]:
    """These few constants say which NumPy a library was compiled against."""
    for text in _NUMPY_TEXTS:
        position = image.find(text, start, end)
        while position >= 0:
            yield max(position - 16, start), position + len(text) + 1
            position = image.find(text, position + 1, end)
