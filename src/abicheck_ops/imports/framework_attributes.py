"""Whether an installed framework has a dotted name, as `hasattr` would find after its import."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from abicheck_ops.files.root import Root
from abicheck_ops.imports.parsing import Source
from abicheck_ops.imports.surroundings import absolute_name

_MOST_HOPS = 12


class Attributes:
    """`is_in_native_code` says whether the framework's Python bindings hold a string."""

    def __init__(self, root: Root, site: str, is_in_native_code: Callable[[str], bool]) -> None:
        self._root = root
        self._site = site
        self._is_in_native_code = is_in_native_code

    def has(self, dotted: str) -> bool | None:
        """None if the files do not show it."""
        top, *names = dotted.split(".")
        return self._in_module(top, names, _MOST_HOPS)

    def _read(self, module: str) -> tuple[str, str] | None:
        """Its source, and the package that its relative imports start from."""
        path = f"{self._site}/{module.replace('.', '/')}"
        if self._root.is_file(f"{path}/__init__.py"):
            return self._root.read_text(f"{path}/__init__.py"), module
        if self._root.is_file(f"{path}.py"):
            return self._root.read_text(f"{path}.py"), module.rpartition(".")[0]
        return None

    def _in_module(self, module: str, names: Sequence[str], hops: int) -> bool | None:
        found = self._read(module)
        if not names or not hops:
            return True if found and not names else None
        if found is None:
            return self._unless_native(names[-1])
        (text, package), name = found, names[0]
        source, starred = Source(text), []
        for statement in reversed(list(_unconditional(source.statements or ()))):
            if isinstance(statement, ast.ImportFrom):
                origin = absolute_name("." * statement.level + (statement.module or ""), package)
                for alias in statement.names:
                    if name == (alias.asname or alias.name) and origin != module:
                        inner = self._in_module(origin, [alias.name, *names[1:]], hops - 1)
                        return inner if names[1:] else True
                    starred += [origin] if alias.name == "*" else []
            elif name in _defined_by(statement):
                return self._in_definition(source.definition(statement), names[1:], text)
        if self._read(f"{module}.{name}"):
            return self._in_module(f"{module}.{name}", names[1:], hops - 1)
        answers = {self._in_module(origin, names, hops - 1) for origin in starred}
        if True in answers:
            return True
        if None in answers or re.search(rf"\b{re.escape(name)}\b", text):
            return None
        return self._unless_native(name)

    def _in_definition(self, node: ast.AST | None, names: Sequence[str], text: str) -> bool | None:
        if not names:
            return True
        if not isinstance(node, ast.ClassDef) or names[1:]:
            return None
        if any(names[0] in _defined_by(statement) for statement in node.body):
            return True
        has_python_base = any("_C" not in ast.unparse(base) for base in node.bases)
        return None if has_python_base or names[0] in text else self._unless_native(names[0])

    def _unless_native(self, name: str) -> bool | None:
        """A name that the bindings hold may belong to any of their classes."""
        return None if self._is_in_native_code(name) else False


def _unconditional(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        yield statement
        if isinstance(statement, ast.With):
            yield from _unconditional(statement.body)


def _defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return [statement.name]
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    if isinstance(statement, ast.AnnAssign) and statement.value:
        return [getattr(statement.target, "id", "")]
    return []
