"""Runs trials: asks the loader model about the libraries of many packages at once."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice

from abicheck_ops import _core
from abicheck_ops.builds.build import Build, Imported
from abicheck_ops.loader.outcome import Outcome, judge
from abicheck_ops.loader.process import LOADED_FIRST, Refused, Supplied
from abicheck_ops.loader.search import accept
from abicheck_ops.packages.library import PackageLibrary
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.root.root import Root
from abicheck_ops.trials.severity import mark_breaking
from abicheck_ops.trials.trial import Load, Trial


def run_trials(
    selection: Mapping[OpPackage, Sequence[PackageLibrary]], build: Build, root: Root
) -> list[Trial]:
    """`root` is where the loader looks for what the packages' libraries need."""
    imported = build.imported(root)
    process = imported.process
    plans = [
        process.plan(
            library.opened,
            opened_as(library, package.root),
            root,
            partial(_shipped_library, package, root, build.architecture),
        )
        for package, libraries in selection.items()
        for library in libraries
    ]
    libraries = [library for members in selection.values() for library in members]
    outcomes = judge(process, plans, root)
    loads = map(Load, libraries, outcomes, _compare_vtables(libraries, outcomes, build, imported))
    return [
        mark_breaking(Trial(package, build, imported, list(islice(loads, len(members)))))
        for package, members in selection.items()
    ]


def opened_as(library: PackageLibrary, root: Root) -> str:
    """The path that the framework gives to `dlopen`, which decides `$ORIGIN`."""
    is_extension = ".cpython-" in library.name  # Python imports those itself.
    resolves = library.op_of is not None and library.op_of.resolves_symlinks and not is_extension
    return root.real_path(library.file.path) if resolves else library.file.path


def _shipped_library(
    package: OpPackage, root: Root, architecture: int, name: str
) -> Supplied | None:
    """A needed library that the loader's search misses, but that the package ships.

    Packages open such a library from Python first, so that the loader knows its soname.
    """
    files = package.shipped_libraries
    # Wheels hold no symlinks, so libfoo.so.1 may be there as libfoo.so.1.2 or libfoo.so.
    similar = (
        path
        for file, path in files.items()
        if file.startswith(f"{name}.") or name.startswith(f"{file}.")
    )
    for path in filter(None, (files.get(name), *similar)):
        opened = accept(root.open_library(path), architecture)
        if isinstance(opened, _core.Module) and name in (os.path.basename(path), opened.soname):
            return Supplied(opened, path, LOADED_FIRST)
    return None


def _compare_vtables(
    libraries: Sequence[PackageLibrary],
    outcomes: Sequence[Outcome],
    build: Build,
    imported: Imported,
) -> list[Sequence[_core.VtableMismatch]]:
    """For each op library that loads. Damage met on the way is added to its outcome."""
    results: list[Sequence[_core.VtableMismatch]] = [() for _ in libraries]
    loading = {
        place: (library.opened, outcome.scope)
        for place, (library, outcome) in enumerate(zip(libraries, outcomes))
        if library.op_of
        and isinstance(library.opened, _core.ElfModule)
        and outcome.verdict != "fails"
    }
    found = _core.vtable_mismatches(
        list(loading.values()), build.own_modules(imported), build.framework.namespaces
    )
    for place, mismatches in zip(loading, found):
        if isinstance(mismatches, str):
            refusal = _core.Refusal(_core.RefusalKind.DAMAGED, mismatches)
            outcomes[place].refused.append(Refused(libraries[place].file.path, refusal))
        else:
            results[place] = mismatches
    return results
