"""The messages that pip and uv print around a list of packages, and that get saved with it."""

from __future__ import annotations

import re

from packaging.specifiers import SpecifierSet

_MESSAGE = re.compile(
    r"^(\[notice\] |WARNING: |warning: |DEPRECATION: |You should consider upgrading "
    r"|You are using pip version |Using Python 3\S+ environment at"
    r"|Note: you may need to restart).*",
    re.MULTILINE,
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PYTHON = re.compile(r"^Using Python (3\.\d+)\S* environment at", re.MULTILINE)


def without_messages(text: str) -> str:
    """Blanks those lines, so that the others keep their numbers, and takes out any colours."""
    return _MESSAGE.sub("", _COLOUR.sub("", text))


def python_of(text: str) -> list[SpecifierSet]:
    """Returns the Python whose packages uv says that it lists."""
    return [SpecifierSet(f"=={python}.*") for python in _PYTHON.findall(text)]
