"""`abicheck catalog` and `abicheck catalog add`."""

from __future__ import annotations

import argparse

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.folders import CatalogFolder, user_catalog
from abicheck_ops.cli.console import complain, emit, layers_in, on_this_machine
from abicheck_ops.environments.stack import Libraries, Pin, Stack, Target
from abicheck_ops.errors import InputError, UsageError, collecting
from abicheck_ops.fetching.adding import Adder, Outcome
from abicheck_ops.files.root import Root
from abicheck_ops.layers import open_fetcher
from abicheck_ops.phrases import count, suggest
from abicheck_ops.report.escape import plain
from abicheck_ops.report.reference import fits_of, render_contents, render_releases
from abicheck_ops.session import Session
from abicheck_ops.settings import read_settings
from abicheck_ops.versions import normalise


def catalog(arguments: argparse.Namespace) -> int:
    if arguments.name == "add":
        return _add(arguments)
    if arguments.wanted:
        raise UsageError("give one name, or `add` and then requirements or wheels")
    with on_this_machine(layers_in(arguments, read_settings(Root()))) as session:
        if arguments.name is None:
            emit(render_contents(session.catalog))
            return 0
        name = normalise(arguments.name)
        if session.catalog.remote:
            _read_newest(name, _target(arguments, session), session)
        names = list(session.catalog.op_packages)
        for framework in session.frameworks:
            names += framework.catalogued
        if name not in names:
            raise UsageError(
                f"{arguments.name!r} is not in the catalog{suggest(name, names)}; "
                "`abicheck catalog` lists what is"
            )
        emit(render_releases(name, session.catalog))
    return 0


def _read_newest(name: str, target: Target, session: Session) -> None:
    assert session.catalog.remote is not None
    pin = Pin(name, SpecifierSet())
    stack = Stack(name, target, [Libraries(session.environments.empty)])
    session.catalog.remote.read_newest(pin, stack)
    if cause := session.catalog.failure_of(pin):
        raise InputError(name, f"it could not be fetched: {cause}")


def _target(arguments: argparse.Namespace, session: Session) -> Target:
    try:
        here = Libraries(session.environments.active).target
    except InputError:
        here = Libraries(session.environments.empty).target
    pythons = (arguments.python_version,) if arguments.python_version else here.pythons
    return Target(arguments.arch or here.architecture, pythons, not arguments.python_version)


def _add(arguments: argparse.Namespace) -> int:
    if not arguments.wanted:
        raise UsageError("give a requirement or a wheel to add, such as 'our-ops>=1'")
    if len(arguments.catalog) > 1:
        raise UsageError("`catalog add` writes to one folder, so give --catalog once")
    root = Root()
    folder = CatalogFolder(root, next(iter(arguments.catalog), user_catalog(root)))
    arguments.fetch = True
    layers = layers_in(arguments, read_settings(root))
    folders = list(filter(root.is_folder, layers.folders))
    layers = layers._replace(folders=folders, fetches=False, skips_damage=True)
    errors: list[InputError] = []
    lines, stored = [], []
    with on_this_machine(layers) as session:
        fetcher, target = open_fetcher(session, layers), _target(arguments, session)
        adder = Adder(root, fetcher, session.catalog, folder, target)
        earlier = folder.releases(skips_damage=True)
        for typed in adder.in_order(arguments.wanted):
            with collecting(errors, typed):
                for outcome in adder.add(typed):
                    if outcome.stored:
                        stored.append(outcome.stored)
                    if outcome.failure:
                        errors.append(InputError(str(outcome.release), outcome.failure))
                    else:
                        lines.append(_describe(outcome, session.catalog))
        if any(session.catalog.framework_named(release.name) for release in stored):
            written = {release.file for release in stored}
            adder.try_again([release for release in earlier if release.file not in written])
    if lines:
        lines.append(f"stored {count(len(stored), 'release')} in {folder.path}")
    emit("".join(f"{plain(line)}\n" for line in lines))
    for error in errors:
        complain(str(error))
    return 2 if errors else 0


def _describe(outcome: Outcome, catalog: Catalog) -> str:
    if outcome.stored is None:
        return f"{outcome.release} is built in"
    if catalog.framework_named(outcome.release.name):
        return str(outcome.release)
    return f"{outcome.release} fits {fits_of(outcome.stored, catalog)}"
