"""The four answers to whether an import loads a library, and the words for each."""

import os
import sys

import pytest

import abicheck_ops
from support.lab import PYTHON_HEADERS, codes, extension_source, really_runs
from support.tiny_host import record
from support.tiny_torch import TinyTorch

START = """
import ctypes, ctypes.util, os, sys
import tensorflow as tf
HERE = os.path.dirname(__file__)
"""
LOAD = "tf.load_op_library(HERE + '/libextra.so')"


@pytest.fixture
def package(host, gone):
    """libextra.so lacks libsox. Gives whether the import works, and the one finding."""
    host.op(at="myop/libmain.so")
    host.op(at="myop/libextra.so", needs=[gone("libsox.so.9")])

    def write(code, **options):
        host.lab.write(host.site / "myop/__init__.py", START + code)
        host.own()
        (finding,) = abicheck_ops.check(host.site, **options).findings[:1]
        return really_runs("import myop", host.site), finding

    return write


@pytest.mark.parametrize(
    ("test", "works", "severity", "words"),
    [
        ("os.getenv('USE_SOX')", True, "warning", "fails if `os.getenv('USE_SOX')` (in myop)"),
        ("os.getpid()", False, "warning", "fails if `os.getpid()`"),
        ("ctypes.util.find_library('other')", True, "warning", "fails if `ctypes.util.find_"),
        ("ctypes.util.find_library('sox') and 0 in sys.argv", True, "note", "fails if"),
        ("tf.config.list_physical_devices('GPU')", True, "note", "fails if `tf.config.list_"),
        ("not tf.config.list_physical_devices('GPU')", False, "warning", "fails if `not tf.config"),
    ],
)
def test_a_test_that_files_cannot_settle_is_quoted(package, test, works, severity, words):
    imports, finding = package(f"if {test}:\n    {LOAD}")
    assert (imports, finding.severity) == (works, severity)
    assert f"`import myop` {words}" in finding.message
    assert "optional" not in finding.message


def test_a_load_that_a_test_can_skip(package):
    imports, finding = package(
        f"def f():\n    if os.getenv('SKIP'):\n        return\n    {LOAD}\nf()"
    )
    assert (imports, finding.severity) == (False, "warning")
    assert "fails unless `os.getenv('SKIP')`" in finding.message


def test_a_load_on_both_sides_of_a_test_is_sure(package):
    imports, finding = package(f"if os.getpid():\n    {LOAD}\nelse:\n    {LOAD}")
    assert (imports, finding.severity) == (False, "error")


def test_naming_a_gpu_settles_the_test_for_one(package):
    _, finding = package(f"if tf.config.list_physical_devices('GPU'):\n    {LOAD}", gpu="H100")
    assert (finding.code, finding.severity) == ("missing-library", "error")


def test_an_op_for_another_build_is_an_error_under_any_test(host, package):
    host.op("TinyShape({})", "-DLTS=lts_20210324", at="myop/libextra.so")
    imports, finding = package(f"if os.getenv('USE_IT'):\n    {LOAD}")
    assert (imports, finding.severity, finding.code) == (True, "error", "abseil-lts")
    assert "will fail" not in finding.message


def test_rtld_lazy_puts_off_a_missing_function(host, package):
    host.op("icu()", source='extern "C" void icu();', at="myop/libextra.so")
    imports, finding = package("ctypes.CDLL(HERE + '/libextra.so', os.RTLD_LAZY)")
    assert (imports, finding.severity) == (True, "warning")
    assert "RTLD_LAZY" in finding.message


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            f"x = t''\n{LOAD}" if sys.version_info < (3, 14) else f"$\n{LOAD}",
            "could not parse myop",
        ),
        (
            "import pickle\nctypes.CDLL(pickle.loads(pickle.dumps(HERE + '/libextra.so')))",
            "by a path",
        ),
        ("import large\nlarge.load(HERE + '/libextra.so')", "hands it to large.load"),
        (f"def f(n):\n    return f(n + 1) if n < 99 else {LOAD}\nf(0)", "go too deep"),
        (f"def f(n):\n    n and (f(n - 1), f(n - 1))\nf(19)\n{LOAD}", "gave up in myop"),
    ],
)
def test_what_was_not_followed_is_a_warning_that_says_so(host, package, code, reason):
    host.lab.write(host.site / "large/__init__.py", "from ctypes import CDLL as load")
    for number in range(50):
        host.lab.write(host.site / f"large/part{number}.py")
    imports, finding = package(code)
    assert (imports, finding.severity) == (False, "warning")
    assert "cannot tell whether `import myop` loads it" in finding.message
    assert reason in finding.message


@pytest.mark.parametrize("name", ["__init__", "_native"])
def test_native_code_that_imports_a_module(host, gone, name):
    host.op(at="myop/libmain.so")
    source = extension_source("_kernels")
    host.lab.library(
        host.site / "myop/_kernels.so", source, PYTHON_HEADERS, needs=[gone("libx.so")]
    )
    body = 'if (!PyImport_ImportModule("myop._kernels")) return 0'
    if name == "__init__":
        host.lab.write(host.site / "myop/__init__.py", "from . import part")
        path, module = "myop/part/__init__.so", "part"
    else:
        host.lab.write(host.site / "myop/__init__.py", "from . import _native")
        path, module = "myop/_native.so", name
    host.lab.library(host.site / path, extension_source(module, body), PYTHON_HEADERS)
    host.own()
    assert not really_runs("import myop", host.site)
    (finding,) = abicheck_ops.check(host.site).findings
    assert finding.severity == "warning"
    assert "cannot tell whether" in finding.message


def test_a_helper_from_another_distribution(host, package):
    host.lab.write(host.site / "loaders/__init__.py", "from .native import load")
    code = "import ctypes, os\ndef load(file, name):\n"
    code += "    ctypes.CDLL(f'{os.path.dirname(file)}/lib{name}.so')"
    host.lab.write(host.site / "loaders/native.py", code)
    record(host.site, "loaders", "1.0", "loaders")
    for name, severity in (("extra", "error"), ("main", "note")):
        imports, finding = package(f"import loaders\nloaders.load(__file__, {name!r})")
        assert (imports, finding.severity) == (name == "main", severity)


def test_a_needed_library_that_is_opened_first(host, package):
    first = f"ctypes.CDLL({str(host.lab.root / 'elsewhere/libsox.so.9')!r})"
    host.lab.write(host.site / "base/__init__.py", f"import ctypes\n{first}")
    cases = {
        f"{first}\n{LOAD}": "note",
        f"import base\n{LOAD}": "note",
        f"try:\n    {LOAD}\nexcept Exception:\n    {first}\n    {LOAD}": "note",
        f"{LOAD}\n{first}": "error",
        f"if os.getenv('FIRST'):\n    {first}\n{LOAD}": "warning",
    }
    for code, severity in cases.items():
        imports, finding = package(code)
        assert finding.severity == severity, code
        assert imports == ("` fails" not in finding.message and severity != "error"), code


@pytest.mark.parametrize("guard", ["", "if os.path.exists(HERE + '/libextra.so'): "])
def test_a_wheel_that_was_built_without_its_only_library(host, guard):
    host.lab.write(host.site / "myop/__init__.py", START + guard + LOAD)
    host.own()
    assert really_runs("import myop", host.site) == bool(guard)
    report = abicheck_ops.check(host.site)
    assert (codes(report), report.exit_status()) == (([], 0) if guard else (["missing-library"], 1))


def test_a_private_top_level_module_that_nothing_imports(host):
    """It is for another Python, and its distribution has other ops that work."""
    host.op(at="myop/libmain.so")
    stray = host.site / "_stray.cpython-36m-x86_64-linux-gnu.so"
    host.lab.library(stray, extension_source("_stray"), PYTHON_HEADERS)
    (host.site.parent / "pyvenv.cfg").write_text("")
    for code in ("", "import _stray"):
        host.lab.write(host.site / "myop/__init__.py", code)
        listing = host.own() / "RECORD"
        listing.write_text(f"{listing.read_text()}{stray.name},,\n")
        site = host.lab.root / "lib/python{}.{}/site-packages".format(*sys.version_info)
        site.parent.mkdir(parents=True, exist_ok=True)
        host.site.rename(site)
        assert really_runs("import myop", site) == (not code)
        assert codes(abicheck_ops.check(site)) == (["wrong-python"] if code else [])
        site.rename(host.site)


def test_a_module_that_native_code_imports_once_the_framework_is_global(host):
    source = "void TF_TinyStatus(void);\n" + extension_source("_bridge", "TF_TinyStatus()")
    host.lab.library(host.site / "myop/_bridge.so", source, PYTHON_HEADERS)
    body = (
        f'dlopen("{host.core}", RTLD_NOW | RTLD_GLOBAL); '
        'if (!PyImport_ImportModule("myop._bridge")) return 0'
    )
    view = "#include <dlfcn.h>\n" + extension_source("_view", body)
    host.lab.library(host.site / "myop/_view.so", view, PYTHON_HEADERS)
    host.lab.write(host.site / "myop/__init__.py", "import tensorflow\nfrom . import _view")
    host.own()
    assert really_runs("import myop", host.site)
    report = abicheck_ops.check(host.site)
    assert [library.verdict for library in report.checks[0].libraries] == ["loads"]
    assert not codes(report)


# A package's own tests of the framework

CHECKS_CUDA = """
import os, torch
torch.ops.load_library(os.path.dirname(__file__) + "/libaudio.so")
version = str(torch.ops.audio.cuda_version())
if torch.version.cuda is not None and %s:
    raise RuntimeError("They were compiled with different CUDA versions")
"""
BY_MINOR = "f'{version[:-3]}.{version[-2]}' != torch.version.cuda"
BY_MAJOR = "version[:2] != torch.version.cuda.split('.')[0]"


@pytest.mark.parametrize(("minor", "test"), [(0, BY_MINOR), (2, BY_MINOR), (2, BY_MAJOR)])
def test_a_package_that_compares_versions_of_cuda(lab, minor, test):
    torch = TinyTorch(lab)
    torch.op("audio/libaudio.so", f"int cuda_version(void) {{ return 130{minor}0; }}")
    lab.write(torch.site / "audio/__init__.py", CHECKS_CUDA % test)
    lab.write(torch.site / "audio/version.py", f"__version__ = '1.0+cu13{minor}'")
    record(torch.site, "audio", "1.0", "audio")
    report = abicheck_ops.check(torch.site)
    assert codes(report) == ([] if torch.runs("import audio") else ["host-variant"])
    assert bool(report.findings) == ((minor, test) == (2, BY_MINOR))
    for finding in report.findings:
        assert "built with CUDA 13.2, and this PyTorch with CUDA 13.0" in finding.message


PICKS_BY_RELEASE = """
import ctypes, os, torch
def load():
    if hasattr(torch.Tensor, %r):
        return
    major, minor = torch.__version__.split(".")[:2]
    path = f"{os.path.dirname(__file__)}/libaddon_torch{major}{minor}.so"
    if not os.path.exists(path):
        raise ImportError("There is no build for this release")
    ctypes.CDLL(path)
load()
"""


@pytest.mark.parametrize("feature", ["__new_feature__", "__absent_feature__"])
def test_a_build_for_each_older_release_and_none_for_this(lab, feature):
    torch = TinyTorch(lab, cuda=False)
    for release in (24, 25):
        torch.op(f"addon/libaddon_torch{release}.so", "void torch_gone(); void *p = torch_gone;")
    lab.write(torch.site / "addon/__init__.py", PICKS_BY_RELEASE % feature)
    record(torch.site, "addon", "1.0", "addon")
    works = torch.runs("import addon")
    assert works == (feature == "__new_feature__")
    assert codes(abicheck_ops.check(torch.site)) == ([] if works else ["other-release"])


def test_an_op_that_needs_the_copy_which_another_package_picks(host):
    for release in ("2.98", "2.99"):
        base = host.op(at=f"base/tf-{release}/libbase.so")
        host.op(at=f"myop/tf-{release}/libop.so", needs=[base])
    load = "tf.load_op_library(f'{HERE}/tf-{tf.__version__[:4]}/lib%s.so')"
    host.lab.write(host.site / "base/__init__.py", START + load % "base")
    host.own("base")
    for first in ("import base\n", ""):
        host.lab.write(host.site / "myop/__init__.py", START + first + load % "op")
        host.own(requires=["base"])
        assert really_runs("import myop", host.site) == bool(first)
        assert abicheck_ops.check(host.site).exit_status() == (not first)


PARSES_THE_RELEASE = """
import collections, re
Release = collections.namedtuple("Release", "major minor patch")
release = Release(*map(int, re.match(r"(\\d+)\\.(\\d+)\\.(\\d+)", tf.__version__).groups()))
def path(name):
    return f"{HERE}/tf-{release.major}.{release.minor}/{name}"
"""
LOADS_ONCE = """
def load():
    try:
        ctypes.CDLL("libbase.so", mode=os.RTLD_NOLOAD)
    except OSError:
        tf.load_op_library(path("libbase.so"))
sys.modules["former_name"] = sys.modules[__name__]
if not os.getenv("FOR_SPHINX"):
    load()
"""


def test_a_helper_that_is_loaded_once_and_reached_by_its_former_name(host):
    for release, flags in (("2.98", ["-DLTS=lts_20210324"]), ("2.99", [])):
        base = host.op("TinyShape({})", *flags, at=f"base/tf-{release}/libbase.so")
        host.op("TinyShape({})", *flags, at=f"myop/tf-{release}/libop.so", needs=[base])
    host.lab.write(host.site / "base/__init__.py", START + PARSES_THE_RELEASE + LOADS_ONCE)
    host.lab.write(host.site / "former_name.py", "import base")
    host.own("base")
    code = "import former_name\nformer_name.load()\ntf.load_op_library(path('libop.so'))"
    host.lab.write(host.site / "myop/__init__.py", START + PARSES_THE_RELEASE + code)
    host.own(requires=["base"])
    assert really_runs("import myop", host.site)
    assert {finding.severity for finding in abicheck_ops.check(host.site).findings} == {"note"}


def test_a_package_that_runs_another_under_its_own_name(host, package):
    host.lab.write(host.site / "shared/__init__.py", "from ._abs import value")
    host.lab.write(host.site / "shared/_abs.py", "value = 1")
    imports, finding = package(
        "import importlib.util as util\n"
        "util.module_from_spec(util.spec_from_loader('myop.empty', loader=None))\n"
        "spec = util.spec_from_file_location('myop.again', HERE + '/../shared/__init__.py')\n"
        "module = sys.modules[spec.name] = util.module_from_spec(spec)\n"
        "spec.loader.exec_module(module)"
    )
    assert (imports, finding.severity) == (True, "note")


def test_a_module_that_failed_once_fails_again(host, package):
    host.lab.write(host.site / "myop/part.py", START + LOAD)
    again = "from myop import part\n"
    imports, finding = package(f"try:\n    {again}except Exception:\n    pass\n{again}")
    assert (imports, finding.severity) == (False, "error")


def test_an_exception_in_finally_takes_the_place_of_the_first(package):
    body = f"try:\n        {LOAD}\n    finally:\n        ctypes.CDLL(HERE + '/libextra.so')"
    imports, finding = package(f"try:\n    {body}\nexcept OSError:\n    pass")
    assert imports
    assert finding.severity != "error"


# The GPU driver


@pytest.mark.parametrize("has_driver", [False, True])
def test_the_absent_driver_excuses_only_its_own_symbols(lab, gone, monkeypatch, has_driver):
    torch, check = TinyTorch(lab), "_ZN3c104cuda29c10_cuda_check_implementationEiPKcS2_ib"
    driver = gone("libcuda.so.1", "void cuInit(void) {}")
    source = f"void cuInit(void), {check}(void); void start(void) {{ cuInit(); {check}(); }}"
    op = torch.op("myop/op.so", source, needs=[driver])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver.parent))
    assert not torch.loads(op)
    if not has_driver:
        del os.environ["LD_LIBRARY_PATH"]
    report = abicheck_ops.check(torch.site)
    (library,) = report.checks[0].libraries
    causes = {symbol.name: symbol.cause for symbol in library.missing_symbols}
    assert causes[check] == "absent-symbol"
    assert codes(report) == ["absent-symbol"]
