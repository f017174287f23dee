"""Follows the import of a package through its source, and lists what it attempts.

It goes into the package's own modules, and into each function that import-time
code calls. It takes both branches of any `if` that it cannot settle.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from abicheck_ops.python.attempts import (
    IMPORT_ERROR,
    MODULE_NOT_FOUND,
    Attempt,
    Kind,
    catches,
    through_try,
)
from abicheck_ops.python.expressions import Evaluator
from abicheck_ops.python.parsing import Source
from abicheck_ops.python.values import (
    UNKNOWN,
    Definition,
    External,
    Hint,
    Items,
    Module,
    Scope,
    Value,
    either,
    elements,
)

_MOST_STATEMENTS = 300_000
_DEEPEST_CALL = 8
_RESULT = "<result>"
_ANYWHERE = ast.Pass()


class _TooLong(Exception):
    """The import has more statements than any real one."""


def follow_import(
    entries: Sequence[str],
    files: Mapping[str, str],
    extensions: Collection[str],
    read: Callable[[str], str],
) -> dict[str, list[Attempt]]:
    """What importing each of `entries` attempts.

    `files` has the path of each Python module by its dotted name, and `extensions`
    has the names of the extension modules.
    """
    importer = _Importer(files, extensions, read)
    found: dict[str, list[Attempt]] = {}
    for entry in entries:
        importer.attempts = found[entry] = []
        with suppress(_TooLong, RecursionError):  # What was seen up to then still holds.
            importer.import_module(entry, _ANYWHERE)
    return found


class _Importer(Evaluator):
    def __init__(
        self, files: Mapping[str, str], extensions: Collection[str], read: Callable[[str], str]
    ) -> None:
        super().__init__()
        self._files = files
        self._extensions = extensions
        self._read = read
        self._tops = {name.partition(".")[0] for name in (*files, *extensions)}
        self._modules: dict[str, Scope] = {}
        self._escaping: dict[str, list[Attempt]] = {}  # from each module, to its importer
        self._calls: list[ast.AST] = []
        self._branching: list[Scope] = []  # the scopes in which a branch is being taken
        self._statements = 0

    # Modules

    def import_module(self, name: str, place: ast.AST) -> Value:
        if (top := name.partition(".")[0]) not in self._tops:
            self.attempts.append(Attempt(Kind.EXTERNAL, (top,), MODULE_NOT_FOUND, _ANYWHERE))
            return (External(name),)
        if parent := name.rpartition(".")[0]:
            self.import_module(parent, place)
        if name in self._extensions:
            self.attempts.append(Attempt(Kind.IMPORT, (name,), IMPORT_ERROR, place))
        elif name in self._modules:
            # Python forgets a module whose import failed, so the next import fails again.
            self.attempts += self._escaping.get(name, ())
        elif name in self._files:
            self._run_module(name)
        return (Module(name),)

    def _run_module(self, name: str) -> None:
        scope = self._modules[name] = Scope(name, Source(self._read(self._files[name])))
        scope.variables = {"__name__": (name,), "__package__": (self._package_of(name),)}
        is_package = self._package_of(name) == name
        file = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        scope.variables["__file__"] = (Hint(f"*/{file}"),)
        start, calls, self._calls = len(self.attempts), self._calls, []
        self._run(scope.source.statements, scope)
        self._calls = calls
        self.attempts[start:] = attempts = list(dict.fromkeys(self.attempts[start:]))
        self._escaping[name] = [attempt for attempt in attempts if not attempt.is_guarded]

    def _package_of(self, module: str) -> str:
        return module if self._files[module].endswith("__init__.py") else module.rpartition(".")[0]

    def member(self, module: Module, name: str) -> Value:
        scope = self._modules.get(module.name)
        return (scope and scope.get(name)) or (Module(f"{module.name}.{name}"),)

    def _import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        name = node.module or ""
        if node.level:
            anchor = self._package_of(scope.module).rsplit(".", node.level - 1)[0]
            name = f"{anchor}.{name}".strip(".")
        is_external = isinstance(self.import_module(name, node)[0], External)
        known = self._modules[name].variables if name in self._modules else {}
        for alias in node.names:
            if alias.name == "*":
                scope.variables.update({key: known[key] for key in known if key[0] != "_"})
                continue
            dotted = f"{name}.{alias.name}"
            if is_external:
                value: Value = (External(dotted),)
            elif alias.name in known and known[alias.name] != (Module(dotted),):
                value = known[alias.name]
            else:
                value = self.import_module(dotted, node)
            self._set(alias.asname or alias.name, value, scope)

    # Variables and calls

    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            self._set(target.id, value, scope)
        elif isinstance(target, (ast.Tuple, ast.List)):
            items = value[0].values if len(value) == 1 and isinstance(value[0], Items) else ()
            for place, part in enumerate(target.elts):
                fits = len(items) == len(target.elts)
                self.assign(
                    part, items[place] if fits else either(UNKNOWN, *elements(value)), scope
                )
        elif isinstance(target, ast.Attribute):
            for owner in self.evaluate(target.value, scope):
                if isinstance(owner, Scope):
                    owner.variables[target.attr] = value

    def _set(self, name: str, value: Value, scope: Scope) -> None:
        earlier = scope.variables.get(name, ()) if scope in self._branching else ()
        scope.variables[name] = either(earlier, value) if earlier else value

    def call(
        self, definition: Definition, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        outer = definition.scope
        node = outer.source.definition(definition.node)
        if node in self._calls or len(self._calls) == _DEEPEST_CALL:
            return UNKNOWN
        scope = Scope(outer.module, outer.source, outer)
        self._calls.append(node)
        if isinstance(node, ast.ClassDef):
            self._instantiate(node, scope, arguments, keywords)
        elif isinstance(node, (ast.FunctionDef, ast.Lambda)):
            bound = [(definition.instance,)] if definition.instance else []
            self._bind(node.args, [*bound, *arguments], keywords, scope)
            self._run(node.body if isinstance(node.body, list) else [ast.Return(node.body)], scope)
        self._calls.pop()
        return scope.variables.get(_RESULT, UNKNOWN)

    def _instantiate(
        self, node: ast.ClassDef, scope: Scope, given: Sequence[Value], keywords: dict[str, Value]
    ) -> None:
        members = (ast.FunctionDef, ast.Assign, ast.AnnAssign)
        start = len(self.attempts)
        self._run([statement for statement in node.body if isinstance(statement, members)], scope)
        del self.attempts[start:]  # The body's attempts were made when the class was defined.
        instance = Scope(scope.module, scope.source, scope)
        instance.variables, scope.variables = scope.variables, {_RESULT: (instance,)}
        for initializer in instance.variables.get("__init__", ()):
            if isinstance(initializer, Definition):
                self.call(initializer._replace(instance=instance), given, keywords)

    def _bind(
        self,
        parameters: ast.arguments,
        given: list[Value],
        keywords: dict[str, Value],
        scope: Scope,
    ) -> None:
        names = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
        defaults: dict[str, ast.expr | None] = dict.fromkeys(names)
        defaults.update(zip(reversed(names), reversed(parameters.defaults)))
        defaults.update(zip((only.arg for only in parameters.kwonlyargs), parameters.kw_defaults))
        scope.variables = {name: self.evaluate(node, scope) for name, node in defaults.items()}
        scope.variables.update(zip(names, given), **keywords)
        if parameters.vararg:
            scope.variables[parameters.vararg.arg] = (Items(tuple(given[len(names) :])),)

    # Statements

    def _run(
        self, block: Sequence[ast.stmt], scope: Scope, then_raises: ast.Raise | None = None
    ) -> bool:
        """Returns whether the block surely ends its function. `then_raises` follows the block."""
        last = block[-1] if block else None
        then_raises = last if isinstance(last, ast.Raise) else then_raises
        may_have_left = None  # how many attempts there were when a branch first returned
        for statement in block:
            self._statements += 1
            if self._statements > _MOST_STATEMENTS:
                raise _TooLong
            has_left = self._statement(statement, scope, then_raises)
            if may_have_left is not None:
                self._drop_operators(may_have_left)
            elif _RESULT in scope.variables:
                may_have_left = len(self.attempts)
            if has_left:
                return True
        return False

    def _statement(self, node: ast.stmt, scope: Scope, then_raises: ast.Raise | None) -> bool:
        if isinstance(node, ast.Import):
            for alias in node.names:
                module, top = self.import_module(alias.name, node), alias.name.partition(".")[0]
                named = module if alias.asname else self.import_module(top, node)
                self._set(alias.asname or top, named, scope)
        elif isinstance(node, ast.ImportFrom):
            self._import_from(node, scope)
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            self._define(node, scope)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            value = self.evaluate(node.value, scope)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self.assign(target, value, scope)
        elif isinstance(node, ast.AugAssign):
            combined = ast.BinOp(node.target, node.op, node.value)
            self.assign(node.target, self.evaluate(combined, scope), scope)
        elif isinstance(node, ast.Expr):
            self.evaluate(node.value, scope)
        elif isinstance(node, ast.Return):
            value = self.evaluate(node.value, scope)
            scope.variables[_RESULT] = either(scope.variables.get(_RESULT, ()), value)
        elif isinstance(node, ast.If):
            return self._if(node, scope, then_raises)
        elif isinstance(node, ast.For):
            self._loop(node, scope, then_raises)
        elif isinstance(node, ast.While):
            self._branch(node.body, scope, then_raises)
        elif isinstance(node, ast.With):
            return self._with(node, scope, then_raises)
        elif isinstance(node, ast.Try):
            self._try(node, scope, then_raises)
        return isinstance(node, (ast.Return, ast.Raise))

    def _define(self, node: ast.FunctionDef | ast.ClassDef, scope: Scope) -> None:
        for decorator in node.decorator_list:
            self.evaluate(decorator, scope)
        if isinstance(node, ast.ClassDef):
            self._run(node.body, Scope(scope.module, scope.source, scope))
        self._set(node.name, (Definition(node, scope),), scope)

    def _if(self, node: ast.If, scope: Scope, then_raises: ast.Raise | None) -> bool:
        truth = self.truth(node.test, scope)
        if truth is not None:
            return self._run(node.body if truth else node.orelse, scope, then_raises)
        ends = [self._branch(block, scope, then_raises) for block in (node.body, node.orelse)]
        return all(ends)

    def _branch(self, block: list[ast.stmt], scope: Scope, then_raises: ast.Raise | None) -> bool:
        """Runs a block that may be skipped."""
        start = len(self.attempts)
        self._branching.append(scope)
        ends = self._run(block, scope, then_raises)
        self._branching.pop()
        self._drop_operators(start)
        return ends

    def _drop_operators(self, start: int) -> None:
        """A test before the use of an operator is most often a test that its library loaded."""
        rest = self.attempts[start:]
        self.attempts[start:] = [attempt for attempt in rest if attempt.kind is not Kind.OPERATOR]

    def _loop(self, node: ast.For, scope: Scope, then_raises: ast.Raise | None) -> None:
        otherwise = node.orelse[-1] if node.orelse else None
        then_raises = otherwise if isinstance(otherwise, ast.Raise) else then_raises
        for element in elements(self.evaluate(node.iter, scope)):
            self.assign(node.target, element, scope)
            self._branch(node.body, scope, then_raises)

    def _with(self, node: ast.With, scope: Scope, then_raises: ast.Raise | None) -> bool:
        suppressed: list[ast.expr] = []
        for item in node.items:
            manager = item.context_expr
            if isinstance(manager, ast.Call) and ast.unparse(manager.func).endswith("suppress"):
                suppressed += manager.args
            value = self.evaluate(manager, scope)
            if item.optional_vars:
                self.assign(item.optional_vars, value, scope)
        start = len(self.attempts)
        ends = self._run(node.body, scope, then_raises)
        self.attempts[start:] = [
            made._replace(caught_by=frozenset())
            if suppressed and catches(suppressed, made)
            else made
            for made in self.attempts[start:]
        ]
        return ends and not suppressed

    def _try(self, node: ast.Try, scope: Scope, then_raises: ast.Raise | None) -> None:
        start = len(self.attempts)
        self._run(node.body, scope)
        tried = tuple(made for made in self.attempts[start:] if made.can_lack_library)
        # A later `raise` is about this `try` only if success leaves before reaching it.
        inside = (part for statement in (*node.body, *node.orelse) for part in ast.walk(statement))
        if then_raises and not any(isinstance(part, (ast.Return, ast.Break)) for part in inside):
            then_raises = None
        self.attempts[start:] = [through_try(a, node, then_raises) for a in self.attempts[start:]]

        for handler in node.handlers:
            start = len(self.attempts)
            self._branch(handler.body, scope, None)
            # If the body loads nothing, nothing that abicheck knows of leads to the handler.
            self.attempts[start:] = [
                made._replace(after=tried) if tried else made._replace(caught_by=frozenset())
                for made in self.attempts[start:]
            ]
        self._branch(node.orelse, scope, None)
        self._run(node.finalbody, scope)
