"""The model of `sys.path`, against real interpreters and real build backends."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import abicheck_ops
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.files.root import Root
from support import downloads
from support.command import abicheck, abicheck_without_privileges
from support.lab import PYTHON_HEADERS, codes, extension_source, really_runs
from support.tiny_host import BAD, HEADER, TinyHost, record
from support.tools import need
from support.wheels import make_wheel

PYTHON = "python{}.{}".format(*sys.version_info)
SITE = f"lib/{PYTHON}/site-packages"


def assert_same_path(python):
    """Apart from the standard library, the model has the interpreter's folders in its order."""
    script = "import json, sys; print(json.dumps(sys.path))"
    whole, bare = (
        json.loads(subprocess.check_output([python, *flags, "-c", script], cwd="/"))
        for flags in ([], ["-S"])
    )
    real = [os.path.realpath(folder) for folder in whole if folder not in bare]
    modelled = EnvironmentFinder(Root()).of_interpreter(str(python)).folders
    assert real
    assert list(map(os.path.realpath, modelled)) == real


@pytest.fixture
def user_sites(lab, monkeypatch):
    monkeypatch.setenv("PYTHONUSERBASE", str(lab.root / "user"))
    for minor in range(8, 16):
        for suffix in ("", "t"):
            os.makedirs(f"user/lib/python3.{minor}{suffix}/site-packages")


@pytest.mark.parametrize("sees_system", [False, True])
@pytest.mark.parametrize("base", [sys.executable, "/usr/bin/python3"])
@pytest.mark.parametrize("tool", ["venv", "uv"])
def test_a_virtual_environment(lab, user_sites, tool, base, sees_system):
    need(base)
    make = {
        "venv": [base, "-m", "venv", "--without-pip"],
        "uv": [*downloads.UV, "venv", "-p", base],
    }
    subprocess.run([*make[tool], "env", *["--system-site-packages"] * sees_system], check=True)
    site = next(Path("env/lib").glob("*/site-packages"))
    for folder in ("first", "second", "added"):
        os.mkdir(folder)
    lab.write(site / "a.pth", f"# comment\r\n{lab.root}/first\r\n../../../../second\r\n/absent\r\n")
    lab.write(site / "b.pth", f"import site; site.addsitedir({str(lab.root / 'added')!r})\n")
    lab.write("added/c.pth", f"{lab.root}/first\n{lab.root}/user\n")
    assert_same_path(lab.root / "env/bin/python")


def test_the_systems_own_python(user_sites):
    assert_same_path(need("/usr/bin/python3"))


@pytest.mark.download
@pytest.mark.slow
@pytest.mark.parametrize("package", ["python=3.12", "python-freethreading=3.14"])
def test_conda(user_sites, package):
    assert_same_path(downloads.conda_environment(package) / "bin/python3")


def test_a_free_threaded_python_reached_as_python3(lab, monkeypatch):
    host = TinyHost(lab, site="prefix/lib/python3.14t/site-packages")
    host.op(*BAD)
    os.makedirs("prefix/lib/python3.14/site-packages")
    shutil.copy("/bin/true", lab.write("prefix/bin/python3.14"))
    for name in ("python3", "python3.14t"):
        os.symlink("python3.14", f"prefix/bin/{name}")
    monkeypatch.delenv("VIRTUAL_ENV")
    monkeypatch.setenv("PATH", str(lab.root / "prefix/bin"))
    assert codes(abicheck_ops.check()) == ["abseil-lts"]


@pytest.mark.parametrize("path", ["usr", "usr/local/lib64/python3.12/site-packages"])
def test_fedoras_local_lib64(lab, path):
    host = TinyHost(lab, site="usr/lib64/python3.12/site-packages")
    shutil.copy("/bin/true", lab.write("usr/bin/python3.12"))
    host.op(*BAD, at=lab.root / "usr/local/lib64/python3.12/site-packages/myop/op.so")
    assert "abseil-lts" in codes(abicheck_ops.check(path))


def test_an_unpacked_debian_root(lab):
    host = TinyHost(lab, site="root/usr/local/lib/python3.11/dist-packages")
    host.op(*BAD)
    os.makedirs("root/usr/lib/python3/dist-packages")
    os.symlink("usr/lib", "root/lib")
    lab.write("root/etc/debian_version")
    lab.write("root/usr/lib/libc.so", "GROUP ( libc.so.6 )")
    assert [finding.code for finding in abicheck_ops.check("root").findings] == ["abseil-lts"]


def test_two_pythons_in_a_prefix_each_have_their_own_framework(lab):
    TinyHost(lab, site="prefix/lib/python3.11/site-packages").op("TinyShape({})")
    TinyHost(lab, BAD[1], site="prefix/lib/python3.12/site-packages").op(*BAD)
    report = abicheck_ops.check("prefix")
    assert [library.verdict for check in report.checks for library in check.libraries] == [
        "loads"
    ] * 2


@pytest.mark.parametrize("broken", ["first", "second"])
def test_only_the_copy_that_python_imports_counts(lab, prefix_host, broken):
    later = TinyHost(lab, "-DLTS=lts_20200923", site="second", version="2.50.0")
    lab.write(prefix_host.site / "more.pth", f"import site; site.addsitedir('{later.site}')\n")
    for name, site in (("first", prefix_host.site), ("second", later.site)):
        op = prefix_host.op(*(BAD if name == broken else ()), at=site / "myop/op.so")
        lab.write(site / "myop/__init__.py", f"import tensorflow as tf; tf.load_op_library('{op}')")
    works = really_runs("import myop", python=lab.root / "env/bin/python")
    report = abicheck_ops.check("env")
    assert report.exit_status() == (not works) == (broken == "first")
    assert codes(report, "note") == ["skipped"]
    assert abicheck_ops.check("second/myop", against="env").exit_status() == (broken == "second")


def test_a_folder_that_may_not_be_entered_is_an_error(lab, host):
    host.op(*BAD, at=lab.root / "locked/project/myop/op.so")
    for add in (
        lambda path: lab.write(path.with_suffix(".pth"), f"{lab.root}/locked/project\n"),
        lambda path: (os.symlink(lab.root / "locked/project/myop", path), path)[1],
    ):
        added = add(host.site / "myop")
        os.chmod("locked", 0)
        result = abicheck_without_privileges("site-packages")
        os.chmod("locked", 0o700)
        added.unlink()
        assert (result.returncode, "Permission denied" in result.stderr) == (2, True)


def test_a_project_folder_with_metadata_a_library_and_a_wheel(lab):
    host = TinyHost(lab, site="project/build")
    host.op(*BAD)
    make_wheel(host.site, "myop")
    shutil.move(host.site, "host")
    lab.library("project/helper.so")
    record(lab.root / "project", "project", "1.0")
    lab.write("project/dist/._myop-1.0-py3-none-any.whl", "left by macOS")
    report = abicheck_ops.check("project", against="host")
    assert (codes(report), report.errors) == (["abseil-lts"], ())


def test_a_run_that_finds_nothing_says_where_it_looked(lab, prefix_host):
    assert f"looked in env/{SITE}" in abicheck("env").stdout
    lab.write(prefix_host.site / "magic.pth", "import magic_hook\n")
    lab.write(prefix_host.site / "magic_hook.py", "import sys\nsys.meta_path.append(object())")
    lab.write(prefix_host.site / "quiet.pth", "import os; os.environ.get('X')\n")
    (finding,) = abicheck_ops.check("env").findings
    assert (finding.code, finding.severity, "magic.pth" in finding.message) == (
        "not-judged",
        "note",
        True,
    )


PROJECT = (
    "[build-system]\nrequires = []\nbuild-backend = '{}'\n[project]\nname = 'myop'\nversion = '1'\n"
)
EXTENSION = "from setuptools import *\nsetup(ext_modules=[Extension('{}', ['op.cc'])], packages={})"
MESON = """project('myop', 'cpp')
python = import('python').find_installation(pure: false)
python.extension_module('_op', 'op.cc', install: true, subdir: 'myop')
python.install_sources('myop/__init__.py', subdir: 'myop')
"""
CMAKE = """cmake_minimum_required(VERSION 3.18)
project(myop CXX)
find_package(Python COMPONENTS Interpreter Development.Module)
python_add_library(_op MODULE op.cc)
install(TARGETS _op DESTINATION myop)
"""
# The backend, the module that is imported, and the project's other files.
BACKENDS = {
    "setuptools": (
        "setuptools.build_meta",
        "myop",
        {"setup.py": EXTENSION.format("myop._op", ["myop"])},
    ),
    "top-level module": ("setuptools.build_meta", "_op", {"setup.py": EXTENSION.format("_op", [])}),
    "meson-python": ("mesonpy", "myop", {"meson.build": MESON}),
    "scikit-build-core": ("scikit_build_core.build", "myop", {"CMakeLists.txt": CMAKE}),
    "hatchling": ("hatchling.build", "myop", {}),
    "hatchling's hook": (
        "hatchling.build",
        "myop",
        {"hatch.toml": "[build]\ndev-mode-exact = true"},
    ),
    "flit": ("flit_core.buildapi", "myop", {}),
    "pdm": ("pdm.backend", "myop", {}),
    "poetry": ("poetry.core.masonry.api", "myop", {}),
}
TOOLS = """
setuptools meson-python ninja scikit-build-core hatchling editables flit-core pdm-backend
poetry-core
"""


@pytest.mark.download
@pytest.mark.parametrize("name", BACKENDS)
def test_an_editable_install(lab, prefix_host, monkeypatch, name):
    """Its op calls the framework without linking it, so it loads only once that is global."""
    backend, module, files = BACKENDS[name]
    if "CMakeLists.txt" in files:
        need("cmake")
    source = HEADER + extension_source("_op", "tensorflow::TinyPlain()")
    files = {"op.cc": source, "myop/__init__.py": "from . import _op", **files}
    for inside, text in {
        **files,
        "pyproject.toml": PROJECT.format(backend) + "description = ''",
    }.items():
        lab.write(f"project/{inside}", text)
    if not {"setup.py", "meson.build", "CMakeLists.txt"} & files.keys():
        lab.library("project/myop/_op.so", source, PYTHON_HEADERS, cxx=True)
    python = lab.root / "env/bin/python"
    monkeypatch.setenv("PATH", f"{python.parent}:{os.environ['PATH']}")
    install = [*downloads.UV, "pip", "install", "--quiet", "--python", python]
    subprocess.run([*install, *TOOLS.split()], check=True)
    subprocess.run([*install, "--no-build-isolation", "--editable", "project"], check=True)

    for works in (False, True):
        if works:
            lab.write(prefix_host.site / "tensorflow/python/pywrap_dlopen_global_flags.py")
        assert really_runs(f"import tensorflow, {module}", python=python) == works
        report = abicheck_ops.check("env")
        assert [str(library.package) for library in report.checks[0].libraries] == ["myop 1"]
        assert [finding.code for finding in report.findings] == ["not-linked"] * (not works)
        assert works or f"`import {module}` will fail" in report.findings[0].message
