"""What an image's USER may not read, and what its entrypoint leaves in doubt."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from abicheck_ops import _core
from abicheck_ops.abi.names import is_driver_library
from abicheck_ops.codes import Code
from abicheck_ops.diagnose.blame import failed_loads
from abicheck_ops.diagnose.files import RefusedFiles
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.framework import BrokenImport
from abicheck_ops.files.root import Root
from abicheck_ops.frameworks.build import Build
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.result import Package
from abicheck_ops.trials.trial import Trial

if TYPE_CHECKING:
    from abicheck_ops.files.image_facts import Gap


class Unreadable(NamedTuple):
    subject: str
    files: Sequence[tuple[str, str]]  # each one's path, and why it is denied


class Unfollowed(NamedTuple):
    gap: Gap
    subjects: Sequence[str]  # keys of Startup.doubts


def framework_access_findings(build: Build) -> Iterator[Finding]:
    environment = build.environment
    if environment is None or not build.has_framework:
        return
    root, interpreter = environment.root, environment.interpreter
    if interpreter and (why := root.why_denied(interpreter, os.X_OK)):
        evidence = Unreadable(str(build), [(interpreter, why)])
        yield Finding(Code.BROKEN_FRAMEWORK, "error", evidence, build.package)
    else:
        yield from _module_findings(root, build.folder, str(build), build.package, True)


def package_access_findings(trial: Trial) -> Iterator[Finding]:
    package = trial.package
    folder = os.path.join(package.site, package.top)
    yield from _module_findings(package.root, folder, str(package), package.release, False)


def _module_findings(
    root: Root, folder: str, subject: str, package: Package | None, is_framework: bool
) -> Iterator[Finding]:
    """Only `__init__.py` is surely imported, so the package's other modules earn a warning."""
    if root.image is None or root.image.startup.account is None:
        return
    site = os.path.dirname(folder)
    fatal = _denied(root, [site, f"{folder}/__init__.py"])[:1]
    if fatal and root.is_folder(folder):
        code = Code.BROKEN_FRAMEWORK if is_framework else Code.UNLOADABLE
        yield Finding(code, "error", Unreadable(subject, fatal), package)
        return
    modules = sorted(path for path in root.files_under(folder) if path.endswith(".py"))
    folders = dict.fromkeys(map(os.path.dirname, modules))  # An import lists these.
    if denied := _denied(root, list(folders)) or _denied(root, modules):
        yield Finding(Code.UNLOADABLE, "warning", Unreadable(subject, denied), package)


def _denied(root: Root, paths: Sequence[str]) -> list[tuple[str, str]]:
    denied = []
    for path in paths:
        why = root.why_denied(path, os.R_OK)
        if why and not _has_readable_bytecode(root, path):
            denied.append((path, why))
    return denied


def _has_readable_bytecode(root: Root, path: str) -> bool:
    """Python does not open the source of a module that is compiled already."""
    folder, name = os.path.split(path)
    cache, stem = f"{folder}/__pycache__", name.removesuffix("py")
    compiled = [file for file in root.list_folder(cache) if file.startswith(f"{stem}cpython-")]
    return any(not root.why_denied(f"{cache}/{file}", os.R_OK) for file in compiled)


def is_about_permissions(finding: Finding) -> bool:
    evidence = finding.evidence
    if isinstance(evidence, Unreadable):
        return True
    refusals = []
    if isinstance(evidence, RefusedFiles):
        refusals += [file.refused.refusal for file in evidence.files]
    for outcome in failed_loads(finding):
        refusals += [refused.refusal for refused in outcome.refused]
        for need in outcome.plan.not_found:
            refusals += [refusal for _, refusal in need.search.passed_over]
    return any(refusal.kind == _core.RefusalKind.DENIED for refusal in refusals)


def unfollowed_findings(root: Root) -> Iterator[Finding]:
    """One note for each place where the reading of the entrypoint lost something that matters."""
    subjects: dict[Gap, list[str]] = {}
    for subject, gap in root.image.startup.doubts.items() if root.image else ():
        subjects.setdefault(gap, []).append(subject)
    for gap, lost in subjects.items():
        yield Finding(Code.NOT_JUDGED, "note", Unfollowed(gap, lost))


def doubt_that_may_mend(finding: Finding, root: Root) -> Gap | None:
    """Returns a part of the entrypoint that was not followed, and may do away with an error."""
    if root.image is None:
        return None
    doubts = root.image.startup.doubts
    if "packages" in doubts:
        return doubts["packages"]
    subjects = ("LD_LIBRARY_PATH", "LD_PRELOAD", "libraries")
    gap = next((doubts[subject] for subject in subjects if subject in doubts), None)
    outcomes = failed_loads(finding)
    if gap is None or not outcomes:
        return None
    culprit = finding.evidence.culprit if isinstance(finding.evidence, BrokenImport) else None
    if culprit and culprit.variable:
        return gap
    copies = root.image.library_copies
    may_make_links = "libraries" in doubts
    if all(_may_find_other_copies(outcome, copies, may_make_links) for outcome in outcomes):
        return gap
    return None


def _may_find_other_copies(outcome: Outcome, copies: dict[str, int], may_make_links: bool) -> bool:
    """No search path can supply a library that the image does not hold."""
    if outcome.refused:
        return False
    for need in outcome.plan.not_found:
        stem = need.name.partition(".so")[0] + ".so"
        has_relative = may_make_links and any(name.startswith(stem) for name in copies)
        if not (need.name in copies or has_relative or is_driver_library(need.name)):
            return False
    if outcome.plan.not_found:
        return True
    if outcome.unmet_versions:
        return all(copies.get(need.library, 0) > 1 for need in outcome.unmet_versions)
    return any(copies.get(library.name, 0) > 1 for library in outcome.plan.scope[1:])
