"""Real packages, installed once into a cache: $ABICHECK_TEST_CACHE or ~/.cache/abicheck-tests."""

import compileall
import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.tools import lack, need

CACHE = Path(os.environ.get("ABICHECK_TEST_CACHE") or Path.home() / ".cache/abicheck-tests")
UV = [sys.executable, "-m", "uv"]
PLATFORMS = ["manylinux2014", "manylinux_2_24", "manylinux_2_27", "manylinux_2_28"]


def find_python(*versions):
    """The first of these Pythons that is running, on PATH or in pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for version in versions:
        if version == "{}.{}".format(*sys.version_info):
            return sys.executable
        programs = [
            *pyenv.glob(f"versions/{version}.*/bin/python"),
            shutil.which(f"python{version}"),
        ]
        for program in filter(None, programs):
            if subprocess.run([program, "-V"], capture_output=True, check=False).returncode == 0:
                return str(program)
    return None


def need_python(*versions):
    """As find_python, but it ends the test if there is none."""
    return find_python(*versions) or lack(f"Python {' or '.join(versions)}")


def once(name, make):
    folder = CACHE / name.translate(str.maketrans("=<>/ ", "-__-_"))
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:  # Tests run in several processes.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / ".complete").touch()
    return folder


def _suffix(python, processor):
    return f"-{python}" * (python != "3.9") + f"-{processor}" * (processor != "x86_64")


def environment(python, *requirements):
    """A venv with these installed."""

    def make(folder):
        subprocess.run([python, "-m", "venv", folder], check=True)
        pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-cache-dir"]
        subprocess.run([*pip, *requirements], check=True)

    return once(f"env-{requirements[0]}", make)


def forced_environment(folder, python, requirements):
    """Makes a venv with exactly these pins. uv links its files from a cache, so it costs little."""
    names = {requirement.partition("==")[0] for requirement in requirements}
    overrides = list(requirements)
    if {"tensorflow", "tensorflow-cpu"} & names:  # The other one would be written over it.
        overrides += [f"{name}; os_name == ''" for name in {"tensorflow", "tensorflow-cpu"} - names]
    is_old = re.search(r"tensorflow(-cpu)?==2\.1?[0-7]\.|torch==2\.[0-2]\.", " ".join(requirements))
    # Packages import these without requiring them.
    assumed = [
        "packaging",
        "setuptools<80",
        "numpy<2" if is_old and "numpy" not in names else "numpy",
    ]
    subprocess.run([*UV, "venv", "--quiet", "--python", python, folder], check=True)
    (folder / "overrides.txt").write_text("\n".join(overrides))
    install = [
        *UV,
        "pip",
        "install",
        "--quiet",
        "--python",
        folder,
        "--override",
        folder / "overrides.txt",
    ]
    links = os.environ.get("PIP_FIND_LINKS", "").split()
    subprocess.run(
        [*install, *(f"--find-links={link}" for link in links), *requirements, *assumed], check=True
    )


def conda_environment(package):
    create = [
        need("micromamba"),
        "create",
        "--yes",
        "--quiet",
        "--channel",
        "conda-forge",
        "--prefix",
    ]
    return once(f"conda-{package}", lambda to: subprocess.run([*create, to, package], check=True))


def wheel(requirement, python="3.9", processor="x86_64"):
    def make(folder):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
        pip += ["--only-binary", ":all:", "--python-version", python]
        pip += [f"--platform={each}_{processor}" for each in PLATFORMS]
        subprocess.run([*pip, requirement], check=True)

    return next(once(f"wheel-{requirement}{_suffix(python, processor)}", make).glob("*.whl"))


def compiled(requirement):
    """A pure Python wheel, unpacked, with the bytecode that saves a second at each start."""
    python = "{}.{}".format(*sys.version_info)
    archive = wheel(requirement, python)

    def make(folder):
        shutil.unpack_archive(archive, folder, "zip")
        compileall.compile_dir(folder, quiet=2)

    return once(f"compiled-{requirement}-{python}", make)


def unpacked(requirement, python="3.9", processor="x86_64"):
    """The wheel as `pip install --no-deps --target` would leave it."""
    archive = wheel(requirement, python, processor)
    return once(
        f"target-{requirement}{_suffix(python, processor)}",
        lambda to: shutil.unpack_archive(archive, to, "zip"),
    )
