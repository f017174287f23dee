"""What `dlopen` would do with a plan: versions, symbols and the rest (rules 11 to 23)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Union

from abicheck_ops import _core
from abicheck_ops.loader.process import LoadPlan, Process, Refused
from abicheck_ops.loader.search import Loaded
from abicheck_ops.result import Verdict
from abicheck_ops.root.root import Root

STATIC_TLS_RESERVE = 1600  # bytes; measured, and shared by the whole process
_REFUSES_EXECUTABLE_STACK = (2, 41)


class UnmetVersion(NamedTuple):
    library: str
    version: str
    provider: Loaded
    needed_by: Loaded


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


Doubt = Union[StaticTls, ExecutableStack]  # something that the files cannot settle


@dataclass
class Outcome:
    plan: LoadPlan
    scope: list[_core.Module]
    refused: list[Refused]
    unmet_versions: list[UnmetVersion] = field(default_factory=list)
    unresolved: list[Unresolved] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        if self.refused or self.plan.not_found or self.unmet_versions or self.unresolved:
            return "fails"
        return "unknown" if any(doubt.affects_verdict for doubt in self.doubts) else "loads"


def judge(process: Process, plans: Sequence[LoadPlan], root: Root) -> list[Outcome]:
    """Binds the symbols of many plans at once."""
    outcomes = [judge_versions(process, plan) for plan in plans]
    relocated = [_relocated(process, plan) for plan in plans]
    bindings = _core.bind_all(
        [(outcome.scope, list(added.values())) for outcome, added in zip(outcomes, relocated)]
    )
    for outcome, added, binding in zip(outcomes, relocated, bindings):
        _record(process, outcome, list(added), binding)
        outcome.doubts += _doubts(list(added), binding, root.glibc_for(process.architecture))
    return outcomes


def judge_versions(process: Process, plan: LoadPlan) -> Outcome:
    """All that can be said without looking a symbol up."""
    scope = [library.module for library in _scope(process, plan)]
    outcome = Outcome(plan, scope, list(plan.refused))
    for library in _relocated(process, plan):
        needs = library.module.needed_versions
        for need in needs:
            provider = process.names.get(need.library) or plan.names.get(need.library)
            if provider is None:
                if plan.is_complete:
                    reason = f"it requires versions of {need.library}, which it does not link"
                    _refuse(outcome, library, f"{reason}, and glibc aborts on that")
                    break
            elif not need.weak:
                defined = provider.defined_versions
                if defined and need.version not in defined:
                    outcome.unmet_versions.append(
                        UnmetVersion(need.library, need.version, provider, library)
                    )
        if library.module.packed_relocations and _lacks_relr_version(library.module, needs):
            _refuse(outcome, library, "it has DT_RELR but does not require GLIBC_ABI_DT_RELR")
    return outcome


def _scope(process: Process, plan: LoadPlan) -> list[Loaded]:
    return list(dict.fromkeys((*process.global_scope, *plan.scope)))


def _relocated(process: Process, plan: LoadPlan) -> dict[Loaded, _core.ElfModule]:
    """The added libraries whose imports must be resolved.

    With a libc from a snapshot, this machine's system libraries are left out: they
    were built for this machine's libc, and the other machine has its own copies.
    """
    trusts_system = isinstance(process.program.module, _core.StoredModule)
    return {
        library: library.module
        for library in plan.added
        if isinstance(library.module, _core.ElfModule) and not (trusts_system and library.is_system)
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
    outcome.unresolved = [
        Unresolved(name, version, added[place]) for place, name, version in binding.missing
    ]
    if damage := binding.damage:
        refusal = _core.Refusal(_core.RefusalKind.DAMAGED, damage[1])
        outcome.refused.append(Refused(_scope(process, outcome.plan)[damage[0]].path, refusal))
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
