"""Works out what the words of a command come to.

They are expanded: parameters, substitutions, splitting and file name patterns. Those of `test`,
`[` and `[[` are then answered from the image's files. None means that those do not settle it.
"""

from __future__ import annotations

import fnmatch
import glob
import operator
import os
import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from abicheck_ops.files.image_facts import Why
from abicheck_ops.images.shell.nodes import Literal, Parameter, Part, Substitution, Word
from abicheck_ops.images.shell.reader import ScriptReader
from abicheck_ops.images.shell.state import State, first_mark

_LONGEST_VALUE = 16384
_WILDCARD = re.compile(r"[*?]|\[.*\]|[@+!]\(")
_ALTERNATIVES = re.compile(r"@\(([^()]*)\)")
_OTHER_EXTENDED_GLOB = re.compile(r"[@*+?!]\(")
_BRACE_EXPANSION = re.compile(r"\{[^{}]*(,|\.\.)[^{}]*\}")
_SPAN = re.compile(r":(\d+)(?::(\d+))?")
_OF_THE_MOMENT = {"$", "!", "HOSTNAME", "RANDOM", "SECONDS", "PPID", "LINENO", "BASH_REMATCH"}

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
EQUALITIES = ("=", "==", "!=")
_BINARY = (*EQUALITIES, *_NUMERIC, "=~", "<", ">", "-nt", "-ot", "-ef")
_AND, _OR = ("-a", "&&"), ("-o", "||")


# Expansion


class _Piece(NamedTuple):
    text: str
    is_quoted: bool
    may_split: bool = False
    starts_field: bool = False  # as do the elements of "$@" after the first


class Expander:
    def __init__(self, reader: ScriptReader, state: State) -> None:
        self._reader = reader
        self._state = state

    def text(self, word: Word) -> str:
        """Returns the word as one text, as an assignment takes it."""
        pieces = self._pieces(word)
        return "".join(" " * piece.starts_field + piece.text for piece in pieces)

    def pattern(self, word: Word) -> str:
        return _as_pattern(self._pieces(word))

    def fields(self, *words: Word) -> list[str]:
        """Returns the arguments that the words make."""
        found = []
        for word in words:
            for pieces in _split(self._pieces(word)):
                text = "".join(piece.text for piece in pieces)
                unquoted = "".join(piece.text for piece in pieces if not piece.is_quoted)
                if _BRACE_EXPANSION.search(unquoted):
                    found.append(self._reader.mark(Why.EXPANSION))
                elif _WILDCARD.search(unquoted) and not first_mark(text):
                    found += self.matching_files(_as_pattern(pieces), text)
                else:
                    found.append(text)
        return found

    def _pieces(self, word: Word) -> list[_Piece]:
        pieces = [piece for part in word for piece in self._expand(part)]
        size = sum(len(piece.text) + 1 for piece in pieces)
        self._reader.spend(size // 256)
        if size > _LONGEST_VALUE:
            return [_Piece(self._reader.mark(Why.TOO_LONG), True)]
        for index, piece in enumerate(pieces):
            is_tilde = piece == _Piece("~", False)
            if is_tilde and (index == 0 or pieces[index - 1].text.endswith((":", "="))):
                pieces[index] = _Piece(self._state.get("HOME"), True)
        return pieces

    def _expand(self, part: Part) -> list[_Piece]:
        if isinstance(part, Literal):
            return [_Piece(part.text, part.is_quoted)]
        if isinstance(part, Substitution):
            return self._as_pieces([self._reader.output_of(part.body, self._state)], part.is_quoted)
        if isinstance(part, Parameter):
            return self._parameter(part)
        return [_Piece(self._reader.mark(Why.EXPANSION), True)]

    def _as_pieces(self, values: list[str], is_quoted: bool) -> list[_Piece]:
        separators = self._state.get("IFS").strip(" \t\n")
        if not is_quoted and any(set(separators) & set(value) for value in values):
            values = [self._reader.mark(Why.EXPANSION)]
        return [_Piece(text, is_quoted, not is_quoted, n > 0) for n, text in enumerate(values)]

    def _parameter(self, part: Parameter) -> list[_Piece]:
        values = self._values(part)
        if part.operator == "length":
            text = "".join(values or ())
            length = len(values or ()) if part.subscript in ("@", "*") else len(text)
            return self._as_pieces([first_mark(text) or str(length)], part.is_quoted)
        if not part.operator and values is not None and "@" in (part.name, part.subscript):
            return self._as_pieces(values, part.is_quoted)
        value = " ".join(values or ())
        if span := _SPAN.fullmatch(part.operator):
            return self._as_pieces(self._span(part, values or [], span), part.is_quoted)
        operator = part.operator.removeprefix(":")
        if operator in ("-", "=", "+"):
            may_be_empty = all(map(first_mark, value.split(":")))
            if may_be_empty:
                return self._in_doubt(part, first_mark(value))
            is_set = bool(value) if part.operator.startswith(":") else bool(values)
            if is_set == (operator == "+"):
                if operator == "=":
                    self._state.variables[part.name] = (self.text(part.operand),)
                return self._pieces(part.operand) or self._as_pieces([""], part.is_quoted)
        elif operator.startswith(("#", "%")):
            pattern = self.pattern(part.operand)
            value = first_mark(value, pattern) or self._trimmed(value, operator, pattern)
        return self._as_pieces([value], part.is_quoted)

    def _span(self, part: Parameter, values: list[str], span: re.Match[str]) -> list[str]:
        """Returns some characters of a text, as `${1:0:1}` does, or some elements of an array."""
        if mark := first_mark(*values):
            return [mark]
        start = int(span[1])
        end = start + int(span[2]) if span[2] else None
        if part.name in ("@", "*"):
            return [self._state.get("0"), *values][start:end]
        if part.subscript in ("@", "*"):
            return values[start:end]
        return ["".join(values)[start:end]]

    def _in_doubt(self, part: Parameter, mark: str) -> list[_Piece]:
        """`${PATH:+:$PATH}` keeps its colon, so that the entry beside it stays known."""
        operand = self.text(part.operand)
        before, after = ":" * operand.startswith(":"), ":" * operand.endswith(":")
        return [_Piece(before + mark + after, True)]

    def _values(self, part: Parameter) -> list[str] | None:
        """Returns the elements that a parameter stands for, or None if it is not set."""
        name, state = part.name, self._state
        arguments = list(state.variables.get("@", ()))
        if name in ("@", "*"):
            return arguments
        if name == "#":
            return [first_mark(*arguments) or str(len(arguments))]
        if name.isdecimal() and name != "0":
            return self._element(arguments, int(name[:9]) - 1)
        if name == "?":
            return ["0"] if state.succeeded else [self._reader.mark(Why.TEST)]
        if name == "PWD":
            return [state.folder]
        if name in _OF_THE_MOMENT:
            return [self._reader.mark(Why.EXPANSION)]
        if name not in state.variables and state.unread:
            return [state.unread]
        elements = list(state.variables.get(name, ()))
        if part.subscript in ("@", "*"):
            return elements
        if part.subscript and not part.subscript.isdecimal():
            return [self._reader.mark(Why.EXPANSION)]
        return self._element(elements, int(part.subscript[:9] or 0))

    def _element(self, elements: list[str], index: int) -> list[str] | None:
        if mark := first_mark(*elements[:index]):  # That may be any number of elements.
            return [mark]
        return elements[index : index + 1] or None

    def _trimmed(self, value: str, operator: str, pattern: str) -> str:
        self._reader.spend(len(value) // 16)
        lengths = list(range(len(value) + 1))
        if len(operator) == 2:
            lengths.reverse()
        for length in lengths:
            if operator[0] == "#":
                taken, rest = value[:length], value[length:]
            else:
                taken, rest = value[len(value) - length :], value[: len(value) - length]
            is_match = matches(taken, pattern)
            if is_match is None:
                return self._reader.mark(Why.EXPANSION)
            if is_match:
                return rest
        return value

    def matching_files(self, pattern: str, text: str) -> list[str]:
        root, state = self._reader.root, self._state
        if matches("", pattern) is None or self._reader.is_unsettled(text, state):
            return [self._reader.mark(Why.EXPANSION)]
        paths = [""]
        for segment in pattern.split("/"):
            parents, paths = paths, []
            for parent in parents:
                names = [segment]
                if _WILDCARD.search(segment):
                    names = root.list_folder(os.path.join(state.folder, parent))
                    self._reader.spend(1 + len(names) // 16)
                    names = [name for name in names if _matches_name(name, segment)]
                paths += [f"{parent}{name}/" for name in names]
        found = [path[:-1] for path in paths if root.exists(os.path.join(state.folder, path[:-1]))]
        if found or state.get("shopt nullglob"):
            return found
        return [text]


def matches(text: str, pattern: str) -> bool | None:
    """Returns whether a shell pattern matches, or None if that is not known."""
    if pattern == "*":
        return True
    patterns = [pattern]
    if choice := _ALTERNATIVES.search(pattern):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        patterns = [before + option + after for option in choice[1].split("|")]
    if first_mark(text, pattern) or any(map(_OTHER_EXTENDED_GLOB.search, patterns)):
        return None
    return any(fnmatch.fnmatchcase(text, option.replace("[^", "[!")) for option in patterns)


def _matches_name(name: str, pattern: str) -> bool:
    is_hidden = name.startswith(".") and not pattern.startswith(".")
    return not is_hidden and bool(matches(name, pattern))


def _as_pattern(pieces: list[_Piece]) -> str:
    return "".join(glob.escape(piece.text) if piece.is_quoted else piece.text for piece in pieces)


def _split(pieces: list[_Piece]) -> list[list[_Piece]]:
    fields: list[list[_Piece]] = [[]]
    for piece in pieces:
        texts = re.split(r"\s+", piece.text) if piece.may_split else [piece.text]
        for index, text in enumerate(texts):
            if index > 0 or piece.starts_field:
                fields.append([])
            if text or piece.is_quoted:
                fields[-1].append(piece._replace(text=text))
    return [field for field in fields if field]


# Tests


def any_of(answers: Sequence[bool | None]) -> bool | None:
    if any(answers):
        return True
    return None if None in answers else False


def negated(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


class Condition:
    """With `has_patterns`, as in `[[`, the right side of `==` is a pattern."""

    def __init__(
        self, reader: ScriptReader, state: State, words: Sequence[str], has_patterns: bool
    ) -> None:
        self._reader = reader
        self._state = state
        self._words = deque(words)
        self._has_patterns = has_patterns

    def answer(self) -> bool | None:
        if not self._words:
            return False
        try:
            answer = self._disjunction()
        except IndexError:  # An operand is missing.
            return None
        return None if self._words else answer

    def _take(self, *words: str) -> bool:
        is_next = bool(self._words) and self._words[0] in words
        if is_next:
            self._words.popleft()
        return is_next

    def _disjunction(self) -> bool | None:
        answers = [self._conjunction()]
        while self._take(*_OR):
            answers.append(self._conjunction())
        return any_of(answers)

    def _conjunction(self) -> bool | None:
        failures = [negated(self._primary())]
        while self._take(*_AND):
            failures.append(negated(self._primary()))
        return negated(any_of(failures))

    def _primary(self) -> bool | None:
        words = self._words
        first = words.popleft()
        if len(words) > 1 and words[0] in _BINARY:
            return self._binary(first, words.popleft(), words.popleft())
        if words and first == "!":
            return negated(self._primary())
        if words and first == "(":
            answer = self._disjunction()
            return answer if self._take(")") else None
        if words and re.fullmatch("-[a-zA-Z]", first):
            return self._unary(first, words.popleft())
        return self._unary("-n", first)

    def _binary(self, left: str, comparison: str, right: str) -> bool | None:
        if first_mark(left, right):
            return None
        if comparison in EQUALITIES:
            is_equal = matches(left, right) if self._has_patterns else left == right
            return negated(is_equal) if comparison == "!=" else is_equal
        if comparison in _NUMERIC and re.fullmatch(r"-?\d{1,18} -?\d{1,18}", f"{left} {right}"):
            return bool(_NUMERIC[comparison](int(left), int(right)))
        return None

    def _unary(self, test: str, operand: str) -> bool | None:
        if first_mark(operand):
            return None
        if test in ("-n", "-z"):
            return bool(operand) == (test == "-n")
        if self._reader.is_unsettled(operand, self._state):
            return None
        root = self._reader.root
        path = operand and os.path.join(self._state.folder, operand)
        exists = root.is_file(path) or root.is_folder(path)
        answers = {
            "-e": exists,
            "-f": root.is_file(path),
            "-d": root.is_folder(path),
            "-L": root.is_link(path),
            "-h": root.is_link(path),
            "-r": exists,
            "-s": root.is_folder(path) or bool(root.size(path)),
            "-x": root.is_folder(path) or root.allows(path, os.X_OK),
        }
        return answers.get(test)
