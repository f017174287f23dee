"""Strings, numbers, regular expressions and versions."""

from __future__ import annotations

import fnmatch
import json
import re
import string
from collections.abc import Sequence
from typing import Any

from abicheck_ops.imports.interpreter.models.containers import collect
from abicheck_ops.imports.interpreter.models.table import Call, function
from abicheck_ops.imports.interpreter.operators import can_format, computed, parsed_version
from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import (
    HOLE,
    Error,
    Items,
    LoaderMessage,
    Native,
    Unknown,
    Value,
    from_text,
    is_plain,
    subject_of,
    text_of,
)

_STRING_METHODS = frozenset(
    [
        "capitalize",
        "casefold",
        "count",
        "decode",
        "encode",
        "endswith",
        "find",
        "index",
        "isalnum",
        "isalpha",
        "isdecimal",
        "isdigit",
        "isidentifier",
        "islower",
        "isnumeric",
        "isupper",
        "lower",
        "lstrip",
        "partition",
        "removeprefix",
        "removesuffix",
        "replace",
        "rfind",
        "rindex",
        "rpartition",
        "rsplit",
        "rstrip",
        "split",
        "splitlines",
        "startswith",
        "strip",
        "title",
        "upper",
    ]
)
# What a string with holes keeps its known parts through.
_KEEPING = frozenset({"strip", "rstrip", "lstrip", "encode", "decode"})
_MATCH_METHODS = frozenset({"group", "groups", "groupdict", "start", "end"})
_PATTERN_METHODS = ("match", "search", "fullmatch", "findall", "split", "sub")
_VERSION_FIELDS = frozenset(
    [
        "base_version",
        "dev",
        "is_devrelease",
        "is_postrelease",
        "is_prerelease",
        "local",
        "major",
        "micro",
        "minor",
        "post",
        "pre",
        "public",
        "release",
    ]
)
# A pattern comes from inspected code, so it is matched only if it cannot take long.
_LONGEST_SUBJECT = 200
_MOST_REPEATS = 5
_REPEATED_GROUP = re.compile(r"(?<!\\)\)[*+{]")


def member_of_plain(state: State, owner: Value, name: str) -> Value:
    if isinstance(owner, str) and name in ("format", "join"):
        return Native(lambda given, named: state.each_of(given, _bound(state, owner, name, named)))
    if isinstance(owner, re.Pattern) and name in _PATTERN_METHODS:
        return Native(lambda given, _: state.each_of(given, _bound(state, owner, name, {})))
    is_method = isinstance(owner, (str, bytes)) and name in _STRING_METHODS
    if (is_method or (isinstance(owner, re.Match) and name in _MATCH_METHODS)) and hasattr(
        owner, name
    ):
        return pure(state, getattr(owner, name))
    if name in _VERSION_FIELDS and type(owner).__name__ == "Version":
        return getattr(owner, name)
    return Unknown()


def _bound(state: State, owner: Value, name: str, keywords: dict[str, Value]) -> Any:
    def run(*arguments: Value) -> Value:
        if name == "format":
            names = list(keywords)
            return state.each_of(
                list(keywords.values()),
                lambda *values: _format(state, owner, arguments, dict(zip(names, values))),
            )
        if name == "join":
            return _join(state, owner, arguments[0] if arguments else ())
        return _use_pattern(state, name, owner.pattern, arguments, owner.flags)

    return run


def pure(state: State, method: Any) -> Native:
    """One of Python's own functions, which is called if its arguments are known in full."""

    def run(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        def with_options(*options: Value) -> Value:
            if all(map(is_plain, (*options, *keywords.values()))):
                return computed(state, method, *options, **keywords)
            return Unknown(ask=subject_of(options))

        return state.each_of(arguments, with_options)

    return Native(run)


def member_of_unknown(owner: Unknown, name: str) -> Value:
    if name in _KEEPING or (isinstance(owner, LoaderMessage) and name in ("lower", "casefold")):
        return Native(lambda *_: owner)
    return Unknown(ask=owner.ask)


def formatted(state: State, value: Value, specification: str = "", is_repr: bool = False) -> Value:
    """As in a field of an f-string."""
    if isinstance(value, Error):
        return value.message
    if isinstance(value, Unknown):
        return value
    if is_plain(value) and can_format(f":{specification}"):
        return computed(state, format, repr(value) if is_repr else value, specification)
    return from_text(text_of(value))


def concatenated(parts: Sequence[Value]) -> Value:
    return from_text("".join(map(text_of, parts)), parts)


def _format(
    state: State, template: str, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    fields = computed(state, lambda: tuple(string.Formatter().parse(template)))
    if not isinstance(fields, tuple):
        return fields
    given = {**{str(place): value for place, value in enumerate(arguments)}, **keywords}
    parts, unnumbered = [], 0
    for literal, name, specification, conversion in fields:
        parts.append(literal)
        if name is not None:
            value = given.get(name or str(unnumbered), Unknown())
            parts.append(formatted(state, value, specification, conversion == "r"))
            unnumbered += not name
    return concatenated(parts)


def _join(state: State, separator: str, iterable: Value) -> Value:
    items = state.sequence(collect(state, iterable))
    if items is None or len(items) > 100:
        return Unknown()
    return state.each_of(items, lambda *it: from_text(separator.join(map(text_of, it)), it))


@function("str", "repr", "os.fspath", "os.fsencode", "os.fsdecode")
def _str(call: Call) -> Value:
    return formatted(call.state, call.argument(0, default=""), is_repr=call.name == "repr")


@function("int", "float", "abs", "divmod", "ord")
def _number(call: Call) -> Value:
    convert = {"int": int, "float": float, "abs": abs, "divmod": divmod, "ord": ord}[call.name]
    return pure(call.state, convert).run(list(call.arguments), call.keywords)


@function("bool")
def _bool(call: Call) -> Value:
    return call.state.flag(call.state.truth(call.argument(0, default=False)))


@function("re.compile")
def _compile(call: Call) -> Value:
    pattern, flags = call.first, call.argument(1, "flags", 0)
    if _is_quick(pattern) and isinstance(flags, int):
        return computed(call.state, re.compile, pattern, flags)
    return Unknown(is_object=True)


@function(*(f"re.{name}" for name in _PATTERN_METHODS))
def _match(call: Call) -> Value:
    if call.keywords:
        return Unknown()
    return _use_pattern(call.state, call.name[3:], call.first, call.arguments[1:])


def _use_pattern(
    state: State, name: str, pattern: Value, arguments: Sequence[Value], flags: int = 0
) -> Value:
    are_short = all(isinstance(it, str) and len(it) <= _LONGEST_SUBJECT for it in arguments)
    if _is_quick(pattern) and are_short:
        return computed(state, getattr(re, name), pattern, *arguments, flags=flags)
    return Unknown(ask=subject_of(arguments))


def _is_quick(pattern: Value) -> bool:
    if not isinstance(pattern, str) or len(pattern) > 100 or "[[" in pattern:
        return False
    wildcards = len(re.findall(r"(?<!\\d)[*+{]", pattern))
    choices = len(re.findall(r"[*+{]", pattern)), pattern.count("?") + pattern.count("|")
    is_small = wildcards <= 3 and choices[0] <= _MOST_REPEATS and choices[1] <= 2 * _MOST_REPEATS
    return is_small and not _REPEATED_GROUP.search(pattern)


@function("fnmatch.fnmatch", "fnmatch.fnmatchcase")
def _fnmatch(call: Call) -> Value:
    return pure(call.state, fnmatch.fnmatchcase).run(list(call.arguments), {})


@function("fnmatch.filter")
def _filter(call: Call) -> Value:
    names, pattern = collect(call.state, call.first), call.argument(1)
    if not all(isinstance(it, str) for it in (pattern, *(name for _, name in names.entries))):
        return Unknown()
    entries = [entry for entry in names.entries if fnmatch.fnmatchcase(entry[1], pattern)]
    return Items(entries, is_open=names.is_open)


@function(
    *("packaging.version.Version", "packaging.version.parse", "pkg_resources.parse_version"),
    *("distutils.version.LooseVersion", "distutils.version.StrictVersion"),
    *("torch.torch_version.TorchVersion", "torch.torch_version.Version"),
    *("torch._vendor.packaging.version.Version", "torch._vendor.packaging.version.parse"),
)
def _version(call: Call) -> Value:
    if not isinstance(call.first, str):
        return Unknown(is_object=True)
    try:
        return parsed_version(call.first)
    except ValueError:
        return Unknown(is_object=True)  # Some of these classes take any string.


@function("json.loads", "json.load")
def _json(call: Call) -> Value:
    state, text = call.state, call.first
    if call.name == "json.load":
        text = state.call(state.attribute(text, "read"), [], {})
    if not isinstance(text, str) or HOLE in text or text.count("[") + text.count("{") > 200:
        state.run_unread_code()
        return Unknown()
    return computed(state, json.loads, text)
