"""Answers `test`, `[` and `[[` from the image's files. None means that they do not settle it."""

from __future__ import annotations

import operator
import os
import re
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from abicheck_ops.images.shell.state import State, first_mark
from abicheck_ops.images.shell.words import matches

if TYPE_CHECKING:
    from abicheck_ops.images.shell.reader import ScriptReader

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
EQUALITIES = ("=", "==", "!=")
_BINARY = (*EQUALITIES, *_NUMERIC, "=~", "<", ">", "-nt", "-ot", "-ef")
_AND, _OR = ("-a", "&&"), ("-o", "||")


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
