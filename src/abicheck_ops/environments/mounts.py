"""Finds the image or unpacked root that a PATH names, and the place inside it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.errors import InputError
from abicheck_ops.files.pipes import Pipe, is_pipe_name
from abicheck_ops.files.root import Root
from abicheck_ops.images.formats import is_image, is_text
from abicheck_ops.phrases import series
from abicheck_ops.progress import Progress

if TYPE_CHECKING:
    from abicheck_ops.images.image import ImageFile
    from abicheck_ops.images.manifests import Manifest


class Place(NamedTuple):
    finder: EnvironmentFinder  # of the root
    label: str  # of the root too
    inside: str = "/"

    def labelled(self, shown: str) -> str:
        """Adds, to a path as the root shows it, what tells its image from others in the file."""
        root = self.finder.root
        if not root.image:
            return shown
        file_name = root.shown("/")[: -len(":/")]
        return self.label + shown[len(file_name) :]


class Mounts:
    """Opens images and unpacked roots, each once, however many PATHs and hosts name it."""

    def __init__(self, machine: EnvironmentFinder, cleanup: ExitStack, progress: Progress) -> None:
        self._machine = machine
        self._cleanup = cleanup
        self._progress = progress
        self._files: dict[str, ImageFile | InputError] = {}
        self._pipes: dict[str, Pipe] = {}
        self._places: dict[tuple[str, str], Place] = {}
        self._finders: dict[Root, EnvironmentFinder] = {}

    def finder(self, root: Root) -> EnvironmentFinder:
        return self._finders.get(root, self._machine)

    def pipe(self, path: str) -> Pipe | None:
        """Returns the pipe that a path names, if it names one."""
        if is_pipe_name(path) and path not in self._pipes:
            self._pipes[path] = Pipe(path, self._cleanup)
        return self._pipes.get(path)

    def places(
        self, typed: str, within: str | None = None, architecture: str | None = None
    ) -> list[Place]:
        """Returns the places that `FILE[:TAG][:/inside]` names, and none for an ordinary path."""
        if within is not None:
            return [place._replace(inside=typed) for place in self._roots(within, architecture)]
        path = self._path_on_disk(typed)
        choice, _, inside = typed[len(path) :].partition(":/")
        places = []
        pipe = self.pipe(path)
        if pipe and is_text(pipe.start):
            return []
        if pipe or is_image(self._machine.root, path):
            places = self._images(path, choice[1:], architecture)
        elif not choice:
            places = self._unpacked_root(path, is_explicit=path != typed)
        return [place._replace(inside=f"/{inside}") for place in places]

    def _roots(self, within: str, architecture: str | None) -> list[Place]:
        """Returns the images, or the one folder, that `--root` names."""
        places = self.places(within, None, architecture)
        if images := [place for place in places if place.finder.root.image]:
            return images
        if not self._machine.root.is_folder(within):
            raise InputError(within, "--root takes a folder, and there is no such folder")
        return [self._folder(within, f"{within.rstrip('/') or '/'}:")]

    def _path_on_disk(self, typed: str) -> str:
        """Cuts off the tag and the inner path. The name of the file may itself hold colons."""
        path = typed
        while ":" in path and not self._machine.root.exists(path):
            path = path.rpartition(":")[0]
        return path

    def _unpacked_root(self, folder: str, is_explicit: bool) -> list[Place]:
        """Mounts a folder that was typed as `FOLDER:/inside`, or that holds a whole system."""
        if not self._machine.root.is_folder(folder):
            return []
        if is_explicit:
            return [self._folder(folder, folder.rstrip("/") + ":")]
        if not self._looks_like_root(folder):
            return []
        place = self._folder(folder, folder.rstrip("/"))
        # A conda prefix has etc/ and lib/ too, but neither a dynamic linker nor a libc.
        loader = place.finder.root.loader
        return [place] if loader.has_linker or any(loader.glibc) else []

    def _looks_like_root(self, folder: str) -> bool:
        """Whether a folder is laid out as a system. `/` keeps its variables and its processor."""
        root = self._machine.root
        has_libraries = root.exists(f"{folder}/lib") or root.exists(f"{folder}/lib64")
        has_system = root.is_folder(f"{folder}/usr") or root.is_folder(f"{folder}/etc")
        return has_libraries and has_system and not root.is_same_file(folder, "/")

    def _folder(self, folder: str, prefix: str) -> Place:
        from abicheck_ops.files.mounted import MountedRoot
        from abicheck_ops.files.trees import FolderTree

        if (prefix, folder) not in self._places:
            self._add(MountedRoot(FolderTree(folder), prefix), prefix, folder)
        return self._places[prefix, folder]

    def _images(self, path: str, choice: str, architecture: str | None) -> list[Place]:
        file = self._file(path)
        chosen = _choose(path, file.manifests, choice, architecture)
        typed = f"{path}:{choice}" if choice else path
        unread, labels = [], []
        for manifest, label in chosen:
            if (typed, label) not in self._places:
                unread.append(manifest)
                labels.append(label)
        for image, label in zip(file.images(unread, typed), labels):
            self._add(image.root, typed, label)
        return [self._places[typed, label] for _, label in chosen]

    def _file(self, path: str) -> ImageFile:
        from abicheck_ops.images.image import ImageFile  # With tarfile and its codecs, 20 ms.

        if path not in self._files:
            try:
                self._files[path] = ImageFile(path, self._cleanup, self._progress, self.pipe(path))
            except InputError as error:  # A pipe cannot be read again to fail in the same way.
                self._files[path] = error
        file = self._files[path]
        if isinstance(file, InputError):
            raise file
        return file

    def _add(self, root: Root, typed: str, label: str) -> None:
        self._finders[root] = EnvironmentFinder(root)
        self._places[typed, label] = Place(self._finders[root], label)


def _choose(
    path: str, manifests: Sequence[Manifest], choice: str, architecture: str | None
) -> list[tuple[Manifest, str]]:
    """Returns the images that are meant, with their labels. Those for Linux are preferred."""
    chosen = []
    for manifest, name in zip(manifests, _names(manifests)):
        is_named = not choice or choice == name or _answers_to(manifest, choice)
        if is_named and architecture in (None, manifest.processor):
            chosen.append((manifest, f"{path}:{name}" if name else path))
    if not chosen:
        raise InputError(path, _no_such_image(manifests, choice, architecture))
    for_linux = [(manifest, label) for manifest, label in chosen if manifest.system == "linux"]
    return for_linux or chosen


def _no_such_image(manifests: Sequence[Manifest], choice: str, architecture: str | None) -> str:
    wanted = []
    if choice:
        wanted.append(choice)
    if architecture:
        wanted.append(f"for {architecture}")
    held = [f"{_first_tag(manifest)} for {manifest.platform}".strip() for manifest in manifests]
    return f"it holds no image {' '.join(wanted)}, only {series(held, 8)}"


def _first_tag(manifest: Manifest) -> str:
    return manifest.tags[0] if manifest.tags else ""


def _names(manifests: Sequence[Manifest]) -> list[str]:
    """Returns what tells each image from the others in its file: its tag, its platform, or both."""
    if len(manifests) == 1:
        return [""]
    tags = list(map(_first_tag, manifests))
    names = []
    for manifest, tag in zip(manifests, tags):
        if not tag:
            names.append(manifest.platform)
        elif tags.count(tag) > 1 and manifest.platform:
            names.append(f"{tag}:{manifest.platform}")
        else:
            names.append(tag)
    unique = []
    for number, name in enumerate(names, 1):
        if names.count(name) > 1:
            name += f"#{number}"
        unique.append(name)
    return unique


def _answers_to(manifest: Manifest, choice: str) -> bool:
    """Whether a choice names an image. A tag may leave out its registry, its name, or `:latest`."""
    tag, _, platform = choice.rpartition(":")
    if platform in (manifest.platform, manifest.architecture, manifest.processor):
        return not tag or _answers_to(manifest, tag)
    endings = (f"/{choice}", f":{choice}", f"/{choice}:latest")
    return any(f"/{tag}".endswith(endings) for tag in manifest.tags)
