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
    """The plan for opening each module at its path."""
    planners = [process.begin(opened, path, root, fallback) for opened, path in libraries]
    by_module = {
        planner.plan.scope[0].module: planner for planner in planners if planner.plan.scope
    }
    started: set[Planner] = set()
    waiting = list(planners)
    while waiting:
        planner = waiting.pop()
        if planner.is_finished:
            continue
        needs = [by_module.get(library.module) for library in planner.plan.added[1:]]
        if planner not in started:
            started.add(planner)
            waiting += [planner, *(need for need in needs if need and need not in started)]
            continue
        finished = (need.plan for need in needs if need and need.is_finished)
        base = max(finished, key=lambda plan: len(plan.added), default=None)
        if base and _can_extend(planner.plan, base):
            _extend(planner.plan, base)
            planner.is_finished = True
        planner.finish()
    return [planner.plan for planner in planners]


def _can_extend(plan: LoadPlan, base: LoadPlan) -> bool:
    """Whether the loader would find the same libraries for `plan` as it did for `base`."""
    first = plan.scope[0]
    if len(base.added) < _WORTH_REUSING or (first.module.rpath and base.inherits_rpath):
        return False
    if not plan.is_complete or any(need.name in plan.names for need in base.not_found):
        return False
    for name, library in plan.names.items():
        other = base.names.get(name)
        if library is first:
            if other:  # The libraries need one another in a circle.
                return False
        elif other and (other.module, _folder(other.path)) != (
            library.module,
            _folder(library.path),
        ):
            return False
    known = (base.names.get(library.name) for library in plan.added[1:])
    return all(other and other.module is new.module for other, new in zip(known, plan.added[1:]))


def _extend(plan: LoadPlan, base: LoadPlan) -> None:
    first, top = plan.scope[0], base.scope[0]
    link = next(library for library in plan.added if library.module is top.module)
    link.needs = top.needs
    others = {
        library: base.names[library.name] for library in plan.added[1:] if library is not link
    }
    first.needs = [others.get(library, library) for library in first.needs]
    plan.scope = list(dict.fromkeys((first, *first.needs, *base.scope[1:])))
    plan.added = [first, link, *base.added[1:]]
    plan.names = {**base.names, **{name: others.get(new, new) for name, new in plan.names.items()}}
    plan.not_found, plan.refused = list(base.not_found), list(base.refused)
    plan.inherits_rpath |= base.inherits_rpath
    plan.base = base


def _folder(path: str) -> str:
    return os.path.normpath(os.path.dirname(path))
