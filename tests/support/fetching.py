"""Wheels of a private op package, and of a TensorFlow that is newer than any catalog."""

import hashlib
import random
from typing import NamedTuple

from support.lab import Lab
from support.tiny_host import TinyHost
from support.wheels import MANYLINUX, make_wheel

# For each release of TensorFlow, its abseil and the releases of our-ops that are built for it.
RELEASES = {
    "2.97.0": ("lts_20210324", ["0.1", "0.2", "0.3"]),
    "2.98.0": ("lts_20220623", ["1.0", "1.1"]),
    "2.99.0": ("lts_20230125", ["2.0", "2.1", "2.2", "2.3", "2.4", "2.5", "2.6"]),
}
FITS, FAILS = "1.0", "2.0"  # on TENSORFLOW
TENSORFLOW = "tensorflow==2.98.0"
BULK = random.Random(0).randbytes(3 << 20)  # It does not compress.
_INIT = """import os
import tensorflow as tf
tf.load_op_library(os.path.join(os.path.dirname(__file__), "op.so"))
"""


def wheel_name(version, name="our_ops"):
    return f"{name}-{version}-{MANYLINUX}.whl"


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Wheels:
    """Every release is in `folder`."""

    def __init__(self, root):
        lab = Lab(root)
        self.folder = root / "dist"
        self._sites = {}
        for framework, (abseil, versions) in RELEASES.items():
            host = TinyHost(lab, f"-DLTS={abseil}", site=framework, version=framework)
            make_wheel(host.site, "tensorflow", framework)
            host.op("TinyShape({})", f"-DLTS={abseil}", at="our_ops/op.so")
            lab.write(host.site / "our_ops/__init__.py", _INIT)
            for version in versions:
                self._sites[version] = host.site
                make_wheel(host.site, "our-ops", version, ["our_ops"], requires=["tensorflow"])

    def publish(self, index, version, extra=None, code_of=None, name="our-ops"):
        """Puts a wheel on an index, with `extra` members, or with the code of another release."""
        site = self._sites[code_of or version]
        staging = index.folder.parent / "staging"
        staging.mkdir(exist_ok=True)
        members = {}
        for path in sorted((site / "our_ops").glob("*.*")):
            members[f"{name.replace('-', '_')}/{path.name}"] = path.read_bytes()
        members.update(extra or {})
        wheel = make_wheel(
            staging / "site", name, version, tops=[], requires=["tensorflow"], extra=members
        )
        return wheel.replace(index.folder / wheel.name)

    def publish_large(self, index, version, **options):
        return self.publish(index, version, {"our_ops/weights.bin": BULK}, **options)


class Run(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def text(self):
        """All that it printed, on one line."""
        return " ".join(f"{self.stdout} {self.stderr}".split())


def assert_fits(run):
    assert run.status == 0, run.text
    assert "not-judged" not in run.text


def assert_fails(run):
    assert run.status == 1, run.text
    assert "TinyShape" in run.text
    assert "not-judged" not in run.text


def uv_lock(index, wheel, digest=None, size=None):
    """Returns a uv.lock with the URLs of TENSORFLOW and of a wheel of our-ops."""
    text = """version = 1
requires-python = ">=3.9"

[[package]]
name = "app"
version = "0"
source = { virtual = "." }
dependencies = [{ name = "our-ops" }, { name = "tensorflow" }]
"""
    framework = index.folder / wheel_name("2.98.0", "tensorflow")
    files = [(wheel, digest, size), (framework, None, None)]
    for path, digest, size in files:
        name, version, *_ = path.name.split("-")
        url = f"{index.address}/files/{path.name}"
        facts = f'hash = "sha256:{digest or sha256(path)}", size = {size or path.stat().st_size}'
        text += f"""
[[package]]
name = "{name.replace("_", "-")}"
version = "{version}"
source = {{ registry = "{index.url}" }}
wheels = [{{ url = "{url}", {facts} }}]
"""
    return text
