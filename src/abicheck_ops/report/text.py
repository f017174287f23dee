"""The report for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from abicheck_ops.findings.gpus import targets_phrase
from abicheck_ops.report.escape import plain
from abicheck_ops.report.findings import finding_lines
from abicheck_ops.report.matrix import Merged, Row, Section, sections, summary
from abicheck_ops.report.style import Style
from abicheck_ops.report.worded import WordedCheck, WordedPlan, WordedReport
from abicheck_ops.result import DeviceCode, Step

_MOST_IN_FULL = 2  # findings that a plan answers
_VERDICT_ROLES = {"loads": "ok", "fails": "error", "unknown": "warning"}


def render_text(report: WordedReport, style: Style) -> str:
    parts, plans = sections(report), [plan for plan in report.plans if plan.answers]
    is_brief = not style.verbose and sum(plan.answers for plan in plans) > _MOST_IN_FULL
    style = style._replace(is_brief=is_brief)
    blocks = [block for section in parts for block in _blocks(section, style, len(parts) > 1)]
    if blocks or not style.quiet:
        blocks.append([plain(summary(report, parts)) + "; -v has the details" * is_brief])
        blocks += [list(plan_lines(plan, style, len(parts) > 1)) for plan in plans]
    return "\n".join("".join(f"{line}\n" for line in block) for block in blocks)


def merged_lines(merged: Merged, style: Style) -> list[str]:
    lines = list(finding_lines(merged.finding, style))
    lines[1:1] = (f"  {plain(remark)}" for remark in merged.remarks)
    return lines


def _blocks(section: Section, style: Style, is_one_of_several: bool) -> list[list[str]]:
    blocks = []
    if section.is_matrix and section.rows and not style.quiet:
        blocks.append(list(_matrix(section.rows, style)))
    if section.gpu_rows and not style.quiet:
        blocks.append(list(_gpu_matrix(section, style)))
    if style.verbose:
        listed = (check for check in section.checks if check.libraries or check.host_device_code)
        blocks += [list(_verdicts(check, style)) for check in listed]
    shown = [merged for merged in section.findings if merged.counts or not style.quiet]
    shown = list(_with_steps_once(_with_flags_once(shown))) if style.is_brief else shown
    findings = [merged_lines(merged, style) for merged in shown]
    blocks += [list(chain(*findings))] if findings and style.is_brief else findings
    if section.remarks and not style.quiet:
        blocks.append([f"{plain(remark)}." for remark in section.remarks])
    if is_one_of_several and (blocks or not style.quiet):
        heading = style.paint("bold", f"== {plain(section.input)}")
        blocks[:1] = [[heading, *(blocks[0] if blocks else ["no findings"])]]
    return blocks


def _with_flags_once(findings: list[Merged]) -> Iterator[Merged]:
    seen: set[tuple[str, ...]] = set()
    for merged in findings:
        fixes = [
            fix._replace(in_short="rebuild it with the same flags")
            if tuple(fix.lines) in seen
            else fix
            for fix in merged.finding.fixes
        ]
        seen.update(tuple(fix.lines) for fix in fixes if fix.lines[1:] and not fix.in_short)
        yield merged._replace(finding=merged.finding._replace(fixes=fixes))


def _with_steps_once(findings: Iterable[Merged]) -> Iterator[Merged]:
    seen: set[Step] = set()
    for merged in findings:
        public = merged.finding.public
        public = replace(public, steps=tuple(step for step in public.steps if step not in seen))
        seen.update(public.steps)
        yield merged._replace(finding=merged.finding._replace(public=public))


def _matrix(rows: list[Row], style: Style) -> Iterator[str]:
    cells = [("package", "host"), *((plain(row.package), plain(row.hosts)) for row in rows)]
    first, second = (max(map(len, column)) for column in zip(*cells))
    results = ["result", *(style.paint(row.severity or "ok", row.result) for row in rows)]
    previous = None
    for (package, hosts), result in zip(cells, results):
        yield f"{'' if package == previous else package:{first}}  {hosts:{second}}  {result}"
        previous = package


def _gpu_matrix(section: Section, style: Style) -> Iterator[str]:
    rows = section.gpu_rows
    header = ["package", *map(plain, section.gpus)]
    texts = [[plain(row.name), *(text for _, text in row.cells)] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *texts)]
    yield "  ".join(map(str.ljust, header, widths)).rstrip()
    for (name, *_), row in zip(texts, rows):
        cells = (
            style.paint(severity or "ok", text) + " " * (width - len(text))
            for (severity, text), width in zip(row.cells, widths[1:])
        )
        yield "  ".join((name.ljust(widths[0]), *cells)).rstrip()


def _device_code(codes: Iterable[DeviceCode]) -> Iterator[str]:
    for code in codes:
        targets = code.damage or targets_phrase(code.machine_code, code.ptx)
        yield f"          {plain(code.library)}: {plain(targets)}"


def _verdicts(check: WordedCheck, style: Style) -> Iterator[str]:
    if host := check.host:
        abi = {True: "new string ABI", False: "old string ABI", None: None}[host.cxx11_abi]
        abseil = host.abseil and f"abseil {host.abseil}"
        facts = (
            host.source,
            check.host_location,
            host.accelerator,
            f"C++{host.cxx_standard}",
            abi,
            abseil,
        )
        yield plain(f"host: {host} ({', '.join(filter(None, facts))})")
        yield from _device_code(check.host_device_code or ())
    for library, _, lookups in check.libraries:
        verdict = style.paint(_VERDICT_ROLES[library.verdict], f"{library.verdict:7}")
        yield f"{verdict} {plain(library.path)}"
        yield from _device_code(library.device_code)
        yield from (f"          {plain(line)}" for line in lookups)


def plan_lines(plan: WordedPlan, style: Style, is_one_of_several: bool) -> Iterator[str]:
    """The commands come last, where a terminal leaves them in view."""
    label = f"{plain(plan.public.input)}: " if is_one_of_several else ""
    yield style.paint("ok" if plan.exists else "error", f"{label}{plain(plan.headline)}")
    rows = [list(map(plain, row)) for row in plan.changes]
    widths = [max(map(len, column)) for column in zip(*rows)]
    yield from (f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)
    if plan.exists and plan.public.blockers:
        yield "  What holds back newer releases:"
    indent = "    " if plan.exists else "  "
    yield from (f"{indent}{plain(blocker.message)}" for blocker in plan.public.blockers)
    own = [f"  {plain(sentence)}" for sentence in plan.instructions]
    own += (f"    {style.paint('bold', plain(command))}" for command in plan.public.commands)
    other = []
    if plan.alternative:
        sentence, commands = plan.alternative
        other = [f"  {plain(sentence)}", *(f"    {plain(command)}" for command in commands)]
    yield from (*other, *own) if plan.public.commands else (*own, *other)
