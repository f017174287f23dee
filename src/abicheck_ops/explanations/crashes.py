"""A crash, which names no library. Its trace or the log's versions may still show whose it is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from abicheck_ops.explanations.case import Case, Log, Reading
from abicheck_ops.explanations.fixes import matching
from abicheck_ops.logs.loader_messages import Message
from abicheck_ops.logs.scanner import Sighting
from abicheck_ops.logs.table import Row
from abicheck_ops.logs.tracebacks import Crash
from abicheck_ops.phrases import series
from abicheck_ops.result import Fix

CRASH = "crash"
# Each of these holds a copy of LLVM. Where one's symbols are global, another's bind to them.
_HOLD_LLVM = ("triton", "tensorflow", "jaxlib", "llvmlite", "taichi", "tvm", "torch_xla")


def crash_cases(crash: Crash, log: Log, others: Sequence[Case]) -> Iterator[Case]:
    """Yields nothing if the log's other failures may be the cause, or if it gives no lead."""
    if others and not crash.is_at_import:
        return
    if crash.is_at_import:
        case = _case(crash, crash.module, log)
        if not any(other.module in (None, case.module) for other in others):
            yield case
        return
    # A package whose release is for another framework loads, and may crash at any time after.
    for name in log.shown.versions:
        case = _case(crash, name, log)
        if case.package and case.finding and case.finding.need:
            yield case


def _case(crash: Crash, module: str | None, log: Log) -> Case:
    headline = f"the process died of {crash.what}"
    if crash.is_at_import:
        headline += f" while it imported {module or 'a module'}"
    cause = f"The last Python that ran was {crash.file}." if crash.file else ""
    row = Row("faulthandler", kind=CRASH, headline=headline, cause=cause, advice=CRASH)
    return Case(Sighting(Message(None), module, row, crash=crash), log)


def read_crash(case: Case) -> Reading:
    assert case.crash is not None
    if case.finding:
        likely = "A crash names no library, so this is the likely cause and not a certain one."
        reading = matching(case)
        return Reading([*reading.sentences, likely], reading.fixes)

    module = case.module
    alone = f"python -c 'import {module}'" if module and module.isidentifier() else None
    first = Fix(f"if it imports alone, import {module or 'it'} before any other package", alone)
    if module in _HOLD_LLVM and not case.is_frameworks_own:
        cause = (
            f"{module} holds its own LLVM. Most often the crash is a clash with another that was "
            "loaded earlier, such as TensorFlow's, JAX's or Numba's."
        )
        rivals = [name for name in case.crash.loaded if name in _HOLD_LLVM and name != module]
        loaded = [f"The trace shows that {series(rivals)} had been loaded."] if rivals else []
        return Reading([cause, *loaded], [first])

    cause = (
        "A native library crashed as it started, and a log cannot tell why. Most often it was "
        "built for another release of a library that it uses, or it clashes with another package's "
        "copy of one, such as protobuf, OpenMP or libstdc++."
    )
    if case.package and case.framework:
        return Reading([cause], [*matching(case).fixes, first])
    return Reading([cause], [first, Fix(f"install another release of {module or 'its package'}")])
