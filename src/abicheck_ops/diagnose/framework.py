"""Why the framework's own import fails, and which distribution or variable is to blame."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops import _core
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.environments.environment import Environment
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.loader.search import Loaded
from abicheck_ops.result import Package

if TYPE_CHECKING:
    from abicheck_ops.packages.requirements import Declared

_FOREIGN = (_core.RefusalKind.OTHER_CLASS, _core.RefusalKind.OTHER_SYSTEM)


class Culprit(NamedTuple):
    """The library that is missing, or that lacks what the framework needs."""

    name: str
    path: str | None = None  # of the copy that won
    variable: str | None = None  # that made the loader take that copy
    owner: Package | None = None  # the distribution that wrote it
    wanted: Declared | None = None  # the framework's requirement on the one that should have
    installed: Package | None = None  # the release of that distribution that is there


class BrokenImport(NamedTuple):
    build: Build
    failure: Outcome
    culprit: Culprit | None
    unjudged: int  # how many libraries cannot be tried because of it


def import_findings(build: Build, imported: Imported, unjudged: int = 0) -> Iterator[Finding]:
    for failure in imported.failures:
        culprit = (
            _culprit(build, imported, failure, build.environment) if build.environment else None
        )
        evidence = BrokenImport(build, failure, culprit, unjudged)
        yield Finding(
            Code.BROKEN_FRAMEWORK, "error", evidence, build.package, cause=_cause(failure)
        )


def _cause(failure: Outcome) -> Code:
    if failure.refused:
        return Code.WRONG_PLATFORM if failure.refused[0].refusal.kind in _FOREIGN else Code.DAMAGED
    if failure.plan.not_found:
        return Code.MISSING_LIBRARY
    return Code.SYMBOL_VERSION if failure.unmet_versions else Code.ABSENT_SYMBOL


def _culprit(
    build: Build, imported: Imported, failure: Outcome, environment: Environment
) -> Culprit | None:
    from abicheck_ops.packages.requirements import required_by, supplier_of  # 25 ms

    if failure.refused:
        culprit = Culprit(os.path.basename(failure.refused[0].path), failure.refused[0].path)
    elif failure.plan.not_found:
        culprit = Culprit(failure.plan.not_found[0].name)
    elif copy := _outdated_copy(failure, imported.process.loaded, environment):
        culprit = Culprit(copy.name, copy.path, _variable_behind(copy, environment))
    else:
        return None
    distribution = build.files.distribution if build.files else None
    required = required_by(distribution, environment) if distribution else {}
    owner = _owner(culprit.path, environment) if culprit.path else None
    wanted = (owner and required.get(owner.name)) or supplier_of(culprit.name, required)
    installed = environment.distribution(wanted.name) if wanted else None
    return culprit._replace(
        owner=owner, wanted=wanted, installed=installed.package if installed else None
    )


def _outdated_copy(
    failure: Outcome, loaded: Sequence[Loaded], environment: Environment
) -> Loaded | None:
    """The library that should have had the missing version or symbol."""
    from abicheck_ops.packages.requirements import library_stem  # Imported with the above.

    if failure.unmet_versions:
        return failure.unmet_versions[0].provider
    symbol = failure.unresolved[0]
    others = [library for library in loaded if library is not symbol.needed_by]
    if symbol.version:
        return next((library for library in others if library.name == symbol.version.library), None)
    # A symbol with no version does not name its library, but ncclCommRegister is libnccl's.
    start = (_core.outer_namespace(symbol.name) or symbol.name).lstrip("_").lower()
    stems = {library: library_stem(library.name) for library in (*symbol.needed_by.needs, *others)}
    named = [library for library, stem in stems.items() if len(stem) > 2 and start.startswith(stem)]
    forced = [library for library in stems if _variable_behind(library, environment)]
    named.sort(key=lambda library: (library in forced, len(stems[library])), reverse=True)
    return next(iter(named or forced), None)


def _variable_behind(library: Loaded, environment: Environment) -> str | None:
    if library.how == "LD_LIBRARY_PATH":
        return library.how
    names = {library.path, os.path.basename(library.path)}
    if names.isdisjoint(environment.root.preloads):
        return None
    is_in_variable = any(name in environment.root.variables.get("LD_PRELOAD", "") for name in names)
    return "LD_PRELOAD" if is_in_variable else "/etc/ld.so.preload"


def _owner(path: str, environment: Environment) -> Package | None:
    """Where several distributions list the file, the one whose size it has wrote it last."""
    owners = environment.owners(path)
    current = (d for d in owners if d.is_unchanged(os.path.relpath(path, d.site)))
    return next((distribution.package for distribution in (*current, *owners)), None)
