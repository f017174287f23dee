"""One finding for all of a package's missing symbols, under their root cause."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abicheck_ops.abi.names import abseil_namespace
from abicheck_ops.abi.spelling import string_abi
from abicheck_ops.abi.toolchain import Toolchain
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.causes import Cause, Causes
from abicheck_ops.diagnose.finding import Finding, finding_about, weight
from abicheck_ops.diagnose.root_cause import RootCause, find_root_cause, missing_gpu_libraries
from abicheck_ops.trials.trial import Load, Trial

_HAVE_OWN_FINDINGS = (Code.MISSING_LIBRARY, Code.SYMBOL_VERSION)


class Lacking(NamedTuple):
    load: Load
    symbols: Mapping[str, Cause]
    gpu_libraries: Sequence[str]


class Provenance(NamedTuple):
    """How an op was built, as far as its file says."""

    toolchain: Toolchain = Toolchain()
    string_abi: str | None = None
    abseil: str | None = None


class MissingSymbols(NamedTuple):
    trial: Trial
    libraries: Sequence[Lacking]  # the most important first
    root: RootCause
    provenance: Provenance  # read only for an error


def symbol_finding(trial: Trial, causes: Sequence[Causes]) -> Finding | None:
    lacking = []
    for load, pairs in zip(trial.loads, causes):
        symbols = {
            symbol.name: cause for symbol, cause in pairs if cause.code not in _HAVE_OWN_FINDINGS
        }
        if (gpu_libraries := missing_gpu_libraries(load, trial)) or symbols:
            lacking.append(Lacking(load, symbols, gpu_libraries))
    if not lacking:
        return None
    # Leftovers that nobody loads are listed last, and do not get to decide the cause.
    lacking.sort(key=lambda library: (_importance(library), weight(library.load)))
    deciding = [library for library in lacking if _importance(library) == _importance(lacking[0])]
    loads = [library.load for library in deciding]
    symbols = {name: cause for library in deciding for name, cause in library.symbols.items()}
    root = find_root_cause(trial, loads, symbols)
    is_error = loads[0].breaks_package
    provenance = _provenance(trial, deciding, root) if is_error else Provenance()
    evidence = MissingSymbols(trial, lacking, root, provenance)
    failing = (library.load for library in lacking)
    return finding_about(trial, failing, root.code, loads[0].severity, evidence)


def _importance(lacking: Lacking) -> tuple[int, bool]:
    return weight(lacking.load)[0], not lacking.load.library.links_framework


def _provenance(trial: Trial, libraries: Sequence[Lacking], root: RootCause) -> Provenance:
    """A package's libraries may be built in several ways, so it is of one that shows the cause."""
    shown = root.showing(root.code)
    showing = [it for it in libraries if not shown.keys().isdisjoint(it.symbols)] or libraries
    sample = max((it.load.library for it in showing), key=lambda library: len(library.imports))
    return Provenance(
        trial.package.toolchain(sample.file.path),
        next(filter(None, map(string_abi, sample.imports)), None),
        abseil_namespace(sample.imports),
    )
