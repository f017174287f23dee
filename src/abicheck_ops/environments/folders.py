"""Reads Stacks that are on disk: an environment, a folder in one, or a single library."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.background import in_background
from abicheck_ops.environments import prefixes
from abicheck_ops.environments.distributions import Distribution
from abicheck_ops.environments.environment import Environment, PathEntry
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.stack import Libraries, LibraryFile, Stack
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root, relative_to

_VIRTUAL = ("dev", "proc", "run", "sys")  # folders of a root that hold no files of its own


class Found(NamedTuple):
    """What a search of some folders turned up."""

    stacks: Sequence[Stack]  # one for each environment, starting with the one around the path
    wheels: Sequence[str] = ()
    unreadable: Sequence[InputError] = ()


def search_path(
    finder: EnvironmentFinder, typed: str, whole_prefix: bool, skipped: Sequence[str]
) -> Found:
    """Searches a file or a folder that the user named.

    Of a prefix, only the site folders are searched, unless `whole_prefix` is set.
    """
    root, label = finder.root, finder.root.shown(typed)
    try:
        is_folder = stat.S_ISDIR(root.status(typed).st_mode)
    except OSError as error:
        raise InputError(label, error) from error
    path = root.absolute(typed)
    if not is_folder:
        environment = finder.at(os.path.dirname(path))
        file = _library_file(environment, path, label)._replace(named=True)
        return Found([Stack.installed(label, Libraries(environment, [file]))])

    if root.is_folder(os.path.join(path, "etc")) and root.is_folder(os.path.join(path, "usr/lib")):
        search = _Search(finder, label, path, skipped, only_in_sites=not whole_prefix)
        return search.run(finder.at(os.path.join(path, "usr")), _top_folders(root, path))

    environment = finder.at(path)
    places = [path]
    if path == environment.prefix and not whole_prefix:
        places = prefixes.sites_of(root, path)
    return _Search(finder, label, path, skipped).run(environment, places)


def _top_folders(root: Root, system: str) -> list[str]:
    """Returns the folders at the top of a whole file system that hold files of its own."""
    folders = []
    for name in root.list_folder(system):
        folder = os.path.join(system, name)
        if name not in _VIRTUAL and root.is_folder(folder) and not root.is_link(folder):
            folders.append(folder)
    return folders


def search_environment(
    finder: EnvironmentFinder, environment: Environment, skipped: Sequence[str]
) -> Found:
    """Searches everything that the environment can import."""
    places: list[str] = []
    for entry in environment.path:
        places += _importable(finder, entry)
    base = environment.prefix or environment.folders[0]
    search = _Search(finder, finder.root.shown(base), base, skipped)
    return search.run(environment, places)._replace(wheels=())


class _Search:
    """One search for libraries and wheels. `base` is the absolute path that is shown as `label`."""

    def __init__(
        self,
        finder: EnvironmentFinder,
        label: str,
        base: str,
        skipped: Sequence[str],
        only_in_sites: bool = False,
    ) -> None:
        self._finder = finder
        self._label = label
        self._base = base
        self._skipped = skipped
        self._only_in_sites = only_in_sites
        self._wheels: list[str] = []
        self._unreadable: list[InputError] = []

    def run(self, environment: Environment, places: list[str]) -> Found:
        """Returns a Stack for this environment, and one for each other Python in these places."""
        walk = in_background(partial(self._walk, places))
        for entry in environment.path:  # Meanwhile, read what the RECORD files list.
            if entry.is_site and not entry.inherited:
                environment.site(entry.folder).owners("")
        paths, by_other_site = self._split_by_site(walk(), environment)
        stacks = [self._stack(self._label, environment, paths, places)]
        stacks += self._other_stacks(by_other_site)
        wheels = [path for path in self._wheels if not self._is_installed(path, environment)]
        return Found(stacks, list(map(self._shown, wheels)), self._unreadable)

    def _split_by_site(
        self, paths: list[str], environment: Environment
    ) -> tuple[list[str], dict[str, list[str]]]:
        """Returns this environment's libraries, and those in each site folder of other Pythons."""
        folders = environment.folders
        here = []
        by_other_site: dict[str, list[str]] = {}
        for path in paths:
            match = prefixes.SITE_IN_PREFIX.match(path)
            if match is None:
                if not self._only_in_sites:
                    here.append(path)
            elif match[0] not in folders and relative_to(match[0], self._base):
                by_other_site.setdefault(match[0], []).append(path)
            else:
                here.append(path)
        return here, by_other_site

    def _other_stacks(self, by_site: dict[str, list[str]]) -> Iterator[Stack]:
        """Yields one Stack for each environment that these site folders belong to."""
        remaining = dict(by_site)
        for site in by_site:
            if site not in remaining:
                continue
            environment = self._finder.of_site(site)
            sites, paths = [], []
            for folder in (site, *environment.folders):
                if folder in remaining:
                    sites.append(folder)
                    paths += remaining.pop(folder)
            yield self._stack(self._shown(site), environment, paths, sites)

    def _stack(
        self, label: str, environment: Environment, paths: list[str], places: list[str]
    ) -> Stack:
        """Makes a Stack of these libraries, and of what the hooks in these places lead to."""
        paths, places = list(paths), list(places)
        mapped: list[LibraryFile] = []
        # It takes two passes, since a hook may come before the site folder that has it.
        for entry in (*environment.path, *environment.path):
            if entry.added_by and _is_under_any(entry.added_by, places):
                new = [place for place in _importable(self._finder, entry) if place not in places]
                paths += self._walk(new)
                places += new
                mapped += self._mapped_libraries(entry)

        found = {}
        for path in paths:
            found[path] = _library_file(environment, path, self._shown(path), self._base)
        for file in mapped:
            found[file.path] = file
        files = [*found.values(), *self._deleted(environment, found.keys(), places)]
        # One who names a package's own folder means that copy.
        if not _is_under_any(self._base, environment.folders):
            files = mark_shadowed(files, environment)
        searched = tuple(map(self._shown, places))
        without_libraries = list(_without_libraries(environment, places))
        return Stack.installed(label, Libraries(environment, files, searched, without_libraries))

    def _mapped_libraries(self, entry: PathEntry) -> Iterator[LibraryFile]:
        for inside, path in entry.mapped:
            if _core.is_library_name(os.path.basename(inside)):
                yield LibraryFile(path, self._shown(path), entry, inside)

    def _walk(self, places: list[str]) -> list[str]:
        root, libraries = self._finder.root, []
        for place in dict.fromkeys(places):
            if not root.is_folder(place) and not root.is_barred(place):
                libraries.append(place)
                continue
            walk = root.find_libraries(place, self._skipped)
            for name in walk.libraries:
                libraries.append(os.path.join(place, name))
            for name in walk.wheels:
                self._wheels.append(os.path.join(place, name))
            for name, cause in walk.unreadable:
                shown = self._shown(os.path.join(place, name).rstrip("/"))
                self._unreadable.append(InputError(shown, f"cannot be listed: {cause}"))
        return libraries

    def _deleted(
        self, environment: Environment, found: Collection[str], places: list[str]
    ) -> Iterator[LibraryFile]:
        """Yields the libraries that a RECORD lists in these places, and that are not there."""
        root = environment.root
        for entry in environment.path:
            if not entry.is_site or not _overlaps_any(entry.folder, places):
                continue
            for distribution in environment.site(entry.folder).distributions:
                for inside in distribution.libraries:
                    path = f"{entry.folder}/{inside}"
                    if path in found or inside.startswith(("..", "/")) or root.exists(path):
                        continue
                    if _is_under_any(path, places) and not root.is_barred(path):
                        yield LibraryFile(path, self._shown(path), entry, inside, is_deleted=True)

    def _is_installed(self, wheel: str, environment: Environment) -> bool:
        """Whether a wheel is part of an installed package, as pip's are, and so is not meant."""
        if os.path.dirname(wheel) == self._base:
            return False
        if self._only_in_sites or re.search(r"/(site|dist)-packages/|/lib/python[\d.]+t?/", wheel):
            return True
        for folder in environment.folders:
            inside = relative_to(wheel, folder) or ""
            package = inside.partition("/")[0]
            if not package or not environment.site(folder).distributions:
                continue
            if self._finder.root.is_file(f"{folder}/{package}/__init__.py"):
                return True
        return False

    def _shown(self, path: str) -> str:
        if self._finder.root.is_mounted:
            return self._finder.root.shown(path)
        if path == self._base:
            return self._label
        inside = relative_to(path, self._base)
        if inside is None:
            return path
        return os.path.join(self._label, inside) if inside else self._label


def _is_under_any(path: str, folders: Iterable[str]) -> bool:
    return any(relative_to(path, folder) for folder in folders)


def _overlaps_any(folder: str, places: Sequence[str]) -> bool:
    """Whether a folder is one of these places, holds one, or lies in one."""
    for place in places:
        if relative_to(f"{place}/", folder) is not None or relative_to(folder, place):
            return True
    return False


def _without_libraries(environment: Environment, places: Sequence[str]) -> Iterator[Distribution]:
    for site in environment.site_folders:
        if any(relative_to(f"{site}/", place) is not None for place in places):
            for distribution in environment.site(site).distributions:
                if not distribution.libraries:
                    yield distribution


def _importable(finder: EnvironmentFinder, entry: PathEntry) -> Iterator[str]:
    """Yields a whole site folder, or the packages of a source tree without its builds and venvs."""
    root = finder.root
    if entry.is_site or root.is_barred(f"{entry.folder}/."):
        yield entry.folder
        return
    if entry.only == "":  # Its hook places files one by one.
        return
    names = [entry.only] if entry.only else root.list_folder(entry.folder)
    for name in names:
        path = os.path.join(entry.folder, name)
        if _core.is_library_name(name):
            yield path
        is_package = name.isidentifier() or name.endswith(("-plugins", ".libs")) or entry.only
        if not is_package or name in ("build", "dist"):
            continue
        is_folder = root.is_folder(path) or root.is_barred(path)
        if is_folder and not finder.is_prefix(path):
            yield path


def _library_file(environment: Environment, path: str, shown: str, base: str = "/") -> LibraryFile:
    """Places a library under the nearest entry of the import path or, if it has none, `base`."""
    around = []
    for entry in environment.path:
        if entry.only != "" and relative_to(path, os.path.join(entry.folder, entry.only or "")):
            around.append(entry)
    nearest = max(around, key=lambda entry: len(entry.folder), default=PathEntry(base))
    return LibraryFile(path, shown, nearest, relative_to(path, nearest.folder) or path)


def library_files(environment: Environment, paths: Iterable[str]) -> list[LibraryFile]:
    shown = environment.root.shown
    return [_library_file(environment, path, shown(path), os.path.dirname(path)) for path in paths]


def named_libraries(environment: Environment, paths: Sequence[str]) -> Libraries:
    """Libraries of an environment that must be checked, though no PATH led to them."""
    files = library_files(environment, paths)
    return Libraries(environment, [file._replace(named=True) for file in files])


def mark_shadowed(files: Sequence[LibraryFile], environment: Environment) -> list[LibraryFile]:
    """Marks the libraries whose package is imported from an earlier folder of the path."""
    if len(environment.path) < 2:
        return list(files)
    shadows = _Shadows(environment)
    marked = []
    for file in files:
        package = file.inside.partition("/")[0].partition(".")[0]
        marked.append(file._replace(shadowed_by=shadows.folder_hiding(file.entry, package)))
    return marked


class _Shadows:
    """Works out which entries of an import path hide the top-level packages of later ones."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._root = environment.root
        self._modules_in = cache(self._list_modules)
        self.folder_hiding = cache(self._find_folder_hiding)

    def _find_folder_hiding(self, entry: PathEntry, package: str) -> str | None:
        path = self._environment.path
        if entry not in path:
            return None
        for earlier in path[: path.index(entry)]:
            if not self._provides(earlier, package) or self._is_split(package, earlier, entry):
                continue
            winner = os.path.join(earlier.folder, package)
            if self._root.is_same_file(winner, os.path.join(entry.folder, package)):
                return None
            return earlier.folder
        return None

    def _is_split(self, package: str, earlier: PathEntry, entry: PathEntry) -> bool:
        """Whether an editable install keeps a package's libraries apart from its Python files."""
        installer = self._environment.installer_of(earlier)
        if installer is None:
            return False
        is_same_install = installer is self._environment.installer_of(entry)
        return is_same_install or not self._provides(entry, package)

    def _provides(self, entry: PathEntry, package: str) -> bool:
        """Whether an entry has a module or a package. A namespace package hides nothing."""
        init = f"{package}/__init__.py"
        if entry.only not in (None, package):
            return any(inside == init for inside, _ in entry.mapped)
        if self._root.is_file(f"{entry.folder}/{init}"):
            return True
        return package in self._modules_in(entry.folder)

    def _list_modules(self, folder: str) -> set[str]:
        names = self._root.list_folder(folder)
        return {name.partition(".")[0] for name in names if name.endswith((".py", ".so"))}
