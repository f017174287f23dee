"""Wheels as inputs and as hosts, and the catalog."""

import os
import shutil
import subprocess

import pytest

import abicheck_ops
from abicheck_ops.datafiles import data_path
from abicheck_ops.hosts import catalog
from support.command import abicheck, abicheck_json
from support.lab import codes
from support.tiny_host import TinyHost
from support.wheels import make_wheel

BAD = ("TinyShape({})", "-DLTS=lts_20210324")
# A real function, which TensorFlow 2.11 moved into tsl::.
UP_TO_2_10 = {"source": 'void Real() __asm__("_ZN10tensorflow3Env7DefaultEv");', "calls": "Real()"}


def verdicts(report):
    return [each.verdict for check in report.checks for each in check.libraries]


def test_a_wheel_gets_the_verdicts_of_its_installed_files(host):
    host.op(*BAD, at="myop/bad.so")
    host.op(needs=[host.lab.library(host.site / "myop/lib/libhelper.so")], runpath="$ORIGIN/lib")
    installed = host.check()
    wheel, framework = make_wheel(host.site, "myop"), make_wheel(host.site, "tensorflow", "2.99.0")
    for against, source in ((host.site, "installed"), (framework, "wheel")):
        report = abicheck_ops.check(wheel, against=against)
        assert (verdicts(report), codes(report)) == (verdicts(installed), ["abseil-lts"])
        assert report.checks[0].host.source == source
        assert report.checks[0].libraries[0].path == f"{wheel}/myop/bad.so"


def test_data_folders_are_installed_too(host):
    helper = host.lab.library("build/libhelper.so")
    host.op(needs=[helper], runpath="$ORIGIN/../../..")
    wheel = make_wheel(
        host.site, "myop", extra={"myop-1.0.data/data/lib/libhelper.so": helper.read_bytes()}
    )
    assert abicheck_ops.check(wheel, against=host.site).exit_status("note") == 0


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


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="needs a cross compiler")
def test_wheels_for_another_architecture(lab):
    def cross(name, source, *flags):
        command = ["aarch64-linux-gnu-gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", *flags]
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
    assert codes(abicheck_ops.check(wheel, against="tensorflow==2.15.0")) == ["wrong-platform"]


def test_only_a_wheel_with_no_elf_library_is_skipped(host):
    host.op(*BAD)
    make_wheel(host.site, "myop", tag="py3-none-any")
    make_wheel(host.site, "pure", tops=[], tag="py3-none-any")
    mach_o = {"mac/op.so": b"\xcf\xfa\xed\xfe" + bytes(99)}
    make_wheel(host.site, "mac", tops=[], tag="py3-none-macosx_11_0_arm64", extra=mach_o)
    report = abicheck_ops.check("dist", against=host.site)
    assert (codes(report), codes(report, "note")) == (["abseil-lts"], ["skipped", "skipped"])


def test_a_wheel_is_checked_against_what_it_declares(host):
    host.op(**UP_TO_2_10)
    requires = ["tensorflow>=2.10.1,<2.11.1", "tensorflow-cpu==2.10.0; extra == 'stale'"]
    status, report = abicheck_json(make_wheel(host.site, "myop", requires=requires))
    assert status == 1
    assert [(c["host"]["version"], c["libraries"][0]["verdict"]) for c in report["checks"]] == [
        ("2.10.1", "loads"),
        ("2.11.0", "fails"),
    ]
    failing = report["checks"][1]
    assert {"tensorflow==2.4.0", "tensorflow-cpu==2.10.1"} < {
        *failing["libraries"][0]["loads_with"]
    }
    assert failing["findings"][0]["code"] == "moved-symbol"
    assert failing["findings"][0]["fixes"][0]["command"] == "pip install tensorflow==2.10.1"


def test_no_pin_is_advised_against_the_metadata(host):
    host.op(**UP_TO_2_10)
    wheel = make_wheel(host.site, "myop", requires=["tensorflow~=2.12.0"])
    (finding,) = abicheck_ops.check(wheel, against="tensorflow==2.12.0").findings
    assert "no pin is advised" in finding.message
    assert not any(fix.command for fix in finding.fixes)


def test_like_results_are_merged(host):
    host.op(**UP_TO_2_10)
    wheel = make_wheel(host.site, "myop")
    text = abicheck(
        wheel, "--against", "tensorflow<2.13", "--against", "tensorflow-cpu<2.13"
    ).stdout
    assert text.splitlines()[:3] == [
        "package   host                                            result",
        "myop 1.0  tensorflow and tensorflow-cpu 2.4.0 to 2.10.1   ok",
        "          tensorflow and tensorflow-cpu 2.11.0 to 2.12.1  error[moved-symbol]",
    ]
    assert text.count("error[moved-symbol]:") == 1


@pytest.mark.parametrize(
    ("against", "words"),
    [
        ("tensorflow==2.3.0", "abicheck snapshot"),
        ("tensorflow-gpu==2.10.0", "abicheck snapshot"),
        ("tensorflow=2.15.0", "tensorflow==2.15.0"),
        ("tensorflow-2.15.0", "tensorflow==2.15.0"),
        ("tensorflw==2.15.0", "did you mean 'tensorflow'"),
        ("declard", "did you mean 'declared'"),
        ("declared", "declares no TensorFlow"),
        ("no/such/folder", "no such file or folder"),
    ],
)
def test_a_host_that_cannot_be_had_exits_2(host, against, words):
    host.op()
    status, report = abicheck_json(host.site, "--against", against, "--fail-on", "never")
    assert status == 2
    assert words in report["errors"][0]["message"]
    assert all(check["host"] is None for check in report["checks"])


def test_a_healthy_environment_never_opens_the_catalog(host):
    host.op()
    host.op(at="myop/leftover.so", link=False, **UP_TO_2_10)
    host.own(requires=["tensorflow"])
    catalog.catalog.cache_clear()
    assert codes(host.check(), "note") == ["absent-symbol"]
    assert catalog.catalog.cache_info().currsize == 0


def test_the_catalog_is_whole_and_small():
    hosts = [each.record.info for each in catalog.catalog().hosts]
    for name in ("tensorflow", "tensorflow-cpu"):
        minors = {int(each.version.split(".")[1]) for each in hosts if each.name == name}
        assert minors >= set(range(4, 22))
    assert all(each.cxx11_abi == (int(each.version.split(".")[1]) >= 9) for each in hosts)
    assert all(catalog.catalog().pythons.values())
    assert os.path.getsize(data_path("tensorflow.abi")) < 15e6


def test_a_library_in_a_wheel_may_have_any_name(host):
    host.op(*BAD, at="myop/op.tf215")
    shutil.copy("/bin/true", host.site / "myop/tool")
    report = abicheck_ops.check(make_wheel(host.site, "myop"), against=host.site, all=True)
    assert (verdicts(report), codes(report)) == (["fails"], ["abseil-lts"])


def test_wheels_beside_installed_packages_are_checked_but_not_those_inside(host):
    host.op(*BAD)
    wheel = make_wheel(host.site, "myop")
    shutil.copy(wheel, host.site)
    shutil.copy(wheel, host.site / "myop")
    assert [check.input for check in abicheck_ops.check("site-packages").checks] == [
        "site-packages",
        f"site-packages/{wheel.name}",
    ]


def test_a_pin_meets_the_exact_requirement(host):
    host.op(**UP_TO_2_10)
    wheel = make_wheel(host.site, "myop", requires=["tensorflow==2.10.0"])
    (finding,) = abicheck_ops.check(wheel, against="tensorflow==2.12.0").findings
    assert finding.fixes[0].command == "pip install tensorflow==2.10.0"


@pytest.mark.parametrize(
    ("python", "text", "command"),
    [
        ("3.6", "use tensorflow 2.6.2", "pip install tensorflow==2.6.2"),
        ("3.10", "use tensorflow 2.10.1", "pip install tensorflow==2.10.1"),
        ("3.11", "use tensorflow 2.10.1 with Python 3.7 to 3.10; it has no wheel for 3.11", None),
    ],
)
def test_a_pin_has_a_wheel_for_the_environments_python(lab, python, text, command):
    host = TinyHost(lab, site=f"env/lib/python{python}/site-packages")
    host.op(**UP_TO_2_10)
    (finding,) = host.check().findings
    assert (finding.fixes[0].text, finding.fixes[0].command) == (text, command)
