"""Finding the framework and the packages, however they are laid out."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

import abicheck_ops
from support import elf_edit
from support.command import abicheck, abicheck_json
from support.lab import codes, only_library, real_dlopen
from support.tiny_host import TinyHost, record

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
BAD = ("TinyShape({})", "-DLTS=lts_20210324")


@pytest.fixture
def prefix_host(lab):
    venv.create("env", symlinks=True)
    return TinyHost(lab, site=f"env/{SITE}")


@pytest.mark.parametrize("inside", ["", SITE, f"{SITE}/", f"{SITE}/myop", f"{SITE}/myop/op.so"])
def test_any_path_in_an_environment_finds_its_framework(prefix_host, inside):
    prefix_host.op(*BAD)
    prefix_host.own("myop", "1.2")
    (check,) = abicheck_ops.check(f"./env/{inside}").checks
    assert str(check.host) == "tensorflow 2.99.0"
    assert [(each.path, str(each.package)) for each in check.libraries] == [
        (f"./env/{SITE}/myop/op.so", "myop 1.2")
    ]


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX", "PATH", "shim"])
def test_no_path_means_the_active_environment(lab, prefix_host, monkeypatch, variable):
    prefix_host.op(*BAD)
    monkeypatch.delenv("VIRTUAL_ENV")
    if variable == "shim":
        lab.write("shims/python3", f'#!/bin/sh\nexec {lab.root}/env/bin/python "$@"').chmod(0o755)
        monkeypatch.setenv("PATH", str(lab.root / "shims"))
    else:
        monkeypatch.setenv(variable, str(lab.root / ("env/bin" if variable == "PATH" else "env")))
    assert codes(abicheck_ops.check()) == ["abseil-lts"]


def test_the_interpreter_comes_from_the_environment(prefix_host):
    op = prefix_host.op("PyNotInAnyPython()", source='extern "C" void PyNotInAnyPython();')
    assert prefix_host.verdict(op) == "fails"


def test_the_interpreters_rpath_is_inherited_as_in_conda(lab):
    host = TinyHost(lab, site="conda/lib/python3.11/site-packages", name=None)
    os.mkdir("conda/conda-meta")
    op = host.op(link=False, calls="", needs=[host.core, lab.library("conda/lib/libprefix.so")])
    assert only_library(abicheck_ops.check("conda"), op).verdict == "fails"
    source = """#include <dlfcn.h>
        int main(int n, char** v) { return !(dlopen(v[1], 2) && dlopen(v[2], 2)); }"""
    python = lab.write("conda/bin/python3.11")
    link = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib"
    subprocess.run(["gcc", "-xc", "-", "-o", python, link], input=source, text=True, check=True)
    assert subprocess.run([python, host.core, op], check=False).returncode == 0
    report = abicheck_ops.check("conda")
    assert only_library(report, op).verdict == "loads"
    assert f"-I{lab.root}/conda/include" in report.checks[0].host.compile_flags
    assert f"-L{lab.root}/conda/lib" in report.checks[0].host.link_flags


def test_a_pip_package_on_a_conda_framework_should_come_from_conda(host):
    record(host.site, "tensorflow", "2.99.0", "tensorflow", installer="conda")
    host.op(*BAD)
    host.own()
    (finding,) = host.check().findings
    assert "from the same source as TensorFlow (conda)" in finding.fixes[0].text


def test_separate_pythonpath_folders_give_the_verdicts_of_one_install(lab, monkeypatch):
    host = TinyHost(lab, name=None)
    host.op(at="myop/good.so")
    host.op(*BAD, at="myop/bad.so")
    together = [each.verdict for each in host.check().checks[0].libraries]
    shutil.move(host.site / "myop", lab.write("modules/README").parent)
    monkeypatch.setenv("PYTHONPATH", f"{host.site}:{lab.root}/modules")
    status, report = abicheck_json()
    (check,) = report["checks"]
    assert [each["verdict"] for each in check["libraries"]] == together == ["fails", "loads"]
    assert (status, check["host"]["version"]) == (1, "2.99.0")


def test_a_framework_that_needs_ld_library_path(lab, monkeypatch):
    host = TinyHost(lab, needs=[lab.library("modules/libsnappy-module.so")])
    op = host.op()
    report = abicheck_ops.check(host.site)
    assert codes(report) == ["missing-library", "unloadable"]
    assert only_library(report, op).verdict == "unknown"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(lab.root / "modules"))
    assert host.verdict(op) == "loads"


def test_a_truncated_framework(host):
    host.op()
    elf_edit.truncate(host.core, 3000)
    report = abicheck_ops.check(host.site)
    assert codes(report, "error") == ["damaged"]
    assert "libtensorflow_framework.so.2: it is truncated" in report.findings[0].message


@pytest.mark.parametrize("style", ["path", "finder"])
def test_an_editable_install(lab, host, style):
    op = host.op(*BAD, at="../project/myop/op.so").resolve()
    host.op(*BAD, at="../project/build/stale.so")
    name, text = {
        "path": ("__editable__.myop-1.0.pth", f"{lab.root}/project\n"),
        "finder": ("__editable___myop_finder.py", f"MAPPING: dict = {{'myop': '{op.parent}'}}\n"),
    }[style]
    lab.write(host.site / name, text)
    (record(host.site, "myop", "1.0") / "RECORD").write_text(f"{name},,\n")
    (library,) = host.check().checks[0].libraries
    assert (library.path, str(library.package)) == (str(op), "myop 1.0")


@pytest.mark.parametrize("place", ["user", "base"])
def test_user_and_system_site_packages(lab, monkeypatch, place):
    host = TinyHost(lab, site=f"{place}/{SITE}")
    venv.create("env", symlinks=True)
    host.op(at=lab.root / "env" / SITE / "myop/op.so")
    monkeypatch.setenv("PYTHONUSERBASE", str(lab.root / "user"))
    assert codes(abicheck_ops.check("env")) == ["no-host"]
    lab.write(
        "env/pyvenv.cfg", f"home = {lab.root}/base/bin\ninclude-system-site-packages = true\n"
    )
    assert abicheck_ops.check("env").exit_status("note") == 0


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
    report = TinyHost(lab, name=last).check()
    (finding,) = report.findings
    assert (finding.code, finding.severity) == ("host-clash", severity)
    assert report.checks[0].host.name == last
    assert (
        finding.fixes[0].command == f"pip uninstall -y {last} {first} && pip install {last}==2.99.0"
    )


def test_ops_with_no_host_exit_2_whatever_the_gate(host):
    host.op()
    shutil.rmtree(host.site / "tensorflow")
    status, report = abicheck_json(host.site, "--fail-on", "never", "--ignore", "no-host")
    assert status == 2
    assert [finding["code"] for finding in report["checks"][0]["findings"]] == ["no-host"]


def test_nothing_that_is_inspected_is_run_or_changed(lab, prefix_host):
    tripwire = f"open({str(lab.root / 'ran')!r}, 'w')"
    source = f'[[gnu::constructor]] static void Trip() {{ fopen("{lab.root}/ran", "w"); }}'
    prefix_host.op(source=f"#include <cstdio>\n{source}")
    for name in ("evil.pth", "sitecustomize.py", "myop/__init__.py", "tensorflow/__init__.py"):
        lab.write(prefix_host.site / name, f"import os; {tripwire}")
    before = {path: path.lstat().st_mtime_ns for path in (lab.root / "env").rglob("*")}
    assert abicheck("env", "--all").returncode == 0
    assert not os.path.exists("ran")
    assert before == {path: path.lstat().st_mtime_ns for path in (lab.root / "env").rglob("*")}


class TestPyTorch:
    @pytest.fixture
    def torch(self, lab):
        """Returns libc10.so and a function that asks the real loader."""
        site = lab.root / "site-packages"
        source = "#include <string>\nnamespace c10 { void Name(const std::string&) {} }"
        c10 = lab.library(site / "torch/lib/libc10.so", source, cxx=True)
        shared = lab.library(site / "torch/lib/libgomp-tiny.so", "void in_global_scope() {}")
        near = {"runpath": "$ORIGIN"}
        deps = lab.library(site / "torch/lib/libtorch_global_deps.so", needs=[shared], **near)
        python = lab.library(site / "torch/lib/libtorch_python.so", needs=[c10], **near)
        lab.write(site / "torch/version.py", "__version__ = '2.9.0+cpu'\ncuda = None\n")
        before = f"ctypes.CDLL('{deps}', os.RTLD_GLOBAL); ctypes.CDLL('{python}')"
        return c10, lambda path: real_dlopen(os.path.realpath(path), before)[0]

    SOURCE = """#include <string>
        namespace c10 { void Name(const std::string&); }
        extern "C" void in_global_scope();
        void f() { c10::Name(""); in_global_scope(); }"""

    @pytest.mark.parametrize(
        ("flags", "linked", "found"),
        [
            ([], True, []),
            ([], False, ["not-linked"]),
            (["-D_GLIBCXX_USE_CXX11_ABI=0"], True, ["cxx11-abi"]),
        ],
    )
    def test_scope_and_causes(self, lab, torch, flags, linked, found):
        c10, real = torch
        op = lab.library(
            "site-packages/ext/op.so", self.SOURCE, *flags, needs=[c10] * linked, cxx=True
        )
        report = abicheck_ops.check("site-packages")
        assert only_library(report, op).verdict == real(op)
        assert codes(report) == found

    def test_a_cuda_extension_on_the_cpu_build(self, lab, torch):
        lab.library("site-packages/ext/op.so", needs=[torch[0], lab.library("gpu/libc10_cuda.so")])
        assert codes(abicheck_ops.check("site-packages")) == ["host-variant"]

    def test_a_symlink_is_resolved_first(self, lab, torch):
        c10, real = torch
        op = lab.library(
            "store/op.so", needs=[c10, lab.library("store/libhelper.so")], runpath="$ORIGIN"
        )
        os.symlink(op, link := lab.root / "site-packages/op.so")
        assert (
            only_library(abicheck_ops.check("site-packages"), link).verdict == real(link) == "loads"
        )

    def test_each_op_meets_its_own_framework(self, lab, torch, host):
        lab.library("site-packages/ext/op.so", self.SOURCE, needs=[torch[0]], cxx=True)
        host.op()
        checks = abicheck_ops.check("site-packages").checks
        assert {c.host.framework: [each.path for each in c.libraries] for c in checks} == {
            "tensorflow": ["site-packages/myop/op.so"],
            "pytorch": ["site-packages/ext/op.so"],
        }
        assert abicheck("flags", "--against", "site-packages").returncode == 2
        assert "-lc10" in abicheck("flags", "--against", "site-packages/torch").stdout

    def test_there_is_no_catalog(self, torch):
        result = abicheck("site-packages", "--against", "torch==2.9.0")
        assert result.returncode == 2
        assert "no catalog of PyTorch" in result.stderr


def test_it_runs_under_a_preloaded_allocator_as_on_clusters_with_tcmalloc(prefix_host):
    prefix_host.op(*BAD)
    allocator = subprocess.check_output(["g++", "-print-file-name=liblsan.so"], text=True).strip()
    variables = {"LD_PRELOAD": allocator, "LSAN_OPTIONS": "detect_leaks=0"}
    result = abicheck("env", env={**os.environ, **variables})
    assert result.returncode == 1
    assert "absl::lts_20210324::" in result.stdout
