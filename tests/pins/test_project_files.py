"""pyproject.toml, and PDM's and Pipenv's files. test_real_tools.py holds them to the real tools."""

import json

import pytest

import abicheck_ops
from abicheck_ops.environments.stack import PYPI, Target
from abicheck_ops.files.root import Root
from abicheck_ops.pins.reading import pins_for, read_locks
from support.lab import codes

CPU, OTHER = "https://example.test/whl/cpu", "https://example.test/simple"
PROJECT = """[project]
name = "job"
requires-python = ">=3.10"
dependencies = [
    # "torchvision==0.21.0" is the newest that we tried.
    "torch==2.5.1",
    'torchvision==0.21.0',
]
"""
POETRY = '[tool.poetry.dependencies]\npython = "^3.10"\ntorch = "2.5.1"\ntorchvision = "0.21.0"\n'
PIPFILE = '[packages]\ntorch = "==2.5.1"\ntorchvision = { version = "==0.21.0" }\n'
PIPFILE_LOCK = json.dumps(
    {
        "_meta": {"pipfile-spec": 6, "requires": {"python_version": "3.10"}},
        "default": {"torch": {"version": "==2.5.1"}},
        "develop": {"torch": {"version": "==2.6.0"}, "torchvision": {"version": "==0.21.0"}},
    },
    indent=4,
)
PDM_LOCK = """[metadata]
lock_version = "4.5.0"

[[metadata.targets]]
requires_python = "==3.10.*"

[[package]]
name = "torch"
version = "2.5.1"

[[package]]
name = "torchvision"
version = "0.21.0"
groups = ["dev"]
"""
FILES = [
    ("pyproject.toml", PROJECT, 7),
    ("pyproject.toml", POETRY, 4),
    ("Pipfile", PIPFILE, 3),
    ("Pipfile.lock", PIPFILE_LOCK, 17),
    ("pdm.lock", PDM_LOCK, 11),
]


def read(lab, text, name="pyproject.toml"):
    """Returns the pins of each set of extras."""
    lab.write(name, text)
    locks = read_locks(Root(), name)
    return {label: pins_for(lock, Target("x86_64", ("3.11",))) for label, lock in locks.items()}


def spelled(pins):
    return list(map(str, pins))


@pytest.mark.parametrize(("name", "text", "line"), FILES)
@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_kind_gives_the_error_and_its_line(lab, name, text, line, saved_as):
    if saved_as != "utf-8":
        text = text.replace("\n", "\r\n")
    assert read(lab, text.encode(saved_as), name)[""][1].place.line == line
    report = abicheck_ops.check(name)
    assert (report.errors, report.exit_status()) == ((), 1)
    assert str(report.checks[0].host) == "torch 2.5.1"


@pytest.mark.parametrize(
    ("constraint", "versions"),
    [
        ("^2.1.0", ">=2.1.0,<3"),
        ("^0.21.1", ">=0.21.1,<0.22"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0", ">=0,<1"),
        ("^2.2.0+cpu", ">=2.2.0,<3"),
        ("~2.1.1", ">=2.1.1,<2.2"),
        ("~2", ">=2,<3"),
        ("~=2.1", "~=2.1"),
        ("2.1.*", "==2.1.*"),
        ("=2.1.0+cu118", "==2.1.0+cu118"),
        (">= 2.0, != 2.0.1 <2.3", ">=2.0,<2.3,!=2.0.1"),
        ("~1.13 || 2.1.*", ">=1.13,<2.2"),
        ("<2.0 || >2.0.1", ""),
        ("*", ""),
    ],
)
def test_poetrys_constraints(lab, constraint, versions):
    pins = read(lab, f'[tool.poetry.dependencies]\ntorch = "{constraint}"')[""]
    assert spelled(pins) == [f"torch{versions}"]


@pytest.mark.parametrize(
    ("settings", "indexes"),
    [
        (f'[[tool.uv.index]]\nurl = "{CPU}"', (CPU, PYPI)),
        (f'[[tool.uv.index]]\nurl = "{CPU}"\nexplicit = true', ()),
        (
            f'[tool.uv]\nindex = [{{url = "{OTHER}", default = true}}, {{url = "{CPU}"}}]',
            (CPU, OTHER),
        ),
        (f'[tool.uv]\nextra-index-url = ["{CPU}"]', (CPU, PYPI)),
        (f'[[tool.poetry.source]]\nname = "a"\nurl = "{CPU}"', (CPU,)),
        (f'[[tool.poetry.source]]\nname = "a"\nurl = "{CPU}"\npriority = "explicit"', ()),
        (
            f'[[tool.poetry.source]]\nname = "a"\nurl = "{CPU}"\npriority = "supplemental"',
            (PYPI, CPU),
        ),
        (
            f'[tool.poetry]\nsource = [{{name = "a", url = "{CPU}"}}, {{name = "PyPI"}}]',
            (CPU, PYPI),
        ),
        (f'[[tool.pdm.source]]\nname = "a"\nurl = "{CPU}"', (PYPI, CPU)),
        (f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{CPU}"', (CPU,)),
    ],
)
def test_indexes_are_in_the_order_that_the_tool_tries_them(lab, settings, indexes):
    pin = read(lab, PROJECT + settings)[""][0]
    assert pin.indexes == pin.command.indexes == indexes
    assert pin.command.first_index_wins == ("pdm" not in settings)


def test_uvs_sources_overrides_and_constraints(lab):
    settings = f"""[tool.uv]
override-dependencies = ["torch==2.6.0"]
constraint-dependencies = ["numpy<2"]
index = [{{ name = "cpu", url = "{CPU}", explicit = true }}]
[tool.uv.sources]
Torch = [{{ git = "https://example.test/t", marker = "os_name == 'nt'" }}, {{ index = "cpu" }}]
torchvision = {{ path = "../wheels/torchvision-0.21.0-py3-none-any.whl" }}
"""
    torch, vision = read(lab, PROJECT + settings, "app/pyproject.toml")[""]
    assert (str(torch), torch.indexes, torch.command.indexes) == ("torch==2.6.0", (CPU,), ())
    assert torch.command.overridden == {"torch"}
    assert vision.url == "wheels/torchvision-0.21.0-py3-none-any.whl"
    lock = read_locks(Root(), "app/pyproject.toml")[""]
    assert spelled(lock.constraints({})) == ["numpy<2", "torch==2.6.0"]


EXTRAS = """[project]
name = "job"
dependencies = ["torch==2.5.1"]
[project.optional-dependencies]
vision = ["torchvision==0.20.1"]
docs = ["sphinx"]
all = ["job[vision,docs]"]
cpu = ["tensorflow-cpu==2.15.0"]
gpu = ["tensorflow==2.18.0"]
"""


def inputs(report):
    assert not report.errors
    return list(dict.fromkeys(check.input for check in report.checks))


def test_pip_installs_each_extra_alone_and_only_those_that_matter_are_checked(lab):
    report = abicheck_ops.check(lab.write("pyproject.toml", EXTRAS).name)
    assert inputs(report) == [f"pyproject.toml{it}" for it in ("", "[vision]", "[cpu]", "[gpu]")]
    assert not codes(report)


def test_extras_with_sibling_packages_are_alternatives_though_no_conflict_is_declared(lab):
    report = abicheck_ops.check(
        lab.write("pyproject.toml", f"{EXTRAS}[tool.uv]\npackage = false").name
    )
    assert inputs(report)[:2] == ["pyproject.toml[cpu]", "pyproject.toml[gpu]"]
    assert not codes(report)


def test_dynamic_dependencies_are_read_from_their_file_or_else_are_an_omission(lab):
    text = '[project]\nname = "job"\ndynamic = ["dependencies"]\n'
    assert read(lab, text) == {"": []}
    (omission,) = read_locks(Root(), "pyproject.toml")[""].omissions
    assert (omission.place.line, "dynamic" in omission.text) == (3, True)
    lab.write("needs.txt", "\ntorch==2.5.1")
    text += '[tool.setuptools.dynamic]\ndependencies = { file = ["needs.txt"] }'
    (pin,) = read(lab, text)[""]
    assert (str(pin), str(pin.place)) == ("torch==2.5.1", "needs.txt:2")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (
            "pyproject.toml",
            PROJECT.replace('1",', '1"'),
            "not valid TOML: Unclosed array (at line 7",
        ),
        ("pyproject.toml", PROJECT.replace("==2.5", "=2.5"), "line 6: 'torch=2.5.1' is not a"),
        ("pyproject.toml", PROJECT.replace(">=3.10", "3.10"), "line 3: requires-python has a bad"),
        ("pyproject.toml", '[project]\ndependencies = "torch"', "line 2: dependencies must be an"),
        ("pyproject.toml", "[project]\ndependencies = [1]", "line 2: each requirement must be"),
        ("pyproject.toml", "\nproject = 3", "line 2: project must be a table"),
        (
            "pyproject.toml",
            f'{PROJECT}[tool.uv.sources]\ntorch.index = "x"',
            "line 10: no [[tool.uv",
        ),
        (
            "pyproject.toml",
            f'{PROJECT}[[tool.uv.index]]\nname = "x"',
            "line 9: index lacks the key",
        ),
        ("pyproject.toml", POETRY.replace('"2.5.1"', '"^two"'), "line 3: torch has a bad value"),
        ("pyproject.toml", POETRY.replace('"2.5.1"', "2.5"), "line 3: torch has a value of the"),
        ("Pipfile", PIPFILE.replace("{ ", '{ index = "x", '), "line 3: no source has the name 'x'"),
        ("Pipfile.lock", PIPFILE_LOCK[:-9], "line 19: it is not valid JSON"),
        ("Pipfile.lock", PIPFILE_LOCK.replace("==0.21.0", "two"), "line 17: torchvision has a bad"),
        ("Pipfile.lock", "[]", "line 1: the file has a value of the wrong type"),
        (
            "pdm.lock",
            PDM_LOCK.replace('version = "2.5.1"', ""),
            "line 7: the package lacks the key",
        ),
        ("pdm.lock", PDM_LOCK.replace("4.5.0", "5.0"), "line 1: its format, 5.0, is newer"),
    ],
)
def test_a_malformed_file_gets_its_line(lab, name, text, words):
    lab.write(f"app/{name}", text)
    report = abicheck_ops.check(f"app/{name}")
    assert (report.exit_status(), report.errors[0].path) == (2, f"app/{name}")
    assert words in report.errors[0].message
