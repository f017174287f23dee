"""Commands take a package from where it came from, and never from a stranger with its name."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv

import pytest
import uv

import abicheck_ops
from support.command import abicheck
from support.lab import really_runs
from support.package_index import PackageIndex
from support.tiny_host import BAD, HEADER, UP_TO_2_10, TinyHost, record
from support.tiny_torch import TinyTorch
from support.wheels import make_wheel

LOADS = "import ctypes, os, tensorflow\nctypes.CDLL(os.path.dirname(__file__) + '/op.so')"
# A build backend that needs nothing installed. Like flash-attn's, it can take a ready wheel.
BACKEND = """
import os, shutil
def build_wheel(folder, config_settings=None, metadata_directory=None):
    kind = "compiled" if os.getenv("FLASH_ATTENTION_FORCE_BUILD") == "TRUE" else "downloaded"
    (name,) = os.listdir(kind)
    shutil.copy(f"{kind}/{name}", folder)
    return name
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


class Workplace:
    """A real venv with a tiny TensorFlow, whose only index is one on this machine."""

    def __init__(self, lab, installer):
        self.lab, self.installer = lab, installer
        venv.create("env", symlinks=True)
        self.site = lab.root / "env/lib/python{}.{}/site-packages".format(*sys.version_info)
        self.host = TinyHost(lab, site=self.site)
        record(self.site, "tensorflow", "2.99.0", "tensorflow", installer=installer)
        (lab.root / "public").mkdir()
        self.index = PackageIndex(lab.root / "public")

    def run(self, command):
        variables = {name: os.environ[name] for name in ("PATH", "HOME")}
        tools = [os.path.dirname(uv.find_uv_bin()), sysconfig.get_path("scripts")]
        variables["PATH"] = ":".join([*tools, variables["PATH"]])
        variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        variables |= {"PIP_INDEX_URL": self.index.url, "PIP_CACHE_DIR": f"{self.lab.root}/cache"}
        variables |= {"UV_DEFAULT_INDEX": self.index.url, "UV_CACHE_DIR": f"{self.lab.root}/cache"}
        subprocess.run(command, shell=True, check=True, env={**variables, "UV_NO_CONFIG": "1"})

    def install(self, arguments):
        if self.installer == "uv":
            self.run(f"uv pip install --python env/bin/python --no-deps {arguments}")
        else:
            self.run(f"pip --python env/bin/python install --no-deps {arguments}")

    def wheel(self, name, folder, *op):
        """Builds a wheel of one op library into `folder`."""
        top = self.lab.root / "staging" / name.replace("-", "_")
        self.host.op(*op, at=top / "op.so")
        self.lab.write(top / "__init__.py", LOADS)
        tag = f"py3-none-linux_{os.uname().machine}"
        wheel = make_wheel(top.parent, name, tops=[top.name], tag=tag)
        (self.lab.root / folder).mkdir(parents=True, exist_ok=True)
        return shutil.move(str(wheel), self.lab.root / folder / wheel.name)

    def publish_source(self, name):
        """An sdist whose own build works, and whose ready wheel does not."""
        stem = f"{name.replace('-', '_')}-1.0"
        self.wheel(name, f"{stem}/compiled")
        self.wheel(name, f"{stem}/downloaded", *BAD)
        self.lab.write(f"{stem}/backend.py", BACKEND)
        self.lab.write(f"{stem}/pyproject.toml", PYPROJECT)
        with tarfile.open(f"public/{stem}.tar.gz", "w:gz") as archive:
            archive.add(stem)

    def imports(self, module):
        return really_runs(f"import {module}", self.site)

    def follow_the_plan(self):
        (plan,) = abicheck_ops.plan("env").plans
        assert plan.commands
        for command in plan.commands:
            self.run(command)


@pytest.fixture(params=["pip", "uv"])
def place(lab, request):
    workplace = Workplace(lab, request.param)
    yield workplace
    workplace.index.shutdown()


def everything_to_run(*paths):
    report = abicheck_ops.check(*paths)
    lines = [fix.command for finding in report.findings for fix in finding.fixes if fix.command]
    for plan in report.plans:
        lines += [*plan.commands, *plan.pins]
    return lines


def asks_for(name, lines):
    return any(re.search(rf"(^|[ ']){name}(==|'| [^@]|$)", line) for line in lines)


def note_source(folder, **noted):
    (folder / "direct_url.json").write_text(json.dumps(noted))


def test_a_damaged_private_package_is_restored_from_its_own_wheel(place):
    place.publish_source("myop")
    wheel = place.wheel("myop", "private")
    place.install(wheel)
    (place.site / "myop/op.so").unlink()  # uv links the file to its cache.
    (place.site / "myop/op.so").write_bytes(b"\x7fELF")
    assert not place.imports("myop")
    place.follow_the_plan()
    assert place.imports("myop")
    place.lab.write("pins.txt", abicheck("plan", "env", "--format", "requirements").stdout)
    place.install("-r pins.txt")
    assert "myop" not in place.index.asked


def test_a_package_from_a_private_index_gets_words_and_no_command(place):
    place.wheel("myop", "private", *BAD)
    place.install("--no-index --find-links private myop")
    assert not asks_for("myop", everything_to_run("env"))
    (place.site / "myop/op.so").unlink()
    (place.site / "myop/op.so").write_bytes(b"\x7fELF")
    assert not asks_for("myop", everything_to_run("env"))
    assert "reinstall myop from the index or folder that it came from" in abicheck("env").stdout


def test_a_package_that_would_download_a_wheel_is_really_rebuilt(place):
    place.publish_source("flash-attn")
    place.install("flash-attn")  # This also leaves the wrong wheel in the installer's cache.
    assert not place.imports("flash_attn")
    place.follow_the_plan()
    assert place.imports("flash_attn")


@pytest.mark.download
def test_a_project_is_compiled_again_though_its_build_folder_looks_fresh(place):
    lab = place.lab
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", place.site]
    subprocess.run([*install, "setuptools>=70.1"], check=True)
    place.publish_source("myop")
    lab.write("project/myop/__init__.py", LOADS.replace("'/op.so'", "'/op.abi3.so'"))
    lab.write("project/op.cpp", '#include "host.h"\nvoid Compute() { tensorflow::TinyShape({}); }')
    extension = (
        f"Extension('myop.op', ['op.cpp'], [{str(lab.root)!r}], py_limited_api=True, "
        f"extra_objects=[{str(place.host.core)!r}])"
    )
    setup = f"setup(name='myop', version='1.0', packages=['myop'], ext_modules=[{extension}])"
    lab.write("project/setup.py", f"from setuptools import Extension, setup\n{setup}")
    lab.write("host.h", f"#define LTS lts_20210324\n{HEADER}")
    place.install("--no-build-isolation ./project")
    lab.write("host.h", HEADER)  # As when the framework is upgraded.
    assert not place.imports("myop")
    place.follow_the_plan()
    assert place.imports("myop")
    assert "myop" not in place.index.asked


@pytest.mark.parametrize(
    ("noted", "ending"),
    [
        (
            {"url": "https://git.test/r", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "--no-build-isolation --force-reinstall --no-deps 'myop @ git+https://git.test/r@abc'",
        ),
        (
            {"url": "https://files.test/op.tar.gz", "archive_info": {}, "subdirectory": "py"},
            "--no-deps 'myop @ https://files.test/op.tar.gz#subdirectory=py'",
        ),
        (
            {"url": "https://files.test/myop-1.0-py3-none-any.whl?v=2", "archive_info": {}},
            "--no-cache-dir 'myop @ https://files.test/myop-1.0-py3-none-any.whl?v=2'",
        ),
    ],
)
def test_a_url_is_used_again(host, noted, ending):
    host.op().write_bytes(b"\x7fELF")
    note_source(host.own(), **noted)
    lines = everything_to_run(host.site)
    assert lines[0].endswith(ending)
    assert not asks_for("myop", lines)


@pytest.mark.parametrize(
    "text",
    [
        '{"url": "file:///gone/myop-1.0-py3-none-any.whl", "archive_info": {}}',
        '{"url": "file:///gone/myop", "dir_info": {"editable": true}}',
        '{"url": 1}',
        '{"url": "http://[", "dir_info": 1}',
        "[",
    ],
)
def test_a_source_that_is_gone_or_unreadable_gives_no_command(host, text):
    host.op().write_bytes(b"\x7fELF")
    (host.own() / "direct_url.json").write_text(text)
    assert everything_to_run(host.site) == []
    assert ("from /gone/myop" in abicheck(host.site).stdout) == ("gone" in text)


def test_a_project_under_setup_py_develop_is_rebuilt_in_place(lab, prefix_host):
    project = lab.write("project/setup.py").parent
    prefix_host.op(*BAD, at=project / "src/myop/op.so")
    lab.write("project/src/myop/__init__.py", LOADS)
    lab.write("project/src/myop.egg-info/PKG-INFO", "Name: myop\nVersion: 1.0\n")
    lab.write(prefix_host.site / "easy-install.pth", f"{project}/src\n")
    lines = everything_to_run("env")
    assert lines[0].endswith(f"--editable {project}")
    assert not asks_for("myop", lines)


def test_a_prebuilt_wheel_with_a_plain_linux_tag_is_not_rebuilt(host):
    """sgl-kernel's wheels have that tag inside, and it has no source on PyPI."""
    host.op(**UP_TO_2_10)
    (host.own() / "WHEEL").write_text("Tag: cp310-abi3-linux_x86_64\n")
    assert not asks_for("myop", everything_to_run(host.site))
    pins = abicheck("plan", host.site, "--format", "requirements").stdout.splitlines()
    assert pins[-1].startswith("# myop==1.0 stays")


def test_a_private_dependency_is_not_chosen_again_by_name(host):
    host.op(**UP_TO_2_10)
    host.own(requires=["helper"])
    record(host.site, "helper", "2.18", requires=["tensorflow>=2.18"])
    assert not asks_for("helper", everything_to_run(host.site))
    assert "The requirements of helper rule this out" in abicheck("plan", host.site).stdout


@pytest.mark.parametrize("name", ["tensorflow", "acme-flow"])
def test_a_framework_is_restored_from_its_own_wheel(lab, name):
    host = TinyHost(lab, name=None)
    folder = record(host.site, name, "2.99.0", "tensorflow")
    host.core.write_bytes(b"\x7fELF")
    assert asks_for(name, everything_to_run(host.site)) == (name == "tensorflow")
    wheel = lab.write("own.whl")
    note_source(folder, url=wheel.as_uri(), archive_info={})
    lines = everything_to_run(host.site)
    assert lines[0].endswith(f"--no-cache-dir {wheel}")
    assert not asks_for(name, lines)


def test_a_private_requirement_of_a_framework_is_not_asked_for(lab):
    torch = TinyTorch(lab)
    (metadata,) = torch.site.glob("torch-*/METADATA")
    metadata.write_text(metadata.read_text().replace("nvidia-nccl-cu13", "acme-nccl"))
    shutil.rmtree(torch.site / "nvidia/nccl")
    assert not asks_for("acme-nccl", everything_to_run(torch.site))
    assert "install acme-nccl==" in abicheck(torch.site).stdout


def test_a_lock_files_paths_and_urls_are_not_turned_into_names(lab):
    lines = ["torch==2.5.1", "torchvision==0.21.0", "myop @ file:///w/myop-1.0-py3-none-any.whl"]
    lab.write("requirements.txt", "\n".join([*lines, "-e git+https://git.test/r#egg=other"]))
    found = everything_to_run("requirements.txt")
    assert asks_for("torchvision", found)
    assert not asks_for("(myop|other)", found)


@pytest.mark.parametrize(
    ("module", "start"),
    [
        ("flash_attn_2_cuda", "FLASH_ATTENTION_FORCE_BUILD=TRUE pip install --no-cache-dir"),
        ("selective_scan_cuda", "MAMBA_FORCE_BUILD=TRUE"),
        ("causal_conv1d_cuda", "CAUSAL_CONV1D_FORCE_BUILD=TRUE"),
        ("sgl_kernel/common_ops", None),
    ],
)
@pytest.mark.parametrize("symbol", ["_ZN3c104cuda9SetDeviceEi", "own_kernel"])
def test_explain_rebuilds_only_what_has_a_source(module, start, symbol):
    log = f"ImportError: /v/site-packages/{module}.abi3.so: undefined symbol: {symbol}"
    (failure,) = abicheck_ops.explain(text=log).failures
    commands = [fix.command for fix in failure.fixes if "pip" in (fix.command or "")]
    assert [command[: len(start or "")] for command in commands] == ([start] if start else [])
    assert start or not any("build folder" in fix.text for fix in failure.fixes)
