"""Explains the log of a real failure, runs the first command, and then imports it again."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

import abicheck_ops
from support import downloads, frameworks
from support.command import abicheck, abicheck_json
from support.import_suite import PROGRAMS

pytestmark = [pytest.mark.download, pytest.mark.slow]


@pytest.mark.parametrize("shows_versions", [True, False])
@pytest.mark.parametrize(
    "pins",
    [
        "tensorflow==2.14.0 tensorflow-io==0.34.0",
        "tensorflow==2.21.0 tensorflow-text==2.21.0",
        "torch==2.5.1 torchtext==0.18.0",
        "torch==2.5.1 torchvision==0.21.0",
    ],
)
def test_the_versions_that_it_names_work(lab, pins, shows_versions):
    prefix, pins = lab.root / "env", pins.split()
    program = PROGRAMS[pins[1].partition("==")[0]]
    downloads.forced_environment(prefix, downloads.need_python("3.11"), pins)
    failed = frameworks.run(prefix, program)
    assert failed.returncode
    log = "\n".join([*pins * shows_versions, failed.stderr.replace(str(prefix), "/elsewhere")])
    fixes = abicheck_ops.explain(text=log).failures[0].fixes
    if "torchvision" in pins[1] and not shows_versions:
        # Every pair of releases fails in these words, so any versions would be a guess.
        assert [fix.command.split()[1] for fix in fixes] == ["check", "catalog"]
        return
    command = next(fix.command for fix in fixes if (fix.command or "").startswith("pip install"))
    print(command)
    links = (f"--find-links={link}" for link in os.environ.get("PIP_FIND_LINKS", "").split())
    install = [*downloads.UV, *shlex.split(command), "--quiet", "--python", prefix, *links]
    subprocess.run(install, check=True)
    fixed = frameworks.run(prefix, program)
    shutil.rmtree(prefix)
    assert fixed.returncode == 0, fixed.stderr[-3000:]


def delete(pattern):
    return lambda prefix: next(prefix.glob(f"lib/*/site-packages/{pattern}")).unlink()


def for_python_3_10(name):
    def replace(prefix):
        pip, python = [*downloads.UV, "pip"], ["--quiet", "--python", prefix]
        subprocess.run([*pip, "uninstall", *python, name], check=True)
        subprocess.run([*pip, "install", *python, name, "--python-version=3.10"], check=True)

    return replace


@pytest.mark.parametrize(
    ("pins", "module", "damage"),
    [
        ("torch==2.5.1 torchvision==0.21.0", "torchvision", None),
        ("torch==2.5.1 torchtext==0.18.0", "torchtext", None),
        ("torch==2.5.1 torchaudio==2.7.1", "torchaudio", None),
        ("torch==2.5.1 torchvision==0.20.1", "torchvision", delete("torchvision/_C.so")),
        ("torch==2.5.1 nvidia-nccl-cu12==2.18.1", "torch", None),
        ("torch==2.5.1", "torch", delete("nvidia/cudnn/lib/libcudnn.so.9")),
        ("tensorflow==2.19.0 tensorflow-text==2.18.1", "tensorflow_text", None),
        ("tensorflow==2.15.0 numpy==2.1.3", "tensorflow", None),
        ("pandas==2.0.3 numpy==2.1.3", "pandas", None),
        ("pydantic-core", "pydantic_core", for_python_3_10("pydantic-core")),
    ],
)
def test_where_the_environment_is_at_hand(lab, pins, module, damage):
    prefix = lab.root / "env"
    downloads.forced_environment(prefix, downloads.need_python("3.11"), pins.split())
    if damage:
        damage(prefix)
    failed = frameworks.run(prefix, f"import {module}")
    assert failed.returncode
    text = abicheck("explain", lab.write("job.log", failed.stderr)).stdout
    print(failed.stderr[-1000:], text)

    command = re.search(r"^ +((?:uv |pip |abicheck |rm |unset |conda |/\S+python).*)", text, re.M)[
        1
    ]
    (plan,) = abicheck_json("plan", prefix, schema="plan")[1]["plans"]
    assert [command] == plan["commands"]
    subprocess.run(command, shell=True, check=True)
    fixed = frameworks.run(prefix, f"import {module}")
    shutil.rmtree(prefix)
    assert fixed.returncode == 0, fixed.stderr[-3000:]
