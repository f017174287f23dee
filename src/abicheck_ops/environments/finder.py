"""Works out a Root's Python environments from its files, as `site` would, but runs nothing."""

from __future__ import annotations

import os
import re
from functools import cache, cached_property, partial

from abicheck_ops import _core
from abicheck_ops.environments import prefixes
from abicheck_ops.environments.distributions import Site
from abicheck_ops.environments.environment import Environment, PathEntry
from abicheck_ops.environments.import_path import ImportPath
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root


class EnvironmentFinder:
    """Its environments share their metadata, so that each site folder is read once."""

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
        """None if it is not on PATH, or is a script such as a pyenv shim, which is never run."""
        program = self.on_path(command)
        if program is None or isinstance(self.root.open_library(program), _core.Refusal):
            return None
        return self.of_interpreter(program)

    def on_path(self, command: str) -> str | None:
        root = self.root
        folders = root.variables.get("PATH", os.defpath).split(":")
        programs = (os.path.join(folder, command) for folder in folders)
        return next((it for it in programs if root.is_file(it) and root.allows(it, os.X_OK)), None)

    def of_interpreter(self, executable: str) -> Environment:
        prefix = os.path.dirname(os.path.dirname(self.root.absolute(executable)))
        if self.root.is_file(os.path.join(prefix, "pyvenv.cfg")):
            return self.of_prefix(prefix)
        prefix = os.path.dirname(os.path.dirname(self.root.real_path(executable)))
        return self.of_prefix(prefix, prefixes.python_of_program(self.root, prefix, executable))

    def with_python_path(self, environment: Environment) -> Environment:
        folders = filter(self.root.is_folder, self.root.variables.get("PYTHONPATH", "").split(":"))
        entries = [
            PathEntry(folder, is_site=folder.endswith("-packages"))
            for folder in map(self.root.absolute, folders)
        ]
        return environment._replace(path=(*entries, *environment.path))

    def of_prefix(self, prefix: str, python: str | None = None) -> Environment:
        """`python` is the name of its folder under lib/, such as `python3.11`."""
        root, variables = self.root, self.root.variables
        python = python or prefixes.default_python(root, prefix)
        sites = prefixes.sites_of(root, prefix, python)
        interpreter = prefixes.interpreter_of(root, prefix, python)
        user_base = variables.get("PYTHONUSERBASE") or f"{variables.get('HOME', '')}/.local"
        user_site = f"{user_base}/lib/{python}/site-packages"

        venv = self._venv_settings(prefix)
        sees_outside = not venv or venv.get("include-system-site-packages", "").lower() == "true"
        sees_user = sees_outside and interpreter and not variables.get("PYTHONNOUSERSITE")
        user = [user_site] if sees_user and root.is_folder(user_site) else []
        base = []
        if sees_outside and "home" in venv:
            base = prefixes.sites_of(root, self._base_prefix(venv["home"]), python)

        path = ImportPath(root)
        for site in [*sites, *user, *base] if venv else [*user, *sites]:
            path.add_site(PathEntry(site, inherited=site not in sites))
        version = re.search(r"\d\.\d+", python)
        return self.empty._replace(
            path=path.entries,
            prefix=prefix,
            interpreter=interpreter,
            python=version[0] if version else None,
            is_free_threaded=python.endswith("t"),
            user_site=user_site if interpreter else None,
            unknown_hooks=tuple(path.unknown_hooks),
        )

    def _base_prefix(self, home: str) -> str:
        """Up to Python 3.10, a venv that was made from another venv names that one as its home."""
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
        if match := prefixes.SITE_IN_PREFIX.fullmatch(site):
            prefix, python = match[1], None if match[2] == "python3" else match[2]
            # On Debian and Fedora, what is installed in /usr/local belongs to the Python in /usr.
            outer = prefix.removesuffix("/local") or "/"
            has_python = prefixes.interpreter_of(self.root, outer, match[2]) or site.endswith(
                "dist-packages"
            )
            for candidate in dict.fromkeys([outer] * bool(has_python) + [prefix or "/"]):
                environment = self.of_prefix(candidate, python)
                entries = tuple(
                    entry._replace(folder=site)
                    if self.root.is_same_file(entry.folder, site)
                    else entry
                    for entry in environment.path
                )
                if any(entry.folder == site for entry in entries):
                    return environment._replace(path=entries)
        path = ImportPath(self.root)
        path.add_site(PathEntry(site))
        return self.empty._replace(path=path.entries, unknown_hooks=tuple(path.unknown_hooks))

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
        text = self.root.read_text(f"{prefix}/pyvenv.cfg")
        lines = (line.partition("=") for line in text.splitlines())
        return {key.strip().lower(): value.strip() for key, equals, value in lines if equals}

    def _active_prefix(self) -> Environment:
        root = self.root
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
            if prefix := root.variables.get(name):
                if not self.is_prefix(prefix):
                    raise InputError(prefix, f"${name} names it, but it has no site-packages")
                return self.of_prefix(root.absolute(prefix))
        if program := self.on_path("python3"):
            if isinstance(root.open_library(program), _core.Refusal):  # A pyenv or asdf shim.
                from abicheck_ops.files.programs import ask_interpreter  # 5 ms

                program = ask_interpreter(program).executable
            return self.of_interpreter(program)
        raise InputError("python3", "no environment is active and none is on PATH; name a folder")
