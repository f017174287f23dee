"""A small index of compiled wheels that really install and import, and the catalog made from it.

Each minor release of its TensorFlow has another abseil, and 2.12 has moved a type.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.explanations.explanation import explain_log
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.run import Options, run
from abicheck_ops.session import Session
from abicheck_ops.solve.goal import parse_goal
from support.command import ROOT
from support.downloads import UV
from support.lab import Lab
from support.package_index import PackageIndex
from support.tiny_host import TinyHost
from support.wheels import make_wheel

FLAGS = {
    "2.10": ["-DLTS=lts_20210324"],
    "2.11": ["-DLTS=lts_20220623"],
    "2.12": ["-DLTS=lts_20230125", "-DHOME=tsl"],
}
FRAMEWORKS = ["2.10.0", "2.11.0", "2.11.1", "2.12.0"]
# For each release: the minor that it is built for, what it requires, and its Requires-Python.
OP_PACKAGES = {
    "exact-ops": {
        "1.0": ("2.10", ["tensorflow==2.10.0"], None),
        "1.1": ("2.11", ["tensorflow==2.11.0"], None),
        "1.1.1": ("2.11", ["tensorflow==2.11.1"], None),
        "1.2": ("2.12", ["tensorflow==2.12.0"], None),
    },
    "ranged-ops": {
        "0.10": ("2.10", ["tensorflow~=2.10.0"], None),
        "0.11": ("2.11", ["tensorflow~=2.11.0"], None),
        "0.11.5": ("2.11", ["tensorflow~=2.11.0"], "<3.6"),
        "0.12": ("2.12", ["tensorflow~=2.12.0"], None),
    },
    "loose-ops": {
        "3.0": ("2.11", ["tensorflow>=2.10"], None),
        "4.0": ("2.12", ["tensorflow>=2.10"], None),
    },
    "server-ops": {
        "5.0": ("2.11", ["tensorflow==2.11.1", "exact-ops==1.1.1"], None),
        "6.0": ("2.12", ["tensorflow==2.12.0", "exact-ops==1.2"], None),
    },
}
_INIT = """import os
import tensorflow as tf
tf.load_op_library(os.path.join(os.path.dirname(__file__), "op.so"))
"""


class TinyWorld:
    def __init__(self, folder):
        lab = Lab(folder)
        self.data = folder / "data"
        self.index = PackageIndex(folder / "dist")
        hosts = {}
        for version in FRAMEWORKS:
            minor = version[:4]
            hosts[minor] = TinyHost(lab, *FLAGS[minor], site=version, version=version)
            make_wheel(hosts[minor].site, "tensorflow", version)
        for name, releases in OP_PACKAGES.items():
            top = name.replace("-", "_")
            for version, (minor, requires, python) in releases.items():
                host = hosts[minor]
                host.op("TinyShape({}); TinyFail({})", *FLAGS[minor], at=f"{top}/op.so")
                lab.write(host.site / top / "__init__.py", _INIT)
                options = {"tops": [top], "requires": requires, "python": python}
                wheel = make_wheel(host.site, name, version, **options)
                self.index.requires_python[wheel.name] = python
        known = {name: {"framework": "tensorflow"} for name in OP_PACKAGES}
        lab.write(self.data / "packages.json", json.dumps(known))
        shutil.copy(ROOT / "data/conventions.json", self.data)
        options = ["--data", self.data, "--cache", folder / "cache", "--index-url", self.index.url]
        build = [sys.executable, ROOT / "scripts/build_catalog.py", *options]
        subprocess.run(build, check=True, capture_output=True)
        self._caches = folder / "caches"

    # abicheck, with this world's catalog

    def _session(self):
        return Session(Root(), SUPPORTED, Catalog(SUPPORTED, str(self.data)))

    def check(self, path, **options):
        with self._session() as session:
            return run([str(path)], Options(always_plans=True, **options), session).public

    def plan(self, path, to=()):
        with self._session() as session:
            report = run([str(path)], Options(goal=parse_goal(to, ())), session)
        assert not report.errors
        (plan,) = report.plans
        return plan

    def explain(self, log):
        with self._session() as session:
            return explain_log(io.BytesIO(log.encode()), "the log", session).public

    # The real tools, with this world's index

    def shell(self, command, cwd=None, path=(), check=True):
        """Runs a shell line as a user would, with `uv` and any of the folders in `path` at hand."""
        ours = re.compile(r"(PIP|UV|POETRY)_|VIRTUAL_ENV")
        variables = {name: value for name, value in os.environ.items() if not ours.match(name)}
        folders = [*map(str, path), os.path.dirname(sys.executable), os.environ["PATH"]]
        variables.update(
            PATH=os.pathsep.join(folders),
            PIP_CONFIG_FILE=os.devnull,
            PIP_INDEX_URL=self.index.url,
            PIP_DISABLE_PIP_VERSION_CHECK="1",
            PIP_NO_CACHE_DIR="1",
            UV_DEFAULT_INDEX=self.index.url,
            UV_CACHE_DIR=str(self._caches / "uv"),
            UV_PYTHON=sys.executable,
            UV_LINK_MODE="copy",
            POETRY_CACHE_DIR=str(self._caches / "poetry"),
            POETRY_KEYRING_ENABLED="false",
        )
        if "pip" in command:
            del variables["UV_PYTHON"]
        options = {"env": variables, "cwd": cwd, "capture_output": True, "text": True}
        result = subprocess.run(command, shell=True, check=False, **options)
        assert result.returncode == 0 or not check, f"{command}\n{result.stdout}{result.stderr}"
        return result

    def environment(self, prefix, pins):
        """Makes a venv with exactly these releases, whatever they require."""
        subprocess.run([*UV, "venv", "--quiet", "--python", sys.executable, prefix], check=True)
        self.shell(f"uv pip install --no-deps --python {prefix} {' '.join(pins)}")

    def resolves(self, pins):
        command = f"printf '%s\\n' {' '.join(pins)} | uv pip compile - --python {sys.executable}"
        return self.shell(command, check=False).returncode == 0


def import_errors(python, names, site=None):
    """Imports each op package for real, and returns the traceback of each that fails."""
    errors = {}
    for name in names:
        variables = {"PYTHONPATH": str(site)} if site else {}
        command = [python, "-B", "-c", f"import {name.replace('-', '_')}"]
        result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        if result.returncode:
            errors[name] = result.stderr
    return errors
