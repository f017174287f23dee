"""Finding an environment and its packages, however they are laid out."""

import os
import shutil
import sys
import venv

import pytest

import abicheck_ops
from support.command import abicheck, abicheck_json
from support.lab import codes
from support.tiny_host import BAD, TinyHost, record
from support.tools import need_library

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)


@pytest.mark.parametrize("inside", ["", SITE, f"{SITE}/", f"{SITE}/myop", f"{SITE}/myop/op.so"])
def test_any_path_in_an_environment_finds_its_framework(prefix_host, inside):
    prefix_host.op(*BAD)
    prefix_host.own("myop", "1.2")
    (check,) = abicheck_ops.check(f"./env/{inside}").checks
    assert str(check.host) == "tensorflow 2.99.0"
    assert [(each.path, str(each.package)) for each in check.libraries] == [
        (f"./env/{SITE}/myop/op.so", "myop 1.2")
    ]


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX", "PATH", "shim"])
def test_no_path_means_the_active_environment(lab, prefix_host, monkeypatch, variable):
    prefix_host.op(*BAD)
    monkeypatch.delenv("VIRTUAL_ENV")
    if variable == "shim":
        lab.write("shims/python3", f'#!/bin/sh\nexec {lab.root}/env/bin/python "$@"').chmod(0o755)
        monkeypatch.setenv("PATH", str(lab.root / "shims"))
    else:
        monkeypatch.setenv(variable, str(lab.root / ("env/bin" if variable == "PATH" else "env")))
    assert codes(abicheck_ops.check()) == ["abseil-lts"]


def test_the_interpreter_comes_from_the_environment(prefix_host):
    op = prefix_host.op("PyNotInAnyPython()", source='extern "C" void PyNotInAnyPython();')
    assert prefix_host.verdict(op) == "fails"


def test_separate_pythonpath_folders_give_the_verdicts_of_one_install(lab, monkeypatch):
    host = TinyHost(lab, name=None)
    host.op(at="myop/good.so")
    host.op(*BAD, at="myop/bad.so")
    together = [each.verdict for each in host.check().checks[0].libraries]
    shutil.move(host.site / "myop", lab.write("modules/README").parent)
    monkeypatch.setenv("PYTHONPATH", f"{host.site}:{lab.root}/modules")
    status, report = abicheck_json()
    (check,) = report["checks"]
    assert [each["verdict"] for each in check["libraries"]] == together == ["fails", "loads"]
    assert (status, check["host"]["version"]) == (1, "2.99.0")


@pytest.mark.parametrize("style", ["path", "finder"])
def test_the_builds_of_an_editable_install_are_left_out(lab, host, style):
    op = host.op(*BAD, at="../project/myop/op.so").resolve()
    host.op(*BAD, at="../project/build/stale.so")
    name, text = {
        "path": ("__editable__.myop-1.0.pth", f"{lab.root}/project\n"),
        "finder": ("__editable___myop_finder.py", f"MAPPING: dict = {{'myop': '{op.parent}'}}\n"),
    }[style]
    lab.write(host.site / name, text)
    (record(host.site, "myop", "1.0") / "RECORD").write_text(f"{name},,\n")
    (library,) = host.check().checks[0].libraries
    assert (library.path, str(library.package)) == (str(op), "myop 1.0")


@pytest.mark.parametrize("place", ["user", "base"])
def test_user_and_system_site_packages(lab, monkeypatch, place):
    host = TinyHost(lab, site=f"{place}/{SITE}")
    venv.create("env", symlinks=True)
    host.op(at=lab.root / "env" / SITE / "myop/op.so")
    monkeypatch.setenv("PYTHONUSERBASE", str(lab.root / "user"))
    assert codes(abicheck_ops.check("env")) == ["no-host"]
    lab.write(
        "env/pyvenv.cfg", f"home = {lab.root}/base/bin\ninclude-system-site-packages = true\n"
    )
    assert abicheck_ops.check("env").exit_status("note") == 0


def test_nothing_that_is_inspected_is_run_or_changed(lab, prefix_host):
    tripwire = f"open({str(lab.root / 'ran')!r}, 'w')"
    source = f'[[gnu::constructor]] static void Trip() {{ fopen("{lab.root}/ran", "w"); }}'
    prefix_host.op(source=f"#include <cstdio>\n{source}")
    for name in ("evil.pth", "sitecustomize.py", "myop/__init__.py", "tensorflow/__init__.py"):
        lab.write(prefix_host.site / name, f"import os; {tripwire}")
    before = {path: path.lstat().st_mtime_ns for path in (lab.root / "env").rglob("*")}
    assert abicheck("env", "--all").returncode == 0
    assert not os.path.exists("ran")
    assert before == {path: path.lstat().st_mtime_ns for path in (lab.root / "env").rglob("*")}


def test_it_runs_under_a_preloaded_allocator_as_on_clusters_with_tcmalloc(prefix_host):
    prefix_host.op(*BAD)
    allocator = need_library("liblsan.so")
    variables = {"LD_PRELOAD": allocator, "LSAN_OPTIONS": "detect_leaks=0"}
    result = abicheck("env", env={**os.environ, **variables})
    assert result.returncode == 1
    assert "absl::lts_20210324::" in result.stdout
