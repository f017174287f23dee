"""Standard input and other pipes, which can be read only once."""

from __future__ import annotations

import io
import re
import sys
from contextlib import ExitStack
from functools import cached_property
from typing import cast

from abicheck_ops.errors import InputError
from abicheck_ops.files.root import LARGEST_TEXT

STANDARD_INPUT = "-"
_PIPE = re.compile(r"-|/dev/stdin|/(dev|proc/self)/fd/\d+")


def is_pipe_name(path: str) -> bool:
    """Whether it is `-`, or what a shell makes of `<(command)`."""
    return bool(_PIPE.fullmatch(path))


class Pipe:
    """`start` has its first bytes, and `stream` still has them too."""

    def __init__(self, path: str, cleanup: ExitStack) -> None:
        self.label = "standard input" if path == STANDARD_INPUT else path
        if path == STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
            examples = "`pip freeze | abicheck -` or `docker save IMAGE | abicheck -`"
            raise InputError(path, f"nothing is piped in; try {examples}")
        try:
            if path == STANDARD_INPUT:
                self.stream = cast(io.BufferedReader, sys.stdin.buffer)
            else:
                self.stream = cleanup.enter_context(open(path, "rb"))  # noqa: SIM115
            self.start = self.stream.peek(512)[:512]
        except OSError as error:
            raise InputError(path, error) from error
        if not self.start:
            raise InputError(path, "it is empty; did the command before the pipe fail?")

    @cached_property
    def contents(self) -> bytes:
        """All of it, if it is small enough to be a text file."""
        data = self.stream.read(LARGEST_TEXT + 1)
        if len(data) > LARGEST_TEXT:
            raise InputError(self.label, "it is not an image, and is over 64 MiB")
        return data
