"""Merges the checks of one input against many hosts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.phrases import count, release_ranges, series
from abicheck_ops.result import SEVERITIES, Check, Finding, Report, Severity


class Row(NamedTuple):
    package: str
    hosts: str
    severity: Severity | None  # the worst that counts
    result: str


class Merged(NamedTuple):
    """One finding that stands for its like on other hosts."""

    finding: Finding
    also_on: str


class Section(NamedTuple):
    input: str
    checks: list[Check]
    rows: list[Row]  # empty where each framework has one host
    findings: list[Merged]


def sections(report: Report) -> list[Section]:
    inputs: dict[str, list[Check]] = {}
    for check in report.checks:
        inputs.setdefault(check.input, []).append(check)
    return [_section(label, checks) for label, checks in inputs.items()]


def summary(report: Report, parts: Sequence[Section]) -> str:
    findings = [merged.finding for section in parts for merged in section.findings]
    counted = [finding.severity for finding in findings if not finding.ignored]
    tallies = [count(counted.count(each), each) for each in SEVERITIES if each in counted]
    if len(counted) < len(findings):
        tallies.append(f"{len(findings) - len(counted)} ignored")
    if report.errors:
        tallies.append(f"{count(len(report.errors), 'input')} not checked")
    elif "error" not in counted and "warning" not in counted:
        tallies.insert(0, "no errors")

    judged = [check for check in report.checks if all(f.code != "no-host" for f in check.findings)]
    libraries = {each.path: each._is_op for check in judged for each in check.libraries}
    ops = sum(libraries.values())
    hosts = list(dict.fromkeys(str(check.host) for check in judged if check.host))
    against = count(len(hosts), "host") if len(hosts) > 2 else series(hosts)
    if not libraries:
        checked = "" if report.errors else "no op library found"
        checked += f" beside {against}" if checked and hosts else ""
    else:
        checked = count(ops, "op library") if ops else "no op library found;"
        if others := len(libraries) - ops:
            checked += f"{' and' if ops else ''} {count(others, 'other library')}"
        checked += f" checked against {against}" if hosts else " checked"
    return "; ".join(filter(None, (", ".join(tallies), checked)))


def _section(label: str, checks: list[Check]) -> Section:
    hosts = [check.host for check in checks if check.host]
    if len({host.framework for host in hosts}) == len(hosts):
        return Section(label, checks, [], [Merged(f, "") for c in checks for f in c.findings])
    return Section(label, checks, list(result_rows(checks)), list(_merged(checks)))


def _describe(chosen: Sequence[Check]) -> list[str]:
    """Their hosts. Neighbours in the catalog become ranges."""
    releases = {
        (c.host.name, c.host.version) for c in chosen if c.host and c.host.source == "catalog"
    }
    others = [
        f"{c.host} ({c.host.source})" for c in chosen if c.host and c.host.source != "catalog"
    ]
    if not releases:
        return others
    from abicheck_ops.hosts.catalog import catalog

    return release_ranges(releases, [host.release for host in catalog().hosts]) + others


def _subject(finding: Finding, check: Check) -> str:
    return str(finding.package or next(iter(finding.libraries), check.input))


def result_rows(checks: list[Check]) -> Iterator[Row]:
    results: dict[str, dict[tuple[Severity | None, str], list[Check]]] = {}
    for check in checks:
        packages = {
            each.path: str(each.package or each.path)
            for each in check.libraries
            if each._is_op or each.verdict != "loads"
        }
        for package in dict.fromkeys(packages.values()):
            labels = [
                (finding.severity, f"{finding.severity}[{finding.code}]")
                for finding in check.findings
                if finding.severity != "note" and not finding.ignored
                if any(packages.get(path) == package for path in finding.libraries)
            ]
            result = (
                (labels[0][0], ", ".join(text for _, text in labels)) if labels else (None, "ok")
            )
            results.setdefault(package, {}).setdefault(result, []).append(check)
    for package, groups in results.items():
        for (severity, text), group in groups.items():
            for hosts in _describe(group):
                yield Row(package, hosts, severity, text)


def _merged(checks: list[Check]) -> Iterator[Merged]:
    groups: dict[tuple[int, str, str, bool], list[tuple[Finding, Check]]] = {}
    for check in checks:
        for finding in check.findings:
            rank = SEVERITIES.index(finding.severity)
            key = (rank, _subject(finding, check), finding.code, finding.ignored)
            groups.setdefault(key, []).append((finding, check))
    for _, group in sorted(groups.items(), key=lambda item: item[0][0]):
        finding, shown = group[-1]
        others = [check for _, check in group if check is not shown]
        yield from (Merged(each, "") for each, check in group[:-1] if check is shown)
        yield Merged(finding, "; ".join(_describe(others)))
