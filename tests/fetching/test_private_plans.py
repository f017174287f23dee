"""`plan --fetch` for a private op package, in a real environment that real pip fixes."""

import json
import os
import subprocess
import venv

import pip
import pytest

from support.fetching import FITS, TENSORFLOW, wheel_name
from support.lab import really_runs

PYTHON = "env/bin/python"


def shell(command):
    """The environment has no pip of its own, so it borrows that of the tests."""
    os.makedirs("borrowed", exist_ok=True)
    if not os.path.exists("borrowed/pip"):
        os.symlink(os.path.dirname(pip.__file__), "borrowed/pip")
    variables = {**os.environ, "PYTHONPATH": os.path.abspath("borrowed")}
    variables.update(PIP_DISABLE_PIP_VERSION_CHECK="1", PIP_NO_CACHE_DIR="1")
    subprocess.run(command, shell=True, check=True, env=variables, stdin=subprocess.DEVNULL)


def imports():
    return really_runs("import our_ops", python=os.path.abspath(PYTHON))


@pytest.fixture
def private(index, serve):
    """It alone has our-ops, of which ./env has a release for a later TensorFlow than its own."""
    private = serve("private")
    for path in index.folder.glob("our_ops-*"):
        path.unlink()
    venv.create("env", symlinks=True)
    shell(f"{PYTHON} -m pip install --index-url {private.url} {TENSORFLOW} our-ops==2.6")
    assert not imports()
    private.fetched.clear()
    return private


@pytest.fixture
def catalogued(run):
    """Every release of the tiny TensorFlow is in the catalog, as the real ones are."""
    assert run("catalog", "add", "tensorflow").status == 0


def commands_of(result):
    (plan,) = json.loads(result.stdout)["plans"]
    return plan["commands"]


def test_the_plan_reads_few_wheels_and_fixes_the_import(lab, private, catalogued, run):
    private.login = "ada:swordfish"
    url = private.url_with(private.login)
    result = run("plan", "env", "--fetch", "--extra-index-url", url, "--format=json")
    assert "swordfish" not in result.text
    lab.write("home/.netrc", "machine 127.0.0.1 login ada password swordfish\n")  # for pip
    assert len([name for name in private.fetched if name.startswith("our_ops")]) <= 6  # of 12
    commands = commands_of(result)
    assert "our-ops==1.1" in " ".join(commands), result.stdout
    for command in commands:
        shell(command)
    assert imports()


def test_an_installed_framework_that_is_newer_than_the_catalog(private, run):
    result = run("plan", "env", "--fetch", "--extra-index-url", private.url, "--format=json")
    assert "our-ops==1.1" in " ".join(commands_of(result)), result.stdout


def test_a_strangers_package_is_never_planned(lab, index, private, catalogued, wheels, run):
    """The stranger has the same releases, and a later one that would fit."""
    for version in ("1.1", "2.6", "9.0"):
        wheels.publish(index, version, {"our_ops/libstranger.so": "?"}, code_of=FITS)
    assert "our-ops==" not in run("plan", "env", "--fetch").text

    result = run("plan", "env", "--fetch", "--extra-index-url", private.url, "--format=json")
    assert "9.0" not in " ".join(commands_of(result))
    assert index.fetched.isdisjoint([wheel_name("1.1"), wheel_name("9.0")])
    for command in commands_of(result):
        shell(command)
    assert imports(), result.stdout
    assert list(lab.root.glob("env/**/libstranger.so")) == []
