"""Parses the commands of a script for sh or bash."""

from __future__ import annotations

import re

from abicheck_ops.images.shell.nodes import (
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
    Subshells,
    While,
    Word,
)
from abicheck_ops.images.shell.scanner import Scanner, ShellSyntaxError

_WORD_END = r"(?![^\s;&|()<>])"
_CLOSER = re.compile(rf"(?=(?:then|elif|else|fi|do|done|esac|\}}){_WORD_END}|\)|;;|;&|\Z)")
_REDIRECTION = re.compile(r"(\d*)(&>>?|<<<|<<-?|[<>]&|<>|>[>|]?(?!\()|<(?!\())[ \t]*")
_FUNCTION = re.compile(r"function[ \t]+([\w:.-]+)(?:[ \t]*\([ \t]*\))?|([\w:.-]+)[ \t]*\([ \t]*\)")
_SUCCESS = Command(0, ((Literal(":"),),))


class Parser(Scanner):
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
