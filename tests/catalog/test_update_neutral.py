"""scripts/update_neutral.py, on an index of empty wheels."""

import json
import subprocess
import sys

import pytest

from support.command import ROOT
from support.package_index import PackageIndex
from support.wheels import make_wheel

UNKNOWN = {"numpy": None, "tensorflow": None, "torch": None}


@pytest.fixture
def index(lab):
    lab.write("data/neutral.json", "{}")
    with PackageIndex(lab.root / "dist") as server:
        yield server
        server.shutdown()


def publish(lab, name, version, *requires):
    make_wheel(lab.root / "site", name, version, tops=[], requires=requires)


def update(lab, index, *names):
    options = ["--data", "data", "--cache", "cache", "--index-url", index.url]
    subprocess.run(
        [sys.executable, ROOT / "scripts/update_neutral.py", *options, *names], check=True
    )
    return json.loads((lab.root / "data/neutral.json").read_text())


@pytest.mark.parametrize(
    ("requirement", "entry"),
    [
        ("torch>=2,!=2.0.1", {}),
        ("torch~=2.1", {"torch": None}),
        ("torch<2; extra == 'test'", {}),
        ("torch<2; sys_platform == 'win32'", {}),
        ("torch<2; python_version < '3.9'", {"torch": None}),
        ("numpy<2", {"numpy": None}),
        ("numpy<2.3", {"numpy": ">=1.0"}),
        ("tensorflow", {"numpy": None}),
        ("torch>=1.*.bad", UNKNOWN),
    ],
)
def test_only_an_upper_bound_on_linux_holds_a_pick_back(lab, index, requirement, entry):
    publish(lab, "tool", "1.0", requirement)
    assert update(lab, index, "tool") == {"tool": entry}


def test_the_range_starts_after_the_last_release_with_a_cap(lab, index):
    publish(lab, "tool", "1.8", "torch")
    publish(lab, "tool", "1.9", "torch<2")
    publish(lab, "tool", "1.10", "torch")
    assert update(lab, index, "tool") == {"tool": {"torch": ">=1.10"}}


def test_a_dependency_counts_and_is_unknown_until_it_is_listed(lab, index):
    publish(lab, "base", "1.0", "numpy<2")
    publish(lab, "base", "2.0", "numpy", "tool")
    publish(lab, "tool", "1.0", "base<2")
    publish(lab, "tool", "1.1", "base")
    assert update(lab, index, "tool") == {"tool": UNKNOWN}
    assert index.asked == {"tool"}
    assert update(lab, index, "base") == {"base": {"numpy": ">=2.0"}, "tool": {"numpy": ">=1.1"}}
