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
from abicheck_ops.files.root import relative_to

_VIRTUAL = ("dev", "proc", "run", "sys")  # folders of a root that hold no files of its own


class Found(NamedTuple):
    """What a search of some folders turned up."""

    stacks: Sequence[Stack]  # one for each environment, starting with the one around the path
    wheels: Sequence[str] = ()
    unreadable: Sequence[InputError] = ()


def search_path(
    finder: EnvironmentFinder, typed: str, whole_prefix: bool, skipped: Sequence[str]
) -> Found:
    """Of a prefix, only the site folders are searched, unless `whole_prefix` is set."""
    root, label = finder.root, finder.root.shown(typed)
    try:
        is_folder = stat.S_ISDIR(root.status(typed).st_mode)
    except OSError as error:
        raise InputError(label, error) from error
    path = root.absolute(typed)
    environment = finder.at(path if is_folder else os.path.dirname(path))
    if not is_folder:
        file = _library_file(environment, path, label)._replace(named=True)
        return Found([Stack.installed(label, Libraries(environment, [file]))])

    places = [path]
    is_root = all(root.is_folder(os.path.join(path, name)) for name in ("etc", "usr/lib"))
    if is_root:
        tops = (os.path.join(path, name) for name in root.list_folder(path) if name not in _VIRTUAL)
        places = [top for top in tops if root.is_folder(top) and not root.is_link(top)]
        environment = finder.at(os.path.join(path, "usr"))
    elif path == environment.prefix and not whole_prefix:
        places = prefixes.sites_of(root, path)
    search = _Search(finder, label, path, skipped, only_in_sites=is_root and not whole_prefix)
    return search.run(environment, places)


def search_environment(
    finder: EnvironmentFinder, environment: Environment, skipped: Sequence[str]
) -> Found:
    """Searches everything that the environment can import."""
    places = [place for entry in environment.path for place in _importable(finder, entry)]
    base = environment.prefix or environment.folders[0]
    search = _Search(finder, finder.root.shown(base), base, skipped)
    return search.run(environment, places)._replace(wheels=())


class _Search:
    """`base` is the absolute path that the report calls `label`."""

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
        """A library in the site folder of another Python is checked in that one's environment."""
        by_site: dict[str, list[str]] = {}
        walk = in_background(partial(self._walk, places))
        for entry in environment.path:  # Meanwhile, read what the RECORD files list.
            if entry.is_site and not entry.inherited:
                environment.site(entry.folder).owners("")
        for path in walk():
            match = prefixes.SITE_IN_PREFIX.match(path)
            site = match[0] if match else ""
            is_other = site and site not in environment.folders and relative_to(site, self._base)
            if site or not self._only_in_sites:
                by_site.setdefault(site if is_other else "", []).append(path)
        stacks = [self._stack(self._label, environment, by_site.pop("", []), places)]
        while by_site:
            site = next(iter(by_site))
            other = self._finder.of_site(site)
            sites = [
                folder for folder in dict.fromkeys((site, *other.folders)) if folder in by_site
            ]
            paths = [path for folder in sites for path in by_site.pop(folder)]
            stacks.append(self._stack(self._shown(site), other, paths, sites))
        wheels = [path for path in self._wheels if not self._is_installed(path, environment)]
        return Found(stacks, list(map(self._shown, wheels)), self._unreadable)

    def _stack(
        self, label: str, environment: Environment, paths: list[str], places: list[str]
    ) -> Stack:
        """Adds what the `.pth` files and import hooks in these places lead to."""
        places = list(places)
        mapped: list[LibraryFile] = []
        for entry in environment.path * 2:  # A hook may come before the site folder that has it.
            if entry.added_by and any(relative_to(entry.added_by, place) for place in places):
                new = [place for place in _importable(self._finder, entry) if place not in places]
                paths = [*paths, *self._walk(new)]
                places += new
                mapped += (
                    LibraryFile(path, self._shown(path), entry, inside)
                    for inside, path in entry.mapped
                    if _core.is_library_name(os.path.basename(inside))
                )
        found = {
            path: _library_file(environment, path, self._shown(path), self._base) for path in paths
        }
        found.update((file.path, file) for file in mapped)
        files = [*found.values(), *self._deleted(environment, found.keys(), places)]
        # One who names a package's own folder means that copy.
        if not any(relative_to(self._base, folder) for folder in environment.folders):
            files = mark_shadowed(files, environment)
        searched = tuple(map(self._shown, places))
        without_libraries = list(_without_libraries(environment, places))
        return Stack.installed(label, Libraries(environment, files, searched, without_libraries))

    def _walk(self, places: list[str]) -> list[str]:
        root, libraries = self._finder.root, []
        for place in dict.fromkeys(places):
            if not root.is_folder(place) and not root.is_barred(place):
                libraries.append(place)
                continue
            walk = root.find_libraries(place, self._skipped)
            libraries += (os.path.join(place, name) for name in walk.libraries)
            self._wheels += (os.path.join(place, name) for name in walk.wheels)
            for name, cause in walk.unreadable:
                shown = self._shown(os.path.join(place, name).rstrip("/"))
                self._unreadable.append(InputError(shown, f"cannot be listed: {cause}"))
        return libraries

    def _deleted(
        self, environment: Environment, found: Collection[str], places: list[str]
    ) -> Iterator[LibraryFile]:
        """The libraries that a RECORD lists in these places, and that are not there."""
        root = environment.root
        for entry in environment.path:
            within = [
                place for place in places if relative_to(f"{place}/", entry.folder) is not None
            ]
            if not entry.is_site or not (
                within or any(relative_to(entry.folder, p) for p in places)
            ):
                continue
            for distribution in environment.site(entry.folder).distributions:
                for inside in distribution.libraries:
                    path = f"{entry.folder}/{inside}"
                    if path in found or inside.startswith(("..", "/")) or root.exists(path):
                        continue
                    if any(relative_to(path, place) for place in places) and not root.is_barred(
                        path
                    ):
                        yield LibraryFile(path, self._shown(path), entry, inside, is_deleted=True)

    def _is_installed(self, wheel: str, environment: Environment) -> bool:
        """Installed packages hold wheels too, as pip does. The user does not mean those."""
        if os.path.dirname(wheel) == self._base:
            return False
        if self._only_in_sites or re.search(r"/(site|dist)-packages/|/lib/python[\d.]+t?/", wheel):
            return True
        folders = (
            folder for folder in environment.folders if environment.site(folder).distributions
        )
        tops = (
            (folder, (relative_to(wheel, folder) or "").partition("/")[0]) for folder in folders
        )
        return any(
            top and self._finder.root.is_file(f"{site}/{top}/__init__.py") for site, top in tops
        )

    def _shown(self, path: str) -> str:
        if self._finder.root.is_mounted:
            return self._finder.root.shown(path)
        inside = "" if path == self._base else relative_to(path, self._base)
        return (
            path if inside is None else os.path.join(self._label, inside) if inside else self._label
        )


def _without_libraries(environment: Environment, places: Sequence[str]) -> Iterator[Distribution]:
    for site in environment.site_folders:
        if any(relative_to(f"{site}/", place) is not None for place in places):
            yield from (it for it in environment.site(site).distributions if not it.libraries)


def _importable(finder: EnvironmentFinder, entry: PathEntry) -> Iterator[str]:
    """A whole site folder, or the packages of a source tree without its builds and venvs."""
    root = finder.root
    if entry.is_site or root.is_barred(f"{entry.folder}/."):
        yield entry.folder
        return
    for name in (
        root.list_folder(entry.folder) if entry.only is None else filter(None, [entry.only])
    ):
        path = os.path.join(entry.folder, name)
        if _core.is_library_name(name):
            yield path
        is_package = name.isidentifier() or name.endswith(("-plugins", ".libs")) or entry.only
        is_folder = root.is_folder(path) or root.is_barred(path)
        if (
            is_package
            and name not in ("build", "dist")
            and is_folder
            and not finder.is_prefix(path)
        ):
            yield path


def _library_file(environment: Environment, path: str, shown: str, base: str = "/") -> LibraryFile:
    searched = (entry for entry in environment.path if entry.only != "")
    around = (
        entry
        for entry in searched
        if relative_to(path, os.path.join(entry.folder, entry.only or ""))
    )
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
    root = environment.root

    @cache
    def modules_in(folder: str) -> set[str]:
        names = root.list_folder(folder)
        return {name.partition(".")[0] for name in names if name.endswith((".py", ".so"))}

    def provides(entry: PathEntry, top: str) -> bool:
        """A folder with no `__init__.py` is part of a namespace package, and hides nothing."""
        if entry.only not in (None, top):
            return any(inside == f"{top}/__init__.py" for inside, _ in entry.mapped)
        return root.is_file(f"{entry.folder}/{top}/__init__.py") or top in modules_in(entry.folder)

    @cache
    def winner(entry: PathEntry, top: str) -> str | None:
        earlier = (
            environment.path[: environment.path.index(entry)] if entry in environment.path else ()
        )
        for other in earlier:
            # An editable install may keep a package's libraries apart from its Python files.
            is_same_package = environment.installer_of(other) is not None and (
                environment.installer_of(other) is environment.installer_of(entry)
                or not provides(entry, top)
            )
            if provides(other, top) and not is_same_package:
                path = os.path.join(other.folder, top)
                return (
                    None
                    if root.is_same_file(path, os.path.join(entry.folder, top))
                    else other.folder
                )
        return None

    if len(environment.path) < 2:
        return list(files)
    tops = (file.inside.partition("/")[0].partition(".")[0] for file in files)
    return [file._replace(shadowed_by=winner(file.entry, top)) for file, top in zip(files, tops)]
