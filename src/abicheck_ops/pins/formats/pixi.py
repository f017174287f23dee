"""Reads pixi.lock. Each of its environments is a Lock.

An environment lists URLs for each platform, and `packages` has a record for each URL. Up to format
5 a record has a `kind` and a `url`. From format 6 its kind is the key of its URL, and what a conda
archive's name says is left out.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import PYPI, Command, Pin
from abicheck_ops.pins import conda
from abicheck_ops.pins.lock import Format, Lock, Markers, Source, index_list, locked_file
from abicheck_ops.pins.yaml_tree import Node, parse_yaml
from abicheck_ops.versions import minor_of, normalise

_OLDEST_FORMAT, _NEWEST_FORMAT = 4, 7
_KINDS = ("conda", "conda_source", "pypi")
_AFTER_CONDA = Command(1, resolves=False)
_HOW_TO_CHANGE = "Edit the workspace's dependencies to match, then run `pixi lock`."


class _PixiLock:
    def __init__(self, source: Source) -> None:
        self._document = document = parse_yaml(source.path, source.text)
        _require_format(document.get("version"))
        self._records: dict[str, Node] = {}  # by URL or path
        for record in document.get("packages").items("`packages`"):
            self._records[_kind_and_location(record)[1]] = record
        self._subdirs = {}  # From format 7, a platform may have a name of its own.
        for platform in document.get("platforms").items("`platforms`"):
            name = platform.get("name").text("a platform's name")
            self._subdirs[name] = platform.get("subdir").text("`subdir`") or name

    def locks(self) -> dict[str, Lock]:
        locks = {}
        environments = self._document.get("environments")
        for name, environment in environments.table("`environments`").items():
            for label, platforms in self._choices(name, environment).items():
                locks[label] = self._lock(environment, platforms)
        if not locks:
            cause = "it has no environment for linux-64 or linux-aarch64"
            raise environments.place.error(f"{cause}, which are all that abicheck knows")
        if list(locks) == ["default"]:
            return {"": locks["default"]}
        return locks

    def _choices(self, name: str, environment: Node) -> dict[str, dict[str, Node]]:
        """Returns the lists by processor. A second platform of a processor gets its own label."""
        choices: dict[str, dict[str, Node]] = {}
        for platform, entries in environment.get("packages").table("`packages`").items():
            if processor := conda.PROCESSORS.get(self._subdirs.get(platform, platform)):
                is_second = processor in choices.get(name, ())
                label = f"{name}, {platform}" if is_second else name
                choices.setdefault(label, {})[processor] = entries
        return choices

    def _lock(self, environment: Node, platforms: Mapping[str, Node]) -> Lock:
        indexes = [node.text("an index") for node in environment.get("indexes").items("`indexes`")]
        pins: dict[str, list[Pin]] = {}
        pythons: list[SpecifierSet] = []
        machines = []
        for processor, entries in platforms.items():
            packages, others = self._entries(entries, indexes)
            pins[processor] = [*conda.conda_pins(packages), *others]
            marker = f"platform_machine == '{processor}'"
            for versions in conda.pythons_of(packages):
                pythons.append(versions)
                marker += f" and python_version == '{minor_of(str(versions).lstrip('='))}'"
            machines.append(Marker(marker))

        def pins_for(markers: Markers) -> list[Pin]:
            processor = markers["platform_machine"]
            if processor not in pins:
                cause = f"the environment is locked for {' and '.join(pins)}, not {processor}"
                raise environment.place.error(cause)
            return pins[processor]

        return Lock(pins_for, pythons=pythons, environments=machines, how_to_change=_HOW_TO_CHANGE)

    def _entries(
        self, entries: Node, indexes: Sequence[str]
    ) -> tuple[list[conda.Package], list[Pin]]:
        """Returns conda's packages, and the Pins of the others."""
        packages, others = [], []
        for entry in entries.items("a platform's packages"):
            kind, location = _kind_and_location(entry)
            record = self._records.get(location)
            if record is None:
                raise entry.place.error("this package has no record under `packages`")
            if kind == "pypi":
                others.append(_pypi_pin(location, record, indexes))
            elif location.endswith(conda.ARCHIVES):
                package = conda.package_at(location, record.place)
                packages.append(package._replace(needs=_needs(record, "depends")))
            else:
                others.append(_source_pin(location, record))
        return packages, others


def _require_format(node: Node) -> None:
    version = node.text("`version`")
    if not re.fullmatch(r"[0-9]{1,6}", version):
        raise node.place.error("it gives no format version, as a pixi.lock must")
    if int(version) > _NEWEST_FORMAT:
        raise node.place.error(f"its format, {version}, is newer than this abicheck reads")
    if int(version) < _OLDEST_FORMAT:
        raise node.place.error(f"its format, {version}, is too old: run `pixi lock` to renew it")


def _kind_and_location(node: Node) -> tuple[str, str]:
    table = node.table("a package")
    for kind in _KINDS:
        if kind in table:
            return kind, table[kind].text("a package's URL")
    for key in ("url", "path"):
        if key in table:
            return node.get("kind").text("`kind`"), table[key].text("a package's URL")
    raise node.place.error("the package has no URL and no path")


def _needs(record: Node, key: str) -> tuple[str, ...]:
    names = []
    for node in record.get(key).items(f"`{key}`"):
        requirement = node.text("a dependency")
        if not re.search(r"\bextra *==", requirement):
            names.append(conda.leading_name(requirement))
    return tuple(names)


def _source_pin(location: str, record: Node) -> Pin:
    """pixi builds this package from a folder. Format 7 spells that `NAME[HASH] @ FOLDER`."""
    name = conda.leading_name(record.get("name").text("`name`") or location)
    return Pin(
        conda.pypi_name(name),
        SpecifierSet(),
        record.place,
        location.rpartition(" @ ")[2],
        is_built=True,
        needs=tuple(map(conda.pypi_name, _needs(record, "depends"))),
        command=_AFTER_CONDA,
    )


def _pypi_pin(location: str, record: Node, indexes: Sequence[str]) -> Pin:
    name = normalise(record.get("name").text("`name`"))
    if not name:
        raise record.place.error("the package lacks the key 'name'")
    file = locked_file(location.removeprefix("direct+"), record.get("sha256").text("`sha256`"))
    wheels = (file.name,) if file.name.endswith(".whl") else ()
    pin = Pin(
        name,
        SpecifierSet(),
        record.place,
        is_built=not wheels,
        wheels=wheels,
        needs=_needs(record, "requires_dist"),
        command=_AFTER_CONDA,
        files=(file,) if wheels else (),
    )
    if not location.startswith(("http://", "https://")):
        return pin._replace(url=location.removeprefix("direct+"))
    index = record.get("index").text("`index`") or _index_of(location, indexes)
    return pin._replace(versions=_version_of(record), indexes=index_list([index]))


def _version_of(record: Node) -> SpecifierSet:
    version = record.get("version").text("`version`")
    if not re.fullmatch(r"[\w.+!-]{1,100}", version):
        raise record.place.error("the package has no version that can be read")
    return conda.exact_version(version)


def _index_of(url: str, indexes: Sequence[str]) -> str:
    """Returns the index that served a file, or else the file's own folder."""
    if url.startswith("https://files.pythonhosted.org/"):
        return PYPI
    for index in indexes:
        if url.startswith(index.rstrip("/").removesuffix("/simple") + "/"):
            return index
    return url.rpartition("/")[0]


def _read(source: Source) -> dict[str, Lock]:
    return _PixiLock(source).locks()


def _looks_like(text: str) -> bool:
    return text.startswith("version: ") and "\nenvironments:" in text


FORMAT = Format("pixi.lock", r"pixi\.lock", _read, _looks_like)
