"""What `abicheck catalog` and `abicheck rules` print. The docs are made from the same tables."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.wheels import EVERY_PYTHON
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.findings.families import rules
from abicheck_ops.findings.finding import Rule
from abicheck_ops.frameworks.build import Build
from abicheck_ops.phrases import span


def render_contents(catalog: Catalog) -> str:
    blocks = []
    for framework in catalog.frameworks:
        own = [name for name, its in catalog.op_packages.items() if its.framework == framework.key]
        rows = [[framework.title, *ARCHITECTURES]]
        for name in filter(catalog.published, (*framework.catalogued, *own)):
            rows.append(
                [f"  {name}", *(_extent(catalog.published_for(name, it)) for it in ARCHITECTURES)]
            )
        blocks.append(_table(rows))
    source_only = ", ".join(n for n, known in catalog.op_packages.items() if known.wheels == "none")
    text = f"Published only as source, so checked only once they are built: {source_only}."
    blocks.append(textwrap.fill(text, 100, break_on_hyphens=False) + "\n")
    blocks.append("`abicheck catalog NAME` says which release of a package fits which framework.\n")
    return "\n".join(blocks)


def render_releases(name: str, catalog: Catalog) -> str:
    """Newest first, in a table for each processor."""
    known = catalog.op_packages.get(name)
    if known and known.wheels == "none":
        return f"{name} is published only as source. Build it, then check its wheel or folder.\n"
    blocks = []
    for architecture in ARCHITECTURES:
        rows = [
            (
                release.version + (" (yanked)" if release.is_yanked else ""),
                release.date,
                pythons_of(release),
                _fits(release, catalog) if known else _numpy(release),
            )
            for release in reversed(catalog.published_for(name, architecture))
        ]
        heading = (
            f"{name} on {architecture}",
            "published",
            "Python",
            "fits" if known else "built for",
        )
        blocks += [_table([heading, *rows])] if rows else []
    return "\n".join(blocks)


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


def _fits(release: Published, catalog: Catalog) -> str:
    if not release.has_ops:
        return "any: it has no op library"

    def builds() -> Iterator[Build]:
        for framework in catalog.frameworks:
            for build in catalog.builds_of(framework, machine_number(release.architecture)).builds:
                if build.version in release.fits.get(build.name, ()):
                    yield build

    return catalog.describe(list(builds())) or "no catalogued release"


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "".join(f"{line}\n" for line in lines)


def render_rule_list() -> str:
    width = max(map(len, rules()))
    lines = [f"{rule.code:{width}}  {rule.summary}" for rule in rules().values()]
    return "\n".join([*lines, "", "`abicheck rules CODE` says more about one.", ""])


def render_rule(rule: Rule) -> str:
    paragraphs = (f"{rule.code}: {rule.summary}", rule.meaning, f"Fix: {rule.fix}")
    return (
        "\n\n".join(textwrap.fill(text, 80, break_on_hyphens=False) for text in paragraphs) + "\n"
    )


def render_rules_markdown() -> str:
    return "\n".join(
        f"### `{rule.code}`\n\n**{rule.summary}.** {rule.meaning}\n\nFix: {rule.fix}\n"
        for rule in rules().values()
    )
