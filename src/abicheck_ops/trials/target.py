"""The Python and the processor that a requirements file or a lock file is read for."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import ARCHITECTURES
from abicheck_ops.catalog.published import tags_of
from abicheck_ops.errors import InputError
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.packages.requirements import marker_values
from abicheck_ops.pins.lock import Lock, Markers, Pin, Place, holds
from abicheck_ops.trials.session import Session

_PYTHONS = [f"3.{minor}" for minor in range(6, 20)]


class Target(NamedTuple):
    python: str
    architecture: str
    is_stated: bool  # whether an option or the file gave the Python, and not the active environment

    def __str__(self) -> str:
        return f"Python {self.python} on {self.architecture}"

    @property
    def markers(self) -> Markers:
        (markers,) = marker_values(self.architecture, [self.python])
        return {**markers, "python_full_version": f"{self.python}.99"}  # Its last patch release.


def choose_target(
    label: str,
    lock: Lock,
    python: str | None,
    architecture: str | None,
    matters: Callable[[Pin], bool],
    session: Session,
) -> Target:
    """What the options give. Otherwise, of all that the file is for, the nearest to this machine.

    A lock for one platform may say so only by listing no other wheels of the pins that `matter`.
    """
    if python and not any(_admitted([python], lock.pythons)) and lock.relock:
        allowed = " or ".join(map(str, lock.pythons))
        raise InputError(label, f"it is locked for Python {allowed}, and not for {python}")
    active, own = _active_python(session), architecture_name(session.root.loader.architecture)
    nearest = sorted(_PYTHONS, key=lambda version: abs(int(version[2:]) - int(active[2:])))
    processors = list(filter(None, [architecture or lock.architecture])) or [own, *ARCHITECTURES]
    candidates = [
        Target(version, processor, python is not None or version != active)
        for processor in dict.fromkeys(processors)
        for version in ([python] if python else _admitted(nearest, lock.pythons))
    ]
    suitable = [
        target
        for target in candidates
        if not lock.environments
        or any(holds(marker, target.markers, Place(label, 1)) for marker in lock.environments)
    ]
    if not suitable and not (python or architecture):
        raise InputError(label, "it is for no Python 3 on Linux, which is all that abicheck knows")

    def has_every_wheel(target: Target) -> bool:
        pins = filter(matters, lock.pins(target.markers))
        return all(_lists_wheel_for(pin, target) for pin in pins if is_for_linux(pin))

    return next(filter(has_every_wheel, suitable), None) or (suitable or candidates)[0]


def is_for_linux(pin: Pin) -> bool:
    """An old poetry.lock has no markers, so only its wheels show that a pin is for Windows."""
    return not pin.wheels or any("linux" in name or "-any." in name for name in pin.wheels)


def _active_python(session: Session) -> str:
    try:
        python = session.environments.active.python
    except InputError:
        python = None
    return python or "{}.{}".format(*sys.version_info)


def _admitted(pythons: Sequence[str], ranges: Sequence[SpecifierSet]) -> Iterator[str]:
    for python in pythons:
        if not ranges or not all((span & f"=={python}.*").is_unsatisfiable() for span in ranges):
            yield python


def _lists_wheel_for(pin: Pin, target: Target) -> bool:
    def fits(file_name: str) -> bool:
        tag = "-".join(file_name.removesuffix(".whl").split("-")[-3:])
        try:
            tags = tags_of(tag)
        except ValueError as error:
            raise pin.place.error(f"{file_name} is not the name of a wheel") from error
        is_for_processor = tags.architecture == target.architecture or tag.endswith("-any")
        return is_for_processor and tags.distance_to(target.python) == 0

    return not pin.wheels or any(map(fits, pin.wheels))
