"""Commands that name PyTorch's index are run with the real tools, on an index that stands for it.

Its wheels are empty, so what is held is where each tool takes a release from.
"""

import sys

import pytest

import abicheck_ops
from support import downloads
from support.package_index import PackageIndex
from support.wheels import make_wheel

CPU_INDEX = "https://download.pytorch.org/whl/cpu"
PYTHON = "{}.{}".format(*sys.version_info)
HEAD = f'[project]\nname = "app"\nversion = "1"\nrequires-python = "=={PYTHON}.*"\n'
PINS = 'dependencies = ["torch==2.5.1+cpu", "torchvision==0.20.1"]\n'
INSTALLED = "python -c 'from importlib.metadata import version; print(version(\"torchvision\"))'"


def index_of(folder, label):
    folder.mkdir()
    for name, version in (("torch", "2.5.1"), ("torchvision", "0.20.1")):
        make_wheel(folder / "site", name, version + label, tops=[])
    return PackageIndex(folder / "dist")


@pytest.fixture
def indexes(lab):
    """PyPI and the index of CPU builds."""
    made = index_of(lab.root / "pypi", ""), index_of(lab.root / "cpu", "+cpu")
    yield [index.url for index in made]
    for index in made:
        index.shutdown()


def carry_out(world, lock, cpu, **options):
    assert abicheck_ops.check(lock).exit_status() == 1
    commands = abicheck_ops.check(lock).plans[0].commands
    assert CPU_INDEX in commands[0]
    for command in commands:
        world.shell(f"unset UV_DEFAULT_INDEX; {command.replace(CPU_INDEX, cpu)}", **options)
    assert abicheck_ops.check(lock).exit_status() == 0


def test_uv(world, lab, indexes):
    pypi, cpu = indexes
    tables = f'[[tool.uv.index]]\nname = "mirror"\nurl = "{pypi}"\n'
    tables += f'[[tool.uv.index]]\nname = "pytorch-cpu"\nurl = "{cpu}"\nexplicit = true\n'
    tables += '[tool.uv.sources]\ntorch.index = "pytorch-cpu"\n'
    lab.write("pyproject.toml", HEAD + PINS + tables)
    world.shell("uv lock")
    carry_out(world, "uv.lock", cpu)
    assert world.shell(f"uv run {INSTALLED}").stdout == "0.20.1+cpu\n"
    assert "explicit = true" in (lab.root / "pyproject.toml").read_text()


@pytest.mark.download
def test_poetry(world, lab, indexes):
    pypi, cpu = indexes
    path = [downloads.environment(sys.executable, "poetry>=2.1") / "bin"]
    tables = '[tool.poetry]\npackage-mode = false\ndependencies.torch.source = "pytorch-cpu"\n'
    tables += f'[[tool.poetry.source]]\nname = "mirror"\nurl = "{pypi}"\n'
    tables += (
        f'[[tool.poetry.source]]\nname = "pytorch-cpu"\nurl = "{cpu}"\npriority = "explicit"\n'
    )
    lab.write("pyproject.toml", HEAD + PINS + tables)
    lab.write("poetry.toml", "[virtualenvs]\nin-project = true")
    world.shell("poetry lock", path=path)
    carry_out(world, "poetry.lock", cpu, path=path)
    assert world.shell(f"poetry sync -q && poetry run {INSTALLED}", path=path).stdout == (
        "0.20.1+cpu\n"
    )
