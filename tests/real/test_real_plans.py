"""Breaks real environments, runs the plan's commands once with real pip, and runs the ops."""

import os
import random
import shutil
import subprocess

import pytest

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.frameworks.supported import SUPPORTED
from support import downloads, frameworks
from support.command import abicheck, abicheck_json
from support.import_suite import PROGRAMS

pytestmark = [pytest.mark.download, pytest.mark.slow]

# Byte code would double pip's time, and a machine's own constraints are no part of the test.
QUICK_PIP = {"PIP_COMPILE": "0", "PIP_CONSTRAINT": os.devnull, "PIP_NO_CACHE_DIR": "1"}
PROGRAMS = {
    **PROGRAMS,
    "vllm": "import vllm",
    "torch-c-dlpack-ext": "import torch_c_dlpack_ext",
    "torch-scatter": "import torch, torch_scatter as s; "
    "s.scatter_max(torch.ones(2), torch.tensor([0, 0]))",
}


@pytest.fixture
def prefix(lab):
    yield lab.root / "env"
    shutil.rmtree(lab.root / "env")


def uv_install(prefix, *arguments):
    links = (f"--find-links={link}" for link in os.environ.get("PIP_FIND_LINKS", "").split())
    install = [*downloads.UV, "pip", "install", "--quiet", "--python", prefix]
    subprocess.run([*install, *links, *arguments], check=True)


def make(prefix, python, pins, *later):
    """Installs the pins, then each later list. uv is quicker, but pip is given the credit."""
    downloads.forced_environment(prefix, downloads.need_python(python), pins)
    for arguments in (["pip", "wheel"], *later):
        uv_install(prefix, *arguments)
    for path in prefix.glob("lib/*/site-packages/*.dist-info/INSTALLER"):
        path.write_text("pip\n")


def fix(prefix, pins):
    """Returns the plan, once it is seen to work."""
    assert abicheck(prefix, "--fail-on=warning").returncode == 1
    status, report = abicheck_json("plan", prefix, schema="plan")
    (plan,) = report["plans"]
    print(plan)
    assert status == 0
    for command in plan["commands"]:
        assert "python" in command.partition(" -m pip ")[0]
        subprocess.run(command, shell=True, check=True, env={**os.environ, **QUICK_PIP})
    after = abicheck(prefix)
    assert after.returncode == 0, after.stdout
    assert abicheck("plan", prefix).stdout.startswith("nothing to do")
    # Two packages may register one protobuf file, so each gets a process of its own.
    for name in (pin.partition("==")[0] for pin in pins[1:]):
        ran = frameworks.run(prefix, f"{PROGRAMS[name]}; import os; os._exit(0)")
        assert ran.returncode == 0, ran.stderr[-3000:]
    return plan


SIX = (
    "tensorflow==2.14.0 tensorflow-text==2.14.0 tensorflow-io==0.35.0 tensorflow-addons==0.22.0 "
    "tensorflow-decision-forests==1.6.0 dm-reverb==0.14.0 tensorflow-compression==2.14.1"
)
FOUR = "tensorflow==2.22.1 tensorflow-text==2.22.0 scann==1.4.2 deepmd-kit==3.2.0"


@pytest.mark.parametrize(
    ("python", "pins", "later"),
    [
        pytest.param("3.11", SIX, "tensorflow==2.18.0", id="six packages, after an upgrade"),
        pytest.param("3.11", FOUR, "", id="packages for three releases"),
        pytest.param("3.9", "tensorflow-cpu==2.18.0 tensorflow-io==0.31.0", "", id="NumPy 2"),
        pytest.param(
            "3.11",
            "tensorflow-cpu==2.18.0 tensorflow-decision-forests==1.8.1",
            "",
            id="a new dependency",
        ),
        pytest.param(
            "3.11", "torch==2.5.1 torchvision==0.20.1 torchaudio==2.6.0", "", id="a healthy one"
        ),
        pytest.param("3.11", "torch==2.5.1 torchaudio==2.11.1", "", id="an open range"),
        pytest.param(
            "3.9", "tensorflow==2.10.0 sagemaker-tensorflow==2.10.0.1.16.0", "", id="the README's"
        ),
    ],
)
def test_the_plan_fixes(prefix, python, pins, later):
    make(prefix, python, pins.split(), *filter(None, [later.split()]))
    fix(prefix, pins.split())


def test_a_requirement_that_admits_releases_which_do_not_fit(prefix):
    make(prefix, "3.10", ["torch==2.0.1"], ["--no-deps", "vllm==0.2.2"])
    fix(prefix, ["torch==2.0.1", "vllm", "xformers"])


def test_the_one_change_is_undone_though_a_package_has_no_library_for_that_release(prefix):
    """On 2.10, torch-c-dlpack-ext opens none, since torch has what it would add."""
    pins = [
        "torch==2.10.0",
        "torchvision==0.25.0",
        "torchaudio==2.10.0",
        "torch-c-dlpack-ext==0.1.5",
    ]
    make(prefix, "3.11", pins, ["packaging", "torch==2.9.1"])
    assert fix(prefix, pins)["pins"][0] == "torch==2.10.0"


def test_a_package_that_was_built_from_source_is_built_again(prefix, monkeypatch):
    for name, value in (("FORCE_ONLY_CPU", "1"), ("CXXFLAGS", "-O0"), ("MAX_JOBS", "2")):
        monkeypatch.setenv(name, value)
    build = ["--no-build-isolation", "--no-cache", "torch-scatter==2.1.2"]
    make(prefix, "3.11", ["torch==2.2.2"], build, ["torch==2.5.1"])
    plan = fix(prefix, ["torch==2.5.1", "torch-scatter"])
    assert "torch==2.5.1" in plan["pins"]


HOSTS = {
    "tensorflow": ["2.14.0", "2.15.0", "2.16.2", "2.18.0", "2.19.0", "2.20.0"],
    "torch": ["2.2.2", "2.5.1", "2.6.0"],
}
PACKAGES = {
    "tensorflow": "tensorflow-text tensorflow-io tensorflow-decision-forests dm-reverb scann",
    "torch": "torchvision torchaudio torchtext xformers fbgemm-gpu-cpu",
}


def random_environment(seed):
    """A healthy environment, and the installs that break it. So a plan always exists.

    The framework changes, or one package does, or both do.
    """
    choose, catalog = random.Random(seed), Catalog(SUPPORTED)
    framework = "torch" if seed % 3 == 0 else "tensorflow"
    name = framework if framework == "torch" else choose.choice([framework, "tensorflow-cpu"])

    def newest_for(package, version):
        fitting = [
            release.version
            for release in catalog.published(package)
            if version in release.fits.get(name, ())
            and release.architecture == "x86_64"
            and release.installs_on(["3.11"], None)
            and not release.is_yanked
            and version.startswith(tuple(release.built_for.values()) or "")
        ]
        return f"{package}=={fitting[-1]}" if fitting else None

    while True:
        first, second, third = choose.sample(HOSTS[framework], 3)
        packages = choose.sample(PACKAGES[framework].split(), choose.randint(1, 3))
        pins = [newest_for(package, first) for package in packages]
        stray = newest_for(packages[0], third)
        if all(pins) and stray:
            moved, replaced = [f"{name}=={second}"], ["--no-deps", stray]
            return [f"{name}=={first}", *pins], choose.choice(
                [[moved], [replaced], [moved, replaced]]
            )


@pytest.mark.parametrize("seed", range(20))
def test_a_random_broken_environment_is_fixed_in_one_round(prefix, seed):
    pins, later = random_environment(seed)
    print(pins, later)
    make(prefix, "3.11", pins, *later)
    fix(prefix, pins)
