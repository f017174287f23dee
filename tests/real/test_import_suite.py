"""abicheck's exit status against a real import and a real op. uv's cache grows to about 40 GB."""

import shlex
import shutil
import subprocess

import pytest

from support import downloads, frameworks
from support.command import abicheck, abicheck_json
from support.import_suite import PROGRAMS, environments

pytestmark = [pytest.mark.download, pytest.mark.slow]


@pytest.fixture
def install(lab):
    def make(python, *requirements):
        downloads.forced_environment(lab.root / "env", downloads.need_python(python), requirements)
        return lab.root / "env"

    yield make
    shutil.rmtree(lab.root / "env")


def works(prefix, package):
    program = PROGRAMS[package.partition("==")[0].replace("tensorflow-cpu", "tensorflow")]
    return frameworks.run(prefix, f"{program}; import os; os._exit(0)").returncode == 0


@pytest.mark.parametrize(
    ("python", "requirements"),
    [
        pytest.param(
            python,
            requirements,
            id=" ".join(requirements),
            marks=[pytest.mark.xfail(reason=reason, strict=True)] * bool(reason),
        )
        for python, requirements, reason in environments()
    ],
)
def test_the_exit_status_is_that_of_a_real_run(install, record_property, python, requirements):
    prefix = install(python, *requirements)
    is_healthy = works(prefix, requirements[0])
    record_property("healthy", is_healthy)
    result = abicheck(prefix)
    assert result.returncode == (0 if is_healthy else 1), result.stdout


def run_fix(prefix, command):
    """uv stands in for pip, which the environment does not have."""
    for step in command.split(" && "):
        words = [word for word in shlex.split(step) if word not in ("-y", "--no-cache-dir")]
        aim = ["--python", prefix] * ("--python" not in words)
        subprocess.run([*downloads.UV, *words[words.index("pip") :], *aim], check=True)


@pytest.mark.parametrize(
    ("python", "requirements", "then", "code"),
    [
        ("3.9", ["tensorflow==2.10.0", "numpy==2.0.2"], "", "numpy-abi"),
        ("3.11", ["torch==2.5.1", "nvidia-nccl-cu12==2.18.1"], "", "broken-framework"),
        ("3.11", ["torch==2.5.1"], "pip uninstall nvidia-cudnn-cu12", "broken-framework"),
        ("3.11", ["torch==2.14.1"], "pip install nvidia-nccl-cu12==2.21.5", "broken-framework"),
        ("3.11", ["zentf==2.21.0.0", "tensorflow-cpu==2.20.0"], "", "broken-framework"),
        (
            "3.11",
            ["dgl==2.1.0", "torch==2.2.2", "torchdata==0.7.1", "pandas", "pydantic", "pyyaml"],
            "",
            "other-release",
        ),
    ],
)
def test_the_first_fix_fixes_the_import(install, python, requirements, then, code):
    prefix = install(python, *requirements)
    if then:
        run_fix(prefix, then)
    assert not works(prefix, requirements[0])
    findings = [
        found for check in abicheck_json(prefix)[1]["checks"] for found in check["findings"]
    ]
    (error,) = (finding for finding in findings if finding["severity"] == "error")
    assert error["code"] == code
    run_fix(prefix, error["fixes"][0]["command"])
    assert works(prefix, requirements[0])
    assert abicheck(prefix).returncode == 0


def with_a_wheel_for_python_310(install, package):
    prefix = install("3.11", "torch==2.5.1")
    shutil.unpack_archive(
        downloads.wheel(package, "3.10"), next(prefix.glob("lib/*/site-packages")), "zip"
    )
    return prefix


def test_a_module_for_another_python_that_is_only_opened_by_its_path(install):
    prefix = with_a_wheel_for_python_310(install, "torchao==0.7.0")
    assert works(prefix, "torchao")
    assert abicheck(prefix).returncode == 0


def test_a_wheel_for_another_python(install):
    package = "torchaudio==2.5.1"
    prefix = with_a_wheel_for_python_310(install, package)
    assert not works(prefix, package)
    findings = abicheck_json(prefix)[1]["checks"][0]["findings"]
    (error,) = (finding for finding in findings if finding["severity"] == "error")
    assert error["code"] == "wrong-python"
    run_fix(prefix, error["fixes"][0]["command"])
    assert works(prefix, package)
