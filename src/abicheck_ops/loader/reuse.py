"""Plans many libraries that need one another, without walking each one's whole tree.

In a chain of n libraries, the plans hold n * n / 2 entries between them. So dependencies
are planned first, and a library whose needs all lie in one large plan extends that plan.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from abicheck_ops.files.root import Root
from abicheck_ops.loader.process import LoadPlan, Planner, Process, Supplier
from abicheck_ops.loader.search import Opened

_WORTH_REUSING = 16  # libraries in a plan


def plan_all(
    process: Process, libraries: Sequence[tuple[Opened, str]], root: Root, fallback: Supplier
) -> list[LoadPlan]:
    """Returns the plan for opening each module at its path."""
    planners = [process.begin(opened, path, root, fallback) for opened, path in libraries]
    by_module = {}
    for planner in planners:
        if planner.plan.scope:
            by_module[planner.plan.scope[0].module] = planner
    # Depth first: a planner comes off the stack once to put its needs on, and again to finish.
    started: set[Planner] = set()
    waiting = list(planners)
    while waiting:
        planner = waiting.pop()
        if planner.is_finished:
            continue
        needs = []
        for library in planner.plan.added[1:]:
            if need := by_module.get(library.module):
                needs.append(need)
        if planner in started:
            _finish(planner, needs)
        else:
            started.add(planner)
            waiting.append(planner)
            waiting += [need for need in needs if need not in started]
    return [planner.plan for planner in planners]


def _finish(planner: Planner, needs: list[Planner]) -> None:
    """Extends the largest plan among those of its needs, or else plans the rest in full."""
    finished = [need.plan for need in needs if need.is_finished]
    base = max(finished, key=lambda plan: len(plan.added), default=None)
    if base and _can_extend(planner.plan, base):
        _extend(planner.plan, base)
        planner.is_finished = True
    else:
        planner.finish()


def _can_extend(plan: LoadPlan, base: LoadPlan) -> bool:
    """Whether the loader would find the same libraries for `plan` as it did for `base`."""
    first = plan.scope[0]
    if len(base.added) < _WORTH_REUSING or (first.module.rpath and base.inherits_rpath):
        return False
    if not plan.is_complete or any(need.name in plan.names for need in base.not_found):
        return False
    for name, library in plan.names.items():
        other = base.names.get(name)
        if other is None:
            continue
        if library is first:  # The libraries need one another in a circle.
            return False
        if other.module is not library.module or _folder(other.path) != _folder(library.path):
            return False
    for library in plan.added[1:]:
        other = base.names.get(library.name)
        if other is None or other.module is not library.module:
            return False
    return True


def _extend(plan: LoadPlan, base: LoadPlan) -> None:
    """Completes `plan` with the libraries of `base`, which is the plan of one of its needs."""
    first, top = plan.scope[0], base.scope[0]
    link = next(library for library in plan.added if library.module is top.module)
    link.needs = top.needs
    # Its other direct needs give way to their twins in `base`, whose own needs are linked.
    twins = {}
    for library in plan.added[1:]:
        if library is not link:
            twins[library] = base.names[library.name]
    first.needs = [twins.get(library, library) for library in first.needs]
    names = dict(base.names)
    for name, library in plan.names.items():
        names[name] = twins.get(library, library)
    plan.names = names
    plan.scope = list(dict.fromkeys((first, *first.needs, *base.scope[1:])))
    plan.added = [first, link, *base.added[1:]]
    plan.not_found = list(base.not_found)
    plan.refused = list(base.refused)
    plan.inherits_rpath |= base.inherits_rpath
    plan.base = base


def _folder(path: str) -> str:
    return os.path.normpath(os.path.dirname(path))
