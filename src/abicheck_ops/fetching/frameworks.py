"""Records one build of a framework, with what its import loads from its requirements."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from abicheck_ops import _core
from abicheck_ops.abi.numpy import first_numpy_major
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published
from abicheck_ops.environments.stack import Target
from abicheck_ops.fetching.index import FetchError, IndexRelease
from abicheck_ops.fetching.remote import RemoteWheel
from abicheck_ops.fetching.unpacking import FetchingRoot
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.frameworks.snapshots import BuildRecord, capture, capture_root
from abicheck_ops.packages.requirements import Declared, applies, marker_values, parse_requirement
from abicheck_ops.progress import no_progress
from abicheck_ops.session import Session
from abicheck_ops.versions import allows, normalise

_GPU_RUNTIME = re.compile(r"nvidia-.*|cuda-toolkit")

Part = tuple[IndexRelease, RemoteWheel]


def with_its_parts(
    release: IndexRelease,
    framework: Framework,
    releases_of: Callable[[str], Sequence[IndexRelease]],
    open_release: Callable[[IndexRelease], RemoteWheel],
) -> list[Part]:
    """Returns a framework's wheel, and those of its requirements that its import may load.

    Those are NVIDIA's libraries and, if its own wheel is empty, the distribution with its files.
    """
    first = open_release(release)
    markers = next(marker_values(Target(release.architecture, tuple(first.wheel.tags.pythons))))
    parts = {release.name: (release, first)}
    waiting = [(first, {""})]
    for wheel, extras in waiting:  # It grows as it is walked.
        for requirement in filter(None, map(parse_requirement, wheel.requirements())):
            name = normalise(requirement.name)
            is_part = _GPU_RUNTIME.fullmatch(name) or framework.distributions.fullmatch(name)
            is_needed = any(applies(requirement, markers, extra) for extra in extras)
            if is_part and is_needed and name not in parts:
                part = _as_on_the_day(
                    Declared(name, requirement.specifier), releases_of(name), release
                )
                parts[name] = part, open_release(part)
                waiting.append((parts[name][1], {"", *requirement.extras}))
    return list(parts.values())


def _as_on_the_day(
    wanted: Declared, releases: Sequence[IndexRelease], framework: IndexRelease
) -> IndexRelease:
    """Reads a range as on the day of the framework's release, so that the result never changes."""
    candidates = []
    for release in releases:
        is_for_it = (
            release.architecture == framework.architecture and not release.version.is_prerelease
        )
        if is_for_it and allows(wanted.versions, str(release.version)):
            candidates.append(release)
    if not candidates:
        raise FetchError(f"it requires {wanted}, which has no wheel")
    older = [
        release for release in candidates if not framework.date or release.date <= framework.date
    ]
    return older[-1] if older else candidates[0]


def read_framework(
    parts: Sequence[Part], framework: Framework, scratch: str, writer: _core.StoreWriter
) -> tuple[Published, BuildRecord]:
    """Adds its libraries to `writer`. Returns its line of the catalog's index, and its record."""
    (release, wheel), *others = parts
    machine = FetchingRoot(scratch, [wheel for _, wheel in parts])
    with Session(machine, (framework,), Catalog([framework])) as session:
        builds = session.builds.in_environment(session.environments.of_wheel(machine.site))
    if not builds:
        raise FetchError(f"it holds no {framework.title}")
    root = capture_root(builds[0], machine)
    imported = builds[0].imported(root)
    if imported.failures:
        raise FetchError("it cannot be imported with only what it requires")
    record = capture(builds[0], root, writer, no_progress)
    host = dataclasses.replace(record.host, name=release.name, version=str(release.version))
    entry = release.entry(wheel.requirements())._replace(
        numpy=_numpy_major(builds[0], imported, machine),
        includes=sorted(f"{part.name}=={part.version}" for part, _ in others),
        unloaded=_unloaded(record, machine),
        kernels=record.kernels.stored() if record.kernels else {},
    )
    return entry, record._replace(host=host, kernels=None)


def _unloaded(record: BuildRecord, machine: FetchingRoot) -> list[str]:
    """Returns the libraries that an op may link, but that the import does not load."""
    paths = {os.path.relpath(path, machine.site) for path in machine.libraries.values()}
    paths -= {library.path for library in record.libraries}
    return sorted(path for path in paths if os.path.basename(path).startswith("lib"))


def _numpy_major(build: Build, imported: Imported, machine: FetchingRoot) -> int | None:
    """Other libraries than those of the import are fetched only until one tells."""

    def others() -> Iterator[_core.Module]:
        for path in machine.libraries.values():
            opened = machine.open_library(path) if path.startswith(f"{build.folder}/") else None
            if isinstance(opened, _core.Module):
                yield opened

    modules = chain(build.own_modules(imported), others())
    return first_numpy_major(("", module) for module in modules)[1]
