"""The reports for CI: Markdown for a job's summary page, and JUnit for its view of tests."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from abicheck_ops.report.escape import fenced, markdown, plain
from abicheck_ops.report.findings import finding_lines
from abicheck_ops.report.matrix import Section, host_name, sections, summary
from abicheck_ops.report.style import Style
from abicheck_ops.report.text import merged_lines, plan_lines
from abicheck_ops.report.worded import WordedCheck, WordedFinding, WordedReport
from abicheck_ops.result import Error, FailOn, fails_gate

# Markdown

_MARKS = {
    "error": "\N{CROSS MARK}",
    "warning": "\N{WARNING SIGN}",
    None: "\N{WHITE HEAVY CHECK MARK}",
}


def render_markdown(report: WordedReport, style: Style) -> str:
    parts = sections(report)
    lines = ["## abicheck", "", markdown(summary(report, parts)), ""]
    if report.errors:
        lines += ["### Not checked", ""]
        for error in report.errors:
            lines.append("- " + markdown(f"{error.path}: {error.message}"))
        lines.append("")
    for section in parts:
        lines += _section(section, Style(verbose=style.verbose))
    for plan in report.plans:
        if plan.answers:
            lines += fenced(list(plan_lines(plan, Style(), len(parts) > 1)))
            lines.append("")
    return "\n".join(lines)


def _section(section: Section, style: Style) -> Iterator[str]:
    yield from (f"### {markdown(section.input)}", "")
    if rows := section.rows:
        yield from ("| Package | Host | Result |", "|---|---|---|")
        for row in rows:
            result = f"{_MARKS[row.severity]} `{row.result}`"
            yield f"| {markdown(row.package)} | {markdown(row.hosts)} | {result} |"
        yield ""
    if section.gpu_rows:
        yield f"| Package | {' | '.join(map(markdown, section.gpus))} |"
        yield "|---" * (len(section.gpus) + 1) + "|"
        for name, cells in section.gpu_rows:
            texts = (f"{_MARKS.get(severity, _MARKS[None])} {text}" for severity, text in cells)
            yield f"| {markdown(name)} | {' | '.join(texts)} |"
        yield ""
    for merged in section.findings:
        yield from (*fenced(merged_lines(merged, style)), "")
    for remark in section.remarks:
        yield from (f"{markdown(remark)}.", "")


# JUnit


def render_junit(report: WordedReport, fail_on: FailOn) -> str:
    """Gives each check a test suite, and each of its packages a test case."""
    root = ElementTree.Element("testsuites", name="abicheck")
    for check in report.checks:
        name = plain(check.input)
        if check.host:
            name = plain(f"{check.input} against {host_name(check, report)}")
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        for package, findings in _cases(check).items():
            _add_case(suite, name, package, findings, fail_on)
    if report.errors:
        _add_errors(root, report.errors)
    for element in (*root, root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document.decode() + "\n"


def _add_errors(root: ElementTree.Element, errors: Sequence[Error]) -> None:
    suite = ElementTree.SubElement(root, "testsuite", name="not checked")
    for error in errors:
        name = plain(error.path)
        case = ElementTree.SubElement(suite, "testcase", classname="abicheck", name=name)
        element = ElementTree.SubElement(case, "error", message=plain(error.message))
        element.text = plain(f"{error.path}: {error.message}")  # GitLab shows only the text.


def _cases(check: WordedCheck) -> dict[str, list[WordedFinding]]:
    """Returns the findings about each package, or about each library that is in none."""
    names = {}
    for library, _, _ in check.libraries:
        names[library.path] = str(library.package or library.path)
    cases: dict[str, list[WordedFinding]] = {name: [] for name in names.values()}
    for worded in check.findings:
        finding = worded.public
        about = [names[path] for path in finding.libraries if path in names]
        about = about or [str(finding.package or check.input)]
        for name in dict.fromkeys(about):
            cases.setdefault(name, []).append(worded)
    return cases or {"no op library": []}


def _add_case(
    suite: ElementTree.Element,
    suite_name: str,
    package: str,
    findings: Sequence[WordedFinding],
    fail_on: FailOn,
) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=suite_name, name=plain(package))
    text = "\n\n".join("\n".join(finding_lines(finding, Style())) for finding in findings)
    if failing := [finding for finding in findings if fails_gate(finding.public, fail_on)]:
        headline = plain(failing[0].wording.headline)
        code = failing[0].public.code
        ElementTree.SubElement(case, "failure", type=code, message=headline).text = text
    elif text:
        ElementTree.SubElement(case, "system-out").text = text
