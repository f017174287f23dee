"""Small random graphs of libraries, each judged by a real dlopen.

ABICHECK_GRAPHS sets how many seeds run.
"""

import os
import random

import pytest

FOLDERS = ("a", "b", "c")
SYMBOLS = ("f", "g", "h")


def search_path(rng):
    kind = rng.choice([None, "rpath", "rpath", "runpath", "runpath"])
    folders = rng.sample(FOLDERS, rng.choice([2, 3, 3]))
    return {kind: ":".join(f"$ORIGIN/../{folder}" for folder in folders)} if kind else {}


def build(lab, rng, path, needs):
    defined = [name for name in SYMBOLS if rng.random() < 0.55]
    source = "".join(f"int {name}(void) {{ return 1; }}" for name in defined)
    for name in SYMBOLS:
        if name not in defined and rng.random() < 0.4:
            weak = "__attribute__((weak))" if rng.random() < 0.2 else ""
            source += f"{weak} int {name}(void); static void *use_{name} = {name};"
    flags = [f"-Wl,--hash-style={rng.choice(['gnu', 'sysv'])}", "-Wl,--allow-shlib-undefined"]
    options = {"needs": needs, **search_path(rng)}
    if defined and rng.random() < 0.4:
        script = f"{rng.choice(['V1', 'V1', 'V2'])} {{ {'; '.join(defined)}; }};"
        return lab.versioned(path, source, script, *flags, **options)
    return lab.library(path, source, *flags, **options)


def make_graph(lab, rng):
    built = []
    for number in range(rng.randint(2, 5)):
        needs = rng.sample(built, min(len(built), rng.randint(0, 2)))
        built.append(build(lab, rng, f"{rng.choice(FOLDERS)}/lib{number}.so", needs))
    op = build(lab, rng, "a/op.so", rng.sample(built, 2))
    # Other builds of some, which shadow or replace the ones that were linked against.
    for library in rng.sample(built, rng.randint(0, 2)):
        build(lab, rng, f"{rng.choice(FOLDERS)}/{library.name}", [])
    return op


def test_verdicts_agree_with_dlopen(lab, monkeypatch):
    verdicts = []
    root = lab.root
    for seed in range(int(os.environ.get("ABICHECK_GRAPHS", "60"))):
        rng = random.Random(seed)
        lab.root = root / str(seed)
        op = make_graph(lab, rng)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(lab.root / rng.choice([*FOLDERS, "none"])))
        try:
            verdicts.append(lab.judge(op))
        except AssertionError as error:
            pytest.fail(f"seed {seed}: {error}")
    assert min(verdicts.count("loads"), verdicts.count("fails")) > len(verdicts) / 5
