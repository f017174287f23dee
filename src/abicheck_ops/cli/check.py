"""`abicheck check`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

from abicheck_ops.check import VERIFY_TIMEOUT, Options, run
from abicheck_ops.cli.console import append, complain, emit, tell
from abicheck_ops.cli.session import on_this_machine
from abicheck_ops.diagnose.ignore import parse_ignore
from abicheck_ops.files.root import Root
from abicheck_ops.report.json_report import render_json
from abicheck_ops.report.style import Style, wants_colour
from abicheck_ops.report.text import render_text
from abicheck_ops.report.worded import WordedReport
from abicheck_ops.result import FailOn
from abicheck_ops.settings import read_settings


def execute(arguments: argparse.Namespace) -> int:
    settings = read_settings(Root())
    fail_on = arguments.fail_on or settings.fail_on
    options = Options(
        arguments.against or settings.against,
        arguments.all,
        [*settings.ignore, *map(parse_ignore, arguments.ignore)],
        arguments.require_ops,
        (arguments.verify_timeout or VERIFY_TIMEOUT) if arguments.verify else None,
        arguments.verbose,
        arguments.python_version,
        arguments.arch,
        always_plans=arguments.format == "json",
        root=arguments.root,
        hardware=settings.hardware(arguments.gpu, arguments.driver),
        device_code=arguments.verbose or arguments.format == "json",
    )
    with on_this_machine(not arguments.quiet) as session:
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
    colour = arguments.output is None and wants_colour(sys.stdout)
    style = Style(colour, arguments.verbose, arguments.quiet)
    emit(_render(report, arguments.format, style, fail_on), arguments.output)
    if arguments.summary:
        append(_render(report, "markdown", style, fail_on), arguments.summary)
    return replace(report.public, errors=tuple(fatal)).exit_status(fail_on)


def _render(report: WordedReport, form: str, style: Style, fail_on: FailOn) -> str:
    if form == "json":
        return render_json(report.public)
    if form == "markdown":
        from abicheck_ops.report.markdown import render_markdown  # 2 ms

        return render_markdown(report, style)
    if form == "junit":
        from abicheck_ops.report.junit import render_junit  # With its XML library, 3 ms.

        return render_junit(report, fail_on)
    return render_text(report, style)
