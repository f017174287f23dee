"""Inputs that are on disk: an environment, a folder in one, or a single library."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.errors import InputError
from abicheck_ops.inputs.environment import Environment, PathEntry
from abicheck_ops.inputs.finder import EnvironmentFinder
from abicheck_ops.inputs.input import Input, LibraryFile
from abicheck_ops.root.root import relative_to


class Found(NamedTuple):
    """What a search of some folders turned up."""

    input: Input
    wheels: Sequence[str] = ()
    unreadable: Sequence[InputError] = ()


def search_path(
    finder: EnvironmentFinder, typed: str, whole_prefix: bool, skipped: Sequence[str]
) -> Found:
    """Of a prefix, only the site folders are searched, unless `whole_prefix` is set."""
    try:
        is_folder = stat.S_ISDIR(finder.root.status(typed).st_mode)
    except OSError as error:
        raise InputError(typed, error) from error
    path = finder.root.absolute(typed)
    environment = finder.at(path if is_folder else os.path.dirname(path))
    if not is_folder:
        file = _library_file(environment, path, typed)._replace(named=True)
        return Found(Input(typed, environment, (file,)))

    own = [entry for entry in environment.path if not entry.inherited]
    editables = [entry for entry in own if entry.added_by and relative_to(entry.added_by, path)]
    places = [path]
    if path == environment.prefix and not whole_prefix:
        places = [entry.folder for entry in own if entry.is_site]
    places += [place for entry in editables for place in _importable(finder, entry)]
    found = _search(typed, environment, places, path, skipped)
    # Installed packages hold wheels too, such as pip's own. The user does not mean those.
    if found.input.files and (environment.prefix or finder.site_around(path)):
        at_top = [wheel for wheel in found.wheels if _is_directly_in(wheel, typed)]
        return found._replace(wheels=at_top)
    return found


def search_environment(
    finder: EnvironmentFinder, environment: Environment, skipped: Sequence[str]
) -> Found:
    """Searches everything that the environment can import."""
    places = [place for entry in environment.path for place in _importable(finder, entry)]
    label = environment.prefix or environment.folders[0]
    return _search(label, environment, places, label, skipped)._replace(wheels=())


def _is_directly_in(shown: str, folder: str) -> bool:
    return shown == os.path.join(folder, os.path.basename(shown))


def _importable(finder: EnvironmentFinder, entry: PathEntry) -> Iterator[str]:
    """A whole site folder, or the packages of a source tree without its builds and venvs."""
    if entry.is_site:
        yield entry.folder
        return
    for name in [entry.only] if entry.only else finder.root.list_folder(entry.folder):
        path = os.path.join(entry.folder, name)
        if _core.is_library_name(name):
            yield path
        is_package = name.isidentifier() or name.endswith(("-plugins", ".libs")) or entry.only
        if (
            is_package
            and name not in ("build", "dist")
            and finder.root.is_folder(path)
            and not finder.sites_of(path)
        ):
            yield path


def _search(
    label: str, environment: Environment, places: list[str], base: str, skipped: Sequence[str]
) -> Found:
    """`base` is the absolute path that the report calls `label`."""

    def shown(path: str) -> str:
        inside = "" if path == base else relative_to(path, base)
        return path if inside is None else os.path.join(label, inside) if inside else label

    libraries: dict[str, None] = {}
    wheels, unreadable = [], []
    for place in dict.fromkeys(places):
        if not environment.root.is_folder(place):
            libraries[place] = None
            continue
        walk = environment.root.find_libraries(place, skipped)
        libraries.update(dict.fromkeys(os.path.join(place, name) for name in walk.libraries))
        wheels += [shown(os.path.join(place, name)) for name in walk.wheels]
        unreadable += [
            InputError(shown(os.path.join(place, name).rstrip("/")), f"cannot be listed: {cause}")
            for name, cause in walk.unreadable
        ]
    files = tuple(_library_file(environment, path, shown(path), base) for path in libraries)
    return Found(Input(label, environment, files), wheels, unreadable)


def _library_file(environment: Environment, path: str, shown: str, base: str = "/") -> LibraryFile:
    around = (entry for entry in environment.path if relative_to(path, entry.folder))
    nearest = max(around, key=lambda entry: len(entry.folder), default=PathEntry(base))
    return LibraryFile(path, shown, nearest, relative_to(path, nearest.folder) or path)
