"""Ops that load and then misbehave: other virtual tables, and other releases."""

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


@pytest.mark.parametrize(
    ("version", "requires", "warned"),
    [
        ("1.0", [], False),
        ("1.0", ["tensorflow>=2.13"], False),
        ("1.0", ["tensorflow==2.99.1"], False),
        ("1.0", ["tensorflow (<2.14,>=2.13.0)"], True),
        ("1.0", ["tensorflow-cpu~=2.13.0; extra == 'cpu'"], True),
        ("1.0", ["tensorflow~=2.13.0; extra == 'test'"], False),
        ("1.0", ["tensorflow~=2.13.0; platform_system == 'Darwin'"], False),
        ("1.0", ["tensorflow~=2.13.0", "tensorflow-cpu~=2.99.0; extra == 'stale'"], True),
        ("1.0", ["tensorflow~=2.99.0", "tensorflow-cpu~=2.13.0; extra == 'stale'"], False),
        ("1.0", ["tensorflow-hub<1", "tensorflow ???"], False),
        ("2.14.0.1.20.0", [], True),
        ("2.99.0.1.20.0", [], False),
        ("1.0+tf2.13", [], True),
        ("2.14.0", [], False),
        ("1.0.0.2024.1.1", [], False),
        ("2.14.0.1.20.0", ["tensorflow==2.99.0"], False),
        ("1.0", ["tensorflow>=2.13", "tensorflow<2.15"], True),
    ],
)
def test_other_release(host, version, requires, warned):
    host.op()
    host.own(version=version, requires=requires)
    report = host.check()
    assert codes(report, "warning") == (["other-release"] if warned else [])
    assert report.exit_status() == 0


def test_an_op_that_uses_only_the_c_api_is_exempt(host):
    host.op("TF_TinyStatus()", source='extern "C" void TF_TinyStatus();')
    host.own(requires=["tensorflow~=2.13.0"])
    assert not host.check().findings
