"""Each kind of command is run with the real tool, and the import works after its next run."""

import os
import shlex
import shutil
import sys
import venv

import pytest

from support import downloads, images
from support.tiny_world import import_errors

GOOD = ["tensorflow==2.11.0", "loose-ops==3.0"]
BAD = ["tensorflow==2.11.0", "loose-ops==4.0"]  # Its metadata admits the pair, and it cannot load.
PYTHON = "{}.{}".format(*sys.version_info)
IMPORT = "python -c 'import loose_ops'"


def carry_out(world, place, **options):
    commands = world.plan(place).public.commands
    for command in commands:
        world.shell(command, **options)
    return commands


def pyproject(lab, dependencies, more=""):
    head = f'[project]\nname = "app"\nversion = "1"\nrequires-python = "=={PYTHON}.*"\n'
    return lab.write("app/pyproject.toml", f"{head}dependencies = {dependencies}\n{more}").parent


# pip


def test_pip(world):
    venv.create("env", symlinks=True, with_pip=True)
    world.shell(f"env/bin/pip install {' '.join(BAD)}")
    assert import_errors("env/bin/python", ["loose-ops"])
    (command,) = carry_out(world, "env")
    assert command.endswith(f"-m pip install {' '.join(GOOD)}")
    assert not import_errors("env/bin/python", ["loose-ops"])


@pytest.mark.parametrize(
    "pins", [BAD, ["tensorflow==2.10.0", "loose-ops==4.0", "ranged-ops==0.12"]], ids=["op", "host"]
)
def test_pip_with_a_target_folder(world, lab, pins):
    names = [pin.partition("==")[0] for pin in pins[1:]]
    world.shell(f"pip install --no-deps --target deps {' '.join(pins)}")
    assert import_errors(sys.executable, names, lab.root / "deps")
    assert f"--target {lab.root}/deps" in carry_out(world, "deps")[-1]
    assert not import_errors(sys.executable, names, lab.root / "deps")
    assert not world.check("deps").findings
    assert len(list(lab.root.glob("deps/*.dist-info"))) == len(pins)


def test_a_file_with_hashes_is_compiled_again(world, lab):
    lab.write("requirements.in", "\n".join(BAD))
    world.shell("uv pip compile --generate-hashes requirements.in -o requirements.txt")
    assert "compile it again" in world.plan("requirements.txt").instructions[-1]
    assert world.plan("requirements.in").instructions == ["Edit the lines to match."]


# uv


def test_uv_installs_a_good_lock_again(world, lab):
    app = pyproject(lab, GOOD)
    world.shell("uv sync && uv pip install tensorflow==2.12.0", app)
    assert import_errors(app / ".venv/bin/python", ["loose-ops"])
    assert carry_out(world, "app/.venv") == (f"uv --project {app} sync",)
    assert not import_errors(app / ".venv/bin/python", ["loose-ops"])


def test_uv_keeps_extras_and_what_was_installed_by_hand(world, lab):
    app = pyproject(lab, GOOD, '[project.optional-dependencies]\nmore = ["ranged-ops==0.11"]')
    by_hand = "uv pip install --no-deps exact-ops==1.1 tensorflow==2.12.0"
    world.shell(f"uv sync --extra more && {by_hand}", app)
    (command,) = carry_out(world, "app/.venv")
    assert command.endswith("sync --extra more --inexact")
    assert not import_errors(app / ".venv/bin/python", ["loose-ops", "ranged-ops", "exact-ops"])


@pytest.mark.parametrize("path", [".venv", "uv.lock"])
def test_uv_changes_a_bad_lock(world, lab, monkeypatch, path):
    app = pyproject(lab, BAD)
    monkeypatch.chdir(app)
    assert world.shell(f"uv run {IMPORT}", check=False).returncode == 1
    assert carry_out(world, path) == ("uv add loose-ops==3.0",)
    world.shell(f"uv run {IMPORT}")
    assert not world.check("uv.lock").findings


def test_uv_changes_each_requirement_where_it_stands(world, lab):
    groups = "[dependency-groups]\ndev = [\"ranged-ops==0.10; sys_platform == 'linux'\"]"
    app = pyproject(lab, ["tensorflow==2.10.0", "loose-ops==4.0"], groups)
    world.shell("uv sync", app)
    carry_out(world, "app/.venv")
    world.shell(f"uv run {IMPORT} && uv run python -c 'import ranged_ops'", app)
    main, dev = (app / "pyproject.toml").read_text().split("[dependency-groups]")
    assert ("ranged-ops" in main, dev.count("ranged-ops"), "linux" in dev) == (False, 1, True)


def test_uv_changes_a_requirement_of_a_workspace_member(world, lab):
    workspace = '[tool.uv.workspace]\nmembers = ["parts/*"]\n'
    app = pyproject(lab, [BAD[0], "part"], f"{workspace}[tool.uv.sources]\npart.workspace = true")
    head = '[project]\nname = "part"\nversion = "1"\n'
    member = f"{head}dependencies = {BAD[1:]}\n[tool.uv]\npackage = false"
    lab.write(app / "parts/part/pyproject.toml", member)
    world.shell("uv sync", app)
    assert "--package part loose-ops==3.0" in carry_out(world, "app/.venv")[0]
    assert not import_errors(app / ".venv/bin/python", ["loose-ops"])
    world.shell(f"uv run {IMPORT}", app)


def test_uv_obeys_the_projects_constraints(world, lab):
    limits = '[tool.uv]\nconstraint-dependencies = ["loose-ops>=4"%s]'
    app = pyproject(lab, BAD, limits % ', "tensorflow<2.12"')
    world.shell("uv sync", app)
    reasons = [blocker.message for blocker in world.plan("app/.venv").public.blockers]
    assert any("constraint-dependencies requires" in reason for reason in reasons)
    pyproject(lab, BAD, limits % "")
    assert carry_out(world, "app/.venv")[0].endswith("add tensorflow==2.12.0")
    world.shell(f"uv run {IMPORT}", app)


def test_uv_leaves_out_a_dev_group_that_is_not_installed(world, lab):
    app = pyproject(lab, BAD, '[dependency-groups]\ndev = ["ranged-ops==0.11"]')
    world.shell("uv sync --no-dev", app)
    carry_out(world, "app/.venv")
    failing = import_errors(app / ".venv/bin/python", ["loose-ops", "ranged-ops"])
    assert list(failing) == ["ranged-ops"]


def test_uv_adds_no_requirement_that_another_implies(world, lab):
    app = pyproject(lab, ["tensorflow==2.11.1", "server-ops==5.0"])
    world.shell("uv sync", app)
    (command,) = world.plan("app/.venv", to=["tensorflow"]).public.commands
    assert command.endswith("add tensorflow==2.12.0 server-ops==6.0")
    world.shell(f"{command} && uv run python -c 'import server_ops, exact_ops'", app)


def test_the_projects_own_metadata_holds_nothing_back(world, lab):
    app = pyproject(lab, ["tensorflow==2.10.0", "loose-ops==4.0"])
    world.shell("uv sync", app)
    metadata = "Name: app\nVersion: 1\nRequires-Dist: tensorflow==2.10.0\n"
    folder = next(app.glob(".venv/lib/*/site-packages")) / "app-1.dist-info"
    lab.write(folder / "METADATA", metadata)
    lab.write(folder / "direct_url.json", f'{{"url": "{app.as_uri()}", "dir_info": {{}}}}')
    assert world.plan("app/.venv").public.commands[0].endswith("add tensorflow==2.12.0")


def test_a_lock_that_cannot_be_read_costs_only_the_projects_commands(world, lab):
    app = pyproject(lab, BAD)
    world.shell("uv sync", app)
    lab.write(app / "uv.lock", "<<<<<<< HEAD")
    plan = world.plan("app/.venv")
    assert plan.public.commands[0].startswith("uv pip install")
    assert "uv.lock: it is not valid TOML" in plan.instructions[0]


def test_a_venv_that_only_lies_near_a_project_is_not_the_projects(world, lab):
    app = pyproject(lab, GOOD)
    world.shell("uv lock", app)
    world.environment(app / "other", BAD)
    assert world.plan(app / "other").public.commands[0].startswith("uv pip install")


# Poetry


@pytest.fixture
def poetry(world, lab):
    """Makes a project, and returns it with a function that runs a shell line in it."""
    tools = downloads.environment(sys.executable, "poetry>=2.1")
    (lab.root / "tools").mkdir()
    (lab.root / "tools/poetry").symlink_to(tools / "bin/poetry")

    def make(dependencies, more="", in_project=True):
        source = f'[[tool.poetry.source]]\nname = "tiny"\nurl = "{world.index.url}"\n'
        app = pyproject(lab, dependencies, f"[tool.poetry]\npackage-mode = false\n{source}{more}")
        place = "in-project = true" if in_project else f'path = "{lab.root}/environments"'
        lab.write(app / "poetry.toml", f"[virtualenvs]\n{place}")
        return app, {"path": [lab.root / "tools"], "cwd": app}

    return make


@pytest.mark.download
def test_poetry_installs_a_good_lock_again(world, poetry):
    app, options = poetry(GOOD)
    world.shell("poetry install && .venv/bin/pip install tensorflow==2.12.0", **options)
    assert import_errors(app / ".venv/bin/python", ["loose-ops"])
    commands = carry_out(world, app / ".venv", **options)
    assert commands == (f"poetry --directory {app} install --no-root",)
    assert not import_errors(app / ".venv/bin/python", ["loose-ops"])


@pytest.mark.download
def test_poetry_changes_a_bad_lock_for_an_environment_outside_the_project(
    world, poetry, monkeypatch
):
    group = '[tool.poetry.group.more.dependencies]\nranged-ops = "0.10"'
    app, options = poetry(["tensorflow==2.10.0", "loose-ops==4.0"], group, in_project=False)
    prefix = world.shell("poetry install --quiet && poetry env info --path", **options).stdout
    monkeypatch.chdir(app)
    assert import_errors(f"{prefix.strip()}/bin/python", ["loose-ops"])
    assert all(line.startswith("poetry ") for line in carry_out(world, prefix.strip(), **options))
    world.shell(f"poetry sync && poetry run {IMPORT}", **options)
    world.shell("poetry run python -c 'import ranged_ops'", **options)
    assert not world.check("poetry.lock").findings


@pytest.mark.download
def test_poetry_keeps_an_optional_group_its_marker_and_its_source(world, poetry):
    entry = """{version = "4.0", source = "tiny", markers = "sys_platform == 'linux'"}"""
    group = "[tool.poetry.group.more]\noptional = true\n[tool.poetry.group.more.dependencies]\n"
    app, options = poetry(BAD[:1], f"{group}loose-ops = {entry}")
    world.shell("poetry install --with more", **options)
    assert import_errors(app / ".venv/bin/python", ["loose-ops"])
    carry_out(world, app / ".venv", **options)
    assert not import_errors(app / ".venv/bin/python", ["loose-ops"])
    line = (app / "pyproject.toml").read_text().partition("loose-ops")[2]
    assert all(word in line for word in ("3.0", "tiny", "linux"))


# A root whose venv was made by a uv that it does not have


@pytest.mark.parametrize(
    ("program", "start"),
    [("uv", "uv pip install"), ("pip", "pip --python"), (None, "{python} -m ensurepip && ")],
)
def test_a_root_gets_an_installer_that_it_has(world, lab, program, start):
    """The venv has the same path inside the root and outside, so the command can be run here."""
    prefix, root = lab.root / "env", lab.root / "root"
    world.environment(prefix, BAD)
    images.add_system(root)
    shutil.copytree(prefix, f"{root}{prefix}", symlinks=True)
    for name in filter(None, [program]):
        lab.write(root / "usr/bin" / name).chmod(0o755)
    for path in (root / str(prefix)[1:]).glob("bin/python*"):
        path.unlink()
        path.symlink_to(f"/usr/local/bin/python{PYTHON}")
    (line,) = world.plan(f"{root}:{prefix}").public.commands
    command = shlex.split(line)[-1]
    assert command.startswith(start.format(python=os.path.join(prefix, "bin", f"python{PYTHON}")))
    world.shell(command)
    assert not import_errors(prefix / "bin/python", ["loose-ops"])
