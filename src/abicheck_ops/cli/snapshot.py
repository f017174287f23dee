"""`abicheck snapshot`."""

from __future__ import annotations

import argparse
import os

from abicheck_ops import _core
from abicheck_ops.checking.against import resolve_one_host
from abicheck_ops.checking.capture import capture
from abicheck_ops.checking.session import Session
from abicheck_ops.cli.console import ProgressBar, tell
from abicheck_ops.hosts.snapshot import write_snapshot


def execute(arguments: argparse.Namespace) -> int:
    writer = _core.StoreWriter()
    with ProgressBar() as progress, Session(progress=progress) as session:
        record = capture(resolve_one_host(arguments.host, session), session, writer)
        write_snapshot(arguments.output, writer, [record])
    size = os.path.getsize(arguments.output)
    tell(f"saved {record.info} to {arguments.output} ({size:,} bytes)")
    return 0
