"""Lays published wheels out in a scratch folder, as an installer would."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from abicheck_ops import _core
from abicheck_ops.environments.stack import Target
from abicheck_ops.environments.unpacking import TEXT_SUFFIXES
from abicheck_ops.environments.wheels import SITE, place_of
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.packages.requirements import marker_values
from abicheck_ops.versions import normalise
from cataloguing.index import Index, Release
from cataloguing.remote import RemoteWheel

_GPU_RUNTIME = re.compile(r"nvidia-.*|cuda-toolkit")
_METADATA = re.compile(r"[^/]+\.dist-info/(METADATA|RECORD|WHEEL)")


class FetchingRoot(Root):
    """This machine, with some wheels installed in `site`. Each file is fetched on first use."""

    def __init__(self, scratch: Path, wheels: Sequence[RemoteWheel]) -> None:
        super().__init__({})
        self.site = str(scratch / SITE)
        self.libraries: dict[str, str] = {}  # where each member that is a library lies
        self._pending: dict[str, tuple[RemoteWheel, str]] = {}
        for wheel in wheels:
            for member in wheel.members:
                is_library = _core.is_library_name(os.path.basename(member))
                if is_library or member.endswith(TEXT_SUFFIXES) or _METADATA.fullmatch(member):
                    path = scratch / place_of(wheel.file_name, member)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.touch()
                    self._pending[str(path)] = wheel, member
                    self.libraries.update({member: str(path)} if is_library else {})

    def locate(self, path: str) -> str:
        if pending := self._pending.pop(os.path.normpath(path), None):
            pending[0].extract([(pending[1], Path(os.path.normpath(path)))])
        return path

    def fetch_all(self) -> None:
        """In the archive's order, so that one request serves."""
        for path in list(self._pending):
            self.locate(path)


def with_its_parts(
    release: Release, framework: Framework, python: str, index: Index, scratch: Path
) -> list[tuple[Release, RemoteWheel]]:
    """A framework's wheel, and those of its requirements that its import may load.

    Those are NVIDIA's libraries and, if its own wheel is empty, the distribution with its files.
    """
    chosen = release.wheel_for(python)
    markers = next(marker_values(Target(release.architecture, tuple(chosen.tags.pythons))))
    parts = {release.name: (release, index.open(chosen))}
    waiting = [(release.name, {""})]
    for name, extras in waiting:
        for requirement in map(Requirement, requirements_of(parts[name][1], scratch)):
            needed, marker = normalise(requirement.name), requirement.marker
            is_part = _GPU_RUNTIME.fullmatch(needed) or framework.distributions.fullmatch(needed)
            applies = not marker or any(marker.evaluate({**markers, "extra": e}) for e in extras)
            if is_part and applies and needed not in parts:
                candidates = [
                    candidate
                    for candidate in index.releases(needed)
                    if candidate.architecture == release.architecture
                    and candidate.version in requirement.specifier
                ]
                # A range is read as on the day of the release, so that the result never changes.
                older = [candidate for candidate in candidates if candidate.date <= release.date]
                if not candidates:
                    raise LookupError(f"it requires {requirement}, which has no wheel")
                part = older[-1] if older else candidates[0]
                parts[needed] = part, index.open(part.wheel_for(python))
                waiting.append((needed, {"", *requirement.extras}))
    return list(parts.values())


def requirements_of(wheel: RemoteWheel, scratch: Path) -> list[str]:
    member = next(name for name in wheel.members if re.fullmatch(r"[^/]+-info/METADATA", name))
    wheel.extract([(member, scratch / "METADATA")])
    headers = (scratch / "METADATA").read_text(encoding="utf-8").partition("\n\n")[0]
    return re.findall(r"^Requires-Dist: (.*)", headers, re.MULTILINE)
