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
# Every root has folders in these that only its own root user may list.
_WITHOUT_PACKAGES = ("etc/", "var/", "tmp/", "boot/", "lost+found/")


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
        self._command_words: list[str] = []
        for command in self._commands:
            self._command_words += _words(command)
        self._is_path_known = image is None or "PATH" not in image.startup.doubts
        self._skipped = skipped
        self._has_framework = has_framework

    def run(self, every_library: bool) -> Found:
        """Returns a Stack for each environment, starting with the one that `python` starts."""
        finder, root = self._finder, self._root
        if root.loader.unmodelled:
            stack = Stack.installed(self._label, Libraries(finder.empty))
            return Found([replace(stack, standing=Standing(self._label))])
        walk = root.find_libraries("/", [*self._skipped, *_CACHES])
        libraries = [f"/{name}" for name in walk.libraries]
        started = self._started()
        environments = self._environments(started.values(), libraries)
        standings = self._standings(environments, started)
        errors = list(self._errors(walk.unreadable))

        stacks: list[Stack] = []
        for environment, standing in zip(environments, standings):
            if stacks:
                label = self._place.labelled(root.shown(_main_folder(environment)))
            else:
                label, environment = self._label, self._as_run(environment)
            found = search_environment(finder, environment, self._skipped)
            stack = found.stacks[0]
            stack.libraries[0].searched = stack.libraries[0].searched or (self._label,)
            stacks.append(replace(stack, label=label, standing=standing))
            errors += found.unreadable
        if every_library:
            self._add_the_rest(stacks, libraries)
        return Found(stacks, (), errors)

    def _started(self) -> dict[str, Environment]:
        """Returns the environments that `python` and `python3` start."""
        started = {}
        for command in _COMMANDS:
            if environment := self._finder.started_by(command):
                started[command] = environment
        return started

    def _errors(self, unreadable: Iterable[tuple[str, str]]) -> Iterator[InputError]:
        root = self._root
        for name, cause in unreadable:
            if not name.startswith(_WITHOUT_PACKAGES):
                yield InputError(root.shown(f"/{name}"), f"cannot be listed: {cause}")
        if root.image:
            cause = "it is a hard link to a file that was not kept; unpack the image and use --root"
            for path in root.image.lost_links():
                yield InputError(root.shown(path), f"cannot be read: {cause}")
        if any(root.loader.glibc) and not root.loader.has_linker:
            cause = "it has a libc but no dynamic linker, such as /lib64/ld-linux-x86-64.so.2"
            yield InputError(self._label, f"{cause}, so its Python cannot start")

    def _add_the_rest(self, stacks: list[Stack], paths: list[str]) -> None:
        """Gives the first Stack the libraries that belong to no environment."""
        seen: set[str] = set()
        for stack in stacks:
            for file in stack.libraries[0].files:
                seen.add(self._root.real_path(file.path))
        rest = [path for path in paths if self._root.real_path(path) not in seen]
        first = stacks[0].libraries[0]
        first.files = [*first.files, *library_files(first.environment, rest)]

    def _environments(
        self, started: Iterable[Environment], libraries: list[str]
    ) -> list[Environment]:
        """Returns those that are started, and then one for each other folder of libraries."""
        root = self._root
        by_identity: dict[tuple[str, str | None], Environment] = {}
        for environment in started:
            by_identity.setdefault(self._identity(environment), environment)
        environments = list(by_identity.values())

        covered: set[str] = set()
        for environment in environments:
            if environment is environments[0]:
                environment = self._as_run(environment)
            covered.update(map(root.real_path, environment.folders))
        for site in dict.fromkeys(self._sites(libraries)):
            if root.real_path(site) in covered:
                continue
            environment = self._finder.of_site(site)
            environments.append(environment)
            for entry in environment.path:
                if not entry.inherited:
                    covered.add(root.real_path(entry.folder))
        return environments or [self._finder.empty._replace(prefix="/")]

    def _sites(self, libraries: list[str]) -> Iterator[str]:
        for folder in dict.fromkeys(map(os.path.dirname, libraries)):
            match = prefixes.SITE_IN_PREFIX.match(folder)
            site = match[0] if match else self._finder.site_around(folder)
            if site and not self._is_in_conda_cache(site):
                yield site

    def _is_in_conda_cache(self, site: str) -> bool:
        """Whether it is in the unpacked copy that conda keeps of each package."""
        match = re.match(r"(.*)/pkgs/", site)
        return match is not None and self._root.is_folder(f"{match[1]}/conda-meta")

    def _identity(self, environment: Environment) -> tuple[str, str | None]:
        return self._root.real_path(environment.prefix or "/"), environment.python

    def _as_run(self, environment: Environment) -> Environment:
        """Adds `$PYTHONPATH`, the working directory and that of CMD's script to the import path."""
        root = self._root
        environment = self._finder.with_python_path(environment)
        folders = [root.absolute(".")]
        for word in self._command_words:
            if word.endswith(".py") and root.is_file(word):
                folders.append(os.path.dirname(root.absolute(word)))
        path = list(environment.path)
        for folder in dict.fromkeys(folders):
            if folder not in ("/", *environment.folders) and not self._finder.is_prefix(folder):
                path.append(PathEntry(folder, is_site=False))
        return environment._replace(path=tuple(path))

    def _standings(
        self, environments: list[Environment], started: dict[str, Environment]
    ) -> list[Standing]:
        """Returns, for each environment, what starts it and whether the image uses it."""
        # An entrypoint that was not followed may choose among the environments with a framework.
        is_in_doubt = not self._is_path_known and sum(map(self._has_framework, environments)) > 1
        standings: list[Standing] = []
        reaches_framework = False
        for environment in environments:
            commands = self._commands_starting(environment, started)
            is_default = bool(commands) and not standings
            is_used = (bool(commands) and not is_in_doubt) or self._is_named(environment)
            name = environment.interpreter or _main_folder(environment)
            standings.append(Standing(name, commands, is_default, is_used))
            if is_used and not reaches_framework:
                reaches_framework = self._has_framework(self._finder.with_python_path(environment))
        if self._root.image and (reaches_framework or is_in_doubt):
            return standings
        # If no framework is in reach, the image is started in some way that it does not record.
        return [standing._replace(is_used=True) for standing in standings]

    def _commands_starting(
        self, environment: Environment, started: dict[str, Environment]
    ) -> tuple[str, ...]:
        if not environment.interpreter:
            return ()
        identity = self._identity(environment)
        return tuple(command for command in started if self._identity(started[command]) == identity)

    def _is_named(self, environment: Environment) -> bool:
        """Whether the image's command, a variable or its working directory leads to it."""
        if self._root.image is None:
            return False
        if self._is_run_by_command(environment):
            return True
        place = environment.prefix or _main_folder(environment)
        if place in ("/", "/usr", "/usr/local"):  # Almost any path lies in these.
            return False
        words = self._startup_words()
        # conda activates an environment by its name, and uv and Poetry look for `.venv`.
        if "/envs/" in place and os.path.basename(place) in words:
            return True
        for word in (*words, ".venv"):
            may_be_path = "/" in word or "." in word
            if may_be_path and relative_to(f"{self._root.absolute(word)}/", place) is not None:
                return True
        return False

    def _is_run_by_command(self, environment: Environment) -> bool:
        """Whether a command of the image is this environment's interpreter."""
        if not environment.interpreter:
            return False
        for command in self._commands:
            if not command or command[0] not in self._findable_words():
                continue
            started = self._finder.started_by(command[0])
            if started and self._identity(started) == self._identity(environment):
                return True
        return False

    def _findable_words(self) -> list[str]:
        """Returns the words of the commands that can be looked up as programs."""
        return [word for word in self._command_words if self._is_path_known or "/" in word]

    def _startup_words(self) -> list[str]:
        """Returns the words of the commands and variables, and the programs that they name."""
        words = list(self._command_words)
        for word in self._findable_words():
            if program := self._finder.on_path(word):  # such as an environment's gunicorn
                words.append(program)
        for name, value in self._root.variables.items():
            if name != "PATH":
                words += _words([value])
        return words


def _words(lines: Iterable[str]) -> list[str]:
    return re.findall(r"[^\s\"':;=&|]+", " ".join(lines))


def _main_folder(environment: Environment) -> str:
    """Returns the first site folder that an environment does not inherit, or else its prefix."""
    for entry in environment.path:
        if entry.is_site and not entry.inherited:
            return entry.folder
    return environment.prefix or "/"
