"""Changes ELF files in ways that no linker will."""

import struct

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_D_TAG


def poke(path, offset, layout, *values):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(struct.pack(f"<{layout}", *values))


def section(path, name):
    """Its offset and size."""
    with open(path, "rb") as file:
        found = ELFFile(file).get_section_by_name(name)
        return found["sh_offset"], found["sh_size"]


def dynamic_entry(path, tag):
    """The offset of the first entry with this tag."""
    start, size = section(path, ".dynamic")
    tags = struct.iter_unpack("<qQ", path.read_bytes()[start : start + size])
    return start + 16 * [number for number, _ in tags].index(ENUM_D_TAG[tag])


def drop_dynamic(path, *tags):
    for tag in tags:
        poke(path, dynamic_entry(path, tag), "q", 0x6000_000E)  # An OS-specific tag, ignored.


def symbol_entry(path, name):
    """The offset of a dynamic symbol."""
    with open(path, "rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        names = [symbol.name for symbol in table.iter_symbols()]
        return table["sh_offset"] + 24 * names.index(name)


def end_of_segments(path):
    with open(path, "rb") as file:
        loads = ELFFile(file).iter_segments("PT_LOAD")
        return max(segment["p_offset"] + segment["p_filesz"] for segment in loads)


def truncate(path, size):
    path.write_bytes(path.read_bytes()[:size])


def set_machine(path, machine):
    poke(path, 18, "H", machine)


def overwrite(contents):
    return lambda path: path.write_bytes(contents)


def program_header(path, kind):
    """The offset of the first one of this type."""
    with open(path, "rb") as file:
        elf = ELFFile(file)
        kinds = [segment["p_type"] for segment in elf.iter_segments()]
        return elf["e_phoff"] + 56 * kinds.index(kind)
