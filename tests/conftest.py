import os

import pytest

pytest.register_assert_rewrite("support")

from support.lab import Lab  # noqa: E402
from support.tiny_host import TinyHost  # noqa: E402


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the shell's environment, or the project's own pyproject.toml."""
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
