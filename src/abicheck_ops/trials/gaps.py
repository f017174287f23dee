"""The ways in which the catalog may lack a pin."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops.frameworks.framework import Framework

if TYPE_CHECKING:
    from abicheck_ops.catalog.published import Published
    from abicheck_ops.pins.lock import Pin
    from abicheck_ops.trials.target import Target


class Gap(Enum):
    """Why the catalog cannot speak for a pin."""

    UNNAMED = auto()  # a URL or a path, of who knows what
    URL = auto()
    SOURCE_ONLY = auto()
    BUILT_FROM_SOURCE = auto()
    SEVERAL_VERSIONS = auto()
    RANGE = auto()
    OTHER_BUILD = auto()  # it has a local version, such as `+cpu`
    OTHER_INDEX = auto()
    OTHER_DISTRIBUTION = auto()  # of a framework, such as tensorflow-gpu
    NEWER = auto()
    OTHER_PROCESSOR = auto()
    EARLIER_PATCH = auto()
    ABSENT = auto()
    OTHER_PYTHON = auto()  # It is judged all the same, by its wheel for the nearest Python.


class Unjudged(NamedTuple):
    pin: Pin
    gap: Gap
    target: Target
    framework: Framework | None = None  # if it is a pin of one
    releases: Sequence[Published] = ()  # those that show the gap, such as the newest
