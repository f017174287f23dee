"""Pins that are judged by a stand-in, held to real imports on builds that are not PyPI's."""

import os
import subprocess

import pytest

import abicheck_ops
from support import frameworks
from support.downloads import once, unpacked
from support.lab import codes
from support.tools import need

pytestmark = pytest.mark.slow

# These catch a failure to load their ops, so the program opens the library or uses an op.
OPEN = "import ctypes, glob, {0}; ctypes.CDLL(glob.glob({0}.__path__[0] + '/_C*.so')[0])"
PROGRAMS = {
    "fbgemm-gpu-cpu": "import fbgemm_gpu; torch.ops.fbgemm.asynchronous_complete_cumsum",
    "torchao": OPEN.format("torchao"),
    "torchcodec": "import torchcodec.decoders",
}
ON_CONDA = {
    "2.3.1": "torchtext==0.18.0 torchvision==0.18.1 torchaudio==2.3.1 fbgemm-gpu-cpu==0.7.0",
    "2.5.1": "torchcodec==0.1.1 torchvision==0.20.1 torchao==0.7.0 fbgemm-gpu-cpu==1.0.0",
    "2.6.0": "torchcodec==0.2.1 torchcodec==0.4.0 fbgemm-gpu-cpu==1.1.0 fbgemm-gpu-cpu==1.2.0",
    "2.7.1": "torchcodec==0.4.0 torchcodec==0.2.1 torchaudio==2.7.1 fbgemm-gpu-cpu==1.2.0",
    "2.8.0": "torchcodec==0.7.0 torchcodec==0.8.1 torchvision==0.23.0 fbgemm-gpu-cpu==1.3.0",
    "2.10.0": "torchcodec==0.10.0 torchcodec==0.9.1 torchaudio==2.10.0 fbgemm-gpu-cpu==1.5.0",
}
ON_CPU = (
    "torchvision==0.28.0 torchvision==0.29.2 torchaudio==2.11.0 torchaudio==2.11.1 torchao==0.18.0 "
    "torchtext==0.18.0 fbgemm-gpu-cpu==1.8.0 fbgemm-gpu-cpu==1.5.0 fbgemm-gpu==1.8.0"
)


def conda_prefix(*specs):
    create = [need("micromamba"), "create", "--yes", "--quiet", "--channel", "conda-forge"]

    def make(folder):
        subprocess.run([*create, "--prefix", folder, "python=3.11", *specs], check=True)

    return once(f"conda-{'-'.join(specs)}".replace("*", ""), make)


def conda_list(prefix):
    command = [need("micromamba"), "list", "--prefix", prefix]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def works(prefix, name, folder=""):
    program = "import torch; " + PROGRAMS.get(name, f"import {name}")
    variables = {**os.environ, "PYTHONPATH": str(folder), "LD_LIBRARY_PATH": f"{prefix}/lib"}
    command = [prefix / "bin/python", "-c", program]
    return subprocess.run(command, env=variables, capture_output=True, check=False).returncode == 0


def hold(report, really_works, record_property):
    """An error is due only where the real import fails. A miss is counted, and is no failure."""
    record_property("outcome", (really_works, codes(report, "error")))
    assert not report.errors
    assert "stand-in" in codes(report, "note")
    assert not (really_works and codes(report, "error"))


@pytest.mark.parametrize(
    ("torch", "pin"), [(torch, pin) for torch, pins in ON_CONDA.items() for pin in pins.split()]
)
def test_pypis_op_packages_on_conda_forges_pytorch(lab, torch, pin, record_property):
    prefix = conda_prefix(f"pytorch={torch}=cpu_*", "ffmpeg<8", "numpy<2", "pillow", "tqdm")
    name, version = pin.split("==")
    lab.write("list.txt", f"{conda_list(prefix)}  {name}  {version}  pypi_0  pypi\n")
    really_works = works(prefix, name, unpacked(pin, "3.11"))
    hold(abicheck_ops.check("list.txt"), really_works, record_property)


@pytest.mark.parametrize("torch", ON_CONDA)
@pytest.mark.parametrize("name", ["torchvision", "torchaudio"])
def test_conda_forges_own_op_packages(lab, torch, name, record_property):
    try:
        prefix = conda_prefix(f"pytorch={torch}=cpu_*", name)
    except subprocess.CalledProcessError:
        pytest.skip(f"conda-forge has no {name} for it")
    lab.write("list.txt", conda_list(prefix))
    hold(abicheck_ops.check("list.txt"), works(prefix, name), record_property)


@pytest.mark.parametrize("pin", ON_CPU.split())
def test_pypis_op_packages_on_the_cpu_build(lab, pin, record_property):
    prefix = frameworks.cpu_pytorch()
    torch = abicheck_ops.check(prefix).checks[0].host.version
    if not torch.endswith("+cpu"):
        pytest.skip("no index here has a +cpu build")
    helpers = [unpacked(helper, "3.11") for helper in ("numpy==1.26.4", "pillow==11.0.0")]
    folders = os.pathsep.join(map(str, [unpacked(pin, "3.11"), *helpers]))
    lab.write("requirements.txt", f"torch=={torch}\n{pin}")
    report = abicheck_ops.check("requirements.txt", python_version="3.11")
    hold(report, works(prefix, pin.partition("==")[0], folders), record_property)
