"""Reads what one run of pip or `uv pip` is asked for, from its words and its requirements files.

`packaging` parses each requirement. The lines and options around them are read here, since pip's
own reader is private, and the `requirements-parser` package drops `-c` and gives no line numbers.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from abicheck_ops.environments.stack import PYPI, Command, Pin, Place
from abicheck_ops.errors import InputError
from abicheck_ops.masking import masked
from abicheck_ops.pins.lock import (
    Markers,
    Source,
    files_at,
    hashed_files,
    holds,
    index_list,
    links_on_disk,
    wheel_on_disk,
)
from abicheck_ops.versions import normalise

_SHORT = {"-r": "requirement", "-c": "constraint", "-e": "editable", "-i": "index-url"}
_SHORT |= {"-f": "find-links", "-C": "config-settings"}
_WITH_VALUE = {*_SHORT.values(), "extra-index-url", "no-binary", "only-binary", "trusted-host"}
_WITH_VALUE |= {"hash", "use-feature", "global-option", "install-option"}
_WITH_VALUE |= {"all-releases", "only-final"}
_SWITCHES = {"pre", "no-index", "prefer-binary", "require-hashes", "no-require-hashes"}

# What only a command line may have. Any other option there is taken to have no value.
_COMMAND_SHORT = {"-t": "target", "-p": "python", "-P": "upgrade-package", "-b": "build-constraint"}
_COMMAND_SWITCHES = {"U": "upgrade", "I": "ignore-installed"}
_COMMAND_WITH_VALUE = {
    *_COMMAND_SHORT.values(),
    *("abi", "allow-insecure-host", "build-constraints", "cache-dir", "cert", "client-cert"),
    *("color", "config-file", "config-setting", "config-settings-package", "default-index"),
    *("default-timeout", "directory", "exclude-newer", "exclude-newer-package", "excludes"),
    *("exists-action", "extra", "fork-strategy", "group", "implementation", "index"),
    *("index-strategy", "keyring-provider", "link-mode", "log", "no-build-isolation-package"),
    *("override", "platform", "prefix", "prerelease", "progress-bar", "project", "proxy"),
    *("python-platform", "python-version", "refresh-package", "reinstall-package", "report"),
    *("resolution", "resume-retries", "retries", "root", "root-user-action", "src", "timeout"),
    *("torch-backend", "upgrade-strategy", "uploaded-prior-to", "use-deprecated"),
}
_SYNONYMS = {"requirements": "requirement", "constraints": "constraint", "overrides": "override"}
_SYNONYMS |= {"default-index": "index-url", "no-dependencies": "no-deps"}
_UPGRADING = {"upgrade", "force-reinstall", "reinstall", "ignore-installed"}

_INCLUDES = ("requirement", "constraint", "override")
_DEEPEST_INCLUDE = 50

_COMMENT = re.compile(r"(^|\s)#.*")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_LIKE_A_TOKEN = re.compile(r"[A-Za-z0-9]{16}")
_LOCATION = re.compile(r"[a-z+]+://|file:|[./~$]|[^\s@;]*/|[^@;]*\.(whl|zip|tar\.gz)(\[|\s*;|$)")
_ARCHIVE_NAME = re.compile(r"/([\w.-]+?)-\d[^/]*\.(?:whl|zip|tar\.gz)")


class _Line(NamedTuple):
    pin: Pin
    marker: Marker | None
    role: str  # one of _INCLUDES


class PipRun:
    """Gathers the requirements and the options of one run, since an option binds every pin.

    Give it the run's words and files, in order. Then `pins` and `constraints` suit a Lock.
    `locate_links` gives the path on this machine of a find-links folder that some line names.
    """

    def __init__(
        self,
        source: Source,
        is_uv: bool = False,
        locate_links: Callable[[str, Place], str] | None = None,
    ) -> None:
        self.options: dict[str, str] = {}  # the last value of each, by its long name
        self._source = source
        self._is_uv = is_uv
        self._locate_links = locate_links or self._links_beside
        self._lines: list[_Line] = []
        self._main_index = PYPI
        self._first_indexes: list[str] = []  # from uv's `--index`
        self._extra_indexes: list[str] = []
        self._links: list[str] = []
        self._is_built: dict[str, bool] = {}  # by name, or for ":all:"
        self._seen: set[tuple[str, str]] = set()

    def read_lines(self, path: str, text: str, first_line: int = 1) -> None:
        """Reads text in the format of a requirements file, which starts at this line of `path`."""
        self._read_lines(path, text, first_line, "requirement", [os.path.normpath(path)])

    def read_words(self, words: Sequence[str], place: Place) -> None:
        """Reads the words after `install`. A file that they name is sought beside `place`."""
        for option, value in _command_options(words):
            if option:
                self._apply(option, value, place, "requirement", [])
            else:
                self._add(*parse_requirement(value, place), "requirement")

    def pins(self, markers: Markers) -> list[Pin]:
        return self._selected(markers, ["requirement"])

    def constraints(self, markers: Markers) -> list[Pin]:
        return self._selected(markers, ["constraint", "override"])

    @property
    def requirements(self) -> list[tuple[Pin, Marker | None]]:
        """Each requirement with its marker, whether or not that holds."""
        return self._with_markers(["requirement"])

    @property
    def command(self) -> Command:
        strategy = self.options.get("index-strategy")
        overridden = [line.pin.name for line in self._lines if line.role == "override"]
        return Command(
            indexes=self._indexes(),
            first_index_wins=self._is_uv and strategy != "unsafe-best-match",
            torch_backend=self.options.get("torch-backend", ""),
            overridden=frozenset(overridden),
            resolves="no-deps" not in self.options,
            upgrades=not _UPGRADING.isdisjoint(self.options),
            links=index_list(self._links),
        )

    def _indexes(self) -> Sequence[str]:
        if "no-index" in self.options:
            return index_list(self._links)
        if self._is_uv:
            first = [*self._links, *self._first_indexes, *self._extra_indexes]
            return index_list([*first, self._main_index])
        return index_list([self._main_index, *self._extra_indexes, *self._links])

    def _selected(self, markers: Markers, roles: Collection[str]) -> list[Pin]:
        pins = []
        for pin, marker in self._with_markers(roles):
            if holds(marker, markers, pin.place):
                pins.append(pin)
        return pins

    def _with_markers(self, roles: Collection[str]) -> list[tuple[Pin, Marker | None]]:
        by_default = self._is_built.get(":all:", False)
        command = self.command
        found = []
        for pin, marker, role in self._lines:
            if role in roles:
                is_built = self._is_built.get(pin.name, by_default)
                pin = pin._replace(indexes=command.indexes, command=command, is_built=is_built)
                found.append((pin, marker))
        return found

    def _read_lines(
        self, path: str, text: str, first_line: int, role: str, chain: Sequence[str]
    ) -> None:
        for place, line in _logical_lines(path, text, first_line):
            if "://" not in line:  # A variable in a URL is a secret, which a report must not show.
                line = _VARIABLE.sub(self._value_of, line)
            requirement, *rest = re.split(r"(?:^|\s)(?=-)", line, maxsplit=1)
            options = list(_options("".join(rest), place))
            names = {option for option, _ in options}
            if requirement:
                pin, marker = parse_requirement(requirement.strip(), place)
                if files := hashed_files(value for option, value in options if option == "hash"):
                    pin = pin._replace(files=files)
                self._add(pin, marker, role)
            if requirement or "editable" in names:  # pip ignores the others on such a line.
                kept = ("editable", "hash", "no-binary", "only-binary")
                options = [(option, value) for option, value in options if option in kept]
            elif "index-url" in names and not self._is_uv:  # In a file, it starts pip's list anew.
                self._extra_indexes.clear()
            for option, value in options:
                self._apply(option, value, place, role, chain)

    def _apply(
        self, option: str, value: str, place: Place, role: str, chain: Sequence[str]
    ) -> None:
        self.options[option] = value
        if option in _INCLUDES:
            self._include(value, option, place, chain)
        elif option == "editable":
            self._add(*_location(value, place), role)
        elif option == "index-url":
            self._main_index = self._index(value)
        elif option == "index":
            self._first_indexes.append(self._index(value))
        elif option == "extra-index-url":
            self._extra_indexes.append(self._index(value))
        elif option == "find-links":
            self._links.append(self._locate_links(self._index(value), place))
        elif option in ("no-binary", "only-binary"):
            self._set_built(value, option == "no-binary")

    def _add(self, pin: Pin, marker: Marker | None, role: str) -> None:
        """pip seeks a wheel from the working directory, which is often the file's own folder."""
        if pin.url:
            path = wheel_on_disk(pin.url, "")
            beside = wheel_on_disk(pin.url, os.path.dirname(pin.place.path))
            if path != beside and not self._source.exists(path) and self._source.exists(beside):
                path = beside
            pin = pin._replace(url=path, files=(*files_at(pin.url), *pin.files))
        self._lines.append(_Line(pin, marker, role))

    def _links_beside(self, location: str, place: Place) -> str:
        """pip seeks a find-links folder beside the file, and then from the working directory."""
        if location.startswith("~/") and (home := self._source.variables.get("HOME")):
            return os.path.join(home, location[2:])
        beside = links_on_disk(location, os.path.dirname(place.path))
        return beside if beside != location and self._source.exists(beside) else location

    def _index(self, url: str) -> str:
        """Expands the variables in an index's URL, but not in its credentials or its query."""

        def value_of(variable: re.Match[str]) -> str:
            value = self._value_of(variable)
            return variable[0] if _LIKE_A_TOKEN.search(value) else value

        credentials, at, rest = re.sub(r"^[\w.-]+=", "", url).rpartition("@")  # uv's NAME=URL
        address, question_mark, query = rest.partition("?")
        return credentials + at + _VARIABLE.sub(value_of, address) + question_mark + query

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
        value = self._source.variables.get(variable[1], variable[0])
        setting = f"{variable[1]}={value}"
        return value if masked(setting) == setting else variable[0]

    def _include(self, name: str, role: str, place: Place, chain: Sequence[str]) -> None:
        if "://" in name:
            raise place.error(f"abicheck downloads no file of pins, so save {name} beside this one")
        path = os.path.normpath(os.path.join(os.path.dirname(place.path), name))
        if path in chain:
            raise place.error(f"{name} leads back to this file")
        if len(chain) > _DEEPEST_INCLUDE:
            raise place.error(f"{name} is nested too deep, under {_DEEPEST_INCLUDE} other files")
        if (path, role) in self._seen:
            return
        self._seen.add((path, role))
        try:
            text = self._source.read_other(path)
        except InputError as error:
            raise place.error(f"{path} cannot be read: {error.message}") from error
        self._read_lines(path, text, 1, role, [*chain, path])


def _command_options(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each option by its long name, with its value. A requirement has an empty name."""
    remaining = iter(words)
    for word in remaining:
        if word.startswith("--"):
            typed, _, value = word[2:].partition("=")
            option = _SYNONYMS.get(typed, typed)
            if option not in _COMMAND_WITH_VALUE:
                option = _option_named(option) or option
            if option in _WITH_VALUE or option in _COMMAND_WITH_VALUE:
                value = value or next(remaining, "")
            if option:
                yield option, value
        elif word.startswith("-"):
            yield from _short_options(word, remaining)
        elif word.strip():
            yield "", word.strip()


def _short_options(word: str, remaining: Iterator[str]) -> Iterator[tuple[str, str]]:
    """Reads a run of letters, as in `-qUr requirements.txt`."""
    for end, letter in enumerate(word[1:], 2):
        if option := _SHORT.get(f"-{letter}") or _COMMAND_SHORT.get(f"-{letter}"):
            yield option, word[end:] or next(remaining, "")
            return
        if letter in _COMMAND_SWITCHES:
            yield _COMMAND_SWITCHES[letter], ""


def _quoted(text: str) -> str:
    """The start of some text, for an error."""
    return repr(masked(text)[:80])


def _logical_lines(path: str, text: str, first_line: int) -> Iterator[tuple[Place, str]]:
    """Yields the lines without comments, each that ends in a backslash joined to the next."""
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], first_line):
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


def parse_requirement(text: str, place: Place) -> tuple[Pin, Marker | None]:
    """Reads a requirement of PEP 508, a URL or a path."""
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
