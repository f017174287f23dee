"""Turns Poetry's own spelling of versions, such as `^2.1 || ~1.13`, into that of PEP 440."""

from __future__ import annotations

import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version

_BOUND = re.compile(r"\s*(\^|~=|~|===|[<>=!]=|[<>=])?\s*([^\s,]+)")


def alternatives(constraint: str) -> list[SpecifierSet]:
    """Returns the ranges of which any one will do. Raises ValueError if it is no constraint."""
    ranges = []
    for text in re.split(r"\|\|?", constraint):
        bounds = []
        for operator, version in _BOUND.findall(text):
            bounds += _standard_bounds(operator, version)
        ranges.append(SpecifierSet(",".join(bounds)))
    return ranges


def spanning(constraint: str) -> SpecifierSet:
    """Returns one range that holds all the alternatives, since PEP 440 has no `or`."""
    ranges = alternatives(constraint)
    if len(ranges) == 1:
        return ranges[0]
    lowest, highest = [], []
    for versions in ranges:
        lower, upper = _ends(versions)
        lowest += lower[:1]
        highest += upper[:1]
    bounds = []
    if len(lowest) == len(ranges):
        bounds.append(f">={min(lowest)}")
    if len(highest) == len(ranges):
        version, operator = max(highest)
        bounds.append(f"{operator}{version}")
    return SpecifierSet(",".join(bounds))


def _ends(versions: SpecifierSet) -> tuple[list[Version], list[tuple[Version, str]]]:
    """Returns a range's lower bounds, and its upper bounds with their operators."""
    lower, upper = [], []
    for bound in versions:
        version = Version(Version(bound.version.removesuffix(".*")).public)
        if bound.operator in (">", ">=", "==", "~="):
            lower.append(version)
        if bound.operator == "~=":
            upper.append((_after(version.release[:-1]), "<"))
        elif bound.operator == "==" and bound.version.endswith("*"):
            upper.append((_after(version.release), "<"))
        elif bound.operator in ("<", "<=", "=="):
            upper.append((version, bound.operator.replace("==", "<=")))
    return lower, upper


def python_marker(constraint: str) -> str:
    """Spells a dependency's `python = "^3.9"` as a marker. It is empty if any Python will do."""
    cases = []
    for versions in alternatives(constraint):
        tests = []
        for bound in versions:
            is_minor = bound.operator in ("==", "!=") and bound.version.count(".") == 1
            variable = "python_version" if is_minor else "python_full_version"
            tests.append(f'{variable} {bound.operator} "{bound.version}"')
        if not tests:
            return ""
        cases.append(" and ".join(sorted(tests)))
    return " or ".join(cases)


def _standard_bounds(operator: str, text: str) -> list[str]:
    text = re.sub(r"(\.[*xX])+$", ".*", text)
    if text == "*":
        return []
    if operator in ("", "=", "==", "===", "!="):
        return [{"": "==", "=": "=="}.get(operator, operator) + text]
    version = Version(text.removesuffix(".*"))
    if operator == "~":
        return [f">={version.public}", f"<{_after(version.release[:2])}"]
    if operator == "^":  # It holds still all up to the first part that is not zero.
        fixed = []
        for part in version.release[:3]:
            fixed.append(part)
            if part:
                break
        return [f">={version.public}", f"<{_after(tuple(fixed))}"]
    return [operator + version.public]


def _after(parts: tuple[int, ...]) -> Version:
    """Returns the first version that does not start with these parts."""
    return Version(".".join(map(str, (*parts[:-1], parts[-1] + 1))))
