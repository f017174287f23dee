"""The framework's own import. A real import says whether each environment is broken."""

import shutil
import sys
import venv

import pytest

import abicheck_ops
from support.command import abicheck_json
from support.lab import PYTHON_HEADERS, codes, extension_source, only_finding, really_runs
from support.tiny_host import BAD, TinyHost, record
from support.tiny_torch import TinyTorch

OLD_NCCL = "void ncclAllReduce(void) {} char older[9000] = {1};"


@pytest.fixture
def torch(lab):
    return TinyTorch(lab)


def broken(torch):
    assert not torch.runs()
    finding = only_finding(abicheck_ops.check(torch.site))
    assert (finding.code, finding.severity) == ("broken-framework", "error")
    return finding


def test_a_healthy_framework_has_no_finding(torch):
    assert torch.runs()
    assert not abicheck_ops.check(torch.site).findings


def test_an_old_dependency_is_named_once_whatever_the_ops(torch):
    torch.op("one/op.so")
    torch.op("two/op.so")
    torch.nvidia("nvidia-nccl-cu13", "2.18.1", "nccl/lib/libnccl.so.2.0.777", OLD_NCCL)
    finding = broken(torch)
    assert "ncclCommRegister" in finding.message
    assert "from nvidia-nccl-cu13 2.18.1" in finding.message
    assert finding.fixes[0].command == "pip install nvidia-nccl-cu13==2.30.7"


def test_a_dependency_that_another_distribution_has_overwritten(torch):
    torch.nvidia("nvidia-nccl-cu12", "2.21.5", "nccl/lib/libnccl.so.2.0.777", OLD_NCCL)
    finding = broken(torch)
    assert "nvidia-nccl-cu12 has been written over" in finding.message
    assert finding.fixes[0].command.startswith("pip uninstall -y nvidia-nccl-cu12 && ")
    assert finding.fixes[0].command.endswith(" nvidia-nccl-cu13==2.30.7")


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_a_variable_that_lets_another_copy_win(lab, torch, monkeypatch, variable):
    old = lab.library("module/libnccl.so.2.0.777", OLD_NCCL)
    entry = str(old if variable == "LD_PRELOAD" else old.parent)
    monkeypatch.setenv(variable, entry)
    assert broken(torch).fixes[0].text == f"take {entry} out of {variable}"


@pytest.mark.parametrize(
    ("library", "pin"),
    [("nccl", "nvidia-nccl-cu13==2.30.7"), ("cudart", "nvidia-cuda-runtime==13.0.96")],
)
def test_a_missing_dependency_gets_the_pin_from_the_metadata(torch, library, pin):
    getattr(torch, library).unlink()
    shutil.rmtree(next(torch.site.glob(f"{pin.partition('==')[0].replace('-', '_')}-*")))
    assert broken(torch).fixes[0].command == f"pip install {pin}"


def test_dependencies_in_another_site_folder_are_preloaded(lab, torch):
    torch.nvidia("nvidia-cusolver", "12.0", "cu13/lib/libcusolver.so.12.0.777")
    shutil.move(torch.site / "nvidia", lab.write("layer/README").parent)
    assert broken(torch)
    lab.write(torch.site / "layer.pth", f"{lab.root}/layer\n")
    assert torch.runs()
    assert not abicheck_ops.check(torch.site).findings


def test_lazy_binding_survives_a_missing_function(torch, monkeypatch):
    torch.nvidia("nvidia-nccl-cu13", "2.18.1", "nccl/lib/libnccl.so.2.0.777", OLD_NCCL)
    monkeypatch.setenv("TORCH_USE_RTLD_GLOBAL", "1")
    assert torch.runs()
    assert not abicheck_ops.check(torch.site).findings


@pytest.mark.parametrize("is_global", [False, True])
def test_nothing_is_preloaded_under_torch_use_rtld_global(torch, monkeypatch, is_global):
    cusolver = torch.nvidia("nvidia-cusolver", "12.0", "cu13/lib/libcusolver.so.12.0.777")
    op = torch.op("ext/op.so", needs=[cusolver])
    if is_global:
        monkeypatch.setenv("TORCH_USE_RTLD_GLOBAL", "1")
    assert torch.loads(op) != is_global
    assert abicheck_ops.check(torch.site).exit_status() == is_global


def test_a_components_own_folder_is_tried_before_cu13(lab, torch):
    needed = lab.library("build/libcudart.so.12.0.777")
    op = torch.op("ext/op.so", needs=[needed])
    assert not torch.loads(op)
    finding = only_finding(abicheck_ops.check(torch.site))
    assert "It is for CUDA 12, and this torch is for CUDA 13." in finding.message
    torch.nvidia("nvidia-cuda-runtime-cu12", "12.4", f"cuda_runtime/lib/{needed.name}")
    assert torch.loads(op)
    assert not abicheck_ops.check(torch.site).findings


def test_a_cuda_tensorflow_has_loaded_the_cuda_runtime(lab):
    """Its core library asks for the runtime by name, through its own RUNPATH."""
    source = '#include <dlfcn.h>\nvoid* runtime = dlopen("libcudart.so.77", RTLD_NOW);'
    host = TinyHost(lab, source=source, runpath="$ORIGIN/../nvidia/cuda_runtime/lib")
    build_info = "build_info = [('cuda_version', '77.5.1'), ('is_cuda_build', True)]"
    lab.write(host.site / "tensorflow/python/platform/build_info.py", build_info)
    runtime = lab.library(host.site / "nvidia/cuda_runtime/lib/libcudart.so.77")
    op = host.op(needs=[runtime])
    assert host.verdict(op) == "loads"
    runtime.unlink()
    assert host.verdict(op) == "fails"


@pytest.mark.parametrize("is_imported", [True, False])
def test_another_extension_module_of_the_framework(lab, host, is_imported):
    source = extension_source("_part", "void gone(void); gone()")
    lab.library(host.site / "tensorflow/python/_part.so", source, PYTHON_HEADERS)
    with open(host.site / "tensorflow/__init__.py", "a") as file:
        file.write("from tensorflow.python import _part\n" * is_imported)
    record(host.site, "tensorflow", "2.99.0", "tensorflow")
    assert really_runs("import tensorflow", host.site) != is_imported
    assert codes(abicheck_ops.check(host.site)) == ["broken-framework"] * is_imported


@pytest.mark.parametrize("place", ["own site", "user site", "variable"])
def test_a_broken_plugin_fails_the_frameworks_import(lab, monkeypatch, place):
    site = "lib/python{}.{}/site-packages".format(*sys.version_info)
    venv.create("env", symlinks=True, system_site_packages=True)
    host = TinyHost(lab, site=f"env/{site}")
    monkeypatch.setenv("PYTHONUSERBASE", str(lab.root / "user"))
    python = lab.root / "env/bin/python"
    assert really_runs("import tensorflow", python=python)
    folders = {"own site": host.site, "user site": lab.root / "user" / site}
    plugin = host.op(*BAD, at=folders.get(place, lab.root) / "tensorflow-plugins/device.so")
    if place == "variable":
        monkeypatch.setenv("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", str(plugin))
    assert not really_runs("import tensorflow", python=python)

    status, report = abicheck_json("env", "--verify")
    (finding,) = (
        found
        for check in report["checks"]
        for found in check["findings"]
        if found["severity"] != "note"
    )
    assert (status, finding["code"], report["errors"]) == (1, "broken-framework", [])
    assert "`import tensorflow` will fail" in finding["message"]
    assert "lts_20210324" in finding["message"]


def test_a_library_with_no_op_goes_to_the_framework_that_its_package_requires(
    lab, torch, host, monkeypatch
):
    elsewhere = lab.root / "target"
    library = lab.library(elsewhere / "quant/libquant.so", needs=[torch.nccl])
    record(elsewhere, "quant", "1.0", "quant", requires=["torch>=2"])
    assert torch.loads(library)
    monkeypatch.setenv("PYTHONPATH", str(torch.site))
    for against in ([], torch.site):
        report = abicheck_ops.check(library, against=against)
        assert [c.host.name for c in report.checks if c.libraries] == ["torch"]
        assert report.exit_status() == 0
