"""What a requirements file or a lock file says, whatever its format."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import PYPI, Command, LockedFile, Omission, Pin, Place

Markers = Mapping[str, str]  # the variables of PEP 508, for one Python on one processor

AS_LISTED = Command(resolves=False)  # how a lock is installed

_PROJECT_ROOT = re.compile(r"^(/?\$\{PROJECT_ROOT\}|\{root:uri\})/")  # as PDM and Hatch write it
_HASH_FRAGMENT = re.compile(r"[#&]sha256=([0-9a-fA-F]+)")
_PYPI_FILE = re.compile(r"https?://files\.pythonhosted\.org/")
_PYPI_URL = re.compile(r"https?://(pypi\.org|pypi\.python\.org)(/simple|/pypi)?/?")


class Source(NamedTuple):
    """A file of pins, as a format's reader is given it."""

    path: str
    text: str
    read_other: Callable[[str], str]  # gives the text of a file that it includes
    variables: Mapping[str, str]
    exists: Callable[[str], bool]  # whether a path leads to a file or a folder


class Format(NamedTuple):
    """One kind of file. Each module of pins/formats/ has one, called FORMAT."""

    title: str  # for the message that lists what abicheck reads
    file_names: str  # a regular expression, in lower case
    # Returns a Lock for each set of extras that can be installed together, by a label for the set.
    # A file with no such choice has one Lock, whose label is empty.
    read: Callable[[Source], Mapping[str, Lock]]
    # Whether some text has this format. It is asked of standard input, and of a file such as *.txt
    # that would otherwise be read as a requirements file.
    looks_like: Callable[[str], bool] | None = None


class Lock(NamedTuple):
    """What a file installs. That depends on the Python and the processor, through its markers."""

    pins: Callable[[Markers], Sequence[Pin]]
    constraints: Callable[[Markers], Sequence[Pin]] = lambda markers: ()  # from `-c`
    # What the file says of the machines that it is for. Any one of each list will do.
    pythons: Sequence[SpecifierSet] = ()
    environments: Sequence[Marker] = ()
    architecture: str | None = None
    members: Sequence[tuple[str, str]] = ()  # of a workspace: each one's name and relative folder
    is_locked: bool = True  # False if an installer still resolves it
    how_to_change: str = "Edit the project's requirements to match, then lock it again."
    omissions: Sequence[Omission] = ()
    lists_pins: bool = False  # whether it has any, whatever their markers
    # Whether it is checked only if its frameworks and op packages differ from the earlier Locks'.
    is_secondary: bool = False


def holds(marker: Marker | None, markers: Mapping[str, object], place: Place) -> bool:
    try:
        return marker is None or marker.evaluate(markers)  # type: ignore[arg-type]
    except (ValueError, KeyError, RecursionError) as error:
        raise place.error(f"its marker cannot be evaluated: {error}") from error


def index_list(urls: Iterable[str]) -> tuple[str, ...]:
    """Spells some indexes as a Pin holds them: each once, and none at all for PyPI alone."""
    indexes = {}
    for url in urls:
        indexes[PYPI if _PYPI_URL.fullmatch(url) else url] = True
    return () if list(indexes) == [PYPI] else tuple(indexes)


def index_of_file(url: str) -> str:
    """Returns the index that a file's URL shows it to be from, as far as it does: its folder."""
    if _PYPI_FILE.match(url):
        return PYPI
    return re.sub(r"[?#].*", "", url).rpartition("/")[0]


def file_name_in(url: str) -> str:
    return unquote(url.partition("#")[0].partition("?")[0].rpartition("/")[2])


def sha256_in(text: str) -> str:
    """Returns the digits of `sha256:DIGITS`, and nothing for a hash of another kind."""
    algorithm, _, digits = text.lower().partition(":")
    return digits if algorithm == "sha256" else ""


def hashed_files(hashes: Iterable[str]) -> tuple[LockedFile, ...]:
    """Returns the files that a list of `ALGORITHM:DIGITS` allows."""
    files = []
    for text in hashes:
        if sha256 := sha256_in(text):
            files.append(LockedFile(sha256=sha256))
    return tuple(files)


def locked_file(location: str, sha256: str, size: object = None, name: str = "") -> LockedFile:
    """`location` is the file's URL, its path or only its name. A URL may give the hash too."""
    url, hash_sign, fragment = location.partition("#")
    if not sha256 and (given := _HASH_FRAGMENT.search(hash_sign + fragment)):
        sha256 = given[1]
    return LockedFile(
        file_name_in(name or url),
        sha256.lower(),
        size if isinstance(size, int) else None,
        url if "://" in url else "",
    )


def files_at(url: str | None) -> tuple[LockedFile, ...]:
    """Returns the file at a URL, if the URL gives its hash with `#sha256=`."""
    if not url or "sha256=" not in url:
        return ()
    file = locked_file(url, "")
    return (file,) if file.sha256 else ()


def links_on_disk(location: str, folder: str) -> str:
    """Turns the path of a find-links folder or page, from `folder`, into one that can be opened.

    A URL is returned as it is, and so is a path that starts with an unknown variable.
    """
    path = _PROJECT_ROOT.sub("./", location.removeprefix("file://"))
    if not path.startswith("./"):
        path = location
    if "://" in path or path.startswith(("file:", "$", "~")):
        return location
    return os.path.normpath(os.path.join(folder, path))


def wheel_on_disk(url: str, folder: str) -> str:
    """Turns a wheel's `file:` URL, or its path from a folder, into a path that can be opened.

    Any other URL or path is returned as it is.
    """
    path = url
    if url.startswith("file:"):
        path = unquote(re.sub(r"^file:(//(localhost)?)?|#.*", "", url))
    path = _PROJECT_ROOT.sub("", path)
    path = re.sub(r"(?<=\.whl)\[.*\]$", "", path)  # pip allows extras after a path.
    if "://" in path or not path.endswith(".whl"):
        return url
    return os.path.normpath(os.path.join(folder, path))
