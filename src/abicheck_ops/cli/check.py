"""`abicheck check`."""

from __future__ import annotations

import argparse
import sys

from abicheck_ops.checking.ignore import parse_ignore
from abicheck_ops.checking.options import VERIFY_TIMEOUT, Options
from abicheck_ops.checking.run import run_checks
from abicheck_ops.checking.session import Session
from abicheck_ops.checking.settings import read_settings
from abicheck_ops.cli.console import ProgressBar, complain, emit
from abicheck_ops.report.style import Style, wants_colour
from abicheck_ops.report.text import render_text
from abicheck_ops.result import FailOn, Report


def execute(arguments: argparse.Namespace) -> int:
    settings = read_settings()
    fail_on = arguments.fail_on or settings.fail_on
    options = Options(
        arguments.against or settings.against,
        arguments.all,
        [*settings.ignore, *map(parse_ignore, arguments.ignore)],
        arguments.require_ops,
        (arguments.verify_timeout or VERIFY_TIMEOUT) if arguments.verify else None,
    )
    with ProgressBar(not arguments.quiet) as progress, Session(progress=progress) as session:
        report = run_checks(arguments.paths, options, session)
    for error in report.errors:
        complain(f"{error.path}: {error.message}")
    colour = arguments.output is None and wants_colour(sys.stdout)
    style = Style(colour, arguments.verbose, arguments.quiet)
    emit(_render(report, arguments.format, style, fail_on), arguments.output)
    return report.exit_status(fail_on)


def _render(report: Report, form: str, style: Style, fail_on: FailOn) -> str:
    if form == "json":
        from abicheck_ops.report.json_report import render_json

        return render_json(report)
    if form == "markdown":
        from abicheck_ops.report.markdown import render_markdown

        return render_markdown(report, style)
    if form == "junit":
        from abicheck_ops.report.junit import render_junit

        return render_junit(report, fail_on)
    return render_text(report, style)
