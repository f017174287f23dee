"""Op packages that the built-in catalog lacks, under `--fetch`, against their real imports."""

import shutil
import subprocess
from typing import NamedTuple

import pytest

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.frameworks.supported import SUPPORTED
from support import downloads, frameworks
from support.command import abicheck_json
from support.import_suite import PROGRAMS, TORCH

pytestmark = [pytest.mark.download, pytest.mark.slow]

PYTHON = "3.11"
OLD_TORCH, NEW_TORCH = "torch==2.6.0", "torch==2.14.1"
OLD_TF, NEW_TF = "tensorflow-cpu==2.20.0", "tensorflow-cpu==2.21.0"
PROGRAMS = {
    **PROGRAMS,
    "autoawq-kernels": TORCH + "import awq_ext",
    "banded-matrices": "import banded_matrices.library",
    "executorch": TORCH + "import executorch, glob; "
    "(path,) = glob.glob(executorch.__path__[0] + '/extension/pybindings/_*.so'); "
    "torch.ops.load_library(path)",
    "intel-extension-for-pytorch": TORCH + "import intel_extension_for_pytorch as i; "
    "i.optimize(torch.nn.Linear(2, 2).eval())(torch.ones(1, 2))",
    "metatomic-torch": TORCH + "import metatomic.torch as m; m.ModelOutput()",
    "torch-ans": TORCH + "import importlib.util as u; "
    "torch.ops.load_library(u.find_spec('torch_ans._C_cpu').origin)",
    "torch-xla": TORCH + "import torch_xla",
    "tvdcn": TORCH + "import tvdcn; tvdcn.ops.deform_conv1d("
    "torch.ones(1, 1, 4), torch.ones(1, 1, 1), stride=[1], padding=[0], dilation=[1])",
    # Its module has another name from 0.6 on.
    "vesin-torch": PROGRAMS["vesin-torch"].replace(
        "from vesin.torch import NeighborList as N",
        "import importlib, importlib.util as u; name = 'vesin_torch'; "
        "N = importlib.import_module(name if u.find_spec(name) else 'vesin.torch').NeighborList",
    ),
}


class Case(NamedTuple):
    pin: str
    fits: str
    does_not_fit: str
    others: tuple = ()

    @property
    def name(self):
        return self.pin.partition("==")[0]


CASES = [
    Case("autoawq-kernels==0.0.9", OLD_TORCH, NEW_TORCH),
    Case("executorch==1.5.1", NEW_TORCH, OLD_TORCH),
    Case("intel-extension-for-pytorch==2.6.0", OLD_TORCH, NEW_TORCH),
    Case("metatensor-torch==0.7.6", OLD_TORCH, NEW_TORCH),
    Case("metatomic-torch==0.1.2", OLD_TORCH, NEW_TORCH),
    Case("sphericart-torch==1.0.3", OLD_TORCH, NEW_TORCH),
    Case("torch-ans==0.4.0", NEW_TORCH, OLD_TORCH),
    Case("torch-harmonics==0.9.3", NEW_TORCH, OLD_TORCH),
    Case("torch-xla==2.6.0", OLD_TORCH, NEW_TORCH),
    Case("torchrl==0.7.2", OLD_TORCH, NEW_TORCH, ("tensordict==0.7.2",)),
    Case("tvdcn==1.0.0", "torch==2.5.1", NEW_TORCH),
    Case("vesin-torch==0.5.8", OLD_TORCH, NEW_TORCH),
    Case("banded-matrices==0.2.1", NEW_TF, OLD_TF),
    Case("tf-shell==0.5.0", OLD_TF, NEW_TF),
    Case("ydf-tf==2.21.0.post1", NEW_TF, OLD_TF),
    Case("zentf==2.21.0.0", NEW_TF, OLD_TF),
]


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    assert not Catalog(SUPPORTED).published(request.param.name)
    return request.param


@pytest.fixture
def install(case, tmp_path_factory):
    """Makes a venv with the case's package on a framework, whatever the package requires."""
    made = []

    def install(framework):
        prefix = tmp_path_factory.getbasetemp() / framework.replace("==", "-")
        made.append(prefix)
        pins = [framework, case.pin, *case.others]
        downloads.forced_environment(prefix, downloads.need_python(PYTHON), pins)
        return prefix

    yield install
    for prefix in made:
        shutil.rmtree(prefix, ignore_errors=True)


def use(case, prefix):
    """Returns None if the package's native code runs, and else the end of what Python says."""
    ran = frameworks.run(prefix, f"{PROGRAMS[case.name]}; import os; os._exit(0)")
    if ran.returncode == 0:
        return None
    return f"status {ran.returncode}: {(ran.stdout + ran.stderr)[-600:]}"


def wheels_read(cache):
    return sorted("-".join(path.name.split("-")[:2]) for path in cache.rglob("*.ops"))


@pytest.mark.parametrize("side", ["fits", "does_not_fit"])
def test_a_file_of_pins_gets_the_status_of_the_real_import(case, side, install, tmp_path):
    prefix = install(getattr(case, side))
    pins, cache = tmp_path / "requirements.txt", tmp_path / "cache"
    freeze = [*downloads.UV, "pip", "freeze", "--quiet", "--python", prefix]
    pins.write_text(subprocess.check_output(freeze, text=True))
    failure = use(case, prefix)
    options = ["--fetch", "--cache-dir", cache, "--python-version", PYTHON]
    status, report = abicheck_json(pins, *options, timeout=600)
    (check,) = report["checks"]
    print(f"\nreally: {failure or 'works'}\nexit status {status}, read {wheels_read(cache)}")
    blamed = set()
    for finding in check["findings"]:
        print(f"{finding['severity']}[{finding['code']}] {finding['message'][:400]}")
        if finding["severity"] == "error" and finding["package"]:
            blamed.add(finding["package"]["name"])

    assert (failure is None) == (side == "fits")
    assert status == (1 if failure else 0)
    assert (case.name in blamed) == bool(failure)
    assert wheels_read(cache)


def test_the_plan_fixes_the_real_import(case, install, tmp_path):
    prefix, cache = install(case.does_not_fit), tmp_path / "cache"
    options = ["--fetch", "--cache-dir", cache]
    status, report = abicheck_json("plan", prefix, *options, schema="plan", timeout=600)
    (plan,) = report["plans"]
    print(f"\n{plan}\nread {wheels_read(cache)}")

    assert status == 0
    assert plan["commands"]
    for command in plan["commands"]:
        subprocess.run(command, shell=True, check=True)
    assert use(case, prefix) is None
