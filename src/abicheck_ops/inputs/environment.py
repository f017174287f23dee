"""A Python environment, worked out from its files as `site` would, but running nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from abicheck_ops.inputs.distributions import METADATA_SUFFIXES
from abicheck_ops.inputs.files import list_folder, read_text

_SITE_IN_PREFIX = re.compile(r"(.*)/lib(?:64)?/(python[\d.]+t?)/(site|dist)-packages")


class ImportRoot(NamedTuple):
    """A folder on the import path."""

    folder: str
    is_site: bool = True  # else a source tree, of which only the packages count
    only: str | None = None  # the one package that an editable install maps here
    link: str | None = None  # the file in a site folder that adds it
    inherited: bool = False  # the user's or the base Python's


class Environment(NamedTuple):
    roots: tuple[ImportRoot, ...]
    prefix: str | None = None
    interpreter: str | None = None
    python: str | None = None  # its version, such as "3.11"
    is_wheel: bool = False  # an unpacked one

    @property
    def is_conda(self) -> bool:
        return self.prefix is not None and os.path.isdir(os.path.join(self.prefix, "conda-meta"))


def sites_of(prefix: str, python: str | None = None) -> list[str]:
    """The site folders of a prefix: those of one Python (`python3.11`), or of any."""
    sites: dict[str, str] = {}
    for lib in ("local/lib", "lib", "lib64"):
        folder = os.path.join(prefix, lib)
        # conda links python3.1 to python3.11.
        for name in sorted(list_folder(folder), key=len, reverse=True):
            if name.startswith("python") and (python is None or name in (python, "python3")):
                for leaf in ("site-packages", "dist-packages"):
                    if os.path.isdir(site := os.path.join(folder, name, leaf)):
                        sites.setdefault(os.path.realpath(site), site)
    return list(sites.values())


def environment_of_prefix(
    prefix: str, variables: Mapping[str, str], python: str | None = None
) -> Environment:
    sites = sites_of(prefix, python)
    if python is None and sites:
        python = max((site.split("/")[-2] for site in sites), key=len)
    python = python or "python3"
    programs = (os.path.join(prefix, "bin", name) for name in (python, "python3", "python"))
    interpreter = next(filter(os.path.isfile, programs), None)

    venv = _venv_settings(prefix)
    sees_outside = not venv or venv.get("include-system-site-packages", "").lower() == "true"
    user, base = [], []
    if sees_outside and interpreter and not variables.get("PYTHONNOUSERSITE"):
        home = variables.get("PYTHONUSERBASE") or os.path.join(variables.get("HOME", "/"), ".local")
        user = sites_of(home, python)
    if sees_outside and "home" in venv:
        base = sites_of(os.path.dirname(venv["home"]), python)

    order = [*sites, *user, *base] if venv else [*user, *sites]
    roots = [
        root._replace(inherited=site not in sites) for site in order for root in _roots_of(site)
    ]
    version = re.search(r"\d\.\d+", python)
    return Environment(tuple(roots), prefix, interpreter, version[0] if version else None)


def environment_of_site(site: str, variables: Mapping[str, str]) -> Environment:
    """The environment that a site-packages or `--target` folder belongs to."""
    if match := _SITE_IN_PREFIX.fullmatch(site):
        prefix, python, kind = match.groups()
        if kind == "dist":  # Debian's /usr/local belongs to the Python in /usr.
            prefix = prefix.removesuffix("/local")
        environment = environment_of_prefix(
            prefix or "/", variables, None if python == "python3" else python
        )
        real = os.path.realpath(site)
        roots = [
            root._replace(folder=site) if os.path.realpath(root.folder) == real else root
            for root in environment.roots
        ]
        if any(root.folder == site for root in roots):
            return environment._replace(roots=tuple(roots))
    return Environment(tuple(_roots_of(site)))


def site_around(folder: str) -> str | None:
    """The nearest folder, at or above this one, that packages are installed in."""
    while True:
        if os.path.basename(folder) in ("site-packages", "dist-packages"):
            return folder
        names = list_folder(folder)
        if "__init__.py" not in names and any(n.endswith(METADATA_SUFFIXES[0]) for n in names):
            # Packages vendor others, metadata and all; a real site folder above wins.
            outer = re.match(r".*/(site|dist)-packages(?=/)", folder)
            return outer[0] if outer else folder
        if folder == "/":
            return None
        folder = os.path.dirname(folder)


def import_root_of(folder: str) -> str:
    """Where a folder with no metadata around it would be imported from."""
    packages = []
    ancestor = folder
    while ancestor != "/":
        if os.path.isfile(os.path.join(ancestor, "__init__.py")):
            packages.append(ancestor)
        elif packages:
            break
        ancestor = os.path.dirname(ancestor)
    return os.path.dirname(packages[-1]) if packages else folder


def _venv_settings(prefix: str) -> dict[str, str]:
    lines = (line.partition("=") for line in read_text(f"{prefix}/pyvenv.cfg").splitlines())
    return {key.strip().lower(): value.strip() for key, equals, value in lines if equals}


def _roots_of(site: str) -> Iterator[ImportRoot]:
    yield ImportRoot(site)
    for name in list_folder(site):
        path = os.path.join(site, name)
        if name.endswith(".pth"):
            for line in map(str.strip, read_text(path).splitlines()):
                folder = os.path.normpath(os.path.join(site, line))
                if (
                    not line.startswith(("#", "import "))
                    and folder != site
                    and os.path.isdir(folder)
                ):
                    yield ImportRoot(folder, is_site=False, link=path)
        elif name.startswith("__editable__") and name.endswith("_finder.py"):
            for package in _mapped_packages(read_text(path)):
                folder, only = os.path.split(package)
                yield ImportRoot(folder, is_site=False, only=only, link=path)


def _mapped_packages(finder: str) -> list[str]:
    """The folders in the MAPPING of the import hook that setuptools writes for `pip -e`."""
    import ast

    match = re.search(r"^MAPPING\b[^=\n]*= *(\{.*\})", finder, re.MULTILINE)
    try:
        mapping = ast.literal_eval(match[1]) if match else {}
        return [path for path in mapping.values() if os.path.isdir(path)]
    except (ValueError, SyntaxError, TypeError, AttributeError, MemoryError, RecursionError):
        return []
