"""What `abicheck catalog` and `abicheck rules` print. The docs are made from the same tables."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.wheels import EVERY_PYTHON
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.findings.families import rules
from abicheck_ops.findings.finding import Rule
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.op_package import KnownPackage
from abicheck_ops.phrases import span
from abicheck_ops.report.escape import plain
from abicheck_ops.report.style import aligned, join_blocks

# abicheck catalog

_BY_NAME_ONLY = {
    "unread": "Known by name, with wheels on PyPI that the catalog does not hold",
    "none": "Published only as source, so checked only once they are built",
    "elsewhere": "Not to be had from PyPI, where the name may be another project's",
}


def render_contents(catalog: Catalog) -> str:
    """Lists each framework and its op packages, with the range of releases that is catalogued."""
    blocks = []
    for framework in catalog.frameworks:
        blocks.append(list(aligned(_contents_rows(framework, catalog))))
    for wheels, heading in _BY_NAME_ONLY.items():
        names = [name for name, known in catalog.op_packages.items() if known.wheels == wheels]
        names = [name for name in names if not catalog.published(name)]
        if names:
            text = f"{heading}: {', '.join(names)}."
            blocks.append(textwrap.wrap(text, 100, break_on_hyphens=False))
    blocks.append(["`abicheck catalog NAME` says which release of a package fits which framework."])
    return join_blocks(blocks)


def _contents_rows(framework: Framework, catalog: Catalog) -> list[list[str]]:
    names = list(framework.catalogued)
    for name, known in catalog.op_packages.items():
        if known.framework == framework.key:
            names.append(name)
    rows = [[framework.title, *ARCHITECTURES]]
    for name in filter(catalog.published, names):
        row = [f"  {plain(name)}"]
        for architecture in ARCHITECTURES:
            row.append(_extent(catalog.published_for(name, architecture)))
        rows.append(row)
    return rows


def render_releases(name: str, catalog: Catalog) -> str:
    """Lists the releases of one name, newest first, in a table for each processor."""
    known = catalog.op_packages.get(name)
    if known and not catalog.published(name):
        return _by_name_only(name, known)
    last_column = "fits" if known else "built for"
    blocks = []
    for architecture in ARCHITECTURES:
        releases = catalog.published_for(name, architecture)
        if not releases:
            continue
        rows = [(f"{name} on {architecture}", "published", "Python", last_column)]
        for release in reversed(releases):
            version = release.version
            if release.is_yanked:
                version += " (yanked)"
            last_cell = fits_of(release, catalog) if known else _numpy(release)
            rows.append((plain(version), plain(release.date), pythons_of(release), last_cell))
        blocks.append(aligned(rows))
    return join_blocks(blocks)


def _by_name_only(name: str, known: KnownPackage) -> str:
    if known.wheels == "none":
        lines = [f"{name} is published only as source. Build it, then check its wheel or folder."]
    elif known.wheels == "elsewhere":
        lines = [f"PyPI does not have the ops of {name}. Check the wheel or folder that you have."]
    else:
        lines = [f"The catalog does not hold the wheels of {name}. `--fetch` reads its newest."]
    if known.compiles_on_use:
        lines.append("Installed from PyPI, it compiles its kernels when they are first used.")
    if known.wheels_page:
        page = re.sub(r"\{\w+\}", lambda field: field[0].upper(), known.wheels_page)
        lines.append(f"Its makers publish wheels at {page}")
    return "\n".join(lines) + "\n"


def _extent(releases: Sequence[Published]) -> str:
    versions = [release.version for release in releases]
    return f"{span(versions)} ({len(versions)})" if versions else "none"


def pythons_of(release: Published) -> str:
    pythons = release.pythons
    if pythons == EVERY_PYTHON:
        return "any"
    if pythons and pythons[-1] == EVERY_PYTHON[-1]:
        return f"{pythons[0]} and later"
    return span(pythons)


def _numpy(release: Published) -> str:
    return f"NumPy {release.numpy}" if release.numpy else ""


def fits_of(release: Published, catalog: Catalog) -> str:
    if not release.is_read:
        return "not read"
    if not release.has_ops:
        return "any: it has no op library"
    builds = []
    for framework in catalog.frameworks:
        for build in catalog.builds_of(framework, machine_number(release.architecture)).builds:
            if build.version in release.fits.get(build.name, ()):
                builds.append(build)
    return catalog.describe(builds) or "no catalogued release"


# abicheck rules


def render_rule_list() -> str:
    width = max(map(len, rules()))
    lines = [f"{rule.code:{width}}  {rule.summary}" for rule in rules().values()]
    return "\n".join([*lines, "", "`abicheck rules CODE` says more about one.", ""])


def render_rule(rule: Rule) -> str:
    paragraphs = (f"{rule.code}: {rule.summary}", rule.meaning, f"Fix: {rule.fix}")
    filled = [textwrap.fill(text, 80, break_on_hyphens=False) for text in paragraphs]
    return "\n\n".join(filled) + "\n"


def render_rules_markdown() -> str:
    entries = []
    for rule in rules().values():
        entries.append(
            f"### `{rule.code}`\n\n**{rule.summary}.** {rule.meaning}\n\nFix: {rule.fix}\n"
        )
    return "\n".join(entries)
