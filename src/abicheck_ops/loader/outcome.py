"""Whether a planned `dlopen` finds its versions and symbols (rules 11 to 23)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Union

from abicheck_ops import _core
from abicheck_ops.files import manylinux
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.root import Root
from abicheck_ops.loader.process import LoadPlan, Process, Refused
from abicheck_ops.loader.search import Loaded

STATIC_TLS_RESERVE = 1600  # bytes; measured, and shared by the whole process
_REFUSES_EXECUTABLE_STACK = (2, 41)


class UnmetVersion(NamedTuple):
    library: str
    version: str
    provider: Loaded
    needed_by: Loaded
    tag: tuple[int, int] | None = None  # the manylinux tag that forbids it, if that is the cause


class Unresolved(NamedTuple):
    name: str
    version: _core.VersionNeed | None
    needed_by: Loaded


class StaticTls(NamedTuple):
    """The libraries need more static TLS than the process is sure to have left (rule 22)."""

    size: int
    affects_verdict: bool = True


class ExecutableStack(NamedTuple):
    """A library asks for an executable stack, which newer glibc refuses (rule 23)."""

    library: str
    affects_verdict: bool


class BeyondOldTag(NamedTuple):
    """A manylinux1 or manylinux2010 wheel needs a version that even manylinux2014 forbids.

    Those two tags were long given to any Linux wheel, so they say little of its machines.
    """

    version: str
    affects_verdict: bool = False


Doubt = Union[StaticTls, ExecutableStack, BeyondOldTag]  # something that files cannot settle


@dataclass
class Outcome:
    plan: LoadPlan
    scope: list[_core.Module]
    refused: list[Refused]
    unmet_versions: list[UnmetVersion] = field(default_factory=list)
    unresolved: list[Unresolved] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    uses_static_tls: bool = False
    lazy_would_load: bool = True  # whether RTLD_LAZY would put off looking up all of `unresolved`

    @property
    def loads_lazily(self) -> bool:
        """Whether it would load with RTLD_LAZY, which looks a function up at its first call."""
        is_mapped = self.plan.is_complete and not self.refused and not self.unmet_versions
        return is_mapped and self.lazy_would_load

    @property
    def verdict(self) -> Literal["loads", "fails", "unknown"]:
        if self.refused or self.plan.not_found or self.unmet_versions or self.unresolved:
            return "fails"
        return "unknown" if any(doubt.affects_verdict for doubt in self.doubts) else "loads"


def judge(
    process: Process, plans: Sequence[LoadPlan], root: Root, trusted: bool = False
) -> list[Outcome]:
    """Binds the symbols of many plans at once.

    With `trusted`, a library is not searched for the symbols that it defines itself.
    """
    # A plan that extends another adds two libraries to it, and those alone are bound at first.
    jobs = [(plan, plan.added[:2] if plan.base else plan.added) for plan in plans]
    outcomes = dict(zip(plans, _judge(process, jobs, root, trusted)))
    # A base is smaller than the plans that extend it, so its outcome is final before theirs.
    for plan in sorted(plans, key=lambda plan: len(plan.added)):
        if plan.base and (troubled := _troubled(outcomes[plan.base])):
            job = (plan, [*plan.added[:2], *troubled])
            (outcomes[plan],) = _judge(process, [job], root, trusted)
    return [outcomes[plan] for plan in plans]


def _troubled(outcome: Outcome) -> list[Loaded]:
    """The dependencies that may fare differently in a wider scope, or add to its doubts."""
    plan = outcome.plan
    if outcome.doubts or outcome.uses_static_tls or len(outcome.refused) > len(plan.refused):
        return plan.added[1:]
    lacking = [symbol.needed_by for symbol in outcome.unresolved]
    lacking += [need.needed_by for need in outcome.unmet_versions]
    return [library for library in dict.fromkeys(lacking) if library is not plan.added[0]]


def _judge(
    process: Process, jobs: Sequence[tuple[LoadPlan, list[Loaded]]], root: Root, trusted: bool
) -> list[Outcome]:
    """Judges some libraries of each plan, with one call of the core for all their symbols."""
    outcomes = []
    batches: list[tuple[Outcome, dict[Loaded, _core.ImportingModule]]] = []
    for plan, libraries in jobs:
        outcome = judge_versions(process, plan, root, libraries)
        outcomes.append(outcome)
        relocated = _relocated(process, libraries)
        if trusted:  # A framework is one plan of large libraries, so the threads share those.
            for library, module in relocated.items():
                batches.append((outcome, {library: module}))
        else:
            batches.append((outcome, relocated))
    questions = [(outcome.scope, list(added.values())) for outcome, added in batches]
    for (outcome, added), binding in zip(batches, _core.bind_all(questions, not trusted)):
        _record(process, outcome, list(added), binding)
        outcome.doubts += _doubts(list(added), binding, root.glibc_for(process.architecture))
    return outcomes


def judge_versions(
    process: Process, plan: LoadPlan, root: Root, libraries: list[Loaded]
) -> Outcome:
    """Says all that can be said of some of a plan's libraries without looking a symbol up."""
    scope = [library.module for library in _scope(process, plan)]
    outcome = Outcome(plan, scope, list(plan.refused))
    for library in _relocated(process, libraries):
        needs = library.module.needed_versions
        _check_versions(process, outcome, library, needs, root.tag_of(library.path))
        if library.module.packed_relocations and _lacks_relr_version(library.module, needs):
            _refuse(outcome, library, "it has DT_RELR but does not require GLIBC_ABI_DT_RELR")
    return outcome


def _check_versions(
    process: Process,
    outcome: Outcome,
    library: Loaded,
    needs: list[_core.VersionNeed],
    tag: tuple[int, int] | None,
) -> None:
    """Records the versions that a library needs and that its providers or its tag do not give."""
    plan = outcome.plan
    is_tag_binding = tag is not None and tag >= manylinux.MANYLINUX_2014
    limit = max(tag, manylinux.MANYLINUX_2014) if tag else None
    for need in needs:
        provider = process.names.get(need.library) or plan.names.get(need.library)
        if provider is None and plan.is_complete:
            reason = f"it requires versions of {need.library}, which it does not link"
            _refuse(outcome, library, f"{reason}, and glibc aborts on that")
            return
        if provider is None or need.weak:
            continue
        unmet = UnmetVersion(need.library, need.version, provider, library)
        is_beyond_tag = limit is not None and _is_beyond_tag(need, limit, process)
        if is_beyond_tag and is_tag_binding:
            outcome.unmet_versions.append(unmet._replace(tag=tag))
        elif provider.defined_versions and need.version not in provider.defined_versions:
            outcome.unmet_versions.append(unmet)
        elif is_beyond_tag:
            outcome.doubts.append(BeyondOldTag(need.version))


def _is_beyond_tag(need: _core.VersionNeed, tag: tuple[int, int], process: Process) -> bool:
    """Whether a machine that fits this manylinux tag may lack the version."""
    processor = architecture_name(process.architecture)
    if not manylinux.is_promised(need.library, tag):
        return False
    if manylinux.allows_version(need.version, tag, processor):
        return False
    # A machine that can run the framework has every version that the framework requires.
    for library in process.loaded[1:]:
        if library.is_system:
            continue
        if any(other.version == need.version for other in library.module.needed_versions):
            return False
    return True


def _scope(process: Process, plan: LoadPlan) -> list[Loaded]:
    return list(dict.fromkeys((*process.global_scope, *plan.scope)))


def _relocated(process: Process, libraries: list[Loaded]) -> dict[Loaded, _core.ImportingModule]:
    """Those of the added libraries whose imports must be resolved.

    With a libc from a snapshot, this machine's system libraries are left out: they
    were built for this machine's libc, and the other machine has its own copies.
    """
    trusts_system = isinstance(process.program.module, _core.StoredModule)
    return {
        library: library.module
        for library in libraries
        if isinstance(library.module, _core.ImportingModule)
        and not (trusts_system and library.is_system)
    }


def _lacks_relr_version(module: _core.Module, needs: list[_core.VersionNeed]) -> bool:
    if not needs or "libc.so.6" not in module.needed:
        return False
    return all(need.version != "GLIBC_ABI_DT_RELR" for need in needs)


def _refuse(outcome: Outcome, library: Loaded, reason: str) -> None:
    refusal = _core.Refusal(_core.RefusalKind.UNLOADABLE, reason)
    outcome.refused.append(Refused(library.path, refusal))


def _record(
    process: Process, outcome: Outcome, added: list[Loaded], binding: _core.Binding
) -> None:
    """Adds what the core found in binding these libraries to their outcome."""
    outcome.lazy_would_load &= binding.lazy_would_load
    outcome.uses_static_tls |= bool(binding.static_tls)
    outcome.unresolved += [
        Unresolved(name, version, added[place]) for place, name, version in binding.missing
    ]
    if binding.damage:
        place_in_scope, reason = binding.damage
        damaged = _scope(process, outcome.plan)[place_in_scope]
        refusal = _core.Refusal(_core.RefusalKind.DAMAGED, reason)
        outcome.refused.append(Refused(damaged.path, refusal))
    for place, kind in binding.unknown_relocations:
        _refuse(outcome, added[place], f"it has a relocation of unknown type {kind:#x}")
    for (place, name, version), definer in binding.unversioned:
        assert version is not None
        provider = process.names.get(version.library) or outcome.plan.names.get(version.library)
        if provider is not None and provider.module is outcome.scope[definer]:
            _refuse(
                outcome,
                added[place],
                f"it wants {name}@{version.version} from {provider.name}, which has no "
                "version table, and glibc aborts on that",
            )
            break


def _doubts(
    added: list[Loaded], binding: _core.Binding, glibc: tuple[int, int] | None
) -> Iterator[Doubt]:
    static_tls = sum(added[place].module.tls_size for place in binding.static_tls)
    if static_tls > STATIC_TLS_RESERVE:
        yield StaticTls(static_tls)
    for library in added:
        if library.module.executable_stack:
            yield ExecutableStack(library.name, (glibc or (0, 0)) >= _REFUSES_EXECUTABLE_STACK)
