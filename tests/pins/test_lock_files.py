"""The parts of each lock format that choose among pins. tests/real/ runs the real tools."""

import pytest

import abicheck_ops
from support.command import abicheck_json
from support.lab import codes

REGISTRY = 'source = { registry = "https://example.test/simple" }'
UV = f"""version = 1
requires-python = ">=3.10, <3.13"
conflicts = [[{{ package = "job", extra = "old" }}, {{ package = "job", extra = "new" }}]]

[[package]]
name = "job"
version = "1"
source = {{ virtual = "." }}
dependencies = [{{ name = "middle", extra = ["tf"] }}]

[package.optional-dependencies]
old = [{{ name = "torch", version = "2.5.1" }}]
new = [{{ name = "torch", version = "2.6.0" }}]

[[package]]
name = "middle"
version = "1"
{REGISTRY}
dependencies = [{{ name = "flash-attn", marker = "sys_platform == 'win32'" }}]

[package.optional-dependencies]
tf = [
    {{ name = "tensorflow", version = "2.15.0", marker = "python_full_version < '3.12'" }},
    {{ name = "tensorflow", version = "2.19.0", marker = "python_full_version >= '3.12' and extra != 'extra-3-job-old'" }},
]
unused = [{{ name = "flash-attn" }}]
"""  # noqa: E501
UV += "".join(
    f'\n[[package]]\nname = "{name}"\nversion = "{version}"\n{REGISTRY}\n'
    for name, version in [
        ("flash-attn", "2.7.0"),
        ("tensorflow", "2.15.0"),
        ("tensorflow", "2.19.0"),
        ("torch", "2.5.1"),
        ("torch", "2.6.0"),
    ]
)
POETRY = """[[package]]
name = "tensorflow"
version = "2.15.0"
groups = ["main", "dev"]
markers = {main = "python_version < \\"3.12\\"", dev = "os_name == \\"nt\\""}

[[package]]
name = "tensorflow"
version = "2.19.0"
markers = "python_version >= \\"3.12\\" and extra == \\"ml\\""

[[package]]
name = "tensorflow-intel"
version = "2.15.0"
files = [{file = "tensorflow_intel-2.15.0-cp311-cp311-win_amd64.whl", hash = "sha256:0"}]

[extras]
ml = ["tensorflow"]

[metadata]
lock-version = "2.1"
python-versions = "%s"
"""
PYLOCK = """lock-version = "1.0"
created-by = "test"

[[packages]]
name = "torch"
version = "2.6.0"

[[packages.wheels]]
path = "torch-2.6.0-cp310-cp310-manylinux_2_28_aarch64.whl"

[[packages]]
name = "torchvision"
version = "0.21.0"
marker = "platform_machine == 'aarch64'"
"""


def hosts(path, **options):
    report = abicheck_ops.check(path.name, **options)
    assert not report.errors
    assert not codes(report)
    return [(check.input, str(check.host)) for check in report.checks]


def test_uv_installs_what_the_project_reaches_and_each_conflicting_extra_alone(lab):
    assert hosts(lab.write("uv.lock", UV), python_version="3.12") == [
        ("uv.lock[old]", "torch 2.5.1"),
        ("uv.lock[new]", "tensorflow 2.19.0"),
        ("uv.lock[new]", "torch 2.6.0"),
    ]
    assert ("uv.lock[old]", "tensorflow 2.15.0") in hosts(
        lab.root / "uv.lock", python_version="3.11"
    )


@pytest.mark.parametrize(
    ("pythons", "version"),
    [("~3.10", "2.15.0"), ("3.9.* || =3.10.4", "2.15.0"), ("3.12.*", "2.19.0")],
)
def test_poetry_is_read_for_a_python_that_it_allows(lab, pythons, version):
    path = lab.write("poetry.lock", POETRY % pythons)
    assert hosts(path) == [("poetry.lock", f"tensorflow {version}")]


def test_a_lock_for_one_platform_says_so_by_its_wheels(lab):
    (check,) = abicheck_ops.check(lab.write("pylock.prod.toml", PYLOCK)).checks
    assert {library.package.name for library in check.libraries} == {"torchvision"}
    assert {library.verdict for library in check.libraries} == {"loads"}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("uv.lock", UV.replace('name = "middle"\n', "<<<<<<< HEAD\n"), "line 16"),
        ("uv.lock", UV[:-20], "line 51"),
        ("uv.lock", UV.replace('version = "2.7.0"', ""), "line 28: the package lacks the key"),
        ("uv.lock", UV.replace("'win32'", ""), "line 15: the package has a bad value"),
        ("uv.lock", UV.replace("version = 1", "version = 2"), "line 1: its format, 2, is newer"),
        ("uv.lock", UV[: UV.index('[[package]]\nname = "torch"')], "line 5: it needs torch, which"),
        ("uv.lock", "", "line 1: it gives no format version"),
        ("poetry.lock", POETRY.replace('"2.19.0"', '"two"') % "*", "line 7: the package has a bad"),
        ("poetry.lock", POETRY.replace("files = [", "files = [1, ") % "*", "line 12: the package"),
        ("pylock.toml", PYLOCK.replace("path = ", "file = "), "line 4: the package lacks the key"),
        ("pylock.toml", 'lock-version = "1.0"\npackages = 3', "line 1: the file has a value"),
    ],
)
def test_a_malformed_lock_file_gets_its_line(lab, name, text, words):
    status, report = abicheck_json(lab.write(name, text).name)
    assert (status, report["errors"][0]["path"]) == (2, name)
    assert words in report["errors"][0]["message"]


def test_a_script_starts_from_its_own_requirements(lab):
    roots = '{ name = "torch" }, { name = "flash-attn", marker = "os_name == \'nt\'" }'
    packages = UV[UV.index('[[package]]\nname = "flash-attn"') : UV.rindex("[[package]]")]
    path = lab.write(
        "train.py.lock", f"version = 1\n[manifest]\nrequirements = [{roots}]\n{packages}"
    )
    assert hosts(path) == [("train.py.lock", "torch 2.5.1")]


def packages(table, *entries):
    """Spells packages from their names, versions and any other lines."""
    text = ""
    for name, version, more in entries:
        text += f'[[{table}]]\nname = "{name}"\nversion = "{version}"\n{more}\n'
    return text


@pytest.mark.parametrize(
    ("name", "start", "table", "key", "tests"),
    [
        (
            "poetry.lock",
            'metadata.lock-version = "2.1"\nextras.legacy = ["torch"]\n',
            "package",
            "markers",
            ("extra != 'legacy'", "extra == 'legacy'"),
        ),
        (
            "pylock.toml",
            'lock-version = "1.0"\nextras = ["legacy"]\n',
            "packages",
            "marker",
            ("'legacy' not in extras", "'legacy' in extras"),
        ),
    ],
)
def test_the_install_with_no_extras_is_checked_too(lab, name, start, table, key, tests):
    new, old = (f'{key} = "{test}"' for test in tests)
    entries = [("torch", "2.6.0", new), ("torch", "2.5.1", old), ("torchvision", "0.20.1", "")]
    report = abicheck_ops.check(lab.write(name, start + packages(table, *entries)).name)
    verdicts = {check.input: bool(check.findings) for check in report.checks}
    assert verdicts == {f"{name}[legacy]": False, f"{name}[no extras]": True}


def test_siblings_in_a_lock_of_poetry_1_are_alternatives_unless_the_project_says_which(lab):
    text = packages("package", ("tensorflow", "2.15.0", ""), ("tensorflow-cpu", "2.14.0", ""))
    path = lab.write("poetry.lock", f'{text}[metadata]\nlock-version = "2.0"')
    assert hosts(path) == [
        ("poetry.lock[tensorflow]", "tensorflow 2.15.0"),
        ("poetry.lock[tensorflow-cpu]", "tensorflow-cpu 2.14.0"),
    ]
    lines = 'tensorflow = {version = "*", platform = "darwin"}\ntensorflow-cpu = "*"'
    lab.write("pyproject.toml", f"[tool.poetry.dependencies]\n{lines}")
    assert hosts(path) == [("poetry.lock", "tensorflow-cpu 2.14.0")]


@pytest.mark.parametrize(
    ("torch", "other", "words"),
    [
        ("marker = \"sys_platform == 'darwin'\"", [], "leave out every one of its pins"),
        (
            'wheels = [{ path = "torch-2.6.0-cp311-none-macosx_11_0_arm64.whl" }]',
            [("six", "1.0", "")],
            "no wheel of torch for Linux",
        ),
    ],
)
def test_a_lock_for_macos_does_not_pass(lab, torch, other, words):
    text = 'lock-version = "1.0"\n' + packages("packages", ("torch", "2.6.0", torch), *other)
    report = abicheck_ops.check(lab.write("pylock.toml", text).name)
    assert (report.exit_status(), words in report.errors[0].message) == (2, True)
