"""Reads a requirements file as pip does.

`packaging` parses each requirement. The lines and options around them are read here, since pip's
own reader is private, and the `requirements-parser` package drops `-c` and gives no line numbers.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import Pin, Place
from abicheck_ops.errors import InputError
from abicheck_ops.masking import masked
from abicheck_ops.pins.lock import Format, Lock, Markers, Source, holds
from abicheck_ops.versions import normalise

_SHORT = {"-r": "requirement", "-c": "constraint", "-e": "editable", "-i": "index-url"}
_SHORT |= {"-f": "find-links", "-C": "config-settings"}
_INDEXES = ("index-url", "extra-index-url", "find-links")
_WITH_VALUE = {*_SHORT.values(), *_INDEXES, "no-binary", "only-binary", "trusted-host", "hash"}
_WITH_VALUE |= {"use-feature", "global-option", "install-option", "all-releases", "only-final"}
_SWITCHES = {"pre", "no-index", "prefer-binary", "require-hashes", "no-require-hashes"}

_COMMENT = re.compile(r"(^|\s)#.*")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_LOCATION = re.compile(r"[a-z+]+://|file:|[./~$]|[^\s@;]*/|[^@;]*\.(whl|zip|tar\.gz)(\[|\s*;|$)")
_ARCHIVE_NAME = re.compile(r"/([\w.-]+?)-\d[^/]*\.(?:whl|zip|tar\.gz)")
# The comment in which pip-compile and `uv pip compile` say what they resolved for.
_PYTHON = re.compile(
    r"^#.*(?:pip-compile with [Pp]ython |uv .* (?:-p|--python|--python-version)[ =])(3\.\d+)", re.M
)
_PLATFORM = re.compile(r"^#.*--python-platform[ =](x86_64|aarch64)-", re.M)


_COMPILE_AGAIN = (
    "Its lines have hashes, so do not edit them. Change the file that it was compiled from to "
    "match, and compile it again."
)


class _Line(NamedTuple):
    pin: Pin
    marker: Marker | None
    is_constraint: bool


class _RequirementsFile:
    def __init__(self, source: Source) -> None:
        path, text = source.path, source.text
        self._read, self._variables = source.read_other, source.variables
        self._has_hashes = False
        self._lines: list[_Line] = []
        self._indexes: list[str] = []
        self._is_built: dict[str, bool] = {}  # by name, or for ":all:"
        self._seen: set[tuple[str, bool]] = set()
        self._parse(path, text, False, [os.path.normpath(path)])
        pythons = [SpecifierSet(f"=={python}.*") for python in _PYTHON.findall(text)]
        platform = _PLATFORM.search(text)
        self.lock = Lock(
            partial(self._selected, constraints=False),
            partial(self._selected, constraints=True),
            pythons,
            architecture=platform[1] if platform else None,
            is_locked=False,
            how_to_change=_COMPILE_AGAIN if self._has_hashes else "",
        )

    def _selected(self, markers: Markers, constraints: bool) -> list[Pin]:
        by_default = self._is_built.get(":all:", False)
        pins = []
        for pin, marker, is_constraint in self._lines:
            if is_constraint == constraints and holds(marker, markers, pin.place):
                is_built = self._is_built.get(pin.name, by_default)
                pins.append(pin._replace(indexes=self._indexes, is_built=is_built))
        return pins

    def _parse(self, path: str, text: str, is_constraint: bool, chain: Sequence[str]) -> None:
        for place, line in _logical_lines(path, text):
            if "://" not in line:  # A variable in a URL is a secret, which a report must not show.
                line = _VARIABLE.sub(self._value_of, line)
            requirement, *rest = re.split(r"(?:^|\s)(?=-)", line, maxsplit=1)
            if requirement:
                self._lines.append(_Line(*_requirement(requirement.strip(), place), is_constraint))
            for option, value in _options("".join(rest), place):
                if option in ("requirement", "constraint"):
                    self._include(value, option == "constraint", place, chain)
                elif option == "editable":
                    self._lines.append(_Line(*_location(value, place), is_constraint))
                elif option == "hash":
                    self._has_hashes = True
                elif option in _INDEXES:
                    self._indexes.append(value)
                elif option in ("no-binary", "only-binary"):
                    self._set_built(value, option == "no-binary")

    def _set_built(self, names: str, is_built: bool) -> None:
        """As in pip, `:all:` replaces every earlier setting, and `:none:` those of its option."""
        for name in map(normalise, names.split(",")):
            if name == ":all:":
                self._is_built.clear()
            if name == ":none:":
                for earlier in list(self._is_built):
                    if self._is_built[earlier] == is_built:
                        del self._is_built[earlier]
            else:
                self._is_built[name] = is_built

    def _value_of(self, variable: re.Match[str]) -> str:
        """Expands a variable, but not a secret: without its name, no message would mask it."""
        value = self._variables.get(variable[1], variable[0])
        setting = f"{variable[1]}={value}"
        return value if masked(setting) == setting else variable[0]

    def _include(self, name: str, is_constraint: bool, place: Place, chain: Sequence[str]) -> None:
        if "://" in name:
            raise place.error(f"abicheck never uses the network, so save {name} beside this file")
        path = os.path.normpath(os.path.join(os.path.dirname(place.path), name))
        if path in chain or len(chain) > 50:
            raise place.error(f"{name} leads back to this file")
        if (path, is_constraint) in self._seen:
            return
        self._seen.add((path, is_constraint))
        try:
            text = self._read(path)
        except InputError as error:
            raise place.error(f"{path} cannot be read: {error.message}") from error
        self._parse(path, text, is_constraint, [*chain, path])


def _quoted(text: str) -> str:
    """The start of some text, for an error."""
    return repr(masked(text)[:80])


def _logical_lines(path: str, text: str) -> Iterator[tuple[Place, str]]:
    """Yields the lines without comments, each that ends in a backslash joined to the next."""
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = _COMMENT.sub("", line).rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := "".join(parts).strip():
                yield Place(path, number + 1 - len(parts)), joined
            parts = []


def _options(text: str, place: Place) -> Iterator[tuple[str, str]]:
    """Yields each option by its long name, with its value."""
    words = iter(_split(text, place))
    for word in words:
        if word[:2] in _SHORT:
            typed, value = _SHORT[word[:2]], word[2:]
        else:
            typed, _, value = word.removeprefix("--").partition("=")
        option = _option_named(typed)
        if option is None:
            # A word alone may be the end of a password, which only its line shows.
            shown = word if word in masked(text) else text
            raise place.error(f"{_quoted(shown)} is not an option of a requirements file")
        if option in _WITH_VALUE:
            value = value or next(words, "")
            if not value:
                raise place.error(f"{word} needs a value")
        yield option, value


def _split(text: str, place: Place) -> list[str]:
    if not re.search(r"""['"\\]""", text):
        return text.split()  # shlex is slow, and a file may have thousands of hashes.
    try:
        return shlex.split(text)
    except ValueError as error:
        raise place.error(f"its options cannot be read: {str(error).lower()}") from error


def _option_named(typed: str) -> str | None:
    """Returns the option that has this name or, as with pip, the only one that starts with it."""
    if typed in _WITH_VALUE or typed in _SWITCHES:
        return typed
    candidates = [name for name in (*_WITH_VALUE, *_SWITCHES) if name.startswith(typed)]
    return candidates[0] if len(candidates) == 1 else None


def _requirement(text: str, place: Place) -> tuple[Pin, Marker | None]:
    if "\0" in text:
        raise place.error("it holds NUL bytes, as when UTF-16 is added to a UTF-8 file")
    if _LOCATION.match(text):
        return _location(text, place)
    try:
        requirement = Requirement(text)
    except (ValueError, RecursionError) as error:
        why = str(error).partition("\n")[0]
        if re.match(r"[\w.-]+ *=[^=]", text):
            why = "a pin is written with =="
        raise place.error(f"{_quoted(text)} is not a requirement: {why}") from error
    pin = Pin(normalise(requirement.name), requirement.specifier, place, requirement.url)
    return pin, requirement.marker


def _location(text: str, place: Place) -> tuple[Pin, Marker | None]:
    """Reads a URL or a path. An `#egg=` or its file's name may say which distribution it is."""
    url, _, condition = text.partition("; " if "://" in text else ";")
    named = re.search(r"[#&]egg=([\w.-]+)", url) or _ARCHIVE_NAME.search(f"/{url[-1000:]}")
    try:
        marker = Marker(condition) if condition.strip() else None
    except (ValueError, RecursionError) as error:
        raise place.error(f"{_quoted(condition.strip())} is not a marker") from error
    name = normalise(named[1]) if named else ""
    return Pin(name, SpecifierSet(), place, url.strip()), marker


def _read(source: Source) -> dict[str, Lock]:
    return {"": _RequirementsFile(source).lock}


FORMAT = Format(
    "a requirements file (*.txt, *.in, *.pip)", r".*\.(txt|in|pip)|requirements.*\.lock", _read
)
