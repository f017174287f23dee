"""The calls that open a library: ctypes, the frameworks' own, and Python's for a module."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from abicheck_ops.imports.conditions import ALWAYS, NEVER, Condition
from abicheck_ops.imports.interpreter.models.table import CONSTANTS, Call, function
from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import HOLE, LoaderMessage, Unknown, Value, text_of
from abicheck_ops.imports.reading import Ask, Open
from abicheck_ops.imports.surroundings import is_telling

RTLD = {
    "LOCAL": 0,
    "LAZY": 1,
    "NOW": 2,
    "NOLOAD": 4,
    "DEEPBIND": 8,
    "GLOBAL": 256,
    "NODELETE": 4096,
}
_TENSORFLOW_ERROR = ("NotFoundError", "OpError")
_MOST_CANDIDATES = 64


class Manner(NamedTuple):
    """How a library is opened."""

    raises: Sequence[str]  # the classes of the exception, if it does not load
    flags: Value = RTLD["NOW"]
    as_module: bool = False
    searches: bool = True  # whether a bare name goes to the loader as it is
    module: str = ""  # the dotted name that the exception gives


def _add_constants() -> None:
    for name, bit in RTLD.items():
        for module in ("os", "ctypes"):
            CONSTANTS[f"{module}.RTLD_{name}"] = lambda _, bit=bit: bit  # type: ignore[misc]
    CONSTANTS["ctypes.DEFAULT_MODE"] = lambda _: 0


_add_constants()


@function(".CDLL", ".PyDLL", ".LoadLibrary", ".dlopen", takes_either=True)
def _ctypes(call: Call) -> Value:
    flags = call.argument(1, "mode", call.keywords.get("flags", 0))
    if isinstance(flags, int) and flags & RTLD["NOLOAD"]:  # It only asks if that is loaded.
        state, name = call.state, os.path.basename(text_of(call.first))
        top = state.frame.scope.module.name.partition(".")[0]
        if name in state.surroundings.library_names or state.surroundings.ships(top, name):
            unopened = state.logic.negate(state.opened_names.get(name, NEVER))
            state.fail(unopened, state.error("OSError", message=Unknown()))
        else:
            state.run_unread_code()
        return Unknown(is_object=True)
    return open_library(call.state, call.first, Manner(["OSError"], flags))


@function(".load_library", takes_either=True)
def _load_library(call: Call) -> Value:
    if call.name.startswith("tensorflow"):
        return open_library(call.state, call.first, Manner([*_TENSORFLOW_ERROR, "OSError"]))
    open_library(call.state, call.first, Manner(["OSError"], searches=False))
    return None if call.name.startswith("torch") else Unknown()


@function(
    *(".load_op_library", ".load_file_system_library", ".register_filesystem_plugin"),
    takes_either=True,
)
def _load_op_library(call: Call) -> Value:
    module = open_library(call.state, call.first, Manner(_TENSORFLOW_ERROR))
    return module if call.name.endswith("op_library") else None


@function("numpy.ctypeslib.load_library")
def _load_with_numpy(call: Call) -> Value:
    name, folder = text_of(call.first), text_of(call.argument(1, "loader_path", Unknown()))
    if call.state.surroundings.is_file(folder):
        folder = os.path.dirname(folder)
    path = f"{folder}/{name}" if "." in name else f"{folder}/{name}{HOLE}.so"
    return open_library(call.state, Unknown(path), Manner(["OSError"]))


@function("imp.load_dynamic")
def _load_dynamic(call: Call) -> Value:
    return open_extension(call.state, call.argument(1, default=Unknown()))


@function("ctypes.util.find_library")
def _find_library(call: Call) -> Value:
    name = text_of(call.first)
    found = Unknown(f"lib{name}.so{HOLE}", Ask.SYSTEM_LIBRARY, is_object=True)
    return call.state.pick(call.state.ask_once(Ask.SYSTEM_LIBRARY, name), found, None)


@function("sys.getdlopenflags")
def _get_flags(call: Call) -> Value:
    return call.state.narrow(call.state.dlopen_flags)


@function("sys.setdlopenflags")
def _set_flags(call: Call) -> Value:
    state = call.state
    state.dlopen_flags = state.pick(state.here, call.first, state.dlopen_flags)


def open_extension(state: State, path: Value, raises: str = "ImportError", name: str = "") -> Value:
    flags = state.narrow(state.dlopen_flags)
    return open_library(state, path, Manner([raises], flags, True, searches=False, module=name))


def open_library(state: State, path: Value, manner: Manner) -> Value:
    """Notes the attempt, and raises the exception wherever it fails."""
    state.opened += 1
    attempt, place = str(state.opened), state.place
    noted, unknown = len(state.effects), []

    def note(option: Value, flags: Value) -> Value:
        state.place = place
        return state.each(_files_for(state, option, manner), lambda it: note_file(it, flags))

    def note_file(file: Value, flags: Value) -> Value:
        if isinstance(file, str):
            name, now = os.path.basename(file), state.logic.both(state.here, state.context)
            state.opened_names[name] = state.logic.either(now, state.opened_names.get(name, NEVER))
            state.effects.append((state.here, _open_step(state, attempt, file, flags, manner)))
        elif file is not None:
            unknown.append(state.here)

    state.each_of([path, manner.flags], note)
    state.spend(4)
    if any(isinstance(effect, Open) for _, effect in state.effects[noted:]):
        error = state.error(*manner.raises, message=LoaderMessage(attempt))
        if manner.module:
            error.attributes["name"] = manner.module
        if "ModuleNotFoundError" in manner.raises:  # The loader was never asked.
            error.message = f"No module named '{manner.module}'"
        state.fail(state.ask(Ask.FAILS, attempt), error)
    state.under(state.logic.any_of(unknown), state.run_unread_code)
    return Unknown(is_object=True)


def misses_library(state: State, path: str) -> Condition:
    """For a file that a test or a search did not find: where that is so.

    If it is a library in the package's folder, a wheel may have left it out. Then the answer is
    made a question, so that whatever follows from it can be laid at that library's door.
    """
    name = state.surroundings.name_of(path)
    is_library = re.search(r"\.s[o?]([.\d*]*)$", name) is not None
    if not is_library or not name.startswith(f"{state.surroundings.files.top}/"):
        return ALWAYS
    state.opened += 1
    attempt, module = str(state.opened), state.frame.scope.module.name
    step = Open(NEVER, attempt, name, module, is_there=False, only_looks=True)
    state.effects.append((state.here, step))
    return state.ask(Ask.FAILS, attempt)


def _open_step(state: State, attempt: str, path: str, flags: Value, manner: Manner) -> Open:
    files, is_searched = state.surroundings, "/" not in path
    name, is_there = path, None
    if not is_searched:
        name = files.name_of(path)
        if files.is_file(path) or (files.can_tell(path) and not state.has_written):
            is_there = files.is_file(path)
    bits = flags if isinstance(flags, int) else RTLD["GLOBAL"]
    is_global, is_lazy = bool(bits & RTLD["GLOBAL"]), bool(bits & RTLD["LAZY"])
    module = state.frame.scope.module.name
    return Open(
        NEVER, attempt, name, module, manner.as_module, is_global, is_lazy, is_searched, is_there
    )


def _files_for(state: State, path: Value, manner: Manner) -> Value:
    """The file that a path stands for. None stands for the program itself."""
    text = os.fsdecode(path) if isinstance(path, bytes) else text_of(path)
    if path is None:
        return None
    if HOLE not in text and (text.startswith("/") or (manner.searches and "/" not in text)):
        return text
    is_from_outside = isinstance(path, Unknown) and path.ask is not Ask.OTHER
    return _guess(state, text, is_from_outside)


def _guess(state: State, pattern: str, is_from_outside: bool) -> Value:
    """For a path that is known only in part. It may be any library that the part fits."""
    folder, _, name = pattern.rpartition("/")
    is_in_known_folder = folder.startswith("/") and HOLE not in folder
    ending = os.path.normpath(pattern).rpartition("../")[2]
    shape = "*" + "*".join(map(glob.escape, ending.split(HOLE)))
    candidates = [path for path in state.surroundings.libraries if fnmatchcase(path, shape)]
    if state.surroundings.files.is_plain and not is_telling(name):
        # Only a framework opens an extension module by its path.
        candidates = [path for path in candidates if not re.search(r"\.(cpython-|abi3)", path)]
    if not candidates or (is_from_outside and HOLE in name):
        return Unknown()
    if not (is_telling(name) or is_in_known_folder) or len(candidates) > _MOST_CANDIDATES:
        module = state.frame.scope.module.name
        names = [state.surroundings.libraries[path] for path in candidates]
        state.lose(f"{module} opens a library by a path that it could not work out", names)
        return Unknown()
    # With its folder known, or its whole name, it is surely one of the package's own.
    is_own = not is_from_outside and (is_in_known_folder or HOLE not in name)
    return state.one_of(candidates if is_own else [Unknown(), *candidates], "`{}` picks it")
