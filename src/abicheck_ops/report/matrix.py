"""Merges the checks of one input against many hosts, and sums up a whole report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck_ops.findings.variants import STAND_IN
from abicheck_ops.phrases import count, release_ranges, series
from abicheck_ops.report.worded import GpuRow, WordedCheck, WordedFinding, WordedReport
from abicheck_ops.result import SEVERITIES, Finding, Severity
from abicheck_ops.versions import Release

_Group = list[tuple[WordedFinding, WordedCheck]]  # findings of one kind about one subject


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
        rows: list[GpuRow] = []
        for check in self.checks:
            rows += check.gpu_rows
        return list(dict.fromkeys(rows))

    @property
    def remarks(self) -> list[str]:
        remarks: list[str] = []
        for check in self.checks:
            remarks += check.remarks
        return list(dict.fromkeys(remarks))


def sections(report: WordedReport) -> list[Section]:
    inputs: dict[str, list[WordedCheck]] = {}
    for check in report.checks:
        inputs.setdefault(check.input, []).append(check)
    return [_section(label, checks, report) for label, checks in inputs.items()]


def summary(report: WordedReport, parts: Sequence[Section]) -> str:
    """Returns the closing line: how many findings there are, and what was checked."""
    judged = [check for check in report.checks if check.is_judged]
    clauses = [_tallies(report, parts), _what_was_checked(report, judged)]
    if report.hardware and judged:
        clauses.append(f"for {report.hardware}")
    if imports := sum(len(check.imports) for check in report.checks):
        clauses.append(f"the import of {count(imports, 'other native package')} checked")
    clauses.append(_other_pins(report))
    return "; ".join(filter(None, clauses))


def _tallies(report: WordedReport, parts: Sequence[Section]) -> str:
    severities: Counter[Severity] = Counter()
    ignored = 0
    for section in parts:
        for merged in section.findings:
            if merged.finding.public.ignored:
                ignored += 1
            else:
                severities[merged.finding.public.severity] += 1
    tallies = [count(severities[kind], kind) for kind in SEVERITIES if severities[kind]]
    if ignored:
        tallies.append(f"{ignored} ignored")
    if report.errors:
        tallies.append(f"{count(len(report.errors), 'input')} not checked")
    elif not severities["error"] and not severities["warning"]:
        tallies.insert(0, "no errors")
    return ", ".join(tallies)


def _what_was_checked(report: WordedReport, judged: Sequence[WordedCheck]) -> str:
    libraries = {}  # whether each is an op
    for check in judged:
        for library, is_op, _ in check.libraries:
            if library.package not in check.imports:
                libraries[check.image, library.path] = is_op
    if not libraries:
        return _nothing_found(report, judged)
    ops = sum(libraries.values())
    others = len(libraries) - ops
    if not ops:
        text = f"no op library found; {count(others, 'other library')} checked"
    elif others:
        text = f"{count(ops, 'op library')} and {count(others, 'other library')} checked"
    else:
        text = f"{count(ops, 'op library')} checked"
    if hosts := _hosts_in_brief(report, judged):
        text += f" against {hosts}"
    return text


def _nothing_found(report: WordedReport, judged: Sequence[WordedCheck]) -> str:
    if report.errors or len(judged) < len(report.checks):
        return ""  # What was not checked may have op libraries.
    text = "no op library found"
    for check in judged:
        if any(worded.public.code == STAND_IN.code for worded in check.findings):
            text = "no op library read"  # A wheel may have been judged by its name.
    if hosts := _hosts_in_brief(report, judged):
        text += f" beside {hosts}"
    folders: list[str] = []
    for check in judged:
        folders += check.searched
    if (searched := series(folders)) and not any(check.imports for check in judged):
        text += f"; looked in {searched}"
    return text


def _hosts_in_brief(report: WordedReport, checks: Sequence[WordedCheck]) -> str:
    hosts = dict.fromkeys(host_name(check, report) for check in checks if check.host)
    return count(len(hosts), "host") if len(hosts) > 2 else series(hosts)


def _other_pins(report: WordedReport) -> str:
    readings = {check.input: check.reading for check in report.checks if check.reading}.values()
    targets = series(reading.target for reading in readings)
    if not targets:
        return ""
    if others := sum(reading.other_pins for reading in readings):
        return f"{count(others, 'other pin')} not checked; read for {targets}"
    return f"read for {targets}"


def host_name(check: WordedCheck, report: WordedReport) -> str:
    """Names a check's host, with its location if another host has the same name and version."""
    name = str(check.host)
    if name not in report.ambiguous_hosts:
        return name
    return f"{name} ({check.host_location or 'catalog'})"


def _section(label: str, checks: list[WordedCheck], report: WordedReport) -> Section:
    hosts = [check.host for check in checks if check.host]
    is_matrix = len({host.framework for host in hosts}) < len(hosts)
    findings: list[Merged] = []
    if is_matrix:
        findings += _merged(checks, report)
    else:
        for check in checks:
            findings += map(Merged, check.findings)
    gpus = list(map(str, report.hardware.gpus))
    return Section(label, checks, is_matrix, list(_rows(checks, report)), findings, gpus)


def _hosts_of(checks: Sequence[WordedCheck], report: WordedReport) -> list[str]:
    """Names the hosts of some checks. Neighbours in the catalog become ranges."""
    catalogued = set()
    others = []
    for check in checks:
        host = check.host
        if host is None:
            continue
        if host.source == "catalog" and "+" in host.version:
            others.append(str(host))
        elif host.source == "catalog":
            catalogued.add(Release(host.name, host.version))
        elif str(host) in report.ambiguous_hosts:
            others.append(host_name(check, report))
        else:
            others.append(f"{host} ({host.source})")
    return release_ranges(catalogued, report.catalogued) + others


def _rows(checks: list[WordedCheck], report: WordedReport) -> Iterator[Row]:
    """Yields, for each package, a row for each group of hosts that have the same result."""
    results: dict[str, dict[tuple[Severity | None, str], list[WordedCheck]]] = {}
    for check in checks:
        for package, findings in _findings_by_package(check).items():
            results.setdefault(package, {}).setdefault(_result(findings), []).append(check)
    for package, groups in results.items():
        for (severity, text), group in groups.items():
            for hosts in _hosts_of(group, report):
                yield Row(package, hosts, severity, text)


def _findings_by_package(check: WordedCheck) -> dict[str, list[Finding]]:
    """Returns the findings that count, for each package that has an op or a failing library."""
    package_of = {}
    for library, is_op, _ in check.libraries:
        if is_op or library.verdict != "loads":
            package_of[library.path] = str(library.package or library.path)
    findings: dict[str, list[Finding]] = {package: [] for package in package_of.values()}
    for worded in check.findings:
        if not Merged(worded).counts:
            continue
        paths = worded.public.libraries
        for package in {package_of[path] for path in paths if path in package_of}:
            findings[package].append(worded.public)
    return findings


def _result(findings: Sequence[Finding]) -> tuple[Severity | None, str]:
    if not findings:
        return None, "ok"
    labels = [f"{finding.severity}[{finding.code}]" for finding in findings]
    return findings[0].severity, ", ".join(labels)


def _merged(checks: list[WordedCheck], report: WordedReport) -> Iterator[Merged]:
    """Yields each kind of finding about each subject once, as it is on the last host with it."""
    groups: dict[tuple[int, str, str, bool], _Group] = {}
    for check in checks:
        for worded in check.findings:
            finding = worded.public
            rank = SEVERITIES.index(finding.severity)
            key = (rank, _subject(finding, check), finding.code, finding.ignored)
            groups.setdefault(key, []).append((worded, check))
    for _, group in sorted(groups.items(), key=lambda item: item[0][0]):
        last, shown = group[-1]
        for worded, check in group[:-1]:
            if check is shown:
                yield Merged(worded)
        yield Merged(last, list(_remarks_on_hosts(group, report)))


def _subject(finding: Finding, check: WordedCheck) -> str:
    if finding.package:
        subject = str(finding.package)
    elif finding.libraries:
        subject = finding.libraries[0]
    else:
        subject = check.input
    if check.host and subject == str(check.host) and finding.code.startswith("gpu-"):
        return check.host.framework  # Most of its releases have the same to say.
    return subject


def _remarks_on_hosts(group: _Group, report: WordedReport) -> Iterator[str]:
    """Says which hosts the last finding of a group stands for."""
    last, shown = group[-1]
    by_files: dict[tuple[str, ...], list[WordedCheck]] = {}
    for worded, check in group:
        if check is not shown:
            by_files.setdefault(tuple(worded.wording.files), []).append(check)
    if shown.host and str(shown.host) in report.ambiguous_hosts:
        yield f"on {host_name(shown, report)}"
    if same := by_files.pop(tuple(last.wording.files), None):
        yield f"likewise on {'; '.join(_hosts_of(same, report))}"
    unlike = []
    for checks in by_files.values():
        unlike += checks
    if unlike:
        hosts = "; ".join(_hosts_of(unlike, report))
        yield f"the same cause, in other libraries or symbols, on {hosts}"
