"""Reads conda's environment.yml: conda installs its packages, and then pip its `pip:` block."""

from __future__ import annotations

import re
from collections.abc import Sequence

from abicheck_ops.environments.stack import Pin
from abicheck_ops.pins import conda
from abicheck_ops.pins.lock import Format, Lock, Markers, Source
from abicheck_ops.pins.pip_run import PipRun
from abicheck_ops.pins.yaml_tree import Node, parse_yaml

# conda-lock and conda-devenv read `# [linux]` after a package, and mamba reads `sel(linux):`.
_SELECTOR_COMMENT = re.compile(r"\s# *\[([\w ]+)\]\s*$")
_SELECTOR_KEY = re.compile(r"sel\((\w+)\)")
_OTHER_PLATFORMS = ("osx", "win", "win32", "win64", "arm64", "ppc64le", "s390x")
_PROCESSORS = {"linux64": "x86_64", "x86_64": "x86_64", "x86": "x86_64", "aarch64": "aarch64"}


class EnvironmentFile:
    """What the file installs on one processor. Its two Commands start at `number`."""

    def __init__(self, source: Source, processor: str = "x86_64", number: int = 0) -> None:
        self._processor = processor
        self._number = number
        self._lines = source.text.split("\n")
        self._pip = PipRun(source)
        self.packages: list[conda.Package] = []

        document = parse_yaml(source.path, source.text)
        if not isinstance(document.value, dict) or "dependencies" not in document.value:
            cause = "it is not a conda environment, which has a list called `dependencies`"
            raise document.place.error(cause)
        self.name = document.get("name").text("`name`")
        named = [node.text("a channel") for node in document.get("channels").items("`channels`")]
        self._channels = conda.searched_channels(named)
        for node in document.get("dependencies").items("`dependencies`"):
            self._read_dependency(node)

    def pins(self, markers: Markers) -> list[Pin]:
        by_conda = conda.conda_pins(self.packages, self._number)
        return [*by_conda, *self._after_conda(self._pip.pins(markers))]

    def constraints(self, markers: Markers) -> list[Pin]:
        return self._after_conda(self._pip.constraints(markers))

    def _after_conda(self, pins: Sequence[Pin]) -> list[Pin]:
        """conda runs `pip install -U -r` on the block."""
        command = self._pip.command._replace(number=self._number + 1, upgrades=True)
        return [pin._replace(command=command) for pin in pins]

    def _read_dependency(self, node: Node) -> None:
        if not isinstance(node.value, dict):
            spec = node.text("a dependency")
            if spec and self._is_selected(node):
                self.packages.append(conda.parse_spec(spec, node.place, self._channels))
            return
        for key, value in node.value.items():
            if key == "pip":
                self._read_pip_block(value)
            elif selector := _SELECTOR_KEY.fullmatch(key):
                if self._holds(selector[1]):
                    self._read_dependency(value)
            else:
                raise node.place.error("a dependency must be a conda package, or `pip:` and a list")

    def _read_pip_block(self, block: Node) -> None:
        for node in block.items("`pip`"):
            line = node.text("a requirement for pip")
            if self._is_selected(node):
                line = re.sub(r"^-r +file:(?!//)", "-r ", line)  # as conda's manual once had it
                self._pip.read_lines(node.place.path, line, node.place.line)

    def _is_selected(self, node: Node) -> bool:
        line = "".join(self._lines[node.place.line - 1 : node.place.line])
        selector = _SELECTOR_COMMENT.search(line[-200:])
        if selector is None:
            return True
        for alternative in selector[1].split(" or "):
            if all(self._holds(term.strip()) for term in alternative.split(" and ")):
                return True
        return False

    def _holds(self, term: str) -> bool:
        """A word that names no platform is only a comment, and leaves nothing out."""
        name = term.removeprefix("not ").strip()
        if name in _PROCESSORS:
            is_here = _PROCESSORS[name] == self._processor
        elif name in ("linux", "unix", *_OTHER_PLATFORMS):
            is_here = name not in _OTHER_PLATFORMS
        else:
            return True
        return is_here != term.startswith("not ")


def _read(source: Source) -> dict[str, Lock]:
    files = {"x86_64": EnvironmentFile(source)}

    def file_for(markers: Markers) -> EnvironmentFile:
        processor = markers["platform_machine"]
        if processor not in files:
            files[processor] = EnvironmentFile(source, processor)
        return files[processor]

    lock = Lock(
        lambda markers: file_for(markers).pins(markers),
        lambda markers: file_for(markers).constraints(markers),
        conda.pythons_of(files["x86_64"].packages),
        is_locked=False,
        how_to_change="Edit the lines to match, then create the conda environment again.",
    )
    return {"": lock}


def _looks_like(text: str) -> bool:
    return bool(re.search(r"^dependencies:\s", text, re.MULTILINE))


FORMAT = Format("conda's environment.yml", r".*\.ya?ml", _read, _looks_like)
