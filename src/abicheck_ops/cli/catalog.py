"""`abicheck catalog`."""

from __future__ import annotations

import argparse

from abicheck_ops.cli.console import emit
from abicheck_ops.cli.session import on_this_machine
from abicheck_ops.environments.distributions import normalise
from abicheck_ops.errors import UsageError
from abicheck_ops.phrases import suggest
from abicheck_ops.report.catalog_text import render_contents, render_releases


def execute(arguments: argparse.Namespace) -> int:
    with on_this_machine() as session:
        catalog = session.catalog
        if arguments.name is None:
            emit(render_contents(catalog))
            return 0
        name = normalise(arguments.name)
        names = [*(name for f in catalog.frameworks for name in f.catalogued), *catalog.op_packages]
        if name not in names:
            raise UsageError(
                f"{arguments.name!r} is not in the catalog{suggest(name, names)}; "
                "`abicheck catalog` lists what is"
            )
        emit(render_releases(name, catalog))
    return 0
