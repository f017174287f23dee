import gc
import os
import sys
import venv

import pytest

pytest.register_assert_rewrite("support")

from support.lab import Lab  # noqa: E402
from support.plain import PlainPackages  # noqa: E402
from support.tiny_host import TinyHost  # noqa: E402


def pytest_collection_finish():
    gc.freeze()  # Otherwise each check that a test runs has the collector walk all of pytest.


def _move_own_folders(monkeypatch, folder):
    """The cache has a variable of its own, so pip and uv keep theirs."""
    monkeypatch.setenv("XDG_DATA_HOME", str(folder / ".data"))
    monkeypatch.setenv("ABICHECK_CACHE_DIR", str(folder / ".cache"))


@pytest.fixture(autouse=True, scope="session")
def _without_the_users_folders(tmp_path_factory):
    """Fixtures that outlive a test do not see the user's catalog or cache either."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        _move_own_folders(monkeypatch, tmp_path_factory.mktemp("user"))
        yield


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the shell's environment, another's catalog, or our own pyproject.toml."""
    _move_own_folders(monkeypatch, tmp_path)
    for name in ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "CONDA_PREFIX", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    empty = tmp_path / ".active"
    os.makedirs(empty / "lib/python3/site-packages")
    monkeypatch.setenv("VIRTUAL_ENV", str(empty))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def host(lab):
    """A tiny TensorFlow in ./site-packages, with the default ABI."""
    return TinyHost(lab)


@pytest.fixture
def site(host):
    """One package with an error, one with a warning, and one with a note."""
    strip = ("-fno-ident", "-nostartfiles")  # So that no compiler's version is in the report.
    host.op(
        "TinyShape({}); TinyFail({})",
        "-DLTS=lts_20210324",
        "-DHOME=tsl",
        *strip,
        at="bad/lib/op.so",
    )
    host.own("bad", "1.0")
    host.op(at="old/op.so")
    host.own("old", "2.0", requires=["tensorflow~=2.3.0"])
    host.op(at="fine/op.so")
    host.op(at="fine/leftover.so", link=False)
    host.own("fine", "3.0")
    return "site-packages"


@pytest.fixture
def gone(lab):
    """Makes a library that can be linked, but will not be found."""
    return lambda name, source="": lab.library(f"elsewhere/{name}", source)


@pytest.fixture
def prefix_host(lab):
    """A tiny TensorFlow in the venv ./env."""
    venv.create("env", symlinks=True)
    return TinyHost(lab, site="env/lib/python{}.{}/site-packages".format(*sys.version_info))


@pytest.fixture
def plain(lab):
    return PlainPackages(lab)
