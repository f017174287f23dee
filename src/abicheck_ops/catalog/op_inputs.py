"""Presents a catalogued op package as the unpacked wheel that it was recorded from.

Every later stage then treats the two alike, so a pin and its wheel get the same findings.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable

from abicheck_ops.abi.toolchain import Toolchain
from abicheck_ops.catalog.catalog import Catalog
from abicheck_ops.catalog.published import Published, tags_of
from abicheck_ops.environments.environment import PathEntry
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.input import Input
from abicheck_ops.environments.wheel import SITE, Wheel, place_of, wheel_input
from abicheck_ops.files.root import Root
from abicheck_ops.files.views import RecordedRoot
from abicheck_ops.gpu.device_code import Kernels, stored_kernels
from abicheck_ops.packages.op_package import Recorded

_FOLDER = "/abicheck-catalog"  # The packages appear to be installed under it.
_PYTHON_SUFFIX = re.compile(r"\.cpython-\w+-")


class OpInputs:
    def __init__(self, catalog: Catalog, root: Root) -> None:
        self._catalog = catalog
        self._root = RecordedRoot(root)
        self._finder = EnvironmentFinder(self._root)
        self._wheels: dict[str, Wheel] = {}  # by prefix
        self._recorded: dict[str, Recorded] = {}

    def input(self, release: Published, python: str, label: str, numpy: str | None = None) -> Input:
        """The release's wheel for this Python or the nearest, perhaps beside a NumPy."""
        wheel = self._wheel(release, release.wheel_for(python))
        environment = self._finder.of_wheel(wheel.site)
        if numpy:
            site = f"{_FOLDER}/numpy-{numpy}/{SITE}"
            self._root.add(f"{site}/numpy-{numpy}.dist-info/METADATA", "Name: numpy")
            environment = environment._replace(path=(*environment.path, PathEntry(site)))
        return wheel_input(wheel, environment, label)._replace(is_pin=True)

    def recorded(self, source: Input) -> Recorded:
        assert source.wheel is not None
        return self._recorded[source.wheel.prefix]

    def _wheel(self, release: Published, tag: str) -> Wheel:
        stem = f"{release.name.replace('-', '_')}-{release.version}"
        prefix, file_name = f"{_FOLDER}/{stem}-{tag}", f"{stem}-{tag}.whl"
        if prefix in self._wheels:
            return self._wheels[prefix]
        record = self._catalog.op_records(release.name).wheel(release, tag)
        paths, toolchains = {}, {}
        for library in record.libraries:
            path = paths[library.member] = os.path.join(prefix, place_of(file_name, library.member))
            self._root.add(path, library.opened())
            compiler, flags = library.toolchain
            toolchains[path] = Toolchain(compiler, tuple(flags))
        texts = {
            **record.texts,
            f"{stem}.dist-info/METADATA": "".join(
                f"Requires-Dist: {r}\n" for r in release.requires
            ),
            f"{stem}.dist-info/RECORD": "".join(f"{member},,\n" for member in paths),
        }
        for inside, text in texts.items():
            self._root.add(f"{prefix}/{SITE}/{inside}", text)
        self._recorded[prefix] = Recorded(
            record.usage, toolchains, _kernels(release, paths), release.built_with
        )
        wheel = Wheel(file_name, prefix, release.name, release.version, tags_of(tag), paths)
        return self._wheels.setdefault(prefix, wheel)


def _kernels(release: Published, members: Iterable[str]) -> Kernels:
    """With its extension modules named for the Python that the members are for."""
    text = json.dumps(release.kernels)
    if suffix := next(filter(None, map(_PYTHON_SUFFIX.search, members)), None):
        text = _PYTHON_SUFFIX.sub(suffix[0], text)
    return stored_kernels(json.loads(text))
