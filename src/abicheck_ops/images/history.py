"""The Dockerfile steps that built an image, from the history in its configuration."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice

from abicheck_ops.files.image_facts import Step
from abicheck_ops.masking import masked

_LONGEST = 4000  # characters of a step that are kept
# Docker, BuildKit and Buildah record a RUN as `|2 A=1 B=2 /bin/sh -c command`. The build arguments
# may be secrets under any name, and a value with spaces has no quotes.
_ARGUMENT_COUNT = re.compile(r"(?:RUN )?\|(\d{1,9})(?= )")
_ARGUMENT = re.compile(r" [\w.-]+=")
_SHELL = r"[\w./-]*sh(?: -[\w-]+| pipefail| errexit| nounset){0,10} -\w*c "
_SHELL_AT_START = re.compile(rf"^(?:RUN )?{_SHELL}")
_SHELL_AFTER_ARGUMENTS = re.compile(f" {_SHELL}")
_UNKNOWN_COMMAND = "(not shown, since the history runs it together with its build arguments)"


class History:
    def __init__(self, recorded: Sequence[tuple[str, bool]], layers: int) -> None:
        self._steps = [Step(n, _as_written(text)) for n, (text, _) in enumerate(recorded, 1)]
        self._of_layers = [step for step, (_, made) in zip(self._steps, recorded) if made]
        if len(self._of_layers) != layers:  # It was squashed, or built by a tool that keeps none.
            self._steps, self._of_layers = [], [Step(n + 1, "") for n in range(layers)]

    def of_layer(self, layer: int) -> Step | None:
        return self._of_layers[layer] if layer < len(self._of_layers) else None

    def that_set(self, variable: str) -> Step | None:
        sets = re.compile(rf"ENV( .*)? {re.escape(variable)}[= ]")
        return next((step for step in reversed(self._steps) if sets.match(step.command)), None)


def _as_written(recorded: str) -> str:
    text = " ".join(recorded.split()).removesuffix(" # buildkit")
    if count := _ARGUMENT_COUNT.match(text):
        text = f"RUN {_after_arguments(text[count.end() :], int(count[1]))}"
    else:
        text = _SHELL_AT_START.sub("RUN ", text)
    return masked(text.removeprefix("RUN #(nop) "))[:_LONGEST]


def _after_arguments(text: str, count: int) -> str:
    """Only the shell's name shows where the last value ends."""
    start = 0
    for argument in islice(_ARGUMENT.finditer(text), count):
        start = argument.end()
    shell = _SHELL_AFTER_ARGUMENTS.search(text, start)
    return text[shell.end() :] if shell else _UNKNOWN_COMMAND
