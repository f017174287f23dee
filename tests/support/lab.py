"""Compiles tiny libraries, and compares abicheck with a real dlopen."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path

import abicheck_ops
from support.tools import need

DLOPEN = """
import ctypes, os, sys
exec(sys.argv[1])
try:
    ctypes.CDLL(sys.argv[2], os.RTLD_NOW | os.RTLD_LOCAL)
except OSError as error:
    sys.exit(str(error))
"""


def real_dlopen(path, before="", python=sys.executable):
    """The verdict, and what the loader said. A loader that ends the process has failed."""
    command = [python, "-I", "-S", "-B", "-c", DLOPEN, before, os.path.abspath(path)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert "Traceback" not in result.stderr
    return ("fails" if result.returncode else "loads"), result.stderr.strip()


def only_library(report, path):
    (library,) = (
        each
        for check in report.checks
        for each in check.libraries
        if os.path.abspath(each.path) == os.path.abspath(path)
    )
    return library


def codes(report, *severities):
    severities = severities or ("error", "warning")
    return [finding.code for finding in report.findings if finding.severity in severities]


_NAMES_NO_FILE = re.compile(r"-(D|O|l|f(?!lto)|std=|Wl,-|nostartfiles)")
_OBJECTS = tempfile.TemporaryDirectory(dir="/tmp")
_LINKED = {}


@cache
def _compiled(source, *command):
    """Most tests compile the same few sources, which takes far longer than to link them."""
    descriptor, path = tempfile.mkstemp(".o", dir=_OBJECTS.name)
    os.close(descriptor)
    subprocess.run([*command, "-c", "-o", path], input=source, text=True, check=True)
    return path


class Lab:
    def __init__(self, root):
        self.root = root

    def write(self, name, contents=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def library(self, name, source="", *flags, needs=(), soname=True, cxx=False, **paths):
        """`needs` are libraries to link; `rpath=` or `runpath=` gives a search path."""
        path = self.write(name)
        compiler = (need("g++" if cxx else "gcc"), "-fPIC", "-w")
        inputs = ["-x", "c++" if cxx else "c", "-", "-x", "none"]
        is_compiled = all(
            flag == PYTHON_HEADERS or _NAMES_NO_FILE.match(str(flag)) for flag in flags
        )
        if is_compiled:
            of_compiler = [flag for flag in flags if not flag.startswith(("-Wl,", "-l"))]
            inputs = [_compiled(source, *compiler, *inputs[:3], *of_compiler)]
        command = [*compiler, "-shared", "-o", path, *inputs, "-Wl,--no-as-needed", *needs]
        if soname:
            command.append(f"-Wl,-soname,{path.name if soname is True else soname}")
        for kind, value in paths.items():
            tags = {"rpath": "disable", "runpath": "enable"}[kind]
            command += [f"-Wl,--{tags}-new-dtags", f"-Wl,-rpath,{value}"]
        command += flags
        if is_compiled and not any(self._is_named_in(flag) for flag in flags):
            self._link_once(command, needs, path)
        else:
            subprocess.run(command, input=source, text=True, check=True)
        return path

    def _is_named_in(self, word):
        return str(self.root) in str(word)

    def _link_once(self, command, needs, output):
        """Most tests also link the same few libraries, so a result is kept for the next test."""
        words = [str(word).replace(str(self.root), "") for word in command]
        key = (*words, *(Path(file).read_bytes() for file in needs if os.path.isfile(file)))
        if key in _LINKED:
            output.unlink()  # As the linker does, since the old file may be mapped.
            output.write_bytes(_LINKED[key])
            output.chmod(0o755)
            return
        subprocess.run(command, check=True)
        if os.fsencode(self.root) not in output.read_bytes():
            _LINKED[key] = output.read_bytes()

    def versioned(self, name, source, script, *flags, **options):
        path = self.write(f"{Path(name).name}.map", script)
        return self.library(name, source, f"-Wl,--version-script={path}", *flags, **options)

    def judge(self, path):
        """The real verdict on a lone library, once abicheck is seen to agree with it."""
        real, said = real_dlopen(path)
        self.report = abicheck_ops.check(path)
        self.result = only_library(self.report, path)
        assert self.result.verdict == real, said
        assert_names_the_same_thing(self.result, said)
        return real


def assert_names_the_same_thing(library, said):
    """If the loader named a missing symbol, library or version, abicheck must list it."""
    if "undefined symbol: " in said:
        symbol = said.partition("undefined symbol: ")[2].partition(",")[0]
        assert symbol in [each.name for each in library.missing_symbols]
    elif "cannot open shared object file: No such" in said:
        # The loader names either a needed library or, for a dangling symlink, the file itself.
        name = said.partition(": cannot open")[0].rpartition(": ")[2]
        assert name in (*library.missing_libraries, os.path.abspath(library.path))
    elif "' not found (required by" in said:
        version = said.partition("version `")[2].partition("'")[0]
        assert version in [each.version for each in library.missing_versions]


def only_finding(report):
    (finding,) = report.findings
    return finding


def names(report):
    return [
        each.path.rpartition("site-packages/")[2] for c in report.checks for each in c.libraries
    ]


def verdicts(report):
    return [each.verdict for check in report.checks for each in check.libraries]


def really_runs(code, site=None, python=sys.executable):
    """Whether Python code succeeds, with a site folder or in the interpreter's own environment."""
    start = f"import site; site.addsitedir({str(site)!r})\n" if site else ""
    command = [python, "-B", *(["-I", "-S"] if site else []), "-c", start + code]
    return subprocess.run(command, capture_output=True, cwd="/", check=False).returncode == 0


def extension_source(name, body=""):
    """C for a Python module that does nothing. `body` runs as it starts, and may `return 0`."""
    return f"""
        #include <Python.h>
        static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}"}};
        PyMODINIT_FUNC PyInit_{name}(void) {{ {body}; return PyModule_Create(&module); }}
    """


PYTHON_HEADERS = f"-I{sysconfig.get_path('include')}"
