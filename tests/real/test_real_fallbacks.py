"""`cpu-fallback` on real GPU builds. Their libraries can be opened with no GPU."""

import shutil
import subprocess

import pytest

from support.command import abicheck_json
from support.images import findings
from support.native_packages import Venv

pytestmark = pytest.mark.slow

# Each program opens what the project opens at its first use of a GPU, and fails if it cannot.
# With no GPU, ONNX Runtime's provider may crash once it has loaded, so its log is the judge.
ONNXRUNTIME = """
import subprocess, sys
session = '''
import onnxruntime, onnxruntime.datasets
model = onnxruntime.datasets.get_example("sigmoid.onnx")
onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
'''
log = subprocess.run([sys.executable, "-c", session], capture_output=True, text=True).stderr
sys.exit("Failed to load library" in log or "Traceback" in log)
"""
JAX = """
import jax_plugins.xla_cuda12 as plugin
from jax_cuda12_plugin import _versions
plugin._load_nvidia_libraries()
for library in ("cudnn", "cufft", "cupti", "cublas", "cusparse"):
    assert getattr(_versions, library + "_get_version")() > 0
"""
# The function returns an absl::Status, through a pointer. An error is a pointer itself.
TENSORFLOW = """
import ctypes, os, tensorflow
core = ctypes.CDLL(os.path.dirname(tensorflow.__file__) + "/libtensorflow_framework.so.2")
status = ctypes.c_uint64()
core._ZN3tsl8internal9DsoLoader22TryDlopenCUDALibrariesEv(ctypes.byref(status))
os._exit(status.value > 1)
"""


@pytest.fixture
def install(tmp_path):
    yield lambda *requirements: Venv(tmp_path / "env", *requirements)
    shutil.rmtree(tmp_path / "env")


def opens_its_gpu_part(venv, program):
    return subprocess.run([venv.python, "-c", program], check=False).returncode == 0


def warnings(venv):
    _, report = abicheck_json(venv.prefix)
    return [finding for finding in findings(report) if finding["severity"] != "note"]


def assert_is_found_and_fixed(venv, program, monkeypatch):
    assert not opens_its_gpu_part(venv, program)
    (finding,) = warnings(venv)
    print(finding["message"], finding["fixes"])
    assert finding["code"] == "cpu-fallback"

    line = f"{finding['fixes'][0]['command']} && echo $LD_LIBRARY_PATH"
    if path := subprocess.check_output(line, shell=True, text=True).strip():
        monkeypatch.setenv("LD_LIBRARY_PATH", path)
    assert opens_its_gpu_part(venv, program)
    assert warnings(venv) == []


def test_onnxruntime_without_nvidias_libraries(install, monkeypatch):
    assert_is_found_and_fixed(install("onnxruntime-gpu==1.22.0"), ONNXRUNTIME, monkeypatch)


@pytest.mark.parametrize(
    ("requirement", "program"),
    [("jax[cuda12]==0.6.2", JAX), ("tensorflow[and-cuda]==2.18.0", TENSORFLOW)],
    ids=["jax", "tensorflow"],
)
def test_one_of_nvidias_wheels_is_gone(install, monkeypatch, requirement, program):
    venv = install(requirement)
    assert opens_its_gpu_part(venv, program)
    assert warnings(venv) == []
    venv.uv("uninstall", "nvidia-cudnn-cu12")
    assert_is_found_and_fixed(venv, program, monkeypatch)
