"""What an installer picks for a range. tests/real/ holds this to uv."""

import pytest

import abicheck_ops
from support.lab import codes


def check(lab, text, name="requirements.txt", python="3.11"):
    path = lab.write(name, text.replace("|", "\n"))
    return abicheck_ops.check(path.name, python_version=python, arch="x86_64")


def releases(report):
    found = set()
    for check in report.checks:
        found.add(str(check.host))
        found.update(str(library.package) for library in check.libraries)
    return found


@pytest.mark.parametrize(
    ("text", "picked"),
    [
        ("torch<2.9|torchvision", {"torch 2.8.0", "torchvision 0.23.0"}),
        ("torchvision<0.21|torch", {"torch 2.5.1", "torchvision 0.20.1"}),
        ("torch|torchaudio==2.4.1", {"torch 2.4.1", "torchaudio 2.4.1"}),
        ("torch==2.7.*|xformers", {"torch 2.7.1", "xformers 0.0.31.post1"}),
    ],
)
def test_a_range_is_judged_as_the_installers_pick(lab, text, picked):
    report = check(lab, text)
    assert (releases(report), report.exit_status("warning")) == (picked, 0)
    assert "picked" in codes(report, "note")


def test_the_python_limits_the_pick(lab):
    assert releases(check(lab, "torch", python="3.8")) == {"torch 2.4.1"}


def test_a_python_with_no_native_wheel_gets_the_pure_one(lab):
    report = check(lab, "torch|torchao<=0.18.0", python="3.9")
    assert (releases(report), report.exit_status("warning")) == ({"torch 2.8.0"}, 0)


@pytest.mark.parametrize("other", ["scipy==1.9.3", "tensorflow-compression==2.14.1"])
def test_scipy_holds_numpy_back(lab, other):
    assert codes(check(lab, f"tensorflow<2.14.1|{other}", python="3.10")) == []


def test_a_broken_pick_is_an_error_with_a_plan_inside_the_ranges(lab):
    report = check(lab, "torch|torchvision|torchtext|requests==2.31.0")
    assert report.exit_status() == 1
    assert set(report.plans[0].pins) == {"torch==2.3.1", "torchvision==0.18.1", "torchtext==0.18.0"}
    assert not check(lab, "torch>=2.5|torchtext").plans[0].pins


@pytest.mark.parametrize(
    ("others", "severity"),
    [
        ("", "error"),
        ("numpy>=2|some-tool", "error"),
        ("scipy|tqdm==4.64.0", "error"),
        ("pandas==1.5.3", "warning"),
        ("some-tool", "warning"),
    ],
)
def test_a_pin_that_may_hold_the_pick_back_makes_its_error_a_warning(lab, others, severity):
    report = check(lab, f"tensorflow==2.10.0|{others}", python="3.10")
    assert codes(report) == codes(report, severity) == ["numpy-abi"]
    assert ("holds numpy back" in report.findings[0].message) == (severity == "warning")


def test_what_a_pin_brings_in_is_checked(lab):
    assert "torchvision 0.23.0" in releases(check(lab, "vllm==0.10.2"))


@pytest.mark.parametrize(
    ("commands", "torch", "status"),
    [
        ("torch==2.4.0 torchvision==0.19.0|xformers<0.0.30", "2.6.0", 1),
        ("torch==2.4.0 torchvision==0.19.0|xformers==0.0.30", "2.7.0", 1),
        ("torch==2.4.0 torchvision==0.19.0|--no-deps xformers==0.0.27.post2", "2.4.0", 0),
        ("torch==2.4.0 torchvision==0.19.0|torch<2.9", "2.4.0", 0),
        ("torch==2.4.0 torchvision==0.19.0|-U torch<2.9", "2.8.0", 1),
    ],
)
def test_a_later_command_changes_what_an_earlier_one_installed(lab, commands, torch, status):
    lines = ["FROM python:3.11"]
    for command in commands.split("|"):
        lines.append("RUN pip install " + " ".join(f"'{word}'" for word in command.split()))
    report = check(lab, "|".join(lines), "Dockerfile")
    assert (report.checks[0].host.version, report.exit_status()) == (torch, status)
