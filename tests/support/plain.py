"""Tiny packages with native code and no op, in the venv ./env."""

import sys
import sysconfig
import venv

from support.lab import PYTHON_HEADERS, extension_source, really_runs
from support.tiny_host import record

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
SITE = "env/lib/python{}.{}/site-packages".format(*sys.version_info)


class PlainPackages:
    def __init__(self, lab, site=None):
        if site is None:
            venv.create("env", symlinks=True)
        self.lab = lab
        self.site = lab.root / (site or SITE)
        self.python = lab.root / "env/bin/python"

    def module(self, path, *flags, body="", suffix=SUFFIX, **options):
        """An extension module, such as `table/_core`. `body` runs as it starts."""
        source = extension_source(path.rpartition("/")[2], body)
        target = self.site / f"{path}{suffix}"
        return self.lab.library(target, source, PYTHON_HEADERS, *flags, **options)

    def own(self, name="table", init="from . import _core", version="1.0", top=None, **options):
        """Writes the package's Python, and gives its files to a distribution."""
        top = top or name
        self.lab.write(self.site / top / "__init__.py", init)
        return record(self.site, name, version, top, f"{top}.libs", **options)

    def imports(self, module="table"):
        return really_runs(f"import {module}; assert {module}.__file__", python=self.python)
