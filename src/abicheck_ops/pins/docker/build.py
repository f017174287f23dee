"""Follows a Dockerfile's instructions, as a build with no `--build-arg` would."""

from __future__ import annotations

import os
import re

from abicheck_ops.environments.stack import Place
from abicheck_ops.images.shell.conda import is_manager
from abicheck_ops.images.shell.parser import ShellSyntaxError
from abicheck_ops.images.shell.reader import TooLongError
from abicheck_ops.images.shell.state import State, first_mark
from abicheck_ops.pins.docker import conda_commands, copies, programs
from abicheck_ops.pins.docker.base_image import base_image
from abicheck_ops.pins.docker.context import Context
from abicheck_ops.pins.docker.files import Copied, Files, Unknown, Written
from abicheck_ops.pins.docker.instructions import Instruction, Text, read_instructions
from abicheck_ops.pins.docker.script import Program, Shell
from abicheck_ops.pins.docker.stage import PLATFORMS, SYSTEM, Stage, python_named
from abicheck_ops.pins.lock import Source

_LONGEST = 1 << 20
_PROCESSORS = {"linux/amd64": "x86_64", "linux/x86_64": "x86_64"}
_PROCESSORS |= {"linux/arm64": "aarch64", "linux/aarch64": "aarch64"}
_ONLY_A_DOCUMENT = re.compile(r"""<<-? ?["']?[\w.-]+["']?\s*""")


def read_stages(source: Source, processor: str) -> list[Stage]:
    if len(source.text) > _LONGEST:
        raise Place(source.path, 1).error("it has over 1 MiB, which is too long for a Dockerfile")
    build = _Build(source, processor)
    for instruction in read_instructions(source.path, source.text):
        try:
            build.follow(instruction)
        except ShellSyntaxError as error:
            cause = f"{instruction.keyword} has a quote or a bracket that is not closed"
            raise instruction.place.error(cause) from error
        except (TooLongError, RecursionError) as error:
            cause = "its commands are too many, or nested too deep, to be followed"
            raise instruction.place.error(cause) from error
    if not build.stages:
        raise Place(source.path, 1).error("it has no FROM, as a Dockerfile must")
    return build.stages


class _Build:
    def __init__(self, source: Source, processor: str) -> None:
        self.stages: list[Stage] = []
        self._by_name: dict[str, Stage] = {}  # and by number
        self._source = source
        self._shell = Shell(self._run_program)
        self._preamble = self._new_stage("")  # It holds the ARGs before the first FROM.
        self._context = Context(source, self._shell, self._preamble, processor)
        self._preamble.state.export("TARGETOS", "linux")
        self._preamble.state.export("TARGETARCH", PLATFORMS[processor])
        self._preamble.state.export("TARGETPLATFORM", f"linux/{PLATFORMS[processor]}")

    def _run_program(self, program: Program) -> str | None:
        return programs.run_program(self._context, program)

    def _new_stage(self, name: str) -> Stage:
        state = State({}, set(), folder="/", user="root")
        state.export("PATH", "/usr/local/bin:/usr/bin")
        state.export("HOME", "/root")
        return Stage(name, state, Files(self._source, self._shell.spend))

    def follow(self, instruction: Instruction) -> None:
        keyword, stage = instruction.keyword, self._context.stage
        self._shell.place = self._shell.place._replace(line=instruction.place.line)
        if keyword == "FROM":
            self._from(instruction)
        elif keyword == "ARG":
            self._arg(instruction, stage)
        elif not self.stages:
            raise instruction.place.error(f"{keyword} comes before the first FROM")
        elif keyword == "ENV":
            self._env(instruction, stage)
        elif keyword == "WORKDIR":
            (folder,) = self._shell.docker_words(instruction.arguments, stage.state, splits=False)
            stage.state.folder = self._path(folder.strip())
        elif keyword == "SHELL":
            stage.shell = instruction.exec_form or stage.shell
        elif keyword in ("COPY", "ADD"):
            self._copy(instruction, stage)
        elif keyword == "RUN":
            self._run(instruction, stage)

    def _path(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._context.stage.state.folder, path))

    def _expanded(self, text: str, place: Place, state: State) -> str:
        return "".join(self._shell.docker_words(Text.on_line(text, place.line), state, False))

    def _flag(self, instruction: Instruction, name: str, state: State) -> str:
        return self._expanded(dict(instruction.flags).get(name, ""), instruction.place, state)

    # Stages

    def _from(self, instruction: Instruction) -> None:
        context, outer = self._context, self._preamble.state
        image, *rest = self._shell.docker_words(instruction.arguments, outer)
        if rest and (len(rest) != 2 or rest[0].lower() != "as"):
            raise instruction.place.error("FROM takes an image, and then only `AS NAME`")
        number = str(len(self.stages))
        name = context.shown(rest[1]) if rest else f"stage {number}"
        parent = None if image.isdecimal() else self._by_name.get(image.lower())
        if parent:
            self._shell.spend(parent.size // 2)
            stage = context.stage = parent.child(name)
        else:
            stage = context.stage = self._new_stage(name)
            self._start_from_image(image, instruction.place, stage)
        platform = "/".join(self._flag(instruction, "platform", outer).split("/")[:2])
        stage.architecture = _PROCESSORS.get(platform, stage.architecture)
        self.stages.append(stage)
        self._by_name[number] = self._by_name[name.lower()] = stage

    def _start_from_image(self, reference: str, place: Place, stage: Stage) -> None:
        image = base_image(reference)
        stage.environment(SYSTEM).python = python_named(image.python or "")
        stage.system_python = image.system_python
        if not image.is_plain:
            shown = self._context.shown(reference.partition("@sha256")[0])
            self._context.omit(place.line, f"what the base image {shown} holds is not known")

    # Variables

    def _arg(self, instruction: Instruction, stage: Stage) -> None:
        """An ARG with no default has that of the preamble, or else stays unknown."""
        outer = self._preamble.state
        for word in self._shell.docker_words(instruction.arguments, stage.state):
            name, equals, value = word.partition("=")
            if name not in stage.defined and (equals or name in outer.variables):
                stage.state.export(name, value if equals else outer.get(name))

    def _env(self, instruction: Instruction, stage: Stage) -> None:
        arguments = instruction.arguments
        if old_form := re.match(r"([^\s=]+)\s+", arguments.text):  # `ENV NAME some value`
            value = self._shell.docker_words(arguments.after(old_form.end()), stage.state, False)
            words = [f"{old_form[1]}={''.join(value).strip()}"]
        else:
            words = self._shell.docker_words(arguments, stage.state)
        for word in words:
            name, _, text = word.partition("=")
            stage.state.export(name, text)
            stage.defined.add(name)

    # Files

    def _copy(self, instruction: Instruction, stage: Stage) -> None:
        state, place = stage.state, instruction.place
        if listed := instruction.exec_form:
            words = [self._expanded(word, place, state) for word in listed]
        else:
            words = self._shell.docker_words(instruction.arguments, state)
        if len(words) < 2:
            raise place.error(f"{instruction.keyword} needs a source and a destination")
        *sources, typed = words
        destination = self._path(typed)
        for document in instruction.documents:
            path = os.path.join(destination, document.name) if typed.endswith("/") else destination
            lines = programs.lines_of(self._context, document, state)
            is_known = not any(first_mark(line) for line, _ in lines)
            stage.files.put(path, Written(lines) if is_known else Unknown())
        origin = self._flag(instruction, "from", state)
        for source in sources:
            if origin:
                self._copy_from(origin, source, destination, place)
            elif "://" in source:
                stage.files.has_downloads = True
            elif not source.startswith("<<"):
                stage.files.put(destination, Copied(source))

    def _copy_from(self, origin: str, source: str, destination: str, place: Place) -> None:
        stage, other = self._context.stage, self._by_name.get(origin.lower())
        stage.files.has_downloads = True
        path = os.path.normpath(os.path.join("/", source))
        stage.files.put(os.path.join(destination, os.path.basename(path)), Unknown())
        if other:
            other.is_copied_from = True
            copies.copy_from_stage(self._context, other, path, destination, place.line)
        else:
            copies.copy_from_image(self._context, origin, path, place.line)

    # RUN

    def _run(self, instruction: Instruction, stage: Stage) -> None:
        """A mount lasts only for its RUN."""
        events = stage.files.events
        start = len(events)
        for name, value in instruction.flags:
            if name == "mount":
                self._mount(self._expanded(value, instruction.place, stage.state), stage)
        end = len(events)
        self._context.documents = list(instruction.documents)
        self._start(instruction, stage)
        del events[start:end]

    def _mount(self, text: str, stage: Stage) -> None:
        fields = dict(field.partition("=")[::2] for field in text.split(","))
        target = fields.get("target") or fields.get("dst") or fields.get("destination")
        source = fields.get("source") or fields.get("src") or "."
        if not target or fields.get("type", "bind") != "bind":
            return
        if other := self._by_name.get(fields.get("from", "").lower()):
            other.is_copied_from = True
        stage.files.put(self._path(target), Unknown() if "from" in fields else Copied(source))

    def _start(self, instruction: Instruction, stage: Stage) -> None:
        context, state, line = self._context, stage.state.copy(), instruction.place.line
        if words := instruction.exec_form:
            self._run_program(Program(words, [line] * len(words), state, is_sure=True))
            return
        script = instruction.arguments
        if context.documents and _ONLY_A_DOCUMENT.fullmatch(script.text):
            script = context.documents.pop(0).body
            if re.match(r"#!(?!.*sh\b)", script.text):  # It is for Python, or the like.
                return
        shell = Program(stage.shell, [line] * len(stage.shell), state, is_sure=True)
        if is_manager(shell.name):  # as in `SHELL ["conda", "run", "-n", "job", …]`
            shell = conda_commands.run_conda(context, shell) or shell
        programs.start_shell(context, programs.shell_flags(shell.words), shell.state)
        programs.run_script(context, script, shell.state)
