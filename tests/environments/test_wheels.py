"""Wheels as inputs."""

import shutil

import abicheck_ops
from support.lab import codes, verdicts
from support.tiny_host import BAD
from support.wheels import make_wheel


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


def test_only_a_wheel_with_no_elf_library_is_skipped(host):
    host.op(*BAD)
    make_wheel(host.site, "myop", tag="py3-none-any")
    make_wheel(host.site, "pure", tops=[], tag="py3-none-any")
    mach_o = {"mac/op.so": b"\xcf\xfa\xed\xfe" + bytes(99)}
    make_wheel(host.site, "mac", tops=[], tag="py3-none-macosx_11_0_arm64", extra=mach_o)
    report = abicheck_ops.check("dist", against=host.site)
    assert (codes(report), codes(report, "note")) == (["abseil-lts"], ["skipped", "skipped"])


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
