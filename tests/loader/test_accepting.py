"""Rules 9 to 12 of loader/__init__.py."""

import os
import subprocess

import pytest

from support import elf_edit
from support.elf_edit import poke, program_header
from support.lab import codes
from support.tools import need


def compile_to(path, *flags):
    command = [need("gcc"), "-x", "c", "-", "-o", path, *flags]
    subprocess.run(command, input="int main(void) { return 0; }", text=True, check=True)


def replace_with(make):
    return lambda path: (path.unlink(), make(path))


SKIPPED = {
    "wrong class": lambda path: elf_edit.poke(path, 4, "B", 1),
    "wrong machine": lambda path: elf_edit.set_machine(path, 22),
    "dangling symlink": replace_with(lambda path: path.symlink_to("nowhere")),
}
FATAL = {
    "linker script": lambda path: path.write_text(
        "/* GNU ld script */ INPUT(libreal.so)" + " " * 99
    ),
    "empty file": lambda path: path.write_bytes(b""),
    "folder": replace_with(lambda path: path.mkdir()),
    "object file": lambda path: compile_to(path, "-c"),
    "foreign OS ABI": lambda path: elf_edit.poke(path, 7, "B", 9),
    "ABI version": lambda path: elf_edit.poke(path, 8, "B", 9),
    "byte order": lambda path: elf_edit.poke(path, 5, "B", 2),
    "fixed executable": lambda path: compile_to(path, "-no-pie"),
    "PIE": lambda path: compile_to(path, "-pie", "-fPIE"),
    "nodlopen": lambda path: compile_to(path, "-shared", "-fPIC", "-Wl,-z,nodlopen"),
    "debug only": lambda path: subprocess.run(
        [need("objcopy"), "--only-keep-debug", path], check=True
    ),
    "cut short": lambda path: elf_edit.truncate(path, 2000),
}


@pytest.fixture
def op_and_first_copy(lab):
    lab.library("second/liba.so")
    first = lab.library("first/liba.so")
    return lab.library("op.so", needs=[first], runpath="$ORIGIN/first:$ORIGIN/second"), first


@pytest.mark.parametrize("kind", SKIPPED)
def test_the_search_goes_on_past(lab, op_and_first_copy, kind):
    op, first = op_and_first_copy
    SKIPPED[kind](first)
    assert lab.judge(op) == "loads"


@pytest.mark.parametrize("kind", FATAL)
def test_fatal_even_with_a_good_copy_later(lab, op_and_first_copy, kind):
    op, first = op_and_first_copy
    FATAL[kind](first)
    assert lab.judge(op) == "fails"
    assert "first/liba.so" in lab.report.findings[0].message


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("wrong class", "wrong-platform"),
        ("wrong machine", "wrong-platform"),
        ("foreign OS ABI", "wrong-platform"),
        ("linker script", "damaged"),
        ("cut short", "damaged"),
        ("PIE", "unloadable"),
        ("nodlopen", "unloadable"),
        ("object file", "unloadable"),
        ("debug only", "unloadable"),
    ],
)
def test_the_plugin_itself_is_refused(lab, kind, code):
    op = lab.library("op.so")
    {**SKIPPED, **FATAL}[kind](op)
    assert lab.judge(op) == "fails"
    assert codes(lab.report) == [code]


def test_a_symlink_loop_abandons_one_path_list(lab, monkeypatch, op_and_first_copy):
    op, first = op_and_first_copy
    first.unlink()
    first.symlink_to(first.name)
    assert lab.judge(op) == "fails"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(first.parent))
    assert (
        lab.judge(lab.library("op.so", needs=["second/liba.so"], runpath="$ORIGIN/second"))
        == "loads"
    )


def test_an_unknown_relocation_is_fatal(lab):
    op = lab.library("op.so", "int puts(const char*); void f(void) { puts(0); }")
    start, size = elf_edit.section(op, ".rela.dyn")
    elf_edit.poke(op, start + size - 16, "I", 200)
    assert lab.judge(op) == "fails"
    assert codes(lab.report) == ["unloadable"]


def test_an_interpreter_header_alone_is_harmless(lab):
    source = 'const char interpreter[] __attribute__((section(".interp"))) = "/lib/ld.so";'
    assert lab.judge(lab.library("op.so", source)) == "loads"


def test_section_headers_are_ignored(lab):
    op = lab.library("op.so", "int puts(const char*); void f(void) { puts(0); }")
    elf_edit.truncate(op, elf_edit.end_of_segments(op))
    assert lab.judge(op) == "loads"


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read anything")
def test_an_unreadable_copy_is_skipped(lab, op_and_first_copy):
    op, first = op_and_first_copy
    first.chmod(0)
    assert lab.judge(op) == "loads"


def test_the_dynamic_section_is_read_past_the_size_that_its_header_gives(lab):
    op = lab.library("op.so", "int gone(void); int f(void) { return gone(); }")
    poke(op, program_header(op, "PT_DYNAMIC") + 32, "Q", 16)
    assert lab.judge(op) == "fails"
    assert [symbol.name for symbol in lab.result.missing_symbols] == ["gone"]
