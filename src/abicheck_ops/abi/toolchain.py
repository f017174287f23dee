"""Which compiler built a library, and with which flags, where the file says.

This is the only reader of section headers and DWARF. It is slow, so it is used
only for libraries that have a finding.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from abicheck_ops.files.root import Root
from abicheck_ops.versions import parse_version

# pyelftools reads debug sections whole.
MOST_DEBUG_BYTES = 16 << 20
_MOST_SECTIONS = 500
_ABI_FLAG = re.compile(r"-std=\S+|-stdlib=\S+|-fabi-version=\d+|-fno-rtti|-D_GLIBCXX\S+|-O\w\b")


class Toolchain(NamedTuple):
    compiler: str | None = None
    flags: tuple[str, ...] = ()


def read_toolchain(root: Root, path: str) -> Toolchain:
    from elftools.elf.elffile import ELFFile  # 35 ms, which a healthy check does not spend.

    try:
        with root.open(path) as file:
            elf: Any = ELFFile(file)
            if elf.num_sections() > _MOST_SECTIONS:
                return Toolchain()
            sections = {section.name: section for section in elf.iter_sections()}
            producer = _producer(elf, sections)
            comment = _text(sections.get(".comment"))
            command_line = _text(sections.get(".GCC.command.line"))
    except Exception:  # The loader ignores sections, so a sound library may hold any junk there.
        return Toolchain()
    compiler = _compiler("\n".join([producer, comment, command_line]))
    flags = _ABI_FLAG.findall(producer or command_line)
    return Toolchain(compiler, tuple(dict.fromkeys(flags))[:8])


def _text(section: Any) -> str:
    if section is None or section.data_size > 1 << 16:
        return ""
    return str(section.data().decode("utf-8", "replace").replace("\0", "\n"))


def _producer(elf: Any, sections: dict[str, Any]) -> str:
    """Returns the compiler and flags that the debug information records for its C++."""
    debug_bytes = 0
    for name, section in sections.items():
        if name.startswith((".debug", ".eh_")):
            debug_bytes += section.data_size
    if ".debug_info" not in sections or debug_bytes > MOST_DEBUG_BYTES:
        return ""
    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    for _, unit in zip(range(8), dwarf.iter_CUs()):  # The C runtime's units may come first.
        entry = unit.get_top_DIE()
        producer = entry.attributes.get("DW_AT_producer")
        is_runtime = re.search(r"libstdc\+\+|libsupc\+\+|libgcc", entry.get_full_path())
        if producer and not is_runtime and re.search(rb"C\+\+|clang", producer.value):
            return str(producer.value[:4096].decode("utf-8", "replace"))
    return ""


def _compiler(text: str) -> str | None:
    # Clang's output also names GCC, whose start-up files it links.
    if match := re.search(r"clang version (\d+(?:\.\d+)*)", text):
        return f"Clang {match[1]}"
    found = re.findall(r"(?:GNU C\+\+\w*|GCC: \(.*?\)) (\d{1,3}(?:\.\d{1,3})*)", text)
    if not found:
        return None
    newest = max(found, key=lambda version: parse_version(version).major)
    return f"GCC {newest}"
