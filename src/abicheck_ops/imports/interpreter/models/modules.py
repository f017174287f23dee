"""The parts of importlib, pkgutil and sys that find and run modules."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath

from abicheck_ops.imports.conditions import ALWAYS
from abicheck_ops.imports.interpreter.models.containers import collect
from abicheck_ops.imports.interpreter.models.loaders import open_extension
from abicheck_ops.imports.interpreter.models.table import Call, constant, function
from abicheck_ops.imports.interpreter.operators import failed
from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import (
    HOLE,
    External,
    Lazy,
    Manager,
    Module,
    Native,
    Record,
    Unknown,
    Value,
    Visit,
    from_text,
    ignore,
    list_of,
    text_of,
)
from abicheck_ops.imports.reading import FRAMEWORKS, Ask
from abicheck_ops.imports.surroundings import Form, Found, absolute_name

_MOST_CANDIDATES = 32


def folders_of(state: State, search_path: Value) -> tuple[list[str], bool]:
    """The folders that may be on `sys.path` or a `__path__`, and whether those are all."""
    folders: list[str] = []
    is_complete = True

    def add(option: Value) -> Value:
        nonlocal is_complete
        items = collect(state, option)
        texts = [text_of(item) for when, item in items.entries if when]
        folders.extend(os.path.normpath(text) for text in texts if HOLE not in text)
        is_complete &= not items.is_open and all(HOLE not in text for text in texts)

    state.each(search_path, add)
    return folders, is_complete


def locate(state: State, name: str) -> Found | None:
    """Finds a module's file, without running its parents."""
    found, folders = None, folders_of(state, state.import_path)[0]
    parts = name.split(".")
    for depth in range(1, len(parts) + 1):
        found = state.surroundings.find(".".join(parts[:depth]), folders)
        if found is None:
            return None
        folders = list(found.folders)
    return found


def locate_in(state: State, package: Module, name: str) -> Found | None:
    """Finds the file of a package's submodule."""
    search_path = package.scope.variables.get("__path__", ())
    return state.surroundings.find(name, folders_of(state, search_path)[0])


@constant("sys.path")
def _path(state: State) -> Value:
    return state.import_path


@constant("sys.meta_path", "sys.path_hooks")
def _hooks(state: State) -> Value:
    state.has_import_hooks = True
    return Unknown(is_object=True)


@constant("sys.modules")
def _modules(state: State) -> Value:
    def look_up(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        return state.each(arguments[0], lambda name: state.modules.get(text_of(name), Unknown()))

    def contains(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        if text_of(arguments[0]) in state.modules:
            return True
        return state.flag(state.ask_once(Ask.OTHER, "sys.modules", text_of(arguments[0])))

    def store(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        if isinstance(arguments[0], str) and arguments[1:]:
            state.modules.setdefault(arguments[0], arguments[1])
        else:
            state.has_import_hooks = True

    def replace(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """A package may put another module in its own place, or in that of its former name."""
        store(arguments, keywords)
        is_sure = state.here == ALWAYS and isinstance(arguments[0], str)
        if is_sure and isinstance(arguments[-1], Module):
            state.modules[arguments[0]] = arguments[-1]

    def take_out(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        if text_of(arguments[0]) == state.module.name:
            state.modules_taken_out.add(state.module.name)
        return look_up(arguments, keywords)

    getters = dict.fromkeys(("get", "__getitem__"), Native(_with_arguments(look_up)))
    getters["pop"] = Native(_with_arguments(take_out))
    setters = dict.fromkeys(("setdefault", "update"), Native(_with_arguments(store)))
    setters["__setitem__"] = Native(_with_arguments(replace))
    return Record({**getters, **setters, "__contains__": Native(contains)})


def _with_arguments(run: Value) -> Value:
    return lambda arguments, keywords: run(arguments, keywords) if arguments else Unknown()


@function("importlib.import_module")
def _import_module(call: Call) -> Value:
    anchor = text_of(call.argument(1, "package", HOLE))
    return _import_by_name(call, absolute_name(text_of(call.first), anchor))


@function("__import__", "importlib.__import__")
def _import(call: Call) -> Value:
    state, level = call.state, call.argument(4, "level", 0)
    name = text_of(call.first)
    if level:
        package = text_of(state.frame.scope.module.scope.variables.get("__package__"))
        name = absolute_name("." * min(level, 99) + name, package) if type(level) is int else HOLE
    module = _import_by_name(call, name)
    listed = state.sequence(call.argument(3, "fromlist") or ())
    for member in listed or ():
        if isinstance(member, str) and HOLE not in name and locate(state, f"{name}.{member}"):
            state.import_module(f"{name}.{member}")
    if listed != [] or HOLE in name:
        return module
    return state.import_module(name.partition(".")[0])


def _import_by_name(call: Call, name: str) -> Value:
    state = call.state
    if name in state.modules_taken_out:
        # OpenCV's package leaves `sys.modules`, so that its name finds its extension module.
        namesake = f"{name}.{name.rpartition('.')[2]}"
        name = namesake if locate(state, namesake) else name
    if HOLE not in name:
        return state.import_module(name)
    start, end = name.partition(HOLE)[0], name.rpartition(HOLE)[2]
    known = state.surroundings.module_names
    candidates = [it for it in known if it.startswith(start) and it.endswith(end)]
    is_from_outside = isinstance(call.first, Unknown) and call.first.ask is Ask.VARIABLE
    if is_from_outside:  # Whoever sets the variable answers for what it names.
        candidates = []
    if name.strip(f"{HOLE}.") and len(candidates) <= _MOST_CANDIDATES:
        chosen = state.one_of([None, *candidates], "`{}` picks it")
        return state.each(chosen, lambda it: state.import_module(it) if it else Unknown())
    if candidates:
        module = state.frame.scope.module.name
        state.lose(f"{module} imports a module by a name that it could not work out")
    state.run_unread_code()
    return Unknown(is_object=True)


def _spec(name: Value, path: Value, folders: Sequence[str] = ()) -> Record:
    spec = Record({"name": name, "origin": path})
    spec.attributes["submodule_search_locations"] = list_of(folders) if folders else None
    spec.attributes["loader"] = Record({"exec_module": External("importlib.exec_module")})
    return spec


@function("importlib.util.find_spec", "pkgutil.find_loader")
def _find_spec(call: Call) -> Value:
    state = call.state
    name = absolute_name(text_of(call.first), text_of(call.argument(1, "package", HOLE)))
    if HOLE in name:
        return Unknown()
    parent, top = name.rpartition(".")[0], name.partition(".")[0]
    if parent:
        state.import_module(parent)
    found = locate(state, name)
    if found and found.form is not Form.OTHER_PYTHON and top not in FRAMEWORKS:
        origin = None if found.form is Form.NAMESPACE else found.path
        return _spec(name, origin, found.folders)
    if not parent:
        return state.pick(state.is_installed(top), Unknown(is_object=True), None)
    is_certain = isinstance(state.modules.get(parent), Module) and not state.has_import_hooks
    return None if is_certain else Unknown()


@function("importlib.machinery.FileFinder")
def _file_finder(call: Call) -> Value:
    state, folder = call.state, text_of(call.first)

    def find(name: Value) -> Value:
        if HOLE in folder or not isinstance(name, str):
            return _spec(name, from_text(f"{folder}/{text_of(name)}{HOLE}.so"))
        found = state.surroundings.find(name, [folder])
        if found and found.form is Form.EXTENSION:
            return _spec(name, found.path)
        # If the file is left out, an attempt to open it fails in much the same way.
        return None if found else _spec(name, f"{folder}/{name.rpartition('.')[2]}.so")

    return Record({"find_spec": Native(_with_arguments(lambda it, _: state.each(it[0], find)))})


@function(*(f"importlib.machinery.{kind}FileLoader" for kind in ("Extension", "Source")))
def _file_loader(call: Call) -> Value:
    spec = _spec(call.first, call.argument(1, "path", Unknown()))

    def load(arguments: list[Value], keywords: dict[str, Value]) -> Value:
        module = _module_from_spec(call._replace(arguments=[spec]))
        return _exec_module(call._replace(arguments=[module]))

    loader = Record({**spec.attributes["loader"].attributes, "<spec>": spec})
    loader.attributes.update(load_module=Native(load), create_module=Native(load))
    return loader


@function("importlib.util.spec_from_file_location")
def _spec_from_file(call: Call) -> Value:
    path = call.argument(1, "location", Unknown())
    return _spec(call.first, from_text(text_of(path), [path]))


@function("importlib.util.spec_from_loader", "importlib.machinery.ModuleSpec")
def _spec_from_loader(call: Call) -> Value:
    loader = call.argument(1, "loader")
    if loader is None:
        return _spec(call.first, None)
    known = loader.attributes.get("<spec>") if isinstance(loader, Record) else None
    return known or _spec(call.first, call.keywords.get("origin", Unknown()))


@function("importlib.util.module_from_spec")
def _module_from_spec(call: Call) -> Value:
    """This step opens an extension module. Source is run by the next."""
    state, spec = call.state, call.first
    path = state.attribute(spec, "origin")
    if path is None:  # The module is made empty, and filled by hand.
        return Unknown(is_object=True)
    if text_of(path).endswith(".py"):
        return Record({"<source>": text_of(path), "__name__": state.attribute(spec, "name")})
    return open_extension(state, path)


@function("importlib.exec_module")
def _exec_module(call: Call) -> Value:
    state, module = call.state, call.first
    if isinstance(module, Record) and "<source>" in module.attributes:
        name, path = text_of(module.attributes["__name__"]), module.attributes["<source>"]
        module.attributes["<module>"] = state.run_file(name, path)
    return module


@function("runpy.run_path")
def _run_path(call: Call) -> Value:
    if isinstance(call.first, (str, PurePosixPath)):
        call.state.run_file("<run_path>", str(call.first))
    return Unknown(is_object=True)


@function("exec")
def _exec(call: Call) -> Value:
    state = call.state
    state.frame.scope.module.is_open = True
    if isinstance(call.first, str) and not call.arguments[1:]:
        state.run_text(call.first)
    elif state.surroundings.files.is_plain:
        state.run_unread_code()
    elif "import" in text_of(call.first) or "load" in text_of(call.first).lower():
        state.lose(f"{state.frame.scope.module.name} runs code that it makes as it goes")


@constant("importlib.machinery.EXTENSION_SUFFIXES")
def _suffixes(state: State) -> Value:
    return list_of([extension_suffix(state), ".abi3.so", ".so"])


def extension_suffix(state: State) -> Value:
    environment = state.surroundings.environment
    for path in state.surroundings.libraries:
        name = os.path.basename(path)
        if ".cpython-" in name and environment.can_import(name):
            return name[name.index(".cpython-") :]
    python = (environment.python or "3").replace(".", "")
    return f".cpython-{python}-{state.surroundings.machine}-linux-gnu.so"


@function("pkgutil.iter_modules", "pkgutil.walk_packages")
def _iter_modules(call: Call) -> Value:
    state, prefix = call.state, call.argument(1, "prefix", "")
    folders, is_complete = folders_of(state, call.argument(0, "path") or Unknown())
    if not is_complete or not isinstance(prefix, str):
        return Unknown()

    def walk(visit: Visit, folders: Sequence[str], prefix: str) -> None:
        names = {
            it.partition(".")[0] for at in folders for it in state.surroundings.list_folder(at)
        }
        for name in sorted(names - {"__init__", ""}):
            found = state.surroundings.find(name, folders)
            if found and found.form not in (Form.NAMESPACE, Form.OTHER_PYTHON) and state.here:
                fields = {"module_finder": Unknown(), "name": prefix + name}
                fields["ispkg"] = bool(found.folders)
                visit(Record(fields, tuple(fields.values())))
                if found.folders and call.name.endswith("packages"):
                    dotted = prefix + name
                    state.guarded(partial(state.import_module, dotted), ["ImportError"], ignore)
                    walk(visit, found.folders, f"{dotted}.")

    return Lazy(lambda visit: walk(visit, folders, prefix))


@function("pkgutil.extend_path")
def _extend_path(call: Call) -> Value:
    state, name = call.state, text_of(call.argument(1, "name"))
    others = [
        f"{site}/{name.replace('.', '/')}" for site in folders_of(state, state.import_path)[0]
    ]
    return list_of([*folders_of(state, call.first)[0], *others])


def _folder_of_package(state: State, package: Value) -> Value:
    name = package.name if isinstance(package, (Module, External)) else text_of(package)
    found = locate(state, name) if HOLE not in name else None
    if found is None:
        return Unknown()
    return found.folders[0] if found.folders else os.path.dirname(found.path)


@function("importlib.resources.files", "importlib_resources.files")
def _files(call: Call) -> Value:
    package = call.argument(0, "anchor", call.state.frame.scope.module)
    return call.state.call(External("pathlib.Path"), [_folder_of_package(call.state, package)], {})


@function("pkg_resources.resource_filename", "importlib.resources.path")
def _resource(call: Call) -> Value:
    parts = [_folder_of_package(call.state, call.first), call.argument(1, default=Unknown())]
    path = call.state.call(External("os.path.join"), parts, {})
    return path if call.name.startswith("pkg") else Manager(lambda body: body(path))


@function("importlib.resources.as_file", "importlib_resources.as_file")
def _as_file(call: Call) -> Value:
    return Manager(lambda body: body(call.first))


@function("importlib.metadata.version", "importlib_metadata.version")
def _version(call: Call) -> Value:
    state, name = call.state, text_of(call.first)
    if name in FRAMEWORKS:
        return state.each(state.attribute(External(name), "__version__"), _without_local_part)
    distribution = state.surroundings.distribution(name)
    if distribution:
        return distribution.release.text
    if HOLE in name or state.surroundings.environment.is_wheel:
        state.run_unread_code()
        return Unknown(is_object=True)
    return failed(state, "PackageNotFoundError", "ModuleNotFoundError")


def _without_local_part(version: Value) -> Value:
    """Whether the metadata has the local part too depends on the index."""
    return version.partition("+")[0] if isinstance(version, str) else version


@function("sys._getframe", "inspect.currentframe")
def _frame(call: Call) -> Value:
    frames, depth = [*call.state.callers, call.state.frame], call.argument(0, default=0)
    if not isinstance(depth, int) or not 0 <= depth < len(frames):
        return Unknown(is_object=True)
    file = frames[-1 - depth].scope.module.scope.variables.get("__file__", Unknown())
    return Record({"__file__": file, "f_code": Record({"co_filename": file})})


@function("inspect.getfile", "inspect.getsourcefile", "inspect.getabsfile")
def _get_file(call: Call) -> Value:
    owner = getattr(getattr(call.first, "scope", None), "module", call.first)
    return call.state.attribute(owner, "__file__")
