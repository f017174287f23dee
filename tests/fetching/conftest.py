import os
import re
import shutil
import tempfile
from contextlib import ExitStack

import pytest

from abicheck_ops.cli.main import main
from support.fetching import TENSORFLOW, Run, Wheels
from support.package_index import PackageIndex

_SETTINGS = re.compile(r"(PIP|UV|POETRY|SSL)_.*|.*_(PROXY|CA_BUNDLE)|NETRC|XDG_CONFIG_.*", re.I)


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    return Wheels(tmp_path_factory.mktemp("wheels"))


@pytest.fixture
def serve(lab, wheels):
    """Starts an index. Unless it `is_empty`, it has its own copy of every wheel."""
    with ExitStack() as servers:

        def serve(name, is_empty=False, tls=None):
            folder = lab.root / "servers" / name
            if is_empty:
                folder.mkdir(parents=True)
            else:
                shutil.copytree(wheels.folder, folder)
            server = servers.enter_context(PackageIndex(folder, tls))
            server.has_every_page = False
            return server

        yield serve


@pytest.fixture
def index(lab, serve, monkeypatch):
    """The index that pip is set up for. No other setting of this machine's pip or uv is seen.

    A request for any host but this one goes to a proxy that refuses it, and fails the test.
    So does a scratch file that is left behind.
    """
    for name in filter(_SETTINGS.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    index, fence = serve("index"), serve("fence", is_empty=True)
    scratch = lab.root / "scratch"
    scratch.mkdir()
    variables = {
        "HOME": lab.root / "home",
        "TMPDIR": scratch,
        "PIP_CONFIG_FILE": os.devnull,
        "UV_NO_CONFIG": "1",
        "PIP_INDEX_URL": index.url,
        "PIP_RETRIES": "0",
        "http_proxy": fence.address,
        "https_proxy": fence.address,
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with monkeypatch.context() as inner:
        inner.setattr(tempfile, "tempdir", str(scratch))
        yield index
    assert fence.requests == []
    assert os.listdir(scratch) == []


@pytest.fixture
def run(index, capsys):
    """Runs a command in this process, which saves the time of its imports."""

    def run(*arguments):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def pins(lab):
    """Writes a requirements file with these lines and TENSORFLOW, and returns its name."""

    def pins(*lines):
        lab.write("requirements.txt", "\n".join([*lines, TENSORFLOW, ""]))
        return "requirements.txt"

    return pins
