"""Kinds of op package that the built-in catalog has none of, read from a folder of wheels."""

import json
import os

import pytest

from support.command import abicheck, abicheck_json
from support.lab import really_runs
from support.wheels import make_wheel

LOAD = "import tensorflow as tf\ntf.load_op_library(__path__[0] + {})\n"
HELPER = "namespace helper { void Help(absl::Span); }"


@pytest.fixture
def fetch(lab, monkeypatch):
    """Checks some pins, with no index but the folder dist."""
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")

    def fetch(*pins):
        path = lab.write("requirements.txt", "\n".join(pins))
        status, report = abicheck_json(path, "--fetch", "--find-links=dist", "--cache-dir=cache")
        (check,) = report["checks"]
        return status, check

    return fetch


def publish_linked_pair(host, definition):
    """myop links a library of the op package helper, whose function takes a type of the host's."""
    library = host.op(source=HELPER + definition, at="helper/libhelper.so")
    calls = "helper::Help({}); TinyPlain()"
    host.op(calls, source=HELPER, needs=[library], runpath="$ORIGIN/../helper")
    host.lab.write(host.site / "helper/__init__.py", LOAD.format("'/libhelper.so'"))
    host.lab.write(host.site / "myop/__init__.py", LOAD.format("'/op.so'"))
    make_wheel(host.site, "tensorflow", "2.99.0")
    make_wheel(host.site, "helper", requires=["tensorflow"])
    make_wheel(host.site, "myop", requires=["tensorflow", "helper"])


@pytest.mark.parametrize("is_defined", [True, False])
def test_an_op_that_links_another_op_package(host, fetch, is_defined):
    publish_linked_pair(host, "void helper::Help(absl::Span) {}" * is_defined)
    assert really_runs("import myop", host.site) == is_defined
    status, _ = fetch("tensorflow==2.99.0", "helper==1.0", "myop==1.0")
    assert status == (0 if is_defined else 1)


def stored_entry(lab, name):
    options = ["--find-links=dist", "--catalog=catalog"]
    assert abicheck("catalog", "add", "tensorflow==2.99.0", name, *options).returncode == 0
    (path,) = (lab.root / "catalog").rglob(f"{name}-*.json")
    return json.loads(path.read_text())["release"]


@pytest.mark.usefixtures("fetch")
def test_such_an_op_fits_the_framework_though_it_is_read_alone(lab, host):
    publish_linked_pair(host, "void helper::Help(absl::Span) {}")
    assert really_runs("import myop", host.site)
    assert stored_entry(lab, "myop")["fits"] == {"tensorflow": ["2.99.0"]}


@pytest.mark.parametrize("has_copies", [True, False])
def test_a_package_with_a_copy_for_each_release_is_tied_to_none(lab, host, fetch, has_copies):
    folders = ["tf-2.98", "tf-2.99"] if has_copies else ["tf-2.99"]
    for folder in folders:
        host.op(at=f"myop/{folder}/op.so")
    lab.write(host.site / "myop/__init__.py", LOAD.format("f'/tf-{tf.__version__[:4]}/op.so'"))
    make_wheel(host.site, "tensorflow", "2.99.0")
    make_wheel(host.site, "myop", requires=["tensorflow"])
    assert really_runs("import myop", host.site)
    assert fetch("tensorflow==2.99.0", "myop==1.0")[0] == 0
    expected = {} if has_copies else {"tensorflow": "2.99"}
    assert stored_entry(lab, "myop").get("built_with", {}) == expected


@pytest.mark.parametrize("is_defined", [True, False])
def test_a_native_package_that_has_no_op(lab, plain, fetch, is_defined):
    plain.module("table/_core", body="PyErr_Clear()" if is_defined else "nowhere()")
    plain.own()
    make_wheel(plain.site, "table").parent.rename("dist")
    assert plain.imports() == is_defined
    status, check = fetch("table==1.0")
    found = [(it["severity"], it["package"]["name"]) for it in check["findings"]]
    assert (status, found) == (0, [] if is_defined else [("warning", "table")])
