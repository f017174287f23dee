"""Rewrites the list of codes in docs/findings.md from the table in rules.py."""

from pathlib import Path

from abicheck_ops.report.rules_text import render_rules_markdown

HEADING = "## Codes\n\n"

if __name__ == "__main__":
    page = Path(__file__).parents[1] / "docs" / "findings.md"
    introduction = page.read_text(encoding="utf-8").partition(HEADING)[0]
    page.write_text(introduction + HEADING + render_rules_markdown(), encoding="utf-8")
