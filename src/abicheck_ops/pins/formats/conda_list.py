"""Reads what `conda list` prints, or mamba's: a table, `--export`, `--explicit` or `--json`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from abicheck_ops.environments.stack import Command, Pin, Place
from abicheck_ops.errors import InputError
from abicheck_ops.masking import masked
from abicheck_ops.pins import conda
from abicheck_ops.pins.lock import Format, Lock, Source

_SIGNS = re.compile(
    r"^(# packages in environment at |List of packages in environment|@EXPLICIT\s*$"
    r"|# \$ conda create --name <env> --file|[# ] *Name +Version +Build\b)",
    re.MULTILINE,
)
_HEADING = re.compile(r"#|@EXPLICIT$|List of packages in environment|Name +Version +Build|[^\w]+$")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PLATFORM = re.compile(r"^# platform: *([\w-]+)", re.MULTILINE)
_JSON_PACKAGE = re.compile(r'"name" *:')
# A row without its heading, as `grep` leaves it. No requirement has either shape.
_BARE_ROW = re.compile(r"[\w.+-]+(=\d[\w.+!]*=[\w.+]+|[ \t]+\d[\w.+!]*[ \t]+\w[\w.+]*([ \t]+\S+)?)")
_HOW_TO_CHANGE = "Install those releases into the conda environment."


class _Row(NamedTuple):
    package: conda.Package
    subdir: str = "noarch"

    @property
    def is_from_pip(self) -> bool:
        return self.package.build in ("pypi_0", "<pip>") or self.package.channels == ["pypi"]


def _read(source: Source) -> dict[str, Lock]:
    source = source._replace(text=_plain(source.text))
    read_rows = _json_rows if _is_json(source.text) else _text_rows
    packages, by_pip = [], []
    subdirs = set(_PLATFORM.findall(source.text))
    for row in read_rows(source):
        package = row.package
        if row.is_from_pip:
            command = Command(1, resolves=False)
            by_pip.append(Pin(package.name, package.versions, package.place, command=command))
        else:
            packages.append(package)
            subdirs.add(row.subdir)
    pins = [*conda.conda_pins(packages), *by_pip]
    if not pins and not packages:
        raise InputError(source.path, "it is a list of conda's that holds no package")
    lock = Lock(
        lambda markers: pins,
        pythons=conda.pythons_of(packages),
        architecture=_processor(subdirs - {"noarch", ""}, source.path),
        how_to_change=_HOW_TO_CHANGE,
    )
    return {"": lock}


def _processor(subdirs: set[str], path: str) -> str | None:
    for subdir in sorted(subdirs):
        if subdir in conda.PROCESSORS:
            return conda.PROCESSORS[subdir]
    if subdirs:
        cause = f"it lists packages for {min(subdirs)[:40]}"
        raise InputError(path, f"{cause}, and abicheck knows only linux-64 and linux-aarch64")
    return None


def _text_rows(source: Source) -> Iterator[_Row]:
    for number, line in enumerate(source.text.split("\n"), 1):
        line, place = line.strip(), Place(source.path, number)
        if not line or _HEADING.match(line):
            continue
        words = line.split()
        if len(words) == 1 and "/" in line and "::" not in line:
            yield _Row(conda.package_at(line, place), conda.subdir_of(line))
        elif "::" in line and "=" not in line:  # `--canonical` prints CHANNEL::NAME-VERSION-BUILD.
            yield _Row(conda.package_at(line.replace("::", "/") + ".conda", place))
        elif "=" in line or len(words) == 1:
            yield _Row(conda.parse_spec(line, place, ()))
        elif len(words) >= 3:
            name, version, build, *rest = words
            channel = rest[-1] if rest else "defaults"  # A column of features may come before it.
            yield _Row(conda.listed_package(name, version, build, channel, place))
        else:
            raise place.error(f"{masked(line)[:80]!r} is not a name, a version and a build")


def _json_rows(source: Source) -> Iterator[_Row]:
    try:
        document = json.loads(source.text)
    except (ValueError, RecursionError) as error:
        place = Place(source.path, getattr(error, "lineno", 1))
        raise place.error(f"it is not valid JSON: {getattr(error, 'msg', error)}") from error
    records = document.get("packages") if isinstance(document, dict) else document
    if not isinstance(records, list):
        raise Place(source.path, 1).error("it holds no list of packages")
    lines = _lines_of_names(source.text)
    for record in records:
        place = Place(source.path, next(lines, 1))
        if not isinstance(record, dict) or not record.keys() >= {"name", "version"}:
            raise place.error("the package lacks a name or a version")
        keys = ("name", "version", "build_string", "channel", "platform")
        name, version, build, channel, subdir = (str(record.get(key) or "") for key in keys)
        yield _Row(conda.listed_package(name, version, build, channel, place), subdir)


def _lines_of_names(text: str) -> Iterator[int]:
    for number, line in enumerate(text.split("\n"), 1):
        for _ in _JSON_PACKAGE.finditer(line):
            yield number


def _plain(text: str) -> str:
    """Undoes what a terminal or a web page does to a list that is copied from it."""
    return re.sub(r"\r\n?", "\n", _COLOUR.sub("", text).replace("\N{NO-BREAK SPACE}", " "))


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("[", "{"))


def _looks_like(text: str) -> bool:
    text = _plain(text)
    if _is_json(text):
        return '"build_string"' in text
    first_line = text.lstrip().partition("\n")[0].strip()
    return bool(_SIGNS.search(text) or _BARE_ROW.fullmatch(first_line[:500]))


FORMAT = Format("the output of `conda list`", r"conda[\w.-]*\.lock", _read, _looks_like)
