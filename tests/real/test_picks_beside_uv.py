"""abicheck's picks for random files of ranges, held to those of `uv pip compile` on PyPI."""

import random
import re
import subprocess

import pytest

from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.inputs import HowToRead
from abicheck_ops.session import Session
from abicheck_ops.versions import only
from support.downloads import UV

pytestmark = pytest.mark.slow

FAMILIES = {
    "torch": ["torchvision", "torchaudio", "torchtext", "torchcodec", "torchao", "xformers"],
    "tensorflow": ["tensorflow-text", "tensorflow-addons", "tensorflow-io", "scann"],
}
FAMILIES["torch"] += ["fbgemm-gpu"]
FAMILIES["tensorflow"] += ["tensorflow-decision-forests", "tensorflow-compression"]


def random_file(seed, catalog):
    choose = random.Random(seed)
    framework = choose.choice(["torch", "torch", "tensorflow"])
    names = choose.sample(FAMILIES[framework], choose.randint(1, 3))
    names += [name for name in (framework, "numpy") if choose.random() < 0.6]
    choose.shuffle(names)
    lines = []
    for name in names:
        release = choose.choice(catalog.published_for(name, "x86_64")[-25:]).release
        forms = ["", "", "", f">={release.text}", f"<={release.text}", f"=={release.minor}.*"]
        lines.append(name + choose.choice(forms))
    return lines, choose.choice(["3.9", "3.10", "3.11", "3.12"])


def uvs_picks(lab, python, catalog, names):
    """Returns None if uv finds no solution among the releases that the catalog has."""
    limits = []
    for name in names:
        versions = [release.version for release in catalog.published_for(name, "x86_64")]
        limits.append(f"{name}{only(versions, versions)}")
    lab.write("limits.txt", "\n".join(limits))
    command = [*UV, "pip", "compile", "ranges.in", "-c", "limits.txt", "--only-binary", ":all:"]
    command += ["--python-version", python, "--python-platform", "x86_64-manylinux_2_39"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        assert "No solution found" in result.stderr, result.stderr
        return None
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", result.stdout, re.MULTILINE))
    return {name: pins[name] for name in names if name in pins}


DIFFERS = pytest.mark.xfail(reason="uv goes back on NumPy, where abicheck goes back on the op")
SEEDS = [pytest.param(seed, marks=[DIFFERS] if seed in (78, 187) else []) for seed in range(200)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_file_of_ranges(lab, seed):
    """A file that uv refuses has no picks, so the seed goes on to another."""
    with Session(Root(), SUPPORTED) as session:
        catalog = session.catalog
        names = ["numpy", *FAMILIES, *FAMILIES["torch"], *FAMILIES["tensorflow"]]
        for attempt in range(20):
            lines, python = random_file(f"{seed}.{attempt}", catalog)
            lab.write("ranges.in", "\n".join(lines))
            if expected := uvs_picks(lab, python, catalog, names):
                break
        how = HowToRead(python=python, architecture="x86_64")
        (stack,) = session.inputs.read_all(["ranges.in"], how, [])
    picks = {pin.name: pin.release.text for pin in stack.pins if pin.release}
    if "numpy" not in picks:  # Only a package outside the catalog asks for it.
        expected.pop("numpy", None)
    assert {name: picks[name] for name in names if name in picks} == expected, (lines, python)
