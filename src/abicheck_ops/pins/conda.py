"""Turns conda's names for packages, versions and channels into Pins.

conda spells all three in its own way, and splits one PyPI distribution into several packages:
`pytorch`, `libtorch`, and metapackages that only choose a build. data/conda.json lists those.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet

from abicheck_ops.environments.stack import Command, Pin, Place
from abicheck_ops.files.data import DATA
from abicheck_ops.files.root import Root
from abicheck_ops.masking import masked
from abicheck_ops.versions import Channel, minor_of, normalise, parse_version

PROCESSORS = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}  # by conda's name for the platform
ARCHIVES = (".conda", ".tar.bz2")

_LONGEST_SPEC = 2000
_SUBDIR = re.compile(r"noarch|(linux|osx|win|emscripten|wasi)-(32|64|aarch64|arm\w+|ppc\w+|wasm32)")
_NAME = re.compile(r"\w[\w.+-]*")
_BRACKET_FIELD = re.compile(r"""(\w+) *= *("[^"]*"|'[^']*'|[^,\s\]]+)""")
_BOUND = re.compile(r"(==|!=|<=|>=|~=|<|>|=|)([\w.+!*-]+)")
# The build follows a space, or an `=` that is no part of an operator.
_BEFORE_BUILD = re.compile(r" |(?<=[\w*])=(?!=)")


class Package(NamedTuple):
    """A conda package that a file asks for or lists."""

    name: str  # conda's own, normalised
    versions: SpecifierSet
    place: Place
    build: str = ""
    channels: Sequence[str] = ()
    needs: Sequence[str] = ()


# Reading one package


def listed_package(name: str, version: str, build: str, channel: str, place: Place) -> Package:
    """Returns a package whose very release is known. Its channel may be left empty."""
    if not _NAME.fullmatch(name) or not re.fullmatch(r"[\w.+!-]{1,100}", version):
        raise place.error(f"{_quoted(f'{name} {version}')} is not a name and a version")
    channels = [channel_name(channel)] if channel else []
    return Package(normalise(name), exact_version(version), place, build, channels)


def package_at(url: str, place: Place) -> Package:
    """Reads the URL of a package's archive, which is CHANNEL/SUBDIR/NAME-VERSION-BUILD.conda."""
    folder, _, file_name = url.partition("#")[0].partition("?")[0].rpartition("/")
    stem = unquote(file_name).removesuffix(".conda").removesuffix(".tar.bz2")
    parts = stem.rsplit("-", 2)
    if len(parts) < 3 or not file_name.endswith(ARCHIVES):
        raise place.error(f"{_quoted(url)} is not the URL of a conda package")
    return listed_package(parts[0], parts[1], parts[2], folder, place)


def parse_spec(text: str, place: Place, channels: Sequence[str]) -> Package:
    """Reads a match spec, such as `pytorch::pytorch=2.4=*cuda*` or `numpy >=1.26,<2`."""
    if len(text) > _LONGEST_SPEC:
        raise place.error(f"a conda package is named in over {_LONGEST_SPEC} characters")
    if text.partition("#")[0].endswith(ARCHIVES):
        return package_at(text, place)
    spec, _, brackets = text.partition("#")[0].strip().partition("[")
    channel, _, spec = spec.rpartition("::")
    fields = {key: value.strip("'\"") for key, value in _BRACKET_FIELD.findall(brackets)}
    try:
        name, version, build = _split_spec(spec.strip())
        versions = _versions(fields.get("version", version).replace(" ", ""))
    except ValueError as error:
        raise place.error(f"{_quoted(text)} is not a conda package: {error}") from error
    if channel := fields.get("channel", channel):
        channels = [channel_name(channel)]
    build = fields.get("build", build)
    return Package(normalise(name), versions, place, "" if build == "*" else build, channels)


def _split_spec(spec: str) -> tuple[str, str, str]:
    name = _NAME.match(spec)
    if name is None:
        raise ValueError("it does not start with a name")
    rest = " ".join(spec[name.end() :].split())
    rest = re.sub(r"(?<=[=<>,|(]) | (?=[,|)])", "", rest)
    version, *builds = _BEFORE_BUILD.split(rest)
    if len(builds) > 1:
        raise ValueError("it has more than a name, a version and a build")
    if builds and not version.startswith("=="):
        version = version.removeprefix("=")  # With a build, `=2.4` is that very version.
    return name[0], version, "".join(builds)


def _versions(text: str) -> SpecifierSet:
    """PEP 440 has no `|`, so several alternatives become the one range that spans them."""
    alternatives = []
    for alternative in re.sub("[()]", "", text).split("|"):
        bounds = [_bound(part) for part in alternative.split(",") if part]
        alternatives.append([bound for bound in bounds if bound])
    if len(alternatives) == 1:
        return SpecifierSet(",".join(alternatives[0]))
    ends = []
    for bounds in alternatives:
        if len(bounds) != 1 or not re.fullmatch(r"==\d+(\.\d+)*(\.\*)?", bounds[0]):
            return SpecifierSet()
        ends.append(bounds[0].removeprefix("=="))
    lowest = min((end.removesuffix(".*") for end in ends), key=parse_version)
    highest = max(ends, key=lambda end: parse_version(end.replace("*", "99999")))
    if not highest.endswith("*"):
        return SpecifierSet(f">={lowest},<={highest}")
    *numbers, last = highest.removesuffix(".*").split(".")
    return SpecifierSet(f">={lowest},<{'.'.join([*numbers, str(int(last) + 1)])}")


def _bound(text: str) -> str:
    """Returns a bound as PEP 440 spells it, or "" if it has no such spelling."""
    match = _BOUND.fullmatch(text)
    if match is None:
        raise ValueError("its version cannot be read")
    operator, version = match[1], match[2].rstrip(".*")
    has_star = match[2].endswith("*")
    if not version or "*" in version:
        return ""
    if operator in ("", "=", "=="):
        is_prefix = has_star or (operator == "=" and version.count(".") < 2)
        if is_prefix and _is_specifier(f"=={version}.*"):
            return f"=={version}.*"
        return str(exact_version(version))
    bound = f"!={version}.*" if operator == "!=" and has_star else operator + version
    return bound if _is_specifier(bound) else ""


def exact_version(version: str) -> SpecifierSet:
    """conda also has versions that PEP 440 does not, such as `9d`."""
    if _is_specifier(f"=={version}"):
        return SpecifierSet(f"=={version}")
    return SpecifierSet(f"==={version}")


def _is_specifier(text: str) -> bool:
    try:
        Specifier(text)
    except InvalidSpecifier:
        return False
    return len(text) < 100  # Python refuses to compare numbers of thousands of digits.


def _quoted(text: str) -> str:
    return repr(masked(text)[:80])


# Channels


def channel_name(channel: str) -> str:
    """Returns `pytorch` for that name, for `pytorch/linux-64`, and for its URL on any mirror."""
    parts = channel.partition("?")[0].strip("/").split("/")
    if len(parts) > 1 and _SUBDIR.fullmatch(parts[-1]):
        parts.pop()
    if parts[-2:-1] == ["pkgs"] or parts == ["main"]:
        return "defaults"
    if parts[-2:-1] == ["label"]:
        return "/".join(parts[-3:])
    if parts[-2:-1] == ["t"]:  # A token, with no channel after it.
        return "defaults"
    return parts[-1].rpartition("@")[2]


def searched_channels(named: Sequence[str]) -> list[str]:
    """Returns the channels that conda searches, in order, when it is given these."""
    channels = list(dict.fromkeys(map(channel_name, [*named, "defaults"])))
    if "nodefaults" in channels:
        return [channel_name(name) for name in named if name != "nodefaults"]
    return channels


def subdir_of(url: str) -> str:
    """Returns the platform that the archive at this URL is for."""
    subdir = url.rpartition("/")[0].rpartition("/")[2]
    return subdir if _SUBDIR.fullmatch(subdir) else "noarch"


# From packages to Pins


@cache
def _facts() -> Any:
    return json.loads(Root({}).read_text(f"{DATA}/conda.json"))


def pypi_name(name: str) -> str:
    """Returns PyPI's name for what a conda package holds."""
    if metapackage := _facts()["metapackages"].get(name):
        return str(metapackage["of"])
    return str(_facts()["renamed"].get(name, name))


def leading_name(text: str) -> str:
    """Returns the name that a dependency starts with."""
    match = _NAME.match(text)
    return normalise(match[0]) if match else ""


def pythons_of(packages: Sequence[Package]) -> list[SpecifierSet]:
    """Returns what the package `python` says of the Python, as a Lock holds it."""
    for package in packages:
        if package.name == "python" and package.versions:
            return [package.versions]
    return []


def conda_pins(packages: Sequence[Package], number: int = 0) -> list[Pin]:
    """Returns one Pin for each distribution. `number` is that of conda's Command."""
    by_name: dict[str, list[Package]] = {}
    for package in packages:
        if package.name not in _facts()["dropped"]:
            by_name.setdefault(pypi_name(package.name), []).append(package)
    device = _device_chosen_by(packages)
    command = Command(number, resolves=False)
    pins = []
    for name, parts in by_name.items():
        pin = _joined(name, parts)._replace(command=command)
        if name in _facts()["switched"] and pin.build in ("", "cuda"):
            pin = pin._replace(build=device or pin.build)
        pins.append(pin)
    return pins


def _joined(name: str, parts: Sequence[Package]) -> Pin:
    """Makes one Pin of the packages of a distribution. A metapackage only fills gaps."""
    metapackages = _facts()["metapackages"]
    parts = sorted(parts, key=lambda part: part.name in metapackages)
    bounds: list[Specifier] = []
    builds = []
    needs: list[str] = []
    for part in parts:
        bounds += part.versions
        needs += map(pypi_name, part.needs)
        if part.name not in metapackages:
            builds.append(part.build)
    for part in parts:
        if part.name in metapackages:
            says_device = re.search("cpu|cuda", part.build)
            builds.append(part.build if says_device else metapackages[part.name]["build"])
    first = next((part for part in parts if part.versions), parts[0])
    return Pin(
        name,
        SpecifierSet(",".join(dict.fromkeys(map(str, bounds)))),
        first.place,
        indexes=tuple(first.channels),
        channel=Channel.CONDA,
        build=next(filter(None, builds), ""),
        needs=tuple(need for need in dict.fromkeys(needs) if need != name),
    )


def _device_chosen_by(packages: Sequence[Package]) -> str:
    """Returns `cpu`, `cuda12.1`, `cuda` or nothing, from packages such as `pytorch-cuda`."""
    by_name = {package.name: package for package in packages}
    mutex = by_name.get(_facts()["mutex"])
    if (mutex and mutex.build == "cpu") or by_name.keys() & _facts()["cpu_switches"]:
        return "cpu"
    switches = [by_name[name] for name in _facts()["cuda_switches"] if name in by_name]
    for switch in switches:
        for bound in switch.versions:
            if bound.operator == "==" and (toolkit := minor_of(bound.version)):
                return f"cuda{toolkit}"
    return "cuda" if switches or (mutex and mutex.build == "cuda") else ""
