"""Real uv, Poetry, PDM and Pipenv lock a project and install it. The pins must be what they did.

The packages are empty wheels on two indexes on this machine.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions

import pytest
from uv import find_uv_bin

from abicheck_ops.environments.stack import Target
from abicheck_ops.files.root import Root
from abicheck_ops.pins.reading import pins_for, read_locks
from abicheck_ops.versions import normalise
from support import downloads
from support.package_index import PackageIndex
from support.wheels import make_wheel

PYTHON = "{}.{}".format(*sys.version_info)
HERE = Target(os.uname().machine, (PYTHON,))
MAIN_INDEX = {
    "core==1.0": [],
    "core==2.0": [],
    "middle==1.0": [
        "leaf; sys_platform == 'linux'",
        "mac-only; sys_platform == 'darwin'",
        "speedup; extra == 'fast'",
        "unasked; extra == 'other'",
    ],
    "engine==1.0": [],
    "engine-cpu==1.0": [],
    "kernel==1.0": [],
    **{f"{name}==1.0": [] for name in ("leaf", "mac-only", "speedup", "unasked", "lint", "plot")},
}
SECOND_INDEX = {"kernel==1.0+cpu": []}

PROJECT = f"""[project]
name = "job"
version = "1"
requires-python = ">=3.9"
dependencies = [
    "middle[fast]",
    "core==1.0; python_version < '{PYTHON}'",
    "core==2.0; python_version >= '{PYTHON}'",
    "mac-only; sys_platform == 'darwin'",
    "kernel",
]
"""


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    servers = []
    for releases in (MAIN_INDEX, SECOND_INDEX):
        folder = tmp_path_factory.mktemp("index")
        for release, requires in releases.items():
            name, version = release.split("==")
            provided = "".join(f"\nProvides-Extra: {extra}" for extra in ("fast", "other"))
            options = {"tag": "py3-none-any", "requires": requires, "python": f">=3{provided}"}
            make_wheel(folder / "site", name, version, tops=[], **options)
        servers.append(PackageIndex(folder / "dist"))
    yield [server.url.rstrip("/") for server in servers]
    for server in servers:
        server.shutdown()


class Tool:
    """Runs a tool in the working directory, on its .venv, with no user's settings."""

    def __init__(self, requirement=None):
        self._command = [find_uv_bin()]
        if requirement:
            prefix = downloads.environment(sys.executable, requirement)
            self._command = [prefix / "bin" / re.match(r"\w+", requirement)[0]]
        self._make_environment()

    def _make_environment(self):
        shutil.rmtree(".venv", ignore_errors=True)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)

    def run(self, arguments):
        variables = {
            "PATH": f"{os.path.abspath('.venv/bin')}:{os.defpath}",
            "HOME": os.path.abspath("home"),
            "VIRTUAL_ENV": os.path.abspath(".venv"),
            "LANG": "C.UTF-8",
            "POETRY_KEYRING_ENABLED": "false",
            "PDM_CHECK_UPDATE": "false",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        command = [*self._command, *arguments.split()]
        result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def installs(self, arguments):
        self._make_environment()
        self.run(arguments)
        found = distributions(path=[f".venv/lib/python{PYTHON}/site-packages"])
        return {normalise(each.metadata["Name"]): each.version for each in found}


def pins_in(path):
    """Returns the pins of each set of extras, by their names."""
    found = {}
    for label, lock in read_locks(Root(), path).items():
        pins = pins_for(lock, HERE)
        found[label] = {pin.name: pin for pin in pins}
        assert len(found[label]) == len(pins) or not lock.is_locked
    return found


def assert_agree(tool, lock, manifest, commands, second_index):
    """`commands` has, for each Stack that there must be, the tool's command that installs it."""
    locked, declared = pins_in(lock), pins_in(manifest)
    assert locked.keys() == declared.keys() == commands.keys()
    for label, command in commands.items():
        installed = tool.installs(command)
        assert {name: pin.release.text for name, pin in locked[label].items()} == installed, label
        # The rest is what `middle` brings in.
        assert declared[label].keys() == installed.keys() - {"leaf", "speedup"}, label
        for name, pin in declared[label].items():
            assert installed[name] in pin.versions
        if installed["kernel"] == "1.0+cpu":
            for pins in (locked, declared):
                assert list(pins[label]["kernel"].indexes) == [second_index]
        assert not locked[label]["kernel"].command.resolves


def test_uv(lab, indexes):
    lab.write(
        "pyproject.toml",
        f"""{PROJECT}
[project.optional-dependencies]
cpu = ["engine-cpu", "kernel"]
gpu = ["engine"]
plots = ["plot"]

[dependency-groups]
dev = [{{ include-group = "style" }}]
style = ["lint"]

[tool.uv]
conflicts = [[{{ extra = "cpu" }}, {{ extra = "gpu" }}]]
sources.kernel = [{{ index = "second", extra = "cpu" }}]
index = [
    {{ name = "second", url = "{indexes[1]}", explicit = true }},
    {{ url = "{indexes[0]}", default = true }},
]
""",
    )
    uv = Tool()
    uv.run("lock")
    commands = {
        "cpu": "sync --extra cpu --extra plots",
        "gpu": "sync --extra gpu --extra plots",
        "without cpu or gpu": "sync --extra plots",
        "no extras": "sync",
    }
    assert_agree(uv, "uv.lock", "pyproject.toml", commands, indexes[1])
    assert pins_in("uv.lock")["cpu"]["kernel"].wheels == ("kernel-1.0+cpu-py3-none-any.whl",)
    assert pins_in("uv.lock")["cpu"]["middle"].needs == ("leaf", "mac-only")


def test_an_extra_of_uvs_that_includes_one_side_of_a_conflict_goes_with_that_side(lab, indexes):
    extras = 'cpu = ["engine-cpu"]\ngpu = ["engine"]\nall = ["job[gpu]", "plot"]'
    settings = 'conflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]'
    settings += f'\nindex = [{{ url = "{indexes[0]}", default = true }}]'
    text = f"{PROJECT}[project.optional-dependencies]\n{extras}\n[tool.uv]\n{settings}"
    lab.write("pyproject.toml", text)
    uv = Tool()
    uv.run("lock")
    installs = [uv.installs(f"sync --extra {extra}").keys() for extra in ("cpu", "all")]
    for path in ("uv.lock", "pyproject.toml"):
        stacks = list(pins_in(path).values())[:2]
        assert [{*pins, "leaf", "speedup"} for pins in stacks] == installs


def poetry_sources(indexes):
    return f"""
[[tool.poetry.source]]
name = "main"
url = "{indexes[0]}"

[[tool.poetry.source]]
name = "second"
url = "{indexes[1]}"
priority = "explicit"
"""


@pytest.mark.download
def test_poetry(lab, indexes):
    lab.write(
        "pyproject.toml",
        PROJECT.replace('"kernel",', '"kernel", "engine-cpu; extra != \'gpu\'",')
        + f"""
[project.optional-dependencies]
gpu = ["engine"]
plots = ["plot"]

[tool.poetry]
package-mode = false
dependencies.kernel = {{ source = "second" }}
group.dev.dependencies.lint = "^1.0"
{poetry_sources(indexes)}""",
    )
    poetry = Tool("poetry>=2.1")
    poetry.run("lock")
    commands = {
        "gpu": "install --all-extras",
        "without gpu": "install --extras plots",
        "no extras": "install",
    }
    assert_agree(poetry, "poetry.lock", "pyproject.toml", commands, indexes[1])


@pytest.mark.download
@pytest.mark.parametrize("release", ["poetry>=2.1", "poetry==1.8.5"])
def test_poetrys_own_tables(lab, indexes, release):
    lab.write(
        "pyproject.toml",
        f"""[tool.poetry]
package-mode = false

[tool.poetry.dependencies]
python = "^3.9"
middle = {{ version = "~1.0", extras = ["fast"] }}
core = [{{ version = "^1", python = "<{PYTHON}" }}, {{ version = "^2", python = ">={PYTHON}" }}]
engine = {{ version = "*", platform = "darwin" }}
engine-cpu = {{ version = "*", markers = "sys_platform == 'linux'" }}
kernel = [
    {{ version = "1.0", platform = "darwin", source = "main" }},
    {{ version = "1.0+cpu", platform = "linux", source = "second" }},
]
plot = {{ version = "1.*", optional = true }}

[tool.poetry.extras]
plots = ["plot"]

[tool.poetry.group.dev.dependencies]
lint = ">=1, <2"
{poetry_sources(indexes)}""",
    )
    poetry = Tool(release)
    poetry.run("lock")
    assert_agree(poetry, "poetry.lock", "pyproject.toml", {"": "install --all-extras"}, indexes[1])


@pytest.mark.download
def test_pdm(lab, indexes):
    lab.write(
        "pyproject.toml",
        PROJECT.replace(">=3.9", f">={PYTHON}")
        + f"""
[project.optional-dependencies]
cpu = ["engine-cpu"]
gpu = ["engine"]

[dependency-groups]
dev = ["lint"]

[tool.pdm]
distribution = false
source = [
    {{ name = "pypi", url = "{indexes[0]}" }},
    {{ name = "second", url = "{indexes[1]}", include_packages = ["kern*"] }},
]
""",
    )
    pdm = Tool("pdm[locked]>=2.20")
    pdm.run("lock --group :all")
    assert pins_in("pdm.lock")["cpu"]["middle"].needs == ("leaf", "mac-only", "speedup")
    commands = {"cpu": "sync -G cpu", "gpu": "sync -G gpu", "no extras": "sync -G dev"}
    assert_agree(pdm, "pdm.lock", "pyproject.toml", commands, indexes[1])


@pytest.mark.download
def test_pipenv(lab, indexes):
    lab.write(
        "Pipfile",
        f"""source = [
    {{ name = "main", url = "{indexes[0]}", verify_ssl = false }},
    {{ name = "second", url = "{indexes[1]}", verify_ssl = false }},
]

[packages]
middle = {{ version = "*", extras = ["fast"] }}
core = "<2"
kernel = {{ version = "==1.0+cpu", index = "second" }}
mac-only = {{ version = "*", sys_platform = "== 'darwin'" }}

[dev-packages]
lint = {{ version = "*", markers = "os_name == 'posix'" }}
core = "<2"

[plots]
plot = "*"

[requires]
python_version = "{PYTHON}"
""",
    )
    pipenv = Tool("pipenv>=2024")
    pipenv.run("lock")
    commands = {"": "sync --categories packages,dev-packages,plots"}
    assert_agree(pipenv, "Pipfile.lock", "Pipfile", commands, indexes[1])


def test_what_pip_and_uv_list_is_what_is_installed(lab, indexes):
    uv = Tool()
    installed = uv.installs(
        f"pip install middle kernel --default-index {indexes[0]} -f {indexes[1]}/kernel/"
    )
    assert installed == {"kernel": "1.0+cpu", "leaf": "1.0", "middle": "1.0"}
    outputs = [uv.run(f"pip {words}") for words in ("list", "list --format=json", "freeze")]
    site = f".venv/lib/python{PYTHON}/site-packages"
    for words in ("list", "list -v", "list --format=json", "list --format=freeze", "freeze"):
        command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *words.split()]
        outputs.append(subprocess.check_output([*command, "--path", site], text=True))
    for output in outputs:
        lab.write("listed.txt", output)
        pins = pins_in("listed.txt")[""]
        assert {name: pin.release.text for name, pin in pins.items()} == installed, output


@pytest.mark.parametrize(
    "lines",
    [
        ["-i {main}", "kernel --index-url {second}"],
        ["-i {second}", "-i {main}", "kernel"],
        ["-i {main}", "--extra-index-url {second}", "kernel"],
        ["--extra-index-url {second}", "-i {main}", "kernel"],
        ["-i {main}", "--extra-index-url ${{SECOND}}", "kernel"],
        ["-i {main}", "--no-binary kernel", "kernel"],
        ["-i {main}", "--no-binary kernel", "--only-binary :all:", "kernel"],
        ["-i {main}", "--only-binary :all:", "--no-binary kernel", "kernel"],
        ["-i {main}", "--no-binary :all:", "--only-binary kernel", "kernel"],
        ["-i {main}", "--no-binary :all:", "--no-binary :none:", "kernel"],
        ["-i {main}", "--no-binary kernel", "--only-binary :none:", "kernel"],
    ],
    ids=" | ".join,
)
def test_options_mean_what_they_do_to_pip(lab, indexes, monkeypatch, lines):
    """No index has a source archive, so pip finds nothing for a pin that it must build."""
    monkeypatch.setenv("SECOND", indexes[1])
    lab.write("requirements.txt", "\n".join(lines).format(main=indexes[0], second=indexes[1]))
    command = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "download"]
    command += ["--no-cache-dir", "--dest=got", "-r", "requirements.txt"]
    variables = {"SECOND": indexes[1], "PIP_CONFIG_FILE": os.devnull}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    pin = pins_in("requirements.txt")[""]["kernel"]
    assert f"Looking in indexes: {', '.join(pin.indexes)}\n" in result.stdout
    assert result.returncode == int(pin.is_built), result.stderr
