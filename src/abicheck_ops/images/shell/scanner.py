"""Reads the words of a shell script: quotes, parameters and substitutions."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from bisect import bisect_left

from abicheck_ops.images.shell.nodes import (
    Array,
    Literal,
    Node,
    Opaque,
    Parameter,
    Part,
    Substitution,
    Word,
)

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_WORD_ENDS = " \t\n;&|()<>"
_PLAIN = re.compile(r"[\w/.,:=+%-]+")
_BARE_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]")
_BRACED = re.compile(
    r"(#(?=\w))?(\w+|[@*#?$!-])(?:\[([\w@*]+)\])?"  # for the length, the name, and a subscript
    r"(:?[-+=?]|##?|%%?|:\d{1,5}(?::\d{1,5})?(?=\})|(?=\}))"
)
_EXTENDED_GLOB = re.compile(r"[@*+?!]\([^()\s]*\)")
_ARRAY_NAME = re.compile(r"\w+\+?=")
_UNTIL_QUOTE = re.compile(r"([^']*)'")
_UNTIL_UNESCAPED_QUOTE = re.compile(r"(?:[^'\\]|\\.)*'", re.DOTALL)
_UNTIL_BACKTICK = re.compile(r"((?:[^`\\]|\\.)*)`", re.DOTALL)


class ShellSyntaxError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class Scanner(ABC):
    def __init__(self, text: str, first_line: int = 1) -> None:
        self.text = text
        self.position = 0
        self._first_line = first_line
        self._line_ends = [match.start() for match in re.finditer("\n", text)]
        self.here_documents: list[str] = []  # the words that end those of the current line

    @abstractmethod
    def commands(self) -> Node:
        """Reads commands up to whatever closes them."""

    @abstractmethod
    def script(self) -> Node: ...

    @property
    def line(self) -> int:
        return self._first_line + bisect_left(self._line_ends, self.position)

    def take(self, pattern: re.Pattern[str] | str) -> re.Match[str] | None:
        match = re.compile(pattern).match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def expect(self, pattern: re.Pattern[str] | str) -> re.Match[str]:
        match = self.take(pattern)
        if match is None:
            raise ShellSyntaxError(self.line)
        return match

    def skip_blanks(self) -> None:
        self.take(_BLANKS)

    def skip_lines(self) -> None:
        """Skips to the next command, past comments and here-documents."""
        self.skip_blanks()
        while self.take("\n"):
            for end in self.here_documents:
                self.expect(rf"(?:[^\n]*\n)*?\t*{re.escape(end)}(?:\n|\Z)")
            self.here_documents = []
            self.skip_blanks()

    def skip_past_closing(self, opening: str, closing: str, depth: int) -> None:
        while depth:
            character = self.expect(r"(?s)\\?.")[0]
            depth += (character == opening) - (character == closing)

    def word(self, ends: str = _WORD_ENDS, is_quoted: bool = False) -> Word:
        """Reads up to a character of `ends` that is not quoted. It is empty if there is no word."""
        parts: list[Part] = []
        start = self.position
        while self.position < len(self.text):
            character = self.text[self.position]
            if character == "(" and not is_quoted and self._is_array_name(start):
                parts.append(self._array())
            elif not is_quoted and self.take(r"[<>]\("):
                self._enclosed_commands()
                parts.append(Opaque())
            elif character in ends:
                break
            else:
                parts += self._parts(is_quoted)
        return tuple(parts)

    def _is_array_name(self, start: int) -> bool:
        return bool(_ARRAY_NAME.fullmatch(self.text, start, self.position))

    def _array(self) -> Array:
        self.expect(r"\(")
        words = []
        self.skip_lines()
        while word := self.word():
            words.append(word)
            self.skip_lines()
        self.expect(r"\)")
        return Array(tuple(words))

    def _parts(self, is_quoted: bool) -> list[Part]:
        if not is_quoted and (pattern := self.take(_EXTENDED_GLOB)):
            return [Literal(pattern[0])]
        if plain := self.take(_PLAIN):
            return [Literal(plain[0], is_quoted)]
        character = self.expect("(?s).")[0]
        if character == "\\":
            return self._escaped(is_quoted)
        if character == "'" and not is_quoted:
            return [Literal(self.expect(_UNTIL_QUOTE)[1], True)]
        if character == '"':
            inside = self.word('"', is_quoted=True)
            self.expect('"')
            return list(inside) or [Literal("", True)]
        if character == "`":
            line = self.line
            body = re.sub(r"\\([`$\\])", r"\1", self.expect(_UNTIL_BACKTICK)[1])
            return [Substitution(type(self)(body, line).script(), is_quoted)]
        if character == "$":
            return [self._expansion(is_quoted)]
        return [Literal(character, is_quoted)]

    def _escaped(self, is_quoted: bool) -> list[Part]:
        character = self.expect("(?s).?")[0]
        if character == "\n":
            return []
        keeps_backslash = is_quoted and character not in '$`"\\'
        return [Literal("\\" * keeps_backslash + character, True)]

    def _expansion(self, is_quoted: bool) -> Part:
        if self.take(r"\(\("):
            self.skip_past_closing("(", ")", 2)
            return Opaque()
        if self.take(r"\("):
            return Substitution(self._enclosed_commands(), is_quoted)
        if not is_quoted and self.take("'"):
            self.expect(_UNTIL_UNESCAPED_QUOTE)
            return Opaque()
        if name := self.take(_BARE_NAME):
            return Parameter(name[0], is_quoted)
        if not self.take(r"\{"):
            return Literal("$", is_quoted)
        match = self.take(_BRACED)
        if match is None:
            self.skip_past_closing("{", "}", 1)
            return Opaque()
        is_length, name_text, subscript, operator = match.groups("")
        is_pattern = operator.startswith(("#", "%"))  # Outer quotes do not quote a pattern.
        operand = self.word("}", is_quoted and not is_pattern)
        self.expect(r"\}")
        if is_length:
            return Parameter(name_text, is_quoted, subscript, "length")
        return Parameter(name_text, is_quoted, subscript, operator, operand)

    def _enclosed_commands(self) -> Node:
        body = self.commands()
        self.expect(r"\)")
        return body
