"""Plans under `--gpu` and `--driver`, with the catalog's device code."""

import pytest

from support.command import abicheck, abicheck_json
from support.fatbins import section
from support.tiny_host import TinyHost, record

TORCH = "torch==2.14.1\ntorchvision==0.29.1\ntorchaudio==2.11.0\n"


def planned(lab, pins, *options):
    """The plan's pins, once a check of them is seen to pass where the first pins did not."""
    options = ("--python-version=3.11", *options)
    lab.write("requirements.txt", pins)
    assert abicheck("requirements.txt", "--fail-on=warning", *options).returncode == 1
    lab.write(
        "new.txt", abicheck("plan", "requirements.txt", "--format=requirements", *options).stdout
    )
    after = abicheck("new.txt", *options)
    assert after.returncode == 0, after.stdout
    return (lab.root / "new.txt").read_text().split()


@pytest.mark.parametrize("option", ["--gpu=V100", "--driver=535"])
def test_torch_keeps_its_release_and_takes_the_build_for_cuda_12(lab, option):
    option, index, torch, *_ = planned(lab, TORCH, option)
    assert (option, index[-10:]) == ("--extra-index-url", "/whl/cu126")
    assert torch == f"{TORCH.split()[0]}+cu126"


def test_an_older_torch_moves_forward_for_a_new_gpu(lab):
    pins = planned(lab, "torch==2.5.1\ntorchvision==0.20.1\n", "--gpu=RTX 5090")
    assert pins[0] != "torch==2.5.1"


def test_tensorflow_cpu_gives_way_to_tensorflow(lab):
    pins = planned(lab, "tensorflow-cpu==2.15.0\ntensorflow-text==2.15.0\n", "--gpu=A100")
    assert pins[0] == "tensorflow==2.15.0"
    assert planned(lab, "tensorflow-cpu==2.15.0\n", "--gpu=A100")[0] == "tensorflow==2.15.0"


def test_a_release_that_states_no_cuda_version_is_judged_by_its_ptx(lab):
    assert planned(lab, "tensorflow==2.22.1\n", "--driver=470")[0] == "tensorflow==2.14.1"


def test_what_holds_an_upgrade_back_and_no_plan(lab):
    lab.write("requirements.txt", "torch==2.5.1\n")
    options = ("plan", "requirements.txt", "--python-version=3.11", "--gpu=V100")
    assert "cannot use V100 (sm_70)." in abicheck(*options, "--to=torch").stdout
    assert abicheck(*options, "--gpu=P100", "--gpu=B200").returncode == 1
    assert abicheck(*options, "--driver=390").stdout.startswith("no plan")


def test_a_package_from_source_is_rebuilt_for_the_gpu(lab):
    host = TinyHost(lab, site="env/lib/python3.11/site-packages", source=section("sm_80 sm_90"))
    host.op(source=section("sm_80"))
    noted = f'{{"url": "{lab.root.as_uri()}", "dir_info": {{}}}}'
    lab.write(record(host.site, "myop", "1.0", "myop") / "direct_url.json", noted)
    (command,) = abicheck_json("env", "--gpu=H100")[1]["plans"][0]["commands"]
    assert command.startswith("NVCC_APPEND_FLAGS='-gencode arch=compute_90,code=sm_90' pip install")
