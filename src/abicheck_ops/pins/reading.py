"""Reads a requirements file or a lock file as Stacks, for one Python on one processor."""

from __future__ import annotations

import importlib
import json
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.stack import (
    HostSource,
    Libraries,
    Pin,
    PinsFile,
    Place,
    Stack,
    Target,
)
from abicheck_ops.environments.wheels import tags_of
from abicheck_ops.errors import InputError
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.root import LARGEST_TEXT, Root
from abicheck_ops.packages.requirements import marker_values
from abicheck_ops.pins import formats
from abicheck_ops.pins.formats import requirements
from abicheck_ops.pins.lock import Format, Lock, Markers, Source, holds
from abicheck_ops.pins.picks import with_picks
from abicheck_ops.versions import minor_numbers, overlap

_PYTHONS = [f"3.{minor}" for minor in range(6, 20)]
_CONSTRAINTS_NAME = re.compile(r"constraint[^/]*$|(^|/)constraints/[^/]*$", re.IGNORECASE)


@cache
def known_formats() -> list[Format]:
    found = []
    for module in pkgutil.iter_modules(formats.__path__):
        found.append(importlib.import_module(f"{formats.__name__}.{module.name}").FORMAT)
    return found


def format_of(path: str) -> Format | None:
    """Returns the format that a file's name says it has."""
    name = os.path.basename(path).lower()
    for candidate in known_formats():
        if re.fullmatch(candidate.file_names, name):
            return candidate
    return None


def read_locks(root: Root, path: str) -> dict[str, Lock]:
    """Returns what a file installs, by the extras that exclude each other."""
    file_format = format_of(path)
    assert file_format is not None
    read = partial(_text, root)
    text = read(path)
    if file_format is requirements.FORMAT:
        file_format = _format_of_text(text)
    return dict(file_format.read(Source(path, text, read, root.variables, root.exists)))


def _format_of_text(text: str) -> Format:
    for candidate in known_formats():
        if candidate.looks_like and candidate.looks_like(text):
            return candidate
    return requirements.FORMAT


def pins_for(lock: Lock, target: Target) -> list[Pin]:
    return [pin for pin in lock.pins(_markers_of(target)) if _is_for_linux(pin)]


class PinsReader:
    """`python` and `architecture` are the options that say what to read a file for."""

    def __init__(
        self,
        finder: EnvironmentFinder,
        catalog: Catalog,
        python: str | None,
        architecture: str | None,
        read_wheel: Callable[[str], Stack],
    ) -> None:
        self._read_wheel = read_wheel
        self._finder = finder
        self._catalog = catalog
        self._python = python
        self._architecture = architecture

    def stack(self, path: str, extras: str, lock: Lock) -> Stack:
        label = f"{path}[{extras}]" if extras else path
        target = self._choose_target(label, lock)
        only_constrains = bool(_CONSTRAINTS_NAME.search(path))
        stack = Stack(
            label,
            target,
            [Libraries(self._finder.empty)],
            pins_for(lock, target),
            lock.constraints(_markers_of(target)),
            host_sources=[HostSource.DECLARED],
            is_installed=False,
            pins_file=PinsFile(
                path, lock.is_locked, only_constrains, lock.how_to_change, lock.omissions
            ),
        )
        return with_picks(self._with_wheels_on_disk(stack), self._catalog)

    def _with_wheels_on_disk(self, stack: Stack) -> Stack:
        """Reads each wheel that the file names by its path."""
        libraries, pins = list(stack.libraries), []
        for pin in stack.pins:
            path = pin.url if pin.wheel_name and "://" not in (pin.url or "") else None
            if not (
                path and self._finder.root.is_file(path) and _lists_wheel_for(pin, stack.target)
            ):
                pins.append(pin)
                continue
            wheel = self._read_wheel(path).libraries[0]
            libraries.append(wheel)
            pins.append(pin._replace(on_disk=wheel.environment.distribution(pin.name)))
        return replace(stack, libraries=libraries, pins=pins)

    def _choose_target(self, label: str, lock: Lock) -> Target:
        """Takes what the options give, or else what the file is for that is nearest to here.

        A lock for one platform may say so only by listing no other wheels.
        """
        python = self._python
        if python and lock.is_locked and not _admits(lock.pythons, python):
            allowed = " or ".join(map(str, lock.pythons))
            raise InputError(label, f"it is locked for Python {allowed}, and not for {python}")
        candidates = self._candidates(lock)
        suitable = [target for target in candidates if _is_locked_for(target, lock, label)]
        if not suitable and not (candidates and (python or self._architecture)):
            cause = "it is for no Python 3 on Linux, which is all that abicheck knows"
            raise InputError(label, cause)
        for target in suitable:
            pins = [pin for pin in pins_for(lock, target) if self._catalog.knows(pin.name)]
            if all(_lists_wheel_for(pin, target) for pin in pins):
                return target
        return (suitable or candidates)[0]

    def _candidates(self, lock: Lock) -> list[Target]:
        """Returns the targets that the options and the file allow, the nearest first."""
        active = self._active_python()

        def distance(python: str) -> int:
            return abs(minor_numbers(python)[1] - minor_numbers(active)[1])

        if self._python:
            pythons = [self._python]
        else:
            nearest = sorted(_PYTHONS, key=distance)
            pythons = [python for python in nearest if _admits(lock.pythons, python)]
        if stated := self._architecture or lock.architecture:
            processors = [stated]
        else:
            processors = [architecture_name(self._finder.root.loader.architecture), *ARCHITECTURES]
        candidates = []
        for processor in dict.fromkeys(processors):
            for python in pythons:
                is_guessed = self._python is None and python == active
                candidates.append(Target(processor, (python,), is_guessed))
        return candidates

    def _active_python(self) -> str:
        try:
            python = self._finder.active.python
        except InputError:
            python = None
        return python or "{}.{}".format(*sys.version_info)


def _text(root: Root, path: str) -> str:
    try:
        root.status(path)
        size = root.size(path)
        if size is None or size > LARGEST_TEXT:
            raise InputError(path, "it is not a regular file of under 64 MiB")
        with root.open(path) as file:
            data = file.read()
    except OSError as error:
        raise InputError(path, error) from error
    return data.decode(json.detect_encoding(data), "replace")  # PowerShell writes UTF-16.


def _markers_of(target: Target) -> Markers:
    markers = next(marker_values(target))
    last_patch = f"{markers['python_version']}.99"
    return {**markers, "python_full_version": last_patch}


def _admits(ranges: Sequence[SpecifierSet], python: str) -> bool:
    patches = SpecifierSet(f"=={python}.*")
    return not ranges or any(overlap(versions, patches) for versions in ranges)


def _is_locked_for(target: Target, lock: Lock, label: str) -> bool:
    if not lock.environments:
        return True
    markers = _markers_of(target)
    return any(holds(marker, markers, Place(label, 1)) for marker in lock.environments)


def _is_for_linux(pin: Pin) -> bool:
    """An old poetry.lock has no markers, so only its wheels show that a pin is for Windows."""
    return not pin.wheels or any("linux" in name or "-any." in name for name in pin.wheels)


def _lists_wheel_for(pin: Pin, target: Target) -> bool:
    wheels = [pin.wheel_name] if pin.wheel_name else pin.wheels
    for file_name in wheels:
        tag = "-".join(file_name.removesuffix(".whl").split("-")[-3:])
        try:
            tags = tags_of(tag)
        except ValueError as error:
            raise pin.place.error(f"{file_name} is not the name of a wheel") from error
        is_for_processor = tags.architecture == target.architecture or tag.endswith("-any")
        if is_for_processor and tags.distance_to(target.pythons[0]) == 0:
            return True
    return not wheels
