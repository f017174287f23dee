"""`abicheck flags`."""

from __future__ import annotations

import argparse
import shlex

from abicheck_ops.checking.against import resolve_one_host
from abicheck_ops.checking.hosting import architecture_of, start
from abicheck_ops.checking.session import Session
from abicheck_ops.cli.console import ProgressBar, emit, tell
from abicheck_ops.diagnose.host_findings import import_findings
from abicheck_ops.errors import InputError
from abicheck_ops.loader.system import System
from abicheck_ops.report.escape import plain
from abicheck_ops.report.json_report import render_json


def execute(arguments: argparse.Namespace) -> int:
    with ProgressBar() as progress, Session(progress=progress) as session:
        host = resolve_one_host(arguments.against, session)
        running = start(host, System(session.machine, architecture_of(host, session.machine)))
    info = running.info
    assert info is not None
    for finding in import_findings(running, ()):
        if not running.own_modules or finding.code == "damaged":
            raise InputError(str(info), finding.message)
        tell(f"warning: {finding.message}")
    if info.source != "installed":
        tell(f"{info} is not installed here, so the flags have no -I or -L")
    if arguments.format == "json":
        emit(render_json(info))
        return 0
    both = arguments.compile == arguments.link
    flags = (
        *(info.compile_flags if both or arguments.compile else ()),
        *(info.link_flags if both or arguments.link else ()),
    )
    emit(shlex.join(map(plain, flags)) + "\n")
    return 0
