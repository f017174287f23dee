"""A call of code that is neither read nor modelled."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from abicheck_ops.imports.interpreter.choices import options_of
from abicheck_ops.imports.interpreter.state import State
from abicheck_ops.imports.interpreter.values import (
    HOLE,
    Function,
    Items,
    Table,
    Unknown,
    Value,
    subject_of,
    text_of,
)
from abicheck_ops.imports.reading import FRAMEWORKS, Ask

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


def call_unread(state: State, name: str, arguments: Sequence[Value]) -> Value:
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
