"""Finds the image or unpacked root that a PATH names, and the place inside it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import Root
from abicheck_ops.images.formats import is_image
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
        """A path as the root shows it, with what tells its image from others in the same file."""
        root = self.finder.root
        return self.label + shown[len(root.shown("/")) - 2 :] if root.image else shown


class Mounts:
    """Each image is read once, however many PATHs and hosts name it."""

    def __init__(self, machine: EnvironmentFinder, cleanup: ExitStack, progress: Progress) -> None:
        self._machine = machine
        self._cleanup = cleanup
        self._progress = progress
        self._files: dict[str, ImageFile | InputError] = {}
        self._places: dict[tuple[str, str], Place] = {}
        self._finders: dict[Root, EnvironmentFinder] = {}

    def finder(self, root: Root) -> EnvironmentFinder:
        return self._finders.get(root, self._machine)

    def places(
        self, typed: str, within: str | None = None, architecture: str | None = None
    ) -> list[Place]:
        """Empty for an ordinary path. An image is `FILE[:TAG][:/inside]`."""
        root = self._machine.root
        if within is not None:
            images = [it for it in self.places(within, None, architecture) if it.finder.root.image]
            if not images and not root.is_folder(within):
                raise InputError(within, "--root takes a folder, and there is no such folder")
            places = images or [self._folder(within, f"{within.rstrip('/') or '/'}:")]
            return [place._replace(inside=typed) for place in places]
        ends = reversed([end.start() for end in re.finditer(r":|\Z", typed)])
        path = next((typed[:end] for end in ends if root.exists(typed[:end])), None)
        path = typed.partition(":")[0] if path is None else path
        choice, _, inside = typed[len(path) :].partition(":/")
        if is_image(root, path):
            places = self._images(path, choice[1:], architecture)
        elif not choice and (path != typed or self._looks_like_root(path)) and root.is_folder(path):
            place = self._folder(path, path.rstrip("/") + ":" * (path != typed))
            # A conda prefix has etc/ and lib/ too, but neither a dynamic linker nor a libc.
            loader = place.finder.root.loader
            places = [place] if path != typed or loader.has_linker or any(loader.glibc) else []
        else:
            places = []
        return [place._replace(inside=f"/{inside}") for place in places]

    def _looks_like_root(self, folder: str) -> bool:
        """This machine's own root keeps its variables and its processor."""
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
        names = _names(file.manifests)
        chosen = [
            (manifest, f"{path}:{name}" if name else path)
            for manifest, name in zip(file.manifests, names)
            if (not choice or choice == name or _answers_to(manifest, choice))
            and architecture in (None, manifest.processor)
        ]
        if not chosen:
            held = (f"{' '.join(it.tags[:1])} for {it.platform}".strip() for it in file.manifests)
            wanted = " ".join(filter(None, (choice, architecture and f"for {architecture}")))
            raise InputError(path, f"it holds no image {wanted}, only {series(held, 8)}")
        chosen = [it for it in chosen if it[0].system == "linux"] or chosen
        typed = f"{path}:{choice}" if choice else path
        new = [
            (manifest, label) for manifest, label in chosen if (typed, label) not in self._places
        ]
        for image, (_, label) in zip(file.images([manifest for manifest, _ in new], typed), new):
            self._add(image.root, typed, label)
        return [self._places[typed, label] for _, label in chosen]

    def _file(self, path: str) -> ImageFile:
        from abicheck_ops.images.image import ImageFile  # With tarfile and its codecs, 20 ms.

        if path not in self._files:
            try:
                self._files[path] = ImageFile(path, self._cleanup, self._progress)
            except InputError as error:  # A pipe cannot be read again to fail in the same way.
                self._files[path] = error
        file = self._files[path]
        if isinstance(file, InputError):
            raise file
        return file

    def _add(self, root: Root, typed: str, label: str) -> None:
        self._finders[root] = EnvironmentFinder(root)
        self._places[typed, label] = Place(self._finders[root], label)


def _names(manifests: Sequence[Manifest]) -> list[str]:
    """What tells each image from the others in its file: its tag, its platform, or both."""
    if len(manifests) == 1:
        return [""]
    tags = [next(iter(manifest.tags), "") for manifest in manifests]
    names = [
        ":".join(filter(None, (tag, manifest.platform * (not tag or tags.count(tag) > 1))))
        for manifest, tag in zip(manifests, tags)
    ]
    return [name + f"#{n}" * (names.count(name) > 1) for n, name in enumerate(names, 1)]


def _answers_to(manifest: Manifest, choice: str) -> bool:
    """A tag may leave out its registry, its name, or `:latest`."""
    tag, _, platform = choice.rpartition(":")
    if platform in (manifest.platform, manifest.architecture, manifest.processor):
        return not tag or _answers_to(manifest, tag)
    endings = (f"/{choice}", f":{choice}", f"/{choice}:latest")
    return any(f"/{tag}".endswith(endings) for tag in manifest.tags)
