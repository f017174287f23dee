"""What the name of a base image says. data/base_images.json has the facts."""

from __future__ import annotations

import json
import re
from functools import cache
from typing import Any, NamedTuple

from abicheck_ops.files.data import DATA
from abicheck_ops.files.root import Root


class BaseImage(NamedTuple):
    is_plain: bool  # whether it surely holds no framework and no NumPy
    python: str | None = None  # that it was made for, as `python:3.11-slim` is
    system_python: str | None = None  # that its Linux distribution has


@cache
def _facts() -> Any:
    return json.loads(Root({}).read_text(f"{DATA}/base_images.json"))


def base_image(reference: str) -> BaseImage:
    """`reference` is such as `docker.io/library/python:3.11-slim@sha256:…`."""
    folder, _, last = reference.partition("@")[0].rpartition("/")
    name, _, tag = last.partition(":")
    owner = folder.rpartition("/")[2]
    is_official = owner in ("", "library", "docker.io")
    repository = name if is_official else f"{owner}/{name}"
    if repository not in _facts()["plain"]:
        return BaseImage(is_plain=False)
    if version := re.search(r"(?:^python:|\bpython)(3\.\d+)", f"{repository}:{tag}"):
        return BaseImage(True, python=version[1])
    release = repository + tag.partition("-")[0]
    if repository == "nvidia/cuda":
        release = tag.rpartition("-")[2]
    return BaseImage(True, system_python=_facts()["pythons"].get(release))
