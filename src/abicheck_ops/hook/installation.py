"""Writes, reads and removes the hook: one `.pth` file that holds all of its code."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.errors import InputError
from abicheck_ops.files.atomic import write_atomically
from abicheck_ops.files.programs import ask_interpreter
from abicheck_ops.files.root import Root

FORMAT = 2
_FILE_NAME = "abicheck_ops_hook.pth"
# `site` runs `.pth` files in the order of their names, so this one comes before the hook.
_UPDATE_NAME = "abicheck_ops_hook-update.pth"
_SETTINGS_LINE = "# settings: "
_PACKAGES = ("abicheck_ops", "abicheck_ops._core", "cxxfilt", "elftools", "packaging", "tomli")


class Hook(NamedTuple):
    strict: bool
    python: str  # the one that abicheck is installed in
    package: str  # abicheck's folder
    is_outdated: bool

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
    for entry in finder.of_interpreter(executable).path:
        if entry.is_site and not entry.inherited:
            return os.path.join(entry.folder, _FILE_NAME)
    raise InputError(python, "it has no site-packages folder")


def install(root: Root, path: str, strict: bool) -> None:
    site = os.path.dirname(path)
    if not root.allows(site, os.W_OK) or not root.status(site).st_mode & 0o222:
        raise InputError(site, "it is read-only, so the hook cannot be installed")
    settings = {
        "format": FORMAT,
        "strict": strict,
        "python": sys.executable,
        "package": os.path.join(package_folders()["abicheck_ops"], "abicheck_ops"),
    }
    _write(
        path,
        "# abicheck's pip hook. `abicheck hook uninstall` removes it, and so does deleting it.",
        _SETTINGS_LINE + json.dumps(settings),
        _import_line(path, strict),
    )
    _remove(_update_path(path))


def update_strict_hook(root: Root, sites: Iterable[str]) -> None:
    """Gives an outdated strict hook today's code, in a file beside it.

    A hook of format 1 starts no check unless pip has changed something, so the retry of a failed
    install would pass. The user's own file is left alone, and the update is idle without it.
    """
    for site in sites:
        path = os.path.join(site, _FILE_NAME)
        hook = read_hook(root, path)
        if hook and hook.strict and hook.is_outdated:
            _write(
                _update_path(path),
                f"# Newer code for {_FILE_NAME}. It does nothing once that file is deleted.",
                _import_line(path, True, condition=f"__import__('os').path.exists({path!a})"),
            )


def uninstall(path: str) -> bool:
    """Removes the hook, and returns whether there was one."""
    _remove(_update_path(path))
    return _remove(path)


def _update_path(path: str) -> str:
    return os.path.join(os.path.dirname(path), _UPDATE_NAME)


def _import_line(path: str, strict: bool, condition: str = "True") -> str:
    """The line that `site` runs. It arms the hook at `path` if the expression `condition` holds."""
    folders = json.dumps(package_folders())
    launcher = [sys.executable, "-I", "-S", "-B", "-c", _source("launch.py"), folders]
    # `site` prints a traceback for a line that raises, hence the try.
    guarded = (
        f"try:\n exec({_source('arm.py')!a}, scope)\n"
        f" if {condition}: scope['arm']({launcher!a}, {strict}, {path!a})\n"
        "except Exception: pass"
    )
    return (
        "import sys; {'install', 'uninstall'}.isdisjoint(getattr(sys, 'argv', ())) "
        f"or exec({guarded!a}, {{'scope': {{}}}})"
    )


def _write(path: str, *lines: str) -> None:
    write_atomically(path, "".join(f"{line}\n" for line in lines).encode("ascii"))


def _remove(path: str) -> bool:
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
        python, package = str(settings["python"]), str(settings["package"])
        return Hook(bool(settings["strict"]), python, package, settings["format"] < FORMAT)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(path, "the hook is damaged; install it again") from error


def _source(name: str) -> str:
    """A module's code without its prose, which every Python start would have to scan."""
    code = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return re.sub(r'\A""".*?"""|(?-s: +# .*)', "", code, flags=re.DOTALL).strip()


def package_folders() -> dict[str, str]:
    """The folder that each of abicheck and its dependencies is imported from."""
    folders = {}
    for name in _PACKAGES:
        spec = find_spec(name)
        if spec is None or not spec.origin:
            continue
        folder = Path(spec.origin).parent
        if spec.submodule_search_locations is not None:  # The origin is a package's __init__.py.
            folder = folder.parent
        folders[name] = str(folder)
    return folders
