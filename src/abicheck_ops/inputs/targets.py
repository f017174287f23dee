"""Turns a PATH into the library files to check, and the environment around them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops import _core
from abicheck_ops.errors import InputError
from abicheck_ops.inputs.environment import (
    Environment,
    ImportRoot,
    environment_of_prefix,
    environment_of_site,
    import_root_of,
    site_around,
    sites_of,
)
from abicheck_ops.inputs.files import list_folder, relative_to
from abicheck_ops.inputs.owners import Owner, Owners
from abicheck_ops.result import Error

if TYPE_CHECKING:
    from abicheck_ops.inputs.wheels import Wheel


class LibraryFile(NamedTuple):
    path: str
    shown: str  # PATH as typed, joined with the path inside it
    root: ImportRoot
    inside: str  # relative to the root
    named: bool = False  # given as PATH


class Target(NamedTuple):
    label: str
    environment: Environment
    files: tuple[LibraryFile, ...]
    unreadable: tuple[Error, ...] = ()
    wheels_inside: tuple[str, ...] = ()
    wheel: Wheel | None = None

    def owner_of(self, file: LibraryFile, owners: Owners) -> Owner:
        if self.wheel:
            distribution = next(iter(owners.site(self.wheel.site).distributions), None)
            return owners.named(self.wheel.site, file.inside.partition("/")[0], distribution)
        return owners.of(file.root, file.inside)


def environment_at(folder: str, variables: Mapping[str, str]) -> Environment:
    """The environment that an absolute folder is, or lies in."""
    if sites_of(folder):
        return environment_of_prefix(folder, variables)
    if site := site_around(folder):
        return environment_of_site(site, variables)
    return Environment((ImportRoot(import_root_of(folder)),))


def absolute(path: str) -> str:
    """Like abspath, but `..` after a symlink is followed on disk, as the kernel does."""
    head, dots, tail = f"/{path}/".rpartition("/../")
    if not dots:
        return os.path.abspath(path)
    return os.path.normpath(os.path.join(os.path.realpath((head + dots)[1:]), tail))


def target_of_path(
    typed: str, variables: Mapping[str, str], everything: bool, skipped: Sequence[str]
) -> Target:
    try:
        is_folder = stat.S_ISDIR(os.stat(typed).st_mode)
    except OSError as error:
        raise InputError(typed, error) from error
    path = absolute(typed)
    environment = environment_at(path if is_folder else os.path.dirname(path), variables)
    if not is_folder:
        return Target(typed, environment, (_file(environment, path, typed)._replace(named=True),))

    own = [root for root in environment.roots if not root.inherited]
    linked = [root for root in own if root.link and relative_to(root.link, path)]
    folders = [path]
    if path == environment.prefix and not everything:
        folders = [root.folder for root in own if root.is_site]
    folders += [folder for root in linked for folder in _packages_in(root)]
    target = _collect(typed, environment, folders, path, skipped)
    # Environments hold wheels too, such as pip's own; those are not what is meant.
    if target.files and (environment.prefix or site_around(path)):
        at_top = (each for each in target.wheels_inside if _is_directly_in(each, typed))
        return target._replace(wheels_inside=tuple(at_top))
    return target


def _is_directly_in(shown: str, folder: str) -> bool:
    return shown == os.path.join(folder, os.path.basename(shown))


def target_of_environment(environment: Environment, skipped: Sequence[str]) -> Target:
    folders = [folder for root in environment.roots for folder in _packages_in(root)]
    label = environment.prefix or environment.roots[0].folder
    return _collect(label, environment, folders, label, skipped)._replace(wheels_inside=())


def environment_of_wheel(wheel: Wheel) -> Environment:
    return Environment((ImportRoot(wheel.site),), is_wheel=True)


def target_of_wheel(wheel: Wheel) -> Target:
    root = ImportRoot(wheel.site)
    files = [
        LibraryFile(path, f"{wheel.path}/{member}", root, relative_to(path, wheel.site) or member)
        for member, path in sorted(wheel.libraries.items())
    ]
    return Target(wheel.path, environment_of_wheel(wheel), tuple(files), wheel=wheel)


def _packages_in(root: ImportRoot) -> Iterator[str]:
    """All of a site folder. Of a source tree, what can be imported: not its builds or venvs."""
    if root.is_site:
        yield root.folder
        return
    for name in [root.only] if root.only else list_folder(root.folder):
        path = os.path.join(root.folder, name)
        if _core.is_library_name(name):
            yield path
        is_package = name.isidentifier() or name.endswith(("-plugins", ".libs")) or root.only
        if (
            is_package
            and name not in ("build", "dist")
            and os.path.isdir(path)
            and not sites_of(path)
        ):
            yield path


def _collect(
    label: str, environment: Environment, places: list[str], base: str, skipped: Sequence[str]
) -> Target:
    def shown(path: str) -> str:
        inside = "" if path == base else relative_to(path, base)
        return path if inside is None else os.path.join(label, inside) if inside else label

    libraries: dict[str, None] = {}
    wheels, unreadable = [], []
    for place in dict.fromkeys(places):
        if not os.path.isdir(place):
            libraries[place] = None
            continue
        found = _core.walk(place, skipped)
        libraries.update(dict.fromkeys(os.path.join(place, name) for name in found.libraries))
        wheels += [shown(os.path.join(place, name)) for name in found.wheels]
        unreadable += [
            Error(shown(os.path.join(place, name).rstrip("/")), f"cannot be listed: {cause}")
            for name, cause in found.unreadable
        ]
    files = tuple(_file(environment, path, shown(path), base) for path in libraries)
    return Target(label, environment, files, tuple(unreadable), tuple(wheels))


def _file(environment: Environment, path: str, shown: str, base: str = "/") -> LibraryFile:
    around = (root for root in environment.roots if relative_to(path, root.folder))
    nearest = max(around, key=lambda root: len(root.folder), default=ImportRoot(base))
    return LibraryFile(path, shown, nearest, relative_to(path, nearest.folder) or path)
