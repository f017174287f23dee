"""Severity from what a package's Python does. The real import says whether it survives."""

import textwrap

import pytest

import abicheck_ops
from support.lab import PYTHON_HEADERS, codes, extension_source, really_runs
from support.tiny_host import record
from support.tiny_torch import REGISTERS, TinyTorch

START = """
import contextlib, ctypes, functools, glob, importlib, os, platform, sys, typing
from pathlib import Path
import tensorflow as tf
HERE = os.path.dirname(__file__)
"""
HELPER = """
def load(name, suffix=".so"):
    path = os.path.join(HERE, f"lib{name}{suffix}")
    return tf.load_op_library(path)

class Lazy:
    def __init__(self, name):
        self.name = name
    def get(self):
        return load(self.name)
"""
LOAD = 'tf.load_op_library(HERE + "/libextra_2.so")'


def guarded(code, clause="Exception", handler="pass"):
    return f"try:\n    {code}\nexcept {clause}:\n    {handler}"


def flagged(ending, before="", handler="ok = False"):
    attempt = guarded(f"{LOAD}; ok = True", "Exception as e", handler)
    return f"{before}\n{attempt}\n{ending}"


def function(*statements):
    return "def f():\n" + textwrap.indent("\n".join(statements), "    ") + "\nf()"


def chain(*names):
    tries = (guarded(f"return helper.load('{name}')") for name in names)
    return function(*tries, "raise ImportError")


def method(decorator, parameter, use):
    header = f"class Base:\n    {decorator}\n    def ops({parameter}):\n        {LOAD}"
    return f"{header}\nclass Ops(Base):\n    pass\n{use}"


SAFELY = """
def safely(function):
    def wrapper(*arguments):
        try:
            return function(*arguments)
        except %s:
            pass
    return wrapper
@safely
def load(name):
    helper.load(name)
load("extra_2")
"""
QUIET = """
class Quiet:
    def __enter__(self): pass
    def __exit__(self, *details): return %s
"""
OWN_ERROR = "class Broken(RuntimeError):\n    pass\ndef fail():\n    raise Broken\n"


def search(versions, ending):
    return f"""
def find():
    for version in {versions}:
        try:
            return helper.load("extra_%d" % version)
        except tf.NotFoundError:
            continue
    {ending}
find()"""


# libextra_2.so lacks another project's library. libextra_1.so and libmain.so load.
PROGRAMS = {
    "direct": LOAD,
    "for Windows": f"if sys.platform == 'win32' or os.name == 'nt':\n    {LOAD}",
    "for Linux": f"if platform.system() in ('Linux', 'Darwin'):\n    {LOAD}",
    "not Linux": f"if not sys.platform.startswith('linux'):\n    {LOAD}",
    "as a script": f"if __name__ == '__main__':\n    {LOAD}",
    "for types": "if typing.TYPE_CHECKING:\n    from . import loader",
    "comment": f"# {LOAD}",
    "docstring": f'"""\n{LOAD}\ndef f():\n"""',
    "guarded": guarded(LOAD),
    "guarded by name": guarded(LOAD, "(ImportError, tf.NotFoundError)"),
    "wrong exception": guarded(LOAD, "ImportError"),
    "raised again": guarded(LOAD, handler="raise"),
    "raised as another": guarded(LOAD, "Exception as e", "raise RuntimeError('no') from e"),
    "exits": guarded(LOAD, handler="sys.exit(1)"),
    "suppressed": "with contextlib.suppress(OSError):\n    ctypes.CDLL(HERE + '/libextra_2.so')",
    "fallback unused": guarded("helper.load('main')", handler=LOAD),
    "fallback fails too": guarded(LOAD, handler=LOAD),
    "function not called": f"def later():\n    {LOAD}",
    "function called": f"def now():\n    '''Loads\nit.'''\n    {LOAD}\nnow()",
    "helper": "helper.load('extra_2')",
    "helper by keyword": "from .helper import load as get\nget(suffix='_2.so', name='extra')",
    "helper on another": "helper.load('extra_1')",
    "helper guarded": guarded("helper.load('extra_2')"),
    "lambda": "load = lambda f: ctypes.CDLL(str(Path(HERE) / f))\nload('libextra_2.so')",
    "lazy object": "ops = helper.Lazy('extra_2')",
    "lazy object used": "ops = helper.Lazy('extra_2')\nops.get()",
    "class body": f"class Ops:\n    module = {LOAD}",
    "class body, helper": "class Ops(dict):  # a: b\n\n  'Doc.'\n  ops = helper.load('extra_2')",
    "class body, annotated": "class Ops:\n\tops: object = helper.load('extra_2')",
    "class body, in a branch": "class Ops:\n    if HERE:\n        ops = helper.load('extra_2')",
    "class on one line": "class Ops: ops = helper.load('extra_2')",
    "method": "class Ops:\n    n = len(HERE)\n    def get(self):\n        helper.load('extra_2')",
    "glob": "for f in glob.glob(os.path.join(HERE, 'libextra*.so')):\n    ctypes.CDLL(f)",
    "glob of others": "[ctypes.CDLL(str(f)) for f in Path(HERE).glob('libmain*.so')]",
    "glob elsewhere": "for f in (Path(HERE) / 'plugins').glob('*.so'):\n    ctypes.CDLL(str(f))",
    "whole folder": "for f in Path(__file__).resolve().parent.glob('*.so'):\n    ctypes.CDLL(f)",
    "list": "for name in ['main', 'extra_2']:\n    helper.load(name)",
    "format": "ctypes.CDLL('{}/libextra_{}.so'.format(HERE, 2))",
    "picked at run time": "ctypes.CDLL(f'{HERE}/libextra_{len(HERE[:1])}.so')",
    "search finds one": search((2, 1), "raise ImportError"),
    "search finds none": search((2,), "raise ImportError"),
    "search gives up": search((2,), "return None"),
    "submodule": "from . import loader",
    "submodule by name": "importlib.import_module('.loader', __package__)",
    "submodule guarded": guarded("import myop.loader"),
    "guarded, then not": guarded("from . import loader") + "\nfrom .loader import ops",
    "again if it loaded": flagged(f"if ok:\n    {LOAD}"),
    "again if it failed": flagged(f"if not ok:\n    {LOAD}"),
    "flag set before": flagged(f"if ok is True:\n    {LOAD}", "ok = False", "pass"),
    "flag, then raise": flagged("if not ok:\n    raise ImportError"),
    "flag, then warn": flagged("if not ok:\n    print(end='')"),
    "flag, raise if strict": flagged("if not ok and os.getenv('STRICT'):\n    raise ImportError"),
    "error kept": flagged("if error is not None:\n    raise error", "error = None", "error = e"),
    "probe": f"def ok():\n{textwrap.indent(flagged('return True', '', 'return False'), '    ')}"
    f"\nif ok():\n    {LOAD}",
    "again in else": guarded(LOAD) + f"\nelse:\n    {LOAD}",
    "handler returns": function(guarded(LOAD, handler="return"), LOAD),
    "flag returns": function(flagged("if not ok:\n    return"), LOAD),
    "chain, first works": chain("main", "extra_2"),
    "chain, second works": chain("extra_2", "main"),
    "chain, none works": chain("extra_2", "extra_2"),
    "chain, unguarded end": function(guarded("return helper.load('main')"), LOAD),
    "first match": "for n in 'main', 'extra_2':\n    if HERE:\n        helper.load(n); break",
    "exceptions in a tuple": "ERRORS = (OSError, tf.NotFoundError)\n" + guarded(LOAD, "ERRORS"),
    "handler's helper raises": OWN_ERROR + guarded(LOAD, handler="fail()"),
    **{
        f"own exception, except {clause}": OWN_ERROR
        + f"def f():\n{textwrap.indent(guarded(LOAD, handler='raise Broken()'), '    ')}\n"
        + guarded("f()", clause)
        for clause in ("ImportError", "RuntimeError")
    },
    "decorator swallows": SAFELY % "Exception",
    "decorator does not": SAFELY % "KeyError",
    "platform in a flag": f"WINDOWS = sys.platform == 'win32'\nif WINDOWS:\n    {LOAD}",
    "platform imported": f"from sys import platform\nif platform == 'darwin':\n    {LOAD}",
    "platform lowered": f"if platform.system().lower() == 'windows':\n    {LOAD}",
    "platform table": "helper.load({'linux': 'main', 'darwin': 'extra_2'}[sys.platform])",
    "off by default": f"def f(extra=False):\n    if extra:\n        {LOAD}\nf()",
    "turned on": f"def f(extra=False):\n    if extra:\n        {LOAD}\nf(True)",
    "turned on by **": f"def f(extra=False):\n    if extra:\n        {LOAD}\nf(**{{'extra': 1}})",
    "global flag": "on = False\n" + function("global on", "on = True") + f"\nif on:\n    {LOAD}",
    "static method": method("@staticmethod", "", "Ops.ops()"),
    "class method": method("@classmethod", "cls", "Ops.ops()"),
    "property": method("@property", "self", "Ops().ops"),
    "property unused": method("@property", "self", "Ops()"),
    "partial": "functools.partial(helper.load, 'extra_2')()",
    "assert": f"assert {LOAD}",
    "quotes in a string": f"def f():\n    \"'''\"\n{LOAD}\ndef g():\n    \"'''\"",
    "another processor": f"if platform.machine() == 'ppc64le':\n    {LOAD}",
    "this processor": f"if platform.machine() != 'ppc64le':\n    {LOAD}",
    "an old Python": f"if sys.version_info < (3, 7):\n    {LOAD}",
    "this Python": f"if sys.version_info[:2] >= (3, 7):\n    {LOAD}",
    "for ROCm": f"if tf.test.is_built_with_rocm():\n    {LOAD}",
    "this release": f"if tf.__version__.split('.')[1] == '99':\n    {LOAD}",
    "another release": f"if tf.__version__.startswith('2.4.'):\n    {LOAD}",
    "an attribute that is there": f"if hasattr(tf, 'load_op_library'):\n    {LOAD}",
    "an attribute that is not": f"if hasattr(tf, 'absent_feature'):\n    {LOAD}",
    "glob that skips it": "for f in glob.glob(HERE + '/*.so'):\n"
    "    if not f.endswith('_2.so'):\n        ctypes.CDLL(f)",
    "listdir that skips it": "for f in os.listdir(HERE):\n"
    "    if f.startswith('lib') and '2' not in f:\n        ctypes.CDLL(os.path.join(HERE, f))",
    "manager swallows": QUIET % "True" + f"with Quiet():\n    {LOAD}",
    "manager does not": QUIET % "False" + f"with Quiet():\n    {LOAD}",
    "generator swallows": f"@contextlib.contextmanager\n{function(guarded('yield'))[:-3]}"
    f"with f():\n    {LOAD}",
    "finally returns": function(f"try:\n    {LOAD}\nfinally:\n    return"),
    "finally does not": function(f"try:\n    {LOAD}\nfinally:\n    pass"),
    "raised unless it is the driver": guarded(
        LOAD, "Exception as e", "if 'libcuda' not in str(e): raise"
    ),
    "raised unless it is SoX": guarded(LOAD, "Exception as e", "if 'libsox' not in str(e): raise"),
    "left unbound": guarded(f"ops = {LOAD}") + "\nops",
    "left as None": "ops = None\n" + guarded(f"ops = {LOAD}") + "\nops._name",
    "left out": "helper.load('extra_3')",
    "left out, and guarded": guarded("helper.load('extra_3')"),
    "left out, and looked for": "if not os.path.exists(HERE + '/libextra_3.so'):\n    sys.exit(1)",
    "left out, and globbed": "ctypes.CDLL(glob.glob(HERE + '/libextra_3*.so')[0])",
    "extension left out": "from . import _ops",
    "system library": "ctypes.CDLL('libm.so.6')",
    "system library missing": "ctypes.CDLL('libabsent.so.7')",
    "sys.path": "sys.path.insert(0, HERE)\nimport loader",
    "__import__": "__import__('myop.loader')",
    "pkgutil": "import pkgutil\nfor it in pkgutil.iter_modules(__path__):\n"
    "    it.name == 'loader' and importlib.import_module(f'.{it.name}', __name__)",
    "twelve calls deep": "".join(f"def f{n}(): f{n + 1}()\n" for n in range(12))
    + f"def f12(): {LOAD}\nf0()",
    "after 300 elifs": "n = os.getpid()\nif n == 0: pass\n"
    + "".join(f"elif n == -{n}: pass\n" for n in range(300))
    + LOAD,
    "after five loops": "".join(f"{' ' * n}for i{n} in {list(range(10))}:\n" for n in range(5))
    + f"     pass\n{LOAD}",
    "after 6,000 guarded imports": "".join(
        guarded(f"import absent{n}", "ImportError") + "\n" for n in range(6000)
    )
    + LOAD,
    "huge number": f"x = 0x{'f' * 5000}\n{LOAD}",
}


@pytest.fixture
def package(host, gone):
    host.op(at="myop/libmain.so")
    host.op(at="myop/libextra_1.so")
    host.op(at="myop/libextra_2.so", needs=[gone("libsox.so.9")])
    host.lab.write(host.site / "myop/helper.py", START + HELPER)

    def write(code, **modules):
        for name, text in {"__init__": f"from . import helper\n{code}", **modules}.items():
            host.lab.write(host.site / f"myop/{name}.py", START + textwrap.dedent(text))
        host.own()
        return really_runs("import myop", host.site), abicheck_ops.check(host.site)

    return write


def test_the_exit_status_is_that_of_the_real_import(package):
    """One test, since the libraries take longer to compile than all of these take to run."""
    outcomes = {name: package(code, loader=f"ops = {LOAD}") for name, code in PROGRAMS.items()}
    imports = {name for name, (works, _) in outcomes.items() if works}
    assert {name for name, (_, report) in outcomes.items() if not report.exit_status()} == imports
    assert 15 < len(imports) < len(PROGRAMS) - 15


@pytest.mark.parametrize(
    ("code", "severity", "words"),
    [
        (LOAD, "error", "`import myop` will fail"),
        (guarded(LOAD), "warning", "catches the failure"),
        (PROGRAMS["function not called"], "note", "what needs it in myop will fail"),
        (PROGRAMS["search finds one"], "note", "uses another build of it"),
        ("helper.load('main')", "note", "never names it"),
    ],
)
def test_the_finding_says_what_is_lost(package, code, severity, words):
    (finding,) = package(code)[1].findings
    assert finding.severity == severity
    assert words in finding.message


@pytest.mark.parametrize("code", [guarded(LOAD), PROGRAMS["function not called"], ""])
def test_a_named_library_that_lacks_a_symbol_is_a_broken_build(host, package, code):
    host.op("icu()", source='extern "C" void icu();', at="myop/libextra_2.so")
    works, report = package(code)
    assert works
    assert report.exit_status() == bool(code)


def test_python_that_cannot_be_parsed_is_no_crash(host, package):
    """Nor does it pass in silence."""
    junk = {"a": "def f(:", "b": "x = " + "(" * 999, "c": "x = 1" + "+1" * 99999, "d": "\0"}
    for name in junk:
        (finding,) = package(f"from . import {name}", **junk)[1].findings
        assert finding.severity == ("note" if name == "a" else "warning")  # Nothing calls `f`.


def test_an_extension_module_that_is_no_op_can_fail_the_import(host, package, gone):
    path, source = host.site / "myop/_util.so", extension_source("_util")
    host.lab.library(path, source, PYTHON_HEADERS, needs=[gone("libgone.so.1")])
    for code in ("from . import _util", guarded("from . import _util", "ImportError"), ""):
        works, report = package(code)
        assert report.exit_status() == (not works)
        assert (str(path) in [lib.path for lib in report.checks[0].libraries]) == (not works)
    assert not package(guarded("from . import _util", "ModuleNotFoundError"))[0]
    assert abicheck_ops.check(host.site).exit_status() == 1


@pytest.mark.parametrize("opener", ["Python", "a library", "nothing"])
def test_symbols_from_a_library_that_the_package_opens_globally(host, package, opener):
    math = host.lab.library(host.site / "myop/libmath.so", "void dnnl_create(void) {}")
    host.op("dnnl_create()", source='extern "C" void dnnl_create();', at="myop/libextra_2.so")
    if opener == "a library":
        source = f'#include <dlfcn.h>\nvoid* math = dlopen("{math}", RTLD_NOW | RTLD_GLOBAL);'
        host.op(source=source, at="myop/libmain.so")
    first = "ctypes.CDLL(HERE + '/libmath.so', ctypes.RTLD_GLOBAL)" * (opener == "Python")
    works, report = package(f"{first}\nhelper.load('main')\n{LOAD}")
    assert works == (opener != "nothing")
    assert report.exit_status() == (not works)


def test_a_shipped_library_that_no_search_path_leads_to(host, package):
    shipped = host.lab.library(host.site / "myop/deps/libshipped.so.1")
    host.op(at="myop/libextra_2.so", needs=[shipped])
    for first in ("ctypes.CDLL(HERE + '/deps/libshipped.so.1')", ""):
        works, report = package(f"{first}\n{LOAD}")
        assert report.exit_status() == (not works) == (not first)


def test_libraries_with_one_name_in_several_places(host, package, gone):
    host.op(at="myop/a/ops.so")
    for path in ("b/ops.so", "b/libm.so.6"):
        host.op(at=f"myop/{path}", needs=[gone("libsox.so.9")])
    for path, loads in (("HERE + '/a/ops.so'", 1), ("HERE + '/b/ops.so'", 0), ("'libm.so.6'", 1)):
        works, report = package(f"ctypes.CDLL({path})")
        assert (works, report.exit_status()) == (loads, not loads)


def test_an_extension_module_wins_over_a_plain_module_of_its_name(host, package, gone):
    path, source = host.site / "myop/_util.so", extension_source("_util")
    host.lab.library(path, source, PYTHON_HEADERS, needs=[gone("libgone.so.1")])
    works, report = package("from . import _util", _util="")
    assert (works, report.exit_status()) == (False, 1)


def test_libraries_and_python_in_separate_distributions(host, package):
    works, _ = package(LOAD)
    (own,) = host.site.glob("myop-*.dist-info/RECORD")
    lines = own.read_text().splitlines(keepends=True)
    own.write_text("".join(line for line in lines if ".so," not in line))
    libraries = record(host.site, "myop-libs", "1.0") / "RECORD"
    libraries.write_text("".join(line for line in lines if ".so," in line))
    assert (works, abicheck_ops.check(host.site).exit_status()) == (False, 1)


def test_a_library_of_a_dependency_that_is_imported_first(host, package):
    core = host.lab.library(host.site / "base/libbase.so")
    host.lab.write(host.site / "base/__init__.py", f"import ctypes; ctypes.CDLL('{core}')")
    host.own("base")
    host.op(at="myop/libextra_2.so", needs=[core])
    for first in ("import base", ""):
        works, _ = package(f"{first}\n{LOAD}")
        host.own(requires=["base"])
        assert abicheck_ops.check(host.site).exit_status() == (not works) == (not first)


@pytest.mark.parametrize(
    ("releases", "works"), [(["2.98", "2.99"], True), (["2.97", "2.98"], False)]
)
def test_a_copy_for_each_release_of_the_framework(host, package, releases, works):
    host.op("TinyInternal()" if works else "", at=f"myop/tf-{releases[0]}/libop.so")
    host.op(at=f"myop/tf-{releases[1]}/libop.so")
    helper = "def pick(release):\n    ctypes.CDLL(f'{HERE}/tf-{release}/libop.so')"
    imports, report = package("from .pick import pick\npick(str(2.99))", pick=helper)
    assert (imports, report.exit_status()) == (works, not works)


VISION = """
import os, torch
try:
    torch.ops.load_library(os.path.dirname(__file__) + "/_C.so")
    has_ops = True
except OSError:
    has_ops = False
"""
USES = "@torch.library.register_fake('vision::nms')\ndef fake(): pass\n"


@pytest.mark.parametrize(
    ("ending", "severity"),
    [
        (USES, "error"),
        (f"if has_ops:\n{textwrap.indent(USES, '    ')}", "warning"),
        ("", "warning"),
    ],
)
def test_guarded_gpu_kernels_on_a_cpu_build(lab, gone, ending, severity):
    """A `try` is no guard if the import goes on to use one of the library's operators."""
    torch = TinyTorch(lab, cuda=False)
    torch.op("vision/_C.so", REGISTERS, needs=[gone("libc10_cuda.so")])
    lab.write(torch.site / "vision/__init__.py", VISION + ending)
    assert torch.runs("import vision") == (severity == "warning")
    assert codes(abicheck_ops.check(torch.site), severity) == ["host-variant"]


def test_a_library_that_record_lists_has_been_deleted(lab):
    torch = TinyTorch(lab, cuda=False)
    needed, spare = torch.op("vision/_C.so", REGISTERS), torch.op("vision/libtests.so")
    lab.write(torch.site / "vision/__init__.py", VISION + USES)
    record(torch.site, "vision", "1.0", "vision", requires=["torch"])
    for path, works in ((spare, True), (needed, False)):
        path.unlink()
        assert torch.runs("import vision") == works
        report = abicheck_ops.check(torch.site)
        assert codes(report) == ["damaged"] * (not works)
        assert "has been deleted" in report.findings[0].message


def test_one_of_several_ffmpegs_is_named_as_such(host, gone):
    for major in (58, 59):
        host.op(at=f"codec/libcodec{major}.so", needs=[gone(f"libavcodec.so.{major}.tiny{major}")])
    code = "def video(major):\n    tf.load_op_library(f'{HERE}/libcodec{major}.so')"
    host.lab.write(host.site / "codec/__init__.py", START + code)
    (finding,) = host.check().findings
    assert finding.severity == "warning"
    assert "any one of several versions of FFmpeg" in finding.message
    assert "FFmpeg" in finding.fixes[0].text


def test_optional_ops_for_a_framework_that_is_absent(host, package, gone):
    host.lab.library(host.site / "myop/libtorch_op.so", needs=[gone("libc10.so")])
    works, report = package("helper.load('main')")
    assert (works, report.exit_status()) == (True, 0)
    assert "no-host" in codes(report, "note")
    works, report = package("import torch")
    assert (works, report.exit_status()) == (False, 2)
