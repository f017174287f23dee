"""`--ignore CODE[:GLOB]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from abicheck_ops.errors import UsageError
from abicheck_ops.result import Check, Finding
from abicheck_ops.rules import rule


class Ignore(NamedTuple):
    code: str
    glob: str | None

    def matches(self, finding: Finding) -> bool:
        if finding.code != self.code or self.glob is None:
            return finding.code == self.code
        as_name = self.glob.lower().replace("_", "-").replace(".", "-")
        if finding.package and fnmatchcase(finding.package.name, as_name):
            return True
        paths = finding._layout.paths_inside
        return bool(paths) and all(fnmatchcase(path, self.glob) for path in paths)


def parse_ignore(text: str) -> Ignore:
    code, colon, glob = (part.strip() for part in text.partition(":"))
    if colon and not glob:
        raise UsageError(f"{text!r} has nothing after its colon; write CODE or CODE:GLOB")
    return Ignore(rule(code).code, glob or None)


def apply_ignores(check: Check, ignores: Sequence[Ignore]) -> Check:
    findings = (
        replace(finding, ignored=True)
        if any(each.matches(finding) for each in ignores)
        else finding
        for finding in check.findings
    )
    return replace(check, findings=tuple(findings))
