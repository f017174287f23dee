"""`abicheck check` and `abicheck plan`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

from abicheck_ops.cli.console import append, complain, emit, layers_in, on_this_machine, tell
from abicheck_ops.files.root import Root
from abicheck_ops.findings.checkup import HowToCheck
from abicheck_ops.findings.families import parse_ignore
from abicheck_ops.inputs import HowToRead
from abicheck_ops.report.ci import render_junit, render_markdown
from abicheck_ops.report.compose import Detail
from abicheck_ops.report.escape import plain, render_json
from abicheck_ops.report.style import Style, wants_colour
from abicheck_ops.report.text import plan_lines, render_text
from abicheck_ops.report.worded import WordedReport
from abicheck_ops.result import FailOn, Plan, Plans
from abicheck_ops.run import VERIFY_TIMEOUT, Options, run
from abicheck_ops.settings import Settings, read_settings
from abicheck_ops.solve.goal import parse_goal


def _shared_options(arguments: argparse.Namespace, settings: Settings) -> Options:
    ignore = [*settings.ignore, *map(parse_ignore, arguments.ignore)]
    return Options(
        HowToRead(False, arguments.root, arguments.python_version, arguments.arch),
        HowToCheck(settings.hardware(arguments.gpu, arguments.driver), ignore),
    )


def check(arguments: argparse.Namespace) -> int:
    settings = read_settings(Root())
    fail_on = arguments.fail_on or settings.fail_on
    shared, is_json = _shared_options(arguments, settings), arguments.format == "json"
    timeout = (arguments.verify_timeout or VERIFY_TIMEOUT) if arguments.verify else None
    options = Options(
        shared.read._replace(every_library=arguments.all),
        shared.check._replace(verify_timeout=timeout),
        arguments.against or settings.against,
        arguments.require_ops,
        always_plans=is_json,
        detail=Detail(
            lookups=arguments.verbose,
            device_code=arguments.verbose or is_json,
            is_exhaustive=arguments.format in ("json", "junit"),
        ),
    )
    with on_this_machine(layers_in(arguments, settings), not arguments.quiet) as session:
        report = run(arguments.paths, options, session)
    may_skip_paths = arguments.allow_unchecked and not arguments.require_ops
    fatal = []
    for error in report.errors:
        # A host that cannot be used is a fault of the command line, whatever the PATHs hold.
        if may_skip_paths and error.path not in options.against:
            tell(f"warning: {error.path} was not checked: {error.message}")
        else:
            complain(f"{error.path}: {error.message}")
            fatal.append(error)
    status = replace(report.public, errors=tuple(fatal)).exit_status(fail_on)
    colour = arguments.output is None and wants_colour(sys.stdout)
    style = Style(colour, arguments.verbose, arguments.quiet)
    emit(_render(report, arguments.format, style, fail_on), arguments.output)
    if arguments.summary:
        append(_render(report, "markdown", style, fail_on), arguments.summary)
    return status


def _render(report: WordedReport, form: str, style: Style, fail_on: FailOn) -> str:
    if form == "json":
        return render_json(report.public)
    if form == "markdown":
        return render_markdown(report, style)
    if form == "junit":
        return render_junit(report, fail_on)
    return render_text(report, style)


def plan(arguments: argparse.Namespace) -> int:
    goal = parse_goal(arguments.to, arguments.keep)
    settings = read_settings(Root())
    options = _shared_options(arguments, settings)._replace(goal=goal)
    with on_this_machine(layers_in(arguments, settings)) as session:
        report = run(arguments.paths, options, session)
    for error in report.errors:
        complain(f"{error.path}: {error.message}")
    status = 2 if report.errors else int(not all(worded.exists for worded in report.plans))
    public, has_several = report.public, len(report.plans) > 1
    if arguments.format == "json":
        text = render_json(Plans(public.schema_version, public.errors, public.plans))
    elif arguments.format == "requirements":
        for worded in report.plans:
            for blocker in () if worded.exists else worded.public.blockers:
                tell(f"no plan: {blocker.message}")
        text = "".join(_requirements(found, has_several) for found in public.plans)
    else:
        style = Style(arguments.output is None and wants_colour(sys.stdout))
        blocks = []
        for worded in report.plans:
            blocks.append("".join(f"{line}\n" for line in plan_lines(worded, style, has_several)))
        text = "\n".join(blocks)
    emit(text, arguments.output)
    return status


def _requirements(found: Plan, is_one_of_several: bool) -> str:
    lines = [f"# {found.input}"] if is_one_of_several else []
    lines += [f"--extra-index-url {index}" for index in found.indexes]
    lines += found.pins
    for release in found.unpinned:
        lines.append(f"# {release} stays. It may be private, so take it from where it came from.")
    return "".join(f"{plain(line)}\n" for line in lines)
