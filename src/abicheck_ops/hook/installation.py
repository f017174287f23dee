"""Writes, reads and removes the hook: one `.pth` file that holds all of its code."""

from __future__ import annotations

import json
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from abicheck_ops.errors import InputError
from abicheck_ops.inputs.finder import EnvironmentFinder
from abicheck_ops.root.atomic import write_atomically
from abicheck_ops.root.interpreters import ask_interpreter
from abicheck_ops.root.root import Root

FORMAT = 1
_FILE_NAME = "abicheck_ops_hook.pth"
_SETTINGS_LINE = "# settings: "
_PACKAGES = ("abicheck_ops", "abicheck_ops._core", "cxxfilt", "elftools", "packaging", "tomli")


class Hook(NamedTuple):
    strict: bool
    python: str  # the one that abicheck is installed in
    package: str  # abicheck's folder

    def can_run(self, root: Root) -> bool:
        return root.is_file(self.python) and root.is_folder(self.package)


def hook_path(root: Root, python: str | None) -> str:
    """Where the hook goes for a Python, its prefix, or the active environment."""
    finder = EnvironmentFinder(root)
    if python is None:
        python = finder.active.interpreter or "python3"
    elif root.is_folder(python):
        python = os.path.join(python, "bin", "python")
    executable, version = ask_interpreter(python)
    if version < (3, 8):
        raise InputError(python, "the hook needs Python 3.8 or later")
    entries = finder.of_interpreter(executable).path
    sites = [entry.folder for entry in entries if entry.is_site and not entry.inherited]
    if not sites:
        raise InputError(python, "it has no site-packages folder")
    return os.path.join(sites[0], _FILE_NAME)


def install(root: Root, path: str, strict: bool) -> None:
    site = os.path.dirname(path)
    if not root.allows(site, os.W_OK) or not root.status(site).st_mode & 0o222:
        raise InputError(site, "it is read-only, so the hook cannot be installed")
    folders = package_folders()
    launcher = [sys.executable, "-I", "-S", "-B", "-c", _source("launch.py"), json.dumps(folders)]
    # `site` prints a traceback for a line that raises, hence the try.
    guarded = (
        f"try:\n exec({_source('arm.py')!a}, scope)\n"
        f" scope['arm']({launcher!a}, {strict}, {path!a})\n"
        "except Exception: pass"
    )
    settings = {
        "format": FORMAT,
        "strict": strict,
        "python": sys.executable,
        "package": os.path.join(folders["abicheck_ops"], "abicheck_ops"),
    }
    lines = (
        "# abicheck's pip hook. `abicheck hook uninstall` removes it, and so does deleting it.",
        _SETTINGS_LINE + json.dumps(settings),
        "import sys; {'install', 'uninstall'}.isdisjoint(getattr(sys, 'argv', ())) "
        f"or exec({guarded!a}, {{'scope': {{}}}})",
    )
    write_atomically(path, "".join(f"{line}\n" for line in lines).encode("ascii"))


def uninstall(path: str) -> bool:
    """Whether there was a hook to remove."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise InputError(path, f"cannot be removed: {error.strerror}") from error
    return True


def read_hook(root: Root, path: str) -> Hook | None:
    if not root.exists(path):
        return None
    match = re.search(f"^{_SETTINGS_LINE}(.*)", root.read_text(path), re.MULTILINE)
    try:
        settings = json.loads(match[1] if match else "")
        return Hook(bool(settings["strict"]), str(settings["python"]), str(settings["package"]))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(path, "the hook is damaged; install it again") from error


def _source(name: str) -> str:
    """A module's code without its prose, which every Python start would have to scan."""
    code = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return re.sub(r'\A""".*?"""|(?-s: +# .*)', "", code, flags=re.DOTALL).strip()


def package_folders() -> dict[str, str]:
    """The folder that each of abicheck and its dependencies is imported from."""
    specs = ((name, find_spec(name)) for name in _PACKAGES)
    return {
        name: str(Path(spec.origin).parents[spec.submodule_search_locations is not None])
        for name, spec in specs
        if spec and spec.origin
    }
