"""Parses a script for sh or bash into the tree of nodes.py."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from bisect import bisect_left

from abicheck_ops.images.shell.nodes import (
    Array,
    Block,
    Branch,
    Case,
    Command,
    For,
    Function,
    Literal,
    Negation,
    Node,
    Opaque,
    Parameter,
    Part,
    Subshells,
    Substitution,
    While,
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

_WORD_END = r"(?![^\s;&|()<>])"
_CLOSER = re.compile(rf"(?=(?:then|elif|else|fi|do|done|esac|\}}){_WORD_END}|\)|;;|;&|\Z)")
_REDIRECTION = re.compile(r"(\d*)(&>>?|<<<|<<-?|[<>]&|<>|>[>|]?(?!\()|<(?!\())[ \t]*")
_FUNCTION = re.compile(r"function[ \t]+([\w:.-]+)(?:[ \t]*\([ \t]*\))?|([\w:.-]+)[ \t]*\([ \t]*\)")
_SUCCESS = Command(0, ((Literal(":"),),))


class ShellSyntaxError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class Scanner(ABC):
    """Reads the words of a script: quotes, parameters and substitutions."""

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


class Parser(Scanner):
    """Reads the commands that the words make up."""

    def script(self) -> Node:
        body = self.commands()
        self.expect(r"\Z")
        return body

    def commands(self) -> Node:
        nodes: list[Node] = []
        self.skip_lines()
        while not self.take(_CLOSER):
            node = self._and_or()
            if self.take("&"):
                node = Subshells((node,))
            self.take(";(?![;&])")
            nodes.append(node)
            self.skip_lines()
        return Block(tuple(nodes))

    def _keyword(self, word: str) -> bool:
        self.skip_blanks()
        return bool(self.take(re.escape(word) + _WORD_END))

    def _commands_until(self, keyword: str) -> Node:
        body = self.commands()
        self.expect(re.escape(keyword) + _WORD_END)
        return body

    def _and_or(self) -> Node:
        line = self.line
        node = self._pipeline()
        while operator := self.take(r"&&|\|\|"):
            self.skip_lines()
            if operator[0] == "&&":
                node = Branch(line, node, self._pipeline(), Block())
            else:
                node = Branch(line, node, Block(), self._pipeline())
        return node

    def _pipeline(self) -> Node:
        if self._keyword("!"):
            return Negation(self._pipeline())
        nodes = [self._command()]
        while self.take(r"\|(?!\|)&?"):
            self.skip_lines()
            nodes.append(self._command())
        if len(nodes) == 1:
            return nodes[0]
        return Subshells(tuple(nodes))

    def _command(self) -> Node:
        self.skip_blanks()
        line = self.line
        if function := self.take(_FUNCTION):
            self.skip_lines()
            return Function(function[1] or function[2], self._command())
        compound = self._compound(line)
        words: list[Word] = []
        writes: list[Word] = []
        start = self.position
        while True:
            self.skip_blanks()
            if redirection := self.take(_REDIRECTION):
                writes += self._redirection(redirection[1], redirection[2])
            elif compound is None and (word := self.word()):
                words.append(word)
            else:
                break
        if compound is not None:
            return compound
        if self.position == start:
            raise ShellSyntaxError(line)
        return Command(line, tuple(words), tuple(writes))

    def _redirection(self, descriptor: str, operator: str) -> list[Word]:
        """Returns the target, if it is standard output's."""
        start = self.position
        target = self.word()
        if operator in ("<<", "<<-"):
            self.here_documents.append(re.sub(r"['\"\\]", "", self.text[start : self.position]))
        if descriptor in ("", "1") and not operator.startswith("<"):
            return [target]
        return []

    def _compound(self, line: int) -> Node | None:
        if self.take(r"\(\("):
            return self._arithmetic(line)
        if self.take(r"\("):
            return Subshells((self._enclosed_commands(),))
        if self._keyword("{"):
            return self._commands_until("}")
        if self._keyword("[["):
            return self._extended_test(line)
        if self._keyword("if"):
            return self._if(line)
        if self._keyword("while"):
            return While(line, self._commands_until("do"), self._commands_until("done"))
        if self._keyword("until"):
            return While(line, Negation(self._commands_until("do")), self._commands_until("done"))
        if self._keyword("for"):
            return self._for(line)
        if self._keyword("case"):
            return self._case(line)
        return None

    def _arithmetic(self, line: int) -> Command:
        """`(( … ))` becomes a `let` of the variables that it may change."""
        start = self.position
        self.skip_past_closing("(", ")", 2)
        names = re.findall(r"(\w+)\s*(?:[-+*/]?=(?!=)|\+\+|--)", self.text[start : self.position])
        return Command(line, tuple((Literal(word),) for word in ("let", *names)))

    def _extended_test(self, line: int) -> Command:
        words: list[Word] = [(Literal("[["),)]
        while not self._keyword("]]"):
            if operator := self.take(r"&&|\|\||[()<>]"):
                words.append((Literal(operator[0]),))
            elif self.take(r"=~[ \t]*"):
                self.word(" \t\n")
                words += [(Literal("=~"),), (Opaque(),)]
            elif word := self.word():
                words.append(word)
            else:
                self.expect("\n")
        return Command(line, tuple(words))

    def _if(self, line: int) -> Branch:
        test = self._commands_until("then")
        on_success = self.commands()
        if self._keyword("elif"):
            return Branch(line, test, on_success, self._if(self.line))
        if self._keyword("else"):
            return Branch(line, test, on_success, self._commands_until("fi"))
        self.expect("fi")
        return Branch(line, test, on_success, _SUCCESS)

    def _for(self, line: int) -> Node:
        self.skip_blanks()
        if self.take(r"\(\("):
            return While(line, self._arithmetic(line), self._loop_body())
        name = self.expect(r"\w+")[0]
        words: list[Word] = [(Parameter("@", True),)]
        self.skip_lines()
        if self._keyword("in"):
            words = []
            self.skip_blanks()
            while word := self.word():
                words.append(word)
                self.skip_blanks()
        return For(line, name, tuple(words), self._loop_body())

    def _loop_body(self) -> Node:
        self.take(r"[ \t]*;")
        self.skip_lines()
        self.expect("do")
        return self._commands_until("done")

    def _case(self, line: int) -> Case:
        self.skip_blanks()
        subject = self.word()
        self.skip_lines()
        self.expect("in")
        self.skip_lines()
        arms = []
        while not self._keyword("esac"):
            self.take(r"\(?[ \t]*")
            patterns = [self.word()]
            while self.take(r"(?:[ \t]|\\\n)*\|(?:\s|\\\n)*"):
                patterns.append(self.word())
            self.expect(r"[ \t]*\)")
            arms.append((tuple(patterns), self.commands()))
            self.take(";;")
            self.skip_lines()
        return Case(line, subject, tuple(arms))
