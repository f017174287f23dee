"""Words for images and unpacked roots: the steps to blame, and commands that act inside one."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from abicheck_ops import result
from abicheck_ops.diagnose.blame import Blame
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.diagnose.startup import Unfollowed, Unreadable, doubt_that_may_mend
from abicheck_ops.environments.input import Input
from abicheck_ops.files.root import Root
from abicheck_ops.phrases import series
from abicheck_ops.report.escape import plain
from abicheck_ops.report.wording.parts import Wording

if TYPE_CHECKING:
    from abicheck_ops.files.image_facts import Gap, Place

_UNUSED = "this would be an error, but nothing in the image's settings starts this environment"
_LONGEST_COMMAND = 110
_VARIABLE = re.compile(r"export (\w+=.*)|unset (\w+)", re.DOTALL)
_WHY = {  # by the name of a `Why`, whose module only an image needs
    "TEST": "it depends on a test that the image's files do not settle",
    "OUTPUT": "it uses what a program prints",
    "EXPANSION": "it uses a value that abicheck cannot work out",
    "ABSENT": "it runs a script that is not in the image, or is written at start-up",
    "COMPUTED_CODE": "it runs commands that are made at start-up",
    "SYNTAX": "abicheck cannot parse it",
    "TOO_LONG": "it is too long to follow",
    "LAUNCHER": "another program sets up the environment there",
    "SEVERAL_PYTHONS": "the job may start in more than one way",
    "CHANGES_FILES": "it changes the image's files at start-up",
    "REFUSES": "with the image's own settings, it fails before it starts a job",
}
_SUBJECTS = {
    "packages": "the installed packages",
    "libraries": "the libraries that the loader finds",
    "folder": "the working directory",
    "user": "the files that the user may read",
}


def unreadable(finding: Finding, evidence: Unreadable) -> Wording:
    lines = [f"{path}: {why}" for path, why in evidence.files]
    if finding.severity == "error":
        return Wording(f"{evidence.subject} cannot be imported by the image's user", lines)
    headline = f"the image's user may not read some modules of {evidence.subject}"
    return Wording(headline, lines, consequence="An import of any of them will fail.")


def unfollowed(finding: Finding, evidence: Unfollowed) -> Wording:
    subjects = series(_SUBJECTS.get(subject, subject) for subject in evidence.subjects)
    place, why = evidence.gap
    if why.name == "UNKNOWN_USER":
        headline = f"the image's user is not in its {place.script}"
        return Wording(headline, consequence="The permissions of files were not checked.")
    return Wording(
        f"{_place(place)} was not followed: {_WHY[why.name]}",
        consequence=f"In a running container, {subjects} may differ from what was checked.",
    )


def excused(wording: Wording, finding: Finding, source: Input) -> Wording | None:
    """Returns the words for an error that may never come about in this image, or None."""
    root = source.environment.root
    gap = doubt_that_may_mend(finding, root)
    if not source.is_used:
        gap = _doubt_on_path(root)
        if gap is None:
            return wording._replace(notes=[*wording.notes, _UNUSED])
    if gap is None:
        return None
    condition = f"Unless {_place(gap.place)}, which was not followed, prevents it"
    consequence = wording.consequence or "This is an error."
    return wording._replace(consequence=f"{condition}: {consequence[0].lower()}{consequence[1:]}")


def _doubt_on_path(root: Root) -> Gap | None:
    return root.image.startup.doubts.get("PATH") if root.image else None


def _place(place: Place) -> str:
    if not place.script:
        return "the image's ENTRYPOINT or CMD"
    return f"line {place.line} of {place.script}" if place.line else place.script


def public_steps(blames: Sequence[Blame]) -> tuple[result.Step, ...]:
    deeds: dict[tuple[int, str], dict[str, list[str]]] = {}
    for step, deed, subject in blames:
        deeds.setdefault(step, {}).setdefault(deed.name.lower(), []).append(subject)
    return tuple(
        result.Step(number, command, series(f"{deed} {series(did[deed])}" for deed in did))
        for (number, command), did in deeds.items()
    )


def step_line(step: result.Step, in_full: bool = False) -> str:
    if not step.command:
        return f"layer {step.number} {step.effect}"
    is_short = in_full or len(step.command) <= _LONGEST_COMMAND
    command = step.command if is_short else f"{step.command[: _LONGEST_COMMAND - 3]}..."
    return f"step {step.number} {step.effect}: {command}"


def root_remarks(source: Input) -> Iterator[str]:
    root, standing = source.environment.root, source.standing
    if standing is None or root.loader.unmodelled:
        return
    if _doubt_on_path(root):
        yield f"abicheck cannot tell whether the image starts {standing.name}"
    elif standing.commands:
        commands = series(f"`{command}`" for command in standing.commands)
        yield f"{commands} start{'s' * (not standing.commands[1:])} {standing.name}"
    elif not standing.is_used:
        yield f"Nothing in the image's settings starts {standing.name}"
    elif source.files and source.environment.interpreter:
        yield f"abicheck does not see `python` start {standing.name}, but takes it to be in use"
    for name, place in root.image.startup.set_by_script.items() if root.image else ():
        yield f"{name} was taken as {_place(place)} sets it"
    if root.image and (absent := root.image.manifest.absent_platforms):
        yield f"Not checked, since the file lacks their layers: {series(absent, 8)}"
    if root.loader.glibc == (0, 0) and source.files:
        yield "It has no glibc, so the C and C++ runtime was taken to be present"


def placed(commands: Sequence[str], root: Root) -> list[str]:
    """Shell lines as Dockerfile lines for an image, or as this machine must run them for a root."""
    if not root.is_mounted:
        return list(commands)
    if root.image is None:
        folder = root.shown("/").removesuffix("/").removesuffix(":")
        return [shlex.join(("chroot", folder, "sh", "-c", command)) for command in commands]
    matches = {command: _VARIABLE.fullmatch(command) for command in commands}
    lines = []
    for match in filter(None, matches.values()):
        assignment = match[1] or f"{match[2]}="
        if place := root.image.startup.set_by_script.get(assignment.partition("=")[0]):
            lines.append(f"# ENV would be overridden. After {_place(place)}, add: {match[0]}")
        else:
            lines.append(f"ENV {assignment}")
    if runs := [command for command in commands if not matches[command]]:
        lines.append(f"RUN {' && '.join(runs)}")
    return list(map(plain, lines))  # A line break in a path must not start another instruction.
