"""Follows the import of a package through its source, and returns what it does as a Reading."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from abicheck_ops.imports.conditions import (
    ALWAYS,
    NEVER,
    Condition,
    TooComplex,
    deep_stack,
    nodes_under,
    number_of,
)
from abicheck_ops.imports.interpreter.choices import ABOUT_LIBRARIES
from abicheck_ops.imports.interpreter.models import modules
from abicheck_ops.imports.interpreter.models.loaders import open_extension
from abicheck_ops.imports.interpreter.models.table import CONSTANTS, FUNCTIONS
from abicheck_ops.imports.interpreter.state import WORTH_KEEPING, Effect, Frame, State
from abicheck_ops.imports.interpreter.statements import Statements
from abicheck_ops.imports.interpreter.values import (
    UNBOUND,
    Error,
    External,
    Module,
    Record,
    Scope,
    Unknown,
    Value,
    list_of,
)
from abicheck_ops.imports.parsing import Source, parse
from abicheck_ops.imports.reading import (
    FRAMEWORKS,
    Ask,
    Death,
    Lost,
    Question,
    Reading,
    Step,
    Test,
    too_intricate,
)
from abicheck_ops.imports.surroundings import Form, Found, Surroundings, absolute_name

Effects = list[tuple[Condition, Effect]]
_LONGEST_QUOTE = 120
_MODELLED = {name.partition(".")[0] for name in (*FUNCTIONS, *CONSTANTS)}


def read_import(entries: Sequence[str], surroundings: Surroundings) -> Reading:
    """What importing each of these modules does, one after the other."""
    importer = _Importer(surroundings)
    effects: list[tuple[str, Condition, Effect]] = []
    with deep_stack():
        for entry in entries:
            effects += ((entry, *effect) for effect in importer.follow(entry))
        importer.logic.lift_limit()
        try:
            return _as_reading(importer, effects)
        except TooComplex:
            return too_intricate(entries[0])


class _Importer(Statements):
    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._replays: dict[str, Effects] = {}  # what each module does
        self._settled: set[str] = set()  # those that are surely imported, with no guard around
        self._unfinished: list[tuple[Condition, int, Effects]] = []

    def follow(self, entry: str) -> Effects:
        self.module = Module("__main__", Source(""))
        self.frame, self.effects, self.guards = Frame(self.module.scope), [], []
        self.here, self.context, self.dead, self.own_guards = ALWAYS, ALWAYS, NEVER, 0
        outermost = self.effects
        try:
            self.import_module(entry)
        except (TooComplex, RecursionError):
            return self._give_up(outermost, "which is too long or too intricate")
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            # Inspected code can hand a model values of any shape. The libraries are still judged.
            return self._give_up(outermost, "at code that it did not expect")
        return outermost

    def _give_up(self, outermost: Effects, why: str) -> Effects:
        """What was seen up to here still holds, unless a `try` that is still open may change it."""
        reason = f"it gave up in {self.frame.scope.module.name}, {why}"
        effects = list(outermost)
        for context, guards, unfinished in self._unfinished:
            if context != ALWAYS or guards:
                break
            effects += unfinished
        effects = [it for it in effects if not (isinstance(it[1], Error) and self.guard_for(it[1]))]
        self._unfinished.clear()
        return [*effects, (ALWAYS, Lost(NEVER, reason))]

    # Finding a module

    def import_module(self, name: str) -> Value:
        parent = name.rpartition(".")[0]
        if name in self._settled:
            return self.modules[name]
        package = self.import_module(parent) if parent else None
        if not self.here:
            return Unknown()
        if name not in self.modules:
            self._load(name, package)
        self._replay(name)
        return self.modules.get(name, External(name))

    def _load(self, name: str, package: Value) -> None:
        """Works out what the module is, and what importing it does."""
        top, files = name.partition(".")[0], self.surroundings
        if isinstance(package, External) or (not package and self._is_never_read(top)):
            self.modules[name] = External(name)
            if not package:
                with self._recording(name):
                    self._miss(name, self.logic.negate(self.is_installed(top)))
            return
        if package is not None and not isinstance(package, Module):
            self.modules[name] = Unknown(is_object=True)  # Native code makes its own submodules.
            return
        search_path = self.attribute(package, "__path__") if package else self.import_path
        folders, is_complete = modules.folders_of(self, search_path)
        found = files.find(name, folders)
        is_inside = package is not None and "__file__" in package.scope.variables
        if found is None:
            self._report_absent(name, package, folders, is_complete)
        elif found.form is Form.NAMESPACE:
            self._new_module(name, found, "")
        elif found.form is Form.BYTECODE or not (is_inside or self._is_followed(top, found)):
            self.modules[name] = External(name)
            if files.is_own(found.path) or (is_inside and found.form is Form.BYTECODE):
                self.lose(f"{name} has no source")
        elif found.form is Form.SOURCE:
            self._run_module(self._new_module(name, found, files.root.read_text(found.path)))
        else:
            self._load_extension(name, found)

    def _load_extension(self, name: str, found: Found) -> None:
        self.modules[name] = Unknown(is_object=True)
        files = self.surroundings
        is_deleted = not (files.environment.is_wheel or files.root.is_file(found.path))
        is_there = found.form is Form.EXTENSION and not is_deleted
        raises = "ImportError" if is_there else "ModuleNotFoundError"
        with self._recording(name):
            open_extension(self, found.path, raises, name)
            if found.folders:  # It is a package's `__init__`.
                package = self._new_module(name, found._replace(form=Form.SOURCE), "")
                package.is_open = True
                if files.is_own(found.path):
                    self.lose(f"the `__init__` of {name} is native code")

    def _is_never_read(self, top: str) -> bool:
        files = self.surroundings
        is_framework = top in FRAMEWORKS and top != files.files.top
        return is_framework or files.is_standard(top) is not False

    def _is_followed(self, top: str, found: Found) -> bool:
        return self.surroundings.is_own(found.path) or (
            top not in _MODELLED and self.surroundings.is_followed(found)
        )

    def _report_absent(
        self, name: str, package: Module | None, folders: Sequence[str], is_complete: bool
    ) -> None:
        """An absent module is not kept, since a change to the path may yet make it appear."""
        files = self.surroundings
        if package is None or "__file__" not in package.scope.variables:
            absent = self.logic.negate(self.is_installed(name))
            self._miss(name, absent if is_complete else self.ask_once(Ask.OTHER, f"import {name}"))
        elif not is_complete or not folders or self.has_import_hooks or package.is_open:
            if namesakes := files.library_names.get(name.rpartition(".")[2]):
                self.lose(f"it could not tell where {name} is imported from", namesakes)
            self._miss(name, self.ask_once(Ask.OTHER, f"import {name}"))
        elif files.is_own(package.scope.variables["__file__"]) and _looks_native(name):
            path = f"{folders[0]}/{name.rpartition('.')[2]}.so"
            self.modules[name] = Unknown(is_object=True)
            with self._recording(name):
                open_extension(self, path, "ModuleNotFoundError", name)
        else:
            self._miss(name, ALWAYS)

    def _not_found(self, name: str) -> Error:
        return self.error("ModuleNotFoundError", message=f"No module named '{name}'", name=name)

    def _miss(self, name: str, when: Condition) -> None:
        self.note_test(self.logic.negate(when), ast.Name(name), "{} is installed")
        self.fail(when, self._not_found(name))

    # Running a module

    def _new_module(self, name: str, found: Found, text: str) -> Module:
        module = self.modules[name] = Module(name, Source(text))
        variables = module.scope.variables
        variables["__name__"] = name
        variables["__package__"] = name if found.folders else name.rpartition(".")[0]
        if found.folders:
            variables["__path__"] = list_of(found.folders)
        if found.form is Form.SOURCE:
            variables["__file__"] = found.path
            variables["__spec__"] = Record({"name": name, "origin": found.path})
        return module

    @contextmanager
    def _recording(self, name: str, module: Module | None = None) -> Iterator[None]:
        """Keeps what happens inside, as seen from its own start, for `_replay`."""
        saved = self.here, self.dead, self.context, self.effects, self.own_guards
        outer = self.module, self.frame
        self.context = self.logic.both(self.here, self.context)
        self.here, self.dead, self.effects, self.own_guards = ALWAYS, NEVER, [], len(self.guards)
        if module:
            self.module, self.frame = module, Frame(module.scope)
        self._unfinished.append((self.context, self.own_guards, self.effects))
        yield
        self._unfinished.pop()
        self._replays[name] = list(dict.fromkeys(self.effects))
        self.here, self.dead, self.context, self.effects, self.own_guards = saved
        self.module, self.frame = outer

    def _run_module(self, module: Module) -> None:
        with self._recording(module.name, module):
            if module.source.statements is None:
                module.is_open = True
                self.lose(f"it could not parse {module.name}")
            else:
                self.run(module.source.statements, module.scope)

    def _replay(self, name: str) -> None:
        """Python forgets a module whose import failed, so the next import fails in the same way."""
        is_unguarded = self.here == ALWAYS and self.context == ALWAYS and not self.guards
        effects = self._replays.get(name, ())
        self.spend(len(effects) // 4)
        for when, effect in effects:
            if isinstance(effect, Error):
                self.fail(when, effect)
            elif reached := self.logic.both(when, self.here):
                self.effects.append((reached, effect))
        if is_unguarded and name in self.modules:
            self._settled.add(name)

    def run_file(self, name: str, path: str) -> Value:
        key = f"{name} in {path}"
        if key not in self.modules:
            text = self.surroundings.root.read_text(path)
            folder, _, file = path.rpartition("/")
            folders = (folder,) if file == "__init__.py" else ()
            module = self._new_module(key, Found(Form.SOURCE, path, folders), text)
            package = name if folders else name.rpartition(".")[0]
            module.scope.variables.update(__name__=name, __package__=package)
            if folders:  # Its relative imports go through this name.
                self.modules[name] = module
            self._run_module(module)
        self._replay(key)
        return self.modules[key]

    def run_text(self, text: str) -> None:
        self.run(parse(text) or (), self.frame.scope)

    # Import statements

    def run_import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            module = self.import_module(alias.name)
            if self.here:
                name = alias.asname or top
                value = module if alias.asname else self.modules.get(top, External(top))
                self.assign(scope.shared.get(name, scope), name, value)

    def run_import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        package = scope.module.scope.variables.get("__package__")
        anchor = package if isinstance(package, str) else scope.module.name
        module = self.import_module(absolute_name("." * node.level + (node.module or ""), anchor))
        for alias in node.names:
            if self.here and alias.name == "*":
                self._import_all(module, scope)
            elif self.here:
                name, value = alias.asname or alias.name, self._import_member(module, alias.name)
                if self.here:
                    self.assign(scope.shared.get(name, scope), name, value)

    def _import_member(self, module: Value, name: str) -> Value:
        if not isinstance(module, Module):
            if isinstance(module, External) and self.guards:
                self._may_lack(module, name)
            return self.attribute(module, name)
        variables, dotted = module.scope.variables, f"{module.name}.{name}"

        def import_unless_bound(option: Value) -> Value:
            is_bound = option is not UNBOUND and option is not self.modules.get(dotted, UNBOUND)
            return option if is_bound else self.import_module(dotted)

        if dotted in self.modules or modules.locate_in(self, module, dotted):
            return self.each(self.narrow(variables.get(name, UNBOUND)), import_unless_bound)
        if name in variables:
            return self.module_attribute(module, name, "ImportError")
        if self.may_have_more(module) or module.starred or "__path__" not in variables:
            return self.attribute(module, name)
        return self.import_module(dotted)

    def _may_lack(self, module: External, name: str) -> None:
        """A guarded import from a framework is often a test of what its release has."""
        if module.name.partition(".")[0] in FRAMEWORKS and len(self.guards) > self.own_guards:
            has_it = self.has_attribute(module, name)
            self.note_test(has_it, ast.Name(f"{module.name}.{name}"), "{} exists")
            self.fail(self.logic.negate(has_it), self.error("ImportError", message=Unknown()))

    def _import_all(self, module: Value, scope: Scope) -> None:
        if not isinstance(module, Module):
            scope.module.is_open = True
            scope.module.starred += [module.name] if isinstance(module, External) else []
            return
        variables = module.scope.variables
        names = self.sequence(variables.get("__all__"))
        if names is None or not all(isinstance(name, str) for name in names):
            names = [name for name in variables if not name.startswith("_")]
            scope.module.starred += module.starred
        scope.module.is_open |= self.may_have_more(module)
        self.spend(len(names) // 8)
        for name in names:
            value = variables[name] if name in variables else self._import_member(module, name)
            if self.here:
                self.assign(scope, name, value)


def _looks_native(name: str) -> bool:
    """Whether a module that a package lacks has the kind of name that extension modules have."""
    last = name.rpartition(".")[2]
    is_private = last.startswith(("_", "lib")) and not last.startswith("__")
    return (is_private and "version" not in last) or last.endswith(("_ext", "_cuda", "_cpp"))


def _as_reading(state: State, effects: Sequence[tuple[str, Condition, Effect]]) -> Reading:
    """Keeps only what bears on a library, with just the nodes and questions that it needs."""
    logic = state.logic
    steps: list[tuple[str, Step]] = []
    for entry, when, effect in effects:
        if not isinstance(effect, Error):
            steps.append((entry, effect._replace(when=when)))
            continue
        if not logic.tags[when] & ABOUT_LIBRARIES:  # Then it counts only where it is certain.
            when = logic.whatever(when, Ask.OTHER | Ask.HARDWARE | Ask.GPU)
        if logic.tags[when] & WORTH_KEEPING:
            steps.append(
                (entry, Death(when, effect.module, effect.classes[0], effect.is_deliberate))
            )
    steps = list(dict.fromkeys(steps))
    used = nodes_under(logic.nodes, (step.when for _, step in steps))
    tests = _tests_worth_quoting(state, {logic.nodes[node][0] for node in used})
    used |= nodes_under(logic.nodes, (test.when for test in tests))

    variables = {number_of(logic.nodes[node][0]) for node in used}
    numbers = {variable: number for number, variable in enumerate(sorted(variables))}
    places = {node: place for place, node in enumerate([NEVER, ALWAYS, *sorted(used)])}
    nodes = [(-1, NEVER, NEVER), (-1, ALWAYS, ALWAYS)]
    for variable, if_false, if_true in map(logic.nodes.__getitem__, sorted(used)):
        nodes.append((numbers[number_of(variable)], places[if_false], places[if_true]))
    return Reading(
        [_without_private_detail(state.questions[variable]) for variable in numbers],
        nodes,
        [(entry, step._replace(when=places[step.when])) for entry, step in steps],
        [test._replace(when=places[test.when]) for test in tests],
    )


def _without_private_detail(question: Question) -> Question:
    """What told one open question from another, such as a path, is of no further use."""
    return Question(Ask.OTHER) if question.ask == Ask.OTHER else question


def _tests_worth_quoting(state: State, variables: set[int]) -> list[Test]:
    """Those that ask nothing but what these variables stand for."""
    nodes, is_within = state.logic.nodes, [True, True]
    for variable, if_false, if_true in nodes[2:]:  # A node comes after those that it is made of.
        is_within.append(variable in variables and is_within[if_false] and is_within[if_true])
    tests: dict[Condition, Test] = {}
    for when, words, node, module in state.tests:
        is_open = state.logic.tags[when] & ~(Ask.FAILS | Ask.NO_OPERATOR | Ask.FRAMEWORK)
        if is_within[when] and is_open and when not in tests:
            quote = " ".join(ast.unparse(node).split())
            quote = quote if len(quote) <= _LONGEST_QUOTE else f"{quote[:_LONGEST_QUOTE]}..."
            tests[when] = Test(when, words.format(quote), module)
    return list(tests.values())
