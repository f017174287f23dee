"""Tries a package on every catalogued build of its framework."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from abicheck_ops import _core
from abicheck_ops.builds.build import Build
from abicheck_ops.packages.library import PackageLibrary, not_defined_in
from abicheck_ops.packages.release_variants import for_other_releases
from abicheck_ops.root.root import Root
from abicheck_ops.trials.loading import run_trials
from abicheck_ops.trials.severity import must_load
from abicheck_ops.trials.trial import Survey, Trial

if TYPE_CHECKING:
    from abicheck_ops.catalog.releases import Releases


def survey(trial: Trial, releases: Releases, root_for: Callable[[Build], Root]) -> Survey | None:
    """None if the package has no op library for the catalog's processor."""
    package, libraries = trial.package, [load.library for load in trial.loads]
    ops = [op for op in libraries if op.op_of and isinstance(op.opened, _core.Module)]
    if not ops or any(op.opened.machine != releases.architecture for op in ops):
        return None
    # Most builds lack some symbol outright, which is far cheaper to learn than by a trial.
    worth_trying: dict[Build, list[PackageLibrary]] = {}
    foreign = set(not_defined_in(libraries, list({name for op in ops for name in op.imports})))
    for op in ops:
        for build in releases.exporting([name for name in op.imports if name in foreign]):
            worth_trying.setdefault(build, []).append(op)

    essential = {op.file.inside for op in ops if op.links_framework or must_load(op, package)}
    loads_with: dict[str, list[Build]] = {op.file.path: [] for op in ops}
    loading, fitting = [], []
    for build in filter(worth_trying.__contains__, releases.builds):
        (other,) = run_trials({package: worth_trying[build]}, build, root_for(build))
        for load in other.loads:
            if not load.fails:
                loads_with[load.library.file.path].append(build)
        tried = {load.library.file.inside for load in other.loads}
        if (
            essential - for_other_releases(essential, build.version) <= tried
            and not other.is_broken
        ):
            loading.append(build)
            has_mismatches = any(load.mismatches for load in other.loads)
            if not other.is_for_another_release and not has_mismatches:
                fitting.append(build)
    return Survey(loads_with, loading, fitting, releases.builds)
