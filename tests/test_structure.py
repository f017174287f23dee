"""What docs/architecture.md promises of the code, and the reference of the rules."""

import ast
import dataclasses
import graphlib
import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap

import abicheck_ops
from abicheck_ops import _core
from abicheck_ops.findings.families import kinds, rules
from abicheck_ops.findings.finding import Finding
from abicheck_ops.report.reference import render_rules_markdown
from support.command import ROOT, child_environment

SOURCE = ROOT / "src/abicheck_ops"
MODULES = {
    str(path.relative_to(SOURCE)): ast.parse(path.read_text(encoding="utf-8"))
    for path in SOURCE.rglob("*.py")
}
# A layer may import only itself and those before it.
LAYERS = [
    *("_core", "about", "masking", "errors", "versions", "phrases", "progress", "background"),
    *("files", "images", "loader", "abi", "result", "gpu", "environments", "imports"),
    *("frameworks", "packages", "catalog", "pins", "logs", "inputs", "session", "trials"),
    *(
        "fetching",
        "against",
        "findings",
        "solve",
        "report",
        "run",
        "explanations",
        "settings",
        "layers",
        "api",
    ),
    *("__init__", "hook", "cli", "__main__"),
]
# The only imports inside functions. Each starts a command, the solver or a reader.
ENTRY_POINTS = {
    # Commands
    "api.py": {"explanations.explanation"},
    "hook/launch.py": {"hook.child"},
    # Fetching, and within that what opens a connection
    "layers.py": {"fetching.fetcher", "fetching.sources"},
    "fetching/sources.py": {"fetching.builder"},
    # The solver
    "run.py": {"solve.solver", "report.plans"},
    # The readers of pins, roots, wheels and images
    "inputs.py": {
        "pins.reading",
        "pins.recognition",
        "environments.roots",
        "environments.unpacking",
    },
    "environments/mounts.py": {"files.mounted", "files.trees", "images.image"},
    # The readers of Dockerfiles and of YAML
    "pins/formats/dockerfile.py": {"pins.docker.locks"},
    "pins/yaml_tree.py": {"yaml"},
    # The readers of Python source, of DWARF and of mangled names
    "imports/installed_files.py": {"imports.source_usage"},
    "imports/source_usage.py": {"imports.interpreter.importing"},
    "abi/toolchain.py": {"elftools.elf.elffile"},
    "abi/demangle.py": {"cxxfilt"},
}

FILE_ACCESS = re.compile(
    r"open|io\.open|Path|glob\.\w+|shutil\.\w+|subprocess\.\w+|zipfile\.ZipFile"
    r"|os\.(open|l?stat|listdir|scandir|walk|readlink|access|environ|getenv)"
    r"|os\.path\.(l?exists|isdir|isfile|islink|realpath|getsize|samefile)"
    r"|_core\.(ElfFiles|walk)"
)
# What else may touch files or variables, since what it touches is not being inspected.
OWN_FILES = {
    "frameworks/snapshots.py": {"zipfile.ZipFile"},  # writes one in memory
    "catalog/op_records.py": {"zipfile.ZipFile"},  # likewise
    "fetching/remote.py": {"open", "zipfile.ZipFile"},  # a download, and its scratch files
    "fetching/unpacking.py": {"open"},  # likewise
    "fetching/builder.py": {"os.path.realpath"},  # likewise
    "cli/main.py": {"os.environ"},  # keeps $PYTHONPATH from shadowing our own imports
    "report/style.py": {"os.environ"},  # $NO_COLOR and $TERM
    "hook/installation.py": {"Path"},  # our own source
}
RUN_ELSEWHERE = {"hook/arm.py", "trials/verify.py", "trials/verify_child.py"}


def imports(tree):
    """Yields the full name of each module that is imported, under TYPE_CHECKING too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if file_of(inner) or inner == "abicheck_ops._core" else node.module


def file_of(module):
    path = module.removeprefix("abicheck_ops").replace(".", "/")
    names = (f"{path[1:]}.py", f"{path}/__init__.py"[1:])
    return next((name for name in names if name in MODULES and "abicheck_ops" in module), None)


def attributes_used(tree):
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def users_of(*attributes):
    return {name for name, tree in MODULES.items() if attributes_used(tree) & set(attributes)}


def folders(names):
    return {name.partition("/")[0] for name in names}


def file_access(tree):
    calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    used = calls | {name for name in names if name.startswith("os.")}
    return set(filter(FILE_ACCESS.fullmatch, used))


def test_imports_run_one_way():
    for name, tree in MODULES.items():
        rank = LAYERS.index(name.removesuffix(".py").partition("/")[0])
        for module in imports(tree):
            if module.startswith("abicheck_ops."):
                assert LAYERS.index(module.split(".")[1]) <= rank, f"{name} imports {module}"


def test_there_is_no_import_circle():
    graph = {name: set(filter(None, map(file_of, imports(MODULES[name])))) for name in MODULES}
    assert "versions.py" in graph["solve/search.py"]
    graphlib.TopologicalSorter(graph).prepare()


def test_only_the_entry_points_import_inside_a_function():
    found = {}
    for name, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                for module in imports(node):
                    found.setdefault(name, set()).add(module.removeprefix("abicheck_ops."))
    assert found == ENTRY_POINTS


def test_a_healthy_check_imports_no_reader_that_it_does_not_use_and_no_solver(host):
    host.op()
    host.own()
    command = [sys.executable, "-X", "importtime", "-m", "abicheck_ops", host.site]
    result = subprocess.run(
        command, capture_output=True, text=True, env=child_environment(), check=True
    )
    imported = set(re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE))
    assert "abicheck_ops.findings.checkup" in imported
    unused = ("solve.solver", "pins.reading", "logs.scanner", "images.image")
    assert imported.isdisjoint(
        [*(f"abicheck_ops.{name}" for name in unused), "elftools", "cxxfilt"]
    )


def test_only_the_solver_chooses_what_to_install():
    """Nothing else builds the parts of a plan. pins/picks.py only predicts an installer."""
    choosers = users_of("installs_on", "is_yanked") - {"catalog/published.py"}
    assert folders(choosers - {"report/reference.py", "pins/picks.py"}) == {"solve", "fetching"}
    for name, tree in MODULES.items():
        made = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        assert name.startswith("solve/") or made.isdisjoint(("Plan", "Solution", "Choice")), name


def test_every_input_takes_one_path():
    """After its reader, nothing imports that reader to ask what a Stack came from."""
    readers = ("abicheck_ops.pins.", "abicheck_ops.logs.", "abicheck_ops.environments.unpacking")
    users = {
        name for name in MODULES if any(it.startswith(readers) for it in imports(MODULES[name]))
    }
    # A project's lock is read again to see whether its environment has drifted.
    # A fetched wheel has the same limits as one on disk.
    assert folders(users - {"solve/projects.py", "fetching/remote.py"}) == {
        "pins",
        "logs",
        "inputs.py",
        "explanations",
        "cli",
    }


def test_a_report_settles_no_severity():
    for name, tree in MODULES.items():
        for node in ast.walk(tree) if not name.startswith(("findings/", "trials/")) else ():
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                assert node.attr not in ("severity", "_severity", "excuse", "is_ignored"), name
            if isinstance(node, ast.keyword):
                assert node.arg not in ("severity", "ignored"), name


def test_numpy_has_one_home():
    """abi/ reads what a library was compiled for, and one class says what follows from that."""
    naming = set()
    for name, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and re.fullmatch(r"numpy[<>=\d]*", str(node.value)):
                naming.add(name)
    assert folders(naming).isdisjoint(["solve", "trials", "catalog", "packages", "frameworks"])
    assert {name for name in naming if name.startswith("findings/")} == {"findings/extensions.py"}


def test_only_the_entry_points_choose_the_frameworks():
    users = {
        name for name in MODULES if "abicheck_ops.frameworks.supported" in imports(MODULES[name])
    }
    assert {name.partition("/")[0] for name in users} == {"layers.py", "cli"}


def test_nothing_outside_files_opens_an_inspected_file():
    assert {"open", "os.listdir", "_core.ElfFiles"} <= file_access(MODULES["files/root.py"])
    found = {
        name: access
        for name, tree in MODULES.items()
        if not name.startswith(("files/", "images/")) and name not in RUN_ELSEWHERE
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


def test_every_kind_of_finding_is_looked_for_and_has_words():
    assert len(kinds()) > 30
    for kind in kinds():
        hooks = ("in_build", "in_trial", "in_stack")
        assert any(getattr(kind, it).__func__ is not getattr(Finding, it).__func__ for it in hooks)
        assert kind.wording is not Finding.wording, kind
        assert all(rules()[rule.code] == rule for rule in kind.rules), kind


def with_example_from_the_docs(lab, heading, file):
    """Copies the source, adds the code that docs/architecture.md shows, and returns a command."""
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").partition(heading)[2]
    code = textwrap.dedent(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    copy = lab.root / "copy/abicheck_ops"
    shutil.copytree(SOURCE, copy, ignore=shutil.ignore_patterns("data", "*.so"))
    for name in (os.path.basename(_core.__file__), "data"):
        (copy / name).symlink_to(os.path.join(os.path.dirname(_core.__file__), name))
    with (copy / file).open("a") as source:
        source.write(code)
    start = f"""if True:
        import sys
        # An editable install has a finder of its own, which would win over the copy.
        sys.meta_path = [finder for finder in sys.meta_path if "ScikitBuild" not in repr(finder)]
        sys.path.insert(0, {str(copy.parent)!r})
        import abicheck_ops.__main__
    """

    def run(*arguments):
        command = [sys.executable, "-c", start, *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, env=child_environment(), check=False
        )

    return run


def test_a_new_finding_is_one_class(lab, host):
    run = with_example_from_the_docs(lab, "## To add a finding", "findings/files.py")
    host.op(at="myop/op_debug.so")
    assert "warning[debug-build]" in run(str(host.site)).stdout
    assert "(ignored)" in run(str(host.site), "--ignore=debug-build").stdout
    assert "debug-build" in run("rules").stdout


def test_a_new_kind_of_pins_file_is_one_module(lab):
    run = with_example_from_the_docs(
        lab, "## To add a kind of pins file", "pins/formats/versions.py"
    )
    lab.write("versions.json", '{"torch": "2.5.1", "torchvision": "0.21.0"}')
    result = run("versions.json", "--python-version=3.11")
    assert (result.returncode, "0.21.0 -> 0.20.1" in result.stdout) == (1, True), result.stderr


def test_the_page_of_findings_is_the_table_of_rules():
    """After a change to a Rule, run scripts/update_docs.py."""
    page = (ROOT / "docs/reference/findings.md").read_text(encoding="utf-8")
    assert page.endswith(render_rules_markdown())


def test_the_page_of_compatible_releases_is_the_catalog():
    """After a change to the catalog, run scripts/update_docs.py."""
    page = (ROOT / "docs/reference/compatibility.md").read_text(encoding="utf-8")
    assert page == runpy.run_path(ROOT / "scripts/update_docs.py")["compatibility_page"]()
    assert "| 2.5.1 | **0.20.1** |" in page


def test_every_link_between_the_docs_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
        for path, anchor in links:
            text = (page.parent / (path or page.name)).read_text(encoding="utf-8")
            headings = (line.lower() for line in re.findall(r"^#+ (.*)", text, re.M))
            anchors = [re.sub(r"[^\w -]", "", line).replace(" ", "-") for line in headings]
            assert not anchor or anchor in anchors, f"{page.name}: {path}#{anchor}"
