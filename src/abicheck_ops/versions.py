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

DEVICE_LABEL = r"cpu|xpu|cu\d{2,3}|rocm[\d.]*\d"

# As in `cu124`, `cu12`, `cu12.8`, `cu.13.0` and `cuda12.8`.
_CUDA = re.compile(r"cu(?:da)?\.?(?P<major>9|[1-8]\d)(?:\.?(?P<minor>\d))?(?!\d)|cuda")
_OTHER_DEVICE = re.compile(r"cpu|xpu|(?P<rocm>rocm|(?<![a-z])hip)(?P<version>\d+(\.\d+)*)?")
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

    @property
    def label(self) -> str:
        """What PyTorch calls its device: `cpu`, `cu124` or `rocm6.2`. Empty if it is not exact."""
        if self.accelerator == "cuda":
            return f"cu{self.toolkit.replace('.', '')}" if "." in self.toolkit else ""
        if self.accelerator == "rocm":
            return f"rocm{self.toolkit}" if self.toolkit else ""
        return self.accelerator

    @property
    def cuda_major(self) -> str:
        return self.toolkit.partition(".")[0] if self.accelerator == "cuda" else ""

    @property
    def needs_gpu(self) -> bool:
        return self.accelerator not in ("", "cpu")

    def runs_on(self, framework: Variant) -> bool:
        """Whether an op for this device may load into that build, as far as the two are known."""
        if not (self.needs_gpu and framework.accelerator):
            return True
        majors = {self.cuda_major, framework.cuda_major} - {""}
        return self.accelerator == framework.accelerator and len(majors) < 2

    def has_strings(self, cxx11_abi: bool | None) -> bool:
        """Whether it may have this string ABI."""
        return self.cxx11_abi is None or cxx11_abi in (None, self.cxx11_abi)

    @property
    def device(self) -> str:
        """Its device in words: `the CPU` or `CUDA 12.4`."""
        names = {"cpu": "the CPU", "cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU"}
        return f"{names.get(self.accelerator, 'an unknown device')} {self.toolkit}".strip()


@dataclass(frozen=True)
class Release:
    """One version of a distribution. `name` is normalised, and `text` is the version as spelled."""

    name: str
    text: str
    channel: Channel = field(default=Channel.PYPI, compare=False)
    # What a label would say of its build, where its version has none. Its index may have said it.
    build: str = field(default="", compare=False)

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
        variant = variant_in(self.label or self.build)
        suffix = self.name.rpartition("-")[2]
        in_name = {"cpu": "cpu", "gpu": "cuda", "rocm": "rocm"}.get(suffix, "")
        return variant._replace(channel=self.channel, accelerator=variant.accelerator or in_name)


def variant_in(label: str) -> Variant:
    """Reads the device and the string ABI from a local version, or from a part of a URL."""
    variant = Variant()
    if cuda := _CUDA.search(label):
        toolkit = ".".join(filter(None, (cuda["major"], cuda["minor"])))
        variant = Variant(accelerator="cuda", toolkit=toolkit)
    elif other := _OTHER_DEVICE.search(label):
        accelerator = "rocm" if other["rocm"] else other[0]
        variant = Variant(accelerator=accelerator, toolkit=other["version"] or "")
    if abi := _STRING_ABI_LABEL.search(label):
        return variant._replace(cxx11_abi=(abi[1] or "true").lower() == "true")
    return variant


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
