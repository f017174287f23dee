"""A tiny PyTorch, laid out and loaded as the real one is."""

import os

import pytest

import abicheck_ops
from support.command import abicheck, abicheck_json
from support.lab import codes, only_library, real_dlopen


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

    def test_a_build_from_another_index_has_a_stand_in(self, torch):
        status, report = abicheck_json("site-packages", "--against", "torch==2.9.0+cpu")
        (check,) = report["checks"]
        assert (status, check["host"]["version"]) == (0, "2.9.0+cpu")
        assert [finding["code"] for finding in check["findings"]] == ["stand-in"]
