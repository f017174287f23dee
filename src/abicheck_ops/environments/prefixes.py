"""Where the Pythons of a prefix keep their packages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from abicheck_ops.files.root import Root

SITE_IN_PREFIX = re.compile(r"(.*?)/lib(?:64)?/(python[\d.]+t?)/(?:site|dist)-packages(?=/|$)")
_VERSIONED = re.compile(r"python\d\.\d+t?")


def sites_of(root: Root, prefix: str, python: str | None = None) -> list[str]:
    """Returns the site folders of a prefix, in import order: those of one Python, or of all.

    `python` is the name of its folder under lib/, such as `python3.11` or `python3.14t`.
    """
    by_real_path: dict[str, str] = {}
    for site in _possible_sites(root, prefix):
        if python is not None and not _is_used_by(python, root, prefix, site):
            continue
        if not root.is_folder(site):
            continue
        real_path = root.real_path(site)
        if real_path not in by_real_path or not _is_alias(root, site):
            by_real_path[real_path] = site
    return list(by_real_path.values())


def _possible_sites(root: Root, prefix: str) -> Iterator[str]:
    for lib in ("local/lib64", "local/lib", "lib64", "lib"):
        folder = os.path.join(prefix, lib)
        pythons = [name for name in root.list_folder(folder) if name.startswith("python")]
        for python in sorted(pythons, key=lambda name: (name != "python3", name)):
            yield os.path.join(folder, python, "site-packages")
            yield os.path.join(folder, python, "dist-packages")


def _is_alias(root: Root, site: str) -> bool:
    """Whether a link leads to a site: a venv's lib64, or conda's python3.1 for python3.11."""
    python_folder = os.path.dirname(site)
    return root.is_link(os.path.dirname(python_folder)) or root.is_link(python_folder)


def _python_of_site(site: str) -> str:
    return os.path.basename(os.path.dirname(site))


def _pythons_of(root: Root, prefix: str) -> set[str]:
    return set(map(_python_of_site, sites_of(root, prefix)))


def _is_used_by(python: str, root: Root, prefix: str, site: str) -> bool:
    """Whether a Python of this prefix imports from a site folder."""
    if _python_of_site(site) not in (python, "python3"):
        return False
    if not site.startswith(os.path.join(prefix, "local/")) or site.endswith("dist-packages"):
        return True
    # Fedora's Python imports from local/ too, but Debian's only from its dist-packages there.
    has_local_python = root.is_file(os.path.join(prefix, "local/bin", _python_of_site(site)))
    is_debian = root.is_folder(os.path.join(prefix, "lib/python3/dist-packages"))
    return not has_local_python and not is_debian


def python_of_program(root: Root, prefix: str, program: str) -> str | None:
    """Returns the folder under lib/ of an interpreter, if its real name tells."""
    real = root.real_path(program)
    match = _VERSIONED.match(os.path.basename(real))
    if match is None:
        return None
    python = match[0]
    if python.endswith("t"):
        return python
    # A free-threaded Python may be called python3.14, and its folder python3.14t.
    free_threaded = f"{python}t"
    if root.is_same_file(real, os.path.join(os.path.dirname(real), free_threaded)):
        return free_threaded
    installed = _pythons_of(root, prefix)
    if free_threaded in installed and python not in installed:
        return free_threaded
    return python


def default_python(root: Root, prefix: str) -> str:
    """Returns the Python that `python3` starts in a prefix or, failing that, the newest."""
    installed = _pythons_of(root, prefix)
    is_unversioned = installed <= {"python3"}
    for program in _programs(root, prefix, "python3", "python"):
        python = python_of_program(root, prefix, program)
        if python and (python in installed or is_unversioned):
            return python
    return max(installed, key=lambda name: (len(name), name), default="python3")


def interpreter_of(root: Root, prefix: str, python: str) -> str | None:
    for program in _programs(root, prefix, python, "python3", "python"):
        if program.endswith(python) or python_of_program(root, prefix, program) in (python, None):
            return program
    return None


def _programs(root: Root, prefix: str, *names: str) -> Iterator[str]:
    for name in names:
        program = os.path.join(prefix, "bin", name)
        if root.is_file(program):
            yield program
