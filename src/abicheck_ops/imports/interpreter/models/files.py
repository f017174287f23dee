"""Paths, and the functions that look at files. They see what `Surroundings` shows."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from abicheck_ops.imports.interpreter.models.containers import in_any_order
from abicheck_ops.imports.interpreter.models.loaders import misses_library
from abicheck_ops.imports.interpreter.models.table import Call, function
from abicheck_ops.imports.interpreter.models.text import pure
from abicheck_ops.imports.interpreter.operators import as_value, failed
from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import (
    HOLE,
    External,
    Items,
    Manager,
    Native,
    Record,
    Unknown,
    Value,
    from_text,
    is_path,
    list_of,
    subject_of,
    text_of,
)
from abicheck_ops.imports.reading import Ask

_PURE_PROPERTIES = frozenset({"name", "parent", "parts", "stem", "suffix"})
_PURE_METHODS = frozenset({"is_absolute", "match", "relative_to", "with_name", "with_suffix"})
# The methods of a path, and the function that does the same.
PATH_METHODS = {
    "absolute": "pathlib.Path",
    "as_posix": "str",
    "exists": "os.path.exists",
    "expanduser": "pathlib.Path",
    "glob": "pathlib.Path.glob",
    "is_dir": "os.path.isdir",
    "is_file": "os.path.isfile",
    "iterdir": "pathlib.Path.iterdir",
    "joinpath": "pathlib.Path",
    "open": "open",
    "read_text": "pathlib.Path.read_text",
    "resolve": "pathlib.Path.resolve",
    "rglob": "pathlib.Path.rglob",
}
_MOST_FILES = 2000  # that one search may meet


def member_of_path(state: State, path: Value, name: str) -> Value:
    """`path` is a path, or an unknown value that may be one."""
    if name in PATH_METHODS:
        callee = External(PATH_METHODS[name])
        return Native(lambda given, named: state.call(callee, [path, *given], named))
    if isinstance(path, Unknown):
        return _dirname(path) if name == "parent" else Unknown(ask=path.ask)
    if name in _PURE_PROPERTIES:
        return getattr(path, name)
    if name == "parents":
        return tuple(path.parents)
    return pure(state, getattr(path, name)) if name in _PURE_METHODS else Unknown()


def as_path(text: Value) -> Value:
    return PurePosixPath(text) if isinstance(text, str) else text


@function("os.path.join")
def _join(call: Call) -> Value:
    return from_text(posixpath.join("", *map(text_of, call.arguments)), call.arguments)


@function("pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath", "pathlib.PurePosixPath")
def _path(call: Call) -> Value:
    return as_path(_join(call))


def _dirname(path: Value) -> Value:
    folder, slash, name = text_of(path).rpartition("/")
    return Unknown(ask=subject_of([path])) if HOLE in name else from_text(folder or slash, [path])


@function("os.path.dirname")
def _os_dirname(call: Call) -> Value:
    return _dirname(call.first)


@function(*(f"os.path.{name}" for name in ("basename", "split", "splitext", "isabs", "relpath")))
def _pure(call: Call) -> Value:
    name = call.name.rpartition(".")[2]
    if name == "relpath" and not (call.arguments[1:] and all(map(_is_absolute, call.arguments))):
        return Unknown()
    return pure(call.state, getattr(posixpath, name)).run(list(call.arguments), {})


def _is_absolute(path: Value) -> bool:
    return is_path(path) and str(path).startswith("/")


@function(*(f"os.path.{name}" for name in ("abspath", "normpath", "expanduser", "expandvars")))
def _absolute(call: Call) -> Value:
    text = text_of(call.first)
    if call.name.endswith("abspath") and not text.startswith(("/", HOLE)):
        text = f"{HOLE}/{text}"  # The working folder is not known.
    elif text.startswith("~") or "$" in text:
        text = f"{HOLE}/{text.rpartition('/')[2]}"
    return from_text(text if HOLE in text else posixpath.normpath(text), [call.first])


@function("os.path.realpath", "pathlib.Path.resolve")
def _resolve(call: Call) -> Value:
    path = _absolute(call._replace(name="os.path.abspath"))
    # A library keeps the name under which the package has it, even if that is a link.
    if isinstance(path, str) and not call.state.surroundings.is_own(path):
        real = call.state.surroundings.root.real_path(path)
        site = call.state.surroundings.files.site
        real_site = call.state.surroundings.root.real_path(site)
        path = site + real[len(real_site) :] if f"{real}/".startswith(f"{real_site}/") else real
    return as_path(path) if call.name.startswith("pathlib") else path


@function("os.path.exists", "os.path.lexists", "os.path.isfile", "os.path.isdir")
def _exists(call: Call) -> Value:
    state, files, path = call.state, call.state.surroundings, text_of(call.first)
    if HOLE not in path and files.can_tell(path):
        is_folder = not call.name.endswith("isfile") and files.is_folder(path)
        if is_folder or (not call.name.endswith("isdir") and files.is_file(path)):
            return True
        if not state.has_written:
            return state.flag(state.logic.negate(misses_library(state, path)))
    if path.startswith(("/dev/nvidia", "/proc/driver/nvidia")):
        return state.flag(state.ask_once(Ask.GPU))
    if HOLE in path:
        return Unknown(ask=subject_of([call.first]))
    return state.flag(state.ask_once(Ask.OTHER, call.name, path))


def _listing(call: Call, folder: Value, make: Callable[[str], Value]) -> Value:
    """`make` turns the path of each file in the folder into an item."""
    state, path = call.state, text_of(folder)
    if HOLE in path or not state.surroundings.can_tell(path):
        state.run_unread_code()
        return _some(state, f"{path}/{HOLE}", folder)
    if not state.surroundings.is_folder(path):
        return failed(state, "FileNotFoundError")
    names = state.surroundings.list_folder(path)
    if len(names) > _MOST_FILES:
        return _some(state, f"{path}/{HOLE}", folder)
    return in_any_order(state, list_of([make(posixpath.join(path, name)) for name in names]))


def _some(state: State, pattern: str, source: Value) -> Value:
    """The files that match a pattern, where it is not known which there are."""
    ask = Ask.HARDWARE if pattern.startswith("/dev/") else subject_of([source])
    file = Unknown(pattern, ask, is_object=True)
    return Items([(state.ask_of(file, "exists"), file)])


@function("os.listdir")
def _listdir(call: Call) -> Value:
    return _listing(call, call.first, os.path.basename)


@function("pathlib.Path.iterdir")
def _iterdir(call: Call) -> Value:
    return _listing(call, call.first, PurePosixPath)


@function("os.scandir")
def _scandir(call: Call) -> Value:
    def entry(path: str) -> Value:
        methods = {it: member_of_path(call.state, path, it) for it in ("is_file", "is_dir")}
        return Record({"name": os.path.basename(path), "path": path, **methods})

    return _listing(call, call.first, entry)


@function("os.walk")
def _walk(call: Call) -> Value:
    files, top = call.state.surroundings, text_of(call.first)
    if HOLE in top or not files.can_tell(top):
        return Unknown()
    rows = []
    for folder in _folders_under(call.state, top):
        names = files.list_folder(folder)
        folders = [name for name in names if files.is_folder(f"{folder}/{name}")]
        others = sorted(set(names).difference(folders))
        rows.append((folder, list_of(folders), in_any_order(call.state, list_of(others))))
    return list_of(rows)


def _folders_under(state: State, top: str) -> Iterator[str]:
    files, folders = state.surroundings, [top]
    for folder in folders:
        yield folder
        state.spend(len(files.list_folder(folder)) + 1)
        for name in files.list_folder(folder):
            if files.is_folder(path := f"{folder}/{name}") and not files.root.is_link(path):
                folders.append(path)


@function("glob.glob", "glob.iglob", "pathlib.Path.glob", "pathlib.Path.rglob")
def _glob(call: Call) -> Value:
    state, is_method = call.state, call.name.startswith("pathlib")
    pattern = text_of(call.first)
    if is_method:
        middle = "**/" if call.name.endswith("rglob") else ""
        pattern = f"{pattern}/{middle}{text_of(call.argument(1, 'pattern', Unknown()))}"
    is_recursive = is_method or call.keywords.get("recursive") is True
    parts = pattern.split("/")
    fixed = next((at for at, part in enumerate(parts) if _has_wildcard(part)), len(parts) - 1)
    start = "/".join(parts[:fixed])
    if HOLE in pattern or "root_dir" in call.keywords or not state.surroundings.can_tell(start):
        return _some(state, pattern.replace("**/", HOLE).replace("*", HOLE), call.first)
    paths = [start]
    for part in filter(None, parts[fixed:]):
        paths = [found for path in paths for found in _matches(state, path, part, is_recursive)]
    if not paths:
        found = as_path(pattern) if is_method else pattern
        return state.pick(misses_library(state, pattern), list_of([]), list_of([found]))
    return in_any_order(state, list_of(list(map(as_path, paths)) if is_method else paths))


def _has_wildcard(part: str) -> bool:
    return any(sign in part for sign in "*?[")


def _matches(state: State, folder: str, part: str, is_recursive: bool) -> list[str]:
    if part == "**" and is_recursive:
        return list(_folders_under(state, folder))
    if part in (".", ".."):
        return [f"{folder}/{part}"]
    names = state.surroundings.list_folder(folder)
    state.spend(len(names) // 8)
    return [f"{folder}/{name}" for name in names if fnmatchcase(name, part)]


@function("pathlib.Path.read_text")
def _read_text(call: Call) -> Value:
    state, files, path = call.state, call.state.surroundings, text_of(call.first)
    if HOLE in path or not files.can_tell(path) or state.has_written:
        state.run_unread_code()
        return Unknown()
    if not files.is_file(path):
        return failed(state, "FileNotFoundError")
    # Of an image or a wheel, most files are not kept, and those read as empty.
    is_readable = path.endswith((".py", ".json")) or not files.root.is_mounted
    is_small = (files.root.size(path) or 0) < 1 << 16
    return as_value(files.root.read_text(path) if is_readable and is_small else "") or Unknown()


@function("open", "io.open")
def _open(call: Call) -> Value:
    mode = call.argument(1, "mode", "r")
    if mode not in ("r", "rt"):
        call.state.has_written |= mode != "rb"
        call.state.run_unread_code()
        return Unknown(is_object=True)
    text = _read_text(call)
    file = Record({"read": Native(lambda *_: text)})
    file.attributes["<manager>"] = Manager(lambda body: body(file))
    return file


@function(".get_path_to_datafile")
def _data_file(call: Call) -> Value:
    """TensorFlow's function, which gives a path from the folder of the module that calls it."""
    caller = call.state.frame.scope.module.scope.variables.get("__file__", Unknown())
    return _join(call._replace(arguments=[_dirname(caller), call.first]))
