"""What Python's tracebacks show: who was loading a library, where the environment is, any crash."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

_REACH = 6000  # characters of a traceback that are read
_EARLIER_ERROR = re.compile(r"(?:Error|Warning): [^\n]*\w[^\n]*\n|Traceback \(most")
_FRAME = re.compile(
    r"-packages/((\w+)[\w/-]*)\.py\b"
    r"|(?:, in \S+\n(?:[^\n]*?  )?|-> *\d+ +|>>> )\s*(?:import|from) (\w+)"
)
# The frameworks' own code that loads or looks up what belongs to others.
_GO_BETWEEN = re.compile(
    r"torch/(_ops|_classes|library|_library/|utils/cpp_extension|nn/modules/module)"
    r"|tensorflow\w*/python/framework/load_library"
)
_FILE_IN_SITE = re.compile(r'File "((/[^"\n]{0,500}?/(?:site|dist)-packages)/[^"\n]{1,500})"')


def traceback_before(text: str, place: int) -> str:
    """Returns the frames that lead up to a message."""
    end_of_previous_line = text.rfind("\n", 0, place) + 1
    start = max(place - _REACH, 0)
    for error in _EARLIER_ERROR.finditer(text, start, end_of_previous_line):
        start = error.end()
    # At Python's prompt, the line that failed stands before the traceback.
    before = text[max(start - 300, 0) : start].split("\n")[-2:]
    typed = _TYPED_IMPORT.search(before[0]) if before[-1].endswith("Traceback (most") else None
    return (f">>> import {typed[1]}\n" if typed else "") + text[start:place]


def last_module(traceback: str) -> str | None:
    """The top-level module of the last frame, or the one that this frame imports."""
    for path, top, imported in reversed(_FRAME.findall(traceback)):
        if not _GO_BETWEEN.match(path):
            return str(top or imported)
    return None


def last_files_in_sites(text: str) -> dict[str, str]:
    """Returns each site-packages folder that a frame lies in, with the last such file."""
    files: dict[str, str] = {}
    for path, site in _FILE_IN_SITE.findall(text):
        files.pop(site, None)
        files[site] = path
    return files


# Crashes

CRASH_SIGNS = {  # What the shell, Python or the C++ runtime prints, and what that is
    "Segmentation fault": "a segmentation fault",
    "SIGSEGV": "a segmentation fault",
    "Bus error": "a bus error",
    "Fatal Python error: Aborted": "an abort",
    "Aborted (core dumped)": "an abort",
    "SIGABRT": "an abort",
    "terminate called after": "an abort",
    "free(): invalid pointer": "an abort",
}
_CRASHED_THREAD = re.compile(r"(?:Current thread|Stack) [^\n]{0,80}?\(most recent call first\):")
_END_OF_THREAD = re.compile(r"Thread 0x|Extension modules:|\Z")
_CRASH_FRAME = re.compile(r'File "([^"\n]{1,1024})", line \d+ in (\S+)')
_EXTENSIONS = re.compile(r"Extension modules: ([\w., \n]{1,20000})")
_TYPED_IMPORT = re.compile(r"""(?:>>> |python[\d.]* -c ["'])(?:import|from) (\w+)""")
_NEAR_THE_TOP = 12  # frames; deeper than that, an import is only how the program started


class Crash(NamedTuple):
    what: str  # such as "a segmentation fault"
    is_at_import: bool = False
    module: str | None = None  # the top-level one that was running
    file: str | None = None  # of that module, from its site folder
    loaded: Sequence[str] = ()  # the top-level modules whose extensions were in the process


def find_crash(text: str, present: Collection[str]) -> Crash:
    """`present` has at least one of CRASH_SIGNS."""
    sign = next(sign for sign in CRASH_SIGNS if sign in present)
    crash = Crash(CRASH_SIGNS[sign])
    if listed := _EXTENSIONS.search(text):
        tops = (name.strip().partition(".")[0] for name in listed[1].split(","))
        crash = crash._replace(loaded=list(dict.fromkeys(tops)))
    if thread := _CRASHED_THREAD.search(text):
        return _with_trace(crash, text[thread.end() : thread.end() + _REACH])

    # With no trace, the import that someone typed just before is the best evidence.
    place = max(text.find(sign), 0)
    for line in reversed(text[max(place - 1000, 0) : place].split("\n")[-5:]):
        if typed := _TYPED_IMPORT.search(line):
            return crash._replace(is_at_import=True, module=typed[1])
        if ">>> " in line:
            break
    return crash


def _with_trace(crash: Crash, trace: str) -> Crash:
    """faulthandler lists the frames from the latest back."""
    frames = _CRASH_FRAME.findall(_END_OF_THREAD.split(trace, maxsplit=1)[0])
    for path, function in frames[:_NEAR_THE_TOP]:
        is_cdll = path.endswith("/ctypes/__init__.py") and function == "__init__"
        is_loader = is_cdll or function in ("load_library", "load_op_library")
        if is_loader or "importlib._bootstrap" in path:
            crash = crash._replace(is_at_import=True)
    for path, _ in frames:
        inside = path.partition("-packages/")[2]
        if inside and not _GO_BETWEEN.match(inside):
            return crash._replace(module=re.split(r"[/.]", inside)[0], file=inside)
    return crash
