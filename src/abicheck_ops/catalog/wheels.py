"""Presents a catalogued op package as the unpacked wheel that it was recorded from.

Every later stage then treats the two alike, so a pin and its wheel get the same findings.
"""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterable

from abicheck_ops.abi.toolchain import Toolchain
from abicheck_ops.catalog.builds import kernels_of
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import PURE_WHEEL, Published
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.stack import Libraries, Shelf
from abicheck_ops.environments.wheels import SITE, Wheel, place_of, tags_of
from abicheck_ops.files.root import Root
from abicheck_ops.files.views import RecordedRoot
from abicheck_ops.gpu.device_code import Kernels, stored_kernels
from abicheck_ops.packages.op_package import Recorded
from abicheck_ops.versions import Channel, Release, variant_in

_FOLDER = "/abicheck-catalog"  # The packages appear to be installed under it.
_PYTHON_SUFFIX = re.compile(r"\.cpython-\w+-")


class CataloguedWheels:
    def __init__(self, catalog: Catalog, root: Root) -> None:
        self._catalog = catalog
        self._root = RecordedRoot(root)
        self._finder = EnvironmentFinder(self._root)
        self._wheels: dict[str, Wheel] = {}  # by prefix
        self._recorded: dict[str, Recorded] = {}

    def open(
        self, release: Published, build: Release, python: str | None, label: str, shelf: Shelf
    ) -> Libraries:
        """Returns the libraries of the release's wheel for this Python, or for the nearest.

        `build` is the build of the release that is meant, for which PyPI's may stand in.
        """
        wheel = self._wheel(release, build, release.wheel_for(python or "3.0"))
        return shelf.add(wheel, self._finder.of_wheel(wheel.site), label)

    def record_of(self, libraries: Libraries) -> Recorded | None:
        """Returns None for libraries that are on disk."""
        return self._recorded.get(libraries.wheel.prefix) if libraries.wheel else None

    def _wheel(self, release: Published, build: Release, tag: str) -> Wheel:
        stem = f"{release.name.replace('-', '_')}-{release.version}"
        prefix, file_name = f"{_FOLDER}/{stem}-{tag}", f"{stem}-{tag}.whl"
        if release.is_stored:  # Two indexes may have different wheels of one name.
            prefix += f"-{zlib.crc32(os.fsencode(release.file)):x}"
        if build.channel is not Channel.PYPI:
            prefix += f"-{build.channel.name}-{build.label}-{build.build}"
        if prefix in self._wheels:
            return self._wheels[prefix]
        record = self._catalog.op_records(release).wheel(release, tag)
        if tag == PURE_WHEEL and not release.has_ops:
            record = record._replace(libraries=[])
        paths, toolchains = {}, {}
        for library in record.libraries:
            path = os.path.join(prefix, place_of(file_name, library.member))
            paths[library.member] = path
            self._root.add(path, library.opened())
            compiler, flags = library.toolchain
            toolchains[path] = Toolchain(compiler, tuple(flags))
        metadata = "".join(f"Requires-Dist: {requirement}\n" for requirement in release.requires)
        texts = dict(record.texts)
        texts[f"{stem}.dist-info/METADATA"] = metadata
        texts[f"{stem}.dist-info/RECORD"] = "".join(f"{member},,\n" for member in paths)
        for inside, text in texts.items():
            self._root.add(f"{prefix}/{SITE}/{inside}", text)
        variants = self._catalog.variants_for(release.name)
        stand_in = variants.stand_in_for(build, release)
        on_pypi = variant_in(variants.label_on_pypi(release))
        kernels = kernels_of(stand_in) if stand_in else _kernels(release, paths)
        self._recorded[prefix] = Recorded(
            record.usage, toolchains, kernels, release.built_with, build, on_pypi, stand_in
        )
        wheel = Wheel(file_name, prefix, release.name, release.version, tags_of(tag), paths)
        return self._wheels.setdefault(prefix, wheel)


def _kernels(release: Published, members: Iterable[str]) -> Kernels:
    """Returns a release's GPU code, with its modules named for the Python of these members."""
    text = json.dumps(release.kernels)
    for member in members:
        if suffix := _PYTHON_SUFFIX.search(member):
            text = _PYTHON_SUFFIX.sub(suffix[0], text)
            break
    return stored_kernels(json.loads(text))
