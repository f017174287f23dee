"""Follows the import of a package through its source, and lists what it attempts.

It goes into the package's own modules, and into each function that import-time
code calls.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from abicheck_ops.python.attempts import LOADERS, MODULE_NOT_FOUND, Attempt, Kind
from abicheck_ops.python.control_flow import RESULT, ControlFlow, TooLong
from abicheck_ops.python.expressions import absolute_name, external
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
    strings,
)

_DEEPEST_CALL = 8
_ANYWHERE = ast.Pass()


def follow_import(
    entries: Sequence[str],
    files: Mapping[str, str],
    extensions: Mapping[str, frozenset[str]],
    read: Callable[[str], str],
) -> dict[str, list[Attempt]]:
    """What importing each of `entries` attempts.

    `files` has the path of each Python module by its dotted name, and `extensions`
    has the extension modules, each with what catches a failure to import it.
    """
    importer = _Importer(files, extensions, read)
    found: dict[str, list[Attempt]] = {}
    for entry in entries:
        importer.attempts = found[entry] = []
        with suppress(TooLong, RecursionError):  # What was seen up to then still holds.
            importer.import_module(entry, _ANYWHERE)
    return found


class _Importer(ControlFlow):
    def __init__(
        self,
        files: Mapping[str, str],
        extensions: Mapping[str, frozenset[str]],
        read: Callable[[str], str],
    ) -> None:
        super().__init__()
        self._files = files
        self._extensions = extensions
        self._read = read
        self._tops = {name.partition(".")[0] for name in (*files, *extensions)}
        self._modules: dict[str, Scope] = {}
        self._escaping: dict[str, list[Attempt]] = {}  # from each module, to its importer
        self._calls: list[ast.AST] = []
        self._classes: dict[tuple[ast.AST, Scope], Scope | None] = {}

    # Modules

    def import_module(self, name: str, place: ast.AST) -> Value:
        if (top := name.partition(".")[0]) not in self._tops:
            self.attempts.append(Attempt(Kind.EXTERNAL, (top,), MODULE_NOT_FOUND, _ANYWHERE))
            return (External(name),)
        if parent := name.rpartition(".")[0]:
            self.import_module(parent, place)
        if name in self._extensions:
            self.attempts.append(Attempt(Kind.IMPORT, (name,), self._extensions[name], place))
        elif name in self._modules:
            # Python forgets a module whose import failed, so the next import fails again.
            self.attempts += self._escaping.get(name, ())
        elif name in self._files:
            self._run_module(name)
        return (Module(name),)

    def _run_module(self, name: str) -> None:
        scope = self._modules[name] = Scope(name, Source(self._read(self._files[name])))
        scope.package = self._package_of(name)
        scope.variables = {"__name__": (name,), "__package__": (scope.package,)}
        is_package = scope.package == name
        file = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        scope.variables["__file__"] = (Hint(f"*/{file}"),)
        start, calls, self._calls = len(self.attempts), self._calls, []
        self.run(scope.source.statements, scope)
        self._calls = calls
        self.attempts[start:] = attempts = list(dict.fromkeys(self.attempts[start:]))
        self._escaping[name] = [attempt for attempt in attempts if not attempt.is_guarded]

    def _package_of(self, module: str) -> str:
        return module if self._files[module].endswith("__init__.py") else module.rpartition(".")[0]

    def is_for_another_python(self, module: str) -> bool:
        return self._extensions.get(module) == MODULE_NOT_FOUND

    def _is_module(self, name: str) -> bool:
        return name in self._files or name in self._extensions

    def member(self, module: Module, name: str) -> Value:
        scope = self._modules.get(module.name)
        return (scope and scope.get(name)) or (Module(f"{module.name}.{name}"),)

    def _import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        name = absolute_name("." * node.level + (node.module or ""), scope.package)
        is_external = isinstance(self.import_module(name, node)[0], External)
        known = self._modules[name].variables if name in self._modules else {}
        for alias in node.names:
            if alias.name == "*":
                scope.variables.update({key: known[key] for key in known if key[0] != "_"})
                for listed in set(strings(known.get("__all__", ()))).difference(known):
                    self.import_module(f"{name}.{listed}", node)
                continue
            dotted = f"{name}.{alias.name}"
            if is_external:
                value = external(dotted)
            elif alias.name in known and known[alias.name] != (Module(dotted),):
                value = known[alias.name]
            elif "__getattr__" in known and not self._is_module(dotted):
                value = self._call_each(known["__getattr__"], [(alias.name,)], {})
            else:
                value = self.import_module(dotted, node)
            self.set_variable(alias.asname or alias.name, value, scope)

    # Variables and calls

    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            self.set_variable(target.id, value, scope)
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
                    earlier = owner.variables.get(target.attr, ()) if self._branching else ()
                    owner.variables[target.attr] = either(earlier, value)
                elif isinstance(owner, Module) and owner.name in self._modules:
                    variables = self._modules[owner.name].variables
                    variables[target.attr] = either(variables.get(target.attr, ()), value)

    def call(
        self, definition: Definition, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        bound = [(definition.instance,)] if definition.instance else []
        if definition.decorators and (wrappers := self._wrappers(definition)):
            return self._call_each(wrappers, [*bound, *arguments], keywords)
        outer = definition.scope
        node = outer.source.definition(definition.node)
        if node in self._calls or len(self._calls) == _DEEPEST_CALL:
            return UNKNOWN
        scope = Scope(outer.module, outer.source, outer)
        self._calls.append(node)
        if isinstance(node, ast.ClassDef):
            scope.variables[RESULT] = self._instantiate(definition, arguments, keywords)
        elif isinstance(node, (ast.FunctionDef, ast.Lambda)):
            self._bind(node.args, [*bound, *arguments], keywords, scope)
            self.run(node.body if isinstance(node.body, list) else [ast.Return(node.body)], scope)
        self._calls.pop()
        return scope.variables.get(RESULT, UNKNOWN)

    def _call_each(
        self, value: Value, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        own = (option for option in value if isinstance(option, Definition))
        return either(*(self.call(function, arguments, keywords) for function in own)) or UNKNOWN

    def _wrappers(self, definition: Definition) -> Value:
        """The functions that its outermost decorator puts in its place."""
        inner = definition._replace(instance=None, decorators=definition.decorators[1:])
        wrapped = self.call(definition.decorators[0], [(inner,)], {})
        return tuple(option for option in wrapped if isinstance(option, Definition))

    def class_members(self, definition: Definition) -> Scope | None:
        """With those that it inherits. None if the definition is not of a class."""
        outer, key = definition.scope, (definition.node, definition.scope)
        if key not in self._classes:
            self._classes[key] = None
            node = outer.source.definition(definition.node)
            if isinstance(node, ast.ClassDef):
                start, members = len(self.attempts), Scope(outer.module, outer.source, outer)
                bases = either(*(self.evaluate(base, outer) for base in reversed(node.bases)))
                for base in bases:
                    if inherited := isinstance(base, Definition) and self.class_members(base):
                        members.variables.update(inherited.variables)
                body = Scope(outer.module, outer.source, outer)
                body.is_class = True
                kinds = (ast.FunctionDef, ast.Assign, ast.AnnAssign)
                self.run(
                    [statement for statement in node.body if isinstance(statement, kinds)], body
                )
                del self.attempts[start:]  # They were made when the class was defined.
                members.variables.update(body.variables)
                body.variables = {}  # A method does not see the other members by their bare names.
                self._classes[key] = members
        return self._classes[key]

    def _instantiate(
        self, definition: Definition, given: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        members = self.class_members(definition)
        instance = Scope(definition.scope.module, definition.scope.source, definition.scope)
        instance.variables = dict(members.variables if members else {})
        self._call_each(instance.variables.get("__init__", ()), [(instance,), *given], keywords)
        return (instance,)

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
        if "" in keywords:  # `**options` may replace any default.
            scope.variables = {key: either(old, UNKNOWN) for key, old in scope.variables.items()}
        scope.variables.update(zip(names, given), **keywords)
        if parameters.vararg:
            scope.variables[parameters.vararg.arg] = (Items(tuple(given[len(names) :])),)

    # Statements

    def simple_statement(self, node: ast.stmt, scope: Scope) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                module, top = self.import_module(alias.name, node), alias.name.partition(".")[0]
                named = module if alias.asname else self.import_module(top, node)
                self.set_variable(alias.asname or top, named, scope)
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
        elif isinstance(node, ast.Assert):
            self.evaluate(node.test, scope)
        elif isinstance(node, ast.Global):
            scope.global_names.update(node.names)

    def _define(self, node: ast.FunctionDef | ast.ClassDef, scope: Scope) -> None:
        decorators = either(*(self.evaluate(decorator, scope) for decorator in node.decorator_list))
        own = tuple(option for option in decorators if isinstance(option, Definition))
        may_load = any(_may_load(name, scope) for name in scope.source.called_when_defined(node))
        body = scope.source.definition(node) if may_load else node
        if isinstance(body, ast.ClassDef):
            self.run(body.body, Scope(scope.module, scope.source, scope))
        self.set_variable(node.name, (Definition(node, scope, decorators=own),), scope)


def _may_load(called: str, scope: Scope) -> bool:
    """Whether a dotted name is a loader, or may lead into the package's own code."""
    known = scope.get(called.partition(".")[0]) or ()
    names = [called, *(option.name for option in known if isinstance(option, External))]
    is_own = any(isinstance(option, (Definition, Module, Scope)) for option in known)
    return is_own or any(name.rpartition(".")[2] in LOADERS for name in names)
