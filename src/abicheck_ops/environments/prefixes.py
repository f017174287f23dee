"""Where the Pythons of a prefix keep their packages."""

from __future__ import annotations

import os
import re

from abicheck_ops.files.root import Root

SITE_IN_PREFIX = re.compile(r"(.*?)/lib(?:64)?/(python[\d.]+t?)/(?:site|dist)-packages(?=/|$)")
_VERSIONED = re.compile(r"python\d\.\d+t?")


def sites_of(root: Root, prefix: str, python: str | None = None) -> list[str]:
    """The site folders of a prefix, in import order: those of one Python, or of all.

    `python` is the name of its folder under lib/, such as `python3.11` or `python3.14t`.
    """
    sites: dict[str, str] = {}
    for lib in ("local/lib64", "local/lib", "lib64", "lib"):
        folder = os.path.join(prefix, lib)
        names = (name for name in root.list_folder(folder) if name.startswith("python"))
        for name in sorted(names, key=lambda name: (name != "python3", name)):
            for leaf in ("site-packages", "dist-packages"):
                site = os.path.join(folder, name, leaf)
                is_wanted = python is None or (
                    name in (python, "python3") and _is_used(root, prefix, site)
                )
                if is_wanted and root.is_folder(site):
                    # A venv links lib64 to lib, and conda links python3.1 to python3.11.
                    is_alias = root.is_link(folder) or root.is_link(os.path.dirname(site))
                    if not (is_alias and root.real_path(site) in sites):
                        sites[root.real_path(site)] = site
    return list(sites.values())


def _is_used(root: Root, prefix: str, site: str) -> bool:
    """Fedora's Python imports from local/ too, but Debian's only from its dist-packages there."""
    if not site.startswith(os.path.join(prefix, "local/")) or site.endswith("dist-packages"):
        return True
    has_own_python = root.is_file(os.path.join(prefix, "local/bin", site.split("/")[-2]))
    return not has_own_python and not root.is_folder(
        os.path.join(prefix, "lib/python3/dist-packages")
    )


def python_of_program(root: Root, prefix: str, program: str) -> str | None:
    """The folder under lib/ of an interpreter, if its real name tells."""
    real = root.real_path(program)
    match = _VERSIONED.match(os.path.basename(real))
    if match is None or match[0].endswith("t"):
        return match[0] if match else None
    # A free-threaded Python may be called python3.14, and its folder python3.14t.
    plain, free_threaded = match[0], f"{match[0]}t"
    is_both = root.is_same_file(real, os.path.join(os.path.dirname(real), free_threaded))
    names = {site.split("/")[-2] for site in sites_of(root, prefix)}
    return free_threaded if is_both or (free_threaded in names and plain not in names) else plain


def default_python(root: Root, prefix: str) -> str:
    """The one that `python3` starts there or, failing that, the newest."""
    names = {site.split("/")[-2] for site in sites_of(root, prefix)}
    programs = (os.path.join(prefix, "bin", name) for name in ("python3", "python"))
    started = (python_of_program(root, prefix, path) for path in programs if root.is_file(path))
    fitting = [name for name in started if name and (name in names or names <= {"python3"})]
    return next(iter(fitting), None) or max(names, key=lambda n: (len(n), n), default="python3")


def interpreter_of(root: Root, prefix: str, python: str) -> str | None:
    programs = (os.path.join(prefix, "bin", name) for name in (python, "python3", "python"))
    for program in filter(root.is_file, programs):
        if program.endswith(python) or python_of_program(root, prefix, program) in (python, None):
            return program
    return None
