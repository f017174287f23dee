"""Real packages, installed once into a cache: $ABICHECK_TEST_CACHE or ~/.cache/abicheck-tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("ABICHECK_TEST_CACHE") or Path.home() / ".cache/abicheck-tests")
PLATFORMS = ["manylinux2014_x86_64", "manylinux_2_27_x86_64", "manylinux_2_28_x86_64"]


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


def _once(name, make):
    folder = CACHE / name.translate(str.maketrans("=<>/ ", "-__-_"))
    if not (folder / ".complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        (folder / ".complete").touch()
    return folder


def environment(python, *requirements):
    """A venv with these installed."""

    def make(folder):
        subprocess.run([python, "-m", "venv", folder], check=True)
        pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-cache-dir"]
        subprocess.run([*pip, "--no-compile", *requirements], check=True)

    return _once(f"env-{requirements[0]}", make)


def wheel(requirement, python="3.9"):
    def make(folder):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
        pip += ["--only-binary", ":all:", "--python-version", python]
        subprocess.run(
            [*pip, *(f"--platform={each}" for each in PLATFORMS), requirement], check=True
        )

    return next(_once(f"wheel-{requirement}", make).glob("*.whl"))


def unpacked(requirement, python="3.9"):
    """The wheel as `pip install --no-deps --target` would leave it."""
    archive = wheel(requirement, python)
    return _once(f"target-{requirement}", lambda to: shutil.unpack_archive(archive, to, "zip"))
