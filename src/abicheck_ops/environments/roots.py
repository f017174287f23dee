"""Finds every Python environment of an image or an unpacked root, and which of them are used."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from abicheck_ops.environments import prefixes
from abicheck_ops.environments.environment import Environment, PathEntry
from abicheck_ops.environments.folders import Found, library_files, search_environment
from abicheck_ops.environments.mounts import Place
from abicheck_ops.environments.stack import Libraries, Stack, Standing
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import relative_to

_COMMANDS = ("python", "python3")
# These keep unpacked copies of packages, which nothing imports.
_CACHES = (".cache/bazel", ".cache/pip", ".cache/rattler", ".cache/uv")


class RootSearch:
    def __init__(
        self, place: Place, skipped: Sequence[str], has_framework: Callable[[Environment], bool]
    ) -> None:
        self._finder = place.finder
        self._root = place.finder.root
        self._place = place
        self._label = place.label
        image = self._root.image
        self._commands = [image.manifest.command, *image.startup.commands] if image else []
        self._command = _words(word for command in self._commands for word in command)
        self._is_path_known = image is None or "PATH" not in image.startup.doubts
        self._skipped = skipped
        self._has_framework = has_framework

    def run(self, every_library: bool) -> Found:
        """The first Stack is the environment that `python` starts, if that is known."""
        finder, root = self._finder, self._root
        if root.loader.unmodelled:
            stack = Stack.installed(self._label, Libraries(finder.empty))
            return Found([replace(stack, standing=Standing(self._label))])
        walk = root.find_libraries("/", [*self._skipped, *_CACHES])
        libraries = [f"/{name}" for name in walk.libraries]
        started = {command: finder.started_by(command) for command in _COMMANDS}
        environments = self._environments([it for it in started.values() if it], libraries)
        if not environments:
            environments = [finder.empty._replace(prefix="/")]
        standings = self._standings(environments, started)

        stacks: list[Stack] = []
        errors = [
            InputError(root.shown(f"/{name}"), f"cannot be listed: {cause}")
            for name, cause in walk.unreadable
            if _may_hold_packages(name)
        ]
        for path in root.image.lost_links() if root.image else ():
            cause = "it is a hard link to a file that was not kept; unpack the image and use --root"
            errors.append(InputError(root.shown(path), f"cannot be read: {cause}"))
        if any(root.loader.glibc) and not root.loader.has_linker:
            cause = "it has a libc but no dynamic linker, such as /lib64/ld-linux-x86-64.so.2"
            errors.append(InputError(self._label, f"{cause}, so its Python cannot start"))
        for environment, standing in zip(environments, standings):
            found = search_environment(finder, self._as_run(environment, not stacks), self._skipped)
            stack = found.stacks[0]
            stack.libraries[0].searched = stack.libraries[0].searched or (self._label,)
            folder = self._place.labelled(root.shown(_own_folder(environment)))
            label = folder if stacks else self._label
            stacks.append(replace(stack, label=label, standing=standing))
            errors += found.unreadable
        if every_library:
            self._add_the_rest(stacks, libraries)
        return Found(stacks, (), errors)

    def _add_the_rest(self, stacks: list[Stack], paths: list[str]) -> None:
        """Gives the first Stack the libraries that belong to no environment."""
        seen: set[str] = set()
        for stack in stacks:
            seen.update(self._root.real_path(file.path) for file in stack.libraries[0].files)
        rest = [path for path in paths if self._root.real_path(path) not in seen]
        first = stacks[0].libraries[0]
        first.files = [*first.files, *library_files(first.environment, rest)]

    def _environments(self, started: list[Environment], libraries: list[str]) -> list[Environment]:
        """Those that are started, and then one for each other folder of installed libraries."""
        finder, root = self._finder, self._root
        environments = list({self._identity(it): it for it in started[::-1]}.values())
        environments.sort(key=lambda environment: environment is not started[0])
        covered = {
            root.real_path(folder)
            for environment in environments
            for folder in self._as_run(environment, environment is environments[0]).folders
        }
        for site in dict.fromkeys(self._sites(libraries)):
            if root.real_path(site) not in covered:
                environments.append(finder.of_site(site))
                own = (entry for entry in environments[-1].path if not entry.inherited)
                covered.update(root.real_path(entry.folder) for entry in own)
        return environments

    def _sites(self, libraries: list[str]) -> Iterator[str]:
        for folder in dict.fromkeys(map(os.path.dirname, libraries)):
            match = prefixes.SITE_IN_PREFIX.match(folder)
            site = match[0] if match else self._finder.site_around(folder)
            cache = re.match(r"(.*)/pkgs/", site or "")
            # conda keeps an unpacked copy of each package, which nothing imports.
            if site and not (cache and self._root.is_folder(f"{cache[1]}/conda-meta")):
                yield site

    def _identity(self, environment: Environment) -> tuple[str, str | None]:
        return self._root.real_path(environment.prefix or "/"), environment.python

    def _as_run(self, environment: Environment, is_first: bool) -> Environment:
        """`$PYTHONPATH`, the working directory and that of CMD's script go with the first."""
        if not is_first:
            return environment
        environment = self._finder.with_python_path(environment)
        root = self._root
        scripts = (it for it in self._command if it.endswith(".py") and root.is_file(it))
        folders = [root.absolute("."), *(os.path.dirname(root.absolute(it)) for it in scripts)]
        entries = (
            PathEntry(folder, is_site=False)
            for folder in dict.fromkeys(folders)
            if folder not in ("/", *environment.folders) and not self._finder.is_prefix(folder)
        )
        return environment._replace(path=(*environment.path, *entries))

    def _standings(
        self, environments: list[Environment], started: dict[str, Environment | None]
    ) -> list[Standing]:
        identities = {command: self._identity(it) for command, it in started.items() if it}
        # An entrypoint that was not followed may choose among the environments with a framework.
        is_in_doubt = not self._is_path_known and sum(map(self._has_framework, environments)) > 1
        standings: list[Standing] = []
        for environment in environments:
            own = self._identity(environment) if environment.interpreter else None
            commands = tuple(command for command in identities if identities[command] == own)
            is_default = bool(commands) and not standings
            is_used = (bool(commands) and not is_in_doubt) or self._is_named(environment)
            name = environment.interpreter or _own_folder(environment)
            standings.append(Standing(name, commands, is_default, is_used))
        # If no framework is in reach, the image is started in some way that it does not record.
        used = (it for it, standing in zip(environments, standings) if standing.is_used)
        has_framework = any(self._has_framework(self._finder.with_python_path(it)) for it in used)
        if self._root.image and (has_framework or is_in_doubt):
            return standings
        return [standing._replace(is_used=True) for standing in standings]

    def _is_named(self, environment: Environment) -> bool:
        """Whether the image's command, a variable or its working directory leads to it."""
        if self._root.image is None:
            return False
        place = environment.prefix or _own_folder(environment)
        values = (value for name, value in self._root.variables.items() if name != "PATH")
        found = [word for word in self._command if self._is_path_known or "/" in word]
        on_path = filter(None, map(self._finder.on_path, found))  # such as its gunicorn
        words = [*self._command, *on_path, *_words(values)]
        first_words = [command[0] for command in self._commands if command and command[0] in found]
        programs = filter(None, map(self._finder.started_by, first_words))
        if environment.interpreter and self._identity(environment) in map(self._identity, programs):
            return True
        if place in ("/", "/usr", "/usr/local"):  # Almost any path lies in these.
            return False
        # conda activates an environment by its name, and uv and Poetry look for `.venv`.
        is_by_name = "/envs/" in place and os.path.basename(place) in words
        paths = [self._root.absolute(word) for word in (*words, ".venv") if set(word) & set("/.")]
        return is_by_name or any(relative_to(f"{path}/", place) is not None for path in paths)


def _words(lines: Iterable[str]) -> list[str]:
    return re.findall(r"[^\s\"':;=&|]+", " ".join(lines))


def _own_folder(environment: Environment) -> str:
    own = (entry.folder for entry in environment.path if entry.is_site and not entry.inherited)
    return next(own, environment.prefix or "/")


def _may_hold_packages(folder: str) -> bool:
    """Every root has folders that only its own root user may list."""
    return not folder.startswith(("etc/", "var/", "tmp/", "boot/", "lost+found/"))
