"""The code that starts the hook's child process, under `python -I -S`.

That Python may be the one that pip has just changed. Its site-packages is not on
the import path, since any module there could stand in for one that the standard
library tries to import. Only abicheck and its dependencies are let through.
"""

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class OwnPackages:
    def __init__(self, folders: "dict[str, str]") -> None:
        self.folders = folders

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        return PathFinder.find_spec(name, [self.folders[name]]) if name in self.folders else None


def launch(folders: str, hook: str, python: str, mode: str) -> None:
    sys.meta_path.insert(0, OwnPackages(json.loads(folders)))
    try:
        from abicheck_ops.hook.child import main
    except ImportError:
        sys.stderr.write(f"abicheck is gone, so nothing was checked; delete {hook}\n")
        return
    os._exit(main(python, mode))


if __name__ == "__main__":
    launch(*sys.argv[1:])
