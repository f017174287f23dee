"""Merges the checks of one input against many hosts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.phrases import count, release_ranges, series
from abicheck_ops.report.worded import GpuRow, WordedCheck, WordedFinding, WordedReport
from abicheck_ops.result import SEVERITIES, Severity
from abicheck_ops.versions import Release


class Row(NamedTuple):
    package: str
    hosts: str
    severity: Severity | None  # the worst that counts
    result: str


class Merged(NamedTuple):
    """One finding that stands for its like on other hosts."""

    finding: WordedFinding
    remarks: Sequence[str] = ()  # lines that say which hosts it is about

    @property
    def counts(self) -> bool:
        """Whether it is an error or a warning that is not ignored."""
        return self.finding.public.severity != "note" and not self.finding.public.ignored


class Section(NamedTuple):
    input: str
    checks: list[WordedCheck]
    is_matrix: bool  # whether some framework has several hosts
    rows: list[Row]
    findings: list[Merged]
    gpus: Sequence[str] = ()

    @property
    def gpu_rows(self) -> list[GpuRow]:
        return list(dict.fromkeys(row for check in self.checks for row in check.gpu_rows))

    @property
    def remarks(self) -> list[str]:
        return list(dict.fromkeys(remark for check in self.checks for remark in check.remarks))


def sections(report: WordedReport) -> list[Section]:
    inputs: dict[str, list[WordedCheck]] = {}
    for check in report.checks:
        inputs.setdefault(check.input, []).append(check)
    return [_section(label, checks, report) for label, checks in inputs.items()]


def summary(report: WordedReport, parts: Sequence[Section]) -> str:
    findings = [merged.finding.public for section in parts for merged in section.findings]
    counted = [finding.severity for finding in findings if not finding.ignored]
    tallies = [count(counted.count(kind), kind) for kind in SEVERITIES if kind in counted]
    if len(counted) < len(findings):
        tallies.append(f"{len(findings) - len(counted)} ignored")
    if report.errors:
        tallies.append(f"{count(len(report.errors), 'input')} not checked")
    elif "error" not in counted and "warning" not in counted:
        tallies.insert(0, "no errors")

    judged = [check for check in report.checks if check.is_judged]
    libraries = {
        (check.image, library.path): is_op
        for check in judged
        for library, is_op, _ in check.libraries
    }
    ops = sum(libraries.values())
    hosts = list(dict.fromkeys(host_name(check, report) for check in judged if check.host))
    against = count(len(hosts), "host") if len(hosts) > 2 else series(hosts)
    if not libraries:
        is_empty = not report.errors and len(judged) == len(report.checks)
        searched = series(folder for check in judged for folder in check.searched)
        checked = "no op library found" if is_empty else ""
        checked += f" beside {against}" if checked and hosts else ""
        checked += f"; looked in {searched}" if checked and searched else ""
    else:
        checked = count(ops, "op library") if ops else "no op library found;"
        if others := len(libraries) - ops:
            checked += f"{' and' if ops else ''} {count(others, 'other library')}"
        checked += f" checked against {against}" if hosts else " checked"
    hardware = f"for {report.hardware}" if report.hardware and judged else ""
    return "; ".join(filter(None, (", ".join(tallies), checked, hardware, _other_pins(report))))


def _other_pins(report: WordedReport) -> str:
    readings = {check.input: check.reading for check in report.checks if check.reading}.values()
    others = sum(reading.other_pins for reading in readings)
    skipped = f"{count(others, 'other pin')} not checked; " if others else ""
    targets = series(reading.target for reading in readings)
    return targets and f"{skipped}read for {targets}"


def host_name(check: WordedCheck, report: WordedReport) -> str:
    """With its location, if another host of the report has the same name and version."""
    name = str(check.host)
    if name not in report.ambiguous_hosts:
        return name
    return f"{name} ({check.host_location or 'catalog'})"


def _section(label: str, checks: list[WordedCheck], report: WordedReport) -> Section:
    hosts = [check.host for check in checks if check.host]
    is_matrix = len({host.framework for host in hosts}) < len(hosts)
    separate = (Merged(finding) for check in checks for finding in check.findings)
    findings = list(_merged(checks, report) if is_matrix else separate)
    gpus = list(map(str, report.hardware.gpus))
    return Section(label, checks, is_matrix, list(_rows(checks, report)), findings, gpus)


def _hosts_of(checks: Sequence[WordedCheck], report: WordedReport) -> list[str]:
    """Neighbours in the catalog become ranges."""
    hosts = [check.host for check in checks if check.host]
    releases = {Release(host.name, host.version) for host in hosts if host.source == "catalog"}
    others = [
        name
        if (name := host_name(check, report)) != str(check.host)
        else f"{name} ({check.host.source})"
        for check in checks
        if check.host and check.host.source != "catalog"
    ]
    return release_ranges(releases, report.catalogued) + others


def _rows(checks: list[WordedCheck], report: WordedReport) -> Iterator[Row]:
    results: dict[str, dict[tuple[Severity | None, str], list[WordedCheck]]] = {}
    for check in checks:
        packages = {
            library.path: str(library.package or library.path)
            for library, is_op, _ in check.libraries
            if is_op or library.verdict != "loads"
        }
        labels: dict[str, list[tuple[Severity, str]]] = {name: [] for name in packages.values()}
        for finding in (worded.public for worded in check.findings if Merged(worded).counts):
            for package in {packages[path] for path in finding.libraries if path in packages}:
                labels[package].append((finding.severity, f"{finding.severity}[{finding.code}]"))
        for package, found in labels.items():
            result = (found[0][0], ", ".join(text for _, text in found)) if found else (None, "ok")
            results.setdefault(package, {}).setdefault(result, []).append(check)
    for package, groups in results.items():
        for (severity, text), group in groups.items():
            for hosts in _hosts_of(group, report):
                yield Row(package, hosts, severity, text)


def _merged(checks: list[WordedCheck], report: WordedReport) -> Iterator[Merged]:
    groups: dict[tuple[int, str, str, bool], list[tuple[WordedFinding, WordedCheck]]] = {}
    for check in checks:
        for worded in check.findings:
            finding = worded.public
            about = str(finding.package or next(iter(finding.libraries), check.input))
            if check.host and about == str(check.host) and finding.code.startswith("gpu-"):
                about = check.host.framework  # Most of its releases have the same to say.
            key = (SEVERITIES.index(finding.severity), about, finding.code, finding.ignored)
            groups.setdefault(key, []).append((worded, check))
    for _, group in sorted(groups.items(), key=lambda item: item[0][0]):
        last, shown = group[-1]
        yield from (Merged(worded) for worded, check in group[:-1] if check is shown)
        alike: dict[tuple[str, ...], list[WordedCheck]] = {}
        for worded, check in group:
            if check is not shown:
                alike.setdefault(tuple(worded.wording.files), []).append(check)
        remarks = []
        if shown.host and str(shown.host) in report.ambiguous_hosts:
            remarks.append(f"on {host_name(shown, report)}")
        if same := alike.pop(tuple(last.wording.files), None):
            remarks.append(f"likewise on {'; '.join(_hosts_of(same, report))}")
        if unlike := [check for checks in alike.values() for check in checks]:
            hosts = "; ".join(_hosts_of(unlike, report))
            remarks.append(f"the same cause, in other libraries or symbols, on {hosts}")
        yield Merged(last, remarks)
