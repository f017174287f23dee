"""What the reading of one program needs of the build around it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from abicheck_ops.environments.stack import Omission, Pin, Place
from abicheck_ops.errors import InputError
from abicheck_ops.images.shell.state import first_mark
from abicheck_ops.masking import masked
from abicheck_ops.pins.docker.files import File
from abicheck_ops.pins.docker.instructions import HereDocument
from abicheck_ops.pins.docker.script import Program, Shell
from abicheck_ops.pins.docker.stage import Stage
from abicheck_ops.pins.lock import Source
from abicheck_ops.versions import normalise

_LEADING_NAME = re.compile(r"[A-Za-z][\w.-]*(?![\w./:+-])")


class Context:
    def __init__(self, source: Source, shell: Shell, stage: Stage, processor: str) -> None:
        self.processor = processor  # that the image is built for, unless a FROM names another
        self.source = source
        self.shell = shell
        self.stage = stage
        self.documents: list[HereDocument] = []  # those of this RUN that are yet to be read
        self.commands = 0  # how many runs of an installer there have been

    def take_numbers(self, count: int = 1) -> int:
        """Returns the number of the next Command."""
        self.commands += count
        return self.commands - count

    def place(self, line: int) -> Place:
        return Place(self.source.path, line)

    def shown(self, text: str) -> str:
        """Returns a word as a note may quote it."""
        return masked(self.shell.shown(text))[:200]

    def omit(self, line: int, clause: str, key: str | None = None, may_hold: bool = True) -> None:
        """Records what cannot be followed, in one environment or else in the whole stage."""
        omission = Omission(self.place(line), clause, may_hold)
        if key is None:
            self.stage.omissions.append(omission)
        else:
            self.stage.environment(key).omissions.append(omission)

    def omit_word(self, word: str, line: int, key: str) -> None:
        """Records a word of an installer's that is not known."""
        if name := self.shell.variable_in(word):
            self.omit(line, f"the value of ${name} is not known", key)
        else:
            self.omit(line, "a word that depends on files or on a program is not known", key)
        self.forget([word], key)

    def omit_unsure(self, program: Program, key: str) -> None:
        self.omit(program.lines[0], "whether this install is run depends on a test", key)
        self.forget(program.words, key)

    def forget(self, words: Sequence[str], key: str) -> None:
        """Drops the earlier pins of packages that these words may have replaced."""
        for word in words:
            if name := leading_name(word):
                self.stage.environment(key).replaced[name] = self.commands


def leading_name(word: str) -> str:
    """Returns the package that a requirement starts with, or "" for an option or a path."""
    match = _LEADING_NAME.match(word)
    return normalise(match[0]) if match else ""


class ImageFiles:
    """Gives a reader the files of the image, and turns its places into those of this machine.

    The reader is told that the command's words lie in `here`, a made-up file of the working
    directory. So it finds a relative path as the installer would.
    """

    def __init__(self, context: Context, program: Program, key: str) -> None:
        self._context = context
        self._program = program
        self._key = key
        self._files: dict[str, File] = {}
        self.here = Place(os.path.join(program.state.folder, "<RUN>"), program.lines[0])
        variables = {}
        for name, value in program.state.environment.items():
            if not first_mark(value):
                variables[name] = value
        self.source = Source(self.here.path, "", self.read, variables, lambda path: False)

    def read(self, path: str) -> str:
        """A file that cannot be had is an omission, and reads as empty."""
        context, name = self._context, os.path.basename(path)
        if "${" in path:  # The unknown variable is an omission already.
            return ""
        if (name == "-" or path == "/dev/stdin") and context.documents:
            body = context.documents.pop(0).body
            file: File | None = File(body.text, context.source.path, body.lines)
        elif name.endswith((".toml", ".py", ".cfg")):
            clause = f"{context.shown(name)} is not read from here, so check that file"
            context.omit(self.here.line, clause, self._key)
            return ""
        else:
            file = context.stage.files.read(path, self._program.state.folder)
        if file is None:
            clause = f"what {context.shown(path)} holds in the image is not known"
            context.omit(self.here.line, clause, self._key)
            return ""
        self._files[path] = file
        return file.text

    def locate_links(self, location: str, place: Place) -> str:
        """Returns the folder that a find-links folder was copied from, or its path in the image."""
        if "://" in location or location.startswith("file:") or "${" in location:
            return location
        beside = os.path.normpath(os.path.join(os.path.dirname(place.path), location))
        in_image = self._program.path(location)
        for path in (beside, in_image):
            if found := self._context.stage.files.on_this_machine(path):
                return found
        return self._context.shell.shown(in_image)

    def place(self, place: Place) -> Place:
        if place.path in self._files:
            return self._files[place.path].place(place.line)
        return self._context.place(place.line)

    def placed(self, pin: Pin) -> Pin:
        return pin._replace(place=self.place(pin.place))

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            match = re.fullmatch(r"line (\d+): (.*)", error.message, re.DOTALL)
            if match is None:
                raise
            raise self.place(Place(error.path, int(match[1]))).error(match[2]) from error


class Arguments(NamedTuple):
    """A program's words, sorted into options and operands."""

    options: Sequence[tuple[str, str]]
    operands: Sequence[tuple[str, int]]  # each with its line

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]

    def last(self, *names: str) -> str:
        return "".join(self.values(*names)[-1:])

    def has(self, *names: str) -> bool:
        return bool(self.values(*names))


def arguments_of(program: Program, with_value: Collection[str]) -> Arguments:
    """Reads the words after the first. `with_value` are the options that take a value."""
    options, operands = [], []
    words = zip(program.words[1:], program.lines[1:])
    for word, line in words:
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            operands.append((word, line))
            continue
        if re.fullmatch(r"-[a-zA-Z]{2,}", name):  # In `-yc conda-forge`, the last may take a value.
            options += [(f"-{letter}", "") for letter in name[1:-1]]
            name = f"-{name[-1]}"
        if name in with_value and not equals:
            value = next(words, ("", line))[0]
        options.append((name, value))
    return Arguments(options, operands)


def after_options(program: Program, with_value: Collection[str] = ()) -> Program:
    """Returns what follows a program's name and its leading options: a command, or a subcommand."""
    index = 1
    while index < len(program.words) and program.words[index].startswith("-"):
        index += 2 if program.words[index] in with_value else 1
    return program.after(index)
