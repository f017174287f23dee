"""Decides which kind of input a PATH is, and reads it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from abicheck_ops.errors import InputError
from abicheck_ops.inputs.environment import Environment
from abicheck_ops.inputs.finder import EnvironmentFinder
from abicheck_ops.inputs.folders import Found, search_environment, search_path
from abicheck_ops.inputs.input import Input, LibraryFile
from abicheck_ops.progress import Progress
from abicheck_ops.root.root import relative_to

if TYPE_CHECKING:
    from abicheck_ops.inputs.wheels import Wheel


class InputReader:
    """`cleanup` deletes the folders that wheels are unpacked into."""

    def __init__(self, finder: EnvironmentFinder, cleanup: ExitStack, progress: Progress) -> None:
        self._finder = finder
        self._cleanup = cleanup
        self._progress = progress
        self._wheels: dict[str, Wheel] = {}

    def read_all(
        self,
        paths: Sequence[str | Environment],
        whole_prefix: bool,
        skipped: Sequence[str],
        errors: list[InputError],
    ) -> list[Input]:
        """No paths means the active environment. What cannot be read is added to `errors`."""
        inputs = []
        distinct: list[str | Environment | None] = list(dict.fromkeys(paths))
        for path in distinct or [None]:
            try:
                found = self._find(path, whole_prefix, skipped)
            except InputError as error:
                errors.append(error)
                continue
            errors += found.unreadable
            if found.input.files or not found.wheels:
                inputs.append(found.input)
            if found.wheels:
                inputs += self.read_all(found.wheels, whole_prefix, skipped, errors)
        return inputs

    def _find(
        self, path: str | Environment | None, whole_prefix: bool, skipped: Sequence[str]
    ) -> Found:
        if not isinstance(path, str):
            return search_environment(self._finder, path or self._finder.active, skipped)
        if path.endswith(".whl") and not self._finder.root.is_folder(path):
            return Found(self.read_wheel(path))
        return search_path(self._finder, path, whole_prefix, skipped)

    def read_wheel(self, path: str) -> Input:
        wheel = self._unpacked(path)
        environment = self._finder.of_wheel(wheel.site)
        files = tuple(
            LibraryFile(
                file,
                f"{path}/{member}",
                environment.path[0],
                relative_to(file, wheel.site) or member,
            )
            for member, file in sorted(wheel.libraries.items())
        )
        return Input(path, environment, files, wheel)

    def _unpacked(self, path: str) -> Wheel:
        # With zipfile and packaging, these take 15 ms that an environment does not need.
        import tempfile

        from abicheck_ops.inputs.wheels import unpack

        if path not in self._wheels:
            root = self._finder.root
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="abicheck-"))
            self._wheels[path] = unpack(root, path, root.real_path(folder), self._progress)
        return self._wheels[path]
