"""Decides which calls to follow in a plain package, whose import is mostly about other things.

`import numba` runs six hundred modules and many thousands of decorators. To follow every call would
take far longer than the import itself, and the reading would give up before it reached the end. So
each module has an allowance of steps. Once that is spent, a call is followed only if its function
may import or load something and has not been read a few times already, or if it is given the name
of a library. And a function is left, with a result that is not known, once the way through it
depends on a dozen open questions. A check of a value that is not known is taken to pass, code that
`exec` runs to load nothing, and a variable that is not set here to be unset.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Sequence

from abicheck_ops.imports.interpreter.values import Function, Module, Value
from abicheck_ops.imports.surroundings import Surroundings

_MAY_LOAD = re.compile(r"\bimport\b|import_|(?<![a-z])load|DLL|dlopen|Library")
_STEPS_OF_A_MODULE = 300
_STEPS_OF_A_LOADER = 20_000  # for a module that opens a library by its path
_MOST_CALLS = 3
DEEPEST_WHEN_SKIMMING = 12
TURNS_WHEN_SKIMMING = 200  # of all the loops inside one


class Allowance:
    def __init__(self, surroundings: Surroundings) -> None:
        self._library_names = surroundings.library_names
        self._steps: Counter[str] = Counter()  # by the name of the module that was being imported
        self._calls: Counter[ast.AST] = Counter()

    def spend(self, importing: Module, steps: int) -> None:
        self._steps[importing.name] += steps

    def _is_spent(self, importing: Module) -> bool:
        steps = self._steps[importing.name]
        if steps <= _STEPS_OF_A_MODULE:
            return False
        return steps > _STEPS_OF_A_LOADER or not importing.source.has_loader

    def admits(self, function: Function, arguments: Sequence[Value], importing: Module) -> bool:
        """Whether to follow one more call of a function."""
        if not self._is_spent(importing):
            return True
        for argument in arguments:
            if isinstance(argument, str) and argument.rpartition(".")[2] in self._library_names:
                return True
        self._calls[function.node] += 1
        if self._calls[function.node] > _MOST_CALLS:
            return False
        return bool(_MAY_LOAD.search(function.scope.module.source.words_of(function.node)))
