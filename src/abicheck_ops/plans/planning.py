"""Chooses how to plan for an input, by its kind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from packaging.requirements import InvalidRequirement, Requirement

from abicheck_ops.advice.remedy import Advice
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.diagnose.checkup import Checkup
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.ignore import Ignore
from abicheck_ops.environments.distributions import normalise
from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.input import Input
from abicheck_ops.errors import UsageError
from abicheck_ops.gpu.hardware import Hardware
from abicheck_ops.plans.bounds import joined
from abicheck_ops.plans.environments import of_environment, of_wheel
from abicheck_ops.plans.locks import of_lock
from abicheck_ops.plans.plan import Plan
from abicheck_ops.plans.planner import make_plan
from abicheck_ops.plans.triage import Checked
from abicheck_ops.plans.wishes import Wishes

if TYPE_CHECKING:
    from abicheck_ops.trials.pinning import Pinned

Advised = tuple[Checkup, Mapping[Finding, Advice]]


def parse_wishes(to: Sequence[str], keep: Sequence[str]) -> Wishes:
    try:
        requirements = [Requirement(text) for text in to]
    except InvalidRequirement as error:
        raise UsageError(
            f"--to takes a name or a range, such as 'torch>=2.9': {error}".partition("\n")[0]
        ) from None  # The cause would show the argument unmasked.
    wishes = Wishes(
        joined(*({normalise(it.name): it.specifier} for it in requirements)),
        frozenset(map(normalise, keep)),
    )
    for name in wishes.keep.intersection(wishes.to):
        raise UsageError(f"{name} is given to both --to and --keep")
    return wishes


def plan_for(
    source: Input,
    advised: Iterable[Advised],
    pinned: Pinned | None,
    check_rest: Callable[[Environment], Iterable[Advised]],
    wishes: Wishes | None,
    ignore: Sequence[Ignore],
    hardware: Hardware,
    catalog: Catalog,
) -> Plan | None:
    """`check_rest` checks an environment, if the input is only a part of it.

    `wishes` is None for `check`, which has no plan where it has no framework to speak of.
    """

    def counted(pairs: Iterable[Advised]) -> list[Checked]:
        return [
            Checked(
                checkup, {f: advice[f] for f in advice if not any(i.matches(f) for i in ignore)}
            )
            for checkup, advice in pairs
        ]

    checked = counted(advised)
    if pinned:
        situation = of_lock(source.label, pinned, checked, hardware, catalog)
    elif source.wheel:
        situation = of_wheel(source.label, checked, hardware, catalog)
    else:
        builds = [it.checkup.build for it in checked]
        around = next(
            (build.environment for build in builds if build and build.has_framework), None
        )
        if around is None and any(it.checkup.untried for it in checked):
            return None  # Its `no-host` error says what to do.
        rest = counted(check_rest(around)) if around else []
        situation = of_environment(
            source.label, around or source.environment, rest + checked, hardware, catalog
        )
    if wishes is None and (not situation.groups or any(it.is_unknown for it in situation.groups)):
        return None
    return make_plan(situation, wishes or Wishes(), catalog)
