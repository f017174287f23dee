"""Which images an archive holds, from its OCI index or its Docker manifest."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from abicheck_ops.files.image_facts import Blob, Manifest
from abicheck_ops.images.archive import Archive, Digester, layer_named, require_digest, require_size
from abicheck_ops.images.streams import (
    LARGEST_DOCUMENT,
    MOST_IMAGES,
    MOST_LAYERS,
    ImageError,
    LimitError,
)

__all__ = ["Manifest", "read_manifests", "require_layers"]

_NAMES = ("io.containerd.image.name", "org.opencontainers.image.ref.name")
_MOST_MANIFESTS = 1024  # with those of attestations, and of platforms that were not pulled
# Media types, in OCI's spelling and in Docker's.
_MANIFEST_TYPE = re.compile(r"image\.(manifest|index)\.v1|distribution\.manifest\.(list\.)?v2")
_CONFIG_TYPE = re.compile(r"image\.(config\.)?v1")
_LAYER_TYPE = re.compile(r"image\.(layer|rootfs)\.|\btar\b")


class _Listed(NamedTuple):
    config: str  # the name of its configuration, which identifies an image
    manifest: Manifest


def read_manifests(archive: Archive) -> list[Manifest]:
    """Returns the images that the archive holds, or raises an ImageError if there is none."""
    try:
        manifests = _Reader(archive).manifests()
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ImageError("its manifest or configuration is not that of an image") from error
    if not manifests:
        raise ImageError("its manifest lists no image that is in it")
    if len(manifests) > MOST_IMAGES:
        raise LimitError(f"it holds more than {MOST_IMAGES} images, which is the limit")
    return manifests


def require_layers(manifest: Manifest, archive: Archive) -> None:
    """Finds a layer that is missing or has the wrong size, before any is read."""
    if len(manifest.layers) > MOST_LAYERS:
        raise LimitError(f"it has more than {MOST_LAYERS} layers, which is the limit")
    for layer in manifest.layers:
        size = archive.size(layer.name)
        if size is None:
            raise ImageError(f"{layer_named(layer.name)} is missing")
        require_size(layer_named(layer.name), layer.size, size)


class _Reader:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._manifests_read = 0

    def manifests(self) -> list[Manifest]:
        """Reads the OCI index and Docker's manifest, and lists each image once.

        `docker save` writes both kinds. Only the index has every platform.
        """
        found: list[_Listed] = []
        if self._has("index.json"):
            found += self._in_index(self._json(Blob("index.json")), (), is_top=True)
        if self._has("manifest.json"):
            document = self._json(Blob("manifest.json"))
            if isinstance(document, list):
                found += map(self._docker, document)
            else:  # It is from `skopeo copy dir:`.
                found += self._follow(document, ())
        elif not self._has("index.json"):
            raise ImageError("it is not an image: it has no manifest.json or index.json")
        merged: dict[str, Manifest] = {}
        for config, manifest in found:
            earlier = merged.get(config, manifest)
            merged[config] = manifest._replace(
                tags=tuple(dict.fromkeys(manifest.tags + earlier.tags)),
                absent_platforms=manifest.absent_platforms or earlier.absent_platforms,
            )
        return list(merged.values())

    def _docker(self, entry: Any) -> _Listed:
        self._count()
        name = _text(entry["Config"])
        config = self._json(Blob(name))
        layers = [Blob(_text(layer)) for layer in entry["Layers"] or ()]
        diff_ids = (config.get("rootfs") or {}).get("diff_ids")
        if diff_ids is not None:
            if len(diff_ids) != len(layers):
                raise ImageError(
                    f"its manifest and its configuration disagree on the number of layers: "
                    f"{len(layers)} and {len(diff_ids)}"
                )
            layers = [blob._replace(diff_id=_text(diff)) for blob, diff in zip(layers, diff_ids)]
        return _Listed(name, _described(config, entry.get("RepoTags") or (), layers))

    def _follow(self, document: Any, tags: Sequence[str]) -> list[_Listed]:
        """Returns the images of an OCI manifest or index."""
        if "manifests" in document:
            return self._in_index(document, tags, is_top=False)
        if _is_artifact(document):
            return []
        config = self._blob(document["config"])
        layers = [self._blob(descriptor) for descriptor in document["layers"] or ()]
        manifest = _described(self._json(config), tags, layers)
        if manifest.system == "unknown":  # BuildKit marks its attestations so.
            return []
        return [_Listed(config.name, manifest)]

    def _in_index(self, index: Any, tags: Sequence[str], is_top: bool) -> list[_Listed]:
        """Returns the images of an index. Entries with the same tag are one image's platforms."""
        by_tags: dict[tuple[str, ...], list[Any]] = {}
        for descriptor in index["manifests"] or ():
            is_attestation = (descriptor.get("platform") or {}).get("os") == "unknown"
            if not _has_type(descriptor, _MANIFEST_TYPE) or is_attestation:
                continue
            annotations = descriptor.get("annotations") or {}
            names = [annotations[key] for key in _NAMES if key in annotations]
            by_tags.setdefault((*tags, *names[:1]), []).append(descriptor)
        found = []
        for image_tags, platforms in by_tags.items():
            found += self._pulled(platforms, image_tags, must_be_held=is_top and bool(image_tags))
        return found

    def _pulled(
        self, platforms: list[Any], tags: Sequence[str], must_be_held: bool
    ) -> list[_Listed]:
        """Returns the images of those platforms that were pulled, each with the names of the rest.

        A saved image lists all its platforms, but may hold only some.
        """
        blobs = [self._blob(descriptor) for descriptor in platforms]
        if must_be_held and not any(self._has(blob.name) for blob in blobs):
            raise ImageError(f"its {blobs[0].name} is missing")
        documents = self._pulled_documents(blobs)
        found: list[_Listed] = []
        absent: dict[str, None] = {}
        for descriptor, blob in zip(platforms, blobs):
            if blob in documents:
                found += self._follow(documents[blob], tags)
            else:
                absent[_platform_name(descriptor.get("platform") or {})] = None
        listed = []
        for config, manifest in found:
            names = (*manifest.absent_platforms, *absent)
            listed.append(_Listed(config, manifest._replace(absent_platforms=names)))
        return listed

    def _pulled_documents(self, blobs: list[Blob]) -> dict[Blob, Any]:
        """Reads these manifests, and leaves out those that were saved without their layers."""
        documents = {}
        # Platforms may share a layer, such as an empty one, so that proves nothing of the others.
        of_whole_images: set[str] = set()
        for blob in blobs:
            if self._has(blob.name):
                self._count()
                documents[blob] = self._json(blob)
                layers = self._layers_named_by(documents[blob])
                if all(map(self._has, layers)):
                    of_whole_images |= layers
        if not of_whole_images:
            return documents
        pulled = {}
        for blob, document in documents.items():
            unshared = self._layers_named_by(document) - of_whole_images
            if not unshared or any(map(self._has, unshared)):
                pulled[blob] = document
        return pulled

    def _layers_named_by(self, document: Any) -> set[str]:
        if "manifests" in document or _is_artifact(document):
            return set()
        return {self._blob(descriptor).name for descriptor in document["layers"] or ()}

    def _blob(self, descriptor: Any) -> Blob:
        digest, size = descriptor["digest"], descriptor.get("size")
        match = re.fullmatch(r"([a-z0-9]+):([0-9a-f]{32,128})", digest)
        if match is None:
            raise ImageError(f"its manifest has a malformed digest, {digest[:80]!r}")
        flat_names = (match[2], f"{match[2]}.manifest.json")
        name = next(filter(self._has, flat_names), f"blobs/{match[1]}/{match[2]}")
        is_size_known = isinstance(size, int) and size >= 0
        return Blob(name, size if is_size_known else None, digest)

    def _has(self, name: str) -> bool:
        return self._archive.size(name) is not None

    def _json(self, blob: Blob) -> Any:
        subject, size = f"its {blob.name}", self._archive.size(blob.name)
        if size is None:
            raise ImageError(f"{subject} is missing")
        if size > LARGEST_DOCUMENT:
            raise LimitError(f"{subject} is larger than the limit of {LARGEST_DOCUMENT >> 20} MB")
        require_size(subject, blob.size, size)
        data = self._archive.document(blob.name)
        try:
            document = json.loads(data)
        except ValueError as error:
            raise ImageError(f"{subject} is not valid JSON ({error})") from error
        digester = Digester(blob.digest)
        digester.update(data)
        require_digest(subject, blob.digest, digester.digest)
        return document

    def _count(self) -> None:
        self._manifests_read += 1
        if self._manifests_read > _MOST_MANIFESTS:
            raise LimitError(f"it has more than {_MOST_MANIFESTS} manifests, which is the limit")


def _has_type(descriptor: Any, pattern: re.Pattern[str]) -> bool:
    """Whether a descriptor has such a media type. One that states none is taken to."""
    media_type = descriptor.get("mediaType")
    return not media_type or bool(pattern.search(media_type))


def _is_artifact(manifest: Any) -> bool:
    """Whether a manifest is that of a signature, an attestation or a chart, and not an image.

    cosign's have the configuration of an image, and only the types of their layers tell.
    """
    if not _has_type(manifest["config"], _CONFIG_TYPE):
        return True
    layers = manifest["layers"] or ()
    return bool(layers) and not any(_has_type(layer, _LAYER_TYPE) for layer in layers)


def _platform_name(platform: Any) -> str:
    parts = [_text(platform.get(key)) for key in ("os", "architecture", "variant")]
    return "/".join(filter(None, parts)) or "another platform"


def _described(config: Any, tags: Sequence[str], layers: Sequence[Blob]) -> Manifest:
    settings = config.get("config") or {}
    variables = {}
    for line in settings.get("Env") or ():
        name, _, value = _text(line).partition("=")
        variables[name] = value
    history = []
    for step in config.get("history") or ():
        created_by = _text(step.get("created_by") or step.get("comment"))
        history.append((created_by, not step.get("empty_layer")))
    command = (*(settings.get("Entrypoint") or ()), *(settings.get("Cmd") or ()))
    return Manifest(
        tuple(map(_text, tags)),
        tuple(layers),
        _text(config.get("os") or "linux"),
        _text(config.get("architecture")),
        variables,
        _text(settings.get("WorkingDir")) or "/",
        _text(settings.get("User")),
        tuple(map(_text, command)),
        tuple(history),
    )


def _text(value: object) -> str:
    if not isinstance(value, (str, type(None))):
        raise TypeError(value)
    # JSON can spell half of a surrogate pair, which no file name can hold.
    return (value or "").encode(errors="replace").decode()
