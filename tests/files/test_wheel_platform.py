"""A wheel sees what its tag promises, and the wheels beside it."""

import shutil
import subprocess

import pytest

import abicheck_ops
from support.lab import codes, verdicts
from support.tools import need
from support.wheels import make_wheel


@pytest.mark.parametrize(
    ("tag", "verdict"),
    [
        ("py3-none-manylinux2014_x86_64", "loads"),
        ("cp39-cp39-manylinux2014_x86_64", "loads"),
        ("cp310-cp310-manylinux2014_x86_64", "fails"),
        ("cp39-cp39-manylinux2014_aarch64", "fails"),
    ],
)
def test_compatible_wheels_supply_each_other(host, tag, verdict):
    host.op(needs=[host.lab.library(host.site / "base/libbase.so")], runpath="$ORIGIN/../base")
    make_wheel(host.site, "myop", tag="cp39-cp39-manylinux2014_x86_64")
    make_wheel(host.site, "base", tag=tag)
    shutil.rmtree(host.site / "base")
    assert verdicts(abicheck_ops.check("dist", against=host.site)) == [verdict]


@pytest.mark.parametrize(("platform", "verdict"), [("linux", "loads"), ("manylinux2014", "fails")])
def test_a_manylinux_wheel_sees_only_what_its_tag_promises(host, monkeypatch, platform, verdict):
    host.op(needs=[host.lab.library("runner/libextra.so")])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(host.lab.root / "runner"))
    wheel = make_wheel(host.site, "myop", tag=f"py3-none-{platform}_x86_64")
    assert verdicts(abicheck_ops.check(wheel, against=host.site)) == [verdict]


def test_a_promised_library_is_present_whatever_this_machine_has(host):
    promised = host.lab.library("elsewhere/libXrender.so.1", "void XRenderComposite() {}")
    host.op("XRenderComposite()", source='extern "C" void XRenderComposite();', needs=[promised])
    assert verdicts(abicheck_ops.check(make_wheel(host.site, "myop"), against=host.site)) == [
        "loads"
    ]


def test_wheels_for_another_architecture(lab):
    def cross(name, source, *flags):
        command = [need("aarch64-linux-gnu-gcc"), "-shared", "-fPIC", "-xc", "-", "-xnone", *flags]
        subprocess.run([*command, "-o", lab.write(name)], input=source, text=True, check=True)

    core = "site/tensorflow/libtensorflow_framework.so.2"
    cross(core, "void TF_Here() {}", "-Wl,-soname,libtensorflow_framework.so.2")
    for name in ("Here", "Gone"):
        source = f"#include <stdio.h>\nvoid TF_{name}(); void f() {{ puts(0); TF_{name}(); }}"
        cross(f"site/myop/{name}.so", source, "-Wl,--no-as-needed", core)
    tag = "py3-none-manylinux2014_aarch64"
    wheel, framework = (make_wheel(lab.root / "site", n, tag=tag) for n in ("myop", "tensorflow"))
    gone, here = abicheck_ops.check(wheel, against=framework).checks[0].libraries
    assert ([s.name for s in gone.missing_symbols], here.verdict) == (["TF_Gone"], "loads")
    report = abicheck_ops.check(wheel, against="tensorflow-cpu==2.15.0")
    assert (codes(report), report.exit_status()) == (["not-judged"], 2)

    # A library that is linked without libc asks for its functions with no version.
    source = "void dlsym(), TF_NewStatus(); void f() { dlsym(); TF_NewStatus(); }"
    cross("site/bare/op.so", source, "-nostdlib", "-Wl,--no-as-needed", core)
    report = abicheck_ops.check(
        make_wheel(lab.root / "site", "bare", tag=tag), against="tensorflow==2.15.0"
    )
    assert (verdicts(report), report.exit_status()) == (["loads"], 0)


# Functions that have these versions in the real runtime.
INTRODUCED = {
    "GLIBC_2.14": "memcpy",
    "GLIBC_2.17": "clock_gettime",
    "GLIBC_2.34": "dlopen",
    "GLIBCXX_3.4.20": "_ZSt24__throw_out_of_range_fmtPKcz",
}


@pytest.mark.parametrize(
    ("tag", "version", "severity"),
    [
        ("manylinux2014", "GLIBC_2.17", None),
        ("manylinux2014", "GLIBC_2.34", "error"),
        ("manylinux2014", "GLIBCXX_3.4.20", "error"),
        ("manylinux_2_28", "GLIBCXX_3.4.20", None),
        ("manylinux_2_39", "GLIBC_2.38", None),
        ("manylinux_2_39", "GLIBCXX_3.4.33", None),
        ("manylinux_2_39", "GLIBC_2.40", "error"),
        ("manylinux_2_39", "GLIBCXX_3.4.34", "error"),
        ("manylinux1", "GLIBC_2.14", None),
        ("manylinux1", "GLIBC_2.34", "warning"),
    ],
)
def test_the_tag_limits_symbol_versions_whatever_this_machine_has(host, tag, version, severity):
    name, symbol = (
        "libstdc++.so.6" if "CXX" in version else "libc.so.6",
        INTRODUCED.get(version, "f"),
    )
    runtime = host.lab.versioned(
        f"stub/{name}", f"int {symbol};", f"{version} {{ {symbol}; }};", "-nostdlib"
    )
    source = f"extern int {symbol}; void *p = &{symbol};"
    host.lab.library(host.site / "myop/op.so", source, "-nostdlib", needs=[host.core, runtime])
    wheel = make_wheel(host.site, "myop", tag=f"py3-none-{tag}_x86_64")
    found = abicheck_ops.check(wheel, against="tensorflow==2.15.0").findings
    assert [(one.code, one.severity) for one in found] == [("symbol-version", severity)] * bool(
        severity
    )


def test_a_helper_under_data_purelib_is_found_through_record(host):
    helper = host.lab.library("build/libhelper.so")
    host.op(needs=[helper])
    extra = {"myop-1.0.data/purelib/myop/lib/libhelper.so": helper.read_bytes()}
    assert verdicts(
        abicheck_ops.check(make_wheel(host.site, "myop", extra=extra), against=host.site)
    ) == ["loads"]


def test_a_musl_wheel_is_not_judged(host):
    host.op()
    musl = make_wheel(host.site, "myop", tag="py3-none-musllinux_1_2_x86_64")
    report = abicheck_ops.check(musl, against=host.site)
    assert (codes(report), verdicts(report), report.exit_status()) == (
        ["not-judged"],
        ["unknown"],
        2,
    )
    make_wheel(host.site, "myop")
    report = abicheck_ops.check("dist", against=host.site)
    assert (codes(report), report.exit_status()) == (["not-judged"], 0)
