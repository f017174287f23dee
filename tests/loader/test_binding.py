"""Rules 13 to 16, 22 and 23 of loader/__init__.py."""

import pytest

import abicheck_ops
from support import elf_edit
from support.lab import codes, only_library, real_dlopen

DEFINES = "int f(void) { return 1; }"
USES = "int f(void); int g(void) { return f(); }"


def test_a_dependency_may_use_its_sibling(lab):
    needs = [lab.library("liba.so", USES), lab.library("libb.so", DEFINES)]
    assert lab.judge(lab.library("op.so", needs=needs, runpath="$ORIGIN")) == "loads"


@pytest.mark.parametrize(("source", "verdict"), [(DEFINES, "loads"), ("", "fails")])
def test_a_dependency_may_use_the_plugin(lab, source, verdict):
    op = lab.library("op.so", source, needs=[lab.library("liba.so", USES)], runpath="$ORIGIN")
    assert lab.judge(op) == verdict


def test_the_host_is_out_of_scope_unless_it_is_global(host):
    op = host.op("TinyInternal()")
    assert host.verdict(op) == "fails"
    host.lab.write(host.site / "tensorflow/python/pywrap_dlopen_global_flags.py")
    assert host.verdict(op) == "loads"


def test_a_loaded_library_is_found_by_soname_and_brings_its_tree(host):
    assert (
        host.verdict(host.op("TinyInternal(); TinyPlain()", link=False, needs=[host.entry]))
        == "loads"
    )


def test_an_earlier_plugin_is_not_in_scope_unless_it_is_linked(host):
    plugin = host.lab.library(host.site / "tensorflow-plugins/libplugin.so", DEFINES)
    uses = {"calls": "f()", "source": 'extern "C" int f();'}
    assert host.verdict(host.op(**uses)) == "fails"
    assert host.verdict(host.op(**uses, needs=[plugin])) == "loads"


def test_the_interpreters_api_is_global(lab):
    assert (
        lab.judge(lab.library("op.so", "int Py_IsInitialized(); void *p = Py_IsInitialized;"))
        == "loads"
    )


def test_libm_is_global_without_being_linked(lab):
    source = "double cbrt(double); double g(double x) { return cbrt(x); }"
    assert lab.judge(lab.library("op.so", source, "-fno-builtin")) == "loads"


def test_an_uncalled_function_must_resolve(lab):
    assert lab.judge(lab.library("op.so", USES, "-Wl,-z,lazy")) == "fails"


def test_an_undefined_symbol_with_no_relocation_is_harmless(lab):
    op = lab.library("op.so", '__asm__(".globl never_used");', "-Wl,-u,never_used")
    assert elf_edit.symbol_entry(op, "never_used")
    assert lab.judge(op) == "loads"


def test_a_weak_import_is_harmless(lab):
    assert lab.judge(lab.library("op.so", f"__attribute__((weak)) {USES}")) == "loads"


@pytest.mark.parametrize(
    ("definition", "verdict"),
    [
        (f"__attribute__((weak)) {DEFINES}", "loads"),
        (f'__attribute__((visibility("protected"))) {DEFINES}', "loads"),
        (
            'static void *pick(void) { return pick; } int f(void) __attribute__((ifunc("pick")));',
            "loads",
        ),
        ('__asm__(".data; .globl f; .type f, @gnu_unique_object; f: .long 1");', "loads"),
        ('__asm__(".globl f; .set f, 0");', "loads"),
        (f'__attribute__((visibility("hidden"))) {DEFINES}', "fails"),
        (f"static {DEFINES}", "fails"),
    ],
)
def test_which_definitions_count(lab, definition, verdict):
    op = lab.library("op.so", USES, needs=[lab.library("liba.so")], runpath="$ORIGIN")
    lab.library("liba.so", definition)
    assert lab.judge(op) == verdict


@pytest.mark.parametrize(
    ("offset", "layout", "value"),
    [(4, "B", 0x02), (5, "B", 2), (5, "B", 1), (8, "Q", 0)],
    ids=["local", "hidden", "internal", "value 0"],
)
def test_an_entry_in_the_table_may_still_not_count(lab, offset, layout, value):
    dependency = lab.library("liba.so", DEFINES)
    op = lab.library("op.so", USES, needs=[dependency], runpath="$ORIGIN")
    elf_edit.poke(dependency, elf_edit.symbol_entry(dependency, "f") + offset, layout, value)
    assert lab.judge(op) == "fails"


@pytest.mark.parametrize("definition", ["__thread int t;", "int t = 1;"])
def test_a_tls_import_binds_to_tls_at_offset_0_or_to_plain_data(lab, definition):
    source = "extern __thread int t; int g(void) { return t; }"
    op = lab.library("op.so", source, needs=[lab.library("liba.so")], runpath="$ORIGIN")
    lab.library("liba.so", definition)
    assert lab.judge(op) == "loads"


@pytest.mark.parametrize("style", ["gnu", "sysv", "both"])
@pytest.mark.parametrize(
    ("name", "verdict"), [("a_long_name_numbered_77", "loads"), ("other", "fails")]
)
def test_either_hash_table_is_enough(lab, style, name, verdict):
    many = "".join(f"void a_long_name_numbered_{n}(void) {{}}" for n in range(200))
    dependency = lab.library("liba.so", many, f"-Wl,--hash-style={style}")
    op = lab.library(
        "op.so", f"void {name}(void); void *p = {name};", needs=[dependency], runpath="$ORIGIN"
    )
    assert lab.judge(op) == verdict


@pytest.mark.parametrize("damage", ["no table", "no buckets", "empty filter"])
def test_a_definition_that_the_hash_table_misses_is_hidden(lab, damage):
    dependency = lab.library("liba.so", DEFINES, "-Wl,--hash-style=gnu")
    op = lab.library("op.so", USES, needs=[dependency], runpath="$ORIGIN")
    start, _ = elf_edit.section(dependency, ".gnu.hash")
    if damage == "no table":
        elf_edit.drop_dynamic(dependency, "DT_GNU_HASH")
    else:
        elf_edit.poke(
            dependency, *((start, "I") if damage == "no buckets" else (start + 16, "Q")), 0
        )
    assert lab.judge(op) == "fails"


def test_a_library_may_fail_to_find_its_own_definition(lab):
    op = lab.library("op.so", DEFINES + USES, "-Wl,--hash-style=gnu")
    elf_edit.poke(op, elf_edit.section(op, ".gnu.hash")[0] + 16, "Q", 0)
    assert lab.judge(op) == "fails"


def test_imports_are_found_when_nothing_is_exported(lab):
    source = "int f(void); __attribute__((constructor)) static void g(void) { f(); }"
    assert lab.judge(lab.library("op.so", source, "-Wl,--hash-style=gnu")) == "fails"


def tls_user(size, model):
    variable = f'__thread char t[{size}] __attribute__((tls_model("{model}")));'
    return f"{variable} char g(void) {{ return t[0]; }}"


@pytest.mark.parametrize(("size", "model"), [(512, "initial-exec"), (1 << 20, "global-dynamic")])
def test_small_static_and_large_dynamic_tls_load(lab, size, model):
    assert lab.judge(lab.library("op.so", tls_user(size, model))) == "loads"


def test_large_static_tls_is_unknown_and_charged_to_its_definer(lab):
    definer = lab.library("liba.so", "__thread char t[100000];")
    op = lab.library(
        "op.so", "extern " + tls_user(100000, "initial-exec"), needs=[definer], runpath="$ORIGIN"
    )
    assert "static TLS" in real_dlopen(op)[1]
    report = abicheck_ops.check(op)
    assert only_library(report, op).verdict == "unknown"
    assert codes(report, "warning") == ["unloadable"]


def test_an_executable_stack_is_a_warning(lab):
    op = lab.library("op.so", "", "-Wl,-z,execstack")
    report = abicheck_ops.check(op)
    assert only_library(report, op).verdict in (real_dlopen(op)[0], "unknown")
    assert codes(report, "warning") == ["unloadable"]
