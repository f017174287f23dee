"""`cpu-fallback`, with tiny libraries under the names of NVIDIA's. A real dlopen is the judge."""

import re
import subprocess

import pytest

import abicheck_ops
from support.command import abicheck
from support.lab import codes, only_finding, real_dlopen, really_runs
from support.plain import SITE
from support.tiny_host import TinyHost, record

CUBLAS = "libcublasLt.so.12"
OF_TENSORFLOW = ["libcudart.so.12", "libcublas.so.12", CUBLAS, "libcufft.so.11"]
OF_TENSORFLOW += ["libcusolver.so.11", "libcusparse.so.12", "libcudnn.so.9"]
OF_JAX = {
    "cuda_runtime": "libcudart.so.12",
    "cublas": "libcublas.so.12",
    "cuda_cupti": "libcupti.so.12",
    "cufft": "libcufft.so.11",
    "cusparse": "libcusparse.so.12",
    "cudnn": "libcudnn.so.9",
}


def report(**options):
    return abicheck_ops.check("env", **options)


def add_onnxruntime(plain, *needs):
    """Returns a function that opens its CUDA provider as a session does."""
    capi = plain.site / "onnxruntime/capi"
    shared = plain.lab.library(capi / "libonnxruntime_providers_shared.so", "void Host(void) {}")
    provider = capi / "libonnxruntime_providers_cuda.so"
    plain.lab.library(provider, "void Start(void) { Host(); }", needs=needs)
    plain.module("onnxruntime/capi/state")
    plain.own("onnxruntime-gpu", "from .capi import state", "1.22.0", top="onnxruntime")
    assert plain.imports("onnxruntime")
    return lambda: real_dlopen(provider, f"ctypes.CDLL({str(shared)!r}, os.RTLD_GLOBAL)")[0]


def test_onnxruntime_without_a_library(plain, gone):
    open_provider = add_onnxruntime(plain, gone(CUBLAS))
    assert open_provider() == "fails"
    finding = only_finding(report())
    assert (finding.severity, finding.code) == ("warning", "cpu-fallback")
    assert CUBLAS in finding.message
    assert "install nvidia-cublas-cu12" in finding.fixes[0].command


def test_onnxruntime_with_the_library_off_the_loaders_path(lab, plain, monkeypatch):
    open_provider = add_onnxruntime(plain, lab.library(plain.site / "nvidia/cublas/lib" / CUBLAS))
    assert open_provider() == "fails"
    finding = only_finding(report())
    assert "preload_dlls()" in finding.message

    show = f"{finding.fixes[0].command}; printenv LD_LIBRARY_PATH"
    value = subprocess.check_output(show, shell=True, text=True).strip()
    monkeypatch.setenv("LD_LIBRARY_PATH", value)
    assert open_provider() == "loads"
    assert codes(report()) == []


def test_lacking_only_the_driver_is_no_fault(plain, gone):
    add_onnxruntime(plain, gone("libcuda.so.1"))
    assert codes(report()) == []


@pytest.fixture
def tensorflow(lab, plain):
    host = TinyHost(lab, site=SITE, name=None)
    facts = "[('cuda_version', '12.5.1'), ('cudnn_version', '9'), ('is_cuda_build', True)]"
    lab.write(host.site / "tensorflow/python/platform/build_info.py", f"build_info = {facts}")
    record(host.site, "tensorflow", "2.99.0", "tensorflow")
    return host


def test_tensorflow_gets_it_only_where_a_gpu_is_meant(tensorflow):
    assert codes(report()) == []
    assert "warning[cpu-fallback]" in abicheck("env", "--driver=580").stdout


def test_tensorflow_names_the_one_library_that_it_lacks(lab, tensorflow, monkeypatch):
    for soname in OF_TENSORFLOW[:-1]:
        lab.library(f"cuda/{soname}")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(lab.root / "cuda"))
    opens_all = f"import ctypes; [ctypes.CDLL(name) for name in {OF_TENSORFLOW}]"
    assert not really_runs(opens_all)
    assert re.findall(r"lib\w+\.so\.\d+", only_finding(report()).message) == ["libcudnn.so.9"]
    lab.library("cuda/libcudnn.so.9")
    assert really_runs(opens_all)
    assert codes(report()) == []


@pytest.fixture
def jax(lab, plain):
    for folder, soname in OF_JAX.items():
        lab.library(plain.site / f"nvidia/{folder}/lib/{soname}")
    lab.library(plain.site / "jax_plugins/xla_cuda12/xla_cuda_plugin.so")
    record(plain.site, "jax-cuda12-pjrt", "0.6.2", "jax_plugins")
    plain.module("jax_cuda12_plugin/_versions")
    plain.own("jax-cuda12-plugin", "", "0.6.2", top="jax_cuda12_plugin")
    return plain


def test_jax_finds_the_libraries_of_nvidias_wheels_by_itself(jax):
    record(jax.site, "jaxlib", "0.6.2")
    assert codes(report()) == []
    (jax.site / "nvidia/cudnn/lib/libcudnn.so.9").unlink()
    finding = only_finding(report())
    assert (finding.code, finding.package.name) == ("cpu-fallback", "jax-cuda12-plugin")
    assert finding.fixes[0].command.endswith("install 'nvidia-cudnn-cu12==9.*'")


def test_jax_with_the_plugin_of_another_release(jax):
    record(jax.site, "jaxlib", "0.7.0")
    finding = only_finding(report())
    assert finding.code == "cpu-fallback"
    assert "jax-cuda12-plugin==0.7.0" in finding.fixes[0].command
