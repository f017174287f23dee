"""Tells whether a path is an image, without importing what reads one."""

from __future__ import annotations

import codecs
import re

from abicheck_ops.files.root import Root

# A zstd file may begin with a frame that is to be skipped, as those of pzstd do.
_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<xz>\xfd7zXZ\x00)|(?P<bzip2>BZh)"
)
_TAR_NAME = re.compile(r"\.(tar(\.(gz|zstd?|xz|bz2))?|tgz|oci)$")


def compression_of(start: bytes) -> str | None:
    """Names the compression that a file's first bytes show, if any."""
    match = _COMPRESSION.match(start)
    return match.lastgroup if match else None


def is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar"


def is_text(start: bytes) -> bool:
    """Whether a pipe that starts so holds text, and no image. A tar's header has runs of NULs."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    return not compression_of(start) and bytes(4) not in start


def is_image(root: Root, path: str) -> bool:
    """Whether the path is a folder or a file that should be read as an image."""
    if root.is_folder(path):
        return _is_image_folder(root, path)
    return root.is_file(path) and _is_image_file(root, path)


def _is_image_folder(root: Root, folder: str) -> bool:
    if root.is_file(f"{folder}/oci-layout"):
        return True
    manifest = root.read_text(f"{folder}/manifest.json")
    is_skopeo = root.read_text(f"{folder}/version").startswith("Directory Transport")
    return bool(manifest) and (is_skopeo or '"RepoTags"' in manifest)


def _is_image_file(root: Root, path: str) -> bool:
    """A file that is named like a tar counts, so that a damaged one is called damaged."""
    try:
        with root.open(path) as file:
            start = file.read(512)
    except OSError:
        return bool(_TAR_NAME.search(path))
    if is_tar(start):
        return True
    if compression_of(start):
        return not re.search(r"\.(so|whl)\b", path.rpartition("/")[2])
    is_cut_in_first_header = len(start) < 512 and b"\0" in start
    return is_cut_in_first_header and bool(_TAR_NAME.search(path))
