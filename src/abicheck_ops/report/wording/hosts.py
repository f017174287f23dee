"""Words for findings about the framework itself, and about the Python and NumPy beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from abicheck_ops.abi.demangle import demangle
from abicheck_ops.diagnose.extensions import OldNumPy, WrongPython
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.framework import BrokenImport, Culprit
from abicheck_ops.diagnose.hosts import Clash, NoHost, PinnedTogether
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.phrases import count, series
from abicheck_ops.report.wording.parts import Wording


def no_host(finding: Finding, evidence: NoHost) -> Wording:
    packages, title = series(map(str, evidence.packages)), evidence.framework.title
    files = [library.file.inside for library in finding.libraries]
    if finding.severity == "note":
        loss = f"It does not require {title}, so only its use with {title} is lost."
        return Wording(
            f"{packages} also has ops for {title}, which is absent", files, consequence=loss
        )
    why = "None is in or around the path, or in the active environment."
    return Wording(f"there is no {title} to check {packages} against", files, [why])


def clash(finding: Finding, evidence: Clash) -> Wording:
    return Wording(
        f"{series(map(str, evidence.build.owners))} are installed over one another",
        explanation=(
            f"The libraries on disk are those of {evidence.build}, so that is what was checked.",
            "Uninstalling just one would delete files of the other.",
        ),
    )


def pinned_together(finding: Finding, evidence: PinnedTogether) -> Wording:
    return Wording(
        f"{series(map(str, evidence.packages))} will be installed over one another",
        explanation=["They own the same files, and either may win, so each was checked."],
    )


def broken_import(finding: Finding, evidence: BrokenImport) -> Wording:
    build = evidence.build
    notes = [f"{count(evidence.unjudged, 'library')} cannot be judged until this is mended"]
    return Wording(
        f"{build} cannot be imported",
        list(dict.fromkeys(_problems(evidence.failure))),
        list(_blame(evidence.culprit, build.name)) if evidence.culprit else (),
        notes=notes if evidence.unjudged else (),
        consequence=f"`import {build.framework.module}` will fail.",
    )


def _problems(outcome: Outcome) -> Iterator[str]:
    for path, refusal in outcome.refused:
        yield f"{path}: {refusal.reason}"
    for name, needed_by, search in outcome.plan.not_found:
        passed = "".join(f"; {path}: {why.reason}" for path, why in search.passed_over[:1])
        yield f"{needed_by.name} needs {name}, which is not found{passed}"
    for need in outcome.unmet_versions:
        user, provider = need.needed_by.name, need.provider.path
        yield f"{user} needs {need.version} of {need.library}, which {provider} lacks"
    if outcome.plan.is_complete and not outcome.unmet_versions:
        by_library: dict[str, list[str]] = {}
        for symbol in outcome.unresolved:
            by_library.setdefault(symbol.needed_by.name, []).append(symbol.name)
        for user, names in by_library.items():
            shown = series([*(demangle(name)[:200] for name in names[:3]), *names[3:]], 2)
            yield f"{user} needs {shown}, which no loaded library defines"


def _blame(culprit: Culprit, framework: str) -> Iterator[str]:
    name, path, variable, owner, wanted, installed = culprit
    if path and (variable or wanted):
        source = f", from {owner}" if owner else ""
        reason = f", because {variable} names it" if variable else ""
        yield f"The {name} that wins is {os.path.normpath(path)}{source}{reason}."
    elif path and not name.startswith("_"):
        yield f"The {name} that wins is {os.path.normpath(path)}."
    if wanted is None:
        return
    asks = f"The metadata of {framework} asks for {wanted}"
    if installed is None:
        yield f"{asks}, which is not installed."
    elif owner and owner.name != wanted.name and not variable:
        yield f"{asks}, and {owner.name} has been written over its files."
    elif path is None:
        yield f"{asks}, and {installed} is installed, but has lost that file or never had it."
    else:
        yield f"{asks}."


def old_numpy(finding: Finding, evidence: OldNumPy) -> Wording:
    is_error = finding.severity == "error"
    state = "pinned" if evidence.is_pinned else "installed"
    return Wording(
        f"{evidence.name} was compiled for NumPy 1, and NumPy {evidence.numpy} is {state}",
        [f"{module}: uses the C API of NumPy 1" for module in evidence.modules],
        consequence="Importing it will fail."
        if is_error
        else "It imports, but fails where it uses NumPy.",
    )


def wrong_python(finding: Finding, evidence: WrongPython) -> Wording:
    environment, is_error = evidence.environment, finding.severity == "error"
    python = f"{environment.python}{'t' * environment.is_free_threaded}"
    return Wording(
        f"{evidence.name} was built for another Python than this environment's {python}",
        [f"{module}: is for Python {its}" for module, its in evidence.modules],
        consequence="Importing it will fail."
        if is_error
        else "It imports, but what needs those will fail.",
    )
