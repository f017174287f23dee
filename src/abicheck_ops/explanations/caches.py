"""Extensions that are compiled on first use. Their caches outlive an upgrade."""

from __future__ import annotations

import shlex

from abicheck_ops.abi.names import is_driver_library
from abicheck_ops.explanations.case import Case, Reading
from abicheck_ops.logs.table import cache_of
from abicheck_ops.result import Fix


def read_cached(case: Case) -> Reading | None:
    """Returns None unless the library comes from such a cache, and an upgrade may be the cause."""
    message = case.message
    if not case.is_cached or is_driver_library(case.missing_name):
        return None
    origin = "PyTorch compiles it on first use, and keeps it in a cache."
    clear = Fix("delete its folder, under ~/.cache/torch_extensions or $TORCH_EXTENSIONS_DIR")
    if cache := case.cache or cache_of(case.shown.facts.get("extensions_root", "")):
        row, folder = cache
        origin = row.cause
        text = "delete the cache, and the next run will compile it again"
        clear = Fix(text, shlex.join(["rm", "-rf", folder]))

    if "/" in (message.missing_library or "") and not message.version:
        cause = "That build failed, or was cut short."
        text = "fix the compiler's error, which is earlier in the log; then delete the cache"
        return Reading([origin, cause], [Fix(text, clear.command)])
    if message.refusal:
        return Reading([origin, "The file there is damaged, or is for another machine."], [clear])
    if _is_about_the_system(case):
        cause = "It was compiled on another system that shares the cache, or by a newer compiler."
        other = Fix("use a compiler no newer than the C++ runtime that Python loads")
        return Reading([origin, cause], [clear, other])
    cause = (
        "The cache is not emptied when the framework, CUDA or Python changes, so most likely this "
        "is a build for the one that was there before."
    )
    if message.symbol and not case.exporters:
        cause += " If a fresh build fails too, it leaves out a source file or a library."
    return Reading([origin, cause], [clear])


def _is_about_the_system(case: Case) -> bool:
    is_runtime_symbol = case.row is not None and case.row.advice == "libstdc++"
    return is_runtime_symbol or (case.message.version or "").startswith(("GLIBC", "CXXABI"))
