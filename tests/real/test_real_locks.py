"""Lock files that the real tools write, and pins beside the wheels that they stand for."""

import dataclasses
import subprocess
import sys

import pytest

import abicheck_ops
from support import downloads, frameworks
from support.command import ROOT, abicheck
from support.lab import codes

pytestmark = pytest.mark.download

PINS = ["tensorflow==2.10.0", "sagemaker-tensorflow==2.10.0.1.16.0"]
PYTHONS = ("3.9", "3.10")  # that TensorFlow 2.10 has wheels for
PROJECT = """
[project]
name = "job"
version = "1"
requires-python = ">=3.9,<3.{}"
dependencies = {}
[tool.poetry]
package-mode = false
"""


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def write_lock(name, pins):
    python = downloads.need_python(*PYTHONS)
    if name == "uv.lock":
        run(*downloads.UV, "lock", "--python", python)
    elif name == "pylock.toml":
        run(*downloads.UV, "export", "--python", python, "--format=pylock.toml", "-o", name)
    elif name == "requirements.txt":
        options = ("--generate-hashes", "--python-version=3.9", "-o", name)
        run(*downloads.UV, "pip", "compile", "pyproject.toml", *options)
    elif name == "poetry.lock":
        run(downloads.environment(sys.executable, "poetry>=2") / "bin/poetry", "lock")
    else:
        run(downloads.environment(python, "pip>=25.1") / "bin/pip", "lock", "-o", name, *pins)


@pytest.mark.parametrize(
    "name",
    [
        "uv.lock",
        "pylock.toml",
        # These may download TensorFlow, for its metadata or its hashes.
        pytest.param("requirements.txt", marks=pytest.mark.slow),
        pytest.param("poetry.lock", marks=pytest.mark.slow),
        pytest.param("pylock.pip.toml", marks=pytest.mark.slow),
    ],
)
def test_each_kind_of_lock_file_gives_the_manuals_error(lab, monkeypatch, name):
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.setenv("POETRY_VIRTUALENVS_IN_PROJECT", "true")
    pins = [*PINS, "numpy<1.24"]
    lab.write("pyproject.toml", PROJECT.format(sys.version_info[1] + 1, pins))
    write_lock(name, pins)
    result = abicheck(name)
    manual = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
    error = manual[manual.index("error[abseil-lts]") :].partition("  help:")[0]
    assert (result.returncode, result.stdout.partition("  help:")[0]) == (1, error)


@pytest.mark.parametrize("numpy", ["1.23.5", "2.0.2"])
def test_a_pinned_numpy_is_an_error_if_the_real_import_dies(lab, numpy):
    target = downloads.unpacked(
        f"numpy=={numpy}", "3.9" if downloads.find_python("3.9") else "3.10"
    )
    script = f"import sys; sys.path.insert(0, {str(target)!r}); import tensorflow"
    dies = frameworks.run(frameworks.tensorflow("2.10.0"), script).returncode != 0
    lab.write("requirements.txt", f"tensorflow-cpu==2.10.0\nnumpy=={numpy}")
    assert codes(abicheck_ops.check("requirements.txt")) == ["numpy-abi"] * dies
    assert dies == (numpy == "2.0.2")


def without_input(report, label):
    return str(dataclasses.asdict(report)).replace(str(label), "")


@pytest.mark.parametrize(
    ("pin", "python", "hosts"),
    [
        (PINS[1], "3.9", "tensorflow>=2.9,<2.12"),
        ("sagemaker-tensorflow==2.8.0.1.14.0", "3.9", "tensorflow-cpu==2.8.0"),
        ("tensorflow-text==2.19.0", "3.9", "tensorflow-cpu>=2.18,<2.20"),
        ("torchtext==0.18.0", "3.10", "torch==2.14.1"),
        ("torchaudio==2.11.0", "3.11", "torch>=2.10,<2.12"),
        ("torchvision==0.21.0", "3.11", "torch>=2.6,<2.8"),
    ],
)
def test_a_pin_and_its_wheel_get_the_same_report(lab, pin, python, hosts):
    wheel, pins = downloads.wheel(pin, python), lab.write("requirements.txt", pin)
    of_wheel = abicheck_ops.check(wheel, against=hosts)
    of_pin = abicheck_ops.check(pins, against=hosts, python_version=python)
    assert of_wheel.exit_status() == 1
    assert without_input(of_pin, pins) == without_input(of_wheel, wheel)


def test_the_newest_tensorflow_text_passes_with_no_option():
    result = abicheck(downloads.wheel("tensorflow-text==2.22.0", "3.11"))
    assert (result.returncode, result.stderr) == (0, "")
