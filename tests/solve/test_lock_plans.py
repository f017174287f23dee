"""Which versions are chosen. tests/real/test_real_plans.py installs and runs such choices."""

import json
from dataclasses import asdict

import pytest

import abicheck_ops
from support.command import abicheck, abicheck_json

OPTIONS = ("--python-version=3.11", "--arch=x86_64")


def plan(lab, pins, *options, status=0):
    lab.write("requirements.txt", pins.replace(" ", "\n"))
    code, report = abicheck_json("plan", "requirements.txt", *OPTIONS, *options, schema="plan")
    assert (code, report["errors"]) == (status, [])
    (only,) = report["plans"]
    assert not only["commands"]  # A file is edited, and no installer is run.
    return " ".join(sorted(only["pins"])), [it["package"]["name"] for it in only["blockers"]]


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        # Nothing to do.
        ("torch==2.5.1 torchvision==0.20.1", "torch==2.5.1 torchvision==0.20.1"),
        # Of two single changes, the one that leaves the framework alone.
        ("torch==2.5.1 torchaudio==2.6.0", "torch==2.5.1 torchaudio==2.5.1"),
        # A release whose own requirement accepts that very patch.
        ("torch==2.5.0 torchvision==0.23.0", "torch==2.5.0 torchvision==0.20.0"),
        # One change to the framework beats two to packages.
        (
            "torch==2.8.0 torchvision==0.21.0 torchaudio==2.6.0",
            "torch==2.6.0 torchaudio==2.6.0 torchvision==0.21.0",
        ),
        # A package that another one pins follows that one.
        (
            "torch==2.8.0 vllm==0.8.5.post1 xformers==0.0.29.post3 torchvision==0.21.0",
            "torch==2.6.0 torchvision==0.21.0 vllm==0.8.5.post1 xformers==0.0.29.post2",
        ),
        # fbgemm declares no torch, and 0.8.0 loads into 2.5, where its kernels are never called.
        ("torch==2.5.1 fbgemm-gpu-cpu==1.9.0", "fbgemm-gpu-cpu==1.0.0 torch==2.5.1"),
        # The other distribution of the framework.
        (
            "tensorflow-cpu==2.19.0 tensorflow-text==2.19.0",
            "tensorflow-text==2.19.0 tensorflow==2.19.1",
        ),
        ("tensorflow==2.15.0 numpy==2.0.2", "numpy<2 tensorflow==2.15.0"),
        # A range is a constraint.
        (
            "tensorflow<2.19 tensorflow-addons",
            "numpy<2 tensorflow-addons==0.23.0 tensorflow==2.15.1",
        ),
        # Each tf-keras requires the TensorFlow of its own minor release.
        (
            "tensorflow==2.18.0 tensorflow-text==2.17.0 scann==1.3.3 tf-keras==2.18.0",
            "numpy<2 scann==1.3.3 tensorflow-text==2.17.0 tensorflow==2.17.1 tf-keras~=2.17.0",
        ),
        ("torch==2.2.2 numpy>=2", "torch==2.16.0"),
        ("tensorflow-cpu==2.15.0 tensorflow==2.19.0", "tensorflow==2.19.0"),
    ],
)
def test_the_default_plan(lab, pins, expected):
    assert plan(lab, pins) == (expected, [])
    assert (
        abicheck(
            lab.write("planned.txt", expected.replace(" ", "\n")), *OPTIONS, "--fail-on=error"
        ).returncode
        == 0
    )


def test_packages_for_three_releases_meet_on_one(lab):
    pins = "tensorflow==2.22.1 tensorflow-text==2.22.0 scann==1.4.2 deepmd-kit==3.2.0"
    expected = "deepmd-kit==3.1.2 scann==1.4.2 tensorflow-text==2.20.1 tensorflow==2.20.0"
    assert plan(lab, pins) == (expected, [])


def test_a_warning_that_is_unsure_is_accepted_only_to_fix_an_error(lab):
    """Whether deepmd-kit 2.2.4 opens its plugin for LAMMPS is not known."""
    others = "struct2tensor==0.45.0 tensorflow-compression==2.13.0"
    planned = f"deepmd-kit==2.2.4 numpy<2 {others} tensorflow==2.13.1"
    options = ("--python-version=3.10", "--keep=struct2tensor", "--keep=tensorflow-compression")
    assert plan(lab, f"tensorflow==2.14.0 deepmd-kit==2.2.4 {others}", *options) == (planned, [])
    assert "A check may still warn" in abicheck("plan", "requirements.txt", *options).stdout
    assert plan(lab, f"tensorflow==2.13.1 deepmd-kit==2.1.4 {others}", *options)[1] == []
    lab.write("requirements.txt", planned.replace(" ", "\n"))
    assert "the import may work" in abicheck("requirements.txt", options[0]).stdout


def test_keep(lab):
    pins = "torch==2.5.1 torchaudio==2.6.0"
    assert plan(lab, pins, "--keep=torchaudio") == ("torch==2.6.0 torchaudio==2.6.0", [])
    assert plan(lab, pins, "--keep=torchaudio", "--keep=torch", status=1) == ("", ["torchaudio"])


def test_to_goes_as_far_as_every_package_can_follow_and_names_what_stops_it(lab):
    pins = "tensorflow==2.13.0 tensorflow-addons==0.21.0 tensorflow-text==2.13.0"
    chosen, blockers = plan(lab, pins, "--to", "tensorflow")
    assert chosen == "numpy<2 tensorflow-addons==0.23.0 tensorflow-text==2.15.0 tensorflow==2.15.1"
    assert blockers == ["tensorflow-addons"]
    assert plan(lab, pins, "--to", "tensorflow<2.15")[0].endswith("tensorflow==2.14.1")
    assert plan(lab, pins, "--to", "tensorflow>=2.16", status=1) == ("", ["tensorflow-addons"])
    assert plan(lab, pins, "--to", "tensorflow>=9", status=1) == ("", ["tensorflow"])


def test_with_no_plan_it_says_what_each_needs_and_what_dropping_the_fewest_allows(lab):
    pins = "tensorflow==2.20.0 tensorflow-addons==0.23.0 scann>=1.4 tensorflow-text==2.20.1"
    assert plan(lab, pins, status=1) == ("", ["tensorflow-addons", "scann"])
    text = abicheck("plan", "requirements.txt", *OPTIONS).stdout
    assert "tensorflow-addons for Python 3.11 fit only tensorflow 2.12.0 to 2.15.1" in text
    assert "Without tensorflow-addons, the rest would work with tensorflow 2.20.0" in text


def test_the_text_says_where_to_change_and_shows_the_plan_that_keeps_the_framework(lab):
    lab.write("requirements.txt", "# job\ntorch==2.8.0\ntorchvision==0.21.0\ntorchaudio==2.6.0")
    text = abicheck("plan", "requirements.txt", *OPTIONS).stdout
    assert "torch  2.8.0 -> 2.6.0  requirements.txt:2" in text
    assert "To keep torch 2.8.0 instead, use torchaudio 2.8.0 and torchvision 0.23.0." in text
    assert abicheck("requirements.txt", *OPTIONS).stdout.endswith(text)
    pins = abicheck("plan", "requirements.txt", *OPTIONS, "--format=requirements").stdout
    assert pins == "torch==2.6.0\ntorchaudio==2.6.0\ntorchvision==0.21.0\n"


@pytest.mark.parametrize(
    ("pins", "options", "words"),
    [
        ("torch==2.5.1", ["--to", "torch=2.6"], "--to takes a name or a range"),
        ("torch==2.5.1", ["--to", "tensorflow"], "has no such framework"),
        ("torch==2.5.1", ["--keep", "torchvison"], "has no such distribution"),
        ("torch==2.5.1", ["--keep", "torch", "--to", "torch"], "both --to and --keep"),
        ("torch==99.0", [], "the catalog lacks its torch"),
    ],
)
def test_what_cannot_be_planned_exits_2(lab, pins, options, words):
    result = abicheck("plan", lab.write("requirements.txt", pins), *options)
    assert (result.returncode, words in result.stderr) == (2, True)


def test_a_pin_that_the_catalog_lacks_is_named_and_holds_the_framework_where_it_is(lab):
    pins = "torch==2.8.0 torchvision==0.21.0 torchaudio==2.6.0"
    assert "torch==2.6.0" in plan(lab, f"{pins} flash-attn==2.7.0")[0]
    assert "torch==2.8.0" in plan(lab, f"{pins} xformers==99.0")[0]
    assert "cannot speak for xformers" in abicheck("plan", "requirements.txt").stdout


def test_a_build_for_one_device_keeps_its_label(lab):
    pins, _ = plan(lab, "torch==2.5.1+cpu torchvision==0.21.0+cpu")
    assert pins == "torch==2.5.1+cpu torchvision==0.20.1+cpu"


def test_a_pin_with_no_wheel_for_the_stated_python_moves(lab):
    pins, _ = plan(
        lab,
        "tensorflow==2.15.0 tensorflow-text==2.15.0",
        "--python-version=3.12",
        "--to=tensorflow<2.19",
    )
    assert pins == "tensorflow-text==2.18.1 tensorflow==2.18.1"
    assert "tensorflow==2.15.0" not in plan(lab, "tensorflow==2.15.0", "--python-version=3.12")[0]


def test_a_range_on_another_distribution_is_a_constraint(lab):
    pins = "tensorflow==2.16.2 tensorflow-addons==0.23.0 keras>=3"
    assert "requirements.txt" in plan(lab, pins, status=1)[1]


@pytest.mark.parametrize("keep", [[], ["torch"], ["torch", "torchaudio"]])
def test_the_function_gives_what_the_command_does(lab, keep):
    path = lab.write("requirements.txt", "torch==2.5.1\ntorchaudio==2.6.0")
    options = [*OPTIONS, *(f"--keep={name}" for name in keep)]
    status, report = abicheck_json("plan", path, *options, schema="plan")
    result = abicheck_ops.plan(path, keep=keep, python_version="3.11", arch="x86_64")
    assert json.loads(json.dumps(asdict(result))) == report
    assert result.exit_status() == status == (len(keep) == 2)
