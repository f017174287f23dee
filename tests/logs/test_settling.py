"""`explain` with the environment at hand: each failure gets its finding, and then the plan."""

import subprocess

import pytest

import abicheck_ops
from support.command import abicheck, abicheck_json
from support.images import MYOP
from support.plain import SITE
from support.tiny_host import BAD, TinyHost


def log_of(lab, module):
    command = ["env/bin/python", "-c", f"import {module}"]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode
    return lab.write("job.log", ran.stderr)


@pytest.fixture
def log(lab, prefix_host):
    prefix_host.op(*BAD)
    lab.write(prefix_host.site / "myop/__init__.py", MYOP)
    prefix_host.own()
    return log_of(lab, "myop")


def explained(*arguments):
    return abicheck_json("explain", *arguments, schema="explain")


def test_it_finds_the_environment_by_the_logs_own_paths(lab, log):
    status, result = explained(log)
    (failure,) = result["failures"]
    assert (status, failure["codes"]) == (1, ["abseil-lts"])
    assert failure["finding"] == result["checks"][0]["findings"][0]
    text = abicheck("explain", log).stdout
    assert f"In {lab.root}/{SITE}, the cause is:" in text
    assert "abicheck check" not in text


def test_a_path_after_the_log(lab, log):
    log.write_text(log.read_text().replace(str(lab.root), "/cluster"))
    assert explained(log)[1]["failures"][0]["finding"] is None
    assert explained(log, "env")[1]["failures"][0]["finding"]["code"] == "abseil-lts"
    assert abicheck_ops.explain(log, "env").failures[0].finding.code == "abseil-lts"


def test_a_lock_file_after_the_log(lab):
    log = lab.write("job.log", "RuntimeError: operator torchvision::nms does not exist")
    pins = lab.write("requirements.txt", "torch==2.5.1\ntorchvision==0.21.0\n")
    text = abicheck("explain", log, pins).stdout
    assert "torchvision 0.21.0 cannot load into torch 2.5.1" in text
    assert "torchvision  0.21.0 -> 0.20.1" in text.rpartition("\n\n")[2]


def test_an_environment_that_has_been_fixed_since(log, prefix_host):
    prefix_host.op()
    prefix_host.own()
    status, result = explained(log)
    assert (status, result["checks"]) == (1, [])
    assert "finds no cause for it now" in result["failures"][0]["message"]


def test_the_same_folder_on_another_machine_is_not_checked(lab, log):
    log.write_text(log.read_text().replace("myop", "other").replace("tensorflow/", "elsewhere/"))
    assert "finds no cause" not in abicheck("explain", log).stdout


def test_each_failure_gets_its_own_finding(lab, plain, gone):
    for name in ("table", "chart"):
        plain.module(f"{name}/_core", needs=[gone(f"lib{name}.so.1")])
        plain.own(name)
    both = log_of(lab, "table").read_text() + log_of(lab, "chart").read_text()
    failures = abicheck_ops.explain(text=both).failures
    assert [failure.finding.package.name for failure in failures] == ["table", "chart"]


@pytest.mark.parametrize("other_file", ["_core.pyi", "_core/__init__.pyi"])
def test_a_module_that_python_did_not_find(lab, plain, other_file):
    """Python's own message is no failure of the loader's, but the files may show that it is one."""
    lab.write(plain.site / "table" / other_file)
    plain.module("table/_core", suffix=".cpython-38-x86_64-linux-gnu.so")
    plain.own(init="from ._core import Table")
    status, result = explained(log_of(lab, "table"))
    assert (status, result["failures"][0]["codes"]) == (1, ["wrong-python"])

    plain.own(init="import numpy_but_not_installed")
    assert explained(log_of(lab, "table"))[0] == 0


@pytest.mark.parametrize("statement", ["import table._core", "from table import _core"])
def test_a_note_accounts_for_what_the_job_did_use(lab, plain, statement):
    module = plain.module("table/_core")
    plain.own("table", f"def later():\n    {statement}")
    module.unlink()
    result = abicheck("explain", log_of(lab, "table; table.later()"))
    assert result.returncode == 1
    assert "note[damaged]" in result.stdout
    assert "help: reinstall table" in result.stdout, result.stdout


def test_another_packages_finding_is_not_the_cause(lab, plain):
    plain.module("chart/_core", suffix=".cpython-38-x86_64-linux-gnu.so")
    plain.own("chart")
    plain.own("table", "from . import _gone")
    assert explained(log_of(lab, "table"), "env")[1]["failures"] == []


def test_an_error_that_the_log_does_not_show(lab, plain):
    TinyHost(lab, site=SITE).op(*BAD)
    result = abicheck("explain", lab.write("job.log", "Killed"), "env")
    assert result.returncode == 1
    assert "The log does not show this" in result.stdout


def test_a_path_that_cannot_be_checked(log):
    result = abicheck("explain", log, "nowhere")
    assert result.returncode == 2
    assert "nowhere" in result.stderr
    assert "error[undefined-symbol]" in result.stdout
