"""`--ignore CODE[:GLOB]`."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import NamedTuple

from abicheck_ops.codes import Code, parse_code
from abicheck_ops.diagnose.finding import Finding
from abicheck_ops.errors import UsageError


class Ignore(NamedTuple):
    code: Code
    glob: str | None

    def matches(self, finding: Finding) -> bool:
        is_its_code = self.code in (finding.code, finding.cause)
        if not is_its_code or self.glob is None:
            return is_its_code
        as_name = self.glob.lower().replace("_", "-").replace(".", "-")
        if finding.package and fnmatchcase(finding.package.name, as_name):
            return True
        paths = [library.file.inside for library in finding.libraries]
        return bool(paths) and all(fnmatchcase(path, self.glob) for path in paths)


def parse_ignore(text: str) -> Ignore:
    code, colon, glob = (part.strip() for part in text.partition(":"))
    if colon and not glob:
        raise UsageError(f"{text!r} has nothing after its colon; write CODE or CODE:GLOB")
    return Ignore(parse_code(code), glob or None)
