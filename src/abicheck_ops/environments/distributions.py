"""Installed distributions: their metadata, the files that they own, and where they came from."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from abicheck_ops import _core
from abicheck_ops.files.root import Root
from abicheck_ops.versions import Channel, Release, normalise

METADATA_SUFFIXES = (".dist-info", ".egg-info")


class Recorded(NamedTuple):
    digest: str  # "sha256=...", or empty
    size: str


def required_name(line: str) -> str:
    """Returns a requirement's normalised name. It is far quicker than parsing the whole line."""
    return normalise(re.split(r"[^\w.-]", line.lstrip(), maxsplit=1)[0])


def needs_extra(line: str) -> bool:
    return "extra" in line.partition(";")[2]


def _as_installed(path: str) -> str:
    """Returns where an installer moves a file that a wheel's RECORD lists under `.data/`."""
    match = re.fullmatch(r"[^/]+\.data/(purelib|platlib|data)/(.*)", path)
    if match is None:
        return path
    if match[1] == "data":
        return f"../../../{match[2]}"
    return match[2]


def _marker_of_section(heading: str) -> str:
    """Turns a heading of requires.txt, such as `[gpu:sys_platform == "linux"]`, into a marker."""
    extra, _, condition = heading.strip("[]").partition(":")
    parts = []
    if condition:
        parts.append(f"({condition})")
    if extra:
        parts.append(f'extra == "{extra}"')
    return " and ".join(parts)


class Distribution:
    """One `.dist-info` or `.egg-info` folder.

    importlib.metadata would build a path object for each of an environment's
    25,000 files, which takes longer than the rest of a check. Importing it, or
    the email parser under it, would alone cost a tenth.
    """

    def __init__(self, root: Root, site: str, folder_name: str) -> None:
        self.root = root
        self.site = site
        self.folder = os.path.join(site, folder_name)
        name, _, rest = os.path.splitext(folder_name)[0].partition("-")
        self.listed = Release(normalise(name), rest.partition("-")[0])  # by the folder's name alone

    def _read(self, name: str) -> str:
        return self.root.read_text(os.path.join(self.folder, name))

    @cached_property
    def _headers(self) -> str:
        text = self._read("METADATA") or self._read("PKG-INFO")
        return "\n" + re.split(r"\n\r?\n", text, maxsplit=1)[0]

    def _field(self, name: str) -> Iterator[str]:
        for match in re.finditer(rf"\n{name}:(.*(?:\n[ \t].*)*)", self._headers, re.IGNORECASE):
            yield " ".join(match[1].split())

    def _first_value(self, name: str) -> str | None:
        return next(filter(None, self._field(name)), None)

    @cached_property
    def release(self) -> Release:
        name = self._first_value("Name") or self.listed.name
        version = self._first_value("Version") or self.listed.text
        channel = Channel.CONDA if self.installer == "conda" else Channel.PYPI
        return Release(normalise(name), version, channel)

    @cached_property
    def requirements(self) -> list[str]:
        return list(self._field("Requires-Dist")) or list(self._egg_requirements())

    def _egg_requirements(self) -> Iterator[str]:
        """Yields the lines of requires.txt, each with the marker that its section stands for."""
        marker = ""
        for line in self._read("requires.txt").splitlines():
            line = line.strip()
            if not line:
                continue
            if line.startswith("["):
                marker = _marker_of_section(line)
            elif marker:
                yield f"{line}; {marker}"
            else:
                yield line

    @cached_property
    def wheel_tags(self) -> list[str]:
        return re.findall(r"^Tag: *(\S+)", self._read("WHEEL"), re.MULTILINE)

    @cached_property
    def installer(self) -> str:
        return self._read("INSTALLER").strip()

    @cached_property
    def _record(self) -> str:
        return self._read("RECORD")

    def recorded(self, fragment: str) -> dict[str, Recorded]:
        """The files in RECORD whose line holds `fragment`."""
        text, files = self._record, {}
        position = text.find(fragment)
        while position >= 0:
            start = text.rfind("\n", 0, position) + 1
            end = text.find("\n", position)
            if end < 0:
                end = len(text)
            try:
                path, digest, size, *_ = [*next(csv.reader([text[start:end].rstrip()])), "", ""]
                files[_as_installed(path)] = Recorded(digest, size)
            except csv.Error:
                pass  # A line that pip could not have written lists nothing.
            position = text.find(fragment, end)
        return files

    @cached_property
    def libraries(self) -> dict[str, Recorded]:
        libraries = {}
        for path, entry in self.recorded(".so").items():
            if _core.is_library_name(os.path.basename(path)) and "\0" not in path:
                libraries[path] = entry
        return libraries

    @property
    def file_count(self) -> int:
        return self._record.count("\n")

    @property
    def python_packages(self) -> set[str]:
        """The top-level folders that it put Python files in."""
        return set(re.findall(r"^(\w+)/[^,\n]*\.py,", self._record, re.MULTILINE))

    def is_unchanged(self, inside: str) -> bool:
        """Whether a library has the size that RECORD gives it."""
        recorded = self.libraries.get(inside)
        size = self.root.size(os.path.join(self.site, inside))
        return recorded is not None and recorded.size == str(size)

    @cached_property
    def unrecorded_top_levels(self) -> list[str]:
        """What it owns if it has no RECORD, as an egg or a Debian package has none."""
        if self._record:
            return []
        return self._read("top_level.txt").split() or [self.listed.name.replace("-", "_")]


class Site:
    """The distributions in one folder of the import path."""

    def __init__(self, root: Root, folder: str) -> None:
        self._installers: dict[str, Distribution | None] = {}
        self.distributions: list[Distribution] = []
        for name in root.list_folder(folder):
            if name.endswith(METADATA_SUFFIXES):
                self.distributions.append(Distribution(root, folder, name))

    @cached_property
    def by_name(self) -> dict[str, Distribution]:
        return {distribution.listed.name: distribution for distribution in self.distributions}

    @cached_property
    def _owners(self) -> dict[str, list[Distribution]]:
        owners: dict[str, list[Distribution]] = {}
        for distribution in self.distributions:
            for path in (*distribution.libraries, *distribution.unrecorded_top_levels):
                owners.setdefault(path, []).append(distribution)
        return owners

    def owners(self, inside: str) -> list[Distribution]:
        """Every distribution that claims the library at this path."""
        top = inside.partition("/")[0]
        return self._owners.get(inside) or self._owners.get(top.partition(".")[0], [])

    def writer_of(self, inside: str) -> Distribution | None:
        """Where several distributions list a library, the one whose size it has wrote it last."""
        owners = self.owners(inside)
        if len(owners) > 1:
            owners = [owner for owner in owners if owner.is_unchanged(inside)] or owners
        return owners[0] if owners else None

    def installer_of(self, name: str) -> Distribution | None:
        """The distribution that put a `.pth` file or an import hook here."""
        if name not in self._installers:
            self._installers[name] = self._first_to_record(name)
        return self._installers[name]

    def _first_to_record(self, name: str) -> Distribution | None:
        for distribution in self.distributions:
            if name in distribution.recorded(name):
                return distribution
        return None


# Where a distribution came from
#
# An installer records a wheel, a folder, a repository or an archive that it was given in
# `direct_url.json` (PEP 610). It records nothing for an index or `--find-links`, so files cannot
# tell PyPI from a private index.


class DirectSource(NamedTuple):
    url: str  # as it follows the `@` of a requirement
    path: str | None = None  # if it is a file or a folder in the distribution's Root
    is_wheel: bool = False
    is_editable: bool = False

    def __str__(self) -> str:
        return self.path or self.url


def direct_source(distribution: Distribution) -> DirectSource | None:
    if distribution.installer == "conda":
        return None  # Its record names a folder on the machine that built the conda package.
    if distribution.folder.endswith(".egg-info"):
        return _developed_project(distribution)
    text = distribution.root.read_text(f"{distribution.folder}/direct_url.json")
    try:
        return _recorded_source(json.loads(text))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None  # Most distributions have no such file.


def _recorded_source(record: Any) -> DirectSource:
    url = record["url"]
    parts = urlsplit(url)
    subdirectory = record.get("subdirectory", "")
    fragment = f"#subdirectory={subdirectory}" if subdirectory else ""
    if repository := record.get("vcs_info"):
        return DirectSource(f"{repository['vcs']}+{url}@{repository['commit_id']}{fragment}")

    is_wheel = parts.path.endswith(".whl")
    if parts.scheme != "file":
        return DirectSource(url + fragment, is_wheel=is_wheel)
    path = os.path.join("/", unquote(parts.path))
    if "dir_info" not in record:
        return DirectSource(url + fragment, path, is_wheel)
    project = os.path.normpath(os.path.join(path, subdirectory))
    return _folder(project, is_editable=bool(record["dir_info"].get("editable")))


def _developed_project(distribution: Distribution) -> DirectSource | None:
    """Returns the project of `setup.py develop`, whose egg-info is in it or in its `src` folder."""
    if distribution.site.endswith("-packages"):
        return None
    for folder in (distribution.site, os.path.dirname(distribution.site)):
        if distribution.root.is_file(os.path.join(folder, "setup.py")):
            return _folder(distribution.root.absolute(folder), is_editable=True)
    return None


def _folder(path: str, is_editable: bool) -> DirectSource:
    return DirectSource(f"file://{quote(os.fsencode(path))}", path, is_editable=is_editable)
