"""Records the layouts of each minor release of a framework, from its wheel's own headers."""

from __future__ import annotations

import json
import sysconfig
import tempfile
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from abicheck_ops.abi.layouts import uses_of
from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog, fingerprint
from abicheck_ops.fetching.index import PublishedWheel
from abicheck_ops.files.architectures import machine_number
from abicheck_ops.files.atomic import write_atomically
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.versions import minor_numbers, minor_of
from cataloguing.headers import headers_defining, read_layouts
from cataloguing.index import CachedIndex

Layouts = dict[str, dict[str, Any]]  # by the name of each type


def update_layouts(
    data: Path, framework: Framework, python: str, index: CachedIndex, fail: Callable[[str], None]
) -> None:
    """Adds the minor releases and the builds that the file lacks."""
    catalog = Catalog([framework], str(data))
    releases = catalog.builds_of(framework, machine_number(ARCHITECTURES[0]))
    path = data / f"catalog/{framework.key}.layouts.json"
    stored = json.loads(path.read_text()) if path.exists() else {"builds": {}, "types": {}}
    minors: dict[str, Layouts] = {_minor(pin): {} for pin in stored["builds"]}
    for name, variants in stored["types"].items():
        for held, layout in variants:
            for minor in held.split():
                minors.setdefault(minor, {})[name] = layout
    builds = {
        build.release.pin: stored["builds"].get(build.release.pin) or _fingerprint(build)
        for build in tqdm(releases.builds, "fingerprints", unit="build")
    }
    # Every patch and every distribution of a minor release has the same classes.
    latest = {minor_of(build.version) or "": build for build in releases.builds}
    missing = {minor: build for minor, build in latest.items() if minor not in minors}
    read = partial(_read, index, set(_types_in_use(catalog, framework)))
    with ProcessPoolExecutor() as pool:
        jobs = {
            minor: pool.submit(read, _wheel(build, python, index), build.host.compile_flags)
            for minor, build in missing.items()
        }
        for minor, job in tqdm(jobs.items(), "layouts", unit="release"):
            try:
                minors[minor] = job.result()
            except Exception as error:
                fail(f"the headers of {missing[minor]}: {error!r}")
            write_atomically(str(path), _encode(builds, minors))
    if minors:
        write_atomically(str(path), _encode(builds, minors))


def _minor(pin: str) -> str:
    return minor_of(pin.partition("==")[2]) or ""


def _fingerprint(build: Build) -> int:
    return fingerprint(build.framework, build.imported(Root({})))


def _wheel(build: Build, python: str, index: CachedIndex) -> PublishedWheel:
    releases = (it for it in index.releases(build.name) if it.architecture == ARCHITECTURES[0])
    return next(it for it in releases if str(it.version) == build.version).wheel_for(python)


def _types_in_use(catalog: Catalog, framework: Framework) -> Iterator[str]:
    """All that the catalogued op packages construct, derive from or pass to this framework."""
    releases = catalog.builds_of(framework, machine_number(ARCHITECTURES[0]))
    imports: set[str] = set()
    bases: set[str] = set()
    for name in catalog.op_packages:
        for release in catalog.published(name):
            if release.architecture == ARCHITECTURES[0] and release.has_recorded_ops:
                for library in catalog.op_records(release).wheel(release).libraries:
                    imports.update(symbol for symbol, *_ in library.imports)
                    bases.update(base for _, own, *_ in library.tables for base, _ in own)
    of_framework = [symbol for symbol in sorted(imports) if symbol.startswith("_Z")]
    names = uses_of(releases.exported(of_framework), releases.exported(sorted(bases)))
    return (name for name in names if "<" not in name and not name.startswith("std::"))


def _read(
    index: CachedIndex, names: Collection[str], wheel: PublishedWheel, flags: Collection[str]
) -> Layouts:
    with index.open(wheel) as remote, tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        members = [name for name in remote.members if name.split("/")[1:2] == ["include"]]
        remote.expect(members)
        for name in members:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            remote.extract(name, str(scratch / name))
        include = next(scratch.glob("*/include"), scratch)
        # Each project that it bundles is included from its own root.
        roots = [include, *include.glob("torch/csrc/api/include"), *include.glob("external/*")]
        roots.append(Path(sysconfig.get_path("include")))
        options = [*flags, *(f"-I{root}" for root in roots)]
        return read_layouts(headers_defining(names, include), options, names)


def _encode(builds: dict[str, int], minors: dict[str, Layouts]) -> bytes:
    """A line for each distinct layout of each type, with the minor releases that have it."""
    types: dict[str, dict[str, list[str]]] = {}
    for minor in sorted(minors, key=minor_numbers):
        for name, layout in minors[minor].items():
            text = json.dumps(layout, separators=(",", ":"))
            types.setdefault(name, {}).setdefault(text, []).append(minor)
    entries = (
        f"{json.dumps(name)}: [\n"
        + ",\n".join(f' ["{" ".join(held)}", {text}]' for text, held in types[name].items())
        + "]"
        for name in sorted(types)
    )
    listed = ",\n".join(entries)
    # A build is listed once its minor release has been read, so that a failed read is tried again.
    read = {pin: value for pin, value in builds.items() if _minor(pin) in minors}
    return f'{{"builds": {json.dumps(read, indent=0)},\n"types": {{\n{listed}\n}}}}\n'.encode()
