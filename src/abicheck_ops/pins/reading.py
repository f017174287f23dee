"""Reads a requirements file or a lock file as Stacks, for one Python on one processor."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from packaging.specifiers import SpecifierSet

from abicheck_ops.catalog.catalog import ARCHITECTURES, Catalog
from abicheck_ops.environments.finder import EnvironmentFinder
from abicheck_ops.environments.folders import Found
from abicheck_ops.environments.stack import (
    HostSource,
    Libraries,
    Omission,
    Pin,
    PinsFile,
    Place,
    Shelf,
    Stack,
    Target,
)
from abicheck_ops.environments.wheels import tags_of
from abicheck_ops.errors import InputError, collecting
from abicheck_ops.files.architectures import architecture_name
from abicheck_ops.files.pipes import Pipe
from abicheck_ops.files.root import LARGEST_TEXT, Root
from abicheck_ops.packages.requirements import marker_values
from abicheck_ops.pins.formats import requirements
from abicheck_ops.pins.lock import Format, Lock, Markers, Source, holds
from abicheck_ops.pins.picks import with_picks
from abicheck_ops.pins.recognition import format_of, format_of_text, is_log, log_refusal
from abicheck_ops.versions import Release, minor_numbers, overlap

_PYTHONS = [f"3.{minor}" for minor in range(6, 20)]
_CONSTRAINTS_NAME = re.compile(r"constraint[^/]*$|(^|/)constraints/[^/]*$", re.IGNORECASE)


def read_locks(root: Root, path: str) -> dict[str, Lock]:
    """Returns what a file installs, by the extras that exclude each other."""
    file_format = format_of(path)
    assert file_format is not None
    return _read_text(root, path, _text(root, path), file_format)


def _read_text(root: Root, path: str, text: str, file_format: Format) -> dict[str, Lock]:
    source = Source(path, text, partial(_text, root), root.variables, root.exists)
    if file_format is not requirements.FORMAT:
        return dict(file_format.read(source))
    try:
        return dict(format_of_text(text).read(source))
    except InputError:
        if is_log(text):
            raise log_refusal(path) from None
        raise


def pins_for(lock: Lock, target: Target) -> list[Pin]:
    return [pin for pin in lock.pins(_markers_of(target, lock)) if _is_for_linux(pin)]


class _NothingToInstall(InputError):
    """A file, or one set of its extras, is not for the target. That is no fault if another is."""


class PinsReader:
    """`python` and `architecture` are the options that say what to read a file for."""

    def __init__(
        self,
        finder: EnvironmentFinder,
        catalog: Catalog,
        python: str | None,
        architecture: str | None,
        read_wheel: Callable[[str, Shelf], Stack],
    ) -> None:
        self._read_wheel = read_wheel
        self._finder = finder
        self._catalog = catalog
        self._python = python
        self._architecture = architecture

    def read_file(self, path: str) -> Found:
        return self._stacks(path, read_locks(self._finder.root, path))

    def read_pipe(self, pipe: Pipe) -> Found:
        """A pipe has no name to go by, so its text decides its format, as for a *.txt."""
        text = _decoded(pipe.contents)
        if not text.strip():
            raise InputError(pipe.label, "it is empty; did the command before the pipe fail?")
        locks = _read_text(self._finder.root, pipe.label, text, requirements.FORMAT)
        return self._stacks(pipe.label, locks)

    def read_project(self, paths: Sequence[str]) -> Found:
        """Reads the files of one project. One that only includes another's pins is left out."""
        stacks: list[Stack] = []
        errors: list[InputError] = []
        seen: list[list[Pin]] = []
        for path in paths:
            with collecting(errors, path):
                found = self.read_file(path)
                errors += found.unreadable
                for stack in found.stacks:
                    judged = self._worth_judging(stack.pins)
                    has_omissions = stack.pins_file and stack.pins_file.omissions
                    if has_omissions or (stack.pins and judged not in seen):
                        stacks.append(stack)
                        seen.append(judged)
        return _found(stacks, errors)

    def _stacks(self, path: str, locks: Mapping[str, Lock]) -> Found:
        stacks: list[Stack] = []
        errors: list[InputError] = []
        for extras, lock in locks.items():
            with collecting(errors, path):
                stack = self.stack(path, extras, lock)
                if not (lock.is_secondary and self._adds_nothing(stack, stacks, lock.is_locked)):
                    stacks.append(stack)
        return _found(stacks, errors)

    def _adds_nothing(self, stack: Stack, earlier: Sequence[Stack], is_locked: bool) -> bool:
        """Whether a check of the earlier Stacks covers this one.

        Part of a lock is as healthy as the whole. But with fewer ranges to meet, an installer may
        pick other releases.
        """
        judged = self._worth_judging(stack.pins)
        for other in earlier:
            covered = self._worth_judging(other.pins)
            if judged == covered or (is_locked and all(pin in covered for pin in judged)):
                return True
        return not judged and bool(earlier)

    def _worth_judging(self, pins: Sequence[Pin]) -> list[Pin]:
        """Returns the pins of frameworks, op packages and NumPy, and those that name a wheel."""
        found = []
        for pin in pins:
            is_wheel = ".whl" in (pin.url or "")
            if is_wheel or pin.name == "numpy" or self._catalog.knows(pin.name):
                found.append(pin)
        return found

    def stack(self, path: str, extras: str, lock: Lock) -> Stack:
        label = f"{path}[{extras}]" if extras else path
        target = self._choose_target(label, lock)
        only_constrains = bool(_CONSTRAINTS_NAME.search(path))
        stack = Stack(
            label,
            target,
            [Libraries(self._finder.empty)],
            pins_for(lock, target),
            lock.constraints(_markers_of(target, lock)),
            # An installer that resolves brings the framework itself, if one is required at all.
            host_sources=[HostSource.DECLARED] if lock.is_locked or only_constrains else [],
            is_installed=False,
            pins_file=PinsFile(
                path, lock.is_locked, only_constrains, lock.how_to_change, lock.omissions
            ),
        )
        stack, remote = self._with_wheels_on_disk(stack), self._catalog.remote
        if remote is None:
            return with_picks(stack, self._catalog)
        stack = remote.complete(stack)
        for pin in with_picks(stack, self._catalog).pins:
            if pin.pick and pin.release and not pin.pick.is_exact and self._is_newest(pin.release):
                remote.read_newest(pin._replace(versions=pin.asked), stack)
        # A pick may be a build that is not catalogued, such as one for the CPU.
        return remote.complete(with_picks(stack, self._catalog))

    def _is_newest(self, release: Release) -> bool:
        """Whether an installer might pick a later release, if the catalog had one."""
        releases = self._catalog.releases_of(release.name)
        return self._catalog.knows(release.name) and release in releases[-1:]

    def _with_wheels_on_disk(self, stack: Stack) -> Stack:
        """Reads each wheel that the file names by its path."""
        assert stack.pins_file is not None
        libraries, pins, shelf = list(stack.libraries), [], Shelf()
        omissions = list(stack.pins_file.omissions)
        for pin in stack.pins:
            path = pin.url if pin.wheel_name and "://" not in (pin.url or "") else None
            if path and not self._finder.root.is_file(path) and not self._catalog.knows(pin.name):
                omissions.append(Omission(pin.place, f"there is no file {path}", False))
            elif path and self._finder.root.is_file(path) and _lists_wheel_for(pin, stack.target):
                libraries.append(self._read_wheel(path, shelf).libraries[0])
                pin = pin._replace(on_disk=libraries[-1].environment.distribution(pin.name))
            pins.append(pin)
        file = stack.pins_file._replace(omissions=omissions)
        return replace(stack, libraries=libraries, pins=pins, pins_file=file)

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
        usable = []
        for target in suitable or candidates:
            if self._why_unusable(lock, target):
                continue
            pins = [pin for pin in pins_for(lock, target) if self._catalog.knows(pin.name)]
            if all(_lists_wheel_for(pin, target) for pin in pins):
                return target
            usable.append(target)
        if not usable:
            raise _NothingToInstall(label, self._why_unusable(lock, (suitable or candidates)[0]))
        return usable[0]

    def _why_unusable(self, lock: Lock, target: Target) -> str:
        """Says why the file is not for this target, if a check would pass only for lack of pins."""
        pins = lock.pins(_markers_of(target, lock))
        if lock.lists_pins and not pins:
            return f"its markers leave out every one of its pins for Linux, with {target}"
        known = [pin for pin in pins if self._catalog.knows(pin.name)]
        if pins and not any(map(_is_for_linux, known or pins)):
            return f"it lists no wheel of {(known or pins)[0].name} for Linux"
        return ""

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


def _found(stacks: Sequence[Stack], errors: Sequence[InputError]) -> Found:
    if any(stack.pins for stack in stacks):
        errors = [error for error in errors if not isinstance(error, _NothingToInstall)]
    return Found(stacks, (), errors)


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
    return _decoded(data)


def _decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")  # PowerShell writes UTF-16.


def _markers_of(target: Target, lock: Lock) -> Markers:
    """Takes the Python to be the last patch that the file allows."""
    markers = next(marker_values(target))
    patches = [f"{markers['python_version']}.{patch}" for patch in (99, *range(30, -1, -1))]
    for patch in patches:
        if any(patch in versions for versions in lock.pythons):
            return {**markers, "python_full_version": patch}
    return {**markers, "python_full_version": patches[0]}


def _admits(ranges: Sequence[SpecifierSet], python: str) -> bool:
    patches = SpecifierSet(f"=={python}.*")
    return not ranges or any(overlap(versions, patches) for versions in ranges)


def _is_locked_for(target: Target, lock: Lock, label: str) -> bool:
    if not lock.environments:
        return True
    markers = _markers_of(target, lock)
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
