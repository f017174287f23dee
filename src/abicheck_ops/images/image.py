"""Opens the images in a file or folder, each as a Root that knows the steps which built it."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import islice

from abicheck_ops.errors import InputError
from abicheck_ops.files.archives import remove_unpacked
from abicheck_ops.files.image_facts import Blob, Manifest, Step
from abicheck_ops.files.mounted import MountedRoot
from abicheck_ops.files.pipes import Pipe
from abicheck_ops.images.archive import Archive, FolderArchive, StreamedArchive, TarArchive
from abicheck_ops.images.formats import compression_of
from abicheck_ops.images.layers import LayeredTree, LayerReader, ScratchError, is_library_path
from abicheck_ops.images.manifests import read_manifests, require_layers
from abicheck_ops.images.startup import read_startup
from abicheck_ops.images.streams import Budget, ImageError
from abicheck_ops.masking import masked
from abicheck_ops.progress import Progress

_LONGEST_STEP = 4000  # characters of a step that are kept
# Docker, BuildKit and Buildah record a RUN as `|2 A=1 B=2 /bin/sh -c command`. The build arguments
# may be secrets under any name, and a value with spaces has no quotes.
_ARGUMENT_COUNT = re.compile(r"(?:RUN )?\|(\d{1,9})(?= )")
_ARGUMENT = re.compile(r" [\w.-]+=")
_SHELL = r"[\w./-]*sh(?: -[\w-]+| pipefail| errexit| nounset){0,10} -\w*c "
_SHELL_AT_START = re.compile(rf"^(?:RUN )?{_SHELL}")
_SHELL_AFTER_ARGUMENTS = re.compile(f" {_SHELL}")
_UNKNOWN_COMMAND = "(not shown, since the history runs it together with its build arguments)"


class Image:
    """One image: its Root, and the ImageFacts that go with that."""

    def __init__(self, manifest: Manifest, tree: LayeredTree, typed: str) -> None:
        self.manifest = manifest
        self.history = History(manifest.history, len(manifest.layers))
        self._tree = tree
        self.root = MountedRoot(
            tree, f"{typed}:", manifest.variables, manifest.workdir, manifest.processor
        )
        self.root.image = self
        self.startup = read_startup(self.root, manifest)
        self.root.variables = self.startup.variables
        self.root.workdir = self.startup.workdir
        self.root.account = self.startup.account

    def step_that_brought(self, path: str) -> Step | None:
        if not self.root.is_file(path):
            return None
        return self.history.of_layer(self._tree.layer_of(self.root.real_path(path)))

    def step_that_deleted(self, library: str) -> Step | None:
        """Returns the last step that deleted the library, under this name or a longer version.

        The file may have gone and left its symlink, as libz.so.1.3 leaves libz.so.1.
        """
        layers = []
        for name, layer in self._tree.deleted.items():
            if name == library or name.startswith(f"{library}."):
                layers.append(layer)
        return self.history.of_layer(max(layers)) if layers else None

    def lost_links(self) -> list[str]:
        """Returns the hard links that a check may need, whose contents were not kept."""
        return self._tree.lost_links()

    @cached_property
    def library_copies(self) -> dict[str, int]:
        """How many different files the image has for each library's name."""
        files: dict[str, set[str]] = {}
        for path in self.root.files_under("/"):
            if is_library_path(path):
                files.setdefault(os.path.basename(path), set()).add(self.root.real_path(path))
        return {name: len(paths) for name, paths in files.items()}


class ImageFile:
    """A file, folder or pipe that holds images.

    `cleanup` deletes the scratch folder that holds what is kept of the layers.
    """

    def __init__(
        self, path: str, cleanup: ExitStack, progress: Progress, pipe: Pipe | None = None
    ) -> None:
        self._path = path
        budget = Budget(os.path.basename(path.rstrip("/")), progress)
        with self._failing_clearly():
            try:
                scratch = tempfile.mkdtemp(prefix="abicheck-")
            except OSError as error:
                raise ScratchError(error.strerror) from error
            cleanup.callback(remove_unpacked, scratch)
            self._archive = _open(path, pipe, LayerReader(scratch, budget), budget)
            self.manifests = read_manifests(self._archive)

    def images(self, manifests: Sequence[Manifest], typed: str) -> list[Image]:
        """Reads these images, and each shared layer once. Their paths are shown after `typed`."""
        with self._failing_clearly():
            wanted: dict[Blob, None] = {}
            for manifest in manifests:
                if manifest.system != "linux":
                    raise ImageError(f"it is an image for {manifest.system}, not Linux")
                require_layers(manifest, self._archive)
                wanted.update(dict.fromkeys(manifest.layers))
            layers = self._archive.layers(wanted)
            images = []
            for manifest in manifests:
                tree = LayeredTree([layers[blob] for blob in manifest.layers])
                images.append(Image(manifest, tree, typed))
            return images

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except ImageError as error:
            raise InputError(self._path, str(error)) from error
        except ScratchError as error:
            cause = f"its libraries cannot be unpacked; set $TMPDIR to a folder with room ({error})"
            raise InputError(self._path, cause) from error
        except OSError as error:
            raise InputError(self._path, error) from error


def _open(path: str, pipe: Pipe | None, reader: LayerReader, budget: Budget) -> Archive:
    if pipe:
        return StreamedArchive(pipe.stream, reader, budget)
    if os.path.isdir(path):
        return FolderArchive(path, reader, budget)
    with open(path, "rb") as file:
        if os.path.isfile(path):
            if not compression_of(file.peek(8)):
                return TarArchive(path, reader, budget)
            budget.total = os.path.getsize(path)
        return StreamedArchive(file, reader, budget)


# The steps of the Dockerfile


class History:
    """The Dockerfile steps that built an image, from the history in its configuration.

    `recorded` has each step's command, and whether it made a layer.
    """

    def __init__(self, recorded: Sequence[tuple[str, bool]], layers: int) -> None:
        self._steps: list[Step] = []
        self._of_layers: list[Step] = []
        for number, (command, made_layer) in enumerate(recorded, 1):
            step = Step(number, _as_written(command))
            self._steps.append(step)
            if made_layer:
                self._of_layers.append(step)
        if len(self._of_layers) != layers:  # It was squashed, or built by a tool that keeps none.
            self._steps = []
            self._of_layers = [Step(number, "") for number in range(1, layers + 1)]

    def of_layer(self, layer: int) -> Step | None:
        return self._of_layers[layer] if layer < len(self._of_layers) else None

    def that_set(self, variable: str) -> Step | None:
        sets = re.compile(rf"ENV( .*)? {re.escape(variable)}[= ]")
        for step in reversed(self._steps):
            if sets.match(step.command):
                return step
        return None


def _as_written(recorded: str) -> str:
    """Returns a recorded step as its Dockerfile had it, without secrets."""
    text = " ".join(recorded.split()).removesuffix(" # buildkit")
    if count := _ARGUMENT_COUNT.match(text):
        text = f"RUN {_after_arguments(text[count.end() :], int(count[1]))}"
    else:
        text = _SHELL_AT_START.sub("RUN ", text)
    return masked(text.removeprefix("RUN #(nop) "))[:_LONGEST_STEP]


def _after_arguments(text: str, count: int) -> str:
    """Returns the command after `count` build arguments. Only the shell's name shows their end."""
    start = 0
    for argument in islice(_ARGUMENT.finditer(text), count):
        start = argument.end()
    shell = _SHELL_AFTER_ARGUMENTS.search(text, start)
    return text[shell.end() :] if shell else _UNKNOWN_COMMAND
