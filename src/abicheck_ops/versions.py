"""Releases, their versions, and which build of a release is meant."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

_DEVICE_LABEL = re.compile(r"cpu|xpu|cu(?P<cuda>\d\d?)(?P<minor>\d)|rocm(?P<rocm>[\d.]*)")
_STRING_ABI_LABEL = re.compile(r"cxx11\.?abi(true|false)?", re.IGNORECASE)


class Channel(Enum):
    """Where a release came from, and so where another release of it must come from."""

    PYPI = auto()
    OTHER_INDEX = auto()  # such as PyTorch's own, which has the `+cpu` builds
    CONDA = auto()
    FILES = auto()  # nowhere that abicheck knows: it is private, or was built on the spot


class Variant(NamedTuple):
    """Which build of a release it is. What its name and version do not say is left empty."""

    channel: Channel = Channel.PYPI
    accelerator: str = ""  # `cpu`, `cuda`, `rocm` or `xpu`
    toolkit: str = ""  # the version of CUDA or ROCm, such as `12.4`
    cxx11_abi: bool | None = None


@dataclass(frozen=True)
class Release:
    """One version of a distribution. `name` is normalised, and `text` is the version as spelled."""

    name: str
    text: str
    channel: Channel = field(default=Channel.PYPI, compare=False)

    def __post_init__(self) -> None:
        if self.label and self.channel is Channel.PYPI:  # PyPI accepts no local version.
            object.__setattr__(self, "channel", Channel.OTHER_INDEX)

    def __str__(self) -> str:
        return f"{self.name} {self.text}"

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.text}"

    @property
    def version(self) -> Version:
        """The version without its label, to sort and compare by."""
        return parse_version(self.public)

    @property
    def public(self) -> str:
        """`2.5.1` for `2.5.1+cu121`, as PyPI and the catalog spell it."""
        return self.text.partition("+")[0]

    @property
    def label(self) -> str:
        """`cu121` for `2.5.1+cu121`."""
        return self.text.partition("+")[2]

    @property
    def minor(self) -> str | None:
        return minor_of(self.text)

    @property
    def variant(self) -> Variant:
        accelerator, toolkit = _device_in(self.label)
        suffix = self.name.rpartition("-")[2]
        accelerator = accelerator or {"cpu": "cpu", "gpu": "cuda", "rocm": "rocm"}.get(suffix, "")
        cxx11_abi = None
        if match := _STRING_ABI_LABEL.search(self.label):
            cxx11_abi = (match[1] or "true").lower() == "true"
        return Variant(self.channel, accelerator, toolkit, cxx11_abi)

    def for_same_device(self, other: Release) -> Release:
        """Returns the build of another release that is for this one's device, from its channel."""
        label = f"+{self.label}" if _DEVICE_LABEL.fullmatch(self.label) else ""
        return Release(other.name, other.public + label, self.channel)


def _device_in(label: str) -> tuple[str, str]:
    """Returns the accelerator that a local version names, and the version of its toolkit."""
    match = _DEVICE_LABEL.match(label)
    if match is None:
        return "", ""
    if match["cuda"]:
        return "cuda", f"{match['cuda']}.{match['minor']}"
    if match["rocm"] is not None:
        return "rocm", match["rocm"]
    return match[0], ""


def normalise(name: str) -> str:
    """As in PEP 503. The result cannot pass for an option in a command that we suggest."""
    return re.sub(r"[-_.]+", "-", name).lower().lstrip("-")


@cache
def parse_version(text: str) -> Version:
    """What is no version, as an installed package may have, sorts first."""
    try:
        return Version(text)
    except InvalidVersion:
        return Version("0")


def minor_of(version: str) -> str | None:
    """`2.15` for `2.15.1`. C++ classes keep their layout within one minor release."""
    match = re.match(r"\d{1,6}\.\d{1,6}", version)
    return match[0] if match else None


def minor_numbers(version: str) -> tuple[int, ...]:
    """(2, 15) for 2.15.1, to compare minor releases by. Empty if the version has no such form."""
    minor = minor_of(version)
    return tuple(map(int, minor.split("."))) if minor else ()


def allows(versions: SpecifierSet | None, version: str) -> bool:
    """Whether a range holds a version. None holds every version."""
    return not versions or _allows(str(versions), version)


def overlap(first: SpecifierSet, second: SpecifierSet) -> bool:
    """Whether some version could be in both ranges."""
    return not first or not second or _is_satisfiable(f"{first},{second}")


def exactly(release: Release) -> SpecifierSet:
    """Returns the range that holds every build of one release."""
    return _exactly(release.version)


def only(chosen: Sequence[str], every: Sequence[str]) -> SpecifierSet:
    """Returns the range that holds some versions, and none of the others."""
    ordered = sorted(chosen, key=parse_version)
    left_out = [f"!={version}" for version in every if version not in chosen]
    return SpecifierSet(",".join([f">={ordered[0]}", f"<={ordered[-1]}", *left_out]))


def spelled(name: str, versions: SpecifierSet) -> str:
    """Returns the requirement, with its lower bound first: `numpy>=1.22,<2`."""
    return name + ",".join(sorted(set(map(str, versions)), reverse=True))


# The solver asks the same few questions thousands of times, hence the caches.


@cache
def _exactly(version: Version) -> SpecifierSet:
    return SpecifierSet(f"=={version}")


@cache
def _allows(versions: str, version: str) -> bool:
    return SpecifierSet(versions).contains(version, prereleases=True)


@cache
def _is_satisfiable(versions: str) -> bool:
    return not SpecifierSet(versions).is_unsatisfiable()
