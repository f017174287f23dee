"""Ops that load, and whose virtual tables disagree with the host."""

import subprocess
import sys

import pytest

from support.lab import codes
from support.tiny_host import TinyHost
from support.virtuals import BEFORE, host_source, op_source

INSERTED = ["First", "Added", "Second", "Third"]

SHAPES = {
    "exported": "struct Op : Base {};",
    "anonymous": "namespace { struct Op : Base {}; }",
    "grandchild": "namespace { struct Middle : Base {}; struct Op : Middle {}; }",
    "second base": "namespace { struct A { virtual void f() {} }; struct Op : A, Base {}; }",
    "own virtuals": "namespace { struct Op : Base { virtual int Mine() { return 0; } }; }",
}


def really_works(host, op):
    code = f"import ctypes, sys, tensorflow; sys.exit(ctypes.CDLL({str(op)!r}).works() != 1)"
    command = [sys.executable, "-S", "-B", "-c", code]
    return subprocess.run(command, cwd=host.site, check=False).returncode == 0


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("now", [BEFORE, INSERTED, ["Second", "First", "Third"]], ids="-".join)
def test_the_finding_agrees_with_running_the_op(lab, shape, now):
    host = TinyHost(lab, source=host_source(now))
    op = host.op(source=op_source(SHAPES[shape]))
    assert really_works(host, op) == (now == BEFORE)
    assert codes(host.check()) == ([] if now == BEFORE else ["vtable-mismatch"])


@pytest.mark.parametrize(
    "flags", [[], ["-O2", "-fvisibility=hidden"], ["-Wl,-z,pack-relative-relocs"]]
)
def test_it_names_the_class_and_the_method_whatever_the_versions_say(lab, flags):
    host = TinyHost(lab, source=host_source(INSERTED))
    host.op("", *flags, source=op_source(SHAPES["anonymous"]))
    host.own(requires=["tensorflow==2.99.0"])
    (finding,) = host.check().findings
    assert (
        finding.message.count("Its Op derives from tensorflow::Base and has 7 table entries") == 1
    )
    assert "Second moved from entry 5 to 6, and Third moved too" in finding.message


def test_a_method_added_at_the_end_leaves_the_op_short(lab):
    host = TinyHost(lab, source=host_source([*BEFORE, "Added"]))
    host.op(source=op_source(SHAPES["anonymous"]))
    (finding,) = host.check().findings
    assert finding.code == "vtable-mismatch"
    assert "entry 7 is Added there" in finding.message


def test_an_abstract_class_and_overrides_raise_no_alarm(lab):
    shape = """
        struct Abstract : Base { virtual int Must() = 0; int First(int); virtual void Key(); };
        void Abstract::Key() {}
        struct Op : Abstract { int Must() override { return 1; }
                               virtual int Third(int) { return 2; } };
    """
    host = TinyHost(lab, source=host_source(BEFORE))
    assert really_works(host, host.op(source=op_source(shape)))
    assert not host.check().findings


@pytest.mark.parametrize("visibility", ["default", "hidden"])
def test_a_table_is_not_read_on_into_the_function_pointers_after_it(lab, visibility):
    """protobuf puts each message's ClassData, with a static method of the base, after its table."""
    helper = "_ZN10tensorflow4Base4CopyEv"
    host = TinyHost(
        lab, source=host_source(BEFORE) + f'void Copy() __asm__("{helper}"); void Copy() {{}}'
    )
    after = f"""
        struct Op : Base {{ ~Op() override; }};
        Op::~Op() {{}}
        __asm__(".section .data.rel.ro.zzz, \\"aw\\"; .quad {helper}, {helper}; .previous");
    """
    script = lab.write(
        "order.ld",
        "SECTIONS { .data.rel.ro : { *(.data.rel.ro*_ZTV*) *(*.zzz) } } INSERT AFTER .fini_array",
    )
    op = host.op("", f"-fvisibility={visibility}", f"-Wl,-T,{script}", source=op_source(after))
    assert really_works(host, op)
    assert not host.check().findings
