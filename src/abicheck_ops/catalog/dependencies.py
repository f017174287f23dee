"""What the frameworks and op packages of a Stack require, directly or through others."""

from __future__ import annotations

from collections.abc import Sequence

from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.lookup import Lookup
from abicheck_ops.environments.stack import Stack
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.packages.requirements import applicable, required_by


def needed_by_ops(
    stack: Stack, packages: Sequence[OpPackage], lookup: Lookup, catalog: Catalog
) -> set[str]:
    """Returns their names too. `packages` are those that the check has found."""
    waiting = [package.name for package in packages if not package.is_plain]
    waiting += lookup.entries
    environment = stack.environment
    for folder in environment.folders:  # A PATH may be only a part of its environment.
        waiting += filter(catalog.knows, environment.site(folder).by_name)

    of_pins: dict[str, list[str]] = {}
    for pin in stack.pins:
        lines = pin.on_disk.requirements if pin.on_disk else ()
        of_pins[pin.name] = [*pin.needs, *applicable(lines, stack.target)]
    for entry in (*lookup.entries.values(), *lookup.plain_packages):
        if entry.listed:
            required = applicable(entry.listed.requires, stack.target)
            of_pins.setdefault(entry.pin.name, []).extend(required)

    needed: set[str] = set()
    while waiting:
        name = waiting.pop()
        if name in needed:
            continue
        needed.add(name)
        if name in of_pins:
            waiting += of_pins[name]
        elif distribution := environment.distribution(name):
            waiting += required_by(distribution, environment)
    return needed
