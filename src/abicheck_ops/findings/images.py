"""What only an image has: a USER who may not read a file, an entrypoint, and a history."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from abicheck_ops import result
from abicheck_ops.abi.names import is_driver_library
from abicheck_ops.environments.stack import Stack
from abicheck_ops.files.image_facts import Gap, Place, Step, Why
from abicheck_ops.files.root import Root
from abicheck_ops.findings.coverage import NOT_JUDGED, Remark
from abicheck_ops.findings.extensions import WrongPython
from abicheck_ops.findings.files import UNLOADABLE
from abicheck_ops.findings.finding import Context, Excuse, Finding, Rule, Wording
from abicheck_ops.findings.loads import BROKEN_FRAMEWORK
from abicheck_ops.frameworks.build import Build, Imported
from abicheck_ops.loader.outcome import Outcome
from abicheck_ops.packages.op_package import OpPackage
from abicheck_ops.phrases import series
from abicheck_ops.result import Severity
from abicheck_ops.trials.trial import Trial

_WHY = {
    Why.TEST: "it depends on a test that the image's files do not settle",
    Why.OUTPUT: "it uses what a program prints",
    Why.EXPANSION: "it uses a value that abicheck cannot work out",
    Why.ABSENT: "it runs a script that is not in the image, or is written at start-up",
    Why.COMPUTED_CODE: "it runs commands that are made at start-up",
    Why.SYNTAX: "abicheck cannot parse it",
    Why.TOO_LONG: "it is too long to follow",
    Why.LAUNCHER: "another program sets up the environment there",
    Why.SEVERAL_PYTHONS: "the job may start in more than one way",
    Why.CHANGES_FILES: "it changes the image's files at start-up",
    Why.REFUSES: "with the image's own settings, it fails before it starts a job",
}
_SUBJECTS = {
    "packages": "the installed packages",
    "libraries": "the libraries that the loader finds",
    "folder": "the working directory",
    "user": "the files that the user may read",
}


class Unreadable(Finding):
    """The image's USER may not read some Python files. Each comes with why it is denied."""

    rules = (UNLOADABLE, BROKEN_FRAMEWORK)

    def __init__(
        self, owner: Build | OpPackage, denied: Sequence[tuple[str, str]], severity: Severity
    ) -> None:
        super().__init__(severity, owner.release)
        self._owner = owner
        self._denied = denied

    @classmethod
    def in_build(
        cls, build: Build, imported: Imported, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        is_broken = imported.failures or any(isinstance(other, WrongPython) for other in found)
        if build.environment is None or is_broken:
            return
        root, interpreter = build.environment.root, build.environment.interpreter
        if interpreter and (why := root.why_denied(interpreter, os.X_OK)):
            yield cls(build, [(interpreter, why)], "error")
        else:
            yield from cls._in_folder(build, root, build.folder)

    @classmethod
    def in_trial(
        cls, trial: Trial, context: Context, found: Sequence[Finding]
    ) -> Iterator[Finding]:
        package = trial.package
        if not any(finding.is_fatal and finding.is_about_permissions for finding in found):
            yield from cls._in_folder(
                package, package.root, os.path.join(package.site, package.top)
            )

    @classmethod
    def _in_folder(cls, owner: Build | OpPackage, root: Root, folder: str) -> Iterator[Finding]:
        """Only `__init__.py` is surely imported, so the package's other modules earn a warning."""
        if root.image is None or root.image.startup.account is None:
            return
        fatal = _denied(root, [os.path.dirname(folder), f"{folder}/__init__.py"])[:1]
        if fatal and root.is_folder(folder):
            yield cls(owner, fatal, "error")
            return
        modules = sorted(path for path in root.files_under(folder) if path.endswith(".py"))
        folders = dict.fromkeys(map(os.path.dirname, modules))  # An import lists these.
        if denied := _denied(root, list(folders)) or _denied(root, modules):
            yield cls(owner, denied, "warning")

    @property
    def cause(self) -> Rule:
        return BROKEN_FRAMEWORK if self.is_fatal and isinstance(self._owner, Build) else UNLOADABLE

    @property
    def package_name(self) -> str:
        return self._owner.name

    @property
    def is_about_permissions(self) -> bool:
        return True

    def wording(self) -> Wording:
        lines = [f"{path}: {why}" for path, why in self._denied]
        if self.is_fatal:
            return Wording(f"{self._owner} cannot be imported by the image's user", lines)
        headline = f"the image's user may not read some modules of {self._owner}"
        return Wording(headline, lines, consequence="An import of any of them will fail.")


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


class Unfollowed(Remark):
    """One note for each place where the reading of the entrypoint lost something that matters."""

    rules = (NOT_JUDGED,)

    @classmethod
    def in_stack(cls, context: Context, found: Sequence[Finding]) -> Iterator[Finding]:
        root = context.stack.environment.root
        if root.image is None or root.loader.unmodelled:
            return
        subjects: dict[Gap, list[str]] = {}
        for subject, gap in root.image.startup.doubts.items():
            subjects.setdefault(gap, []).append(_SUBJECTS.get(subject, subject))
        for (place, why), lost in subjects.items():
            if why is Why.UNKNOWN_USER:
                headline = f"the image's user is not in its {place.script}"
                loss = "The permissions of files were not checked."
            else:
                headline = f"{describe_place(place)} was not followed: {_WHY[why]}"
                loss = f"In a running container, {series(lost)} may differ from what was checked."
            yield cls("note", Wording(headline, consequence=loss))


def describe_place(place: Place) -> str:
    if not place.script:
        return "the image's ENTRYPOINT or CMD"
    return f"line {place.line} of {place.script}" if place.line else place.script


# Errors that may never come about


def excuse_for(finding: Finding, stack: Stack) -> Excuse | None:
    """Returns why an error may never come about in the Stack's image, if there is a reason."""
    root = stack.environment.root
    if not finding.is_fatal or root.image is None:
        return None
    if stack.is_used:
        gap = _doubt_that_may_fix(finding, root.image.startup.doubts, root.image.library_copies)
    else:
        gap = root.image.startup.doubts.get("PATH")
    if gap:
        return Excuse(unless=f"{describe_place(gap.place)}, which was not followed, prevents it")
    if not stack.is_used:
        unused = "nothing in the image's settings starts this environment"
        return Excuse(note=f"this would be an error, but {unused}")
    return None


def _doubt_that_may_fix(
    finding: Finding, doubts: Mapping[str, Gap], copies: Mapping[str, int]
) -> Gap | None:
    """Returns a part of the entrypoint that was not followed, and may do away with an error."""
    if "packages" in doubts:
        return doubts["packages"]
    subjects = ("LD_LIBRARY_PATH", "LD_PRELOAD", "libraries")
    gap = next((doubts[subject] for subject in subjects if subject in doubts), None)
    if gap is None or not finding.failed_loads:
        return None
    if finding.blamed_variable:
        return gap
    for outcome in finding.failed_loads:
        if not _may_find_other_copies(outcome, copies, may_make_links="libraries" in doubts):
            return None
    return gap


def _may_find_other_copies(
    outcome: Outcome, copies: Mapping[str, int], may_make_links: bool
) -> bool:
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


# The steps of a Dockerfile


class _Deeds:
    """What each step of an image's history did that led to one finding."""

    def __init__(self) -> None:
        self._by_step: dict[Step, dict[str, list[str]]] = {}

    def add(self, step: Step | None, deed: str, subject: str) -> None:
        if step:
            self._by_step.setdefault(step, {}).setdefault(deed, []).append(subject)

    def brought(self, root: Root, path: str, subject: str) -> None:
        if root.image:
            self.add(root.image.step_that_brought(path), "brought", subject)

    def deleted(self, root: Root, name: str) -> None:
        if root.image:
            self.add(root.image.step_that_deleted(name), "deleted", name)

    def steps(self) -> tuple[result.Step, ...]:
        steps = []
        for step in sorted(self._by_step):
            deeds = self._by_step[step].items()
            effect = series(f"{deed} {series(subjects)}" for deed, subjects in deeds)
            steps.append(result.Step(step.number, step.command, effect))
        return tuple(steps)


def steps_behind(finding: Finding, root: Root, build: Build | None) -> tuple[result.Step, ...]:
    """Returns the steps that led to a finding, in order. `root` holds the finding's libraries."""
    home = build.environment.root if build and build.environment else root
    if finding.severity == "note" or not (root.image or home.image):
        return ()
    deeds = _Deeds()
    if build and (finding.libraries or finding.release == build.release) and build.environment:
        for path in build.framework.main_libraries(home, build.folder)[:1]:
            deeds.brought(home, path, str(build))
    for library in finding.libraries:
        file = library.file
        if file.is_deleted:
            deeds.deleted(root, os.path.basename(file.path))
        else:
            deeds.brought(root, file.path, str(finding.release or file.inside))
    system = home if home.image else root
    for outcome in finding.failed_loads:
        for need in outcome.plan.not_found:
            deeds.deleted(system, need.name)
        for unmet in outcome.unmet_versions:
            if unmet.provider:
                deeds.brought(system, unmet.provider.path, os.path.normpath(unmet.provider.path))
    for path, subject in finding.blamed_files:
        deeds.brought(home, path, subject)
    variable = finding.blamed_variable
    if variable and home.image and variable not in home.image.startup.set_by_script:
        deeds.add(home.image.history.that_set(variable), "set", variable)
    return deeds.steps()
