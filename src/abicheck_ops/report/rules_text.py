"""The table of rules, for a terminal and for the docs."""

from __future__ import annotations

import textwrap

from abicheck_ops.rules import RULES, Rule


def render_rule_list() -> str:
    width = max(len(code.value) for code in RULES)
    lines = [f"{rule.code.value:{width}}  {rule.summary}" for rule in RULES.values()]
    return "\n".join([*lines, "", "`abicheck rules CODE` says more about one.", ""])


def render_rule(rule: Rule) -> str:
    paragraphs = (f"{rule.code.value}: {rule.summary}", rule.meaning, f"Fix: {rule.fix}")
    return (
        "\n\n".join(textwrap.fill(text, 80, break_on_hyphens=False) for text in paragraphs) + "\n"
    )


def render_rules_markdown() -> str:
    return "\n".join(
        f"### `{rule.code.value}`\n\n**{rule.summary}.** {rule.meaning}\n\nFix: {rule.fix}\n"
        for rule in RULES.values()
    )
