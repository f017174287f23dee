"""The interpreter, the platform and the environment, and the tools for functions and classes."""

from __future__ import annotations

from dataclasses import replace

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition
from abicheck_ops.imports.interpreter.models.modules import extension_suffix
from abicheck_ops.imports.interpreter.models.table import CONSTANTS, Call, constant, function
from abicheck_ops.imports.interpreter.operators import failed
from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import (
    UNBOUND,
    Class,
    Error,
    External,
    Function,
    Instance,
    Items,
    Manager,
    Native,
    Record,
    Super,
    Table,
    Unknown,
    Value,
    Visit,
    from_text,
    is_plain,
    list_of,
    text_of,
)
from abicheck_ops.imports.reading import Ask

# Every library that abicheck judges is loaded by a 64-bit CPython on Linux.
_FIXED: dict[str, Value] = {
    "os.curdir": ".",
    "os.name": "posix",
    "os.pardir": "..",
    "os.path.pardir": "..",
    "os.path.sep": "/",
    "os.pathsep": ":",
    "os.sep": "/",
    "sys.byteorder": "little",
    "sys.implementation.name": "cpython",
    "sys.maxsize": 2**63 - 1,
    "sys.platform": "linux",
    "typing.TYPE_CHECKING": False,
    "typing_extensions.TYPE_CHECKING": False,
}
_FIXED_RESULTS: dict[str, Value] = {
    "platform.architecture": ("64bit", "ELF"),
    "platform.python_implementation": "CPython",
    "platform.system": "Linux",
    "logging.getLogger": External("logging.Logger"),
}
_PYTHONS = [f"3.{minor}" for minor in range(7, 17)]
_VERSION_FIELDS = ("major", "minor", "micro", "releaselevel", "serial")
_BUILT_IN_TYPES = {"list": Items, "set": Items, "dict": Table, "tuple": tuple}

for _name, _value in _FIXED.items():
    CONSTANTS[_name] = lambda _, value=_value: value  # type: ignore[misc]


@function(*_FIXED_RESULTS)
def _fixed(call: Call) -> Value:
    return _FIXED_RESULTS[call.name]


@function("platform.machine")
def _machine(call: Call) -> Value:
    return call.state.surroundings.machine


@function("platform.uname", "os.uname")
def _uname(call: Call) -> Value:
    return Record({"system": "Linux", "sysname": "Linux", "machine": _machine(call)})


@constant("sys.version_info")
def _version_info(state: State) -> Value:
    def for_python(python: Value) -> Value:
        items = (3, int(python[2:]), Unknown(), "final", 0)
        return Record(dict(zip(_VERSION_FIELDS, items)), items)

    python = state.surroundings.environment.python or state.fact(
        Ask.PYTHON, "python", _PYTHONS[:-1], _PYTHONS[-1]
    )
    return state.each(python, for_python)


@function("platform.python_version", "platform.python_version_tuple")
def _python_version(call: Call) -> Value:
    def for_minor(minor: Value) -> Value:
        if call.name.endswith("tuple"):
            return "3", from_text(text_of(minor)), Unknown(is_object=True)
        return from_text(f"3.{text_of(minor)}.{text_of(Unknown())}")

    return call.state.each(call.state.attribute(_version_info(call.state), "minor"), for_minor)


@function("sysconfig.get_config_var")
def _config_var(call: Call) -> Value:
    return extension_suffix(call.state) if call.first in ("EXT_SUFFIX", "SO") else Unknown()


@function("site.getsitepackages")
def _site_packages(call: Call) -> Value:
    return list_of(call.state.surroundings.environment.site_folders)


@constant("site.ENABLE_USER_SITE")
def _has_user_site(state: State) -> Value:
    environment = state.surroundings.environment
    return environment.user_site in environment.folders


@function("site.getusersitepackages")
def _user_site(call: Call) -> Value:
    return call.state.surroundings.environment.user_site or Unknown(is_object=True)


@function("sysconfig.get_path", "sysconfig.get_paths")
def _install_path(call: Call) -> Value:
    paths = dict.fromkeys(("purelib", "platlib"), call.state.surroundings.files.site)
    if call.name.endswith("paths"):
        return Table(dict(paths.items()), is_open=True)
    return paths.get(text_of(call.first), Unknown(is_object=True))


@function("sys.exit", "exit", "quit", "os._exit", "os.abort")
def _exit(call: Call) -> Value:
    module = call.state.frame.scope.module.name
    classes = ["SystemExit"] if call.name.startswith("os.") else ["SystemExit", "BaseException"]
    call.state.throw(Error(classes, module, is_deliberate=True))


# Environment variables


def _variable(state: State, name: Value) -> Value:
    """The job may be run with any variables, so each is an open question.

    Plain packages have many, which turn on backends that few people use. So for them, a variable
    that is not set here counts as not set.
    """
    if not isinstance(name, str):
        return Unknown(ask=Ask.VARIABLE)
    if name not in state.environment:
        files = state.surroundings.files
        is_set_here = not files.environment.is_wheel and name in files.environment.root.variables
        is_set = NEVER if files.is_plain and not is_set_here else state.ask(Ask.VARIABLE, name)
        state.environment[name] = state.pick(is_set, Unknown(ask=Ask.VARIABLE), UNBOUND)
    return state.narrow(state.environment[name])


@function("os.getenv", "os.environ.get", "os.environ.setdefault")
def _getenv(call: Call) -> Value:
    state, default = call.state, call.argument(1, "default")
    value = state.each(_variable(state, call.first), lambda it: default if it is UNBOUND else it)
    if call.name.endswith("setdefault"):
        _putenv(call._replace(arguments=[call.first, value]))
    return value


@function("os.environ.__getitem__")
def _environ_item(call: Call) -> Value:
    state, value = call.state, _variable(call.state, call.first)
    return state.each(value, lambda it: failed(state, "KeyError") if it is UNBOUND else it)


@function("os.environ.__contains__")
def _environ_contains(call: Call) -> Value:
    if not isinstance(call.first, str):
        return Unknown()
    return call.state.flag(call.state.is_bound(_variable(call.state, call.first)))


@function("os.environ.__setitem__")
def _putenv(call: Call) -> Value:
    state, name = call.state, call.first
    if isinstance(name, str):
        _variable(state, name)
        state.environment[name] = state.pick(state.here, call.argument(1), state.environment[name])


@constant("os.environ")
def _environ(state: State) -> Value:
    methods = ("get", "setdefault", "__getitem__", "__setitem__", "__contains__")
    return Record({name: External(f"os.environ.{name}") for name in methods})


# Attributes and types


@function("getattr")
def _getattr(call: Call) -> Value:
    state, owner, name = call.state, call.first, call.argument(1)
    if not isinstance(name, str):
        return Unknown()
    if not call.arguments[2:]:
        return state.attribute(owner, name)
    has_it, found = state.has_attribute(owner, name), []
    state.under(has_it, lambda: found.append(state.attribute(owner, name)))
    return state.pick(has_it, found[0], call.arguments[2]) if found else call.arguments[2]


@function("hasattr")
def _hasattr(call: Call) -> Value:
    name = call.argument(1)
    if not isinstance(name, str):
        return Unknown()
    return call.state.flag(call.state.has_attribute(call.first, name))


@function("setattr")
def _setattr(call: Call) -> Value:
    name = call.argument(1)
    call.state.set_attribute(call.first, name if isinstance(name, str) else "", call.argument(2))


@function("globals", "locals", "vars")
def _globals(call: Call) -> Value:
    call.state.set_attribute(call.argument(0, default=call.state.frame.scope.module), "", None)
    return Unknown(is_object=True)


@function("isinstance")
def _isinstance(call: Call) -> Value:
    state, classes = call.state, call.argument(1)
    listed = classes if isinstance(classes, tuple) else [classes]
    return state.flag(state.logic.any_of(_is_instance(state, call.first, it) for it in listed))


def _is_instance(state: State, value: Value, kind: Value) -> Condition:
    name = kind.name.rpartition(".")[2] if isinstance(kind, (External, Class)) else None
    if isinstance(value, Error) and name:
        return int(name in value.classes)
    if isinstance(value, Instance) and value.owner is kind:
        return ALWAYS
    is_known = is_plain(value) or isinstance(value, (Items, Table, tuple))
    if is_known and isinstance(kind, Class):
        return NEVER
    if is_known and name in _BUILT_IN_TYPES:
        is_set = isinstance(value, Items) and value.is_set
        return int(isinstance(value, _BUILT_IN_TYPES[name]) and is_set == (name == "set"))
    if is_known and name in ("str", "int", "bool", "float", "bytes", "Path"):
        return int(any(base.__name__ in (name, f"Pure{name}") for base in type(value).__mro__))
    if isinstance(value, Unknown):
        return state.ask_of(value, ("isinstance", name or object()))
    return state.ask(Ask.OTHER)


@function("callable")
def _callable(call: Call) -> Value:
    if isinstance(call.first, (Function, Class, Native)):
        return True
    return False if is_plain(call.first) else Unknown()


@function("super")
def _super(call: Call) -> Value:
    scope = call.state.frame.scope
    if scope.outer is None or scope.outer.owner is None or not scope.variables:
        return Unknown(is_object=True)
    return Super(next(iter(scope.variables.values())), scope.outer.owner)


@function("typing.cast")
def _cast(call: Call) -> Value:
    return call.argument(1, default=Unknown())


@function("collections.namedtuple")
def _namedtuple(call: Call) -> Value:
    given = call.argument(1, "field_names")
    names = (
        given.replace(",", " ").split() if isinstance(given, str) else call.state.sequence(given)
    )
    if not names or not all(isinstance(name, str) for name in names):
        return Unknown(is_object=True)

    def make(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        known = {**dict(zip(names, arguments)), **keywords}
        fields = {name: known.get(name, Unknown()) for name in names}
        return Record(fields, tuple(fields.values()))

    return Native(make)


@function("types.SimpleNamespace")
def _namespace(call: Call) -> Value:
    return Record(dict(call.keywords))


# Functions and context managers


@function("staticmethod", "classmethod", "property", "functools.cached_property")
def _descriptor(call: Call) -> Value:
    if not isinstance(call.first, Function):
        return Unknown()
    return replace(call.first, kind=call.name.rpartition(".")[2].removeprefix("cached_"))


@function("contextlib.contextmanager")
def _contextmanager(call: Call) -> Value:
    return replace(call.first, is_manager=True) if isinstance(call.first, Function) else Unknown()


@function("functools.cache", "functools.lru_cache", "functools.wraps", "functools.update_wrapper")
def _wrapper(call: Call) -> Value:
    if call.name != "functools.wraps" and isinstance(call.first, (Function, External, Native)):
        return call.first
    return Native(lambda arguments, _: arguments[0] if arguments else Unknown())


@function("functools.partial")
def _partial(call: Call) -> Value:
    def run(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        given = [*call.arguments[1:], *arguments]
        return call.state.call(call.first, given, {**call.keywords, **keywords})

    return Native(run)


@function("contextlib.suppress")
def _suppress(call: Call) -> Value:
    def run(body: Visit) -> None:
        classes = exception_names(call.state, tuple(call.arguments))
        call.state.guarded(lambda: body(None), classes, lambda _: None)

    return Manager(run)


def exception_names(state: State, classes: Value) -> list[str]:
    """The names of the classes in an `except` clause. One that is not known may be any."""
    names: list[str] = []

    def add(option: Value) -> Value:
        if isinstance(option, (External, Class)):
            names.append(option.name.rpartition(".")[2])
        elif (items := state.sequence(option)) is not None:
            for item in items:
                state.each(item, add)
        else:
            names.append("Exception")

    state.each(classes, add)
    return names


@function("contextlib.nullcontext", "contextlib.closing")
def _nullcontext(call: Call) -> Value:
    return Manager(lambda body: body(call.argument(0)))


@function("contextlib.ExitStack")
def _exit_stack(call: Call) -> Value:
    """What it will hold is not known when it is entered, so it may swallow an exception."""
    state = call.state

    def enter_context(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        entered: list[Value] = []
        state.enter(arguments[0] if arguments else None, entered.append)
        return entered[0] if entered else Unknown()

    stack = Record({"enter_context": Native(enter_context)})
    may_swallow = state.frame.scope.module.source.has_word("suppress")
    stack.attributes["<manager>"] = Manager(
        lambda body: state.perhaps_guarded(lambda: body(stack)) if may_swallow else body(stack)
    )
    return stack
