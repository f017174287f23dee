"""What a requirements file or a lock file says, whatever its format."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.errors import InputError

Markers = Mapping[str, str]  # the variables of PEP 508, for one Python on one processor


class Place(NamedTuple):
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def error(self, cause: str) -> InputError:
        return InputError(self.path, f"line {self.line}: {cause}")


class Pin(NamedTuple):
    """One requirement. Despite the name, it may allow a range of versions."""

    name: str  # normalised; empty for a URL or a path that does not give it
    versions: SpecifierSet
    place: Place
    url: str | None = None  # or path, if it does not come from an index
    is_built: bool = False  # whether the installer builds it from source
    indexes: Sequence[str] = ()  # the URLs that it may come from
    wheels: Sequence[str] = ()  # their file names, where the file lists them

    @property
    def version(self) -> str | None:
        """The one version that it allows."""
        exact = (bound.version for bound in self.versions if bound.operator in ("==", "==="))
        return next((version for version in exact if not version.endswith("*")), None)

    def __str__(self) -> str:
        if self.url:
            return f"{self.name} @ {self.url}" if self.name else self.url
        return f"{self.name}{','.join(sorted(map(str, self.versions), reverse=True))}"


class Lock(NamedTuple):
    pins: Callable[[Markers], Sequence[Pin]]
    constraints: Callable[[Markers], Sequence[Pin]] = lambda markers: ()  # from `-c`
    # What the file says of the machines that it is for. Any one of each list will do.
    pythons: Sequence[SpecifierSet] = ()
    environments: Sequence[Marker] = ()
    architecture: str | None = None
    relock: str | None = "lock it again"  # how to; None for a file that people edit


def holds(marker: Marker | None, markers: Mapping[str, object], place: Place) -> bool:
    try:
        return marker is None or marker.evaluate(markers)  # type: ignore[arg-type]
    except (ValueError, KeyError, RecursionError) as error:
        raise place.error(f"its marker cannot be evaluated: {error}") from error


def choices_of(extras: Sequence[str], exclusive: Collection[str]) -> dict[str, list[str]]:
    """The extras to install together, by a label: all of them, but one `exclusive` at a time."""
    shared = [extra for extra in extras if extra not in exclusive]
    return {extra: [*shared, extra] for extra in extras if extra in exclusive} or {"": shared}
