"""Finding and starting an installed framework."""

import os
import subprocess

import pytest

import abicheck_ops
from support import elf_edit
from support.lab import codes, only_library
from support.tiny_host import TinyHost, record
from support.tools import need


def test_the_interpreters_rpath_is_inherited_as_in_conda(lab):
    host = TinyHost(lab, site="conda/lib/python3.11/site-packages", name=None)
    os.mkdir("conda/conda-meta")
    op = host.op(link=False, calls="", needs=[host.core, lab.library("conda/lib/libprefix.so")])
    assert only_library(abicheck_ops.check("conda"), op).verdict == "fails"
    source = """#include <dlfcn.h>
        int main(int n, char** v) { return !(dlopen(v[1], 2) && dlopen(v[2], 2)); }"""
    python = lab.write("conda/bin/python3.11")
    link = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib"
    subprocess.run(
        [need("gcc"), "-xc", "-", "-o", python, link], input=source, text=True, check=True
    )
    assert subprocess.run([python, host.core, op], check=False).returncode == 0
    report = abicheck_ops.check("conda")
    assert only_library(report, op).verdict == "loads"
    assert f"-I{lab.root}/conda/include" in report.checks[0].host.compile_flags
    assert f"-L{lab.root}/conda/lib" in report.checks[0].host.link_flags


def test_a_framework_that_needs_ld_library_path(lab, monkeypatch):
    host = TinyHost(lab, needs=[lab.library("modules/libsnappy-module.so")])
    op = host.op()
    report = abicheck_ops.check(host.site)
    assert codes(report) == ["broken-framework"]
    assert abicheck_ops.check(host.site, ignore="missing-library").exit_status() == 0
    assert only_library(report, op).verdict == "unknown"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(lab.root / "modules"))
    assert host.verdict(op) == "loads"


def test_a_truncated_framework(host):
    host.op()
    elf_edit.truncate(host.core, 3000)
    report = abicheck_ops.check(host.site)
    assert codes(report, "error") == ["broken-framework"]
    assert "libtensorflow_framework.so.2: it is truncated" in report.findings[0].message


def test_any_distribution_name_and_the_layout_of_1_15(lab):
    host = TinyHost(lab, name=None)
    host.op()
    os.rename(host.site / "tensorflow", host.site / "tensorflow_core")
    lab.write(host.site / "tensorflow/__init__.py", "import tensorflow_core")
    record(host.site, "Vendor_TF", "1.15.5", "tensorflow_core")
    assert str(host.check().checks[0].host) == "vendor-tf 1.15.5"


@pytest.mark.parametrize(("version", "severity"), [("2.99.0", "warning"), ("2.98.0", "error")])
@pytest.mark.parametrize("order", [1, -1])
def test_two_distributions_own_the_framework(lab, version, severity, order):
    first, last = ("tensorflow", "tensorflow-cpu")[::order]
    TinyHost(lab, name=first, version=version, source="int only_in_the_first;")
    report = TinyHost(lab, name=last).check(expect_libraries=False)
    (finding,) = report.findings
    assert (finding.code, finding.severity) == ("host-clash", severity)
    assert report.checks[0].host.name == last
    assert (
        finding.fixes[0].command == f"pip uninstall -y {last} {first} && pip install {last}==2.99.0"
    )
