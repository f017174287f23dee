"""Why each missing symbol is missing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from abicheck_ops import _core
from abicheck_ops.diagnose import accelerators
from abicheck_ops.diagnose.evidence import Assessment, Running
from abicheck_ops.diagnose.severity import is_host_symbol
from abicheck_ops.diagnose.spelling import Match, nearest, string_abi
from abicheck_ops.hosts.facts import abseil_namespace
from abicheck_ops.loader.outcome import Outcome, Unresolved

# Past this many distinct symbols a package is not mismatched but unrelated, or hostile.
_MOST_COMPARED = 20_000

# Names the other builds of this release that export a symbol which this build does not.
Siblings = Callable[[str], Sequence[str]]


class Cause(NamedTuple):
    code: str
    host_has: str | None = None
    also: tuple[str, ...] = ()  # further differences from `host_has`
    where: tuple[str, ...] = ()  # the library, or the sibling builds, that export it


Explained = list[tuple[Unresolved, Cause]]
_LIBRARY = Cause("missing-library")


def explain_symbols(
    assessments: Sequence[Assessment], running: Running, siblings: Siblings
) -> list[Explained]:
    """For each library of one package, its missing symbols with their causes."""
    plain = [_blame_libraries(each.outcome, running) for each in assessments]
    names = {symbol.name: None for pairs in plain for symbol, cause in pairs if cause is None}
    has_new_strings = any("cxx11" in name for each in assessments for name in each.subject.imports)
    # Searching all of a host for near names takes longer than the rest of a check,
    # so a package whose failures hurt nobody is compared with the core library alone.
    is_thorough = any(each.hurts for each in assessments)
    near = [each.module for each in running.libraries if is_thorough or running.is_core(each.name)]
    causes = _compare_with_host(list(names), running, near, siblings, has_new_strings)
    return [
        [
            (symbol, cause or _in_context(symbol, causes[symbol.name], each.outcome, running))
            for symbol, cause in pairs
        ]
        for each, pairs in zip(assessments, plain)
    ]


def _blame_libraries(outcome: Outcome, running: Running) -> list[tuple[Unresolved, Cause | None]]:
    """Settles the symbols that a missing library or version accounts for."""
    unmet = {(each.library, each.version) for each in outcome.unmet_versions}
    absent = [each.name for each in outcome.plan.not_found]
    is_complete = outcome.plan.is_complete
    if is_complete and not unmet:
        return [(symbol, None) for symbol in outcome.unresolved]
    framework = running.framework
    lacks_core = any(map(running.is_core, absent))
    lacks_gpu = any(map(accelerators.is_gpu_library, absent))

    def blame(symbol: Unresolved) -> Cause | None:
        if (need := symbol.version) and (need.library, need.version) in unmet:
            return Cause("symbol-version")
        if is_complete:
            return None
        if lacks_core or (need and need.library in absent):
            return _LIBRARY
        if lacks_gpu and accelerators.is_gpu_symbol(symbol.name):
            return _LIBRARY
        if need or (framework and is_host_symbol(symbol.name, framework)):
            return None
        return _LIBRARY

    return [(symbol, blame(symbol)) for symbol in outcome.unresolved]


def _in_context(symbol: Unresolved, cause: Cause, outcome: Outcome, running: Running) -> Cause:
    """Corrects what the host alone suggests by what is in this library's scope."""
    if symbol.version and _core.first_definers(outcome.scope, [symbol.name]) != [None]:
        return Cause("symbol-version", symbol.name)
    absent = (each.name for each in outcome.plan.not_found)
    if cause.code == "absent-symbol" and any(map(running.is_framework_library, absent)):
        return _LIBRARY
    return cause


def _compare_with_host(
    names: list[str],
    running: Running,
    near: list[_core.Module],
    siblings: Siblings,
    has_new_strings: bool,
) -> dict[str, Cause]:
    modules = [library.module for library in running.libraries]
    causes = {
        name: Cause("not-linked", name, where=(running.libraries[place].name,))
        for name, place in zip(names, _core.first_definers(modules, names))
        if place is not None
    }
    rest = {name: siblings(name) for name in names if name not in causes}
    # The very symbol in another build of this release says more than any near name.
    unsettled = [name for name, builds in rest.items() if not builds]
    kin = dict(zip(unsettled, _core.similar_exports(near, unsettled[:_MOST_COMPARED])))
    for name, builds in rest.items():
        match = nearest(name, *kin.get(name, []))
        match = match and _credible(name, match, running, has_new_strings)
        causes[name] = _judge(name, match, running, builds)
    return causes


def _credible(name: str, match: Match, running: Running, has_new_strings: bool) -> Match | None:
    """Holds a match that two spellings suggest against what is known of both sides."""
    differences = match.differences
    # `[abi:cxx11]` also comes and goes when a function's return type changes.
    same_strings = running.info is not None and running.info.cxx11_abi == has_new_strings
    if same_strings and {string_abi(name), string_abi(match.has)} == {"new", None}:
        differences = ("changed-signature", *(d for d in differences if d == "abseil-lts"))
    if differences[0] == "changed-signature":
        homes = {_core.outer_namespace(name), _core.outer_namespace(match.has)}
        related = {"absl", *(running.framework.homes if running.framework else ())}
        if len(homes) > 1 and not homes <= related:
            return None
    return Match(match.has, differences)


def _judge(name: str, match: Match | None, running: Running, builds: Sequence[str]) -> Cause:
    info = running.info
    is_abseil = _core.outer_namespace(name) == "absl" or name.startswith("Absl")
    is_other_abseil = is_abseil and info is not None and abseil_namespace([name]) != info.abseil
    if is_other_abseil and not (match and "abseil-lts" in match.differences[:2]):
        return Cause("abseil-lts")
    if match and match.differences[0] != "changed-signature":
        return Cause(match.differences[0], match.has, match.differences[1:])
    if match and is_other_abseil:
        return Cause("abseil-lts", match.has, ("changed-signature",))
    if builds:
        return Cause("host-variant", where=tuple(builds))
    if info and info.accelerator == "cpu" and accelerators.is_gpu_symbol(name):
        return Cause("host-variant")
    if info and accelerators.is_runtime_symbol(name):
        is_same_gpu = accelerators.platform_wanted([name]).lower() == info.accelerator
        return Cause("not-linked" if is_same_gpu else "host-variant")
    if match:
        return Cause("changed-signature", match.has, match.differences[1:])
    return Cause("absent-symbol")
