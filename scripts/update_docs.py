"""Rewrites the generated docs: the codes in findings.md, and all of compatibility.md."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.supported import SUPPORTED
from abicheck_ops.phrases import span
from abicheck_ops.report.reference import pythons_of, render_rules_markdown

DOCS = Path(__file__).parents[1] / "docs/reference"
CODES = "## Codes\n\n"
INTRODUCTION = """\
# Which release fits which framework

<!-- scripts/update_docs.py writes this page from the catalog. -->

Find your release of TensorFlow or PyTorch in a package's table, and install the version beside it.
For example, with torch 2.5.1:

```sh
pip install torch==2.5.1 torchvision==0.20.1 torchaudio==2.5.1
```

The tables come from the binaries of PyPI's wheels for Linux on x86-64. A pair is listed if abicheck
finds no fault in it, and pip will install the two together. Each row has the newest such release.
Few of the pairs have been run, and an import can still [die in Python](../measurements.md).

`abicheck catalog NAME` lists every release, for aarch64 and `tensorflow-cpu` too. `abicheck plan`
chooses for several packages at once, and adds bounds such as `numpy<2`.
"""


def compatibility_page() -> str:
    catalog = Catalog(SUPPORTED)
    contents: list[str] = []
    sections: list[str] = []
    for framework in catalog.frameworks:
        releases = catalog.builds_of(framework, machine_number(ARCHITECTURES[0]))
        builds = [build for build in releases.builds if build.name == framework.catalogued[0]]
        names = [name for name, it in catalog.op_packages.items() if it.framework == framework.key]
        names = list(filter(catalog.published, names))
        links = ",\n  ".join(f"[{name}](#{name})" for name in names)
        contents.append(f"- {framework.title}:\n  {links}\n")
        sections += ("\n".join(_table(name, builds, catalog)) + "\n" for name in names)
    return "\n".join([INTRODUCTION, "".join(contents), *sections])


def _table(name: str, builds: Sequence[Build], catalog: Catalog) -> Iterator[str]:
    usable = [
        release
        for release in reversed(catalog.published(name))
        if release.architecture == ARCHITECTURES[0] and release.has_ops and not release.is_yanked
    ]

    def newest_for(build: Build) -> Published | None:
        return next((release for release in usable if release.goes_with(build)), None)

    yield f"## {name}\n\n| {builds[0].name} | {name} | For Python |\n|---|---|---|"
    for release, run in groupby(reversed(builds), newest_for):
        versions = span([build.version for build in run][::-1])
        cells = f"**{release.version}** | {pythons_of(release)}" if release else "none |"
        yield f"| {versions} | {cells} |"


def main() -> None:
    findings = DOCS / "findings.md"
    introduction = findings.read_text(encoding="utf-8").partition(CODES)[0]
    findings.write_text(introduction + CODES + render_rules_markdown(), encoding="utf-8")
    (DOCS / "compatibility.md").write_text(compatibility_page(), encoding="utf-8")


if __name__ == "__main__":
    main()
