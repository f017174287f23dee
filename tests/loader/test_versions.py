"""Rules 17 to 21 of loader/__init__.py."""

import pytest

from support import elf_edit
from support.lab import codes

DEFINES = "int f(void) { return 1; } int other(void) { return 2; }"
USES = "int f(void); int g(void) { return f(); }"
CALLS_LIBC = "int puts(const char*); void h(void) { puts(0); }"


def hidden_in(version):
    return f'int old(void) {{ return 1; }} __asm__(".symver old, f@{version}");'


@pytest.fixture
def wants_v2(lab):
    """Makes an op that imports f@V2 from liba.so."""

    def make(source=USES, needs=()):
        dependency = lab.versioned("liba.so", DEFINES, "V1 { other; }; V2 { f; };")
        return lab.library("op.so", source, needs=[dependency, *needs], runpath="$ORIGIN")

    return make


def test_a_required_node_must_exist(lab, wants_v2):
    op = wants_v2()
    lab.versioned("liba.so", DEFINES, "V1 { f; };")
    assert lab.judge(op) == "fails"
    assert codes(lab.report) == ["symbol-version"]
    assert "it goes up to V1" in lab.report.findings[0].message


def test_even_if_only_a_weak_symbol_uses_it(lab, wants_v2):
    op = wants_v2(f"__attribute__((weak)) {USES}")
    lab.versioned("liba.so", DEFINES, "V1 { f; };")
    assert lab.judge(op) == "fails"


@pytest.mark.parametrize(
    ("attribute", "verdict"), [("__attribute__((weak))", "loads"), ("", "fails")]
)
def test_a_weak_requirement_waives_the_node_but_not_the_symbol(lab, wants_v2, attribute, verdict):
    op = wants_v2(f"{attribute} {USES}")
    start, size = elf_edit.section(op, ".gnu.version_r")
    for node in range(start + 16, start + size, 32):
        elf_edit.poke(op, node + 4, "H", 2)  # VER_FLG_WEAK
    lab.versioned("liba.so", DEFINES, "V1 { f; };")
    assert lab.judge(op) == verdict


@pytest.mark.parametrize(
    ("source", "script", "verdict"),
    [
        (hidden_in("V2"), "V1 {}; V2 {};", "loads"),
        (DEFINES, "V1 {}; V2 { other; };", "loads"),
        (DEFINES, "V1 { f; }; V2 { other; };", "fails"),
    ],
    ids=["hidden", "unversioned", "another version"],
)
def test_what_a_versioned_import_takes(lab, wants_v2, source, script, verdict):
    op = wants_v2()
    lab.versioned("liba.so", source, script)
    assert lab.judge(op) == verdict


def test_a_versioned_import_binds_in_any_library(lab, wants_v2):
    op = wants_v2(needs=[lab.library("libb.so")])
    lab.versioned("liba.so", "int other;", "V1 {}; V2 { other; };")
    lab.versioned("libb.so", DEFINES, "V2 { f; };")
    assert lab.judge(op) == "loads"


def test_a_library_that_defines_no_versions_passes(lab, wants_v2):
    op = wants_v2()
    lab.library("liba.so", DEFINES + CALLS_LIBC)
    assert lab.judge(op) == "loads"


def test_a_library_with_no_version_table_ends_the_process(lab, wants_v2):
    op = wants_v2()
    lab.library("liba.so", DEFINES, "-nostdlib")
    assert lab.judge(op) == "fails"
    assert codes(lab.report) == ["unloadable"]


def test_requiring_versions_of_a_file_that_is_not_loaded_ends_the_process(lab, wants_v2):
    op = wants_v2()
    elf_edit.drop_dynamic(op, "DT_NEEDED")
    assert lab.judge(op) == "fails"


@pytest.mark.parametrize(
    ("source", "script", "verdict"),
    [
        (hidden_in("V1"), "V1 {}; V2 {};", "loads"),
        (DEFINES, "V1 { other; }; V2 { f; };", "loads"),
        (hidden_in("V2"), "V1 {}; V2 {};", "fails"),
    ],
    ids=["hidden in the first node", "default in a later one", "hidden in a later one"],
)
def test_what_an_unversioned_import_takes(lab, source, script, verdict):
    op = lab.library("op.so", USES, needs=[lab.library("liba.so", DEFINES)], runpath="$ORIGIN")
    lab.versioned("liba.so", source, script)
    assert lab.judge(op) == verdict


def test_packed_relocations_need_their_version(lab):
    op = lab.library("op.so", CALLS_LIBC, "-Wl,-z,pack-relative-relocs")
    assert lab.judge(op) == "loads"
    start, size = elf_edit.section(op, ".gnu.version_r")
    nodes = [op.read_bytes()[at : at + 12] for at in range(start + 16, start + size, 16)]
    marker = op.read_bytes().index(b"GLIBC_ABI_DT_RELR") - elf_edit.section(op, ".dynstr")[0]
    (place,) = (n for n, node in enumerate(nodes) if node[8:] == marker.to_bytes(4, "little"))
    ordinary = nodes[place - 1]  # Its hash and name take the marker's place.
    elf_edit.poke(op, start + 16 + 16 * place, "4s", ordinary[:4])
    elf_edit.poke(op, start + 24 + 16 * place, "4s", ordinary[8:])
    assert lab.judge(op) == "fails"
