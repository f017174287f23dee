"""How a wanted symbol differs from one that the host has.

Substitutions (`S1_`) shift whenever a type changes, so names are compared
demangled. Each known kind of difference is erased from both; if they are then
equal, they are one function, and what was erased is the cause.
"""

from __future__ import annotations

import re
from enum import Enum
from functools import cache
from typing import NamedTuple

from abicheck_ops.abi.demangle import demangle
from abicheck_ops.abi.names import abseil_namespace

_STRING_ABI = re.compile(r"\b(?:__cxx11|__1)::|\[abi:\w+\]")
_STRING = re.compile(r"std::basic_string<char, std::char_traits<char>, std::allocator<char>>")
_STREAM = re.compile(r"std::basic_(\w*stream)<char, std::char_traits<char>>")
_VIEW = re.compile(r"basic_string_view<char(?:, std::char_traits<char>)?>")
_ABSEIL = re.compile(r"\blts_20[\d_]+::|_lts_20[\d_]+")
_MANGLED_ABSEIL = re.compile(r"12lts_20\d{6}|14lts_20\d\d_\d\d_\d\d")
_USES_ABSEIL = re.compile("4absl|^Absl")
_VOCABULARY = r"(string_view|optional|variant|any|nullopt_t|in_place_t|monostate)\b"
_ABSEIL_VOCABULARY = re.compile(rf"\babsl::{_VOCABULARY}")
_NAMESPACES = re.compile(r"(?<![\w:])(?:[a-z_]\w*::)+")
_OPERATOR = re.compile(r"operator(?: ?[<>=()\-]+?(?=<[^<(]|\((?!\)\()| <)| (?=\w))")
_STRUCTOR = re.compile(r"(?<=[\w])([CD][0-3])(?=[EIB])")
_REFERENCE = re.compile(r"[ST][0-9A-Z]*_")


class Reason(Enum):
    """Why a symbol is missing. Each value is a finding's code, and the first outranks the rest."""

    __hash__ = object.__hash__  # Enum's own is in Python, and these fill many sets.

    CXX11_ABI = "cxx11-abi"
    ABSEIL_LTS = "abseil-lts"
    CXX_STANDARD = "cxx-standard"
    COMPILER_MANGLING = "compiler-mangling"
    MOVED_SYMBOL = "moved-symbol"
    CHANGED_SIGNATURE = "changed-signature"
    HOST_VARIANT = "host-variant"
    NOT_LINKED = "not-linked"
    ABSENT_SYMBOL = "absent-symbol"
    MISSING_LIBRARY = "missing-library"
    SYMBOL_VERSION = "symbol-version"

    def __lt__(self, other: Reason) -> bool:
        return _RANK[self] < _RANK[other]


_RANK = {reason: place for place, reason in enumerate(Reason)}


class Match(NamedTuple):
    has: str
    differences: tuple[Reason, ...]  # the first explains it best


class _Reading(NamedTuple):
    """A demangled name, with more and more kinds of difference erased."""

    readable: str
    without_abi: str  # no string ABI, no abseil namespace
    without_standard: str  # abseil's copies of std:: types spelled as those
    without_namespaces: str
    name: tuple[str, ...]  # the function's own qualified name, in parts


@cache
def nearest(wanted: str, *candidates: str) -> Match | None:
    """The candidate that is most plausibly the wanted function."""
    matches = []
    for candidate in candidates:
        if differences := _differences(wanted, candidate):
            matches.append(Match(candidate, differences))
    return min(matches, key=lambda match: _distance(wanted, match), default=None)


def string_abi(symbol: str) -> str | None:
    """`old`, `new` or `libc++`, where the symbol shows it."""
    if "St3__1" in symbol:
        return "libc++"
    if "cxx11" in symbol:
        return "new"
    if re.search(r"std::(string\b|basic_string<|list<)", demangle(symbol)):
        return "old"
    return None


def _distance(wanted: str, match: Match) -> tuple[bool, int, int]:
    is_guess = match.differences[0] == Reason.CHANGED_SIGNATURE
    return is_guess, len(_words(wanted) ^ _words(match.has)), len(match.differences)


@cache
def _words(symbol: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", _read(symbol).without_namespaces))


@cache
def _differences(wanted: str, has: str) -> tuple[Reason, ...]:
    """Returns how two spellings of one function differ, or nothing if they are not one."""
    if wanted == has or _STRUCTOR.findall(wanted)[:1] != _STRUCTOR.findall(has)[:1]:
        return ()
    want, have = _read(wanted), _read(has)
    found = _abi_differences(wanted, has)
    if _declares_template_parameters(wanted, has) or want.readable == have.readable:
        return tuple(sorted({*found, Reason.COMPILER_MANGLING}))
    if not _same_function(want.name, have.name):
        return ()

    if want.without_namespaces != have.without_namespaces:
        is_function = want.readable.rstrip(" const&").endswith(")")
        if not is_function or want.name[1:] != have.name[1:]:  # A weak match needs a close name.
            return ()
        # With other parameters, a string on one side only says nothing about its ABI.
        if not (string_abi(wanted) and string_abi(has)):
            found.discard(Reason.CXX11_ABI)
        return (Reason.CHANGED_SIGNATURE, *sorted(found))

    if _abseil_types(want) != _abseil_types(have):
        found.add(Reason.CXX_STANDARD)
    if want.without_standard != have.without_standard:
        found.add(Reason.MOVED_SYMBOL)
    return tuple(sorted(found or {Reason.CHANGED_SIGNATURE}))


def _abi_differences(wanted: str, has: str) -> set[Reason]:
    """Returns the differences that the mangled names show: the string ABI, and abseil's release."""
    found = set()
    if ("cxx11" in wanted, "St3__1" in wanted) != ("cxx11" in has, "St3__1" in has):
        found.add(Reason.CXX11_ABI)
    both_use_abseil = _USES_ABSEIL.search(wanted) and _USES_ABSEIL.search(has)
    if both_use_abseil and abseil_namespace([wanted]) != abseil_namespace([has]):
        found.add(Reason.ABSEIL_LTS)
    return found


def _abseil_types(reading: _Reading) -> set[str]:
    return set(_ABSEIL_VOCABULARY.findall(reading.without_abi))


def _declares_template_parameters(first: str, second: str) -> bool:
    """Whether one is the other plus Clang 18's `Tn<type>` before a template argument.

    The system's demangler may not read those, so this works on the mangled names.
    """
    plain, longer = sorted(
        [_MANGLED_ABSEIL.sub("", first), _MANGLED_ABSEIL.sub("", second)], key=len
    )
    for marker in re.finditer("Tn", longer):
        split = marker.start()
        if plain[:split] == longer[:split] and plain[split : split + 1] in ("L", "X", "J"):
            rest = iter(_REFERENCE.sub("?", longer[split:]))
            ending = _REFERENCE.sub("?", plain[split:])
            same_end = _REFERENCE.sub("?", longer).endswith(ending[ending.rfind("EE") :])
            return same_end and all(letter in rest for letter in ending)
    return False


@cache
def _read(symbol: str) -> _Reading:
    readable = demangle(symbol)
    text = _ABSEIL.sub("", _STRING_ABI.sub("", readable.replace(" >", ">")))
    text = _VIEW.sub("string_view", _STREAM.sub(r"std::\1", _STRING.sub("std::string", text)))
    standard = _ABSEIL_VOCABULARY.sub(r"std::\1", text)
    return _Reading(readable, text, standard, _NAMESPACES.sub("", standard), _name_parts(standard))


def _name_parts(text: str) -> tuple[str, ...]:
    """`void a::B<c::D>::f(int) const` gives `a`, `B<D>` and `f`."""
    text = _OPERATOR.sub(lambda match: f"operator{match[0][8:].encode().hex()}_", text)
    parts, depth = [""], 0
    for token in re.findall(r"::|[<>() ]|[^<>(): ]+", text.replace("(anonymous namespace)", "_")):
        if depth == 0 and token == "(":
            break
        if depth == 0 and token == " ":  # What came before was a return type, or "vtable for".
            parts = [""]
        elif depth == 0 and token == "::":
            parts.append("")
        else:
            parts[-1] += token
            if token == "<":
                depth += 1
            elif token == ">":
                depth -= 1
    return tuple(_NAMESPACES.sub("", part) for part in parts)


def _same_function(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether two qualified names agree, apart from the namespaces that they live in."""
    if first[-1] != second[-1] or (len(first) == 1) != (len(second) == 1):
        return False
    first_owner, second_owner = _owner(first), _owner(second)
    if first_owner and second_owner:
        return first_owner == second_owner
    # A lone lower-case owner is taken for a namespace that was added or dropped.
    lone_owner = first_owner or second_owner
    return not lone_owner[:1].isupper()


def _owner(name: tuple[str, ...]) -> str:
    """Returns the class or inner namespace that a function is in, if there is one."""
    return name[-2] if len(name) > 2 else ""
