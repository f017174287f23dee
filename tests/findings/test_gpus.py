"""`--gpu` and `--driver`. The expected answers are those of NVIDIA's documentation."""

import json
import shutil
import zipfile

import pytest

import abicheck_ops
from abicheck_ops.gpu.hardware import parse_hardware
from support.command import ROOT, abicheck, abicheck_json, child_environment
from support.fatbins import container, section
from support.lab import codes, only_finding
from support.tiny_host import TinyHost
from support.tiny_torch import TinyTorch
from support.wheels import make_wheel

LOADS = "import ctypes\nctypes.CDLL(__path__[0] + '/{}')\n"
TRIES = "import ctypes\ntry:\n    ctypes.CDLL(__path__[0] + '/{}')\nexcept OSError:\n    pass\n"


def cuda_host(lab, *containers, cuda="12.2"):
    host = TinyHost(lab, source=section(*containers))
    info = f"build_info = {{'is_cuda_build': True, 'cuda_version': '{cuda}'}}"
    lab.write(host.site / "tensorflow/python/platform/build_info.py", info)
    return host


@pytest.fixture
def host(lab):
    return cuda_host(lab, "sm_50 sm_60 sm_70 sm_80 sm_90 sm_100 sm_120")


def found(host, gpu, driver=None):
    report = abicheck_ops.check(host.site, gpu=gpu, driver=driver)
    return [f"{finding.severity} {finding.code}" for finding in report.findings]


NO_CODE, PTX, OLD_DRIVER = ["error gpu-arch"], ["note gpu-arch"], ["error gpu-driver"]


@pytest.mark.parametrize(
    ("targets", "answers"),
    [
        ("sm_86", {"8.0": NO_CODE, "8.6": [], "8.9": [], "9.0": NO_CODE, "7.5": NO_CODE}),
        ("sm_80 compute_80:8.2", {"7.5": NO_CODE, "8.9": [], "9.0": PTX, "12.0": PTX}),
        ("sm_100a compute_100a:8.7", {"10.0": [], "10.3": NO_CODE, "12.0": NO_CODE}),
        ("compute_90a:8.0", {"9.0": PTX, "10.0": NO_CODE}),
        ("sm_103f", {"10.0": NO_CODE, "10.3": [], "12.0": NO_CODE}),
        ("compute_100f:8.8", {"10.3": PTX, "12.0": NO_CODE}),
        ("lto_90", {"7.0": []}),
    ],
)
def test_what_runs_where(host, targets, answers):
    host.op(source=section(targets))
    assert {gpu: found(host, gpu) for gpu in answers} == answers


@pytest.mark.parametrize(
    ("targets", "answers"),
    [
        ("sm_80 sm_86", {"Jetson Orin Nano": NO_CODE, "8.7": NO_CODE, "8.9": []}),
        ("sm_50 sm_60 sm_70", {"Jetson Nano": NO_CODE, "6.2": NO_CODE, "7.2": NO_CODE}),
        ("sm_72 sm_87", {"7.2": [], "8.7": [], "T4": NO_CODE, "L4": NO_CODE}),
        ("sm_80 compute_80:8.2", {"8.7": PTX}),
    ],
)
def test_tegra_shares_no_machine_code_with_other_gpus(lab, targets, answers):
    host = cuda_host(lab, "sm_53 sm_62 sm_70 sm_72 sm_80 sm_87")
    host.op(source=section(targets))
    assert {gpu: found(host, gpu) for gpu in answers} == answers


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        ("torch==2.13.0\ntorchvision==0.28.0", NO_CODE * 2),
        ("torch==2.16.0\ntorchvision==0.29.2", []),
    ],
)
def test_orin_takes_pypis_torch_only_from_cuda_13_2(lab, pins, expected):
    lab.write("pins.txt", pins)
    options = ("--python-version=3.12", "--arch=aarch64", "--gpu=Jetson Orin Nano")
    (check,) = abicheck_json("pins.txt", *options)[1]["checks"]
    assert [f"{it['severity']} {it['code']}" for it in check["findings"]] == expected


@pytest.mark.parametrize(("cuda", "expected"), [("13.0", ["gpu-arch"]), ("13.2", [])])
def test_an_installed_torch_and_its_snapshot_know_the_minor_version_of_cuda(lab, cuda, expected):
    torch = TinyTorch(lab)
    lab.write(torch.site / "torch/version.py", f"__version__ = '2.99.0'\ncuda = '{cuda}'\n")
    op = lab.library("kernels.so", section("sm_80"))
    assert codes(abicheck_ops.check(op, against=torch.site, gpu="8.7")) == expected
    abicheck("snapshot", torch.site, "-o", "host.abi")
    assert codes(abicheck_ops.check(op, against="host.abi", gpu="8.7")) == expected


@pytest.mark.parametrize(
    ("gpu", "wrong", "right"),
    [
        ("K80", "495", "470.256.02"),
        ("GTX 980", "590", "580"),
        ("P100", "590.48.01", "580.95.05"),
        ("V100", "595", "580"),
        ("T4", "396", "410"),
        ("A100", "440", "450"),
        ("RTX 3090", "450", "455"),
        ("RTX 4090", "515", "520"),
        ("H100", "470", "520"),
        ("B200", "550", "570"),
        ("B300", "570", "575"),
        ("RTX 5090", "535", "570"),
        ("DGX Spark", "570", "575"),
    ],
)
def test_the_driver_must_support_the_gpu(lab, gpu, wrong, right):
    code = "sm_37 sm_50 sm_60 sm_70 sm_80 sm_90 sm_100 sm_120"
    host = cuda_host(lab, code, cuda="9.0")
    host.op(source=section(code))
    assert found(host, gpu, right) == []
    finding = only_finding(abicheck_ops.check(host.site, gpu=gpu, driver=wrong))
    assert (finding.severity, finding.code) == ("error", "gpu-driver")
    assert finding.message.startswith(f"NVIDIA driver {wrong} does not support {gpu}")
    assert right[:3] in finding.fixes[0].text


def test_no_driver_is_advised_for_gpus_that_share_none(lab):
    host = cuda_host(lab, "sm_37 sm_90", cuda="11.8")
    report = abicheck_ops.check(host.site, gpu=["K80", "H100"], driver=535)
    assert not only_finding(report).fixes


def test_pins_with_a_driver_that_suits_neither_the_gpu_nor_the_cuda(lab):
    lab.write("pins.txt", "torch==2.13.0\ntorchvision==0.28.0")
    options = ("--python-version=3.12", "--gpu=RTX 5090,A100", "--driver=535")
    output = abicheck("pins.txt", *options).stdout
    assert "torchvision 0.28.0  wrong driver       old driver\n" in output
    assert output.count("error[gpu-driver]") == 2
    assert output.count("update the NVIDIA driver to 580 or later") == 2
    assert abicheck("plan", "pins.txt", *options).returncode == 1


def test_a_driver_that_runs_nothing_gets_no_note_about_ptx(host):
    host.op(source=section("compute_80:8.2"))
    assert (found(host, "H100", 535), found(host, "H100", 520)) == (PTX, OLD_DRIVER)
    assert found(host, "RTX 5090", 535) == OLD_DRIVER


def test_the_table_counts_libraries_and_a_note_says_which_gpu_lacks_which(host):
    host.op(source=section("sm_75 sm_80 sm_90"))
    host.op(source=section("sm_80 compute_80:8.2"), at="myop/ampere.so")
    host.op(source=section("sm_90a"), at="myop/hopper.so")
    host.own()
    output = abicheck(host.site, "--gpu=T4,A100,H100,B200").stdout
    assert "myop 1.0           1 of 3 run  2 of 3 run    ok, 1 by PTX  no code\n" in output
    output = abicheck(host.site, "--gpu=T4,A100,H100").stdout
    assert (
        "note[gpu-arch]: myop 1.0 has no code for T4 (sm_75) in 2 of its 3 CUDA libraries and "
        "for A100 (sm_80) in 1\n"
        "  myop/ampere.so: none for T4 (machine code for sm_80; PTX for compute_80)\n"
        "  myop/hopper.so: none for T4 or A100 (machine code for sm_90a; no PTX)\n"
    ) in output
    assert "1 of the 3 CUDA libraries of myop 1.0 runs on H100 (sm_90) only through PTX" in output


def test_the_table_does_not_pass_a_framework_that_was_not_judged(lab):
    host = cuda_host(lab, "sm_80")
    next(host.site.glob("tensorflow/libtensorflow_framework*")).write_bytes(b"junk")
    assert "unknown     unknown" in abicheck(host.site, "--gpu=T4,A100").stdout


@pytest.mark.parametrize("typed", ["12.4", "11.8", "13.0", "10.2", "12.4.1", "cu124", "CUDA 12.1"])
def test_a_version_of_cuda_is_no_gpu(host, typed):
    with pytest.raises(abicheck_ops.UsageError, match="version of CUDA"):
        abicheck_ops.check(host.site, gpu=typed)


def test_a_gpu_that_is_newer_than_the_table(host):
    assert found(host, "sm_130", 615) == NO_CODE
    with pytest.raises(abicheck_ops.UsageError):
        abicheck_ops.check(host.site, gpu="130")


def test_ptx_needs_a_driver_that_knows_its_version_and_machine_code_does_not(host):
    host.op(source=section("sm_80 compute_80:8.7"))
    assert found(host, "H100", "565.57.01") == OLD_DRIVER
    assert found(host, "H100", 570) == PTX
    assert found(host, "A100", 535) == []


def test_the_driver_that_a_major_version_of_cuda_needs(lab, host):
    host.op()
    answers = {"470": OLD_DRIVER, "525.53": OLD_DRIVER, "525": [], "525.60.13": [], "r535": []}
    assert {driver: found(host, (), driver) for driver in answers} == answers
    host.op(
        source=section("sm_90"),
        needs=[lab.library(host.site / "myop/libcudart.so.13")],
        runpath="$ORIGIN",
    )
    report = abicheck_ops.check(host.site, driver="575")
    assert only_finding(report).message.startswith("myop needs NVIDIA driver 580 or later, not 575")


def test_a_few_kernels_for_other_targets_change_nothing(host):
    host.op(source=section(*["sm_80 sm_90"] * 30, *["sm_90a"] * 40, "sm_70 compute_70:8.0"))
    assert [found(host, gpu) for gpu in ("A100", "H100", "V100", "B200")] == [[], []] + [
        NO_CODE
    ] * 2


def test_some_kernels_need_a_newer_driver(host):
    host.op(source=section("sm_80 sm_90", "sm_80 compute_80:8.7"))
    assert found(host, "H100", 535) == ["warning gpu-driver"]


@pytest.mark.parametrize(
    ("name", "targets", "loader", "expected"),
    [
        ("hopper_attention.so", "sm_90", LOADS, PTX),
        ("sm90/ops.so", "sm_90", LOADS, PTX),
        ("fast.so", "sm_90a", LOADS, PTX),
        ("fast.so", "sm_90", TRIES, PTX),
        ("fast.so", "sm_90", LOADS, NO_CODE),
        ("forgotten.so", "sm_70", TRIES, NO_CODE),
    ],
)
def test_a_sibling_for_other_gpus_is_only_a_note(lab, host, name, targets, loader, expected):
    host.op(source=section("sm_80 sm_90"))
    host.op(source=section(targets), at=f"myop/{name}")
    lab.write(host.site / "myop/__init__.py", LOADS.format("op.so") + loader.format(name))
    assert found(host, "A100") == expected
    assert found(host, "P100") == NO_CODE


def test_kernels_in_a_helper_count_and_nvidias_own_do_not(lab, host):
    helpers = [
        lab.library(host.site / "myop" / name, section(targets))
        for name, targets in (("libkernels.so", "sm_80"), ("libcufft.so.12", "sm_75"))
    ]
    host.op(needs=helpers, runpath="$ORIGIN")
    assert found(host, "A100") == []
    finding = only_finding(abicheck_ops.check(host.site, gpu="T4"))
    assert "myop/libkernels.so: machine code for sm_80; no PTX" in finding.message
    assert finding.fixes[0].text.endswith("-gencode arch=compute_75,code=sm_75'")


def test_a_library_that_is_named_is_judged_with_no_framework(lab):
    library = lab.library("kernels.so", section("sm_80"))
    assert [abicheck(library, "--gpu", gpu).returncode for gpu in ("A100", "H100")] == [0, 1]


def test_the_frameworks_own_libraries(lab):
    host = cuda_host(lab, "sm_70 sm_80")
    lab.library(host.site / "tensorflow/liblater.so", section("sm_80"))
    shutil.rmtree(next(host.site.glob("*.dist-info")))
    assert [found(host, gpu) for gpu in ("A100", "V100", "H100")] == [
        [],
        ["warning gpu-arch"],
        NO_CODE,
    ]


def test_a_framework_for_the_cpu(lab):
    host = TinyHost(lab)
    assert (found(host, "H100"), found(host, (), 400)) == (["warning gpu-arch"], [])


@pytest.mark.parametrize(
    "damaged",
    [container("sm_80")[:-20], b"junk" * 8, container("sm_80").replace(b"\x40\0", b"\0\0", 1)],
)
def test_damaged_device_code_is_not_judged(host, damaged):
    host.op(source=section("sm_80", damaged))
    assert (found(host, "H100"), found(host, ())) == (["warning not-judged"], [])


def test_padding_between_containers(host):
    host.op(source=section("sm_80", bytes(5000), "sm_90", bytes(3)))
    (library,) = abicheck_ops.check(host.site).checks[0].libraries
    assert library.device_code[0].machine_code == ("sm_80", "sm_90")


def test_json_verbose_and_the_matrix(host):
    host.op(source=section("sm_80 sm_100f compute_80:8.2"))
    host.own()
    (check,) = abicheck_json(host.site)[1]["checks"]
    assert check["libraries"][0]["device_code"] == [
        {
            "library": "myop/op.so",
            "machine_code": ["sm_80", "sm_100f"],
            "ptx": ["compute_80"],
            "damage": None,
        }
    ]
    assert check["host_device_code"][0]["machine_code"][0] == "sm_50"
    assert "op.so: machine code for sm_80, sm_100f; PTX for compute_80" in (
        abicheck(host.site, "-v").stdout
    )
    gpus = ("--gpu", "V100,sm_80", "--gpu=9.0")
    assert abicheck(host.site, *gpus).stdout.startswith(
        "package            V100 (sm_70)  sm_80  sm_90\n"
        "tensorflow 2.99.0  ok            ok     ok\n"
        "myop 1.0           no code       ok     PTX\n"
    )
    assert (
        "| myop 1.0 | ❌ no code | ✅ ok |"
        in abicheck(host.site, *gpus, "--format=markdown").stdout
    )


def test_a_wheel_and_a_snapshot(lab):
    host = cuda_host(lab, "sm_70 sm_80")
    host.op(source=section("sm_80 sm_90"))
    wheel = make_wheel(host.site, "myop")
    abicheck("snapshot", host.site, "-o", "host.abi")
    for against in (host.site, "host.abi"):
        reports = [abicheck_ops.check(wheel, against=against, gpu=it) for it in ("70", "80", "90")]
        blamed = [[finding.package.name for finding in report.findings] for report in reports]
        assert blamed == [["myop"], [], ["tensorflow"]]
        assert codes(abicheck_ops.check(wheel, against=against, driver=470)) == ["gpu-driver"]


@pytest.mark.parametrize("code", [None, {"libraries": {"a": {"sm_x": 1}}}, {"libraries": 7}])
def test_a_snapshot_that_records_no_device_code_or_junk(lab, host, code):
    abicheck("snapshot", host.site, "-o", "new.abi")
    with zipfile.ZipFile("new.abi") as new, zipfile.ZipFile("old.abi", "w") as old:
        manifest = json.loads(new.read(new.namelist()[0]))
        del manifest["hosts"][0]["device_code"]
        manifest["hosts"][0].update({"device_code": code} if code else {})
        for place, name in enumerate(new.namelist()):
            old.writestr(name, new.read(name) if place else json.dumps(manifest))
    report = abicheck_ops.check(host.op(), against="old.abi", gpu="H100")
    assert ([error.message[:23] for error in report.errors], codes(report)) == (
        (["the snapshot is damaged"], []) if code else ([], ["not-judged"])
    )


@pytest.mark.parametrize(
    "typed",
    ["sm_89", "8.9", "SM89", "l40s", "NVIDIA GeForce RTX 4090", "4090", "RTX 6000 Ada Generation"],
)
def test_ways_to_name_a_gpu(host, typed):
    host.op(source=section("sm_89"))
    assert (found(host, typed), found(host, [typed, "NVIDIA A100-SXM4-80GB"])) == ([], NO_CODE)


def test_every_name_in_the_table_leads_to_its_own_capability(host):
    table = json.loads((ROOT / "data/gpus.json").read_text())["gpus"]
    for capability, models in table.items():
        assert parse_hardware([capability], None).gpus
        summary = abicheck(host.site, "--gpu", models).stdout
        for model in models.split(", "):
            assert f"{model} (sm_{capability.replace('.', '')})" in summary


def test_bad_options(host):
    for options, said in (
        (["--gpu", "H10"], "unknown GPU 'H10'; the nearest are H100"),
        (["--gpu", ""], "unknown GPU ''"),
        (["--driver", "12.4"], "'12.4' is not the version of an NVIDIA driver"),
        (["--gpu", "auto"], "--gpu auto needs nvidia-smi"),
    ):
        result = abicheck(host.site, *options, env={**child_environment(), "PATH": ""})
        assert (result.returncode, said in result.stderr) == (2, True), result.stderr
    with pytest.raises(abicheck_ops.UsageError):
        abicheck_ops.check(host.site, gpu="Voodoo")


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (
            "echo 'NVIDIA X1, 535.104.05, 9.0'; echo 'NVIDIA X1, 535.104.05, 9.0'",
            "for X1 (sm_90) with",
        ),
        ("echo 'NVIDIA X2, 700.10, 14.0'", "no code for X2 (sm_140)"),
        ("case $1 in *cap) exit 2;; esac; echo 'Tesla T4, 470.57.02'", "580 or later, not 470.57"),
        ("echo 'No devices were found'; exit 6", "found no GPU (nvidia-smi said 'No devices"),
    ],
)
def test_auto_asks_nvidia_smi(lab, script, said):
    host = cuda_host(lab, "sm_75 sm_90", cuda="13.0")
    lab.write("bin/nvidia-smi", f"#!/bin/sh\n{script}\n").chmod(0o755)
    result = abicheck(host.site, "--gpu=auto", env={**child_environment(), "PATH": "bin"})
    assert said in result.stdout + result.stderr


def test_a_driver_that_is_seen_to_run_a_gpu_supports_it(lab, host):
    lab.write("bin/nvidia-smi", "#!/bin/sh\necho 'NVIDIA B200, 565.57.01, 10.0'\n").chmod(0o755)
    environment = {**child_environment(), "PATH": "bin"}
    assert abicheck(host.site, "--gpu=auto", env=environment).returncode == 0
    assert abicheck(host.site, "--gpu=auto", "--driver=550", env=environment).returncode == 1


def test_settings(lab, host):
    host.op(source=section("compute_80:8.7"))
    lab.write("pyproject.toml", '[tool.abicheck]\ngpu = ["A100", 9.0]\ndriver = 535\n')
    assert "error[gpu-driver]" in abicheck(host.site).stdout
    assert abicheck(host.site, "--driver=570").returncode == 0
    assert "error[gpu-arch]" in abicheck(host.site, "--gpu=T4").stdout
    lab.write("pyproject.toml", '[tool.abicheck]\ngpu = "H1000"\n')
    assert "pyproject.toml: in [tool.abicheck], unknown GPU" in abicheck(host.site).stderr
