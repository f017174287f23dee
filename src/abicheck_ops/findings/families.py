"""Every kind of finding and every rule, as the files of the families define them."""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from abicheck_ops.errors import UsageError
from abicheck_ops.findings import (
    clashes,
    coverage,
    crashes,
    extensions,
    fallbacks,
    files,
    framework,
    gpus,
    images,
    libraries,
    pins,
    symbols,
    variants,
)
from abicheck_ops.findings.finding import Finding, Rule
from abicheck_ops.phrases import suggest

# A check looks for the kinds in this order, so a later one can stay silent for an earlier one.
_FAMILIES = (
    symbols,
    libraries,
    files,
    crashes,
    extensions,
    variants,
    framework,
    clashes,
    gpus,
    fallbacks,
    images,
    coverage,
    pins,
)


@cache
def kinds() -> list[type[Finding]]:
    """Returns the classes that have rules, in the order that they are defined in."""
    found = []
    for family in _FAMILIES:
        for value in vars(family).values():
            is_finding = isinstance(value, type) and issubclass(value, Finding)
            if is_finding and value.rules and value.__module__ == family.__name__:
                found.append(value)
    return found


def rules() -> dict[str, Rule]:
    """Returns the rule for each code."""
    by_code: dict[str, Rule] = {}
    for kind in kinds():
        for rule in kind.rules:
            by_code.setdefault(rule.code, rule)
    return by_code


def parse_code(text: str) -> Rule:
    known = rules()
    if text not in known:
        hint = suggest(text, known)
        raise UsageError(f"unknown finding code {text!r}{hint}; `abicheck rules` lists them")
    return known[text]


class Ignore(NamedTuple):
    """`--ignore CODE[:GLOB]`."""

    rule: Rule
    glob: str | None

    def matches(self, finding: Finding) -> bool:
        if self.rule not in (finding.rule, finding.cause):
            return False
        if self.glob is None:
            return True
        as_name = self.glob.lower().replace("_", "-").replace(".", "-")
        if finding.release and fnmatchcase(finding.release.name, as_name):
            return True
        paths = [library.file.inside for library in finding.libraries]
        return bool(paths) and all(fnmatchcase(path, self.glob) for path in paths)


def parse_ignore(text: str) -> Ignore:
    code, colon, glob = (part.strip() for part in text.partition(":"))
    if colon and not glob:
        raise UsageError(f"{text!r} has nothing after its colon; write CODE or CODE:GLOB")
    return Ignore(parse_code(code), glob or None)
