"""Words for images and unpacked roots: what starts there, and commands that act inside one."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence

from abicheck_ops.environments.stack import Stack
from abicheck_ops.files.root import Root
from abicheck_ops.findings.images import describe_place
from abicheck_ops.masking import MASK, masked
from abicheck_ops.phrases import series
from abicheck_ops.report.escape import plain
from abicheck_ops.result import Step

_LONGEST_COMMAND = 110
_VARIABLE = re.compile(r"export (\w+=.*)|unset (\w+)", re.DOTALL)
_NEEDS_SECRET = f"  # before you run this, put back what {MASK} hides"


def step_line(step: Step, in_full: bool = False) -> str:
    if not step.command:
        return f"layer {step.number} {step.effect}"
    command = step.command
    if len(command) > _LONGEST_COMMAND and not in_full:
        command = f"{command[: _LONGEST_COMMAND - 3]}..."
    return f"step {step.number} {step.effect}: {command}"


def root_remarks(stack: Stack) -> Iterator[str]:
    root, standing = stack.environment.root, stack.standing
    if standing is None or root.loader.unmodelled:
        return
    has_libraries = bool(stack.libraries[0].files)
    if root.image and "PATH" in root.image.startup.doubts:
        yield f"abicheck cannot tell whether the image starts {standing.name}"
    elif standing.commands:
        commands = series(f"`{command}`" for command in standing.commands)
        yield f"{commands} {'start' if standing.commands[1:] else 'starts'} {standing.name}"
    elif not standing.is_used:
        yield f"Nothing in the image's settings starts {standing.name}"
    elif has_libraries and stack.environment.interpreter:
        yield f"abicheck does not see `python` start {standing.name}, but takes it to be in use"
    if root.image:
        for name, place in root.image.startup.set_by_script.items():
            yield f"{name} was taken as {describe_place(place)} sets it"
        if absent := root.image.manifest.absent_platforms:
            yield f"Not checked, since the file lacks their layers: {series(absent, 8)}"
    if root.loader.glibc == (0, 0) and has_libraries:
        yield "It has no glibc, so the C and C++ runtime was taken to be present"


def shown_commands(commands: Sequence[str], root: Root) -> list[str]:
    """Returns lines that act in `root`. One whose secret is masked says so, in a shell comment."""
    safe = [masked(command) for command in commands]
    has_secret = safe != list(commands)
    lines = []
    for line in _placed(safe, root):
        if has_secret and MASK in line:
            line += _NEEDS_SECRET
        lines.append(line)
    return lines


def _placed(commands: Sequence[str], root: Root) -> list[str]:
    """Makes Dockerfile lines of shell lines for an image, and runs them under chroot for a root."""
    if not root.is_mounted:
        return list(commands)
    if root.image is None:
        folder = root.shown("/").removesuffix("/").removesuffix(":")
        return [shlex.join(("chroot", folder, "sh", "-c", command)) for command in commands]
    lines, runs = [], []
    for command in dict.fromkeys(commands):
        match = _VARIABLE.fullmatch(command)
        if match is None:
            runs.append(command)
            continue
        assignment = match[1] or f"{match[2]}="
        if place := root.image.startup.set_by_script.get(assignment.partition("=")[0]):
            lines.append(
                f"# ENV would be overridden. After {describe_place(place)}, add: {command}"
            )
        else:
            lines.append(f"ENV {assignment}")
    if runs:
        lines.append(f"RUN {' && '.join(runs)}")
    return list(map(plain, lines))  # A line break in a path must not start another instruction.
