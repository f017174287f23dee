"""The commands that give facts and judge nothing: `flags`, `snapshot` and `rules`."""

from __future__ import annotations

import argparse
import shlex

from abicheck_ops import _core
from abicheck_ops.against import one_build
from abicheck_ops.cli.console import emit, on_this_machine, tell
from abicheck_ops.errors import InputError
from abicheck_ops.findings.families import parse_code
from abicheck_ops.findings.files import DAMAGED
from abicheck_ops.findings.framework import BrokenImport
from abicheck_ops.frameworks.snapshots import BuildRecord, capture, capture_root, write_snapshot
from abicheck_ops.layers import Layers
from abicheck_ops.report.escape import plain, render_json
from abicheck_ops.report.reference import (
    render_rule,
    render_rule_list,
)
from abicheck_ops.session import Session


def flags(arguments: argparse.Namespace) -> int:
    with on_this_machine(Layers(arguments.catalog)) as session:
        build = one_build(arguments.against, session)
        imported, host = build.imported(session.root), build.host
        if imported.failures:
            broken = BrokenImport(build, imported)
            if not build.own_modules(imported) or broken.cause is DAMAGED:
                raise InputError(str(build), broken.wording().message)
            tell(f"warning: {broken.wording().message}")
    if host.source != "installed":
        tell(f"{host} is not installed here, so the flags have no -I or -L")
    elif build.environment and build.environment.root.is_mounted:
        tell("the folders after -I and -L are inside that image or root")
    if arguments.format == "json":
        emit(render_json(host))
        return 0
    words: list[str] = []
    if arguments.compile or not arguments.link:
        words += host.compile_flags
    if arguments.link or not arguments.compile:
        words += host.link_flags
    emit(shlex.join(map(plain, words)) + "\n")
    return 0


def snapshot(arguments: argparse.Namespace) -> int:
    writer = _core.StoreWriter()
    with on_this_machine(Layers(arguments.catalog)) as session:
        record = capture_host(arguments.host, session, writer)
        size = write_snapshot(arguments.output, writer, [record])
    tell(f"saved {record.host} to {arguments.output} ({size:,} bytes)")
    return 0


def capture_host(typed: str, session: Session, writer: _core.StoreWriter) -> BuildRecord:
    """Adds a HOST to the writer, unless it cannot be imported."""
    build = one_build(typed, session)
    root = capture_root(build, session.root)
    imported = build.imported(root)
    if imported.failures:
        raise InputError(str(build), BrokenImport(build, imported).wording().message)
    return capture(build, root, writer, session.progress)


def rules(arguments: argparse.Namespace) -> int:
    emit(render_rule(parse_code(arguments.code)) if arguments.code else render_rule_list())
    return 0
