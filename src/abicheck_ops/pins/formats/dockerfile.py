"""Reads a Dockerfile: what its pip, uv and conda commands install. pins/docker/ does the work."""

from __future__ import annotations

import re

from abicheck_ops.pins.lock import Format, Lock, Source

_NAMES = (
    r"(?!.*\.(dockerignore|json|md|py|sh|txt|ya?ml)$)"
    r"((docker|container)file([._-].*)?|.*\.(docker|container)file)"
)


def _read(source: Source) -> dict[str, Lock]:
    # With the reader of shell scripts, this takes longer to import than most files take to read.
    from abicheck_ops.pins.docker.locks import read_dockerfile

    return read_dockerfile(source)


def _looks_like(text: str) -> bool:
    first = re.search(r"^[ \t]*[^#\s].*", text, re.MULTILINE)
    return bool(first and re.match(r"\s*(FROM|ARG) +[\w$-]", first[0]))


FORMAT = Format("a Dockerfile", _NAMES, _read, _looks_like)
