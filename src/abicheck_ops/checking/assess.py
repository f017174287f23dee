"""Asks the loader model about many libraries at once."""

from __future__ import annotations

import os
from collections.abc import Sequence

from abicheck_ops import _core
from abicheck_ops.diagnose.evidence import Assessment, Running, Subject
from abicheck_ops.diagnose.severity import with_hurts
from abicheck_ops.inputs.owners import Owner
from abicheck_ops.loader.outcome import Outcome, judge
from abicheck_ops.loader.process import LOADED_FIRST, Plan, Refused, Supplied
from abicheck_ops.loader.search import accept
from abicheck_ops.loader.system import System


def assess(
    subjects: Sequence[Subject], running: Running, system: System
) -> dict[Owner, list[Assessment]]:
    plans = [_plan(subject, running, system) for subject in subjects]
    outcomes = judge(running.process, plans, system)
    mismatches = _compare_vtables(subjects, outcomes, running)
    unjudged = list(map(Assessment, subjects, outcomes, [False] * len(subjects), mismatches))
    packages: dict[Owner, list[Assessment]] = {}
    for each in unjudged:
        packages.setdefault(each.subject.owner, []).append(each)
    return {owner: with_hurts(members, running) for owner, members in packages.items()}


def opened_as(subject: Subject) -> str:
    """The path that the framework gives to `dlopen`, which decides `$ORIGIN`."""
    path = subject.file.path
    is_extension = ".cpython-" in os.path.basename(path)  # Python imports those itself.
    resolves = subject.op_of is not None and subject.op_of.resolves_symlinks and not is_extension
    return os.path.realpath(path) if resolves else path


def _plan(subject: Subject, running: Running, system: System) -> Plan:
    def shipped(name: str) -> Supplied | None:
        """Packages load such a library from Python first, so that its soname is known."""
        files = subject.owner.shipped_libraries
        # Wheels hold no symlinks, so libfoo.so.1 may be there as libfoo.so.1.2 or libfoo.so.
        similar = (
            path
            for file, path in files.items()
            if file.startswith(f"{name}.") or name.startswith(f"{file}.")
        )
        for path in filter(None, (files.get(name), *similar)):
            opened = accept(system.open(path), system.architecture)
            if isinstance(opened, _core.Module) and name in (os.path.basename(path), opened.soname):
                return Supplied(opened, path, LOADED_FIRST)
        return None

    return running.process.plan(subject.opened, opened_as(subject), system, shipped)


def _compare_vtables(
    subjects: Sequence[Subject], outcomes: Sequence[Outcome], running: Running
) -> list[Sequence[_core.VtableMismatch]]:
    results: list[Sequence[_core.VtableMismatch]] = [() for _ in subjects]
    loading = {
        place: (subject.opened, outcome.scope)
        for place, (subject, outcome) in enumerate(zip(subjects, outcomes))
        if subject.op_of
        and isinstance(subject.opened, _core.ElfModule)
        and outcome.verdict != "fails"
    }
    if not loading or running.framework is None:
        return results
    found = _core.vtable_mismatches(
        list(loading.values()), running.own_modules, running.framework.homes
    )
    for place, mismatches in zip(loading, found):
        if isinstance(mismatches, str):
            refusal = _core.Refusal(_core.RefusalKind.DAMAGED, mismatches)
            outcomes[place].refused.append(Refused(subjects[place].file.path, refusal))
        else:
            results[place] = mismatches
    return results
