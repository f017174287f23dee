"""Parses a module's top level now, and each definition only when it is called.

An import runs a small part of a package's code, and parsing all the rest would
take longer than the whole check. So each top-level function and class is cut out
of the text first, and a stub that holds its number takes its place.
"""

from __future__ import annotations

import ast
import re
import warnings

_LONG_STRING = "|".join(f"{q * 3}[^{q}]*(?:{q}(?!{q}{q})[^{q}]*)*{q * 3}" for q in "\"'")
# A definition runs up to the next line that starts with code, outside a triple-quoted string.
_BODY = rf"""(?:[^\n"']+|\n(?=[\s)#])|{_LONG_STRING}|"[^"\n]*"|'[^'\n]*'|["'])*"""
_PIECE = re.compile(rf"{_LONG_STRING}|\n(def|class) (\w+){_BODY}")
_INDENT = re.compile(r":[^\n]*\n\s*?([ \t]+)[^\s#]")


class Source:
    """`statements` is empty if the module is not valid for the Python that runs abicheck."""

    def __init__(self, text: str) -> None:
        self._pieces: dict[str, str] = {}
        self._parsed: dict[str, ast.AST] = {}

        def stub(piece: re.Match[str]) -> str:
            if not piece[1] or (piece[1] == "class" and _calls_when_defined(piece[0])):
                return piece[0]
            parameter = f"__stub_{len(self._pieces)}"
            self._pieces[parameter] = piece[0]
            return f"\ndef {piece[2]}(*{parameter}): pass"

        self.statements = _parse(_PIECE.sub(stub, f"\n{text}")) or _parse(text)

    def definition(self, node: ast.AST) -> ast.AST:
        """The real definition, if the node is a stub."""
        stub = node.args.vararg if isinstance(node, ast.FunctionDef) else None
        if stub is None or stub.arg not in self._pieces:
            return node
        if stub.arg not in self._parsed:
            self._parsed[stub.arg] = next(iter(_parse(self._pieces[stub.arg])), node)
        return self._parsed[stub.arg]


def _calls_when_defined(class_text: str) -> bool:
    """Whether a statement of the class's own body, which runs on import, may hold a call."""
    indent = _INDENT.search(class_text)
    if indent is None:
        return True  # The body is on the line of the header.
    statement = r"(?:(?:try|if|for|with)\b|[\w.]+(?:\(|(?::[^=\n]+)? *=[^\n]*\())"
    return re.search(f"\n{indent[1]}{statement}", class_text) is not None


def _parse(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text).body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return []
