"""Lists of packages on standard input, and the folder of a project."""

import gzip
import os
import subprocess
import sys

import pytest

import abicheck_ops
from support.command import abicheck, abicheck_json, child_environment
from support.images import docker_archive, tar_of
from support.lab import codes
from support.wheels import make_wheel

BROKEN = "torch==2.5.1\ntorchvision==0.21.0\n"
HEALTHY = BROKEN.replace("0.21.0", "0.20.1")
TABLE = """Package     Version
----------- -----------
python-apt  2.4.0ubuntu1
torch       2.5.1
torchvision 0.21.0
"""
LOG = "Traceback (most recent call last):\nImportError: _C.so: undefined symbol: _ZN3c104cuda\n"


@pytest.mark.parametrize(
    "text",
    [
        BROKEN,
        f"Using Python 3.11.7 environment at: .venv\n{BROKEN}",
        f"WARNING: Ignoring invalid distribution -orch\nsix @ file:///build/six/work\n{BROKEN}",
        TABLE,
        TABLE.replace(" ", "\N{NO-BREAK SPACE}"),
        BROKEN.replace("torch==", "\x1b[1mtorch\x1b[0m=="),
        f"(env) me@box:~$ pip list\n{TABLE}\n[notice] A new release of pip is available\n(env) $ ",
        "torch        2.5.1\ntorchvision  0.21.0\n",
        '[{"name": "torch", "version": "2.5.1"}, {"name": "torchvision", "version": "0.21.0"}]',
        "# Name  Version  Build  Channel\ntorch 2.5.1 pypi_0 pypi\ntorchvision 0.21.0 pypi_0 pypi",
        '[project]\ndependencies = ["torch==2.5.1", "torchvision==0.21.0"]',
    ],
)
def test_standard_input_is_known_by_its_text(text):
    status, report = abicheck_json("-", input=text)
    assert (status, report["errors"]) == (1, [])
    (check,) = report["checks"]
    assert (check["input"], check["host"]["version"]) == ("standard input", "2.5.1")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input_may_still_be_an_image(lab, pack):
    archive = docker_archive(tar_of(("etc/hostname", b"box")), config={"os": "windows"})
    with lab.write("image", pack(archive)).open("rb") as file:
        assert "it is an image for windows" in abicheck("-", stdin=file).stderr


def test_a_shells_pipe_and_powershells_encoding():
    read_end, write_end = os.pipe()
    os.write(write_end, TABLE.replace("\n", "\r\n").encode("utf-16"))
    os.close(write_end)
    result = abicheck(f"/dev/fd/{read_end}", pass_fds=[read_end])
    os.close(read_end)
    assert (result.returncode, "torchvision 0.21.0 cannot load" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it is empty"),
        ("\n", "it is empty"),
        ("[]", "holds no package"),
        (f"{TABLE}torchaudio\n", "line 6: 'torchaudio' is not a name and a version"),
        ('[\n{"name": "torch"}]', "line 2: the package lacks the key 'version'"),
        ('[{"name": "tor ch", "version": "1"}]', "line 1: the package has a bad value"),
        (f"{BROKEN}s\0i\0x\0", "line 3: it holds NUL bytes"),
        (LOG, "abicheck explain"),
    ],
)
def test_other_text_on_standard_input_is_refused(text, words):
    result = abicheck("-", input=text)
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("name", ["build.log", "output.txt", "nohup"])
def test_a_log_is_sent_to_explain(lab, name):
    (error,) = abicheck_ops.check(lab.write(name, LOG).name).errors
    assert "abicheck explain" in error.message


def test_an_error_in_a_comment_does_not_make_a_log(lab):
    lab.write("requirements.txt", "torch=2.5.1  # or else ImportError: undefined symbol")
    (error,) = abicheck_ops.check("requirements.txt").errors
    assert "a pin is written with ==" in error.message


def test_an_editable_install_is_not_taken_for_the_release(lab):
    lab.write("list.txt", TABLE.replace("0.21.0", "0.21.0  /src/vision"))
    assert codes(abicheck_ops.check("list.txt")) == ["not-judged"]


def inputs(*paths):
    report = abicheck_ops.check(*paths)
    assert not report.errors
    return [check.input for check in report.checks]


def test_a_project_with_no_lock_has_its_other_files_checked_once_each(lab):
    lab.write("pyproject.toml", "[tool.ruff]\nline-length = 100")
    lab.write("requirements.in", "torch\ntorchvision")
    lab.write("requirements.txt", BROKEN)
    lab.write("requirements-dev.txt", "-r requirements.txt\npytest")
    lab.write("requirements-mac.txt", "torch==2.2.0; sys_platform == 'darwin'")
    lab.write("requirements/serve.txt", HEALTHY)
    lab.write("notes.txt", "Not a requirement at all.")
    assert inputs(".") == ["requirements.txt", "requirements/serve.txt"]
    assert abicheck(".").returncode == 1


def test_a_project_with_a_lock_has_that_checked_and_its_environment(lab, prefix_host):
    prefix_host.op()
    prefix_host.own()
    os.makedirs("app")
    os.rename("env", "app/.venv")
    lab.write("app/requirements.txt", BROKEN)
    lab.write(
        "app/pylock.toml", 'lock-version = "1"\n[[packages]]\nname = "torch"\nversion = "2.5.1"'
    )
    environment, lock = inputs("app")
    assert (environment.startswith("app/.venv"), lock) == (True, "app/pylock.toml")


def test_a_malformed_file_of_a_project_does_not_hide_the_others(lab):
    lab.write("app/pyproject.toml", "[project")
    lab.write("app/requirements.txt", HEALTHY)
    status, report = abicheck_json("app")
    assert (status, report["errors"][0]["path"]) == (2, "app/pyproject.toml")
    assert [check["input"] for check in report["checks"]] == ["app/requirements.txt"]


def test_an_environment_or_a_folder_of_wheels_is_no_project(lab, host):
    host.op()
    host.own()
    wheel = make_wheel(host.site, "myop")
    for folder in (host.site, host.site / "myop", wheel.parent):
        lab.write(folder / "requirements.txt", BROKEN)
        command = [sys.executable, "-X", "importtime", "-m", "abicheck_ops", folder]
        options = {"env": child_environment(), "capture_output": True, "text": True}
        result = subprocess.run([*command, "--against", host.site], check=True, **options)
        assert "abicheck_ops.inputs" in result.stderr
        assert "abicheck_ops.pins" not in result.stderr
