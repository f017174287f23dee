"""What docs/architecture.md promises of the code, and docs/findings.md of the rules."""

import ast
import dataclasses
import re
import runpy

import abicheck_ops
from abicheck_ops.advice.remedy import Action
from abicheck_ops.codes import Code
from abicheck_ops.report.reference import render_rules_markdown
from abicheck_ops.report.wording.remedies import REMEDIES
from abicheck_ops.rules import RULES
from support.command import ROOT

SOURCE = ROOT / "src/abicheck_ops"
MODULES = {
    str(path.relative_to(SOURCE)): ast.parse(path.read_text(encoding="utf-8"))
    for path in SOURCE.rglob("*.py")
}
# A layer may import only itself and those before it.
LAYERS = [
    *("_core", "version", "masking", "errors", "phrases", "progress", "background"),
    *("codes", "rules"),
    *(
        "root",
        "result",
        "loader",
        "symbols",
        "gpu",
        "inputs",
        "python",
        "frameworks",
        "builds",
        "layouts",
        "packages",
    ),
    *("catalog", "trials", "diagnose", "advice", "plans", "logs", "report", "settings", "check"),
    *("hook", "cli", "api", "__init__", "__main__"),
]
# The results demangle on demand, and the demangler imports nothing of ours.
LEAVES = {"abicheck_ops.symbols.demangle"}

FILE_ACCESS = re.compile(
    r"open|io\.open|Path|glob\.\w+|shutil\.\w+|subprocess\.\w+|zipfile\.ZipFile"
    r"|os\.(open|l?stat|listdir|scandir|walk|readlink|access|environ|getenv)"
    r"|os\.path\.(l?exists|isdir|isfile|islink|realpath|getsize|samefile)"
    r"|_core\.(ElfFiles|walk)"
)
# What else may touch files or variables, since what it touches is not being inspected.
OWN_FILES = {
    "builds/snapshot.py": {"zipfile.ZipFile"},  # writes one in memory
    "catalog/op_records.py": {"zipfile.ZipFile"},  # likewise
    "cli/main.py": {"os.environ"},  # keeps $PYTHONPATH from shadowing our own imports
    "report/style.py": {"os.environ"},  # $NO_COLOR and $TERM
    "hook/installation.py": {"Path"},  # our own source
}
RUN_ELSEWHERE = {"hook/arm.py", "trials/verify.py", "trials/verify_child.py"}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            is_package = node.module == "abicheck_ops"
            yield from (
                f"{node.module}.{a.name}" if is_package else node.module for a in node.names
            )


def file_access(tree):
    calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    used = calls | {name for name in names if name.startswith("os.")}
    return set(filter(FILE_ACCESS.fullmatch, used))


def test_imports_run_one_way():
    for name, tree in MODULES.items():
        rank = LAYERS.index(name.removesuffix(".py").partition("/")[0])
        for module in set(imports(tree)) - LEAVES:
            if module.startswith("abicheck_ops."):
                assert LAYERS.index(module.split(".")[1]) <= rank, f"{name} imports {module}"


def test_only_the_entry_points_choose_the_frameworks():
    users = {
        name for name in MODULES if "abicheck_ops.frameworks.supported" in imports(MODULES[name])
    }
    assert {name.partition("/")[0] for name in users} == {"api.py", "cli", "hook"}


def test_nothing_outside_root_opens_an_inspected_file():
    assert {"open", "os.listdir", "_core.ElfFiles"} <= file_access(MODULES["root/root.py"])
    found = {
        name: access
        for name, tree in MODULES.items()
        if not name.startswith("root/") and name not in RUN_ELSEWHERE
        if (access := file_access(tree))
    }
    assert found == OWN_FILES


def test_the_loader_and_the_core_know_no_framework():
    paths = [*(SOURCE / "loader").glob("*.py"), *(ROOT / "csrc").glob("*/*")]
    assert len(paths) > 40
    for path in paths:
        code = re.sub(r"//.*", "", path.read_text(encoding="utf-8"))
        assert not re.search("tensorflow|torch", code, re.IGNORECASE), path
        assert "nanobind" not in code or path.parent.name == "python"


def test_public_results_have_no_private_fields():
    types = filter(
        dataclasses.is_dataclass, (getattr(abicheck_ops, it) for it in abicheck_ops.__all__)
    )
    names = [field.name for result in types for field in dataclasses.fields(result)]
    assert "verdict" in names
    assert not [name for name in names if name.startswith("_")]


def test_every_code_has_a_rule_and_every_action_has_words():
    assert list(RULES) == list(Code)
    assert set(REMEDIES) == set(Action)


def test_the_page_of_findings_is_the_table_of_rules():
    """After a change to rules.py, run scripts/update_docs.py."""
    page = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    assert page.endswith(render_rules_markdown())


def test_the_page_of_compatible_releases_is_the_catalog():
    """After a change to the catalog, run scripts/update_docs.py."""
    page = (ROOT / "docs/compatibility.md").read_text(encoding="utf-8")
    assert page == runpy.run_path(ROOT / "scripts/update_docs.py")["compatibility_page"]()
    assert "| 2.5.1 | **0.20.1** |" in page


def test_every_link_between_the_docs_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
        for path, anchor in links:
            text = (page.parent / (path or page.name)).read_text(encoding="utf-8")
            headings = (line.lower() for line in re.findall(r"^#+ (.*)", text, re.M))
            anchors = [re.sub(r"[^\w -]", "", line).replace(" ", "-") for line in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {path}#{anchor}"
