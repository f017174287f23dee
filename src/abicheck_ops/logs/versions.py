"""Finds which release of a framework a log says was in use."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.frameworks.framework import Framework
from abicheck_ops.inputs.distributions import normalise

_VERSION = r"(\d{1,4}\.\d{1,4}\.\d{1,4}(?:\.post\d|\.dev\d{1,10}|rc\d{1,2}|\+\w{1,20})?)(?!\.?\w)"
_NAME = r"([A-Za-z][\w-]{1,30}?)"
_INSTALLED = re.compile(r"Successfully installed( [^\n\"]{1,20000})")
_IN_LIST = re.compile(rf" {_NAME}-{_VERSION}")
_SATISFIED = re.compile(rf"already satisfied: {_NAME}(?![\w-])[^\n]{{0,400}}?\({_VERSION}\)")
# "TensorFlow version: 2.10.0", `pip freeze` and `pip list`. Each starts with a literal, for speed.
_STATED = [
    re.compile(
        rf"({word}(?<![\w./-]{word})(?:[-_][a-z]{{3,7}})?)"
        rf"(==| {{1,60}}| [Vv]ersion ?[:=]? +|: ){_VERSION}"
    )
    for word in ("tensorflow", "TensorFlow", "Tensorflow", "torch", "PyTorch")
]
# A piece of the log is searched for versions only if it has one of these fragments.
VERSION_WORDS = ("ensorflow", "ensorFlow", "orch", "nightly")
_ONLY_WANTED = re.compile(
    r"requires |depends on |requested |Collecting |Uninstalling |existing installation|satisfied: "
)
_MOST_PER_PIECE = 200


class Sighting(NamedTuple):
    framework: str
    name: str
    version: str
    strength: int  # pip's word on what it installed beats a version that something printed


def find_versions(text: str, frameworks: Sequence[Framework]) -> Iterator[Sighting]:
    for listing in _INSTALLED.findall(text)[-_MOST_PER_PIECE:]:
        for name, version in _IN_LIST.findall(listing):
            yield from _sighting(name, version, 3, frameworks)
    for name, version in _SATISFIED.findall(text):
        yield from _sighting(name, version, 2, frameworks)
    for pattern in _STATED:
        for _, match in zip(range(_MOST_PER_PIECE), pattern.finditer(text)):
            line = text[max(match.start() - 60, 0) : match.start()].rpartition("\n")[2]
            if not _ONLY_WANTED.search(line):
                yield from _sighting(match[1], match[3], 1, frameworks)


def _sighting(
    name: str, version: str, strength: int, frameworks: Sequence[Framework]
) -> Iterator[Sighting]:
    name = normalise(name)
    for framework in frameworks:
        if framework.distributions.fullmatch(name):
            yield Sighting(framework.key, name, version, strength)
