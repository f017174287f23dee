"""`numpy-abi` and `wrong-python`, with real NumPy and real interpreters as the judges."""

import sys

import pytest

import abicheck_ops
from support import downloads
from support.command import abicheck_json
from support.lab import PYTHON_HEADERS, codes, extension_source, only_library, really_runs
from support.tiny_host import record

THIS = "{}.{}".format(*sys.version_info)
OTHER = "3.8"
IMPORTS = {
    "from . import _op": "error",
    "try:\n    from . import _op\nexcept ImportError:\n    pass": "warning",
    "def later():\n    from . import _op": "warning",
}


def install_module(host, name, source, *flags):
    return host.lab.library(host.site / name, source, PYTHON_HEADERS, *flags, needs=[host.core])


def assert_severities_follow_the_import(host, code):
    for program, severity in IMPORTS.items():
        host.lab.write(host.site / "myop/__init__.py", f"import tensorflow\n{program}")
        host.own()
        imports = really_runs("import myop", python=host.lab.root / "env/bin/python")
        assert imports == (severity == "warning")
        report = abicheck_ops.check("env")
        assert codes(report) == codes(report, severity) == [code]


def use_numpy(host, requirement):
    """Returns the flag for its headers."""
    folder = downloads.unpacked(requirement, THIS)
    host.lab.write(host.site / "numpy.pth", f"{folder}\n")
    return f"-I{next(folder.glob('numpy/*core/include'))}"


def with_numpy(name):
    return extension_source(name, "import_array()").replace(
        "<Python.h>", "<Python.h>\n#include <numpy/arrayobject.h>"
    )


needs_numpy_1 = pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1 has no wheel")


@pytest.mark.download
@needs_numpy_1
def test_an_op_compiled_for_numpy_1(prefix_host):
    install_module(
        prefix_host, "myop/_op.so", with_numpy("_op"), use_numpy(prefix_host, "numpy==1.26.4")
    )
    assert not abicheck_ops.check("env").findings
    headers = use_numpy(prefix_host, "numpy==2.0.2")
    assert_severities_follow_the_import(prefix_host, "numpy-abi")
    install_module(prefix_host, "myop/_op.so", with_numpy("_op"), headers)
    assert really_runs("import myop._op", prefix_host.site)
    assert not abicheck_ops.check("env").findings


@pytest.mark.download
@needs_numpy_1
def test_a_framework_compiled_for_numpy_1_is_reported_once_under_verify(prefix_host):
    host = prefix_host
    headers = use_numpy(host, "numpy==1.26.4")
    install_module(host, "tensorflow/python/_arrays.so", with_numpy("_arrays"), headers)
    with open(host.site / "tensorflow/__init__.py", "a") as file:
        file.write("from tensorflow.python import _arrays\n")
    record(host.site, "tensorflow", "2.99.0", "tensorflow")
    host.op()
    for numpy, found in (("numpy==1.26.4", []), ("numpy==2.0.2", ["numpy-abi"])):
        use_numpy(host, numpy)
        assert really_runs("import tensorflow", host.site) == (not found)
        status, report = abicheck_json("env", "--verify")
        assert [finding["code"] for finding in report["checks"][0]["findings"]] == found
        assert (status, report["errors"]) == (len(found), [])


def test_a_module_named_for_another_python(prefix_host):
    name = "myop/_op.cpython-{}-x86_64-linux-gnu.so"
    path = install_module(prefix_host, name.format("38"), extension_source("_op"))
    assert_severities_follow_the_import(prefix_host, "wrong-python")
    assert only_library(abicheck_ops.check("env"), path).verdict == "loads"
    install_module(prefix_host, name.format(THIS.replace(".", "")), extension_source("_op"))
    assert not abicheck_ops.check("env").findings


@pytest.mark.parametrize(
    "program",
    [
        "try:\n    import myop.py38._op\nexcept ModuleNotFoundError:\n    pass",
        "import importlib.util as u\nif u.find_spec('myop.py38._op'):\n    import myop.py38._op",
    ],
)
def test_code_that_expects_the_module_to_be_absent(prefix_host, program):
    host = prefix_host
    install_module(host, "myop/py38/_op.cpython-38-x86_64-linux-gnu.so", extension_source("_op"))
    host.lab.write(host.site / "myop/__init__.py", program)
    assert really_runs("import myop", python=host.lab.root / "env/bin/python")
    assert codes(abicheck_ops.check("env"), "warning") == ["wrong-python"]


def test_a_folder_for_each_python(prefix_host):
    host = prefix_host
    for tag in ("38", THIS.replace(".", "")):
        name = f"myop/py{tag}/_op.cpython-{tag}-x86_64-linux-gnu.so"
        install_module(host, name, extension_source("_op"))
    program = "__import__('myop.py38._op' if sys.version_info < (3, 9) else 'myop.py%s._op')"
    host.lab.write(host.site / "myop/__init__.py", f"import sys, tensorflow\n{program % tag}")
    assert really_runs("import myop", python=host.lab.root / "env/bin/python")
    assert not abicheck_ops.check("env").findings


def test_it_is_judged_only_in_the_packages_own_environment(prefix_host, lab):
    path = lab.root / "target/myop/_op.cpython-38-x86_64-linux-gnu.so"
    install_module(prefix_host, path, extension_source("_op"))
    assert not abicheck_ops.check("target", against="env").findings


@pytest.mark.parametrize("version", [THIS, OTHER])
def test_a_module_that_checks_the_version_as_pybind11_does(prefix_host, version):
    check = f"""
        if (strncmp(Py_GetVersion(), "{version}", {len(version)}))
            return PyErr_Format(PyExc_ImportError, "module was compiled for Python %s", "{version}")
    """
    install_module(prefix_host, "myop/_op.so", extension_source("_op", check))
    if version == OTHER:
        assert_severities_follow_the_import(prefix_host, "wrong-python")
    else:
        assert not abicheck_ops.check("env").findings
