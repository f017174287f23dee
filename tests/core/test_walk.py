"""The search of a folder tree."""

import os

from abicheck_ops import _core


def test_the_walk_finds_libraries_by_name_and_enters_each_folder_once(lab):
    names = ["a/x.so", "a/b/libx.so.1.2", "y.cpython-39-x86_64-linux-gnu.so"]
    for name in (*names, "a/libx.so.1-gdb.py", "a/x.so.debug", "a/._x.so", "a/x.sol", "p.whl"):
        lab.write(f"root/{name}")
    lab.write("outside/z.so")
    for link, target in {"again": "a", "up": "..", "loop": "loop", "view": "../outside"}.items():
        os.symlink(target, f"root/{link}")
    for name in ("host/include/skipped.so", "a/ghost/include/kept.so"):
        lab.write(f"root/{name}")
    found = _core.walk("root", ["host/include"])
    assert found.libraries == sorted([*names, "view/z.so", "a/ghost/include/kept.so"])
    assert found.wheels == ["p.whl"]
