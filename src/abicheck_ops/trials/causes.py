"""Why each missing symbol is missing."""

from __future__ import annotations

from collections.abc import Sequence

from abicheck_ops import _core
from abicheck_ops.abi import names as accelerators
from abicheck_ops.abi.names import abseil_namespace
from abicheck_ops.abi.spelling import Match, Reason, nearest, string_abi
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.loader.outcome import Outcome, Unresolved
from abicheck_ops.trials.trial import Cause, Trial

# A package that lacks more symbols than this is not mismatched but unrelated, or hostile.
_MOST_COMPARED = 20_000


_MISSING_LIBRARY = Cause(Reason.MISSING_LIBRARY)


def with_causes(trial: Trial, catalog: Catalog) -> Trial:
    """Gives each load the causes of its missing symbols."""
    blamed = [_blame_libraries(load.outcome, trial.framework) for load in trial.loads]
    unexplained: dict[str, None] = {}
    for pairs in blamed:
        for symbol, cause in pairs:
            if cause is None:
                unexplained[symbol.name] = None
    by_host = _compare_with_host(list(unexplained), trial, catalog)
    loads = []
    for load, pairs in zip(trial.loads, blamed):
        causes = []
        for symbol, cause in pairs:
            if cause is None:
                cause = _in_scope(symbol, by_host[symbol.name], load.outcome, trial.framework)
            causes.append((symbol, cause))
        loads.append(load._replace(causes=causes))
    return trial._replace(loads=loads)


def _blame_libraries(
    outcome: Outcome, framework: Framework
) -> list[tuple[Unresolved, Cause | None]]:
    """Settles the symbols that a missing library or symbol version accounts for."""
    symbols = sorted(outcome.unresolved, key=lambda symbol: symbol.name)
    unmet = {(need.library, need.version) for need in outcome.unmet_versions}
    absent = [need.name for need in outcome.plan.not_found]
    is_complete = outcome.plan.is_complete
    if is_complete and not unmet:
        return [(symbol, None) for symbol in symbols]
    lacks_core = any(map(framework.is_core_library, absent))
    # The driver has no symbols but its own, and only the framework's libraries have its classes.
    others = [name for name in absent if not accelerators.is_driver_library(name)]
    gpu_libraries = list(filter(accelerators.is_gpu_library, others))
    lacks_own_gpu = any(map(framework.is_own_library, gpu_libraries))
    lacks_driver = len(others) < len(absent)

    def blame(symbol: Unresolved) -> Cause | None:
        if (need := symbol.version) and (need.library, need.version) in unmet:
            return Cause(Reason.SYMBOL_VERSION)
        if is_complete:
            return None
        if lacks_core or (need and need.library in absent):
            return _MISSING_LIBRARY
        if lacks_driver and accelerators.is_driver_symbol(symbol):
            return _MISSING_LIBRARY
        is_frameworks = framework.should_export(symbol.name)
        may_be_in_gpu_library = lacks_own_gpu if is_frameworks else bool(gpu_libraries)
        if may_be_in_gpu_library and accelerators.is_gpu_symbol(symbol.name):
            return _MISSING_LIBRARY
        if need or is_frameworks or not (others or outcome.refused):
            return None
        return _MISSING_LIBRARY

    return [(symbol, blame(symbol)) for symbol in symbols]


def _in_scope(symbol: Unresolved, cause: Cause, outcome: Outcome, framework: Framework) -> Cause:
    """Corrects the cause that the host alone suggests, by what is in this library's scope."""
    if symbol.version and _core.first_definers(outcome.scope, [symbol.name]) != [None]:
        return Cause(Reason.SYMBOL_VERSION, symbol.name)
    absent = (need.name for need in outcome.plan.not_found)
    if cause.reason is Reason.ABSENT_SYMBOL and any(map(framework.is_own_library, absent)):
        return _MISSING_LIBRARY
    return cause


def _compare_with_host(names: list[str], trial: Trial, catalog: Catalog) -> dict[str, Cause]:
    """Returns the cause of each symbol, as far as the host and its sibling builds show it."""
    if not names:
        return {}
    loaded = trial.imported.libraries
    definers = _core.first_definers([library.module for library in loaded], names)
    causes = {}
    for name, place in zip(names, definers):
        if place is not None:
            causes[name] = Cause(Reason.NOT_LINKED, name, where=(loaded[place].name,))
    siblings = _siblings_exporting([name for name in names if name not in causes], trial, catalog)

    # The very symbol in a sibling build says more than any similar name, so skip those.
    unsettled = [name for name, builds in siblings.items() if not builds][:_MOST_COMPARED]
    # Searching a whole host takes longer than the rest of a check. If the package
    # works all the same, only the framework's core library is searched.
    is_broken, is_core = trial.is_broken, trial.framework.is_core_library
    searched = [library.module for library in loaded if is_broken or is_core(library.name)]
    similar = dict(zip(unsettled, _core.similar_exports(searched, unsettled)))

    has_new_strings = any("cxx11" in name for name in trial.imports)
    for name, builds in siblings.items():
        match = nearest(name, *similar.get(name, []))
        if match:
            match = _credible(name, match, trial, has_new_strings)
        causes[name] = _judge(name, match, trial, builds)
    return causes


def _siblings_exporting(names: list[str], trial: Trial, catalog: Catalog) -> dict[str, list[str]]:
    """For each symbol, the other builds of this release that export it when this one does not."""
    found: dict[str, list[str]] = {name: [] for name in names}
    if not (names and trial.another_release_may_help):
        return found
    releases = catalog.builds_beside(trial.build)
    builds = releases.of_version(trial.build.version)
    if all(build.name == trial.build.name for build in builds):
        return found
    for name, having in zip(names, releases.exporting_each(names, builds)):
        if len(having) < len(builds) and all(build.name != trial.build.name for build in having):
            found[name] = list(map(str, having))
    return found


def _credible(name: str, match: Match, trial: Trial, has_new_strings: bool) -> Match | None:
    """Tests a match, made from two spellings, against what is known of the op and the host."""
    differences = match.differences
    # `[abi:cxx11]` also comes and goes when a function's return type changes.
    has_same_strings = trial.build.host.cxx11_abi == has_new_strings
    if has_same_strings and {string_abi(name), string_abi(match.has)} == {"new", None}:
        differences = (Reason.CHANGED_SIGNATURE,)
        if Reason.ABSEIL_LTS in match.differences:
            differences += (Reason.ABSEIL_LTS,)
    if differences[0] is Reason.CHANGED_SIGNATURE:
        namespaces = {_core.outer_namespace(name), _core.outer_namespace(match.has)}
        if len(namespaces) > 1 and not namespaces <= {"absl", *trial.framework.namespaces}:
            return None  # Unrelated projects that happen to have a function of this name.
    return Match(match.has, differences)


def _judge(name: str, match: Match | None, trial: Trial, siblings: Sequence[str]) -> Cause:
    """Takes the strongest evidence: abseil, an exact match, a sibling build, then a guess."""
    host, has_host = trial.build.host, trial.build.has_framework
    is_abseil = _core.outer_namespace(name) == "absl" or name.startswith("Absl")
    is_other_abseil = is_abseil and has_host and abseil_namespace([name]) != host.abseil
    if is_other_abseil and not (match and Reason.ABSEIL_LTS in match.differences[:2]):
        return Cause(Reason.ABSEIL_LTS)
    if match and match.differences[0] is not Reason.CHANGED_SIGNATURE:
        return Cause(match.differences[0], match.has, match.differences[1:])
    if match and is_other_abseil:
        return Cause(Reason.ABSEIL_LTS, match.has, (Reason.CHANGED_SIGNATURE,))
    if siblings:
        return Cause(Reason.HOST_VARIANT, where=tuple(siblings))
    if host.accelerator == "cpu" and accelerators.is_gpu_symbol(name):
        return Cause(Reason.HOST_VARIANT)
    if has_host and accelerators.is_runtime_symbol(name):
        is_same_gpu = accelerators.platform_wanted([name]).lower() == host.accelerator
        return Cause(Reason.NOT_LINKED if is_same_gpu else Reason.HOST_VARIANT)
    if match:
        return Cause(Reason.CHANGED_SIGNATURE, match.has, match.differences[1:])
    return Cause(Reason.ABSENT_SYMBOL)
