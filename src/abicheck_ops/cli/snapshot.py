"""`abicheck snapshot`."""

from __future__ import annotations

import argparse

from abicheck_ops import _core
from abicheck_ops.cli.console import tell
from abicheck_ops.cli.session import on_this_machine
from abicheck_ops.diagnose.framework import import_findings
from abicheck_ops.errors import InputError
from abicheck_ops.frameworks.snapshots import BuildRecord, capture, capture_root, write_snapshot
from abicheck_ops.report.wording.table import word
from abicheck_ops.trials.against import one_build
from abicheck_ops.trials.session import Session


def execute(arguments: argparse.Namespace) -> int:
    writer = _core.StoreWriter()
    with on_this_machine() as session:
        record = capture_host(arguments.host, session, writer)
        size = write_snapshot(arguments.output, writer, [record])
    tell(f"saved {record.host} to {arguments.output} ({size:,} bytes)")
    return 0


def capture_host(typed: str, session: Session, writer: _core.StoreWriter) -> BuildRecord:
    """Adds a HOST to the writer, unless it cannot be imported."""
    build = one_build(typed, session)
    root = capture_root(build, session.root)
    for finding in import_findings(build, build.imported(root)):
        raise InputError(str(build), word(finding).message)
    return capture(build, root, writer, session.progress)
