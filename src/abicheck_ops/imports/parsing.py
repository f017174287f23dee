"""Parses a module's top level now, and each definition only when it is called.

An import runs a small part of a package's code, and parsing all the rest would
take longer than the whole check. So each top-level function and class is cut out
of the text first, and a stub that holds its number takes its place.
"""

from __future__ import annotations

import ast
import re
import threading
import warnings
from functools import cached_property

# A call of any of these opens a library by its path.
LOADER_WORDS = re.compile(
    r"CDLL|PyDLL|LoadLibrary|dlopen|load_(op_|file_system_)?library|register_filesystem_plugin"
    r"|module_from_spec|load_dynamic"
)
FORMAT_FIELD = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[sd]")
_LONG_STRING = "|".join(f"{q * 3}[^{q}]*(?:{q}(?!{q}{q})[^{q}]*)*{q * 3}" for q in "\"'")
# A definition runs up to the next line that starts with code, outside a triple-quoted string.
_BODY = rf"""(?:[^\n"']+|\n(?=[\s)#])|{_LONG_STRING}|"[^"\n]*"|'[^'\n]*'|["'])*"""
_PIECE = re.compile(rf"{_LONG_STRING}|\n(def|class) (\w+){_BODY}")
# It runs on reversed text, since a pattern that starts with a literal is much faster.
_CALLED = re.compile(r"\(([\w.]+)")
_INDENT = re.compile(r":[^\n]*\n\s*?([ \t]+)[^\s#]")
_ONE_AT_A_TIME = threading.Lock()  # The parser of Python 3.11 fails if two threads use it at once.


class Source:
    """`statements` is None if the module is not valid for the Python that runs abicheck."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._pieces: dict[str, str] = {}
        self._words: dict[ast.AST, str] = {}
        self._parsed: dict[str, ast.AST | None] = {}

        def stub(piece: re.Match[str]) -> str:
            if not piece[1]:
                return piece[0]
            parameter = f"__stub_{len(self._pieces)}"
            self._pieces[parameter] = piece[0]
            return f"\ndef {piece[2]}(*{parameter}): pass"

        self.statements = parse(_PIECE.sub(stub, f"\n{text}"))
        if self.statements is None:
            self.statements = parse(text)

    def definition(self, node: ast.AST) -> ast.AST | None:
        """The real definition, if the node is a stub. None if that cannot be parsed."""
        key = self._key(node)
        if not key:
            return node
        if key not in self._parsed:
            self._parsed[key] = next(iter(parse(self._pieces[key]) or ()), None)
        return self._parsed[key]

    def is_class(self, node: ast.AST) -> bool:
        piece = self._pieces.get(self._key(node), "")
        return isinstance(node, ast.ClassDef) or piece.startswith("\nclass")

    def words_of(self, node: ast.AST) -> str:
        """The source of a definition, or at least the names in it."""
        if piece := self._pieces.get(self._key(node)):
            return piece
        if node not in self._words:
            names = []
            for part in ast.walk(node):
                names.append(getattr(part, "id", None) or getattr(part, "attr", ""))
                if isinstance(part, (ast.Import, ast.ImportFrom)):
                    names.append("import")
            self._words[node] = " ".join(names)
        return self._words[node]

    @cached_property
    def has_loader(self) -> bool:
        return bool(LOADER_WORDS.search(self._text))

    def has_word(self, word: str) -> bool:
        return word in self._text

    def called_when_defined(self, node: ast.AST) -> set[str] | None:
        """For a class: the dotted names that its own body, run on import, may call.

        None if that is not known, or if the body imports something.
        """
        text = self._pieces.get(self._key(node))
        if text is None:
            return None
        if indent := _INDENT.search(text):
            # A statement goes on over the lines that are indented further.
            own = rf"\n{indent[1]}(?!def |async |@)\S.*(?:\n{indent[1]}[ \t].*|\n(?=\n))*"
            text = "".join(re.findall(own, text))
        if "import " in text:
            return None
        return {name[::-1] for name in set(_CALLED.findall(text[::-1]))}

    def _key(self, node: ast.AST) -> str:
        stub = node.args.vararg if isinstance(node, ast.FunctionDef) else None
        return stub.arg if stub and stub.arg in self._pieces else ""


def parse(text: str) -> list[ast.stmt] | None:
    try:
        with _ONE_AT_A_TIME, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text).body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return None
