"""Pins of builds that are not PyPI's. tests/real/test_stand_ins.py holds these to real imports."""

import pytest

import abicheck_ops
from support.command import abicheck, abicheck_json
from support.lab import codes
from support.tiny_host import TinyHost
from support.wheels import make_wheel

INDEX = "https://download.pytorch.org/whl"
FLASH = "https://example.test/flash_attn-2.7.4%2B{}-cp311-cp311-linux_x86_64.whl"


def check(lab, *lines, name="requirements.txt", **options):
    options = {"python_version": "3.11", "arch": "x86_64", **options}
    return abicheck_ops.check(lab.write(name, "\n".join(lines)).name, **options)


def hosts(report):
    return [str(check.host) for check in report.checks if check.host]


@pytest.mark.parametrize(
    ("pins", "errors"),
    [
        ("torch==2.8.0+cu128 torchvision==0.23.0", []),
        ("torch==2.8.0+cpu torchvision==0.23.0+cpu torchaudio==2.8.0+cpu", []),
        ("torch==2.8.0+cu126 torchvision==0.23.0", []),  # It compares only the major version.
        ("torch==2.8.0 torchvision==0.23.0+cpu", []),
        ("torch==2.11.0+cu126 torchvision==0.26.0+cu126 torchaudio==2.11.0+cu126", []),
        ("torch==2.6.0+cu126 torchvision==0.21.0+cu126", []),
        ("torch==2.6.0+rocm6.2.4 torchvision==0.21.0+rocm6.2.4", []),
        ("torch==2.4.0+cu118 torchtext==0.18.0", ["changed-signature"]),
        ("torch==2.8.0+cpu torchvision==0.23.0", ["host-variant"]),
        ("torch==2.8.0+rocm6.4 torchvision==0.23.0+cu128", ["host-variant"]),
        ("torch==2.5.1+cu121 torchvision==0.20.1+cu118", ["host-variant"]),
        ("torch==2.5.1+cu121 torchaudio==2.5.1", ["host-variant"]),
        ("torch==2.0.1+cu118 torchvision==0.15.2", ["host-variant"]),
        ("torch==2.6.0+cu126 torchvision==0.21.0", ["cxx11-abi"]),
        ("torch==2.6.0+cpu.cxx11.abi torchvision==0.21.0+cpu", ["cxx11-abi"]),
        ("torch==2.5.1+cu121 torchvision==0.21.0+cu124", ["moved-symbol"]),
    ],
)
def test_two_labels(lab, pins, errors):
    report = check(lab, *pins.split(), "numpy<2")
    assert codes(report, "error") == errors
    assert errors or not codes(report)


def test_the_report_says_when_it_used_a_stand_in(lab):
    assert codes(check(lab, "torch==2.8.0+cpu"), "note") == ["stand-in"]
    assert not check(lab, "torch==2.8.0+cu128").findings
    (host,) = [found.host for found in check(lab, "torch==2.6.0+cu126").checks]
    assert (host.version, host.cxx11_abi) == ("2.6.0+cu126", True)
    assert "-D_GLIBCXX_USE_CXX11_ABI=0" not in host.compile_flags


@pytest.mark.parametrize(
    ("options", "pin", "host"),
    [
        (f"-i {INDEX}/cpu", "torch==2.8.0", "2.8.0+cpu"),
        (f"--extra-index-url {INDEX}/cu118", "torch==2.5.1", "2.5.1+cu118"),
        (f"--extra-index-url {INDEX}/cu118", "torch===2.5.1", "2.5.1"),
        (f"--extra-index-url {INDEX}/cu118", "torch==2.8.0", "2.8.0"),
        (f"--extra-index-url {INDEX}/cu118", "torch<2.9", "2.8.0"),
        (f"-i {INDEX}/cu118", "torch<2.9", "2.7.1+cu118"),
        (f"-i {INDEX}/cpu\n--extra-index-url {INDEX}/cu126", "torch==2.8.0", "2.8.0+cu126"),
        (f"-f {INDEX}/torch_stable.html", "torch==2.3.1", "2.3.1+rocm6.0"),
        (f"-f {INDEX}/torch_stable.html", "torch==2.4.0", "2.4.0"),
        ("-f https://data.pyg.org/whl/torch-2.8.0+cpu.html", "torch==2.8.0", "2.8.0"),
        ("-f https://download.openmmlab.com/mmcv/dist/cu118/torch2.4/", "torch==2.4.0", "2.4.0"),
        ("", f"{INDEX}/cpu/torch-2.8.0%2Bcpu-cp311-cp311-manylinux_2_28_x86_64.whl", "2.8.0+cpu"),
    ],
)
def test_the_index_decides_the_build(lab, options, pin, host):
    report = check(lab, options, pin)
    assert (hosts(report), codes(report)) == ([f"torch {host}"], [])


def test_a_label_that_the_index_lacks_gets_a_warning(lab):
    for lines in (["torch==2.8.0+cu121"], [f"-i {INDEX}/cu121", "torch==2.8.0"]):
        report = check(lab, *lines)
        assert codes(report) == ["not-judged"]
        assert "may have no build for CUDA 12.1" in report.findings[-1].message


@pytest.mark.parametrize(
    ("torch", "pin", "errors"),
    [
        ("2.6.0", FLASH.format("cu12torch2.6cxx11abiFALSE"), []),
        ("2.6.0+cu126", FLASH.format("cu12torch2.6cxx11abiTRUE"), []),
        ("2.6.0", FLASH.format("cu12torch2.6cxx11abiTRUE"), ["cxx11-abi"]),
        ("2.8.0", FLASH.format("cu12torch2.6cxx11abiFALSE"), ["other-release"]),
        ("2.6.0+cu118", FLASH.format("cu12torch2.6cxx11abiFALSE"), ["host-variant"]),
        ("2.6.0+cpu", FLASH.format("cu12torch2.6cxx11abiFALSE"), ["host-variant"]),
        ("2.3.1", FLASH.format("cu122torch2.3cxx11abiFALSE"), []),
        ("2.3.1", FLASH.format("cu122torch2.3").replace("311", "310"), ["wrong-python"]),
        ("2.3.1", FLASH.format("cu122torch2.3").replace("x86_64", "aarch64"), ["wrong-platform"]),
        ("2.10.0", "torch-scatter==2.1.2+pt210cu128", []),
        ("2.10.0", "torch-scatter==2.1.2+pt21cu121", ["other-release"]),
        ("2.5.1", "torch-scatter==2.1.2+pt25cpu", []),
        ("2.10.0", "natten==0.21.6+torch2100cu128", []),
        ("2.10.0", "natten==0.17.4+torch210cu121", ["other-release"]),
        ("2.10.0", "sageattention==2.2.0+cu128torch2.9.0andhigher.post4", []),
        ("2.8.0", "sageattention==2.2.0+cu128torch2.9.0andhigher.post4", ["other-release"]),
        ("2.8.0", "k2==1.24.4.dev20250807+cuda12.8.torch2.8.0", []),
        ("2.8.0", "our-ops==1.0+cu.12.8.torch.2.9", ["other-release"]),
        ("2.8.0", "torch-sparse\n-f https://data.pyg.org/whl/torch-2.8.0%2Bcu128.html", []),
        (
            "2.8.0",
            "torch-sparse\n-f https://data.pyg.org/whl/torch-2.7.0+cpu.html",
            ["other-release"],
        ),
        (
            "2.4.0",
            "mmcv\n-f https://download.openmmlab.com/mmcv/dist/cu118/torch2.4/",
            ["host-variant"],
        ),
        ("2.10.0", "vllm==0.11.0", ["other-release"]),
        ("2.8.0", "vllm==0.11.0", []),
    ],
)
def test_a_wheel_is_judged_by_what_it_is_said_to_be_for(lab, torch, pin, errors):
    report = check(lab, f"torch=={torch}", pin)
    assert codes(report) == errors
    assert "stand-in" in codes(report, "note")


def test_a_name_that_gives_no_release_settles_nothing(lab):
    report = check(lab, "torch==2.8.0", FLASH.format("cu12torch25.11cxx11abiTRUE"))
    assert codes(report) == ["not-judged"]


def test_every_known_op_package_is_judged_or_said_not_to_be(lab):
    names = abicheck_ops.catalog.catalog.Catalog(()).op_packages
    assert len(names) >= 80
    report = check(lab, *(f"{name}==999" for name in names))
    assert {finding.package.name for finding in report.findings if finding.package} == set(names)


def test_a_lock_reveals_an_op_package_that_no_list_names(lab):
    def package(name, tag, needs=""):
        return (
            f'[[package]]\nname = "{name}"\nversion = "2.8.0"\ndependencies = [{needs}]\n'
            'source = { registry = "https://example.test/simple" }\n'
            f'wheels = [{{ url = "https://example.test/{name}-2.8.0-{tag}.whl" }}]'
        )

    native, torch = "cp311-cp311-manylinux_2_28_x86_64", '{ name = "torch" }'
    project = (
        '[[package]]\nname = "app"\nversion = "1"\nsource = { virtual = "." }\n'
        'dependencies = [{ name = "kernels" }, { name = "pure" }, { name = "parser" }]'
    )
    packages = [package("kernels", native, torch), package("pure", "py3-none-any", torch)]
    packages += [package("parser", native), package("torch", native)]
    report = check(lab, "version = 1", project, *packages, name="uv.lock")
    assert [(found.code, found.package.name) for found in report.findings] == [
        ("not-judged", "kernels")
    ]


@pytest.mark.parametrize(
    ("channel", "packages", "expected"),
    [
        ("pytorch", "pytorch=2.4.0 torchvision=0.19.0 pytorch-cuda=12.4", []),
        ("pytorch", "pytorch=2.4.0 torchvision=0.17.0", ["changed-signature"]),
        ("conda-forge", "pytorch=2.7.1 torchvision=0.23.0", ["not-judged"]),  # It was rebuilt.
        ("conda-forge", "pytorch=2.5.1 torchvision=0.20.1", []),
        ("conda-forge", "pytorch=2.3.1 pip:torchtext==0.18.0", ["cxx11-abi"]),
        ("pytorch", "pytorch=2.3.1 pip:torchtext==0.18.0", []),
        ("conda-forge", "pytorch-cpu=2.8.0 pip:torchvision==0.23.0", ["host-variant"]),
    ],
)
def test_condas_builds(lab, channel, packages, expected):
    lines = [f"channels: [{channel}]", "dependencies:"]
    for package in packages.split():
        name = package.removeprefix("pip:")
        lines.append(f"- {name}" if name == package else f"- pip: [{name}]")
    assert codes(check(lab, *lines, name="environment.yml")) == expected


def test_a_wheel_on_disk_is_read(lab):
    host = TinyHost(lab)
    host.op()
    wheel = make_wheel(host.site, "myop", tag="py3-none-linux_x86_64", requires=["tensorflow<2.16"])
    report = check(lab, f"./{wheel.relative_to(lab.root)}")
    assert hosts(report) == ["tensorflow 2.15.1"]
    assert [library.package.name for library in report.checks[0].libraries] == ["myop"]
    assert "not-judged" not in codes(report)


def test_a_file_of_pins_and_a_label_serve_as_the_host(lab):
    lab.write("prod.txt", f"-i {INDEX}/cpu\ntorch~=2.8.0")
    for against in ("prod.txt", "torch==2.8.0+cpu"):
        report = check(lab, "torchvision==0.23.0", against=against)
        assert (hosts(report), codes(report)) == (["torch 2.8.0+cpu"], ["host-variant"])
    lab.write("prod.txt", "torch==99")
    (error,) = check(lab, "torchvision==0.23.0", against="prod.txt").errors[:1]
    assert "cannot speak for torch==99 (prod.txt:1)" in error.message


@pytest.mark.parametrize(
    ("pins", "options", "planned"),
    [
        ("torch==2.5.1+cu121 torchvision==0.21.0+cu124", [], "torchvision==0.20.1+cu121"),
        ("torch==2.8.0+cu128 torchvision==0.21.0+cu124", [], "torchvision==0.23.0+cu128"),
        ("torch==2.8.0 torchaudio==2.8.0+cu126", [], "torchaudio==2.8.0"),
        ("torch==2.8.0+cpu torchvision==0.23.0", [], "torchvision==0.23.0+cpu"),
        ("torch==2.8.0+cpu xformers==0.0.32.post2", [], "torch==2.8.0+cu128"),
        ("torch==2.8.0+cpu torchtext==0.18.0", [], "torch==2.3.1+cpu"),
        ("torch==2.8.0+cpu", ["--gpu=A100"], "torch==2.8.0+cu128"),
        ("torch==2.12.0 torchvision==0.27.0", ["--driver=550"], "torchvision==0.27.0+cu126"),
        ("torch==2.5.1+cu118", ["--to=torch"], "torch==2.7.1+cu118"),
    ],
)
def test_a_plan_keeps_the_device_unless_that_is_the_fault(lab, pins, options, planned):
    lab.write("requirements.txt", pins.replace(" ", "\n"))
    target = ("--python-version=3.11", "--arch=x86_64")
    _, answer = abicheck_json("plan", "requirements.txt", *target, *options, schema="plan")
    (plan,) = answer["plans"]
    assert planned in plan["pins"]
    label = planned.partition("+")[2]
    assert plan["indexes"] == ([f"{INDEX}/{label}"] if label else [])
    lab.write("planned.txt", "\n".join(plan["pins"]))
    hardware = [option for option in options if not option.startswith("--to")]
    assert abicheck("planned.txt", "--fail-on=warning", *target, *hardware).returncode == 0


def test_a_plan_says_which_wheel_to_look_for_and_how_to_build_it(lab):
    lab.write("requirements.txt", f"torch==2.8.0\n{FLASH.format('cu12torch2.6cxx11abiFALSE')}")
    text = abicheck("plan", "requirements.txt", "--python-version=3.11", "--arch=x86_64").stdout
    assert "a wheel with cu12torch2.8cxx11abiTRUE in its name" in text
    assert "FLASH_ATTENTION_FORCE_BUILD=TRUE pip install" in text
    assert "use torch 2.6.0 instead" in text
