"""scripts/update_neutral.py, on a folder of empty wheels."""

import json
import subprocess
import sys

import pytest

from support.command import ROOT
from support.wheels import make_wheel


def publish(lab, name, version, *requires):
    make_wheel(lab.root / "site", name, version, tops=[], requires=requires)


def update(lab):
    lab.write("data/neutral.json", "{}")
    script = ROOT / "scripts/update_neutral.py"
    subprocess.run([sys.executable, script, "--data", "data", "dist"], check=True)
    return json.loads((lab.root / "data/neutral.json").read_text())


@pytest.mark.parametrize(
    ("requirement", "entry"),
    [
        ("torch>=2,!=2.0.1", {"torch": ">=1.0"}),
        ("torch~=2.1", {"torch": None}),
        ("torch<2; extra == 'test'", {}),
        ("torch<2; sys_platform == 'win32'", {}),
        ("torch<2; python_version < '3.10'", {"torch": None}),
        ("numpy<2", {"numpy": None}),
        ("numpy<2.3", {"numpy": ">=1.0"}),
        ("tensorflow", {"numpy": None, "tensorflow": ">=1.0"}),
        ("torch>=1.*.bad", None),
    ],
)
def test_only_an_upper_bound_on_linux_holds_a_pick_back(lab, requirement, entry):
    publish(lab, "tool", "1.0", requirement)
    assert update(lab).get("tool") == entry


def test_the_range_starts_after_the_last_release_with_a_cap(lab):
    publish(lab, "tool", "1.8", "torch")
    publish(lab, "tool", "1.9", "torch<2")
    publish(lab, "tool", "1.10", "torch")
    assert update(lab) == {"tool": {"torch": ">=1.10"}}


def test_a_dependency_counts_and_is_unknown_without_its_wheel(lab):
    publish(lab, "tool", "1.0", "base<2")
    publish(lab, "tool", "1.1", "base[fast]")
    assert update(lab) == {}
    publish(lab, "base", "1.0", "numpy<2")
    publish(lab, "base", "2.0", "numpy", "tool", "torch<2; extra == 'fast'")
    assert update(lab)["tool"] == {"numpy": ">=1.1", "torch": None}
