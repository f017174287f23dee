"""The wheels of one run that could be installed together, and so supply each other."""

from __future__ import annotations

import os
from collections.abc import Sequence

from abicheck_ops.environments.input import Input


class Neighbours:
    """It is indexed by folder, so that a thousand wheels are not each compared with the rest."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.wheels = [source.wheel for source in inputs if source.wheel]
        self._by_folder: dict[str, list[Input]] = {}
        for source in inputs:
            if wheel := source.wheel:
                files = (os.path.relpath(path, wheel.site) for path in wheel.libraries.values())
                folders = {os.path.dirname(file) or "." for file in files}
                for folder in folders | {folder.partition("/")[0] for folder in folders}:
                    self._by_folder.setdefault(folder, []).append(source)

    def with_libraries_in(self, folder: str, source: Input) -> list[Input]:
        """The wheels that can be installed beside `source`, and have libraries in this folder.

        `folder` is a path from site-packages. Of several releases of one name, the last counts.
        """
        wheel, others = source.wheel, self._by_folder.get(folder, ())
        fitting = {
            other.wheel.name: other
            for other in others
            if wheel and other.wheel and wheel.installs_beside(other.wheel)
        }
        return list(fitting.values())
