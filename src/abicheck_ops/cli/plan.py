"""`abicheck plan`."""

from __future__ import annotations

import argparse
import sys

from abicheck_ops.check import Options, run
from abicheck_ops.cli.console import complain, emit, tell
from abicheck_ops.cli.session import on_this_machine
from abicheck_ops.files.root import Root
from abicheck_ops.plans.planning import parse_wishes
from abicheck_ops.report.escape import plain
from abicheck_ops.report.json_report import render_json
from abicheck_ops.report.plan_text import plan_lines
from abicheck_ops.report.style import Style, wants_colour
from abicheck_ops.result import Plan, Plans
from abicheck_ops.settings import read_settings


def execute(arguments: argparse.Namespace) -> int:
    settings = read_settings(Root())
    options = Options(
        ignore=settings.ignore,
        python=arguments.python_version,
        architecture=arguments.arch,
        wishes=parse_wishes(arguments.to, arguments.keep),
        root=arguments.root,
        hardware=settings.hardware(arguments.gpu, arguments.driver),
    )
    with on_this_machine() as session:
        report = run(arguments.paths, options, session)
    for error in report.errors:
        complain(f"{error.path}: {error.message}")
    public, plans = report.public, report.plans
    if arguments.format == "json":
        text = render_json(Plans(public.schema_version, public.errors, public.plans))
    elif arguments.format == "requirements":
        for blocker in (it for plan in plans if not plan.exists for it in plan.public.blockers):
            tell(f"no plan: {blocker.message}")
        text = "".join(_requirements(plan, len(plans) > 1) for plan in public.plans)
    else:
        style = Style(arguments.output is None and wants_colour(sys.stdout))
        blocks = (plan_lines(plan, style, len(plans) > 1) for plan in plans)
        text = "\n".join("".join(f"{line}\n" for line in block) for block in blocks)
    emit(text, arguments.output)
    return 2 if report.errors else int(not all(plan.exists for plan in plans))


def _requirements(plan: Plan, is_one_of_several: bool) -> str:
    lines = [f"# {plan.input}"] if is_one_of_several else []
    lines += plan.pins
    for release in plan.unpinned:
        lines.append(f"# {release} stays. It may be private, so take it from where it came from.")
    return "".join(f"{plain(line)}\n" for line in lines)
