"""environment.yml, pixi.lock and the output of `conda list`, as far as the Pins that they give."""

import json
import subprocess
import sys

import pytest

from abicheck_ops.environments.stack import Place, Target
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root
from abicheck_ops.pins import conda
from abicheck_ops.pins.reading import pins_for, read_locks
from abicheck_ops.versions import Channel, spelled
from support.command import child_environment

FORGE = "https://conda.anaconda.org/conda-forge"


def locks_of(lab, name, text):
    return read_locks(Root({}), str(lab.write(name, text)))


def pins_of(lock, processor="x86_64"):
    return {pin.name: pin for pin in pins_for(lock, Target(processor, ("3.11",)))}


def environment(lab, *dependencies):
    text = "dependencies:\n" + "".join(f"  - {line}\n" for line in dependencies)
    return locks_of(lab, "environment.yml", text)[""]


@pytest.mark.parametrize(
    ("spec", "expected", "build"),
    [
        ("a", "a", ""),
        ("a=2.4", "a==2.4.*", ""),
        ("a=2.4.0", "a==2.4.0", ""),
        ("a==2.4", "a==2.4", ""),
        ("a 2.4", "a==2.4", ""),
        ("a 2.4.*", "a==2.4.*", ""),
        ("a=2.4*", "a==2.4.*", ""),
        ("a=2.4=py311_0", "a==2.4", "py311_0"),
        ("a 2.4.0 cuda*", "a==2.4.0", "cuda*"),
        ("a=*=*cuda*", "a", "*cuda*"),
        ("a >= 1.2, < 2", "a>=1.2,<2", ""),
        ("a>=1.2.*=cpu*", "a>=1.2", "cpu*"),
        ("a!=1.2.*", "a!=1.2.*", ""),
        ("a=1.11|1.12.*", "a>=1.11,<1.13", ""),
        ("a<1|>2", "a", ""),
        ("a=9d", "a===9d", ""),
        ("a>=1.1.1w", "a", ""),
        ("a[version='>=1,<2', build=cpu*]", "a>=1,<2", "cpu*"),
        (f"{FORGE}/linux-64/a-1.0-h0_0.conda#ab12", "a==1.0", "h0_0"),
    ],
)
def test_match_specs(spec, expected, build):
    package = conda.parse_spec(spec, Place("f", 1), ())
    assert (spelled(package.name, package.versions), package.build) == (expected, build)


@pytest.mark.parametrize(
    ("channel", "name"),
    [
        ("pytorch/linux-64", "pytorch"),
        ("https://user:hunter2@mirror.test/anaconda/cloud/conda-forge/", "conda-forge"),
        ("https://repo.anaconda.com/pkgs/main/noarch", "defaults"),
        ("https://conda.anaconda.org/t/tk-123/ours", "ours"),
        ("nvidia/label/cuda-11.8.0", "nvidia/label/cuda-11.8.0"),
    ],
)
def test_a_channel_has_one_name_on_any_mirror(channel, name):
    assert conda.channel_name(channel) == name


ENVIRONMENT = """\
name: job
channels: [pytorch, nvidia]
dependencies:
  - python=3.10
  - pytorch=2.4.0
  - conda-forge::torchvision
  - pytorch-cuda=12.1
  - pytorch_scatter
  - pip:
      - --extra-index-url https://download.pytorch.org/whl/cu121
      - xformers==0.0.27  # a comment
      - -r more.txt
      - -e .
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_conda_installs_first_and_then_pip(lab, encoding, line_end):
    more = lab.write("more.txt", "\nnumpy<2\n")
    text = ENVIRONMENT.replace("\n", line_end).encode(encoding)
    lock = locks_of(lab, "any-name.yaml", text)[""]
    pins = pins_of(lock)
    assert (list(map(str, lock.pythons)), lock.is_locked) == (["==3.10.*"], False)
    torch, vision, xformers = pins["torch"], pins["torchvision"], pins["xformers"]
    assert (str(torch), torch.place.line, torch.channel) == ("torch==2.4.0", 5, Channel.CONDA)
    assert (torch.build, vision.build, pins["torch-scatter"].build) == ("cuda12.1", "cuda12.1", "")
    assert (torch.indexes, vision.indexes) == (("pytorch", "nvidia", "defaults"), ("conda-forge",))
    assert (torch.command.number, torch.command.resolves) == (0, False)
    assert (xformers.command.number, xformers.command.resolves, xformers.place.line) == (
        1,
        True,
        11,
    )
    assert xformers.indexes == ("", "https://download.pytorch.org/whl/cu121")
    assert (pins["numpy"].place, pins[""].url) == (Place(str(more), 2), ".")


@pytest.mark.parametrize(
    ("dependencies", "expected", "build"),
    [
        (["pytorch=2.1.0", "cpuonly"], "torch==2.1.0", "cpu"),
        (["pytorch", "pytorch-mutex=1.0=cpu"], "torch", "cpu"),
        (["pytorch-cpu=2.4.0", "libtorch"], "torch==2.4.0", "cpu"),
        (["pytorch-gpu", "pytorch=2.4.0", "cuda-version=12.6"], "torch==2.4.0", "cuda12.6"),
        (["pytorch=1.12.1=py39_cpu_0", "cudatoolkit=11.3.1"], "torch==1.12.1", "py39_cpu_0"),
        (
            ["tensorflow-gpu=2.4.1=h3_0", "tensorflow-base=2.4.1=gpu_0"],
            "tensorflow==2.4.1",
            "gpu_0",
        ),
    ],
)
def test_the_parts_of_a_framework_make_one_pin(lab, dependencies, expected, build):
    pins = pins_for(environment(lab, *dependencies), Target("x86_64", ("3.11",)))
    found = [(str(pin), pin.build) for pin in pins if pin.name.startswith(("torch", "t", "lib"))]
    assert found == [(expected, build)]


def test_selectors(lab):
    lines = ["a  # [osx]", "b  # [not win]", "c  # [linux and aarch64]", "sel(win): d", "e # [x]"]
    lock = environment(lab, *lines)
    assert list(pins_of(lock)) == ["b", "e"]
    assert list(pins_of(lock, "aarch64")) == ["b", "c", "e"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("ci.yml", "on: push\n", "line 1: it is not a conda environment"),
        ("env.yml", "dependencies:\n  - a\n\t- b\n", "line 3: it is not valid YAML"),
        ("env.yml", "dependencies:\n  - a\0\n", "line 2: it is not valid YAML"),
        ("env.yml", "name: a\ndependencies: torch\n", "line 2: `dependencies` must be a list"),
        ("env.yml", "dependencies:\n  - a=1=b=c\n", "line 2: 'a=1=b=c' is not a conda package"),
        ("env.yml", "dependencies:\n- pip:\n  - a=1\n", "line 3: 'a=1' is not a requirement"),
        ("env.yml", "dependencies: " + "[" * 50 + "]" * 50, "line 1: its values are nested"),
        ("env.yml", BOMB, "line 12: its aliases stand for far more"),
        ("pixi.lock", "version: 8\n", "line 1: its format, 8, is newer"),
        ("pixi.lock", "version: 6\nenvironments: {}\n", "line 2: it has no environment for"),
        ("list.txt", "# Name Version Build\na 1 h0\nb 2\n", "line 3: 'b 2' is not a name"),
        ("list.txt", "# platform: win-64\n@EXPLICIT\nhttps://c/win-64/a-1-0.conda", "for win-64"),
        ("list.txt", '[{"build_string":\n', "line 2: it is not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_file_names_its_line(lab, name, text, message):
    with pytest.raises(InputError) as caught:
        locks_of(lab, name, text)
    assert message in caught.value.message


WHEEL = "https://download.pytorch.org/whl/cpu/torch-2.5.1%2Bcpu-cp311-cp311-linux_x86_64.whl"
PIXI = f"""\
version: 7
platforms:
- name: arm
  subdir: linux-aarch64
environments:
  default:
    packages:
      arm:
      - conda: {FORGE}/linux-aarch64/pytorch-2.4.0-cpu_py312_1.conda
      - conda_source: ours[0123] @ ./ours
  pip:
    indexes: [https://pypi.org/simple, https://download.pytorch.org/whl/cpu]
    packages:
      linux-64:
      - conda: {FORGE}/linux-64/python-3.11.9-h0_cpython.conda
      - pypi: {WHEEL}
  mac:
    packages:
      osx-arm64: []
packages:
- conda: {FORGE}/linux-64/python-3.11.9-h0_cpython.conda
- conda: {FORGE}/linux-aarch64/pytorch-2.4.0-cpu_py312_1.conda
  depends: [numpy >=1.19, typing_extensions]
- conda_source: ours[0123] @ ./ours
  depends: [pytorch]
- pypi: {WHEEL}
  name: torch
  version: 2.5.1+cpu
  requires_dist: [sympy==1.13.1, "optree ; extra == 'optree'"]
"""


def test_each_environment_of_pixi_is_a_lock(lab):
    locks = locks_of(lab, "pixi.lock", PIXI)
    assert list(locks) == ["default", "pip"]
    torch, ours = pins_of(locks["default"], "aarch64").values()
    assert (str(torch), torch.build, torch.place.line) == ("torch==2.4.0", "cpu_py312_1", 22)
    assert (torch.indexes, torch.needs) == (("conda-forge",), ("numpy", "typing-extensions"))
    assert (str(ours), ours.is_built, ours.needs) == ("ours @ ./ours", True, ("torch",))
    with pytest.raises(InputError, match="locked for aarch64, not x86_64"):
        pins_of(locks["default"])

    (torch,) = pins_of(locks["pip"]).values()
    assert (str(torch), torch.channel) == ("torch==2.5.1+cpu", Channel.PYPI)
    assert torch.needs == ("sympy",)
    assert torch.indexes == ("https://download.pytorch.org/whl/cpu",)
    assert torch.wheels == ("torch-2.5.1+cpu-cp311-cp311-linux_x86_64.whl",)
    assert list(map(str, locks["pip"].pythons)) == ["==3.11.9"]


def test_an_older_pixi_lock_has_kinds_and_urls(lab):
    url = "https://files.pythonhosted.org/packages/ab/six-1.16.0-py3-none-any.whl"
    text = f"""\
version: 4
environments:
  default:
    packages:
      linux-64:
      - pypi: {url}
packages:
- {{kind: pypi, name: six, version: 1.10, url: "{url}"}}
"""
    six = pins_of(locks_of(lab, "pixi.lock", text)[""])["six"]
    assert (str(six), six.indexes) == ("six==1.10", ())


ROWS = [
    ("python", "3.10.4", "h0_cpython", "conda-forge"),
    ("pytorch", "2.4.0", "cpu_0", "conda-forge"),
    ("jpeg", "9e", "h1", "conda-forge"),
    ("torchvision", "0.20.1+cu121", "pypi_0", "pypi"),
]
TABLE = "".join("  ".join(row) + "\n" for row in ROWS)
KEYS = ("name", "version", "build_string", "channel")
RECORDS = [dict(zip(KEYS, row)) for row in ROWS]


@pytest.mark.parametrize(
    "text",
    [
        "# packages in environment at /opt/conda:\n#\n# Name  Version  Build  Channel\n" + TABLE,
        'List of packages in environment: "/e"\n\n  Name  Version  Build  Channel\n─────\n' + TABLE,
        TABLE,
        "\x1b[32mList of packages in environment\x1b[0m\r".replace(" ", "\xa0") + TABLE,
        "".join("=".join(row[:3]) + "\r\n" for row in ROWS),
        "List of packages in environment\n" + "".join(f"c::{'-'.join(row[:3])}\n" for row in ROWS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"packages": RECORDS}),
    ],
    ids=[
        "conda",
        "micromamba",
        "no heading",
        "pasted",
        "export",
        "canonical",
        "json",
        "micromamba's json",
    ],
)
def test_conda_list(lab, text):
    lock = locks_of(lab, "list.txt", text)[""]
    found = [(str(pin), pin.channel, pin.build) for pin in pins_of(lock).values()]
    assert found == [
        ("torch==2.4.0", Channel.CONDA, "cpu_0"),
        ("jpeg===9e", Channel.CONDA, "h1"),
        ("torchvision==0.20.1+cu121", Channel.PYPI, ""),
    ]
    assert (list(map(str, lock.pythons)), lock.is_locked) == (["==3.10.4"], True)


def test_an_explicit_list_gives_the_processor_and_the_channels(lab):
    text = "@EXPLICIT\nhttps://mirror.test/pytorch/linux-aarch64/pytorch-2.4.0-cpu_0.tar.bz2#ab\n"
    lock = locks_of(lab, "spec.txt", text)[""]
    assert (lock.architecture, pins_of(lock)["torch"].indexes) == ("aarch64", ("pytorch",))


def test_a_requirements_file_imports_no_parser_of_another_format(lab):
    path = lab.write("requirements.txt", "requests==2.32.3\n")
    command = [sys.executable, "-X", "importtime", "-m", "abicheck_ops", path]
    result = subprocess.run(
        command, capture_output=True, text=True, env=child_environment(), check=False
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "abicheck_ops.pins.yaml_tree" in imported
    assert imported.isdisjoint(["yaml", "dockerfile_parse", "abicheck_ops.images.shell.parser"])
