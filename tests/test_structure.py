"""What docs/architecture.md promises of the code, and docs/findings.md of the rules."""

import ast
import re

import pytest

from abicheck_ops.report.rules_text import render_rules_markdown
from support.command import ROOT

SOURCE = ROOT / "src/abicheck_ops"
# A package may import only those before it.
LAYERS = ["inputs", "hosts", "loader", "diagnose", "checking", "logs", "report", "hook", "cli"]


def imported_packages(path):
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    modules = (node.module.split(".") for node in nodes if isinstance(node, ast.ImportFrom))
    return {parts[1] for parts in modules if parts[0] == "abicheck_ops" and parts[1:]} & {*LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    allowed = {layer} if layer == "loader" else {*LAYERS[: LAYERS.index(layer) + 1]}
    paths = list((SOURCE / layer).glob("*.py"))
    assert paths
    for path in paths:
        assert imported_packages(path) <= allowed, path


def test_the_loader_and_the_core_know_no_framework():
    for path in (*(SOURCE / "loader").glob("*.py"), *(ROOT / "csrc").glob("*/*")):
        code = re.sub(r"//.*", "", path.read_text(encoding="utf-8"))
        assert not re.search("tensorflow|torch", code, re.IGNORECASE), path
        assert "nanobind" not in code or path.name == "bindings.cpp"


def test_the_page_of_findings_is_the_table_of_rules():
    """After a change to rules.py, run scripts/update_docs.py."""
    page = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    assert page.endswith(render_rules_markdown())
