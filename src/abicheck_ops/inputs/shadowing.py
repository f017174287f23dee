"""Of several copies of a package on the import path, only the first counts."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache

from abicheck_ops.inputs.environment import Environment, PathEntry
from abicheck_ops.inputs.input import LibraryFile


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
