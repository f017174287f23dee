"""Which libraries are op libraries."""

import abicheck_ops
from support.lab import codes, names
from support.tiny_host import record


def test_ops_are_found_by_what_they_link_or_import(host):
    linking = host.op("", at="myop/libcore.so")
    host.op(at="myop/unlinked.so", link=False)
    host.lab.library(host.site / "myop/wrapper.so", needs=[linking], runpath="$ORIGIN")
    host.lab.library(host.site / "myop/plain.so")
    host.lab.library(host.site / "tensorflow-plugins/device.so")
    assert names(host.check()) == [
        "myop/libcore.so",
        "myop/unlinked.so",
        "myop/wrapper.so",
        "tensorflow-plugins/device.so",
    ]
    assert {"myop/plain.so", "tensorflow/libtensorflow_framework.so.2"} < {
        *names(host.check(all=True))
    }


def test_a_package_with_its_own_tsl_is_no_op(lab):
    common = lab.library(
        "site-packages/jax/libcommon.so", "namespace tsl { void f() {} }", cxx=True
    )
    source = "namespace tsl { void f(); } void g() { tsl::f(); }"
    lab.library("site-packages/jax/ext.so", source, needs=[common], runpath="$ORIGIN", cxx=True)
    report = abicheck_ops.check("site-packages")
    assert (names(report), report.exit_status()) == ([], 0)


def test_a_package_with_its_own_framework_needs_no_host(lab):
    core = lab.library("site-packages/app/libtensorflow_framework.so.2")
    lab.library("site-packages/app/ext.so", needs=[core], runpath="$ORIGIN")
    record(lab.root / "site-packages", "app", "1", "app")
    assert abicheck_ops.check("site-packages").exit_status("note") == 0


def test_a_vendored_library_is_judged_through_its_user(host):
    vendored = host.op(at="myop.libs/libvendored.so", link=False)
    host.op(needs=[vendored], runpath="$ORIGIN/../myop.libs")
    record(host.site, "myop", "1.0", "myop", "myop.libs")
    assert names(host.check()) == ["myop/op.so"]
    assert codes(host.check(all=True)) == []


def test_a_vendored_op_that_nothing_needs_is_judged_itself(host):
    host.op("TinyInternal()", at="myop.libs/libop.so")
    assert codes(host.check()) == ["not-linked"]


def test_an_op_installed_into_the_frameworks_folder(host):
    host.op("TinyInternal()", at="tensorflow/guest/op.so")
    record(host.site, "guest", "1.0", "tensorflow/guest")
    report = host.check()
    assert (names(report), codes(report)) == (["tensorflow/guest/op.so"], ["not-linked"])
