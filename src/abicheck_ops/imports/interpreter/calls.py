"""Calls of functions and classes, and loops over values."""

from __future__ import annotations

import ast
import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abicheck_ops.imports.conditions import ALWAYS
from abicheck_ops.imports.interpreter.choices import options_of
from abicheck_ops.imports.interpreter.models.table import (
    TAKING_EITHER,
    Call,
    model_for,
)
from abicheck_ops.imports.interpreter.skimming import (
    DEEPEST_WHEN_SKIMMING,
    TURNS_WHEN_SKIMMING,
    Allowance,
)
from abicheck_ops.imports.interpreter.state import Frame, State, lineage
from abicheck_ops.imports.interpreter.values import (
    HOLE,
    UNBOUND,
    Class,
    Either,
    Error,
    External,
    Function,
    Instance,
    Items,
    Lazy,
    Manager,
    Module,
    Native,
    Record,
    Scope,
    Table,
    Unknown,
    Value,
    Visit,
    is_plain,
    subject_of,
    text_of,
)
from abicheck_ops.imports.reading import FRAMEWORKS, Ask
from abicheck_ops.imports.surroundings import Surroundings

_DEEPEST_CALL = 64
_MOST_TURNS = 4000  # of all the loops inside one
_ERROR_NAMES = ("Error", "Exception", "Warning", "Exit", "Interrupt", "StopIteration")

# These neither raise, nor change what they are given, nor load anything.
_HARMLESS = re.compile(
    r"(logging|warnings|traceback|typing|time|textwrap|threading\.R?Lock)\b.*|print|id|type|object"
    r"|(.*\.)?(debug|info|warn|warning|error|exception|critical|log)(_once)?"
)
_WRITES_FILES = re.compile(
    r"subprocess\..*|os\.(system|symlink|link|rename|replace)|shutil\.(copy|move|unpack).*"
    r"|.*\.(extractall|urlretrieve|write_bytes|write_text|symlink_to|cpp_extension\.load.*)"
)
_ABOUT_HARDWARE = re.compile(r"torch\.(cuda|xpu|mps|mtia|accelerator)\.|pynvml\.|cpuinfo\.")
_MAY_LOAD = re.compile(r"(?<![a-z])load|DLL|dlopen|Library")
# These methods only look at what they are given.
_LOOKING = re.compile(r".*\.(get|add|append|startswith|endswith|join|format|match|search|replace)")


class Calls(State):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self.turns_left = _MOST_TURNS
        self._loops = 0
        self._active: list[ast.AST] = []
        self._is_generator: dict[ast.AST, bool] = {}
        self._allowance = Allowance(surroundings) if surroundings.files.is_plain else None

    def spend(self, steps: int = 1) -> None:
        super().spend(steps)
        if self._allowance:
            self._allowance.spend(self.module, steps)

    @property
    def is_too_unsure(self) -> bool:
        """Whether a skimmed function is no longer worth following."""
        if self._allowance is None or self.logic.depth[self.here] <= DEEPEST_WHEN_SKIMMING:
            return False
        return self.frame.scope is not self.module.scope and self.frame.scope.owner is None

    @abstractmethod
    def evaluate(self, node: ast.AST | None, scope: Scope) -> Value: ...

    @abstractmethod
    def run(self, block: Sequence[ast.stmt], scope: Scope) -> None: ...

    # Calls

    def call(self, callee: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """The keyword `**` stands for further arguments that are not known."""
        if isinstance(callee, Function):
            return self._call_function(callee, [*callee.bound, *arguments], keywords)
        if isinstance(callee, External):
            return self.call_external(callee.name, arguments, keywords)
        if isinstance(callee, Native):
            return callee.run(arguments, keywords)
        if isinstance(callee, Either):
            place = self.place

            def call_option(option: Value) -> Value:
                self.place = place
                return self.call(option, list(map(self.narrow, arguments)), keywords)

            return self.each(callee, call_option)
        if isinstance(callee, Class):
            return self._instantiate(callee, arguments, keywords)
        if isinstance(callee, Instance) and (method := self.method(callee, "__call__")):
            return self.call(method, arguments, keywords)
        name = getattr(self.place, "func", None)
        result = _call_unread(
            self, f".{getattr(name, 'attr', '')}", [*arguments, *keywords.values()]
        )
        return Unknown(ask=callee.ask) if subject_of([callee]) is not Ask.OTHER else result

    def call_external(self, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        model, place = model_for(name), self.place
        if model is None and name.endswith(_ERROR_NAMES):
            message = arguments[0] if arguments else ""
            return self.error(name.rpartition(".")[2], message=message, **_fields(keywords))
        if model is None:
            return _call_unread(self, name, [*arguments, *keywords.values()])

        if model in TAKING_EITHER:
            return model(Call(self, name, arguments, keywords))

        def call_model(*options: Value) -> Value:
            self.place, count = place, len(arguments)
            return model(Call(self, name, options[:count], dict(zip(keywords, options[count:]))))

        return self.each_of([*arguments, *keywords.values()], call_model)

    def _call_function(
        self, function: Function, arguments: list[Value], keywords: dict[str, Value]
    ) -> Value:
        module = function.scope.module
        if self._allowance and not self._allowance.admits(function, arguments, self.module):
            self.run_unread_code()
            return Unknown()
        node = module.source.definition(function.node)
        if not isinstance(node, (ast.FunctionDef, ast.Lambda)):
            self.lose(f"it could not parse a function of {module.name}")
            return Unknown()
        if self._active.count(node) > 1 and not all(map(is_plain, arguments)):
            return Unknown()  # What ends this recursion is not known, and its body has been read.
        if len(self._active) >= _DEEPEST_CALL:
            self.lose(f"the calls in {module.name} go too deep")
            return Unknown()
        scope = Scope(module, function.scope, self.here)
        self._bind(function, node.args, arguments, keywords, scope)
        if self._yields(node, module):
            kind = Manager if function.is_manager else Lazy
            return kind(lambda visit: self._run_body(node, scope, visit))
        if function.wrapper is None:
            return self._run_body(node, scope)
        self.place = function.wrapper
        self.perhaps_guarded(lambda: self._run_body(node, scope))
        return Unknown()

    def _yields(self, node: ast.AST, module: Module) -> bool:
        if node not in self._is_generator:
            inner = own_nodes(node) if module.source.has_word("yield") else ()
            self._is_generator[node] = any(
                isinstance(it, (ast.Yield, ast.YieldFrom)) for it in inner
            )
        return self._is_generator[node]

    def _run_body(
        self, node: ast.FunctionDef | ast.Lambda, scope: Scope, on_yield: Visit | None = None
    ) -> Value:
        caller, frame, start = self.frame, Frame(scope), self.here

        def in_caller(item: Value) -> None:
            """The loop that takes a generator's items runs as part of its own function."""
            assert on_yield is not None
            self.frame, depth = caller, self._active.pop()
            on_yield(item)
            self.frame = frame
            self._active.append(depth)

        frame.on_yield = in_caller if on_yield else None
        self.callers.append(caller)
        self._active.append(node)
        self.frame = frame
        if isinstance(node, ast.Lambda):
            result = self.evaluate(node.body, scope)
        else:
            self.run(node.body, scope)
            # A `return` in `finally` replaces an earlier one, so the last comes first.
            result = self.relative([*reversed(frame.results), (self.here, None)], start)
            self.here = self.logic.either(self.here, frame.returned)
        self._active.pop()
        self.frame = self.callers.pop()
        return result

    def _bind(
        self,
        function: Function,
        parameters: ast.arguments,
        given: list[Value],
        keywords: dict[str, Value],
        scope: Scope,
    ) -> None:
        names = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
        defaults: dict[str, ast.expr | None] = dict.fromkeys(names)
        defaults.update(zip(reversed(names), reversed(parameters.defaults)))
        defaults.update(zip((only.arg for only in parameters.kwonlyargs), parameters.kw_defaults))
        passed = {**keywords, **dict(zip(names, given))}
        for name, default in defaults.items():
            if name in passed:
                scope.variables[name] = passed[name]
            elif default is None or "**" in keywords:
                scope.variables[name] = Unknown()
            elif default in function.defaults:
                scope.variables[name] = function.defaults[default]
            else:
                scope.variables[name] = self.evaluate(default, function.scope)
        is_open = "**" in keywords
        if parameters.vararg:
            rest = tuple(given[len(names) :])
            scope.variables[parameters.vararg.arg] = Unknown() if is_open else rest
        if parameters.kwarg:
            others = {name: keywords[name] for name in keywords if name not in (*defaults, "**")}
            scope.variables[parameters.kwarg.arg] = Table(dict(others.items()), is_open)

    # Classes

    def members(self, owner: Class) -> Scope:
        """Runs the body of a class, if its definition did not. That was seen to load nothing."""
        if owner.members is None:
            saved = self.here, self.dead, self.effects, self.guards, self.own_guards
            self.here, self.effects, self.guards, self.own_guards = ALWAYS, [], [], 0
            self.run_class_body(owner)
            self.here, self.dead, self.effects, self.guards, self.own_guards = saved
        assert owner.members is not None
        return owner.members

    def run_class_body(self, owner: Class) -> None:
        outer = owner.scope
        members = owner.members = Scope(outer.module, outer, self.here)
        members.owner = owner
        node = outer.module.source.definition(owner.node)
        if not isinstance(node, ast.ClassDef):
            owner.bases = [Unknown()]
            self.lose(f"it could not parse a class of {outer.module.name}")
            return
        caller, self.frame = self.frame, Frame(members)
        owner.bases = [self.evaluate(base, outer) for base in node.bases]
        for statement in node.body:
            if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                owner.fields.append(statement.target.id)
        self.run(node.body, members)
        self.frame = caller

    def ancestry(self, owner: Class) -> list[Value]:
        """The class and all its bases, nearest first."""
        found: list[Value] = [owner]
        for ancestor in found:
            if isinstance(ancestor, Class):
                self.members(ancestor)
                found += [base for base in ancestor.bases if all(base is not it for it in found)]
        return found

    def class_member(self, owner: Class, name: str, skipped: int = 0) -> Value:
        for ancestor in self.ancestry(owner)[skipped:]:
            if isinstance(ancestor, Class) and name in self.members(ancestor).variables:
                return self.narrow(self.members(ancestor).variables[name])
        return UNBOUND

    def method(self, instance: Instance, name: str) -> Value | None:
        member = self.class_member(instance.owner, name)
        return None if member is UNBOUND else self.bound(member, instance)

    def bound(self, member: Value, receiver: Instance | Class) -> Value:
        """A function of a class is a method, and a property is called by being looked up."""

        def bind(option: Value) -> Value:
            if not isinstance(option, Function) or option.kind == "staticmethod" or option.bound:
                return Unknown() if option is UNBOUND else option
            if option.kind == "classmethod":
                return replace(option, bound=(class_of(receiver),))
            if isinstance(receiver, Class):
                return Unknown() if option.kind == "property" else option
            method = replace(option, bound=(receiver,))
            return self.call(method, [], {}) if option.kind == "property" else method

        return self.each(member, bind)

    def _instantiate(
        self, owner: Class, arguments: list[Value], keywords: dict[str, Value]
    ) -> Value:
        ancestry = self.ancestry(owner)
        names = [it.name.rpartition(".")[2] for it in ancestry if isinstance(it, (Class, External))]
        if any(name.endswith(_ERROR_NAMES) for name in names[1:]):
            return Error(lineage(names), self.frame.scope.module.name, Unknown())
        if "Enum" in "".join(names[1:]) or self.class_member(owner, "__new__") is not UNBOUND:
            return Unknown()
        instance = Instance(owner, Scope(owner.scope.module, None, self.here))
        if initialiser := self.method(instance, "__init__"):
            self.call(initialiser, arguments, keywords)
            return instance
        # It may be a dataclass or a named tuple.
        variables = instance.scope.variables
        variables.update(zip(owner.fields, arguments), **keywords)
        if "NamedTuple" in names:
            fields = {name: self.attribute(instance, name) for name in owner.fields}
            return Record(fields, tuple(fields.values()))
        if finish := self.method(instance, "__post_init__"):
            self.call(finish, [], {})
        return instance

    # Loops

    def iterate(self, iterable: Value, visit: Visit) -> None:
        if not self._loops:
            self.turns_left = TURNS_WHEN_SKIMMING if self._allowance else _MOST_TURNS
        self._loops += 1
        self.each(iterable, lambda option: self._iterate(option, visit))
        self._loops -= 1

    def _iterate(self, iterable: Value, visit: Visit) -> None:
        if isinstance(iterable, Lazy):
            iterable.run(visit)
            return
        entries, is_open = [], True
        if isinstance(iterable, (Items, Table)):
            entries, is_open = self.entries_of(iterable), iterable.is_open
        elif isinstance(iterable, str):
            entries, is_open = [(ALWAYS, character) for character in iterable], False
        elif (items := self.sequence(iterable)) is not None:
            entries, is_open = [(ALWAYS, item) for item in items], False
        for when, item in entries:
            if not self.here:
                return
            if self.turns_left <= 0:  # The rest is taken as one item that is not known.
                is_open = True
                break
            self.turns_left -= 1
            self.spend()
            self.under(when, lambda item=item: visit(self.narrow(item)))  # type: ignore[misc]
        if is_open and self.here:
            self.open_loops += 1
            has_more = (
                self.truth(iterable) if isinstance(iterable, Unknown) else self.ask(Ask.OTHER)
            )
            if has_more == ALWAYS:
                has_more = self.ask(Ask.OTHER)
            self.under(has_more, lambda: visit(Unknown(ask=subject_of([iterable]))))


def class_of(value: Instance | Class) -> Class:
    return value.owner if isinstance(value, Instance) else value


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes under this one, without those of the functions and classes that it defines."""
    waiting = list(ast.iter_child_nodes(node))
    while waiting:
        yield (child := waiting.pop())
        if not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)):
            waiting += ast.iter_child_nodes(child)


def _fields(keywords: dict[str, Value]) -> dict[str, Value]:
    return {name: keywords[name] for name in ("name", "path") if name in keywords}


# A call of code that is neither read nor modelled


def _call_unread(state: State, name: str, arguments: Sequence[Value]) -> Value:
    """`name` is the callee's dotted name, or as much of its end as is known."""
    if _HARMLESS.fullmatch(name):
        return Unknown()
    top, files = name.partition(".")[0], state.surroundings
    is_standard = bool(top) and ("." not in name or files.is_standard(top))
    given = list(_inside(arguments))
    for value in given:
        if isinstance(value, (Items, Table)) and not is_standard:
            value.is_open = True
    state.has_written |= bool(_WRITES_FILES.fullmatch(name))
    if not (is_standard or _LOOKING.fullmatch(name)) and (
        libraries := _libraries_among(state, name, given)
    ):
        module = state.frame.scope.module.name
        callee = name.lstrip(".") or "other code"
        state.lose(f"{module} hands it to {callee}, which abicheck does not read", libraries)
    if top not in FRAMEWORKS and top != "atexit":
        for value in given:
            if isinstance(value, Function):
                _call_back(state, value)
    state.run_unread_code()
    return Unknown(ask=Ask.HARDWARE if _ABOUT_HARDWARE.match(name) else subject_of(given))


def _inside(values: Sequence[Value], depth: int = 2) -> Iterator[Value]:
    """The options of each value, and the items of those."""
    for value in values:
        for _, option in options_of(value):
            yield option
            if depth and isinstance(option, Items):
                yield from _inside([item for _, item in option.entries[:100]], depth - 1)
            elif depth and isinstance(option, tuple):
                yield from _inside(option[:100], depth - 1)


def _libraries_among(state: State, callee: str, values: Sequence[Value]) -> list[str]:
    """The package's libraries that these values name, as far as the callee could load them."""
    files = state.surroundings
    libraries: list[str] = []
    is_loader = "load" in callee.rpartition(".")[2].lower()
    for text in map(text_of, values):
        name = os.path.basename(text)
        if HOLE not in name and (".so" in name or is_loader):
            libraries += files.library_names.get(name, ())
        if is_loader and text.startswith("/"):
            folder = os.path.dirname(text) if text.endswith(".py") else text
            prefix = f"{os.path.normpath(folder)}/"
            libraries += (it for path, it in files.libraries.items() if path.startswith(prefix))
    return list(dict.fromkeys(libraries))


def _call_back(state: State, function: Function) -> None:
    """The callee may call a function that it is given, and may catch what that raises."""
    if _MAY_LOAD.search(function.scope.module.source.words_of(function.node)):
        is_called = state.ask(Ask.OTHER)
        state.note_test(is_called, state.place, "`{}` calls it, and lets it fail")
        state.under(is_called, lambda: state.call(function, [], {"**": Unknown()}))
