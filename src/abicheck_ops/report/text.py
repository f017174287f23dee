"""The report for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from abicheck_ops.findings.gpus import targets_phrase
from abicheck_ops.report.escape import plain
from abicheck_ops.report.findings import finding_lines, indented
from abicheck_ops.report.matrix import Merged, Row, Section, sections, summary
from abicheck_ops.report.style import Style, aligned, column_widths, join_blocks
from abicheck_ops.report.worded import WordedCheck, WordedFix, WordedPlan, WordedReport
from abicheck_ops.result import DeviceCode, Host, Step

_MOST_IN_FULL = 2  # findings that a plan answers
_VERDICT_ROLES = {"loads": "ok", "fails": "error", "unknown": "warning"}


def render_text(report: WordedReport, style: Style) -> str:
    parts = sections(report)
    has_several = len(parts) > 1
    plans = [plan for plan in report.plans if plan.answers]
    is_brief = not style.verbose and sum(plan.answers for plan in plans) > _MOST_IN_FULL
    style = style._replace(is_brief=is_brief)
    blocks = []
    for section in parts:
        blocks += _blocks(section, style, has_several)
    if style.quiet and not blocks:
        return ""
    closing = plain(summary(report, parts))
    if is_brief:
        closing += "; -v has the details"
    blocks.append([closing])
    for plan in plans:
        blocks.append(list(plan_lines(plan, style, has_several)))
    return join_blocks(blocks)


def merged_lines(merged: Merged, style: Style) -> list[str]:
    headline, *rest = finding_lines(merged.finding, style)
    return [headline, *indented(merged.remarks), *rest]


def _blocks(section: Section, style: Style, is_one_of_several: bool) -> list[list[str]]:
    blocks = []
    if section.is_matrix and section.rows and not style.quiet:
        blocks.append(list(_matrix(section.rows, style)))
    if section.gpu_rows and not style.quiet:
        blocks.append(list(_gpu_matrix(section, style)))
    if style.verbose:
        for check in section.checks:
            if check.libraries or check.host_device_code:
                blocks.append(list(_verdicts(check, style)))
    blocks += _finding_blocks(section, style)
    if section.remarks and not style.quiet:
        blocks.append([f"{plain(remark)}." for remark in section.remarks])
    if is_one_of_several:
        heading = style.paint("bold", f"== {plain(section.input)}")
        if blocks:
            blocks[0].insert(0, heading)
        elif not style.quiet:
            blocks.append([heading, "no findings"])
    return blocks


def _finding_blocks(section: Section, style: Style) -> list[list[str]]:
    """Returns a block for each finding or, in brief, one for them all that repeats nothing."""
    shown = [merged for merged in section.findings if merged.counts or not style.quiet]
    if not style.is_brief or not shown:
        return [merged_lines(merged, style) for merged in shown]
    lines = []
    for merged in _with_steps_once(_with_flags_once(shown)):
        lines += merged_lines(merged, style)
    return [lines]


def _with_flags_once(findings: list[Merged]) -> Iterator[Merged]:
    seen: set[tuple[str, ...]] = set()
    for merged in findings:
        fixes: list[WordedFix] = []
        for fix in merged.finding.fixes:
            if tuple(fix.lines) in seen:
                text = "rebuild it with the same flags"
                if fixes and fixes[-1].in_short:  # Two short fixes share a line.
                    text = f"{fixes.pop().in_short}, or {text}"
                fix = fix._replace(in_short=text)
            fixes.append(fix)
        for fix in fixes:
            if len(fix.lines) > 1 and not fix.in_short:
                seen.add(tuple(fix.lines))
        yield merged._replace(finding=merged.finding._replace(fixes=fixes))


def _with_steps_once(findings: Iterable[Merged]) -> Iterator[Merged]:
    seen: set[Step] = set()
    for merged in findings:
        public = merged.finding.public
        public = replace(public, steps=tuple(step for step in public.steps if step not in seen))
        seen.update(public.steps)
        yield merged._replace(finding=merged.finding._replace(public=public))


def _matrix(rows: list[Row], style: Style) -> Iterator[str]:
    table = [("package", "host", "result")]
    for row in rows:
        result = style.paint(row.severity or "ok", row.result)
        table.append((plain(row.package), plain(row.hosts), result))
    package_width, hosts_width, _ = column_widths(table)
    previous = None
    for package, hosts, result in table:
        name = "" if package == previous else package
        yield f"{name:{package_width}}  {hosts:{hosts_width}}  {result}"
        previous = package


def _gpu_matrix(section: Section, style: Style) -> Iterator[str]:
    header = ["package", *map(plain, section.gpus)]
    unpainted = [header]
    for row in section.gpu_rows:
        unpainted.append([plain(row.name), *(text for _, text in row.cells)])
    widths = column_widths(unpainted)
    yield "  ".join(map(str.ljust, header, widths)).rstrip()
    for row in section.gpu_rows:
        cells = [plain(row.name).ljust(widths[0])]
        for (severity, text), width in zip(row.cells, widths[1:]):
            cells.append(style.paint(severity or "ok", text) + " " * (width - len(text)))
        yield "  ".join(cells).rstrip()


def _device_code(codes: Iterable[DeviceCode]) -> Iterator[str]:
    for code in codes:
        targets = code.damage or targets_phrase(code.machine_code, code.ptx)
        yield f"          {plain(code.library)}: {plain(targets)}"


def _verdicts(check: WordedCheck, style: Style) -> Iterator[str]:
    if check.host:
        yield _host_line(check.host, check.host_location)
        yield from _device_code(check.host_device_code or ())
    for library, _, lookups in check.libraries:
        verdict = style.paint(_VERDICT_ROLES[library.verdict], f"{library.verdict:7}")
        yield f"{verdict} {plain(library.path)}"
        yield from _device_code(library.device_code)
        yield from indented(lookups, 10)


def _host_line(host: Host, location: str | None) -> str:
    facts = [host.source, location, host.accelerator, f"C++{host.cxx_standard}"]
    if host.cxx11_abi is not None:
        facts.append("new string ABI" if host.cxx11_abi else "old string ABI")
    if host.abseil:
        facts.append(f"abseil {host.abseil}")
    return plain(f"host: {host} ({', '.join(filter(None, facts))})")


def plan_lines(plan: WordedPlan, style: Style, is_one_of_several: bool) -> Iterator[str]:
    """Yields a plan, with its commands last, where a terminal leaves them in view."""
    headline = plain(plan.headline)
    if is_one_of_several:
        headline = f"{plain(plan.public.input)}: {headline}"
    yield style.paint("ok" if plan.exists else "error", headline)
    for line in aligned([list(map(plain, row)) for row in plan.changes]):
        yield f"  {line}".rstrip()

    blockers = [blocker.message for blocker in plan.public.blockers]
    if plan.exists and blockers:
        yield "  What holds back newer releases:"
        yield from indented(blockers, 4)
    else:
        yield from indented(blockers)

    if plan.public.commands:
        yield from _alternative_lines(plan)
        yield from indented(plan.instructions)
        for command in plan.public.commands:
            yield f"    {style.paint('bold', plain(command))}"
    else:
        yield from indented(plan.instructions)
        yield from _alternative_lines(plan)


def _alternative_lines(plan: WordedPlan) -> Iterator[str]:
    if plan.alternative:
        sentence, commands = plan.alternative
        yield f"  {plain(sentence)}"
        yield from indented(commands, 4)
