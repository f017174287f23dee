"""What a library's CUDA kernels were compiled for. csrc/gpu/fatbin.h explains containers."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from abicheck_ops import _core

_MACHINE_CODE = r"sm_(\d{2,4})([af]?)"
_PTX = r"compute_(\d{2,4})([af]?):(\d{1,5})\.(\d{1,5})"
_CUDA_OF_PTX = {7: 11, 8: 12, 9: 13}  # the CUDA that brought each major version of PTX


class Target(NamedTuple):
    capability: int  # 90 for compute capability 9.0
    suffix: str  # "a" for that architecture alone, "f" for its family
    ptx: tuple[int, ...]  # the version of its PTX; empty for machine code

    def __str__(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self.capability}{self.suffix}"


class DeviceCode(NamedTuple):
    containers: Mapping[str, int]  # how many hold each set of targets, as the core writes one
    damage: str | None = None

    @property
    def targets(self) -> list[Target]:
        targets: set[Target] = set()
        for text in self.containers:
            targets.update(targets_in(text))
        return sorted(targets)

    def names(self, ptx: bool) -> tuple[str, ...]:
        """Returns the names of its targets for PTX, or else of those for machine code."""
        names = [str(target) for target in self.targets if bool(target.ptx) == ptx]
        return tuple(dict.fromkeys(names))


@cache
def targets_in(text: str) -> list[Target]:
    """Parses a container's targets as the core writes them, such as `sm_90a compute_90:8.4`."""
    targets = []
    for word in text.split():
        if match := re.fullmatch(_MACHINE_CODE, word):
            targets.append(Target(int(match[1]), match[2], ()))
        elif match := re.fullmatch(_PTX, word):
            targets.append(Target(int(match[1]), match[2], (int(match[3]), int(match[4]))))
        else:
            raise ValueError(f"{word!r} is no GPU target")
    return targets


def read_device_code(module: object) -> DeviceCode | None:
    """Returns a library's device code, or None if it has none or is no ELF file."""
    if not isinstance(module, _core.ElfModule):
        return None
    try:
        containers = module.device_code()
    except _core.DamagedError as error:
        return DeviceCode({}, str(error))
    return DeviceCode(containers) if containers else None


class Kernels:
    """The device code of a framework or an op package, by each library's path from the site.

    `cuda` is the major version of the CUDA that it was built with, if that is known, and
    `cuda_minor` the minor version, which only a framework states.
    `optional` gives the libraries that its import can do without, which may be slow to work out.
    """

    def __init__(
        self,
        libraries: Mapping[str, DeviceCode],
        cuda: int | None = None,
        optional: Callable[[], Collection[str]] = tuple,
        cuda_minor: int | None = None,
    ) -> None:
        self.libraries = dict(sorted(libraries.items()))
        # nvcc links the runtime in by default, and then only the PTX says which CUDA it was.
        self.cuda = cuda or _oldest_cuda_of_ptx(libraries.values())
        self.cuda_minor = cuda_minor
        self._optional = optional

    @cached_property
    def optional(self) -> Collection[str]:
        return self._optional()

    def stored(self) -> dict[str, Any]:
        """Returns the form that a snapshot and the catalog hold."""
        libraries = {path: code.damage or code.containers for path, code in self.libraries.items()}
        fields = {"cuda": self.cuda, "libraries": libraries, "optional": sorted(self.optional)}
        stored = {key: value for key, value in fields.items() if value}
        if self.cuda_minor is not None:
            stored["cuda_minor"] = self.cuda_minor
        return stored


def _oldest_cuda_of_ptx(libraries: Iterable[DeviceCode]) -> int | None:
    versions = []
    for code in libraries:
        for target in code.targets:
            if target.ptx and target.ptx[0] in _CUDA_OF_PTX:
                versions.append(_CUDA_OF_PTX[target.ptx[0]])
    return min(versions, default=None)


def stored_kernels(stored: Any) -> Kernels:
    """Reads what `Kernels.stored` returns. Anything else raises ValueError or TypeError."""
    libraries = {}
    for path, held in dict(dict(stored).get("libraries", {})).items():
        if isinstance(held, str):
            libraries[path] = DeviceCode({}, held)
        elif held and all(targets_in(text) and count > 0 for text, count in dict(held).items()):
            libraries[path] = DeviceCode(held)
        else:
            raise ValueError(f"the device code of {path} is empty")
    optional, cuda = list(stored.get("optional", ())), stored.get("cuda")
    minor = stored.get("cuda_minor")
    return Kernels(libraries, cuda and int(cuda), lambda: optional, minor and int(minor))
