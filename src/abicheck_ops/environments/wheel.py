"""A wheel, laid out as an installer would."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from abicheck_ops.environments.environment import Environment
from abicheck_ops.environments.input import Input, LibraryFile
from abicheck_ops.environments.wheel_tags import WheelTags
from abicheck_ops.errors import InputError
from abicheck_ops.files.root import relative_to

SITE = "lib/python3/site-packages"


class Wheel(NamedTuple):
    path: str
    prefix: str  # the folder that it is unpacked into
    name: str
    version: str
    tags: WheelTags
    libraries: dict[str, str]  # where each member that is a library was unpacked to

    @property
    def site(self) -> str:
        return os.path.join(self.prefix, SITE)

    def installs_beside(self, other: Wheel) -> bool:
        return self.name != other.name and self.tags.can_coexist(other.tags)


def place_of(wheel: str, member: str) -> str:
    if member.startswith("/") or ".." in member.split("/"):
        raise InputError(wheel, f"its member {member} would be installed outside the environment")
    match = re.fullmatch(r"[^/]+\.data/([^/]+)/(.*)", member)
    if not match:
        return f"{SITE}/{member}"
    folder = {"purelib": SITE, "platlib": SITE, "data": ".", "scripts": "bin"}
    return os.path.normpath(f"{folder.get(match[1], 'include')}/{match[2]}")


def wheel_input(wheel: Wheel, environment: Environment, label: str) -> Input:
    entry = environment.path[0]
    files = tuple(
        LibraryFile(file, f"{label}/{member}", entry, relative_to(file, wheel.site) or member)
        for member, file in sorted(wheel.libraries.items())
    )
    return Input(label, environment, files, wheel)
