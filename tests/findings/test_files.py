"""A library that nobody vetted gets a true answer or a clear error."""

import os

import pytest

from support import elf_edit
from support.command import (
    abicheck,
    cap_memory,
    checked,
)
from support.elf_edit import overwrite


def point(tag, value):
    return lambda path: elf_edit.poke(path, elf_edit.dynamic_entry(path, tag) + 8, "Q", value)


def loop_sysv_chains(path):
    start, size = elf_edit.section(path, ".hash")
    elf_edit.poke(path, start + 8, f"{size // 4 - 2}I", *[1] * (size // 4 - 2))


def edit_section(name, offset, layout, value):
    return lambda path: elf_edit.poke(path, elf_edit.section(path, name)[0] + offset, layout, value)


DAMAGE = {
    "empty": (overwrite(b""), "empty file"),
    "cut in the header": (lambda path: elf_edit.truncate(path, 30), "truncated"),
    "cut in a segment": (lambda path: elf_edit.truncate(path, 5000), "truncated"),
    "lfs": (overwrite(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "Git LFS"),
    "html": (overwrite(b"<html>404</html>"), "not an ELF file"),
    "fifo": (lambda path: (path.unlink(), os.mkfifo(path)), "FIFO"),
    "program headers": (lambda path: elf_edit.poke(path, 32, "Q", 2**63), "past the end"),
    "string table": (point("DT_STRTAB", 2**40), "outside its segments"),
    "string size": (point("DT_STRSZ", 2**64 - 1), "outside its segments"),
    "needed name": (point("DT_NEEDED", 2**31), "out of range"),
    "relocations": (point("DT_RELASZ", 2**62), "outside its segments"),
    "symbol index": (edit_section(".rela.plt", 12, "I", 2**31), "names no symbol"),
    "version list": (edit_section(".gnu.version_r", 12, "I", 2**32 - 16), "out of range"),
    "bucket count": (edit_section(".hash", 0, "I", 2**32 - 1), "out of range"),
    "hash loop": (loop_sysv_chains, "loops, or passes abicheck's limit of 65,536"),
    "segments": (lambda path: elf_edit.poke(path, 56, "H", 1025), "over 1,024 segments"),
}


def doubling(levels):
    """A name whose demangling doubles in length at each level."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    pairs = "".join(f"S0_IS{digits[n]}_S{digits[n]}_E" for n in range(1, levels))
    return f"_ZN10tensorflow1fE1pIiiE{pairs}".replace("1fE1p", "1fE1q1p")


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_library(host, kind):
    damage, words = DAMAGE[kind]
    host.op(at="myop/good.so")
    damage(host.op('TinyName("")', "-Wl,--hash-style=sysv", at="myop/bad.so"))
    host.own()
    status, verdicts, findings, _ = checked(host.site)
    assert (status, verdicts) == (1, {"bad.so": "fails", "good.so": "loads"})
    assert [each["code"] for each in findings] == ["damaged"]
    assert "myop/bad.so" in findings[0]["message"]
    assert words in findings[0]["message"]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"\xcf\xfa\xed\xfe" + bytes(99), "Mach-O"),
        (b"MZ" + bytes(99), "PE"),
        (b"INPUT(-lx)", "script"),
    ],
)
def test_a_file_that_is_not_for_this_loader(host, contents, words):
    path = host.lab.write(host.site / "myop/_op.so", contents)
    host.own()
    assert words in checked(host.site)[2][0]["message"]
    assert checked(path)[0] == 1
    host.lab.write(host.site / "myop/__init__.py", 'tf.load_op_library("_op.so")')
    host.own()
    assert checked(host.site)[0] == 1


def test_a_library_larger_than_the_memory_cap(host):
    os.truncate(host.op(), 6 << 30)
    assert checked(host.site)[:2] == (0, {"op.so": "loads"})


@pytest.mark.parametrize(
    "symbol",
    [doubling(36), "_ZN10tensorflow1fE" + "P" * 900 + "i", "_ZN10tensorflow1f" + "I1a" * 50000],
    ids=["doubling", "deep", "huge"],
)
def test_a_monstrous_mangled_name(host, symbol):
    host.op("Named()", source=f'void Named() __asm__("{symbol}");')
    assert checked(host.site)[:2] == (1, {"op.so": "fails"})
    assert len(abicheck(host.site, preexec_fn=cap_memory).stdout) < 5000


def test_too_many_dynamic_entries_names_the_limit(lab):
    lab.write("many", "\n".join(f"--auxiliary=lib{number}.so" for number in range(16400)))
    assert "over 16,384 entries" in checked(lab.library("op.so", "", "-Wl,@many"))[2][0]["message"]
