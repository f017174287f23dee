"""Plans for installed environments, and their commands."""

import json
import os
import shlex
import subprocess
import sys
import venv

import pytest

import abicheck_ops
from support.command import abicheck, abicheck_json
from support.lab import only_finding
from support.tiny_host import BAD, UP_TO_2_10, TinyHost, record
from support.tiny_torch import NCCL, TinyTorch
from support.wheels import make_wheel


@pytest.fixture
def old(lab):
    """An op that only TensorFlow 2.10 and earlier can load, beside a later one, in Python 3.9."""
    host = TinyHost(lab, site="env/lib/python3.9/site-packages", version="2.18.0")
    lab.write("env/pyvenv.cfg", "")
    (lab.root / "env/bin").mkdir()
    (lab.root / "env/bin/python3.9").symlink_to(sys.executable)
    host.op(**UP_TO_2_10)
    host.own()
    record(host.site, "pip", "25.0")
    return host


def plan(*arguments):
    (only,) = abicheck_json("plan", *arguments, schema="plan")[1]["plans"]
    return only


def words(lab, command):
    return command.replace(f"{lab.root}/", "")


def test_check_ends_with_the_command_and_its_fix_is_the_same(lab, old):
    (command,) = plan("env")["commands"]
    assert words(lab, command) == "env/bin/python3.9 -m pip install tensorflow==2.10.1 'numpy<2'"
    assert abicheck("env").stdout.endswith(f"    {command}\n")
    report = abicheck_ops.check("env")
    assert only_finding(report).fixes[0].command == command
    assert report.plans[0].pins == ("tensorflow==2.10.1", "numpy<2")
    assert report.plans[0].unpinned == ("myop==1.0",)


def test_a_healthy_environment_needs_nothing(host):
    host.op()
    host.own()
    result = abicheck("plan", host.site)
    assert (result.returncode, result.stdout[:13]) == (0, "nothing to do")
    assert plan(host.site)["pins"] == ["tensorflow==2.99.0"]
    assert "plan" not in abicheck(host.site).stdout.rpartition("\n\n")[2].partition(";")[0]


def test_uv_is_used_where_it_made_the_environment(lab, old):
    for installer in old.site.glob("*.dist-info/INSTALLER"):
        installer.write_text("uv")
    (command,) = plan("env")["commands"]
    assert (
        words(lab, command)
        == "uv pip install tensorflow==2.10.1 'numpy<2' --python env/bin/python3.9"
    )


def test_a_healthy_package_outside_the_path_must_follow_too(lab, old):
    old.op(at="healthy/op.so")  # Only the tiny host has its symbol.
    record(old.site, "healthy", "1.0", "healthy")
    found = plan(old.site / "myop")
    assert (found["pins"], found["commands"]) == ([], [])
    assert {it["package"]["name"] for it in found["blockers"]} == {"myop", "healthy"}
    assert not any(fix.command for fix in only_finding(abicheck_ops.check("env")).fixes)


def test_what_other_distributions_require_is_respected(lab, old):
    record(
        old.site,
        "app",
        "1.0",
        requires=["tensorflow<2.10", "numpy>=1.22", "scipy; os_name == 'nt'"],
    )
    record(old.site, "numpy", "2.0.2")
    assert plan("env")["pins"] == [
        "tensorflow==2.9.3",
        "numpy>=1.22,<2",
        "protobuf<3.20",
    ]
    record(old.site, "strict", "1.0", requires=["numpy>=2"])
    assert (
        "strict 1.0 requires numpy>=2, and the others would need" in abicheck("plan", "env").stdout
    )


def test_a_dependency_of_an_op_package_holds_nothing_back_and_is_chosen_again(lab, old):
    old.own(requires=["tf-keras"])
    record(old.site, "tf-keras", "2.18", requires=["tensorflow>=2.18"])
    assert plan("env")["commands"][0].endswith("tensorflow==2.10.1 'numpy<2' tf-keras")
    assert not plan("env", "--keep", "tf-keras")["pins"]


def test_a_release_that_bundles_a_later_dependency_is_removed_first(lab):
    """pip would install ydf, and then delete ydf's files along with the old release."""
    host = TinyHost(lab, site="env/lib/python3.11/site-packages", version="2.18.0")
    host.op(*BAD, at="tensorflow_decision_forests/op.so")
    tops = ("tensorflow_decision_forests", "yggdrasil_decision_forests")
    lab.write(host.site / tops[0] / "__init__.py", "load('op.so')")
    lab.write(host.site / tops[1] / "__init__.py")
    uninstall = "pip uninstall -y tensorflow-decision-forests"
    for owned in (tops[:1], tops):
        record(host.site, "tensorflow-decision-forests", "1.8.1", *owned)
        commands = plan("env", "--to", "tensorflow==2.19.0")["commands"]
        assert (commands[0] == uninstall) == (owned == tops)


def test_two_owners_of_the_framework_are_both_removed(lab, old):
    record(old.site, "tensorflow-cpu", "2.18.0", "tensorflow")
    first, second = plan("env")["commands"]
    assert set(shlex.split(first)[3:]) == {"uninstall", "-y", "tensorflow", "tensorflow-cpu"}
    assert "==2.10.1" in second


def test_no_wheel_is_put_over_a_conda_framework(lab, old):
    record(old.site, "tensorflow", "2.18.0", "tensorflow", installer="conda")
    assert (plan("env")["pins"][0], plan("env")["commands"]) == ("tensorflow==2.10.1", [])
    assert "2.18.0 -> 2.10.1  with conda" in abicheck("plan", "env").stdout


def test_no_wheel_is_put_over_condas_numpy(lab, old):
    record(old.site, "numpy", "2.0.2", installer="conda")
    assert "numpy" not in plan("env")["commands"][0]
    assert "2.0.2 -> <2       with conda" in abicheck("plan", "env").stdout


def test_a_package_from_a_folder_is_rebuilt_last(lab, old):
    project = lab.write("my op/setup.py").parent
    noted = {"url": project.as_uri(), "dir_info": {"editable": True}}
    lab.write(old.site / "myop-1.0.dist-info/direct_url.json", json.dumps(noted))
    rebuild = f"--no-build-isolation --force-reinstall --no-deps --editable '{project}'"
    (command,) = plan("env")["commands"]
    assert command.endswith(rebuild)
    first, last = plan("env", "--to", "tensorflow<2.20")["commands"]
    assert ("tensorflow==2.19.1" in first, last) == (True, command)


def test_an_ignored_finding_needs_no_plan(lab, old):
    assert not abicheck_ops.check("env", ignore="absent-symbol").plans[0].commands


def test_a_wheel_gets_the_newest_framework_that_it_fits(host):
    host.op(**UP_TO_2_10)
    wheel = make_wheel(host.site, "myop", requires=["tensorflow<2.12"])
    assert plan(wheel)["commands"] == [f"pip install tensorflow==2.10.1 {wheel} 'numpy<2'"]


def test_many_broken_packages_fit_one_screen(lab, old):
    for name in "abcde":
        old.op(at=f"{name}/op.so", **UP_TO_2_10)
        old.own(name)
    lines = abicheck("env").stdout.splitlines()
    assert sum(line.startswith("error[") for line in lines) == 6
    assert len(lines) <= 30
    assert "pip install tensorflow==2.10.1" in lines[-1]


def test_an_op_with_a_wrong_flag_is_not_sent_to_another_release(host):
    host.op(*BAD)
    result = abicheck("plan", host.site)
    assert (result.returncode, "must be rebuilt" in result.stdout) == (1, True)


def test_running_the_commands_fixes_a_broken_framework(lab):
    """An index in a folder stands in for PyPI, and real pip installs from it."""
    venv.create("env", symlinks=True, with_pip=True)
    torch = TinyTorch(lab, site="env/lib/python{}.{}/site-packages".format(*sys.version_info))
    wheel = make_wheel(torch.site, "nvidia-nccl-cu13", "2.30.7", ["nvidia/nccl"], "py3-none-any")
    torch.nvidia(
        "nvidia-nccl-cu13", "2.18.1", "nccl/lib/libnccl.so.2.0.777", NCCL.partition("} ")[0] + "}"
    )
    assert not torch.runs()
    assert not plan("env", "--keep", "nvidia-nccl-cu13", "--keep", "torch")["pins"]
    assert "nvidia-nccl-cu13==2.30.7" in plan("env")["pins"]
    variables = {**os.environ, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheel.parent)}
    for command in plan("env")["commands"]:
        subprocess.run(command, shell=True, check=True, env=variables)
    assert torch.runs()
    assert abicheck("env").returncode == 0
