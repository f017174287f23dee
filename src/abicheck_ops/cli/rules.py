"""`abicheck rules`."""

from __future__ import annotations

import argparse

from abicheck_ops.cli.console import emit
from abicheck_ops.codes import parse_code
from abicheck_ops.report.rules_text import render_rule, render_rule_list
from abicheck_ops.rules import RULES


def execute(arguments: argparse.Namespace) -> int:
    emit(render_rule(RULES[parse_code(arguments.code)]) if arguments.code else render_rule_list())
    return 0
