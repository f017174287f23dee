"""Tries a package on every catalogued build of its framework."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from abicheck_ops import _core
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build
from abicheck_ops.packages.library import PackageLibrary, not_defined_in
from abicheck_ops.packages.release_copies import for_other_releases
from abicheck_ops.trials.layouts import with_layouts
from abicheck_ops.trials.loading import run_trials, verdicts_only
from abicheck_ops.trials.severity import must_load
from abicheck_ops.trials.trial import Survey, Trial

if TYPE_CHECKING:
    from abicheck_ops.catalog.builds import Releases

RootFor = Callable[[Build], Root]


def survey(trial: Trial, releases: Releases, root_for: RootFor, catalog: Catalog) -> Survey | None:
    """None if the catalog has no build for the processor of the package's op libraries."""
    ops = _ops_of(trial)
    if not ops or not releases.builds:
        return None
    loads_with: dict[str, list[Build]] = {op.file.path: [] for op in ops}
    loading, fitting = [], []
    for tried, is_loading in _other_trials(trial, releases, root_for):
        other = with_layouts(tried, catalog)
        is_unsafe = any(load.harmful_changes for load in other.loads)
        for load in other.loads:
            if not load.really_fails and not is_unsafe:
                loads_with[load.library.file.path].append(other.build)
        if is_loading:
            loading.append(other.build)
            fitting += [other.build] if other.suits_build else []
    return Survey(loads_with, loading, fitting, releases.builds)


def oldest_loading(trial: Trial, releases: Releases, root_for: RootFor) -> Build | None:
    """It stops at that build, and so costs far less than a survey."""
    others = _other_trials(trial, releases, root_for) if _ops_of(trial) else ()
    return next((other.build for other, is_loading in others if is_loading), None)


def _ops_of(trial: Trial) -> list[PackageLibrary]:
    libraries = (load.library for load in trial.loads)
    ops = [op for op in libraries if op.op_of and isinstance(op.opened, _core.Module)]
    return ops if all(op.opened.machine == trial.build.architecture for op in ops) else []


def _other_trials(
    trial: Trial, releases: Releases, root_for: RootFor
) -> Iterator[tuple[Trial, bool]]:
    """A trial on each build that some op may load into, and whether the whole package does."""
    package, ops = trial.package, _ops_of(trial)
    # Most builds lack some symbol outright, which is far cheaper to learn than by a trial.
    worth_trying: dict[Build, list[PackageLibrary]] = {}
    libraries = [load.library for load in trial.loads]
    foreign = set(not_defined_in(libraries, list({name for op in ops for name in op.imports})))
    for op in ops:
        for build in releases.exporting([name for name in op.imports if name in foreign]):
            worth_trying.setdefault(build, []).append(op)

    essential = {op.file.inside for op in ops if op.links_framework or must_load(op, package)}
    for build in filter(worth_trying.__contains__, releases.builds):
        tried = {op.file.inside for op in worth_trying[build]}
        is_whole = essential - for_other_releases(essential, build.version) <= tried
        run = run_trials if is_whole else verdicts_only
        (other,) = run({package: worth_trying[build]}, build, root_for(build))
        yield other, is_whole and not other.is_broken_by_build
