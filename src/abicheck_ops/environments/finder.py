"""Works out a Root's Python environments from its files, as `site` would, but runs nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache, cached_property, partial

from abicheck_ops import _core
from abicheck_ops.environments import prefixes
from abicheck_ops.environments.distributions import Site
from abicheck_ops.environments.environment import Environment, PathEntry
from abicheck_ops.environments.import_path import ImportPath
from abicheck_ops.errors import InputError
from abicheck_ops.files.programs import ask_interpreter
from abicheck_ops.files.root import Root


class EnvironmentFinder:
    """Finds the environments of one Root. They share metadata, so each site folder is read once."""

    def __init__(self, root: Root) -> None:
        self.root = root
        self.empty = Environment(root, cache(partial(Site, root)))

    def at(self, folder: str) -> Environment:
        """The environment that an absolute folder is, or lies in."""
        if self.is_prefix(folder):
            return self.of_prefix(folder)
        if site := self.site_around(folder):
            return self.of_site(site)
        return self.empty._replace(path=(PathEntry(self._import_folder_of(folder)),))

    def of_wheel(self, site: str) -> Environment:
        return self.empty._replace(path=(PathEntry(site),), is_wheel=True)

    @cached_property
    def active(self) -> Environment:
        """`$VIRTUAL_ENV`, else `$CONDA_PREFIX`, else that of `python3`; with `$PYTHONPATH`.

        No shell has activated anything in an image, so there it is the one that `python` starts.
        """
        if not self.root.is_mounted:
            return self.with_python_path(self._active_prefix())
        if started := self.started_by("python") or self.started_by("python3"):
            return self.with_python_path(started)
        raise InputError(self.root.shown("/"), "it has no `python` on its PATH")

    def started_by(self, command: str) -> Environment | None:
        """Returns the environment that a command on PATH starts.

        It is None for a script such as a pyenv shim, which is never run.
        """
        program = self.on_path(command)
        if program is None or isinstance(self.root.open_library(program), _core.Refusal):
            return None
        return self.of_interpreter(program)

    def on_path(self, command: str) -> str | None:
        for folder in self.root.variables.get("PATH", os.defpath).split(":"):
            program = os.path.join(folder, command)
            if self.root.is_file(program) and self.root.allows(program, os.X_OK):
                return program
        return None

    def of_interpreter(self, executable: str) -> Environment:
        prefix = os.path.dirname(os.path.dirname(self.root.absolute(executable)))
        if self.root.is_file(os.path.join(prefix, "pyvenv.cfg")):
            return self.of_prefix(prefix)
        prefix = os.path.dirname(os.path.dirname(self.root.real_path(executable)))
        return self.of_prefix(prefix, prefixes.python_of_program(self.root, prefix, executable))

    def with_python_path(self, environment: Environment) -> Environment:
        entries = []
        for folder in self.root.variables.get("PYTHONPATH", "").split(":"):
            if self.root.is_folder(folder):
                folder = self.root.absolute(folder)
                entries.append(PathEntry(folder, is_site=folder.endswith("-packages")))
        return environment._replace(path=(*entries, *environment.path))

    def of_prefix(self, prefix: str, python: str | None = None) -> Environment:
        """Returns a prefix's environment. `python` is a folder under lib/, like `python3.11`."""
        root = self.root
        python = python or prefixes.default_python(root, prefix)
        interpreter = prefixes.interpreter_of(root, prefix, python)
        user_site = self._user_site(python) if interpreter else None
        path = self._import_path(prefix, python, user_site)
        version = re.search(r"\d\.\d+", python)
        return self.empty._replace(
            path=path.entries,
            prefix=prefix,
            interpreter=interpreter,
            python=version[0] if version else None,
            is_free_threaded=python.endswith("t"),
            user_site=user_site,
            unknown_hooks=tuple(path.unknown_hooks),
        )

    def _user_site(self, python: str) -> str:
        variables = self.root.variables
        base = variables.get("PYTHONUSERBASE") or f"{variables.get('HOME', '')}/.local"
        return f"{base}/lib/{python}/site-packages"

    def _import_path(self, prefix: str, python: str, user_site: str | None) -> ImportPath:
        root = self.root
        prefix_sites = prefixes.sites_of(root, prefix, python)
        user_sites = []
        if user_site and not root.variables.get("PYTHONNOUSERSITE") and root.is_folder(user_site):
            user_sites.append(user_site)

        venv = self._venv_settings(prefix)
        if not venv:
            sites = [*user_sites, *prefix_sites]
        elif venv.get("include-system-site-packages", "").lower() == "true":
            sites = [*prefix_sites, *user_sites]
            if "home" in venv:
                sites += prefixes.sites_of(root, self._base_prefix(venv["home"]), python)
        else:
            sites = prefix_sites

        path = ImportPath(root)
        for site in sites:
            path.add_site(PathEntry(site, inherited=site not in prefix_sites))
        return path

    def _base_prefix(self, home: str) -> str:
        """Returns the prefix of the Python that a venv was made from.

        Up to Python 3.10, a venv that was made from another venv names that one as its home.
        """
        seen = set()
        while home not in seen:
            seen.add(home)
            home = self._venv_settings(os.path.dirname(home)).get("home", home)
        return os.path.dirname(home)

    def is_prefix(self, folder: str) -> bool:
        return bool(prefixes.sites_of(self.root, folder))

    def site_around(self, folder: str) -> str | None:
        """The nearest folder, at or above this one, that packages are installed in."""
        while True:
            if os.path.basename(folder) in ("site-packages", "dist-packages"):
                return folder
            names = self.root.list_folder(folder)
            if "__init__.py" not in names and any(name.endswith(".dist-info") for name in names):
                # Packages vendor others, metadata and all, so a real site folder above wins.
                outer = re.match(r".*/(site|dist)-packages(?=/)", folder)
                return outer[0] if outer else folder
            if folder == "/":
                return None
            folder = os.path.dirname(folder)

    def of_site(self, site: str) -> Environment:
        """The environment that a site-packages or `--target` folder belongs to."""
        for environment in self._environments_around(site):
            entries = []
            for entry in environment.path:
                if self.root.is_same_file(entry.folder, site):
                    entry = entry._replace(folder=site)
                entries.append(entry)
            environment = environment._replace(path=tuple(entries))
            if site in environment.folders:
                return environment
        path = ImportPath(self.root)
        path.add_site(PathEntry(site))
        return self.empty._replace(path=path.entries, unknown_hooks=tuple(path.unknown_hooks))

    def _environments_around(self, site: str) -> Iterator[Environment]:
        """Yields the environments that a site folder may belong to, the likeliest first."""
        match = prefixes.SITE_IN_PREFIX.fullmatch(site)
        if match is None:
            return
        prefix, folder = match.groups()
        python = None if folder == "python3" else folder
        # On Debian and Fedora, what is installed in /usr/local belongs to the Python in /usr.
        if prefix.endswith("/local"):
            outer = prefix.removesuffix("/local") or "/"
            if site.endswith("dist-packages") or prefixes.interpreter_of(self.root, outer, folder):
                yield self.of_prefix(outer, python)
        yield self.of_prefix(prefix or "/", python)

    def _import_folder_of(self, folder: str) -> str:
        """Where a folder with no metadata around it would be imported from."""
        packages = []
        ancestor = folder
        while ancestor != "/":
            if self.root.is_file(os.path.join(ancestor, "__init__.py")):
                packages.append(ancestor)
            elif packages:
                break
            ancestor = os.path.dirname(ancestor)
        return os.path.dirname(packages[-1]) if packages else folder

    def _venv_settings(self, prefix: str) -> dict[str, str]:
        settings = {}
        for line in self.root.read_text(f"{prefix}/pyvenv.cfg").splitlines():
            key, equals, value = line.partition("=")
            if equals:
                settings[key.strip().lower()] = value.strip()
        return settings

    def _active_prefix(self) -> Environment:
        root = self.root
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
            if prefix := root.variables.get(name):
                if not self.is_prefix(prefix):
                    raise InputError(prefix, f"${name} names it, but it has no site-packages")
                return self.of_prefix(root.absolute(prefix))
        if program := self.on_path("python3"):
            if isinstance(root.open_library(program), _core.Refusal):  # A pyenv or asdf shim.
                program = ask_interpreter(program).executable
            return self.of_interpreter(program)
        raise InputError("python3", "no environment is active and none is on PATH; name a folder")
