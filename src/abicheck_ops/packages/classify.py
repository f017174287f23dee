"""Tells a package's op libraries from its other libraries, by what they link and import."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache

from abicheck_ops import _core
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.library import PackageLibrary, not_defined_in


def classify(
    libraries: Sequence[PackageLibrary], frameworks: tuple[Framework, ...]
) -> list[PackageLibrary]:
    """Marks the op libraries among those of one package."""
    linked = [
        {_framework_with(name, frameworks) for name in lib.needed} - {None} for lib in libraries
    ]
    # A package may have a namespace of a framework's name, as jaxlib has `tsl`.
    foreign = set(
        not_defined_in(libraries, list({name for lib in libraries for name in lib.imports}))
    )
    marked = [
        _mark_direct_op(library, links, foreign, frameworks)
        for library, links in zip(libraries, linked)
    ]
    ops = [library for library in marked if library.op_of]
    if not ops:
        return marked
    users: dict[str, list[int]] = {}  # for each needed name, the places of those that need it
    for place, library in enumerate(marked):
        for name in library.needed:
            users.setdefault(os.path.basename(name), []).append(place)

    # A library that needs an op library is one too. `ops` grows as those are found.
    for op in ops:
        for place in (place for name in _names(op) for place in users.get(name, ())):
            user = marked[place]
            gains_link = op.links_framework and not user.links_framework
            if not user.part_of and (gains_link or not user.op_of):
                marked[place] = user._replace(
                    op_of=user.op_of or op.op_of,
                    links_framework=user.links_framework or op.links_framework,
                )
                ops.append(marked[place])

    def is_judged_through_its_user(library: PackageLibrary) -> bool:
        is_needed = not _names(library).isdisjoint(users)
        return library.is_vendored and is_needed and not library.file.named

    return [
        library._replace(op_of=None, links_framework=False)
        if library.op_of and is_judged_through_its_user(library)
        else library
        for library in marked
    ]


def _mark_direct_op(
    library: PackageLibrary,
    linked: set[Framework | None],
    foreign: set[str],
    frameworks: tuple[Framework, ...],
) -> PackageLibrary:
    """`foreign` are the symbols that the package imports and does not itself define."""
    if library.part_of:
        return library
    folder = library.file.path.rpartition("/")[0].rpartition("/")[2]
    for framework in frameworks:
        if not (linked or library.imports or folder == framework.plugin_folder):
            continue
        if _framework_with(library.name, frameworks) is framework:
            break  # A package's private copy of a framework library is no op.
        links = framework in linked
        is_plugin = folder == framework.plugin_folder
        imports = [symbol for symbol in library.imports if symbol in framework.own_symbols]
        if not links:
            imports = [symbol for symbol in imports if symbol in foreign]
        if links or is_plugin or imports:
            return library._replace(
                op_of=framework, links_framework=links, imports=imports, is_plugin=is_plugin
            )
    return library._replace(imports=()) if library.imports else library


@cache
def _framework_with(library: str, frameworks: tuple[Framework, ...]) -> Framework | None:
    """The framework that has a library of this name."""
    name = os.path.basename(library)
    return next((framework for framework in frameworks if framework.is_own_library(name)), None)


def _names(library: PackageLibrary) -> set[str]:
    """The names under which another library may need it."""
    soname = library.opened.soname if isinstance(library.opened, _core.Module) else ""
    return {library.name, soname} - {""}
