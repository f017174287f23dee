"""Packages with native code and no op. Each verdict is held to a real import."""

import os
import shutil
import subprocess
import sys

import pytest

import abicheck_ops
from support import downloads
from support.command import abicheck, abicheck_json
from support.lab import codes, only_finding
from support.plain import SITE, SUFFIX
from support.tiny_host import TinyHost, record
from support.wheels import make_wheel

FOR_PYTHON_3_8 = ".cpython-38-x86_64-linux-gnu.so"
SPARED = [
    "",
    "try:\n    from . import _core\nexcept ImportError:\n    pass",
    "def later():\n    from . import _core",
]


def report(**options):
    return abicheck_ops.check("env", **options)


def summary(**options):
    return [(it.severity, it.code, it.package.name) for it in report(**options).findings]


def test_a_healthy_environment_gets_one_line(plain):
    plain.module("table/_core")
    plain.own()
    assert plain.imports()
    result = abicheck("env")
    assert result.returncode == 0
    (line,) = result.stdout.splitlines()
    assert "the import of 1 other native package checked" in line


def test_a_failing_import_is_a_warning_and_under_all_an_error(plain, gone):
    plain.module("table/_core", needs=[gone("libodbc.so.2")])
    plain.own()
    assert not plain.imports()
    assert summary() == [("warning", "missing-library", "table")]
    assert "`import table` will fail." in report().findings[0].message
    assert abicheck("env").returncode == 0
    assert abicheck("env", "--all").returncode == 1
    assert abicheck("env", "--fail-on=warning").returncode == 1


@pytest.mark.parametrize("requirement", ["table", "between", "table; extra == 'more'"])
def test_it_is_an_error_if_an_op_package_requires_it(lab, plain, gone, requirement):
    plain.module("table/_core", needs=[gone("libgone.so.1")])
    plain.own()
    record(plain.site, "between", "1.0", requires=["table"])
    host = TinyHost(lab, site=SITE)
    host.op()
    host.own(requires=[requirement])
    severity = "warning" if "extra" in requirement else "error"
    assert summary() == [(severity, "missing-library", "table")]


@pytest.mark.parametrize("init", SPARED)
def test_a_library_that_the_import_does_not_need_is_at_most_a_note(plain, gone, init):
    plain.module("table/_core", needs=[gone("libtbb.so.12")])
    plain.own(init=init)
    assert plain.imports()
    assert summary() == []
    result = abicheck("env", "--all")
    assert result.returncode == 0
    assert result.stdout.startswith("note[missing-library]")


def test_a_variable_counts_only_if_it_is_set(plain, gone, monkeypatch):
    plain.module("table/_core", needs=[gone("libgone.so.1")])
    plain.own(init="import os\nif os.getenv('FAST'):\n    from . import _core")
    assert plain.imports()
    assert summary() == []
    monkeypatch.setenv("FAST", "1")
    assert not plain.imports()
    assert "fails if `os.getenv('FAST')`" in only_finding(report()).message
    assert abicheck("env", "--all").returncode == 0


def test_a_load_is_found_behind_much_other_code(plain, gone):
    plain.module("table/_core", needs=[gone("libgone.so.1")])
    busy = "def mark(f):\n    return [f for _ in range(40)][0]\n"
    busy += "".join(f"@mark\ndef f{number}(): pass\n" for number in range(3000))
    plain.own(init=f"{busy}def start():\n    from . import _core\nstart()")
    assert not plain.imports()
    assert "`import table` will fail." in only_finding(report()).message


def test_a_flag_that_only_its_build_sets(plain, gone):
    plain.module("table/_core", needs=[gone("libgone.so.1")])
    flag = "try:\n    __TABLE_SETUP__\nexcept NameError:\n    __TABLE_SETUP__ = False"
    plain.own(init=f"{flag}\nif not __TABLE_SETUP__:\n    from . import _core")
    assert not plain.imports()
    assert "`import table` will fail." in only_finding(report()).message


def test_a_missing_symbol_version(lab, plain):
    script = "V_%d { global: f; };"
    newer = lab.versioned("elsewhere/libdep.so.1", "void f(void) {}", script % 2)
    lab.versioned("system/libdep.so.1", "void f(void) {}", script % 1)
    plain.module("table/_core", body="f()", needs=[newer], runpath=lab.root / "system")
    plain.own()
    assert not plain.imports()
    assert summary() == [("warning", "symbol-version", "table")]


def test_a_module_for_another_python(plain):
    plain.module("table/_core", suffix=FOR_PYTHON_3_8)
    plain.own()
    assert not plain.imports()
    assert summary() == [("warning", "wrong-python", "table")]
    for init in SPARED:
        plain.own(init=init)
        assert plain.imports()
        assert codes(report()) == []


def test_an_untagged_module_from_a_wheel_for_another_python(lab, plain):
    plain.module("table/_core", suffix=".so")
    lab.write(plain.own() / "WHEEL", "Tag: cp38-cp38-linux_x86_64")
    assert "the import may crash" in only_finding(report()).message
    lab.write(plain.own() / "WHEEL", "Tag: cp38-abi3-linux_x86_64")
    assert summary() == []


@pytest.mark.parametrize("source", ["", "from cython.cimports import libc"])
def test_source_beside_a_deleted_module_may_take_its_place(lab, plain, source):
    module = plain.module("table/_core")
    lab.write(plain.site / "table/_core.py", source)
    plain.own()
    module.unlink()
    assert plain.imports() == (not source)
    assert codes(report()) == (["damaged"] if source else [])


def test_code_that_does_without_a_deleted_module(plain):
    module = plain.module("table/_core")
    guard = "except ImportError as e:\n    if 'No module named' not in str(e):\n        raise"
    plain.own(init=f"try:\n    from table._core import *\n{guard}")
    module.unlink()
    assert plain.imports()
    assert codes(report()) == []


def test_a_module_that_only_another_module_imports(plain):
    defs = plain.module("table/defs")
    plain.module("table/_core", body='if (!PyImport_ImportModule("table.defs")) return 0')
    plain.own()
    defs.unlink()
    assert not plain.imports()
    assert "is native code, and names it" in only_finding(report()).message


def test_an_import_that_will_fail_gets_no_second_finding_that_cannot_tell(plain, gone):
    needs = [gone("libgone.so.1")]
    plain.module("table/defs", needs=needs)
    body = 'if (!PyImport_ImportModule("table.defs")) return 0'
    plain.module("table/_core", body=body, needs=needs)
    plain.own()
    assert not plain.imports()
    message = only_finding(report()).message
    assert "`import table` will fail." in message
    assert "table/defs" in message


@pytest.mark.parametrize("code", ["wrong-python", "damaged"])
def test_a_folder_of_stubs_does_not_replace_a_module(lab, plain, code):
    module = plain.module("table/_core", suffix=SUFFIX if code == "damaged" else FOR_PYTHON_3_8)
    lab.write(plain.site / "table/_core/__init__.pyi")
    plain.own(init="from ._core import Table")
    if code == "damaged":
        module.unlink()
    assert not plain.imports()
    assert summary() == [("warning", code, "table")]


@pytest.mark.download
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1 has no wheel")
def test_a_module_for_numpy_1(lab, plain):
    python = "{}.{}".format(*sys.version_info)
    old, new = (downloads.unpacked(f"numpy=={it}", python) for it in ("1.26.4", "2.0.2"))
    flags = [f"-I{old}/numpy/core/include", "-includePython.h", "-includenumpy/arrayobject.h"]
    plain.module("table/_core", *flags, body="import_array()")
    plain.own(requires=["numpy"])
    lab.write(plain.site / "numpy.pth", f"{old}\n")
    assert plain.imports()
    assert summary() == []

    lab.write(plain.site / "numpy.pth", f"{new}\n")
    assert not plain.imports()
    assert summary() == [("warning", "numpy-abi", "table")]
    (plan,) = abicheck_json("plan", "env", schema="plan")[1]["plans"]
    assert plan["commands"][0].endswith("install 'numpy<2'")

    # The bound must not break what needs NumPy 2.
    record(plain.site, "modern", "1.0", requires=["numpy>=2"])
    result = abicheck("plan", "env")
    assert "install" not in result.stdout
    assert "modern 1.0" in result.stdout


@pytest.mark.parametrize("victim", [f"table/_core{SUFFIX}", "table.libs/libhelp-0a1b2c3d.so.1"])
def test_a_deleted_library(lab, plain, victim):
    helper = lab.library(plain.site / "table.libs/libhelp-0a1b2c3d.so.1")
    plain.module("table/_core", needs=[helper], rpath="$ORIGIN/../table.libs")
    plain.own()
    assert plain.imports()
    (plain.site / victim).unlink()
    assert not plain.imports()
    assert summary() == [("warning", "damaged", "table")]


def test_no_handler_catches_the_crash_of_a_truncated_library(plain):
    module = plain.module("table/_core")
    plain.own(init=SPARED[1])
    os.truncate(module, 2000)
    assert not plain.imports()
    assert summary() == [("warning", "damaged", "table")]


def test_a_library_that_only_another_packages_import_loads(plain):
    imaging = plain.module("picture/_imaging")
    plain.lab.write(plain.site / "picture/image.py", "from . import _imaging")
    plain.own("picture", init="")
    plain.module("chart/_path")
    plain.own("chart", init="from picture import image", requires=["picture"])
    imaging.unlink()
    assert plain.imports("picture")
    assert not plain.imports("chart")
    assert summary() == [("warning", "damaged", "picture")]
    assert "`import chart` will fail." in report().findings[0].message


def test_the_plan_reinstalls_it_from_its_wheel(lab, plain):
    module = plain.module("table/_core")
    plain.own()
    wheel = shutil.move(make_wheel(plain.site, "table", tag="py3-none-any"), lab.root)
    shutil.rmtree(plain.site)
    install = [*downloads.UV, "pip", "install", "--quiet", "--python", plain.python, wheel]
    subprocess.run(install, check=True)
    module.unlink()
    (plan,) = abicheck_json("plan", "env", schema="plan")[1]["plans"]
    (command,) = plan["commands"]
    subprocess.run(f"{sys.executable} -m {command}", shell=True, check=True)
    assert plain.imports()


def install_twins(plain):
    for name, body in (("vision", ""), ("vision-headless", 'puts("")')):
        plain.module("cv/_core", body=body)
        folder = plain.own(name, top="cv")
    return folder


def test_two_distributions_that_own_one_library(plain):
    install_twins(plain)
    assert plain.imports("cv")
    finding = only_finding(report())
    assert (finding.severity, finding.code) == ("warning", "file-clash")
    assert "vision-headless 1.0 and vision 1.0" in finding.message


def test_once_one_of_them_is_removed_the_other_is_damaged(plain):
    shutil.rmtree(install_twins(plain))
    for path in (plain.site / "cv").iterdir():
        path.unlink()
    assert not plain.imports("cv")
    assert summary() == [("warning", "damaged", "vision")]


def test_the_same_file_in_two_distributions_is_no_clash(plain):
    plain.module("cv/_core")
    for name in ("vision", "vision-extras"):
        plain.own(name, top="cv")
    assert summary() == []


@pytest.mark.parametrize(
    ("soname", "advice"),
    [("libodbc.so.2", "install libodbc2"), ("libzebra.so.7", "probably libzebra7")],
)
def test_the_help_names_the_system_package(plain, gone, soname, advice):
    plain.module("table/_core", needs=[gone(soname)])
    plain.own()
    assert advice in " ".join(abicheck("env").stdout.split())


def test_in_a_conda_environment_it_names_conda_forges_too(lab, plain, gone):
    lab.write("env/conda-meta/history")
    (lab.root / "env/pyvenv.cfg").unlink()
    plain.module("table/_core", needs=[gone("libodbc.so.2")])
    plain.own()
    text = " ".join(abicheck("env").stdout.split())
    assert "conda-forge's unixodbc" in text
    assert "libodbc2" in text


def test_a_wheel_is_still_checked_for_its_ops_alone(plain, gone):
    plain.module("table/_core", needs=[gone("libgone.so.1")])
    plain.own()
    wheel = make_wheel(plain.site, "table")
    assert codes(abicheck_ops.check(wheel)) == []
    assert abicheck(wheel, "--all").returncode == 1
